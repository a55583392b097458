"""Real Slurm as a cluster to replay on: slurmctld, a slurmd for each host, slurmdbd and MariaDB.

Slurm counts time limits and the periods of its priorities in whole minutes, so a day cannot be compressed for it. Its
clock is sped up instead, by libfaketime.

Slurm listens on every address, or else on that of the machine's name, and each job's slurmstepd leaves its parent's
process group. So it all runs in Linux namespaces of its own, where that name is localhost, the only network is
loopback, and every process ends with the first one. Nothing else can connect, so there is no need for munge.
"""

import re
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.replay import slurm_setup
from bench.replay.live import Pace
from e2e.lab import History, Run
from e2e.stack import StackError
from e2e.stack.debian import debian_root
from e2e.stack.process import Argv, Process
from fairtime.simulator.scenario import Scenario, Submission

_PACKAGES = (
    *("slurmctld", "slurmd", "slurmdbd", "slurm-client", "slurm-wlm-basic-plugins", "slurm-wlm-mysql-plugin"),
    *("mariadb-server-core", "mariadb-client-core", "libfaketime"),
)
_NAMESPACES = ("--user", "--net", "--mount", "--uts")
_UNSHARE = (
    *("unshare", *_NAMESPACES, "--pid", "--kill-child"),
    *("--map-user", slurm_setup.USER, "--map-group", "nogroup", "--keep-caps"),
)
_PREPARE = (
    # With 127.0.0.1 as the only address, glibc resolves no name for Slurm.
    "ip link set lo up && ip address add 127.0.0.2/8 dev lo"
    " && hostname localhost"
    # libfaketime leaves files there.
    " && mount -t tmpfs tmpfs /dev/shm"
)
_JOB = "exec sleep infinity"
_OUTCOMES = {"CANCELLED": "deleted", "PENDING": "preempted", "PREEMPTED": "preempted"}
"""By the state in which a run ended. A job that is requeued is pending again."""


def ensure_slurm() -> Path:
    if missing := [name for name in ("unshare", "nsenter", "ip") if not shutil.which(name)]:
        raise StackError(f"Slurm's replay needs {' and '.join(missing)}: install util-linux and iproute2, on Linux.")
    if refusal := subprocess.run([*_UNSHARE, "sh", "-c", _PREPARE], capture_output=True, text=True).stderr:
        raise StackError(f"Slurm's replay needs a machine that allows user namespaces. This one says: {refusal}")
    return debian_root("slurm", "Slurm, MariaDB and libfaketime", _PACKAGES)


class Sandbox:
    """The namespaces, and Debian's programs within them."""

    def __init__(self, cleanup: ExitStack, logs: Path) -> None:
        self._cleanup, self._logs, self.root = cleanup, logs, ensure_slurm()
        self.folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="slurm-")))
        (self._libraries,) = (self.root / "usr" / "lib").glob("*-linux-*")
        self.plugins = self._libraries / "slurm-wlm"
        self._environment = {
            "PATH": f"{self.folder}:{self.root}/usr/sbin:{self.root}/usr/bin:/usr/bin:/bin",
            "LD_LIBRARY_PATH": f"{self._libraries}:{self.plugins}",
            "SLURM_CONF": self.folder / "slurm.conf",
            "MYSQL_UNIX_PORT": self.folder / "mariadb.sock",
            "SLURM_TIME_FORMAT": "%s",
            "TMPDIR": self.folder,
            "TZ": "UTC",
        }
        # Debian names them slurmd-wlm and so on, and Slurm goes by its program's name.
        for program in (self.root / "usr" / "sbin").glob("*-wlm"):
            (self.folder / program.name.removesuffix("-wlm")).symlink_to(program)
        ready, script = self.folder / "ready", f'{_PREPARE} && touch "$0" && while :; do sleep 3600; done'
        self._first = self._spawn("namespaces", [*_UNSHARE, "sh", "-c", script, ready])
        self._first.wait_until(ready.exists)

    def start(self, name: str, *argv: str | Path, speedup: float | None = None) -> Process:
        """A fast clock starts a day ahead, so that no job's credential can have expired by the real one."""
        fast = [f"LD_PRELOAD={self._libraries}/faketime/libfaketimeMT.so.1", f"FAKETIME=+1d x{speedup}"]
        return self._spawn(name, self._inside(*(fast if speedup else ()), *argv))

    def attempt(self, *argv: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(self._inside(*argv), capture_output=True, text=True, check=False)

    def run(self, *argv: str) -> str:
        if (done := self.attempt(*argv)).returncode:
            raise StackError(f"`{' '.join(argv)}` failed: {done.stdout}{done.stderr}Slurm's logs are in {self._logs}.")
        return done.stdout

    def _spawn(self, name: str, argv: Argv) -> Process:
        process = Process(name, argv, self._logs / f"{name}.log")
        self._cleanup.callback(process.kill)
        return process

    def _inside(self, *argv: str | Path) -> Argv:
        """With none of the caller's environment, where SBATCH_* or SQUEUE_* would change what the commands do."""
        pid = self._first.pid
        enter = [f"--target={pid}", *_NAMESPACES, f"--pid=/proc/{pid}/ns/pid_for_children"]
        variables = (f"{name}={value}" for name, value in self._environment.items())
        return ["nsenter", *enter, "--preserve-credentials", f"--wd={self.folder}", "env", "-i", *variables, *argv]


class SlurmCluster:
    """A run lasts from its start to its end by slurmctld's own records."""

    def __init__(self, sandbox: Sandbox, scenario: Scenario, speedup: float) -> None:
        self.hosts = slurm_setup.hosts(scenario)
        self.sandbox, self._scenario = sandbox, scenario
        self._clock = Pace(speedup, origin=min(self._zero(speedup) for _ in range(10)))
        self._windows: dict[str, float] = {}

    def submit(self, name: str, job: Submission, pace: Pace) -> None:
        flags = slurm_setup.sbatch_flags(self._scenario, job)
        self.sandbox.run("sbatch", f"--job-name={name}", "--output=/dev/null", f"--wrap={_JOB}", *flags)
        self._windows[name] = job.window

    def delete(self, name: str) -> None:
        self.sandbox.run("scancel", f"--name={name}")

    def history(self) -> History:
        # In this order, a run that ends meanwhile is in both, and never in neither.
        running = self.sandbox.run("squeue", "--noheader", "--states=RUNNING", "--format=%j %S %N")
        return History(read_runs(running, (self.sandbox.folder / slurm_setup.RUNS).read_text(), self._clock))

    def broken_windows(self) -> int:
        return sum(run.stopped and run.stated_length < self._windows[run.job] for run in self.history().runs)

    def _zero(self, speedup: float) -> float:
        """The latest Unix time at which slurmctld's clock can have read 0."""
        now = re.findall(r"sdiag output at .*\((\d+)\)", self.sandbox.run("sdiag"))[0]
        return time.time() - int(now) / speedup


def read_runs(running: str, ended: str, clock: Pace) -> list[Run]:
    """From squeue's lines, and those of the job completion log. The stated times are on slurmctld's `clock`."""
    found = [
        *(_run(job, float(start), nodes, clock) for job, start, nodes in map(str.split, running.splitlines())),
        *filter(None, (_ended(line, clock) for line in ended.split("\n")[:-1])),  # The last may be half written.
    ]
    return [run for _, run in sorted({(run.stated_start, run.job): run for run in found}.items())]


def _run(job: str, start: float, nodes: str, clock: Pace) -> Run:
    return Run(job, job, "", "", 0, tuple(_hosts(nodes)), clock.unix_time(start), start)


@cache
def _ended(line: str, clock: Pace) -> Run | None:
    """None for a job that was cancelled while it waited."""
    record = dict(re.findall(r"(\w+)=(\S*)", line))
    job, state = record["Name"], record["JobState"]
    if state not in _OUTCOMES:
        raise StackError(f"Slurm ended {job} as {state}. If the machine was short of CPU, give more --seconds.")
    if record["NodeList"] == "(null)":
        return None
    run, end = _run(job, _seconds(record["StartTime"]), record["NodeList"], clock), _seconds(record["EndTime"])
    return replace(run, end=clock.unix_time(end), stated_end=end, outcome=_OUTCOMES[state])


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).replace(tzinfo=UTC).timestamp()


