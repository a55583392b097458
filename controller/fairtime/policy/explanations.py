"""Promise 7: the reason for every wait and every stop, in plain words with numbers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property

from fairtime.model.durations import format_duration
from fairtime.model.jobs import Job, Phase, Placement, PodSet, Reservation
from fairtime.model.plan import Start, Stop
from fairtime.model.pools import format_cards
from fairtime.model.reasons import NEXT, Code, Reason
from fairtime.model.snapshot import Line
from fairtime.model.wording import format_time, plural
from fairtime.policy.handovers import leavers_in_the_way
from fairtime.policy.misfits import misfit
from fairtime.policy.order import place_in_team
from fairtime.policy.owed import claim_within_cap, is_owed
from fairtime.policy.picking import next_try
from fairtime.policy.round import Round
from fairtime.policy.urgency import is_debug, slack
from fairtime.policy.victims import Cost, make_room

FRONT = 3
"""How many of a team's waiting jobs get a reason of their own. Those behind them share one that rarely changes."""


class Explainer:
    def __init__(self, round_: Round) -> None:
        self._round = round_
        self._standings = round_.standings
        self._pool = round_.state.pool.name
        self._gpus = cache(round_.state.pool.describe)
        self._misfits: dict[tuple[PodSet, ...], Reason] = {}

    def stops(self) -> list[Stop]:
        return [self._stop(victim, start.job) for start in self._round.turns for victim in start.victims]

    def _stop(self, victim: Job, successor: Job) -> Stop:
        whom = f"{successor.name} of team {successor.team}, which needs {self._gpus(successor.gpus)}"
        if victim.spare:
            return Stop(victim, successor, Reason(Code.SPARE_NEEDED, f"This spare job makes way for {whom}."))
        summary = f"Its window ended at {format_time(victim.protected_until)}, and it makes way for {whom}."
        if successor.reservation and successor.reservation.at <= self._round.now:
            figures = f"That job's start was reserved for {format_time(successor.reservation.at)}."
        elif is_debug(successor, self._round.rules):
            figures = "That is a debug job, and those go first."
        elif sides := self._standings.sides(successor.team, victim.team):
            figures = self._compare(*sides)
        elif not self._standings.path(victim.team):
            figures = f"Team {victim.team} is no longer in the budget."
        elif successor.deadline is not None and slack(successor, self._round.now) is not None:
            figures = f"That job is due by {format_time(successor.deadline)}, and has less slack."
        else:
            figures = f"That job has waited {format_duration(self._round.now - successor.queued_at)}."
        return Stop(victim, successor, Reason(Code.TURN_OVER, summary, figures))

    def waits(self) -> dict[str, Reason]:
        round_, state = self._round, self._round.state
        lines = [*sorted(state.lines.items()), *state.spare_lines.items()]
        # This stays only for the picks.
        reasons = {job.id: NEXT for _, line in lines for lane in line.values() for job in lane}
        round_.effort.renew()
        for team, line in lines:
            reasons |= self._line(team, line)
        for withdrawal in round_.plan.withdrawals:
            job = replace(withdrawal.job, miss=withdrawal.miss)
            reasons[job.id] = self._refused(job) or _WITHDRAWN
        at_the_gate = [Start(job, job.placements) for job in state.starting.values() if job.id not in round_.leaving]
        for start in [*at_the_gate, *round_.turns]:
            reasons[start.job.id] = self._starting(start)
        return reasons

    def _starting(self, start: Start) -> Reason:
        round_, job = self._round, start.job
        if job.phase is not Phase.WAITING and (leavers := leavers_in_the_way(round_, job)):
            names = ", ".join(sorted({leaver.name for leaver in leavers})[:3])
            late = " It is past its grace period." if any(leaver.overdue for leaver in leavers) else ""
            return Reason(Code.AWAITING_EXIT, f"It is this job's turn; it starts when {names} has exited.{late}")
        hosts = len({placement.host for placement in start.placements})
        stops = f", after stopping {plural(len(start.victims), 'job')}" if start.victims else ""
        gets = f"It gets {self._gpus(job.gpus)} on {plural(hosts, 'host')}{stops}."
        return Reason(Code.STARTING, "It is this job's turn.", gets)

    def _line(self, team: str, line: Line) -> dict[str, Reason]:
        round_ = self._round
        jobs = [job for lane in line.values() for job in lane if job.id not in round_.picks]
        reasons = {job.id: reason for job in jobs if (reason := self._own_reason(job))}
        rest = [job for job in jobs if job.id not in reasons]
        if rest and rest[0].spare:
            summary = f"A spare job runs only on idle GPUs, and pool {self._pool} has too few where it could use them."
            return reasons | dict.fromkeys((job.id for job in rest), Reason(Code.NO_IDLE_GPUS, summary, self._idle))
        rest.sort(key=lambda job: place_in_team(job, round_.rules, round_.now))
        if len(rest) > FRONT:
            demand = f"{plural(len(jobs), 'job')} of the team wait for {self._gpus(sum(job.gpus for job in jobs))}"
            figures = f"As of {format_time(round_.now)}, {demand}; it holds {self._cards(self._standings.held[team])}."
            summary = f"Older or more urgent jobs of team {team} are ahead of it in line."
            reasons |= dict.fromkeys((job.id for job in rest[FRONT:]), Reason(Code.BEHIND_TEAMMATES, summary, figures))
        reasons |= {job.id: self._blocked(job) for job in rest[:FRONT]}
        late = [job for job in jobs if job.deadline is not None and slack(job, round_.now) is None]
        return reasons | {job.id: _too_late(job, reasons[job.id]) for job in late}

    def _own_reason(self, job: Job) -> Reason | None:
        """What a job is told wherever it stands in line."""
        if not self._round.could_ever_fit(job):
            if job.pod_sets not in self._misfits:
                self._misfits[job.pod_sets] = misfit(job, self._round.empty_floor)
            return self._misfits[job.pod_sets]
        if (reservation := self._round.calendar.reservations.get(job.id)) is None and (
            budget := self._round.capped(job)
        ):
            return self._capped(job, budget)
        return self._refused(job) or (self._reserved(job, reservation) if reservation else None)

    def _capped(self, job: Job, budget: str) -> Reason:
        ceiling = self._round.tree.ceilings[budget]
        summary = f"It needs {self._gpus(job.gpus)}, and {budget} may hold at most {self._gpus(ceiling)} in this pool."
        if job.gpus > ceiling:
            return Reason(Code.NEVER_FITS, f"{summary} Fix: ask for fewer, or for a higher maxGpus.")
        return Reason(Code.AT_MAX_GPUS, summary, f"It holds {self._gpus(self._standings.held[budget])}.")

    def _reserved(self, job: Job, reservation: Reservation) -> Reason:
        summary = f"Its start is reserved for {format_time(reservation.at)} at the latest."
        hosts = plural(len(reservation.hosts), "host")
        gets = f"It gets {self._gpus(job.gpus)} on {hosts}, once the jobs there have had their turn."
        return Reason(Code.START_RESERVED, summary, f"{gets} {self._where_it_lost(job.team)}")

    def _refused(self, job: Job) -> Reason | None:
        if job.miss and job.miss.idle_only:
            return Reason(Code.PODS_DID_NOT_START, job.miss.refusal)
        if not job.miss or (retry := next_try(self._round, job)) <= self._round.now:
            return None
        summary = f"It had its turn, but Kueue did not place it. It is tried again from {format_time(retry)}."
        return Reason(Code.KUEUE_REFUSED, summary, f"Kueue said: {job.miss.refusal}")

    def _blocked(self, job: Job) -> Reason:
        round_ = self._round
        if round_.snapshot.paused:
            return Reason(Code.PAUSED, "An operator has paused fairtime, so jobs start only on idle GPUs.", self._idle)
        if job.gpus <= round_.idle:
            if round_.place(job, round_.calendar.closed_to(job)):  # on what a later pick's victims leave over
                return NEXT
            if placements := round_.place(job):
                return self._held_for_another(job, placements)
            if reason := self._short_of_extras(job):
                return reason
        if job.gpus and is_owed(round_, job) and (reason := self._protected(job)):
            return reason
        summary = f"It needs {self._gpus(job.gpus)}, and team {job.team} is not owed that many more right now."
        return Reason(Code.OTHERS_GO_FIRST, summary, f"{self._where_it_lost(job.team)} {self._idle}")

    def _short_of_extras(self, job: Job) -> Reason | None:
        def fits_without(resources: set[str]) -> bool:
            kept = (tuple(each for each in group.extras if each[0] not in resources) for group in job.pod_sets)
            groups = tuple(group._replace(extras=extras) for group, extras in zip(job.pod_sets, kept, strict=True))
            return bool(resources and self._round.place(replace(job, pod_sets=groups)))

        asked = {resource for group in job.pod_sets for resource, _ in group.extras}
        if fits_without(sole := {name for group in job.pod_sets for name in group.sole_uses}):
            summary = f"It needs {' and '.join(sorted(sole))}, which other jobs have where GPUs are idle."
        elif fits_without(asked):
            summary = f"Other jobs leave too little {' or '.join(sorted(asked - sole))} where it could run."
        else:
            return None
        return Reason(Code.OTHERS_GO_FIRST, summary, self._idle)

    def _held_for_another(self, job: Job, placements: tuple[Placement, ...]) -> Reason:
        calendar = self._round.calendar
        closed = calendar.closed_to(job)
        hold = min((calendar.holds[host] for host, _, _ in placements if host in closed), key=lambda hold: hold.at)
        summary = f"The idle GPUs are reserved for {hold.job.name} from {format_time(hold.at)}, within its window."
        window = calendar.longest_window_before(hold.at)
        return Reason(Code.HOSTS_RESERVED, summary, f"With min-runtime: {format_duration(window)} it would start now.")

    def _protected(self, job: Job) -> Reason | None:
        """Looking for the jobs in the way is slow, so only the first few owed jobs of a pass are told a time."""
        round_, owed = self._round, f"It is owed {self._gpus(job.gpus)}, but the jobs that hold them are protected"
        if self._round.effort.spent:
            return Reason(Code.PROTECTED_JOBS, f"{owed}, or other owed jobs are ahead of it.", self._idle)
        claim = claim_within_cap(round_, job)
        candidates = round_.spare_jobs() + claim.candidates()
        round_.effort.search(12 * len(candidates))  # An estimate is worth less effort than a start.
        start = make_room(round_.floor, job, candidates, claim.allows, _soonest, frozenset())
        if not start and not round_.calendar.reservations:
            return None
        protected = [victim for victim in start.victims if victim.protected_until > round_.now] if start else []
        if not protected:
            return Reason(Code.PROTECTED_JOBS, f"{owed}, or other owed jobs are ahead of it.", self._idle)
        last = max(protected, key=lambda victim: victim.protected_until)
        sides = self._standings.sides(job.team, last.team)
        return Reason(
            Code.PROTECTED_JOBS,
            f"{owed} until {format_time(last.protected_until)}.",
            f"{plural(len(protected), 'job')} in the way. {self._compare(*sides) if sides else ''}".strip(),
        )

    def _where_it_lost(self, team: str) -> str:
        """Compares at the level of the tree where the team's side has used most of its share."""
        standings, parents = self._standings, self._standings.tree.by_name
        rivals = {
            mine: theirs
            for mine in standings.path(team)
            for theirs in [name for name in standings.heaviest_first(parents[mine].parent)[:2] if name != mine][:1]
        }
        if not rivals:
            return f"The team's own jobs hold {self._gpus(standings.held[team])}."
        mine = max(rivals, key=lambda name: standings.ledger.standings[name].of_share)
        return self._compare(mine, rivals[mine])

    def _compare(self, mine: str, theirs: str) -> str:
        def account(name: str) -> str:
            used = self._round.plan.standings[name].of_share
            held = self._gpus(self._standings.held[name])
            return f"{name} used {min(used, 99.99):.0%} of its share and is to hold {held}"

        window = format_duration(self._standings.tree.rules.usage_window)
        return f"In the {window} to {format_time(self._round.now)}, {account(mine)}; {account(theirs)}."

    def _cards(self, units: int) -> str:
        return format_cards(self._round.state.pool.cards(units))

    @cached_property
    def _idle(self) -> str:
        stuck = sum(host.stuck_gpus for host in self._round.state.hosts.values())
        late = f" Stopped jobs that are past their grace period held {self._cards(stuck)}." if stuck else ""
        return f"{self._cards(self._round.idle)} of {self._gpus(self._round.state.capacity)} were idle.{late}"


_WITHDRAWN = Reason(Code.NEXT, "It could not start on the hosts chosen for it, and is back at its place in line.")


def _soonest(jobs: Sequence[Job]) -> Cost:
    return (max((job.protected_until for job in jobs), default=0.0),)


def _too_late(job: Job, cause: Reason) -> Reason:
    assert job.deadline is not None
    if cause.code is Code.NEVER_FITS:
        return cause
    summary = (
        f"It has {format_duration(job.remaining)} left to run and cannot meet its deadline, "
        f"{format_time(job.deadline)}, so that no longer moves it up. {cause.summary}"
    )
    return Reason(Code.DEADLINE_OUT_OF_REACH, summary, cause.figures)
