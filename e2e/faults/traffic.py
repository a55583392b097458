"""What the proxies saw of all replicas."""

import threading
import time
from collections.abc import Callable

from e2e.faults.evidence import Blackout, Claim, Write
from e2e.stack.access import Object

Trap = Callable[[str, list[Object]], None]
"""Gets a replica's name and its patch to a Workload, after that has landed and before the replica knows it."""

_DECISIVE = ("workloads", "pods", "nodes", "clusterqueues", "cohorts", "localqueues", "budgettrees")


class Traffic:
    def __init__(self) -> None:
        self.writes: list[Write] = []
        self.claims: list[Claim] = []
        self.blackouts: list[Blackout] = []
        self.trap: Trap | None = None
        self._lock = threading.Lock()
        self._dark: dict[tuple[str, str], Blackout] = {}

    def cut_off(self, replica: str, resource: str, silent: bool) -> None:
        with self._lock:
            if resource in _DECISIVE and (replica, resource) not in self._dark:
                self._dark[replica, resource] = Blackout(replica, resource, silent, time.time())
                self.blackouts.append(self._dark[replica, resource])

    def listed(self, replica: str, resource: str) -> None:
        with self._lock:
            if blackout := self._dark.pop((replica, resource), None):
                blackout.until = time.time()

    def in_the_dark(self, replica: str, resource: str) -> bool:
        return (replica, resource) in self._dark
