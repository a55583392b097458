"""How long `fairtime jobs` takes a researcher with 2,000 jobs in their namespace, from its start to its exit."""

import json
import statistics
import subprocess
import sys
from base64 import b64decode
from pathlib import Path

import typer

from bench.common.command import RESULTS, keep, prepare, run
from bench.common.machine import LoadWatch, time_command
from bench.controller import crowd
from bench.controller.gauges import total, writes_once_quiet
from e2e.lab import History, Lab
from e2e.stack import Stack, StackError
from e2e.stack.controller import NAMESPACE, install, start_controller
from e2e.stack.waiting import eventually
from fairtime.kueue.names import SNAPSHOT
from fairtime.kueue.published import FORMAT

_TEAMS, _USERS = ("evals", "robotics", "speech", "vision"), ("ann", "bob", "cai", "dev")
_SWEEP = 124
"""Each user of each team has one, and one job that runs."""
_JOBS = len(_TEAMS) * len(_USERS) * (1 + _SWEEP)
_BOUND = 2.0
_RUNS = 7


def jobs(out: Path = RESULTS / "jobs") -> None:
    """Exits 1 if the median is over 2 s."""
    prepare(out)
    with Stack(out / "stack") as stack:
        install(stack)
        lab = _crowded_lab(stack)
        argv = [sys.executable, "-m", "fairtime", "jobs", "-n", lab.name, f"--kubeconfig={_researcher(lab)}"]
        rows = json.loads(subprocess.check_output([*argv, "--output=json"]))["jobs"]
        if sum(bool(row["start"] or row["protectedUntil"]) for row in rows) != _JOBS:
            raise StackError(f"Not all of the {_JOBS} jobs are listed with a time.")
        with LoadWatch() as load:
            seconds, own = zip(*(time_command(argv) for _ in range(_RUNS)), strict=True)
        store = lab.admin.call("GET", f"/api/v1/namespaces/{NAMESPACE}/configmaps/{SNAPSHOT}")
    median, cpu, size = statistics.median(seconds), statistics.median(own), len(b64decode(store["binaryData"][FORMAT]))
    print(f"With {_JOBS:,} jobs: {median:.2f} s, and at most {max(seconds):.2f} s. CPU time: {cpu:.2f} s.")
    print(f"The snapshot has {size:,} bytes.")
    times = {"secondsMedian": median, "secondsMost": max(seconds), "cpuSecondsMedian": cpu}
    figures = {name: round(value, 2) for name, value in times.items()} | {"snapshotBytes": size}
    print(f"Load average {load.mean:.1f}. Kept in {keep(figures | {'load_average': round(load.mean, 1)}, out)}")
    raise typer.Exit(int(median > _BOUND))


def _crowded_lab(stack: Stack) -> Lab:
    lab, running = Lab(stack, History()), start_controller(stack)
    everyone = [(team, user) for team in _TEAMS for user in _USERS]
    lab.add_hosts(len(everyone))
    lab.commit(dict.fromkeys(_TEAMS, 1))
    for team, user in everyone:
        lab.submit(f"{team}-{user}", team, 8, "8h", terms={"user": user})
    for name in lab.submitted:
        lab.running_pods(name)
    running.process.stop()  # The line fills faster without it.
    crowd.set_kueue_aside(lab)
    for team, user in everyone:
        crowd.add_sweep(lab, team, user, range(_SWEEP))
    running, waiting = start_controller(stack), 8 * len(everyone) * _SWEEP
    eventually(lambda: total(running, "fairtime_gpus_waiting") == waiting, "the whole line", timeout=300)
    writes_once_quiet(running)
    return lab


def _researcher(lab: Lab) -> Path:
    kubectl, account = lab.stack.kubectl, f"--serviceaccount={lab.name}:researcher"
    kubectl("create", "serviceaccount", "researcher", "-n", lab.name)
    kubectl("create", "rolebinding", "researcher", "-n", lab.name, "--clusterrole=view", account)
    kubectl("create", "clusterrolebinding", "researcher", "--clusterrole=fairtime-view", account)
    return lab.stack.kubeconfig_for(lab.name, "researcher")


if __name__ == "__main__":
    run(jobs)
