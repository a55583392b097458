"""A lab of 128 hosts that is sent more Jobs than it can run: the debug jobs amid that burst, and the rest after it."""

import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import psutil

from bench.controller.gauges import scrape_as_shipped
from e2e.lab import Lab
from e2e.stack.controller import Controller
from e2e.stack.waiting import eventually

_HOSTS, _TEAMS, _USERS = 128, 10, 5
_BURST, _JOBS = 1_000, 1_640
_SIZES = (1, 1, 2, 2, 2)
_DEBUG_EVERY = 200
_QUIET_SECONDS, _IDLE_SECONDS = 15, 120
_TAINT = {"key": "debug", "effect": "NoSchedule"}


def measure(lab: Lab, controller: Controller) -> Iterator[tuple[str, float]]:
    lab.add_hosts(_HOSTS)
    lab.add_hosts(1, taints=[_TAINT])  # The burst fills the others with jobs that are protected.
    lab.commit({f"team-{number}": 1 for number in range(_TEAMS)})
    scrape_as_shipped(lab.stack, controller)
    debugging = [job for job in _submit(lab, range(_BURST)) if job.startswith("debug")]
    eventually(lambda: lab.running().issuperset(debugging), "the debug jobs to run", timeout=900)
    yield "debugJobInBurstSecondsMost", max(_wait(lab, job) for job in debugging)
    for job in debugging:
        lab.delete(job)
    _submit(lab, range(_BURST, _JOBS))
    eventually(lambda: len(lab.workloads()) == _JOBS, "every job to be queued", timeout=900)
    eventually(lambda: _at_rest(lab), "the control plane to work off its backlog", timeout=900)
    yield "idleRunning", len(lab.running())
    yield "idleWaiting", _JOBS - len(lab.running())
    yield "idleCpuPercent", psutil.Process(controller.process.pid).cpu_percent(_IDLE_SECONDS)


def _submit(lab: Lab, numbers: range) -> list[str]:
    def submit(number: int) -> list[str]:
        team, rest = f"team-{number % _TEAMS}", number // _TEAMS
        user, gpus = {"user": f"user-{rest % _USERS}"}, _SIZES[rest // _USERS % len(_SIZES)]
        jobs = [lab.submit(f"job-{number}", team, gpus, "8h", terms=user)]
        if number < _BURST and (number + 1) % _DEBUG_EVERY == 0:
            jobs.append(lab.submit(f"debug-{number}", team, 1, "10m", terms=user, pod_spec={"tolerations": [_TAINT]}))
        return jobs

    with ThreadPoolExecutor(8) as threads:
        return list(itertools.chain.from_iterable(threads.map(submit, numbers)))


def _at_rest(lab: Lab) -> bool:
    """Pods start, and Kueue notes that, for a minute or more after the controller's last write."""
    before = lab.workloads()
    time.sleep(_QUIET_SECONDS)
    running = lab.admin.call("GET", f"{lab.path('Pod')}?fieldSelector=status.phase=Running")["items"]
    return lab.workloads() == before and len(running) == len(lab.running())


def _wait(lab: Lab, job: str) -> float:
    """Up to a second too long, since the time of a creation is rounded down."""
    created = datetime.fromisoformat(lab.workload(job)["metadata"]["creationTimestamp"])
    return lab.runs(job)[0].start - created.timestamp()
