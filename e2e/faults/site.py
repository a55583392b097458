"""The lab in which faults are dealt: its budget, its load, and a canary that shows whether jobs still start."""

import json
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import requests

from e2e.faults.evidence import Charge
from e2e.faults.record import Follower, GaplessHistory, Holdings
from e2e.lab import Lab
from e2e.lab.history import WORKLOADS, conditions, job_name
from e2e.lab.lab import KUEUE
from e2e.lab.load import Load, Mix
from e2e.lab.manifests import RESTART_SAFE, Work
from e2e.stack import Stack
from e2e.stack.access import Object
from e2e.stack.waiting import eventually
from e2e.stack.web import direct_session

ODD_TEAM = "odd"
"""It has the canaries and the malformed Workloads, in a namespace of its own. Its usage is not judged."""

_HOSTS = 4
_MISSED_AGO = 8.0
"""Of the 15 seconds that a job waits after its second miss."""
_LAST_SCRAPE = "max(timestamp(up) and up == 1)"
"""While Prometheus is down, its last scrape stands in. While every scrape fails, it has no data."""
_SHARES = {"large": 45, "medium": 30, "small": 20}
TEAMS = tuple(_SHARES)
_DEMAND = {"large": 22, "medium": 16, "small": 12, "spare": 4}
_MIX = Mix(gpus=(1, 2, 2, 4), windows=(3, 5, 8), seconds=(10, 25))


def workloads_of(lab: Lab) -> str:
    return f"{KUEUE}/namespaces/{lab.name}/workloads"


class PatientLab(Lab):
    def submit(self, name: str, queue: str, gpus: int = 1, window: str | None = None, **more: Any) -> str:
        """Tries again while the API server or Kueue's webhook is away."""
        more.setdefault("requests", RESTART_SAFE)
        work = Work(name, queue, gpus, window, **more)

        def accepted() -> bool:
            with suppress(requests.RequestException):
                status = self.admin.request("POST", self.path(work.kind), work.manifest()).status_code
                return status in (HTTPStatus.CREATED, HTTPStatus.CONFLICT)
            return False

        eventually(accepted, f"{name} to be accepted", timeout=120)
        self.submitted[name] = work
        return name


class Site:
    def __init__(self, stack: Stack) -> None:
        history, self._holdings, self._closed = GaplessHistory(), Holdings(), threading.Event()
        self.lab, self.annex = PatientLab(stack, history), PatientLab(stack, history)
        self._opened_at = int(time.time())
        for follower in (
            Follower(stack.admin, WORKLOADS, history.see, self._holdings.see_workload),
            Follower(stack.admin, self.lab.path("Pod"), self._holdings.see_pod),
        ):
            threading.Thread(target=follower.run, args=(self._closed,), daemon=True).start()
        self.lab.add_hosts(_HOSTS)

    def close(self) -> None:
        self._closed.set()
        self.annex.clear()
        self.lab.close()
        self.annex.close()

    def tree(self, more: Sequence[Object] = ()) -> Object:
        teams = [{"name": name, "share": share} for name, share in _SHARES.items()]
        odd = {"name": ODD_TEAM, "share": 5, "namespaces": [self.annex.name]}
        return self.lab.tree([*teams, odd, *more], usageWindow="30m", maxMinRuntime="30s", defaultMinRuntime="5s")

    def keep_busy(self, seed: int, stopped: threading.Event) -> None:
        load = Load(self.lab, seed, _MIX)
        while not stopped.is_set():
            load.sustain(_DEMAND, seconds=0.25)

    def until_a_job_starts(self, gated: bool = True) -> None:
        """One whose gate opens from now on, or with no gate any. A canary that needs no GPU is there to start."""
        history = self.lab.history
        said, begun = len(history.verdicts), len(history.runs)
        self._submit_canary()

        def started() -> set[str]:
            jobs = {run.job for run in history.runs[begun:]}
            return jobs & {each.job for each in history.verdicts[said:]} if gated else jobs

        eventually(started, "a job to start")

    def provoke_a_hold(self) -> None:
        """Kueue reserves for a canary at once. One that has just missed a turn must wait, so it gets held."""
        state = {"miss": {"at": time.time() - _MISSED_AGO, "count": 2, "hosts": [], "refusal": ""}}
        marks = {"metadata": {"annotations": {"fairtime.dev/state": json.dumps(state)}}}
        self.annex.patch_workload(self._submit_canary(), marks)

    def make_room_for_all(self) -> None:
        """Returns once every job has finished or runs, or when that is overdue."""
        until = time.monotonic() + 60
        self.lab.add_hosts(_HOSTS + 1)
        while (_waiting(self.lab) or _waiting(self.annex)) and time.monotonic() < until:
            time.sleep(0.1)

    def listed(self) -> tuple[list[Object], list[Object]]:
        """The load's Jobs and all Workloads, straight from the API server."""
        paths = (self.lab.path("Job"), workloads_of(self.lab), workloads_of(self.annex))
        jobs, workloads, odd_ones = (self.lab.admin.call("GET", path)["items"] for path in paths)
        return jobs, workloads + odd_ones

    def charges(self) -> Mapping[str, Charge]:
        """The next usage that the leader reports, beside what was held in the time that Prometheus has data for."""
        measured_at, used = self.reading()
        seconds = self._scraped(int(measured_at))
        return {
            team: Charge(used[team], sum(self.held(team, end) - self.held(team, end - 1) for end in seconds))
            for team in TEAMS
        }

    def reading(self, awaited: Callable[[Object], object] = bool) -> tuple[float, Mapping[str, float]]:
        """When the leader next measures usage and reports a summary that is `awaited`, and each budget's in that."""
        asked = time.time()

        def fresh() -> Object | None:
            summary: Object = self.lab.status().get("summary", {})
            return summary if summary.get("measuredAt", 0) > asked and awaited(summary) else None

        summary = eventually(fresh, "a reading of usage")
        used = {row["name"]: row.get("usedGpuSeconds", 0) for row in summary["pools"][0]["budgets"]}
        return summary["measuredAt"], used

    def held(self, team: str, until: float) -> float:
        jobs = [work for work in list(self.lab.submitted.values()) if work.queue == team]
        return sum(work.gpus * self._holdings.seconds(work.name, until) for work in jobs)

    def _submit_canary(self) -> str:
        name = f"canary-{len(self.annex.submitted)}"
        return self.annex.submit(name, ODD_TEAM, 0, "1s", seconds=0.5, requests={"cpu": "1"})

    def _scraped(self, until: int) -> list[float]:
        """For each second of which Prometheus has data, the end of the second that this data is from."""
        query = {"query": _LAST_SCRAPE, "start": str(self._opened_at), "end": str(until), "step": "1"}
        answer = direct_session().get(f"{self.lab.stack.prometheus_url}/api/v1/query_range", params=query, timeout=30)
        answer.raise_for_status()
        return [math.ceil(float(at)) for series in answer.json()["data"]["result"] for _, at in series["values"]]


def _waiting(lab: Lab) -> set[str]:
    """A job can finish while it is being stopped, so its last run does not show whether it is done."""
    finished = {job_name(each) for each in lab.workloads() if "Finished" in conditions(each)}
    return lab.submitted.keys() - finished - lab.running()