def _hosts(nodes: str) -> Iterable[str]:
    """Of a list such as `gpu-[01-03,07]`."""
    for first, last in re.findall(r"(\d+)(?:-(\d+))?", nodes):
        yield from (f"gpu-{number:0{len(first)}}" for number in range(int(first), int(last or first) + 1))


@contextmanager
def start_slurm(scenario: Scenario, speedup: float, changes: Mapping[str, str], logs: Path) -> Iterator[SlurmCluster]:
    with ExitStack() as cleanup:
        sandbox = Sandbox(cleanup, logs)
        folder = sandbox.folder
        (folder / "slurm.conf").write_text(slurm_setup.slurm_conf(scenario, folder, sandbox.plugins, changes))
        (folder / "gres.conf").write_text(slurm_setup.gres_conf(scenario, folder))
        (folder / "slurmdbd.conf").touch(0o600)
        (folder / "slurmdbd.conf").write_text(slurm_setup.slurmdbd_conf(folder, sandbox.plugins))
        for gpu in range(max(host.gpus for host in scenario.hosts)):
            (folder / f"gpu{gpu}").symlink_to("/dev/null")
        # This reads slurm.conf, and needs no server.
        if (read := sandbox.attempt("scontrol", "show", "hostnames", "localhost")).returncode:
            raise StackError(f"Slurm refuses its settings. Check each --slurm against `man slurm.conf`.\n{read.stderr}")
        _start_accounting(sandbox, scenario)
        _start_scheduling(sandbox, scenario, speedup)
        yield SlurmCluster(sandbox, scenario, speedup)


def _start_accounting(sandbox: Sandbox, scenario: Scenario) -> None:
    database = "--no-defaults", f"--basedir={sandbox.root}/usr", f"--datadir={sandbox.folder}/mariadb"
    sandbox.run("mariadb-install-db", *database, "--skip-name-resolve", "--skip-test-db")
    mariadb = sandbox.start("mariadb", "mariadbd", *database, "--skip-networking", "--skip-grant-tables")
    mariadb.wait_until((sandbox.folder / "mariadb.sock").exists)
    slurmdbd = sandbox.start("slurmdbd", "slurmdbd", "-D")
    slurmdbd.wait_until(lambda: sandbox.attempt("sacctmgr", "list", "cluster").returncode == 0)
    for command in slurm_setup.accounts(scenario):
        sandbox.run("sacctmgr", "--immediate", *command.split())


def _start_scheduling(sandbox: Sandbox, scenario: Scenario, speedup: float) -> None:
    # slurmctld makes every decision, so it alone needs the fast clock. On that clock, each job's slurmstepd would poll
    # so often that they would fill the machine.
    slurmctld = sandbox.start("slurmctld", "slurmctld", "-D", speedup=speedup)
    hosts = slurm_setup.hosts(scenario)
    for host in hosts:
        sandbox.start(host, "slurmd", "-D", "-N", host, "-d", sandbox.folder / "slurmstepd")
    idle = "sinfo", "--noheader", "--Node", "--states=idle", "--responding", "--format=%N"
    slurmctld.wait_until(lambda: set(sandbox.attempt(*idle).stdout.split()) == set(hosts), "in touch with every host")
