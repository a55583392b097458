"""How each budget and host stands: the figures in the BudgetTree's status, the metrics and `fairtime status`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from fairtime.model.health import HostState
from fairtime.model.pools import format_cards
from fairtime.model.usage import Fleet, Usage
from fairtime.model.wording import format_time

Cards = int | float

_MOST_NAMES = 5


class Record(BaseModel):
    """The base of what is printed or stored as JSON with camelCase keys."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True)


class Names(Record):
    """A list that stays short on a cluster of any size."""

    first: tuple[str, ...] = ()
    count: int = 0

    @classmethod
    def of(cls, names: Sequence[str]) -> Self:
        return cls(first=tuple(names[:_MOST_NAMES]), count=len(names))

    def __str__(self) -> str:
        more = self.count - len(self.first)
        return ", ".join(self.first) + (f" and {more} more" if more else "")


class BudgetSummary(Record):
    """A department's figures are the sums of its teams', but for its standing and its target."""

    name: str
    parent: str = ""
    share: float = 0.0
    """Its fraction of the pool."""
    used_gpu_seconds: int = 0
    credited_gpu_seconds: int = 0
    """What credits and refunds have taken off that."""
    standing: float = 0.0
    """Its part of what it and its siblings used, over its part of their shares: 1 is even."""
    target: Cards | None = None
    """The GPUs that it is owed now, if it wants them. None in a failed pool, and from fairtime 0.1."""
    held: Cards = 0
    """The GPUs that it is being charged for."""
    idle: Cards = Field(default=0, alias="parked")
    """Those of them that do nothing."""
    reserved: Cards = 0
    """Those of them that a dated reservation keeps for it, and that its jobs do not use."""
    quota: Cards = 0
    waiting: Cards = 0
    waiting_jobs: int = 0
    spare: Cards = 0
    spare_waiting: Cards = 0


class UserSummary(Record):
    """One user of one team."""

    team: str
    name: str = ""
    """Empty for the jobs that name nobody."""
    used_gpu_seconds: int = 0
    credited_gpu_seconds: int = 0
    """What refunds have taken off that."""
    held: Cards = 0
    """The GPUs that they are being charged for."""
    waiting: Cards = 0
    target: Cards | None = None
    """Their part of the team's GPUs. None unless they and a teammate both have jobs."""


class GrantSummary(Record):
    giver: str = Field(alias="from")
    taker: str = Field(alias="to")
    percent_of_pool: float | None = None
    gpus: int | None = None
    start: float
    end: float
    reason: str

    def describe_size(self) -> str:
        return f"{self.percent_of_pool:g}% of the pool" if self.gpus is None else _gpus(self.gpus)


class GuaranteeSummary(Record):
    team: str
    gpus: Cards
    in_use: Cards = 0
    share_gpus: Cards
    """What the team's share of the pool comes to."""

    @property
    def over_share(self) -> bool:
        return self.gpus > self.share_gpus

    def describe_size(self) -> str:
        return _gpus(self.gpus)

    def describe_trouble(self) -> str:
        return f"That is more than the team's share of the pool, which is {_gpus(self.share_gpus)}."


class ReservationSummary(Record):
    name: str
    holder: str | None = Field(default=None, alias="for")
    gpus: Cards
    start: float
    end: float
    reason: str = ""
    in_force: bool = False
    hosts: Names = Names()
    """None yet, if it gives a number of GPUs and is far off."""
    unused: Cards = 0
    whole: bool = True
    """False once it is known not to have all of its GPUs at its start, or now. The rest then says more."""
    whole_at: float | None = None
    """None if waiting will not make it whole."""
    lacking: Cards = 0
    """The GPUs for which the pool has no host."""
    in_the_way: Names = Names()

    def describe_size(self) -> str:
        return _gpus(self.gpus)

    def describe_times(self) -> str:
        return f"in force until {format_time(self.end)}" if self.in_force else _span(self.start, self.end)

    def describe_trouble(self) -> str:
        if not self.gpus and not self.hosts.count:
            return "It names no host."
        state = "whole" if self.holder else "empty"
        at = self.whole_at and format_time(self.whole_at)
        sentences = [f"It will not be {state} until {at}." if at else f"Waiting will not make it {state}."]
        sentences += [f"The pool has no host for {format_cards(self.lacking)} of its GPUs."] if self.lacking else []
        sentences += [f"In the way: {self.in_the_way}."] if self.in_the_way.count else []
        return " ".join(sentences)


class MonthlyLimitSummary(Record):
    budget: str
    limit_gpu_seconds: float
    used_gpu_seconds: int | None = None
    """None until the daily totals have been read."""


class PoolSummary(Record):
    name: str
    gpus: Cards = 0
    free: Cards = Field(default=0, alias="idle")
    """Those that no job has, and that are kept for no dated reservation."""
    budgets: tuple[BudgetSummary, ...] = ()
    """Each directly before its descendants."""
    failure: str | None = None
    """The error for which it is left as it is. Its budgets then have no standing, target or quota."""
    grants: tuple[GrantSummary, ...] = ()
    """Those in force."""
    guarantees: tuple[GuaranteeSummary, ...] = ()
    reservations: tuple[ReservationSummary, ...] = ()
    """The dated ones that hold or are coming, by their starts."""
    later_reservations: int = 0
    """How many more there are after those."""
    users: tuple[UserSummary, ...] = ()
    """Those who have used the most, the heaviest first. A team in which no job names a user has none."""
    more_users: int = 0
    offered_gpu_seconds: int = 0
    """Its size at each moment, added up over the part of the usage window that is known."""
    largest_gpus: Cards | None = None
    """What it can grow to."""
    hosts_wanted: int = 0
    monthly_limits: tuple[MonthlyLimitSummary, ...] = ()

    @property
    def teams(self) -> list[BudgetSummary]:
        parents = {budget.parent for budget in self.budgets}
        return [budget for budget in self.budgets if budget.name not in parents]

    def describe_size(self) -> str:
        return _gpus(self.gpus) + (f" of at most {format_cards(self.largest_gpus)}" if self.largest_gpus else "")

    def describe_failure(self) -> str:
        return f"Pool {self.name} is left as it is, so no job starts or stops there, because of {self.failure}."


