"""The workloads that wait in BestEffortFIFO queues."""

from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator

from fairtime.simulator.kueue.quotas import Queue
from fairtime.simulator.kueue.workloads import Workload

Lanes = dict[Hashable, list[Workload]]
"""A queue's workloads, in order, in lanes of those that are alike: if the first does not fit, none does."""


class Pending:
    def __init__(self) -> None:
        self._lanes: dict[Queue, Lanes] = {}
        self._untried: dict[Queue, Lanes] = {}
        """The other lanes are what Kueue calls inadmissible."""

    def add(self, workload: Workload) -> None:
        shape = _shape(workload)
        lane = self._lanes.setdefault(workload.queue, {}).setdefault(shape, [])
        insort(lane, workload, key=precedence)
        self._untried.setdefault(workload.queue, {})[shape] = lane

    def remove(self, workload: Workload) -> None:
        shape, lanes = _shape(workload), self._lanes[workload.queue]
        lane = lanes[shape]
        del lane[bisect_left(lane, precedence(workload), key=precedence)]
        if not lane:
            del lanes[shape]
            self.set_aside(workload)
        if not lanes:
            del self._lanes[workload.queue]

    def set_aside(self, workload: Workload) -> None:
        """Neither it nor its like is tried again until something changes."""
        if untried := self._untried.get(workload.queue):
            untried.pop(_shape(workload), None)
            if not untried:
                del self._untried[workload.queue]

    def wake(self) -> None:
        self._untried = {queue: lanes.copy() for queue, lanes in self._lanes.items()}

    def heads(self) -> Iterator[Workload]:
        """Each queue's first untried workload."""
        for lanes in list(self._untried.values()):
            yield min([lane[0] for lane in lanes.values()], key=precedence)

    def __bool__(self) -> bool:
        return bool(self._untried)


def precedence(workload: Workload) -> tuple[int, int]:
    return -workload.priority, workload.created


def _shape(workload: Workload) -> Hashable:
    return workload.priority, workload.pods, workload.gpus_per_pod, workload.pin
