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
        standings, (mine, theirs) = self._standings, sides
        if standings.under_floor(theirs, job, gone=[*stopped, job]):
            if not self._is_fenced_out(mine, job):
                return False
        elif standings.under_floor(mine, self._waiter):
            return True
        return standings.outranks(mine, self._waiter, theirs, job, stopped)

    def price(self, jobs: Sequence[Job]) -> Cost:
        """Spare jobs go first, then as few GPUs as will do, from the heaviest budget, the longest-running first."""
        budgeted = [job for job in jobs if not job.spare]
        return (
            sum(job.gpus for job in budgeted),
            sum(job.gpus for job in jobs),
            max(map(self._hold, budgeted), default=()),
            max((job.started_at for job in jobs), default=0.0),
        )

    def _is_fenced_out(self, mine: str, job: Job) -> bool:
        # A floor is a number of GPUs, not a place: one small job on each host must not keep larger ones out for ever.
        waited = self._now - self._waiter.queued_at >= self._standings.tree.rules.max_window
        return waited and self._waiter.gpus > job.gpus and self._standings.below_share(mine)

    def _is_teammates_turn(self, job: Job) -> bool:
        # A swap within a team wins it nothing and costs a restart, so it happens at most once per window cap.
        cap = self._standings.tree.rules.max_window
        return max(self._waiter.queued_at, job.started_at) + cap <= self._now

    def _hold(self, job: Job) -> tuple[tuple[bool, float], ...]:
        """How good a right the job has to stay: the order for starts in reverse, level by level from the top."""
        standings = self._standings
        return tuple(
            (standings.under_floor(name, job, [job]), -standings.load(name)) for name in standings.path(job.team)
        )

    def _sides_against(self, team: str) -> tuple[str, str] | None:
        if team not in self._sides:
            self._sides[team] = self._standings.sides(self._waiter.team, team)
        return self._sides[team]
