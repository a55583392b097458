"""A job as Kueue sees it."""

from dataclasses import dataclass, field
from enum import Enum, auto

from fairtime.simulator.kueue.quotas import Queue

Placement = tuple[tuple[str, int], ...]
"""Hosts, each with its number of pods."""


class Check(Enum):
    """The states of an admission check."""

    PENDING = auto()
    READY = auto()
    RETRY = auto()


@dataclass(slots=True, eq=False)
class Workload:
    """Once it is submitted, change it only through `Kueue`."""

    name: str
    queue: Queue
    pods: int
    gpus_per_pod: int
    priority: int = 0
    pin: tuple[str, ...] | None = None
    """The only hosts that it may use."""
    check: Check | None = None
    """None in a queue that has no admission check."""
    active: bool = True
    gpus: int = field(init=False)
    created: int = field(init=False, default=0)
    """Counts submissions, as `reserved` counts reservations. Kueue needs only their order."""
    reserved: int = field(init=False, default=0)
    placement: Placement = field(init=False, default=())
    """Empty unless it holds quota."""

    def __post_init__(self) -> None:
        self.gpus = self.pods * self.gpus_per_pod

    @property
    def admitted(self) -> bool:
        """Whether its pods may run."""
        return bool(self.placement) and self.check in (None, Check.READY)
