"""A job as the policy sees it, whatever its kind in Kubernetes."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple, TypeVar, cast

from fairtime.model.reasons import Reason

Seniority = tuple[float, bool, str, str]
"""Oldest first. Creation times are whole seconds: among equals, a job that Kueue has found room for keeps it."""

Alike = TypeVar("Alike", bound=Hashable)

SOLE_USE = "sole use of "
"""Begins the name of a resource that no node lists and each has, such as a host port."""
WHOLE_HOST = 720
"""How much of such a resource a host has. Pods that share it take a part each."""


def offered(extras: Mapping[str, int], name: str) -> int:
    return extras.get(name, WHOLE_HOST if name.startswith(SOLE_USE) else 0)


class Slice(NamedTuple):
    """Each so many pods of a set, in the order of their ranks, must share a domain of this level."""

    level: str
    pods: int


class Spread(NamedTuple):
    """How near to one another the pods of a set must be. Each level is one of the pool's `topology`, never the host."""

    required: str = ""
    """All must share a domain of this level."""
    preferred: str = ""
    """Or they had better."""
    slices: tuple[Slice, ...] = ()
    """From the widest level down. Each size divides the one before it, and the first divides the number of pods."""
    group: str = ""
    """The pod sets that have this name share the domain that they require or prefer."""


class PodSet(NamedTuple):
    """Pods that are alike. The amounts are per pod."""

    pods: int
    gpus: int
    extras: tuple[tuple[str, int], ...] = ()
    """Everything else that a pod needs from its host, such as CPU and memory."""
    hosts: frozenset[str] | None = None
    """The hosts that its selectors and tolerations allow, or None for any."""
    together: bool = False
    """All the pods must share one host."""
    slice_size: int = 1
    """Or each so many of them must."""
    spread: Spread | None = None

    @property
    def step(self) -> int:
        """A host takes a multiple of this many."""
        return max(1, self.pods) if self.together else self.slice_size

    @property
    def sole_uses(self) -> list[str]:
        return [name for name, _ in self.extras if name.startswith(SOLE_USE)]

    def may_use(self, host: str) -> bool:
        return self.hosts is None or host in self.hosts


class Placement(NamedTuple):
    """Some of a job's pods on one host. Those of a pod set are listed in the order of its pods' ranks."""

    host: str
    pod_set: int
    pods: int


class Phase(Enum):
    WAITING = auto()
    """In line. If it has placements, Kueue offered them unasked, and the job sits at the gate."""
    CHOSEN = auto()
    """It is this job's turn. Its placements are where Kueue has been asked to put it."""
    AT_GATE = auto()
    """Chosen, and Kueue has set its placements aside. It starts when the gate opens."""
    RUNNING = auto()


class Replacement(Enum):
    """Whether another replica can run in a job's place before the job leaves."""

    IMPOSSIBLE = auto()
    POSSIBLE = auto()
    READY = auto()


@dataclass(frozen=True)
class Turn:
    """The state of a chosen job's way to its start."""

    chosen_at: float
    settled_at: float = 0.0
    """From then on, no eviction that Kueue decided before the job was protected can still land."""
    refusal: str | None = None
    """Kueue's answer, if it has looked at the job since and not placed it."""


@dataclass(frozen=True)
class Miss:
    """Kueue would not place a job where the policy thought it fitted, or its pods did not start there."""

    count: int
    at: float
    hosts: frozenset[str]
    refusal: str
    idle_only: bool = False
    """Another turn would probably end the same way, so nobody is stopped and no start is reserved for it."""


@dataclass(frozen=True)
class Reservation:
    """A reserved start: until then, these placements take only jobs whose windows end in time."""

    made_at: float
    at: float
    placements: tuple[Placement, ...]
    victims: tuple[str, ...] = ()
    """The ids of the jobs that it may stop then."""
    guaranteed: bool = False
    """It was made under the team's guarantee, and lapses without that."""

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(placement.host for placement in self.placements))


