"""Promise 3: who is owed GPUs, level by level down the tree."""

from collections import Counter
from collections.abc import Mapping, Sequence

from fairtime.model.jobs import Job
from fairtime.model.plan import Standing
from fairtime.model.snapshot import PoolState
from fairtime.model.tree import ROOT, Tree

LOOKAHEAD = 1 / 42
"""GPUs held now count as if they will be held for this part of the usage window: 4 hours of 7 days.

Without it, the budget that is a little behind would take everything, and lose it all on the next reading.
"""

FLOOR = 0.5
"""A budget may hold this part of its share whatever it has used, so a heavy one is slowed but never shut out."""

_LEAST_SHARE = 1e-9
"""Stands in for a share of zero, which then ranks last without dividing by it."""


class Standings:
    """Each budget's usage and holdings in one pool, kept current as a pass starts and stops jobs."""

    def __init__(self, tree: Tree, state: PoolState, gpu_seconds: Mapping[str, float]) -> None:
        self.tree = tree
        self._capacity = state.capacity
        self._ahead = tree.rules.usage_window * LOOKAHEAD
        self.used: dict[str, float] = dict.fromkeys(tree.children, 0.0)
        self.held: Counter[str] = Counter()
        for name, seconds in gpu_seconds.items():
            for budget in self.path(name):
                self.used[budget] += seconds
        for team, gpus in state.held.items():
            self.add(team, gpus)

    def path(self, team: str) -> tuple[str, ...]:
        """Follows a rename. Empty for a team that has left the tree."""
        return self.tree.paths[self.tree.team_named.get(team, ROOT)]

    def add(self, team: str, gpus: int) -> None:
        for budget in self.path(team):
            self.held[budget] += gpus

    def load(self, budget: str, more: int = 0) -> float:
        """Usage over share, if the budget held `more` GPUs than now. Comparable among siblings only."""
        share = self.tree.sibling_share[budget] or _LEAST_SHARE
        return (self.used[budget] + (self.held[budget] + more) * self._ahead) / share

    def under_floor(self, budget: str, job: Job, gone: Sequence[Job] = ()) -> bool:
        """Whether the job is the budget's by right, once the `gone` jobs have stopped.

        A team's floor counts for its department too, whose own floor may be too small to give each team a whole job.
        The job must also fit the share: if big jobs could claim a floor, a small team would get far more than its part.
        """
        path = self.path(job.team)
        for name in path[path.index(budget) :]:
            share = self._share(name)
            held = self.held[name] - self._gpus_under(name, gone)
            if held + job.gpus > share:
                return False
            if held < FLOOR * share:
                return True
        return False

    def rank(self, budget: str, job: Job) -> tuple[bool, float, str]:
        """The sibling with the lowest rank goes first."""
        return not self.under_floor(budget, job), self.load(budget), budget

    def below_share(self, budget: str) -> bool:
        return self.held[budget] < self._share(budget)

    def outranks(self, mine: str, waiter: Job, theirs: str, victim: Job, stopped: Sequence[Job]) -> bool:
        """Whether usage lets `mine` stop a job of its sibling `theirs`, on top of those it has `stopped` already."""
        after, taken = self.load(mine, waiter.gpus), self._gpus_under(theirs, stopped)
        if self.held[mine]:
            # Still no worse off after the swap, so that the victim has no claim to swap straight back.
            return after <= self.load(theirs, -taken - victim.gpus)
        # Budgets that can only run one at a time must take turns. A tie goes to the job that has had none.
        before = self.load(theirs, -taken)
        return after < before or (after == before and not waiter.has_run)

    def _share(self, budget: str) -> float:
        """In GPUs. Rounded, or a share of exactly one GPU could come out just too small for it."""
        return round(self.tree.pool_share[budget] * self._capacity, 9)

    def _gpus_under(self, budget: str, jobs: Sequence[Job]) -> int:
        return sum(job.gpus for job in jobs if not job.spare and budget in self.path(job.team))

    def sides(self, team: str, other: str) -> tuple[str, str] | None:
        """The two siblings under which two teams compete, or None if they do not: they are one, or one has left."""
        return next(((a, b) for a, b in zip(self.path(team), self.path(other), strict=False) if a != b), None)

    def report(self) -> dict[str, Standing]:
        standings = {}
        for siblings in self.tree.children.values():
            total = sum(self.used[name] for name in siblings)
            for name in siblings:
                share = self.tree.sibling_share[name]
                of_share = self.used[name] / total / (share or _LEAST_SHARE) if total else 0.0
                standings[name] = Standing(self.used[name], of_share, _weight(share, of_share))
        return standings


def _weight(share: float, of_share: float) -> float:
    """The share in percent, doubled for no usage and halved for twice the share. Never zero: that marks spare."""
    return max(0.01, 100 * share * 2 ** (1 - min(of_share, 8)))
