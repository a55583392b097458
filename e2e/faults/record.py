"""The truth, from the Workloads and their pods. It shares no code with the controller."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import requests

from e2e.lab.history import History, conditions, job_name
from e2e.stack.access import Access, Object
from e2e.stack.web import direct_session

See = Callable[[Object, bool, float], None]


class Follower:
    """Lists and then watches, over and over, so that what was deleted while the API server was away is seen too."""

    def __init__(self, access: Access, path: str, *observers: See) -> None:
        self._url, self._session = access.server + path, direct_session(access.ca, access.token)
        self._observers = observers
        self._known: dict[str, Object] = {}

    def run(self, stopped: threading.Event) -> None:
        while not stopped.wait(0.1):
            with suppress(requests.RequestException):
                self._watch(self._list(), stopped)

    def _list(self) -> str:
        response = self._session.get(self._url, timeout=10)
        response.raise_for_status()
        found = response.json()
        for uid in self._known.keys() - {each["metadata"]["uid"] for each in found["items"]}:
            self._see(self._known[uid], deleted=True)
        for each in found["items"]:
            self._see(each, deleted=False)
        return str(found["metadata"]["resourceVersion"])

    def _watch(self, version: str, stopped: threading.Event) -> None:
        query = {"watch": "true", "resourceVersion": version}
        with self._session.get(self._url, params=query, stream=True, timeout=(5, None)) as response:
            response.raise_for_status()
            for event in map(json.loads, filter(None, response.iter_lines(chunk_size=None))):
                if event["type"] == "ERROR" or stopped.is_set():
                    return
                self._see(event["object"], event["type"] == "DELETED")

    def _see(self, obj: Object, deleted: bool) -> None:
        self._known[obj["metadata"]["uid"]] = obj
        if deleted:
            del self._known[obj["metadata"]["uid"]]
        for see in self._observers:
            see(obj, deleted, time.time())


class GaplessHistory(History):
    def see(self, workload: Object, deleted: bool, now: float) -> None:
        """A job that was stopped and started again while the watch was down has run twice."""
        before = conditions(self.workloads.get(workload["metadata"]["uid"], {})).get("Admitted", {})
        after = conditions(workload).get("Admitted", {})
        still_admitted = before.get("status") == after.get("status") == "True"
        if still_admitted and before["lastTransitionTime"] != after["lastTransitionTime"]:
            eviction = after | {"type": "Evicted", "reason": "Unseen", "message": ""}
            super().see(workload | {"status": {"conditions": [eviction]}}, False, now)
        super().see(workload, deleted, now)


@dataclass
class Holdings:
    """When each job held GPUs, as it is charged: from the opening of its gate until its pods are gone."""

    _spans: dict[str, list[float]] = field(default_factory=dict)
    """Starts and ends, in turn."""
    _holders: dict[str, set[str]] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def see_workload(self, workload: Object, deleted: bool, now: float) -> None:
        true = {name for name, each in conditions(workload).items() if each["status"] == "True"}
        gate_open = any(each["state"] == "Ready" for each in workload.get("status", {}).get("admissionChecks", ()))
        holds = (gate_open or "Admitted" in true) and "QuotaReserved" in true and not true & {"Evicted", "Finished"}
        self._note(job_name(workload), workload["metadata"]["uid"], holds and not deleted, now)

    def see_pod(self, pod: Object, deleted: bool, now: float) -> None:
        holds = "nodeName" in pod["spec"] and pod["status"]["phase"] in ("Pending", "Running")
        self._note(pod["metadata"]["labels"]["app"], pod["metadata"]["uid"], holds and not deleted, now)

    def seconds(self, job: str, until: float) -> float:
        edges = [min(edge, until) for edge in (*self._spans.get(job, ()), until)]
        return sum(end - start for start, end in zip(edges[::2], edges[1::2], strict=False))

    def _note(self, job: str, uid: str, holds: bool, now: float) -> None:
        with self._lock:
            holders, spans = self._holders.setdefault(job, set()), self._spans.setdefault(job, [])
            (holders.add if holds else holders.discard)(uid)
            if bool(holders) != len(spans) % 2:
                spans.append(now)
