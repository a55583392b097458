"""Topology-aware placement, on one level: the host."""

from collections.abc import Mapping

from fairtime.simulator.kueue.workloads import Placement, Workload


class Hosts:
    def __init__(self, gpus: Mapping[str, int]) -> None:
        self._free = dict(gpus)
        self._tainted: set[str] = set()
        self._room: dict[int, int] = {}
        """By GPUs per pod, how many more pods the untainted hosts can take. Kept for each size once asked for."""

    def taint(self, host: str, tainted: bool) -> None:
        (self._tainted.add if tainted else self._tainted.discard)(host)
        self._room.clear()

    def use(self, placement: Placement, gpus_per_pod: int) -> None:
        """A negative amount gives the GPUs back."""
        free, room = self._free, self._room
        for host, pods in placement:
            before = free[host]
            after = free[host] = before - pods * gpus_per_pod
            if host not in self._tainted:
                for size in room:
                    room[size] += after // size - before // size

    def fit(self, workload: Workload) -> bool:
        size = workload.gpus_per_pod
        if workload.pin is not None:
            return sum(pods for pods, _ in self._offers(workload)) >= workload.pods
        if size not in self._room:
            self._room[size] = sum(pods for pods, _ in self._offers(workload))
        return self._room[size] >= workload.pods

    def place(self, workload: Workload) -> Placement:
        """The fullest host that takes every pod, or else the fullest hosts first. The workload must fit."""
        offers, left = sorted(self._offers(workload)), workload.pods
        for pods, host in offers:
            if pods >= left:
                return ((host, left),)
        placement = []
        for pods, host in offers:
            placement.append((host, min(pods, left)))
            left -= pods
            if left <= 0:
                break
        return tuple(sorted(placement))

    def _offers(self, workload: Workload) -> list[tuple[int, str]]:
        """Kueue measures a host's room in pods, so for pods of 4 GPUs it sees 5 free and 7 free as equal."""
        free, size = self._free, workload.gpus_per_pod
        hosts = free if workload.pin is None else workload.pin
        return [(free[host] // size, host) for host in hosts if free[host] >= size and host not in self._tainted]
