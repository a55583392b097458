"""What each budget should hold now, and whether a job is owed its GPUs.

A share is a right to GPU time, and a cycle hands out GPUs. The *target* links the two: the number of GPUs that would
level a budget's usage with its siblings' over the next day. Everything else in the policy asks only whether a job fits
under its team's target. docs/concepts/turns.md has the formula and a worked example.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

from fairtime.model.jobs import Job
from fairtime.model.plan import Allotment, Standing
from fairtime.model.snapshot import PoolState
from fairtime.model.tree import ROOT, Limit, Tree
from fairtime.model.usage import Elsewhere, Usage, used_by_budget
from fairtime.policy import tuning
from fairtime.policy.guarantees import Guarantees
from fairtime.policy.placement import capacity_in_demand, could_ever_fit

_ROUNDING = 1e-6
"""In GPUs. Without it, a target of exactly half a job could come out just too small for it."""


@dataclass(frozen=True)
class Ledger:
    """One reading of usage, summed up the tree. In a shared pool, it is that of the whole fleet."""

    standings: dict[str, Standing]
    ahead: dict[str, float]
    """Each budget's usage, as the number of GPUs that would use as much over the horizon. What it goes on
    holding in other shared pools meanwhile is added, at its mean so far."""
    unspent: dict[str, float]
    """Each budget's share of the pool's time less what it used, in seconds of the pool's units."""
    advance: float
    """What the pool's time on record lacks of a horizon's worth. A new install has none yet to have a share of."""
    rested: frozenset[str]
    """The teams that have a share and have used no more than that, in departments that have not either."""
    rank: dict[str, tuple[float, ...]]
    """By team: how much of its share each budget on its path has used, from the top. The least goes first."""


@lru_cache(maxsize=64)
def read_ledger(tree: Tree, usage: Usage, capacity: int) -> Ledger:
    """Cached, since many cycles share one reading. The tree is that of one pool."""
    (pool,) = tree.pools
    window, other = tree.rules.usage_window, usage.elsewhere.get(pool.name, Elsewhere())
    here = used_by_budget(tree, usage.gpu_seconds.get(pool.name, {}))
    beyond = used_by_budget(tree, {team: each * tree.pool_share[team] for team, each in other.gpu_seconds.items()})
    used = {name: seconds + beyond[name] for name, seconds in here.items()}
    standings = {}
    for budget in tree.budgets:
        share, part = tree.sibling_share[budget.name], used[budget.name] / (used[budget.parent] or 1)
        of_share = part / share if share else float(tuning.MOST_HALVINGS)
        weight = 100 * share * 2 ** (1 - min(of_share, tuning.MOST_HALVINGS))
        standings[budget.name] = Standing(used[budget.name], of_share, max(tuning.LEAST_WEIGHT, weight))
    steady = float(capacity * pool.unit) * window * usage.coverage
    on_record = max(here[ROOT], usage.offered.get(pool.name, 0.0) if usage.offered else steady)
    on_offer = on_record + max(beyond[ROOT], other.offered)
    horizon = float(pool.unit) * window * tuning.HORIZON
    going_on = tuning.HORIZON / other.coverage if other.coverage else 0.0
    unspent = {name: (share * on_offer - used[name]) / float(pool.unit) for name, share in tree.pool_share.items()}
    rested = (team for team in tree.teams if all(unspent[name] >= 0 for name in tree.paths[team]))
    return Ledger(
        standings,
        ahead={name: (seconds + going_on * beyond[name]) / horizon for name, seconds in used.items()},
        unspent=unspent,
        advance=max(0.0, capacity * window * tuning.HORIZON - on_record / float(pool.unit)),
        rested=frozenset(team for team in rested if tree.pool_share[team]),
        rank={team: tuple(standings[budget].of_share for budget in tree.paths[team]) for team in tree.teams},
    )


def split(
    tree: Tree, capacity: int, demand: Mapping[str, int], ahead: Mapping[str, float], floor: Mapping[str, float]
) -> dict[str, float]:
    """Divides a pool from the top of the tree down. With no usage and no floors, this is the ideal."""
    given = {ROOT: float(min(capacity, demand[ROOT]))}
    for parent, children in tree.departments:
        given |= level(given[parent], children, tree.sibling_share, demand, ahead, floor)
    return given


