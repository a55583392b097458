"""Promise 3: who is owed GPUs, level by level down the tree."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from fairtime.model.jobs import Job
from fairtime.model.snapshot import PoolState
from fairtime.model.tree import ROOT, Tree
from fairtime.model.usage import Usage
from fairtime.policy.ideal import capacity_in_demand, ideal_split
from fairtime.policy.ledger import LEAST_SHARE, ledger_for

LOOKAHEAD = 1 / 42
"""GPUs held now count as if they will be held for this part of the usage window: 4 hours of 7 days.

Without it, the budget that is a little behind would take everything, and lose it all on the next reading.
"""

MARGIN = 1.3
"""A budget that is borrowing stops others only if they have used this many times as much. Evening out two borrowers
gains little, and each stop costs a restart and begins a new window."""

_MOST_DEBTS = 16
"""At each level: enough to choose victims from, unless the job needs more GPUs than that."""


class Debt(NamedTuple):
    budget: str
    gpus: float
    """What it could give if GPUs came singly."""
    at_most: float
    """With whole jobs it may be more."""


class Tenure(NamedTuple):
    """A running job's right to stay, as one budget above it has it. Lower goes first."""

    by_right: bool
    lightness: float


class Standings:
    """Each budget's usage and holdings in one pool, kept current as a pass starts and stops jobs."""

    def __init__(self, tree: Tree, state: PoolState, usage: Usage) -> None:
        self.tree, self._state = tree, state
        self.ledger = ledger_for(tree, usage, state.capacity)
        self._ahead = tree.rules.usage_window * LOOKAHEAD
        self.held = _summed_up(tree, state.held, state.inherited)
        self._keeps: dict[str, float] = {}
        self._heaviest: dict[str, list[str]] = {}
        self._tenures: dict[str, dict[tuple[str, int], tuple[Tenure, ...]]] = defaultdict(dict)
        """By top-level budget, since a start or a stop changes none under the others."""

    def path(self, team: str) -> tuple[str, ...]:
        """Follows a rename. Empty for a team that has left the tree."""
        return self.tree.team_paths.get(team, ())

    def add(self, team: str, gpus: int) -> None:
        for budget in self.tree.team_paths.get(team, ()):
            self.held[budget] += gpus
            self._keeps.pop(budget, None)
            self._tenures.pop(budget, None)

    def load(self, budget: str, more: int = 0) -> float:
        """Usage over share, if the budget held `more` GPUs than now. Comparable among siblings only."""
        share = self.tree.sibling_share[budget] or LEAST_SHARE
        return (self.ledger.used[budget] + (self.held[budget] + more) * self._ahead) / share

    @cached_property
    def ideal(self) -> dict[str, float]:
        state = self._state
        demand = _summed_up(self.tree, state.held, state.asked)
        for name in self.tree.top_down[::-1] if self.tree.ceilings else ():
            children = self.tree.children[name]
            below = sum([demand[child] for child in children]) if children else demand[name]
            demand[name] = min(below, self.tree.ceilings.get(name, below))
        return ideal_split(self.tree, capacity_in_demand(state), demand)

    @cached_property
    def floor(self) -> dict[str, float]:
        """What each budget may hold by right: part of its ideal, and all of its share while it has used less."""
        ledger, share, capacity = self.ledger, self.tree.pool_share, self._state.capacity
        return {
            name: max(ledger.floor[name] * gpus, min(gpus, share[name] * capacity) if ledger.unspent[name] > 0 else 0)
            for name, gpus in self.ideal.items()
            if name != ROOT
        }

    def under_floor(self, budget: str, job: Job, gone: Sequence[Job] = (), booked: int = 0) -> bool:
        """Whether the job is the budget's by right, once the `gone` jobs have stopped.

        A team's floor counts for its department too, whose own floor may be too small to give each team a whole job.
        The job must also fit within the ideal. One that never could must be saved up for: if any big job could claim a
        floor, a small team would get far more than its part.
        """
        floor, ideal = self.floor, self.ideal
        for name in self.tree.team_paths[job.team][::-1]:
            held = self.held[name] + booked - self._gpus_under(name, gone)
            if job.gpus > ideal[name] and job.gpus > 1:
                if held < floor[name] and self._saved_up(name, held + job.gpus):
                    return True
            elif held + job.gpus <= ideal[name] and (not held or held + job.gpus / 2 <= floor[name]):
                return True
            if name == budget:
                break
        return False

    def rank(self, budget: str, job: Job) -> tuple[bool, float, str]:
        """The sibling with the lowest rank goes first."""
        return not self.under_floor(budget, job), self.load(budget), budget

    def tenure(self, job: Job) -> tuple[Tenure, ...]:
        """For a running budgeted job: the order for starts in reverse, level by level from the top."""
        if not (path := self.tree.team_paths.get(job.team)):
            return ()
        known, key = self._tenures[path[0]], (job.team, job.gpus)
        if key not in known:
            known[key] = tuple([Tenure(self.under_floor(name, job, [job]), -self.load(name)) for name in path])
        return known[key]

    def sheltered(self, budget: str, job: Job, gone: Sequence[Job]) -> bool:
        """Whether a running job is the budget's by right, once the `gone` jobs have stopped."""
        if gone:
            return self.under_floor(budget, job, [*gone, job])
        return self.tenure(job)[len(self.tree.paths[budget]) - 1].by_right

    def over_ceiling(
        self, team: str, more: int = 0, gone: Sequence[Job] = (), booked: Mapping[str, int] | None = None
    ) -> str | None:
        """The budget, of the team or above it, that would then hold more than its `maxGpus`. `booked` is by team."""
        for name in self.path(team):
            if name in self.tree.ceilings:
                promised = sum([gpus for each, gpus in (booked or {}).items() if name in self.path(each)])
                if self.held[name] + more + promised - self._gpus_under(name, gone) > self.tree.ceilings[name]:
                    return name
        return None

    def above_share(self, budget: str, gone: Sequence[Job] = ()) -> bool:
        return self.held[budget] - self._gpus_under(budget, gone) > self.tree.pool_share[budget] * self._state.capacity

    def outranks(self, mine: str, waiter: Job, theirs: str, victim: Job, stopped: Sequence[Job]) -> bool:
        """Whether usage lets `mine` stop a job of its sibling `theirs`, on top of those it has `stopped` already."""
        after, taken = self._bid(mine, waiter), self._gpus_under(theirs, stopped)
        if self.held[mine]:
            # Still no worse off after the swap, so that the victim has no claim to swap straight back.
            return after <= self.load(theirs, -taken - victim.gpus)
        # Budgets that can only run one at a time must take turns. A tie goes to the job that has had none.
        before = self.load(theirs, -taken)
        return after < before or (after == before and not waiter.has_run)

    def debts_to(self, job: Job, booked: int = 0) -> Iterator[Debt]:
        """The budgets that may have to give way to the job, each with about how many GPUs it could give.

        `booked` is what the job's team has been promised on top of what it holds.
        """
        for mine in self.path(job.team):
            by_right, after = self.under_floor(mine, job, booked=booked), self._bid(mine, job, booked)
            left = max(_MOST_DEBTS, job.gpus)
            for theirs in self.heaviest_first(self.tree.by_name[mine].parent):
                gap = self.load(theirs) - after
                if (gap < 0 and not by_right) or not left:
                    break
                at_most: float = self.held[theirs]
                if self.held[mine] + booked and not by_right:
                    at_most = min(at_most, gap * (self.tree.sibling_share[theirs] or LEAST_SHARE) / self._ahead)
                above_floor = self.held[theirs] - self._kept(theirs)
                if theirs != mine and at_most > 0.999 and (above_floor > 0 or (by_right and self.above_share(theirs))):
                    left -= 1
                    yield Debt(theirs, min(at_most, max(0, above_floor)), at_most)

    def can_afford(self, job: Job, booked: int) -> bool:
        """Whether the job is within its team's floor, and unspent share pays for a window cap of all it would hold."""
        team = self.path(job.team)[-1]
        return self._saved_up(team, self.held[team] + booked + job.gpus) and self.under_floor(team, job, booked=booked)

    def sides(self, team: str, other: str) -> tuple[str, str] | None:
        """The two siblings under which two teams compete, or None if they do not: they are one, or one has left."""
        paths = self.tree.team_paths
        for mine, theirs in zip(paths.get(team, ()), paths.get(other, ()), strict=False):
            if mine != theirs:
                return mine, theirs
        return None

    def _kept(self, budget: str) -> float:
        """What its own floor and those below it let a budget keep."""
        if budget not in self._keeps:
            below = sum([self._kept(child) for child in self.tree.children[budget] if self.held[child]])
            self._keeps[budget] = min(self.held[budget], max(self.floor[budget], below))
        return self._keeps[budget]

    def _saved_up(self, budget: str, gpus: int) -> bool:
        return gpus * self.tree.rules.max_window <= self.ledger.unspent[budget]

    def _bid(self, mine: str, job: Job, booked: int = 0) -> float:
        """The load that a sibling must exceed to lose GPUs to the job."""
        borrower = self.ledger.unspent[self.path(job.team)[-1]] < 0 and self.above_share(mine)
        return self.load(mine, booked + job.gpus) * (MARGIN if borrower else 1)

    def heaviest_first(self, parent: str) -> list[str]:
        if parent not in self._heaviest:
            holders = [name for name in self.tree.children[parent] if self.held[name]]
            self._heaviest[parent] = sorted(holders, key=self.load, reverse=True)
        return self._heaviest[parent]

    def _gpus_under(self, budget: str, jobs: Sequence[Job]) -> int:
        return sum([job.gpus for job in jobs if not job.spare and budget in self.path(job.team)]) if jobs else 0


def _summed_up(tree: Tree, *by_team: Mapping[str, int]) -> dict[str, int]:
    totals, paths = dict.fromkeys(tree.children, 0), tree.team_paths
    for amounts in by_team:
        for team, gpus in amounts.items():
            if gpus and team in paths:
                for budget in paths[team]:
                    totals[budget] += gpus
    return totals