@dataclass(eq=False, slots=True)
class Job:
    """Never changed once made. It is not frozen only because that makes it three times as slow to make."""

    id: str
    name: str
    """What its owner calls it, such as `Job evals/nightly`."""
    team: str
    """Who answers for it. A running job may outlive its team's place in the tree."""
    queue: str
    """The team's name when the job was queued, or the spare queue."""
    pod_sets: tuple[PodSet, ...]
    window: float
    queued_at: float
    """When it was submitted, or last stopped."""
    has_run: bool = False
    """Or it is a replica, which may stand in for one that has."""
    phase: Phase = Phase.WAITING
    placements: tuple[Placement, ...] = ()
    turn: Turn | None = None
    miss: Miss | None = None
    started_at: float = 0.0
    yields_to: str | None = None
    """The id of the job that it has been named to make room for."""
    deadline: float | None = None
    remaining: float = 0.0
    """How much longer its owner expects it to run, as of its present or next start."""
    reservation: Reservation | None = None
    """Kept from when the policy grants it until the job runs."""
    notice: float = 0.0
    """How long before a stop it must be told."""
    stop_at: float | None = None
    """The time that it has been told."""
    idle_gpus: int = 0
    """Those that are known to have done nothing for a while."""
    anchors: frozenset[str] = frozenset()
    """The ids of the jobs that it must run near, and so may not stop."""
    stranded: Reason | None = None
    """Why a running job cannot use its GPUs, and must give them back."""
    was_stopped: bool = False
    last_hosts: frozenset[str] = frozenset()
    """Where it ran until one of those hosts failed. Such a job keeps its place in line."""
    grace: float = 0.0
    """How long its pods may take to exit."""
    guaranteed: bool = False
    """It asks to run under its team's guarantee."""
    covered: bool = False
    """The guarantee had room for it in the last cycle."""
    claimed: bool = False
    """The guarantee got it this turn, and its window is not over. Taking its mark off frees no room."""
    replaces: str | None = None
    """The id of the guaranteed replica that will go once this one is ready."""
    replacement: Replacement = Replacement.IMPOSSIBLE
    disrupts: tuple[tuple[str, int], ...] = ()
    """The PodDisruptionBudgets that its stop would count against, each with the number of pods."""
    user: str = ""
    """Whose it is. A team's jobs that name nobody count as one user's."""
    priority: int = 0
    """Among its user's own jobs, the highest goes first."""
    extend_to: float | None = None
    """Its owner asks for its window to last until then, and has had no answer."""
    pools: tuple[str, ...] = ()
    """Those in which it may run, the best first, if it lists any."""
    timed: bool = False
    """Its owner gave an expected runtime. If not, `remaining` is only what is left of its first window."""

    gpus: int = field(init=False)
    widest: int = field(init=False)
    """The GPUs of its largest pod."""
    spare: bool = field(init=False)
    protected_until: float = field(init=False)
    gpus_on: dict[str, int] = field(init=False)
    """GPUs by host."""
    seniority: Seniority = field(init=False)

    def __post_init__(self) -> None:
        gpus_on: dict[str, int] = {}
        for host, pod_set, pods in self.placements:
            gpus_on[host] = gpus_on.get(host, 0) + pods * self.pod_sets[pod_set].gpus
        self.pod_sets = shared(self.pod_sets)
        self.gpus = sum([pod_set.pods * pod_set.gpus for pod_set in self.pod_sets])
        self.widest = max([pod_set.gpus for pod_set in self.pod_sets if pod_set.pods], default=0)
        self.spare = self.window == 0
        self.protected_until = self.started_at + self.window if self.window else 0.0
        self.gpus_on = gpus_on
        self.seniority = (self.queued_at, not self.placements, self.name, self.id)

    @property
    def idle_only(self) -> bool:
        return self.miss is not None and self.miss.idle_only

    def stoppable_at(self, now: float) -> float:
        """The end of a running job's window, and of its notice if that were given as early as it may be."""
        if not self.notice:
            return self.protected_until
        return max(self.protected_until, self.stop_at) if self.stop_at else max(self.protected_until, now) + self.notice

    def anywhere(self) -> "Job":
        """As if it asked for no domain."""
        return replace(self, pod_sets=tuple(each._replace(spread=None) for each in self.pod_sets), placements=())

    def restarting(self) -> "Job":
        """As a running job will be once it is back in line, if a host's failure stops it."""
        hosts = frozenset(self.gpus_on)
        return replace(self, phase=Phase.WAITING, placements=(), last_hosts=hosts, was_stopped=False, yields_to=None)

    def needs(self, extra: str, on: str | None = None) -> int:
        """In all, or on one of its hosts."""
        if on is None:
            parts = [(pod_set, pod_set.pods) for pod_set in self.pod_sets]
        else:
            parts = [
                (self.pod_sets[placement.pod_set], placement.pods)
                for placement in self.placements
                if placement.host == on
            ]
        return sum(pods * amount for pod_set, pods in parts for name, amount in pod_set.extras if name == extra)


def shared(value: Alike) -> Alike:
    """One object for all that are equal. A long line has few shapes, so this halves its memory, and speeds a walk."""
    return cast(Alike, _first_met(value))


@lru_cache(maxsize=4096, typed=True)
def _first_met(value: Hashable) -> Hashable:
    return value