class HostSummary(Record):
    name: str
    pool: str = ""
    state: HostState
    reason: str
    manual: bool = False
    empty_by: float | None = None
    """When it is expected to be empty, or was."""
    until: float | None = None
    """When it returns unless it is sick, if it is out for a set time."""


class PlannedDrainSummary(Record):
    pool: str = ""
    hosts: Names
    start: float
    end: float | None = None
    reason: str
    empty_by: float
    """Its start, unless a job that runs now may stay longer."""

    def describe_times(self) -> str:
        return _span(self.start, self.end)


class BrakeSummary(Record):
    pool: str
    sick: int
    limit: int


class StrayAlert(Record):
    alert: str
    host: str = ""


class HealthSummary(Record):
    hosts: tuple[HostSummary, ...] = ()
    """Those that are not healthy."""
    planned: tuple[PlannedDrainSummary, ...] = ()
    """The drains that have yet to begin, the next first."""
    brakes: tuple[BrakeSummary, ...] = ()
    """Those that are on."""
    unknown_hosts: tuple[StrayAlert, ...] = ()
    alerts_problem: str | None = None


class SharedPoolSummary(Record):
    """One shared pool of one cluster, over the usage window."""

    name: str
    price: float = 1.0
    """What one of its GPU-seconds weighs."""
    offered_gpu_seconds: int = 0
    used_gpu_seconds: dict[str, int] = {}
    """By team, for those that have used any. Credits are not taken off, since each counts once for the fleet."""


class ClusterSummary(Record):
    name: str = ""
    coverage: float = 0.0
    """The fraction of the window up to now that its figures account for. It falls while they are old."""
    measured_at: float | None = None
    """When they are from, if it has a problem."""
    problem: str | None = None
    """Why its last figures stand in."""
    pools: tuple[SharedPoolSummary, ...] = ()

    def usage(self, read_at: float | None) -> Usage:
        used = {pool.name: pool.used_gpu_seconds for pool in self.pools}
        offered = {pool.name: pool.offered_gpu_seconds for pool in self.pools}
        return Usage(used, self.coverage, self.measured_at or read_at, offered=offered)


class FleetBudgetSummary(Record):
    """One budget over all shared pools of all clusters, each weighted by its price."""

    name: str
    parent: str = ""
    share: float = 0.0
    """Its fraction of what those pools had to give."""
    use: float = 0.0
    """Its fraction of what all budgets used there."""
    used_gpu_seconds: int = 0
    """Not weighted."""


class FleetSummary(Record):
    clusters: tuple[ClusterSummary, ...] = ()
    """This one first. It has no name unless the controller reads the others."""
    budgets: tuple[FleetBudgetSummary, ...] = ()
    """Each directly before its descendants."""
    problem: str | None = None
    """Why clusters may be missing."""
    selector: str = ""
    """The one with which the others were found."""

    def others(self, read_at: float | None) -> Fleet:
        return Fleet(clusters={each.name: each.usage(read_at) for each in self.clusters[1:]}, selector=self.selector)


class Summary(Record):
    usage_window_seconds: float
    coverage: float = 0.0
    filled: float = 0.0
    """The part of the window that the daily totals account for, and Prometheus does not. `coverage` includes it."""
    measured_at: float | None = None
    usage_problem: str | None = None
    users_problem: str | None = None
    """With the usage of users alone."""
    pools: tuple[PoolSummary, ...] = ()
    health: HealthSummary = HealthSummary()
    fleet: FleetSummary | None = None
    """None unless a pool is shared."""

    def usage(self) -> Usage:
        """The usage behind these figures, for a controller that starts while Prometheus is away."""
        used = {
            pool.name: {team.name: team.used_gpu_seconds + team.credited_gpu_seconds for team in pool.teams}
            for pool in self.pools
        }
        by_user: dict[str, dict[str, dict[str, float]]] = {}
        for pool in self.pools:
            for user in pool.users:
                measured = user.used_gpu_seconds + user.credited_gpu_seconds
                by_user.setdefault(pool.name, {}).setdefault(user.team, {})[user.name] = measured
        offered = {pool.name: pool.offered_gpu_seconds for pool in self.pools if pool.offered_gpu_seconds}
        fleet = self.fleet.others(self.measured_at) if self.fleet else Fleet()
        teams = Usage(used, self.coverage, self.measured_at, offered=offered, filled=self.filled)
        return replace(teams, by_user=by_user, fleet=fleet)


def _gpus(cards: Cards) -> str:
    return f"{format_cards(cards)} GPU{'' if cards == 1 else 's'}"


def _span(start: float, end: float | None) -> str:
    return f"from {format_time(start)}" + (f" to {format_time(end)}" if end else "")
