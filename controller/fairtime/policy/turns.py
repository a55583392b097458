"""Promises 1 and 4: which running jobs a waiting job may stop."""

import math
from collections.abc import Hashable, Sequence

from fairtime.model.jobs import Job
from fairtime.policy.round import Round
from fairtime.policy.urgency import is_debug, slack
from fairtime.policy.victims import Cost

_RERUN_PATIENCE = 3
"""In window caps: how long a job that has had a turn waits for a teammate's GPUs. One that has had none waits one."""
_DEADLINE_WEIGHT = 4
"""Stopping a job with a deadline counts as stopping this many times its GPUs."""
_LEAST_WEIGHT = 1e-4
"""The same for one that is idle, or has been told that it will stop."""


class Claim:
    """One waiting job's right to the GPUs of running jobs, by the time `by`."""

    def __init__(self, waiter: Job, round_: Round, by: float) -> None:
        self._waiter, self._round, self._by = waiter, round_, by
        self._standings = round_.standings
        self._slack = slack(waiter, round_.now)
        self._debug = is_debug(waiter, round_.rules)
        self._patience = round_.rules.max_window * (_RERUN_PATIENCE if waiter.has_run else 1)
        # GPUs of the right kind or in the right place may all be within another budget's floor.
        self._fenced_out = waiter.gpus <= round_.idle and waiter.queued_at + round_.rules.max_window <= round_.now
        out_of_patience = waiter.queued_at + self._patience <= by
        self.kind: Hashable = waiter.team, waiter.has_run, self._debug, out_of_patience, self._fenced_out
        """Jobs of one size whose claims are of one kind may stop the same jobs."""
        if self._slack is not None:
            self.kind = waiter.id
        self._by_right: dict[str, bool] = {}

    def candidates(self) -> list[Job]:
        """The budgeted jobs that it could stop, if each were the only one."""
        key = self.kind, self._waiter.gpus, self._by
        if key not in self._round.candidates:
            self._round.candidates[key] = self._find_candidates()
        return self._round.candidates[key]

    def _find_candidates(self) -> list[Job]:
        round_, tree = self._round, self._standings.tree
        found = round_.stoppable(round_.departed + round_.over_ceiling, self._by) + self.teammates()
        debts = list(self._standings.debts_to(self._waiter))
        within_reach = sum([job.gpus for job in found] + [debt.at_most for debt in debts])
        if round_.idle + round_.spare_gpus + math.ceil(within_reach) < self._waiter.gpus:
            return []
        teams = [team for debt in debts for team in tree.team_names_under[debt.budget]]
        round_.effort.look_at(len(teams))
        verdicts: dict[tuple[str, int], bool] = {}
        for job in round_.stoppable(teams, self._by):
            if (key := (job.team, job.gpus)) not in verdicts:
                verdicts[key] = self.allows((), job)
            if verdicts[key]:
                found.append(job)
        return list(dict.fromkeys(found)) if round_.over_ceiling else found

    def teammates(self) -> list[Job]:
        jobs = []
        if self._debug or self._slack is not None or self._round.state.parked[self._waiter.team]:
            jobs = self._round.stoppable([self._waiter.team], self._by)
        elif self._waiter.queued_at <= (latest := self._by - self._patience):
            jobs = [job for job in self._round.stoppable([self._waiter.team], self._by) if job.started_at <= latest]
        return [job for job in jobs if self._turn_at(job) <= self._by]

    def allows(self, stopped: Sequence[Job], job: Job) -> bool:
        """Whether `job` should make way once its window is over, given that `stopped` already do."""
        standings = self._standings
        if job.spare:
            return True
        sides = standings.sides(self._waiter.team, job.team)
        if sides is None:
            return not standings.path(job.team) or self._turn_at(job) <= self._by
        if self._round.over_ceiling and standings.over_ceiling(job.team, gone=stopped):
            return True
        mine, theirs = sides
        if (by_right := self._by_right.get(mine)) is None:
            by_right = self._by_right[mine] = standings.under_floor(mine, self._waiter)
        if standings.sheltered(theirs, job, gone=stopped):
            # Two floors can claim the same host. One that rests on borrowed GPUs is the weaker.
            if not (by_right and (self._fenced_out or standings.above_share(theirs, gone=stopped))):
                return False
        elif by_right:
            return True
        return standings.outranks(mine, self._waiter, theirs, job, stopped)

    def due_at(self, job: Job) -> float:
        """When a job that it may stop can be stopped."""
        teammate = job.team == self._waiter.team and not job.spare
        return max(job.stoppable_at(self._round.now), min(self._by, self._turn_at(job)) if teammate else 0.0)

    def price(self, jobs: Sequence[Job]) -> Cost:
        """Spare jobs go first, then as few GPUs as will do, from the heaviest budget.

        Among equals it is the shortest window, which will block others least at its restart, then the longest run.
        """
        if len(jobs) == 1 and not (job := jobs[0]).spare:  # A search asks this of every job that it could stop.
            return job.gpus * self._weight(job), job.gpus, self._standings.tenure(job), job.window, job.started_at
        weight, gpus = 0.0, 0
        tenure: Cost = ()
        window = started = 0.0
        for job in jobs:
            gpus += job.gpus
            window, started = max(window, job.window), max(started, job.started_at)
            if not job.spare:
                weight += job.gpus * self._weight(job)
                tenure = max(tenure, self._standings.tenure(job))
        return weight, gpus, tenure, window, started

    def _weight(self, job: Job) -> float:
        if job.stop_at or job.idle_gpus == job.gpus:
            return _LEAST_WEIGHT
        return 1 if job.deadline is None or slack(job, self._round.now) is None else _DEADLINE_WEIGHT

    def _turn_at(self, teammate: Job) -> float:
        """A swap within a team wins it nothing and costs a restart, so only urgency or a long wait brings one about."""
        waiter, theirs = self._waiter, slack(teammate, self._round.now)
        if teammate.idle_gpus == teammate.gpus and not waiter.has_run:
            return 0.0
        if theirs is not None:
            # It must be able to sit out the waiter's window and still have the greater slack, or they would swap back.
            calm = self._slack is not None and theirs > self._slack + min(waiter.window, waiter.remaining)
            return 0.0 if calm else math.inf
        gives_way_to_debug = len(teammate.gpus_on) == 1 and teammate.window > self._round.rules.debug_window
        if self._slack is not None or (self._debug and gives_way_to_debug):
            return 0.0
        return max(waiter.queued_at, teammate.started_at) + self._patience
