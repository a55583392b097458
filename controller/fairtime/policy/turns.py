"""Promises 1 and 4: which running jobs a waiting job may stop."""

from collections.abc import Sequence

from fairtime.model.jobs import Job
from fairtime.policy.standing import Standings
from fairtime.policy.victims import Cost


class Claim:
    """One waiting job's right to the GPUs of running jobs."""

    def __init__(self, waiter: Job, standings: Standings, now: float) -> None:
        self._waiter, self._standings, self._now = waiter, standings, now
        self._sides: dict[str, tuple[str, str] | None] = {}

    def allows(self, stopped: Sequence[Job], job: Job) -> bool:
        """Whether `job` should make way once its window is over, given that `stopped` already do."""
        if job.spare or not self._standings.path(job.team):
            return True
        sides = self._sides_against(job.team)
        if sides is None:
            return self._is_teammates_turn(job)
        taken = sum(other.gpus for other in stopped if not other.spare and self._sides_against(other.team) == sides)
        return self._standings.outranks(sides[0], self._waiter, sides[1], job.gpus, taken)

    def price(self, jobs: Sequence[Job]) -> Cost:
        """Spare jobs go first, then as few GPUs as will do, from the heaviest budget, the longest-running first."""
        budgeted = [job for job in jobs if not job.spare]
        return (
            sum(job.gpus for job in budgeted),
            sum(job.gpus for job in jobs),
            -min(map(self._heaviness, budgeted), default=0.0),
            max((job.started_at for job in jobs), default=0.0),
        )

    def _is_teammates_turn(self, job: Job) -> bool:
        # A swap within a team wins it nothing and costs a restart, so it happens at most once per window cap.
        cap = self._standings.tree.rules.max_window
        return max(self._waiter.queued_at, job.started_at) + cap <= self._now

    def _heaviness(self, job: Job) -> float:
        if not self._standings.path(job.team):
            return float("inf")
        return self._standings.load(job.team) / (self._standings.tree.pool_share[self._parent(job.team)] or 1e-9)

    def _parent(self, team: str) -> str:
        return self._standings.tree.by_name[team].parent

    def _sides_against(self, team: str) -> tuple[str, str] | None:
        if team not in self._sides:
            self._sides[team] = self._standings.sides(self._waiter.team, team)
        return self._sides[team]
