"""Promise 7: the reason for every wait and every stop, in plain words with numbers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from fairtime.model.durations import format_duration
from fairtime.model.jobs import Job, PodGroup
from fairtime.model.plan import Start, Stop
from fairtime.model.reasons import NEXT, Code, Reason, format_time, plural
from fairtime.model.snapshot import Line, PoolState, seniority
from fairtime.policy.floor import Floor
from fairtime.policy.handovers import starting_reason
from fairtime.policy.picking import next_try
from fairtime.policy.round import Round
from fairtime.policy.turns import Claim
from fairtime.policy.victims import Cost, make_room

FRONT = 3
"""How many of a team's waiting jobs get a reason of their own. Those behind them share one that rarely changes."""


class Explainer:
    def __init__(self, round_: Round) -> None:
        self._round = round_
        self._standings = round_.standings
        self._pool = round_.state.pool.name
        self._misfits: dict[tuple[PodGroup, ...], Reason | None] = {}

    def stop(self, victim: Job, successor: Job) -> Stop:
        whom = f"{successor.name} of team {successor.team}, which needs {plural(successor.gpus, 'GPU')}"
        if victim.spare:
            return Stop(victim, successor, Reason(Code.SPARE_NEEDED, f"This spare job makes way for {whom}."))
        summary = f"Its window ended at {format_time(victim.protected_until)}, and it makes way for {whom}."
        if sides := self._standings.sides(successor.team, victim.team):
            figures = self._compare(*sides)
        elif not self._standings.path(victim.team):
            figures = f"Team {victim.team} is no longer in the budget."
        else:
            figures = f"That job has waited {format_duration(self._round.now - successor.queued_at)}."
        return Stop(victim, successor, Reason(Code.TURN_OVER, summary, figures))

    def waits(self) -> dict[str, Reason]:
        round_, state = self._round, self._round.state
        reasons: dict[str, Reason] = {}
        for team, line in [*state.lines.items(), *state.spare_lines.items()]:
            reasons |= self._line(team, line)
        reasons |= dict.fromkeys(round_.picks, NEXT)
        for withdrawal in round_.plan.withdrawals:
            job = replace(withdrawal.job, miss=withdrawal.miss)
            reasons[job.id] = self._refused(job) or _WITHDRAWN
        at_the_gate = [Start(job, job.spots) for job in state.starting.values() if job.id not in round_.leaving]
        for start in [*at_the_gate, *round_.under_way, *round_.plan.starts]:
            reasons[start.job.id] = starting_reason(round_, start)
        return reasons

    def _line(self, team: str, line: Line) -> dict[str, Reason]:
        jobs = [job for lane in line.values() for job in lane if job.id not in self._round.picks]
        reasons = {job.id: reason for job in jobs if (reason := self._misfit(job) or self._refused(job))}
        jobs = sorted((job for job in jobs if job.id not in reasons), key=seniority)
        if jobs and jobs[0].spare:
            summary = f"A spare job runs only on idle GPUs, and pool {self._pool} has too few where it could use them."
            return reasons | dict.fromkeys((job.id for job in jobs), Reason(Code.NO_IDLE_GPUS, summary, self._idle))
        if len(jobs) > FRONT:
            demand = f"{plural(len(jobs), 'job')} of the team wait for {plural(sum(job.gpus for job in jobs), 'GPU')}"
            figures = f"As of {format_time(self._round.now)}, {demand}; it holds {self._standings.held[team]}."
            behind = Reason(Code.BEHIND_TEAMMATES, f"Older jobs of team {team} are ahead of it in line.", figures)
            reasons |= dict.fromkeys((job.id for job in jobs[FRONT:]), behind)
        return reasons | {job.id: self._blocked(job) for job in jobs[:FRONT]}

    def _misfit(self, job: Job) -> Reason | None:
        if job.groups not in self._misfits:
            fits = self._empty_floor.place(replace(job, spots=()))
            self._misfits[job.groups] = None if fits else _never_fits(job, self._empty_floor)
        return self._misfits[job.groups]

    def _refused(self, job: Job) -> Reason | None:
        if not job.miss or (retry := next_try(self._round, job)) <= self._round.now:
            return None
        summary = f"It had its turn, but Kueue did not place it. It is tried again from {format_time(retry)}."
        return Reason(Code.KUEUE_REFUSED, summary, f"Kueue said: {job.miss.refusal}")

    def _blocked(self, job: Job) -> Reason:
        round_ = self._round
        if round_.floor.place(job):  # on what a later pick's victims leave over
            return NEXT
        claim = Claim(job, self._standings, round_.now)
        candidates = [other for other in self._running if job.gpus and claim.allows((), other)]
        start = make_room(round_.floor, job, candidates, claim.allows, _soonest, frozenset()) if candidates else None
        protected = [victim for victim in start.victims if victim.protected_until > round_.now] if start else []
        if protected:
            last = max(protected, key=lambda victim: victim.protected_until)
            sides = self._standings.sides(job.team, last.team)
            return Reason(
                Code.PROTECTED_JOBS,
                f"It is owed {plural(job.gpus, 'GPU')}, but the jobs that hold them are protected "
                f"until {format_time(last.protected_until)}.",
                f"{plural(len(protected), 'job')} in the way. {self._compare(*sides) if sides else ''}".strip(),
            )
        if round_.floor.place(replace(job, groups=tuple(group._replace(extras=()) for group in job.groups))):
            asked = " or ".join(sorted({resource for group in job.groups for resource, _ in group.extras}))
            return Reason(Code.OTHERS_GO_FIRST, f"Other jobs leave too little {asked} where it could run.", self._idle)
        summary = f"It needs {plural(job.gpus, 'GPU')}, and team {job.team} is not owed that many more right now."
        return Reason(Code.OTHERS_GO_FIRST, summary, f"{self._where_it_lost(job.team)} {self._idle}")

    def _where_it_lost(self, team: str) -> str:
        """Compares at the level of the tree where the team's side has used most of its share."""
        standings, tree = self._round.plan.standings, self._standings.tree
        rivals = {
            mine: [name for name in tree.children[tree.by_name[mine].parent] if self._standings.held[name]]
            for mine in self._standings.path(team)
        }
        contested = [mine for mine in rivals if set(rivals[mine]) - {mine}]
        if not contested:
            return f"The team's own jobs hold {plural(self._standings.held[team], 'GPU')}."
        mine = max(contested, key=lambda name: standings[name].of_share)
        return self._compare(mine, max(sorted(set(rivals[mine]) - {mine}), key=self._standings.load))

    def _compare(self, mine: str, theirs: str) -> str:
        def account(name: str) -> str:
            used = self._round.plan.standings[name].of_share
            held = plural(self._standings.held[name], "GPU")
            return f"{name} used {min(used, 99.99):.0%} of its share and is to hold {held}"

        window = format_duration(self._standings.tree.rules.usage_window)
        return f"In the {window} to {format_time(self._round.now)}, {account(mine)}; {account(theirs)}."

    @cached_property
    def _idle(self) -> str:
        idle = sum(max(0, free) for free in self._round.floor.free.values())
        stuck = sum(host.stuck_gpus for host in self._round.state.hosts.values())
        late = f" Stopped jobs that are past their grace period held {stuck}." if stuck else ""
        return f"{idle} of {plural(self._round.state.capacity, 'GPU')} were idle.{late}"

    @cached_property
    def _running(self) -> list[Job]:
        return self._round.stoppable(by=math.inf)

    @cached_property
    def _empty_floor(self) -> Floor:
        state = self._round.state
        return Floor(PoolState(state.pool, [replace(host, leavers=()) for host in state.hosts.values()]))