def level(
    gpus: float,
    siblings: Collection[str],
    share: Mapping[str, float],
    demand: Mapping[str, int],
    ahead: Mapping[str, float],
    floor: Mapping[str, float],
) -> dict[str, float]:
    """Each gets `x * share - ahead`, kept between floor and demand, with the one `x` at which that adds up.

    The sum grows with `x` in straight stretches, and bends where a sibling meets one of its bounds.
    """
    given: dict[str, float] = {name: demand[name] for name in siblings}
    if gpus >= sum(given.values()):
        return given
    left, bends = gpus, []
    for name in siblings:
        if demand[name]:
            left -= floor[name]
            bends.append(((ahead[name] + floor[name]) / share[name], share[name]))
            bends.append(((ahead[name] + demand[name]) / share[name], -share[name]))
    x = slope = 0.0
    for bend, change in sorted(bends):
        if slope > 0 and slope * (bend - x) >= left:
            x += left / slope
            break
        x, slope, left = bend, slope + change, left - slope * (bend - x)
    for name in siblings:
        if demand[name] and (part := x * share[name] - ahead[name] + _ROUNDING) < demand[name]:
            given[name] = part if part > floor[name] else floor[name]
    return given


class Accounts:
    """What each team holds and is due in one pool, kept current as a cycle starts, stops and reserves."""

    def __init__(
        self, tree: Tree, state: PoolState, usage: Usage, may_start: Callable[[Job], bool] = lambda job: True
    ) -> None:
        self._tree, self._state, self._may_start = tree, state, may_start
        self.ledger = read_ledger(tree, usage, state.capacity)
        self.held = defaultdict(int, state.held + state.inherited if state.inherited else state.held)
        """By team: the GPUs of its budgeted jobs that run or are about to."""
        self.user_held = state.user_held.copy()
        """The same by team and user."""
        self.promised = defaultdict[str, int](int)
        """By team: what its reservations will add to that, less the teammates that they name."""
        self.forfeit = defaultdict[str, int](int)
        """By team: what other teams' reservations will take."""
        self.guarantees = Guarantees(tree, state)
        self._fixed: Counter[str] = Counter()
        """By team: what it has whatever its usage, under its guarantee and in dated reservations."""
        for job in self.guarantees.covered.values():
            self._fixed[job.team] += job.gpus
        self.unused: Counter[str] = Counter()
        """By team: what its dated reservations keep for it, beyond its jobs."""
        self._closed = 0
        """GPUs in service that are kept empty for maintenance."""

    def set_aside(self, allotment: Allotment) -> None:
        """For a dated reservation that holds, before any target is asked for."""
        if holder := allotment.reservation.holder:
            self._fixed[holder] += sum(allotment.hosts.values())
            self.unused[holder] += allotment.unused
        else:
            self._closed += sum(gpus for host, gpus in allotment.hosts.items() if host in self._state.free)

    @cached_property
    def lanes(self) -> dict[str, list[list[Job]]]:
        """By team, the waiting budgeted jobs that could run some day. The others must affect nobody."""
        lines = self._state.lines.items()
        lanes = {team: [lane for lane in line.values() if self.can_run(lane[0])] for team, line in lines}
        return {team: some for team, some in lanes.items() if some}

    def can_run(self, job: Job) -> bool:
        """Some day, on the hosts that the pool has now. Limits do not hold for spare jobs."""
        limits = () if job.spare else self._tree.limits_on(job.team, job.user)
        if limits and any(job.gpus > limit.gpus for limit in limits):
            return False
        return self._may_start(job) and could_ever_fit(self._state, job) and self.guarantees.leave_room_for(job)

    @cached_property
    def targets(self) -> dict[str, float]:
        return self._floors_and_targets[1]

    @cached_property
    def _floors_and_targets(self) -> tuple[dict[str, float], dict[str, float]]:
        tree, waiting = self._tree, [lane for lanes in self.lanes.values() for lane in lanes if not lane[0].idle_only]
        demand, capacity = self._demand(waiting), capacity_in_demand(self._state, waiting)
        shareless = sum([gpus for team, gpus in self._fixed.items() if not tree.pool_share[team]])
        capacity = max(0, capacity - self._closed - shareless) + self._state.inherited.total()
        none = dict.fromkeys(demand, 0.0)
        fixed = self._summed({team: min(gpus, demand[team]) for team, gpus in self._fixed.items()}) or none
        floors = {name: tuning.FLOOR * ideal for name, ideal in split(tree, capacity, demand, none, fixed).items()}
        if self._fixed:
            floors = self._summed({team: max(floors[team], fixed[team]) for team in tree.teams})
        return floors, split(tree, capacity, demand, self.ledger.ahead, floors)

    def _summed(self, by_team: Mapping[str, float]) -> dict[str, float]:
        sums = dict.fromkeys(self._tree.children, 0.0) if by_team else {}
        for team, amount in by_team.items():
            for name in self._tree.paths[team]:
                sums[name] += amount
        return sums

    def is_team(self, name: str) -> bool:
        """A running job outlives its team's being removed, or made a department. It is then never owed."""
        return name in self.ledger.rank

    def is_owed(self, job: Job, beside: float, alone: bool) -> bool:
        """The one test, for a waiting job and a running one alike. `beside` is all else that its team has."""
        if not self.is_team(job.team):
            return False
        if beside + tuning.OWED_PART * job.gpus <= self.targets[job.team]:
            return True
        return alone and (job.team in self.ledger.rested or self.can_afford(job))

    def under_floor(self, job: Job, own: int = 0) -> bool:
        """Whether the job would be owed even if its team's target were down to its floor. `own` is what it holds."""
        return self.held[job.team] - own + tuning.OWED_PART * job.gpus <= self._floors_and_targets[0][job.team]

    def can_afford(self, job: Job, with_advance: bool = False) -> bool:
        """Whether what its team has left of its share pays for the job's window."""
        advance = self._tree.pool_share[job.team] * self.ledger.advance if with_advance else 0
        return job.gpus * (job.window + job.notice) < self.ledger.unspent[job.team] + advance

    def has_credit(self, team: str) -> bool:
        """Whether no budget at or above the team has used so much more than its share that it is down to its floor."""
        floors, targets = self._floors_and_targets
        return all(self.ledger.unspent[name] > 0 or targets[name] > floors[name] for name in self._tree.paths[team])

    def excess(self, team: str) -> float:
        """How far over its target a team is."""
        target = self.targets[team] if self.is_team(team) else -math.inf
        return self.held[team] + self.promised[team] + self.unused[team] - self.forfeit[team] - target

    def held_under(self, limit: Limit) -> int:
        teams = self._tree.team_names_under[limit.budget]
        return sum([self.held[team] if limit.user is None else self.user_held[team, limit.user] for team in teams])

    def user_demand(self, team: str) -> dict[str, int]:
        """What each of its users holds and waits for, and could be given."""
        demand = {user: self._state.user_held[team, user] for user in self._state.users[team]}
        for lane in self.lanes.get(team, ()):
            demand[lane[0].user] += 0 if lane[0].idle_only else len(lane) * lane[0].gpus
        most = self._most_per_user(team)
        return demand if most is None else {user: min(gpus, most) for user, gpus in demand.items()}

    def _most_per_user(self, team: str) -> int | None:
        limits = self._tree.user_ceilings
        return min((limits[name] for name in self._tree.paths[team] if name in limits), default=None)

    def _demand(self, waiting: list[list[Job]]) -> dict[str, int]:
        """What each budget holds and waits for, and could be given."""
        tree, state = self._tree, self._state
        demand = dict.fromkeys(tree.children, 0)
        for amounts in (state.held, state.inherited, self.unused):
            for team, gpus in amounts.items():
                demand[team] = demand.get(team, 0) + gpus
        for lane in waiting:
            demand[lane[0].team] += len(lane) * lane[0].gpus
        for team in self.lanes if tree.user_ceilings else ():
            demand[team] = sum(self.user_demand(team).values()) + state.inherited[team] + self.unused[team]
        for parent, children in reversed(tree.departments):
            for name in children:
                most = tree.ceilings.get(name, demand[name]) if tree.sibling_share[name] else 0
                demand[name] = min(demand[name], most)
            demand[parent] = sum([demand[name] for name in children])
        return {name: demand[name] for name in tree.children}
