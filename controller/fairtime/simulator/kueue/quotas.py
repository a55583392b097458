"""Cohorts and ClusterQueues. With no lending or borrowing limits, any queue may use all that the tree has left."""

from enum import Enum, auto

_LEAST_WEIGHT = 1e-12
"""Stands in for a weight of zero, whose borrowing then outweighs any other."""


class Preempt(Enum):
    NEVER = auto()
    LOWER_PRIORITY = auto()
    ANY = auto()


class Node:
    def __init__(self, name: str, parent: "Cohort | None" = None, nominal: int = 0, weight: float = 1.0) -> None:
        self.name, self.parent, self.weight = name, parent, weight
        self.path: tuple[Node, ...] = (*parent.path, self) if parent else (self,)
        """From the root down to itself."""
        self.nominal = 0
        self.quota = 0
        """Its own nominal quota and those of all below it. Likewise `usage`."""
        self.usage = 0
        self.set_nominal(nominal)
        if parent:
            parent.children.append(self)

    def set_nominal(self, gpus: int) -> None:
        for node in self.path:
            node.quota += gpus - self.nominal
        self.nominal = gpus

    def use(self, gpus: int) -> None:
        for node in self.path:
            node.usage += gpus

    def share(self, more: int = 0) -> float:
        """What it would borrow with `more` GPUs, over its weight. Kueue's dominant resource share, but for a factor."""
        borrowed = self.usage + more - self.quota
        return borrowed / (self.weight or _LEAST_WEIGHT) if borrowed > 0 else 0.0


class Cohort(Node):
    def __init__(self, name: str, parent: "Cohort | None" = None, nominal: int = 0, weight: float = 1.0) -> None:
        super().__init__(name, parent, nominal, weight)
        self.children: list[Node] = []


class Queue(Node):
    def __init__(
        self, name: str, parent: Cohort, nominal: int = 0, weight: float = 1.0, reclaim: Preempt = Preempt.NEVER
    ) -> None:
        """`reclaim` is its `reclaimWithinCohort`. Unless that is NEVER, it also preempts its own lower priorities."""
        super().__init__(name, parent, nominal, weight)
        self.reclaim = reclaim


def sides(one: Node, other: Node) -> tuple[Node, Node]:
    """The siblings under which two queues compete."""
    for pair in zip(one.path, other.path, strict=False):
        if pair[0] is not pair[1]:
            return pair
    raise ValueError(f"{one.name} does not compete with {other.name}")
