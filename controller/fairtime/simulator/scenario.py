"""What is played: hosts, a budget tree, jobs and faults. Times are seconds from the start."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from fairtime.model.durations import DAY
from fairtime.model.errors import Problem
from fairtime.model.pools import Pool
from fairtime.model.tree import Tree


@dataclass(frozen=True)
class HostGroup:
    pool: str
    count: int
    gpus: int


@dataclass(frozen=True, slots=True)
class Submission:
    job: str
    team: str
    submit: float
    duration: float
    """How long it really needs. The policy never sees this."""
    pods: int = 1
    gpus_per_pod: int = 1
    window: float = 3600.0
    deadline: float | None = None
    expected: float | None = None
    pool: str | None = None
    """None is its team's default."""
    resumable: bool = True
    notice: float = 0.0
    """How long before a stop it must be told."""
    exit: float = 0.0
    """How long it keeps its GPUs after a stop, without making progress."""

    @property
    def gpus(self) -> int:
        return self.pods * self.gpus_per_pod


@dataclass(frozen=True)
class Fault:
    host: int
    sick: float
    back: float


@dataclass(frozen=True)
class Scenario:
    name: str
    tree: Tree
    host_groups: Sequence[HostGroup]
    jobs: Sequence[Submission]
    days: float
    warmup_days: float = 0.0
    """Played, but left out of the figures."""
    restart_seconds: float = 120.0
    """Each run but a job's first holds its GPUs this long before it makes progress."""
    handover_seconds: float = 1.0
    """The mean time from a job being chosen to its start."""
    faults: Sequence[Fault] = ()

    @cached_property
    def hosts(self) -> tuple[HostGroup, ...]:
        """Each host's group, by host number."""
        return tuple(group for group in self.host_groups for _ in range(group.count))

    @property
    def begin(self) -> float:
        return self.warmup_days * DAY

    @property
    def end(self) -> float:
        return self.days * DAY

    def pool_of(self, job: Submission) -> str:
        return job.pool or self.tree.default_pool(job.team)


def room_for(groups: Iterable[HostGroup], pool: str, gpus_per_pod: int) -> int:
    """How many such pods the pool takes when it is empty."""
    return sum(group.count * (group.gpus // gpus_per_pod) for group in groups if group.pool == pool)


def unplayable(pool: Pool) -> Problem | None:
    """Why the pool can have no hosts in a scenario, where a job's size is a count of one kind of device."""
    if pool.mixed:
        cause = f"{pool.name!r} has several migProfiles, and a trace cannot say which one a job asks for"
        return Problem(cause, "give it no hosts, or play each profile as a pool with its own 'resource'")
    return None if pool.costs else Problem(f"{pool.name!r} has no GPUs to share out", "give it no hosts")
