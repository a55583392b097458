"""Starting and stopping a stack that outlives the command that started it."""

import fcntl
import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from e2e.stack import records
from e2e.stack.cache import say
from e2e.stack.desktop import show
from e2e.stack.errors import StackError
from e2e.stack.process import tail
from e2e.stack.records import Record
from e2e.stack.supervisor import HOST_LABELS, HOSTS, PAGE, Report
from e2e.stack.tools import CHECKOUT, ensure_control_plane, ensure_kueue

_RECORDS = "processes.json"  # The supervisor comes first.


def up(folder: Path) -> str:
    """Returns what to tell the user."""
    with _one_command_at_a_time(folder):
        known = records.load(folder / _RECORDS)
        if known and known[0].find():
            if dead := [each.name for each in known if not each.find()]:
                raise StackError(f"The stack is already up, but without: {', '.join(dead)}. Run `make down up`.")
            return f"The stack is already up.\n{_usage(folder)}"
        _stop_recorded(folder)
        # Here and not in the supervisor, where nobody would see their progress.
        programs = ensure_control_plane()
        ensure_kueue()
        link = folder / "bin" / "kubectl"
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(programs / "kubectl")
        say("Starting Kubernetes, Kueue, Prometheus and the controller")
        report = _start_supervisor(folder)
    show(report["urls"][PAGE])
    labels = ", ".join(f"{key}: {value}" for key, value in HOST_LABELS.items())
    urls = "".join(f"{name}: {url}\n" for name, url in report["urls"].items())
    return f"The stack is up, with {HOSTS} free 8-GPU hosts ({labels}) and no BudgetTree.\n{urls}{_usage(folder)}"


def down(folder: Path) -> str:
    """Returns what to tell the user."""
    if folder.exists():
        with _one_command_at_a_time(folder):
            if _stop_recorded(folder):
                return "The stack is down."
    return "No stack is up."


def _start_supervisor(folder: Path) -> Report:
    log = folder / "supervisor.log"
    with log.open("wb") as errors:
        supervisor = subprocess.Popen(
            [sys.executable, "-m", "e2e.stack.supervisor", folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd=CHECKOUT,
            start_new_session=True,
        )
    try:
        # Recorded before it is ready, so that `down` finds it even if this command is killed.
        known = [Record.of("supervisor", supervisor.pid)]
        records.save(folder / _RECORDS, known)
        assert supervisor.stdout
        if not (line := supervisor.stdout.readline()):
            supervisor.wait()
            raise StackError(f"The stack did not start.\n{tail(log, 40)}")
        report: Report = json.loads(line)
        records.save(folder / _RECORDS, known + [Record.of(name, pid) for name, pid in report["pids"].items()])
    except BaseException:
        supervisor.terminate()
        _stop_recorded(folder)
        raise
    return report


def _stop_recorded(folder: Path) -> bool:
    """Whether anything was running."""
    known = records.load(folder / _RECORDS)
    running = any(each.find() for each in known)
    for each in known:
        each.stop(grace=30 if each is known[0] else 3)  # The supervisor stops the others, unless it was killed.
    (folder / _RECORDS).unlink(missing_ok=True)
    return running


@contextmanager
def _one_command_at_a_time(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "command.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _usage(folder: Path) -> str:
    kubeconfig, programs = (shlex.quote(str(folder / name)) for name in ("kubeconfig", "bin"))
    return (
        f"Logs: {folder / 'logs'}\n\n"
        f'  export KUBECONFIG={kubeconfig} PATH={programs}:{shlex.quote(str(Path(sys.executable).parent))}:"$PATH"\n'
        "  kubectl get nodes\n\n"
        "Stop it with `make down`."
    )
