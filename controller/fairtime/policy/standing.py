"""Promise 3: who is owed GPUs, level by level down the tree."""

from collections import Counter
from collections.abc import Mapping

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
            for budget in tree.paths.get(tree.team_named.get(name, ROOT), ()):
                self.used[budget] += seconds
        for team, gpus in state.held.items():
            self.add(team, gpus)

    def path(self, team: str) -> tuple[str, ...]:
        """Empty for a team that has left the tree."""
        return self.tree.paths[team] if team in self.tree.team_named else ()

    def add(self, team: str, gpus: int) -> None:
        for budget in self.path(team):
            self.held[budget] += gpus

    def load(self, budget: str, more: int = 0) -> float:
        """Usage over share, if the budget held `more` GPUs than now. Comparable among siblings only."""
        share = self.tree.sibling_share[budget] or _LEAST_SHARE
        return (self.used[budget] + (self.held[budget] + more) * self._ahead) / share

    def under_floor(self, budget: str, gpus: int, more: int = 0) -> bool:
        """Whether a job of this size is the budget's by right.

        It must also fit the share: if big jobs could claim a floor, a small team would get far more than its part.
        """
        share = self.tree.pool_share[budget] * self._capacity
        held = self.held[budget] + more
        return held < FLOOR * share and held + gpus <= share

    def rank(self, budget: str, job: Job) -> tuple[bool, float, str]:
        """The sibling with the lowest rank goes first."""
        return not self.under_floor(budget, job.gpus), self.load(budget), budget

    def outranks(self, mine: str, waiter: Job, theirs: str, victim_gpus: int, taken: int) -> bool:
        """Whether `mine` may stop a job of its sibling `theirs`, on top of the `taken` GPUs it already takes."""
        if self.under_floor(theirs, victim_gpus, -taken - victim_gpus):
            return False
        if self.under_floor(mine, waiter.gpus):
            return True
        after = self.load(mine, waiter.gpus)
        if self.held[mine]:
            # Still no worse off after the swap, so that the victim has no claim to swap straight back.
            return after <= self.load(theirs, -taken - victim_gpus)
        # Budgets that can only run one at a time must take turns. A tie goes to the job that has had none.
        before = self.load(theirs, -taken)
        return after < before or (after == before and not waiter.has_run)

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
