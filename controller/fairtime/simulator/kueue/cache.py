"""Who holds quota, and on which hosts."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict

from fairtime.simulator.kueue.hosts import Hosts
from fairtime.simulator.kueue.quotas import Cohort, Node
from fairtime.simulator.kueue.workloads import Placement, Workload


class Cache:
    def __init__(self, root: Cohort, hosts: Hosts) -> None:
        self.root, self.hosts = root, hosts
        self.holders: dict[Node, list[Workload]] = defaultdict(list)
        """By queue, with the first to be preempted last."""

    def add(self, workload: Workload, placement: Placement) -> None:
        workload.placement = placement
        insort(self.holders[workload.queue], workload, key=exposure)
        self.count(workload, +1)

    def remove(self, workload: Workload) -> None:
        holders = self.holders[workload.queue]
        del holders[bisect_left(holders, exposure(workload), key=exposure)]
        self.count(workload, -1)
        workload.placement = ()

    def count(self, workload: Workload, sign: int) -> None:
        """Changes only the sums, which is enough to try a preemption out."""
        workload.queue.use(sign * workload.gpus)
        self.hosts.use(workload.placement, sign * workload.gpus_per_pod)

    def fits(self, workload: Workload) -> bool:
        return self.root.usage + workload.gpus <= self.root.quota and self.hosts.fit(workload)

    def below(self, queue: Node, priority: int) -> list[Workload]:
        """The queue's holders of a lower priority."""
        holders = self.holders[queue]
        if not holders or holders[-1].priority >= priority:
            return []
        return holders[bisect_right(holders, -priority, key=lambda holder: -holder.priority) :]


def exposure(workload: Workload) -> tuple[int, int]:
    """Kueue preempts the lowest priority first, and then the latest to have got its quota."""
    return -workload.priority, workload.reserved