_WITHDRAWN = Reason(Code.NEXT, "It could not start on the hosts chosen for it, and is back at its place in line.")


def _soonest(jobs: Sequence[Job]) -> Cost:
    return (max((job.protected_until for job in jobs), default=0.0),)


def _never_fits(job: Job, empty: Floor) -> Reason:
    pool = empty.state.pool.name
    groups = [group for group in job.groups if group.pods]
    if not groups:
        return Reason(Code.NEVER_FITS, "It asks for no pods, so there is nothing to start.")
    group = min(groups, key=lambda group: sum(empty.room(host, group) for host in empty.free) // group.pods)
    allowed = [host for host in empty.free if group.hosts is None or host in group.hosts]
    room = sum(empty.room(host, group) for host in allowed)
    largest = max((empty.free[host] for host in allowed), default=0)
    if not empty.free:
        why = "the pool has no usable host"
    elif not allowed:
        why = "its node selector, affinity and tolerations allow none of the usable hosts"
    elif group.gpus > largest:
        why = f"a pod needs {plural(group.gpus, 'GPU')} on one host, and the largest host has {largest}"
    elif group.together and group.pods * group.gpus > largest:
        why = f"its pods need {group.pods * group.gpus} GPUs on one host, and the largest host has {largest}"
    elif short := [
        resource
        for resource, amount in group.extras
        if all(empty.state.hosts[host].extras.get(resource, 0) < amount for host in allowed)
    ]:
        why = f"a pod asks for more {' and '.join(short)} than any host has"
    elif room < group.pods:
        why = f"it has {plural(group.pods, 'pod')} of {plural(group.gpus, 'GPU')}, and the hosts have room for {room}"
    else:
        why = f"each kind of its pods fits alone, but not all {sum(each.pods for each in groups)} pods together"
    return Reason(Code.NEVER_FITS, f"It would not fit pool {pool} even with nothing else running: {why}.")
