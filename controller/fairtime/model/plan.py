"""What the policy decided."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from fairtime.model.jobs import Job, Miss, Phase, Placement, Reservation
from fairtime.model.reasons import Reason
from fairtime.model.tree import DatedReservation


class Rule(StrEnum):
    """Why one job may be stopped for another. It is kept in the record of each stop."""

    SPARE = "Spare"
    HOLDER = "Holder"
    NOT_OWED = "NotOwed"
    GUARANTEE = "Guarantee"
    DEBUG = "Debug"
    USERS_TURN = "UsersTurn"
    URGENT = "Urgent"
    IDLE = "Idle"
    MOVED_ASIDE = "MovedAside"
    TEAMMATES_TURN = "TeammatesTurn"
    OVER_TARGET = "OverTarget"
    KEPT_OUT = "KeptOut"
    RESERVED = "Reserved"
    """One of the others applied when the start was reserved, or the victim has started on its hosts since."""


@dataclass(frozen=True)
class Start:
    """It is a waiting job's turn, on these placements, once its victims have gone."""

    job: Job
    placements: tuple[Placement, ...]
    victims: tuple[Job, ...] = ()
    rules: tuple[Rule, ...] = ()
    """For each victim, in the cycle that names them."""
    guaranteed: bool = False


@dataclass(frozen=True)
class Stop:
    job: Job
    successor: Job | None
    """None when it leaves a sick host, a dated reservation's, or GPUs that it cannot use."""
    reason: Reason
    rule: Rule | None = None
    """None with no successor, and for a victim that an earlier cycle named."""

    @property
    def outright(self) -> bool:
        """Kueue must be asked to evict it: it preempts only for a job that lacks room, and only borrowers of GPUs."""
        return not self.successor or self.successor.phase is Phase.AT_GATE or not self.job.gpus


@dataclass(frozen=True)
class Notice:
    """A running job is told when it will stop."""

    at: float
    reason: Reason


@dataclass(frozen=True)
class Extension:
    """The answer to a running job that asks for a longer window."""

    asked: float
    """The end that it asked for."""
    window: float | None
    """Its whole window from its start, if it is granted."""
    reason: Reason


@dataclass(frozen=True)
class Quotas:
    """In devices of one resource."""

    teams: dict[str, int]
    """What each team should hold now."""
    unassigned: int
    """The rest of the pool, for anyone to borrow."""


@dataclass(frozen=True)
class Withdrawal:
    """A chosen job goes back in line, at the place it had."""

    job: Job
    miss: Miss | None = None


@dataclass(frozen=True)
class Allotment:
    """The hosts that a dated reservation has in one pool. Amounts are in the pool's units."""

    reservation: DatedReservation
    wanted: int
    hosts: Mapping[str, int]
    """Its GPUs on each. They add up to less than it wants if the pool has no more for it."""
    whole_at: float | None
    """Its start, or the later end of the last window in its way. None if waiting will not make it whole."""
    in_the_way: tuple[str, ...] = ()
    """The names of the jobs that keep it from being whole at its start."""
    unused: int = 0
    """While it holds: the GPUs that are kept for its holder and that no job of the holder's pays for."""


@dataclass(frozen=True)
class Move:
    pool: str
    reason: Reason


@dataclass(frozen=True)
class Standing:
    used: float
    """GPU-seconds in the usage window."""
    of_share: float
    """Its part of what it and its siblings used, over its part of their shares: 1 is even."""
    weight: float
    """Its weight when Kueue lends out idle GPUs."""


@dataclass
class Growth:
    """What a pool that grows needs of its autoscaler."""

    hosts: int = 0
    """How many more."""
    jobs: dict[str, int] = field(default_factory=dict)
    """By id, the waiting jobs that those are for, each with the number of them that it would run on."""
    kept: set[str] = field(default_factory=set)
    """The hosts that must not be removed now."""


@dataclass
class PoolPlan:
    starts: list[Start] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    """Every job that should stand named as a victim, also from earlier cycles. All others are protected."""
    withdrawals: list[Withdrawal] = field(default_factory=list)
    ready: list[Job] = field(default_factory=list)
    """Reserved jobs for which the gate opens."""
    reservations: dict[str, Reservation] = field(default_factory=dict)
    """Every reserved start that should stand, also from earlier cycles, by job id."""
    unfinished: bool = False
    """More jobs can start once these handovers are done."""
    quotas: dict[str, int] = field(default_factory=dict)
    """The GPUs that each team should hold now."""
    unassigned: int = 0
    """The rest of the pool, for anyone to borrow."""
    profile_quotas: dict[str, Quotas] = field(default_factory=dict)
    """In a pool of mixed MIG profiles, the same for each profile."""
    notices: dict[str, Notice] = field(default_factory=dict)
    """Every notice that should stand, by job id."""
    extensions: dict[str, Extension] = field(default_factory=dict)
    """By job id."""
    moves: dict[str, Move] = field(default_factory=dict)
    """The waiting jobs that go to another pool on their lists, by id."""
    covered: set[str] = field(default_factory=set)
    """The ids of the running jobs that are within their teams' guarantees."""
    replacing: set[str] = field(default_factory=set)
    """Those of them that must leave their hosts, and need another replica to run in their place first."""
    allotments: list[Allotment] = field(default_factory=list)
    """For the dated reservations that hold, or are near enough to bear on a job that starts now."""
    growth: Growth = field(default_factory=Growth)
    standings: dict[str, Standing] = field(default_factory=dict)
    targets: dict[str, float] = field(default_factory=dict)
    """What each budget should hold, in the pool's units. Given with the reasons."""
    user_targets: dict[str, dict[str, float]] = field(default_factory=dict)
    """Likewise for the users who have budgeted jobs, by team."""
    lines: Mapping[str, list[Job]] = field(default_factory=dict)
    """Each team's waiting budgeted jobs, the next first. Given with the reasons, and read from the pool's state."""
    reasons: dict[str, Reason] = field(default_factory=dict)
    """Why each job that is not running is where it is, by id."""
    wake_at: float | None = None
    """When the next notice or reservation falls due."""
    failure: str | None = None
    """The error that kept the policy from deciding. The rest is then empty, and the pool must be left as it is."""

    def standing(self, budget: str) -> Standing:
        """For showing. A pool that failed has none, and shows zeros."""
        return Standing(0, 0, 0) if self.failure else self.standings[budget]


Plan = Mapping[str, PoolPlan]
"""By pool."""
