"""The reason for every wait and every stop, in plain words with numbers.

A reason's summary changes only when its cause does, since each change is a write to the job. Advice names a time and
never a length of time, so that it is still true when it is read.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from operator import attrgetter

from fairtime.model.durations import HOUR, format_duration
from fairtime.model.jobs import Job, Phase, PodSet, Reservation
from fairtime.model.plan import Rule, Start, Stop
from fairtime.model.pools import format_cards
from fairtime.model.reasons import NEXT, Code, Reason
from fairtime.model.snapshot import Line, PoolState
from fairtime.model.tree import DatedReservation, Limit
from fairtime.model.wording import abridged, format_time, plural
from fairtime.policy import tuning
from fairtime.policy.domains import preferred_level
from fairtime.policy.draft import Draft
from fairtime.policy.guarantees import Guarantees
from fairtime.policy.handovers import leavers_in_the_way, next_try
from fairtime.policy.misfits import misfit
from fairtime.policy.order import is_debug, just_too_late, slack
from fairtime.policy.placement import FreeRoom, all_open, could_ever_fit
from fairtime.policy.preemption import claim_of
from fairtime.policy.search import dated_in_the_way, find_now, find_soonest
from fairtime.policy.stops import reserved_for

_GROUNDS = {
    Rule.NOT_OWED: "That job is owed its GPUs, and this one is not. {account}",
    Rule.GUARANTEE: "That job is within its team's guarantee.",
    Rule.HOLDER: "These GPUs are in a dated reservation of its team's, which began after this job did.",
    Rule.DEBUG: "That is a debug job, and those go first.",
    Rule.URGENT: "That job is due by {due}, and has less slack.",
    Rule.IDLE: "Its GPUs were idle, and that job has had no turn yet.",
    Rule.USERS_TURN: "The users of a team take turns, and that job's is due one. {users}",
    Rule.MOVED_ASIDE: "That job is larger and is owed its GPUs, so this one is moved aside.",
    Rule.TEAMMATES_TURN: "That job has waited {waited}.",
    Rule.OVER_TARGET: "That job is owed its GPUs, and this one's team holds more than its target. {account}",
    Rule.KEPT_OUT: "That job is owed its GPUs, and can use no others. {account}",
    Rule.RESERVED: "That job's start was reserved for {reserved}.",
}
_SUPPLY = {
    Code.AWAITING_HOSTS: "",
    Code.CLOUD_QUOTA: ", but the lab's quota with the cloud does not allow them",
    Code.CLOUD_CAPACITY: ", but the cloud has none to give",
    Code.AUTOSCALER_LIMIT: ", but the autoscaler has reached a limit of its own",
    Code.NO_NEW_HOSTS: ", but they have not come",
}
_DISRUPTION = "It could start now, but a PodDisruptionBudget does not let the replicas in its way go yet."
_id = attrgetter("id")
_WITHDRAWN = Reason(Code.NEXT, "It could not start on the hosts chosen for it, and is back at its place in line.")


def explain_stops(draft: Draft) -> list[Stop]:
    stops = []
    for start in draft.turns:
        successor = start.job
        for victim, rule in zip(start.victims, start.rules or [None] * len(start.victims), strict=True):
            whom = f"{successor.name} of team {successor.team}, which needs {draft.state.pool.describe(successor.gpus)}"
            if victim.spare:
                reason = Reason(Code.SPARE_NEEDED, f"This spare job makes way for {whom}.")
            else:
                summary = f"Its window ended at {format_time(victim.protected_until)}, and it makes way for {whom}."
                reason = Reason(Code.TURN_OVER, summary, _ground(draft, rule, victim, successor))
            stops.append(Stop(victim, successor, reason, rule))
    return stops


def _ground(draft: Draft, rule: Rule | None, victim: Job, successor: Job) -> str:
    if not draft.accounts.is_team(victim.team):
        return f"Team {victim.team} is no longer in the budget."
    if not rule:
        return ""
    return _GROUNDS[rule].format(
        waited=format_duration(draft.now - successor.queued_at),
        account=_account(draft, victim.team),
        users=_user_account(draft, victim) if rule is Rule.USERS_TURN else "",
        due=format_time(successor.deadline or 0),
        reserved=format_time(successor.reservation.at if successor.reservation else draft.now),
    )


def _account(draft: Draft, team: str) -> str:
    """The team's target, and the usage that it follows from at each level of the tree."""
    pool, tree, accounts = draft.state.pool, draft.tree, draft.accounts
    used = [
        f"{name} used {min(accounts.ledger.standings[name].of_share, 99.99):.0%} of its share"
        + (f" of {tree.by_name[name].parent}" if tree.by_name[name].parent else "")
        for name in tree.paths[team]
    ]
    target = format_cards(round(accounts.targets[team] * float(pool.unit), 1))
    return (
        f"Team {team} is to hold {pool.describe(accounts.held[team])}, and its target is {target}: "
        f"in the {format_duration(tree.rules.usage_window)} to {format_time(draft.now)}, {', and '.join(used)}."
    )


def _user_account(draft: Draft, job: Job) -> str:
    """Likewise for its user, in a team that has several."""
    pool, users = draft.state.pool, draft.users
    target = format_cards(round(users.targets(job.team).get(job.user, 0) * float(pool.unit), 1))
    return (
        f"Within the team, {_whose(job)} are to hold {pool.describe(draft.accounts.user_held[job.team, job.user])}, "
        f"their target is {target}, and they have used {users.used(job) / HOUR:,.1f} GPU-hours."
    )


def _whose(job: Job) -> str:
    return f"the jobs of {job.user}" if job.user else "the jobs that name no user"


def explain_waits(draft: Draft) -> dict[str, Reason]:
    explainer, state = _Explainer(draft), draft.state
    reasons = dict.fromkeys(draft.starts, NEXT)  # This stays only for the starts that were put off.
    draft.looks = 0
    for team, line in [*sorted(state.lines.items()), *state.spare_lines.items()]:
        reasons |= explainer.line(team, line)
    for withdrawal in draft.plan.withdrawals:
        reasons[withdrawal.job.id] = explainer.refused(replace(withdrawal.job, miss=withdrawal.miss)) or _WITHDRAWN
    at_the_gate = [Start(job, job.placements) for job in state.starting.values() if job.id not in draft.leaving]
    return reasons | {start.job.id: explainer.starting(start) for start in [*at_the_gate, *draft.turns]}


class _Explainer:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._gpus = cache(draft.state.pool.describe)
        self._account = cache(lambda team: _account(draft, team))
        self._misfits: dict[tuple[PodSet, ...], Reason] = {}
        self._not_placed: dict[Hashable, Reason | None] = {}

    def starting(self, start: Start) -> Reason:
        job = start.job
        if job.phase is not Phase.WAITING and (leavers := leavers_in_the_way(self._draft, job)):
            names = ", ".join(sorted({leaver.name for leaver in leavers})[:3])
            late = " It is past its grace period." if any(leaver.overdue for leaver in leavers) else ""
            return Reason(Code.AWAITING_EXIT, f"It is this job's turn; it starts when {names} has exited.{late}")
        hosts = len({placement.host for placement in start.placements})
        stops = f", after stopping {plural(len(start.victims), 'job')}" if start.victims else ""
        gets = f"It gets {self._gpus(job.gpus)} on {plural(hosts, 'host')}{stops}."
        return Reason(Code.STARTING, "It is this job's turn.", gets)

    def line(self, team: str, line: Line) -> dict[str, Reason]:
        """The jobs of a lane are told alike, but for the first few and those that this cycle has dealt with."""
        draft, reasons, first = self._draft, dict[str, Reason](), dict[str, Job]()
        behind, started = self._behind(team, line), self._draft.starts
        for lane in line.values():
            ids = list(map(_id, lane))
            apart = [] if self._apart.isdisjoint(ids) else [job for job in lane if job.id in self._apart]
            if alike := list(islice((job for job in lane if job.id not in self._apart), tuning.OWN_REASONS)):
                shared = self._own_reason(alike[0]) or (self._no_idle_gpus if alike[0].spare else None)
                reasons.update(dict.fromkeys(ids, shared or behind(alike[0].user)))
                first.update({} if shared else {job.id: job for job in alike})
            for job in apart:
                if reason := NEXT if job.id in started else self._own_reason(job):
                    reasons[job.id] = reason
                else:
                    reasons[job.id], first[job.id] = behind(job.user), job
        if next(iter(line.values()))[0].spare:
            return reasons
        urgent = draft.state.due_near(team, draft.now, draft.rules.max_window + 1)
        first |= {job.id: job for job in urgent if reasons[job.id] is behind(job.user)}
        seen = Counter[str]()
        for job in draft.users.line_up(team, ([job] for job in first.values())):
            seen[job.user] += 1
            if seen[job.user] <= tuning.OWN_REASONS:
                reasons[job.id] = self._blocked(job)
        marked = (job for lane in line.values() if lane[0].guaranteed and lane[0].gpus for job in lane)
        for job in (job for job in marked if job.id not in started and not draft.guarantees.would_cover(job)):
            reasons[job.id] = self._beyond_guarantee(job, reasons[job.id])
        late = (job for job in draft.state.due.get(team, ()) if job.id not in started and slack(job, draft.now) is None)
        reasons.update({job.id: _too_late(draft, job, reasons[job.id]) for job in late})
        return reasons

    @cached_property
    def _apart(self) -> set[str]:
        draft = self._draft
        return {*draft.starts, *draft.holding_out, *draft.plan.growth.jobs, *map(_id, draft.reservations.standing)}

    @cached_property
    def _no_idle_gpus(self) -> Reason:
        pool = self._draft.state.pool.name
        summary = f"A spare job runs only on free GPUs, and pool {pool} has too few where it could use them."
        summary += " It keeps no host for spare jobs alone." if self._draft.state.pool.autoscaling else ""
        return Reason(Code.NO_IDLE_GPUS, summary, self._free)

    def _behind(self, team: str, line: Line) -> Callable[[str], Reason]:
        """By user, the one reason of all but their first few jobs."""
        draft = self._draft
        started = [start.job for start in draft.starts.values() if start.job.team == team and not start.job.spare]
        jobs = sum(map(len, line.values())) - len(started)
        gpus = sum([len(lane) * lane[0].gpus for lane in line.values()]) - sum([job.gpus for job in started])
        demand = f"{plural(jobs, 'job')} of the team wait for {self._gpus(gpus)}"
        figures = f"As of {format_time(draft.now)}, {demand}; it holds {self._cards(draft.accounts.held[team])}."

        @cache
        def reason(user: str) -> Reason:
            whose = f"{user} in team {team}" if user else f"team {team}"
            return Reason(
                Code.BEHIND_TEAMMATES, f"Older or more urgent jobs of {whose} are ahead of it in line.", figures
            )

        return reason

    def _beyond_guarantee(self, job: Job, cause: Reason) -> Reason:
        size = self._gpus(self._draft.tree.guarantees.get(job.team, 0))
        beyond = f"Team {job.team} is guaranteed {size} here, which leaves too few for it, so it takes turns."
        return replace(cause, figures=f"{beyond} {cause.figures}".rstrip())

    def refused(self, job: Job) -> Reason | None:
        if job.miss and job.miss.idle_only:
            return Reason(Code.PODS_DID_NOT_START, job.miss.refusal)
        if not job.miss or (retry := next_try(self._draft, job)) <= self._draft.now:
            return None
        summary = f"It had its turn, but Kueue did not place it. It is tried again from {format_time(retry)}."
        return Reason(Code.KUEUE_REFUSED, summary, f"Kueue said: {job.miss.refusal}", retry_at=retry)

    def _own_reason(self, job: Job) -> Reason | None:
        """What a job is told wherever it stands in line."""
        draft = self._draft
        if budget := draft.allowance.exceeded_by(job):
            return self._at_monthly_limit(job, budget)
        if job.id in draft.plan.growth.jobs and job not in draft.reservations.standing:
            return self._awaiting_hosts(job)
        if not (fits := could_ever_fit(draft.state, job)) or not draft.guarantees.leave_room_for(job):
            if could_ever_fit(self._largest, job) and self._beside_guarantees.leave_room_for(job):
                return self._not_grown_for(job)
            if job.pod_sets not in self._misfits:
                lasting = self._behind_guarantees if fits else misfit(job, self._largest)
                self._misfits[job.pod_sets] = self._until_hosts_return(job) or lasting
            return self._misfits[job.pod_sets]
        reservation = draft.reservations.standing.get(job)
        if job.reservation and (other := draft.displaced.get(job.id)):
            why = "or it would miss its deadline" if other.user == job.user else "since its user is due a turn"
            was = f"Its start was reserved for {format_time(job.reservation.at)}"
            return Reason(Code.BEHIND_TEAMMATES, f"{was}, but {other.name} of its team takes that place, {why}.")
        if not reservation and (limit := draft.over_limit(job)):
            return self._at_limit(job, limit)
        if not reservation and (until := draft.holding_out.get(job.id)):
            summary = f"{_prefers(job)} From {format_time(until)} it takes any hosts."
            return Reason(Code.PREFERS_DOMAIN, summary, self._free, retry_at=until)
        return self.refused(job) or (self._reserved(job, reservation) if reservation else None)

    @cached_property
    def _largest(self) -> PoolState:
        state = self._draft.state
        return state.at_largest() if state.pool.autoscaling else state

    @cached_property
    def _beside_guarantees(self) -> Guarantees:
        draft = self._draft
        return draft.guarantees if self._largest is draft.state else Guarantees(draft.tree, self._largest)

    def _awaiting_hosts(self, job: Job) -> Reason:
        draft, supply = self._draft, self._draft.state.supply
        code, growth = supply.trouble or Code.AWAITING_HOSTS, draft.plan.growth
        needs = f"It needs {growth.jobs[job.id]} of the {plural(growth.hosts, 'host')} asked for."
        return Reason(
            code,
            f"Pool {draft.state.pool.name} has asked for new hosts for it{_SUPPLY[code]}.",
            f"{needs} {supply.said}".rstrip(),
        )

    def _not_grown_for(self, job: Job) -> Reason:
        """It would fit the pool at its largest."""
        draft, pool = self._draft, self._draft.state.pool
        if job.spare or not job.gpus:
            kind = "a spare job" if job.spare else "a job with no GPUs"
            return Reason(Code.NO_IDLE_GPUS, f"Pool {pool.name} has too few hosts for it, and never grows for {kind}.")
        if limit := draft.over_limit(job):
            return self._at_limit(job, limit)
        if not draft.may_grow_for(job):
            supply = draft.state.supply
            came = "Only some of the hosts that gangs needed came"
            if draft.now < supply.hosts_from:
                came = "New hosts came but never went into service (`fairtime doctor` may say why)"
            at = draft.grows_from(job)
            summary = f"{came}, and they were let go. Pool {pool.name} asks again at {format_time(at)}."
            return Reason(supply.trouble or Code.NO_NEW_HOSTS, summary, supply.said, retry_at=at)
        summary = f"Pool {pool.name} grows for it when its turn comes, up to {self._gpus(pool.largest_size)}."
        return self.refused(job) or Reason(Code.OTHERS_GO_FIRST, f"{summary} Other jobs are ahead of it.", self._free)

    def _at_monthly_limit(self, job: Job, budget: str) -> Reason:
        allowance, limit = self._draft.allowance, self._draft.tree.monthly_limits[budget]
        may = f"{budget} may use {limit / HOUR:,.15g} GPU-hours of pool {self._draft.state.pool.name} in a month"
        if not allowance.known:
            return Reason(Code.AT_MONTHLY_LIMIT, f"It waits until this month's usage has been read, since {may}.")
        summary = f"Its window and its exit need {format_cards(allowance.cost(job) / HOUR)} GPU-hours, and {may}."
        if allowance.cost(job) > limit:
            fix = "ask for a shorter min-runtime or fewer GPUs, or for a higher poolMonthlyGpuHours"
            return Reason(Code.NEVER_FITS, summary, fix=fix, over_max_gpus=True)
        used, left = allowance.used[budget], allowance.left[budget]
        hours = [format_cards(max(0.0, each) / HOUR) for each in (used, limit - used - left, left)]
        figures = "It has used {}, other jobs' windows have {} set aside, and {} are left.".format(*hours)
        renewed = f"{summary} Too few are left of the month that ends at {format_time(allowance.renewed_at)}."
        # What other windows have set aside comes back if their jobs end early.
        at = allowance.renewed_at if used + allowance.cost(job) > limit else None
        return Reason(Code.AT_MONTHLY_LIMIT, renewed, figures, expected_at=at)

    @cached_property
    def _behind_guarantees(self) -> Reason:
        pool = self._draft.state.pool.name
        jobs = [job for job in self._draft.state.guaranteed.values() if job.id in self._draft.guarantees.covered]
        hosts = plural(len({host for job in jobs for host in job.gpus_on}), "host")
        held = f"They hold {self._gpus(sum(job.gpus for job in jobs))} on {hosts}"
        return Reason(
            Code.GUARANTEED_JOBS,
            f"It fits pool {pool} only without its guaranteed jobs, which are never stopped for another job.",
            f"{held}: {abridged(sorted({job.name for job in jobs}))}.",
            fix="ask for fewer GPUs or hosts, or ask their teams to make room",
        )

    def _at_limit(self, job: Job, reached: Limit) -> Reason:
        limit = next((each for each in self._draft.limits_on(job) if job.gpus > each.gpus), reached)
        who, field, holds = limit.budget, "maxGpus", "It holds"
        if limit.user is not None:
            who, field, holds = f"each user of {limit.budget}", "maxGpusPerUser", f"So far {_whose(job)} hold"
        summary = f"It needs {self._gpus(job.gpus)}, and {who} may hold at most {self._gpus(limit.gpus)} in this pool."
        if job.gpus > limit.gpus:
            return Reason(Code.NEVER_FITS, summary, fix=f"ask for fewer, or for a higher {field}", over_max_gpus=True)
        held = f"{holds} {self._gpus(self._draft.accounts.held_under(limit))}."
        fix = f"give its Deployment a maxUnavailable above 0, or ask for a higher {field}" if job.replaces else ""
        return Reason(Code.AT_MAX_GPUS, summary, held, fix=fix)

    def _reserved(self, job: Job, reservation: Reservation) -> Reason:
        code, summary = Code.START_RESERVED, f"Its start is reserved for {format_time(reservation.at)} at the latest."
        hosts = plural(len(reservation.hosts), "host") + self._where(reservation)
        gets = f"It gets {self._gpus(job.gpus)} on {hosts}, once the jobs there have had their turn."
        if job.id in self._draft.plan.growth.jobs:
            asked = self._awaiting_hosts(job)
            return replace(asked, summary=f"{asked.summary} {summary}", expected_at=reservation.at)
        if job.id in self._draft.holding_out:
            code, summary = Code.PREFERS_DOMAIN, f"{_prefers(job)} {summary}"
        elif self._only_disruption_budgets(job):
            code, summary = Code.DISRUPTION_BUDGET, f"{_DISRUPTION} {summary}"
        at = None if code is Code.START_RESERVED else reservation.at
        return Reason(code, summary, f"{gets} {self._account(job.team)}", expected_at=at)

    def _where(self, reservation: Reservation) -> str:
        state = self._draft.state
        for level in reversed(state.pool.topology) if len(reservation.hosts) > 1 else ():
            if len(domains := {state.domain(level, host) for host in reservation.hosts}) == 1:
                return f" of {level} {'/'.join(domains.pop())}"
        return ""

    def _only_disruption_budgets(self, job: Job) -> bool:
        """Whether it would start now if there were none."""
        draft = self._draft
        if not draft.state.disruptions or draft.looks > tuning.LOOKS_FOR_REASONS:
            return False
        opening = find_now(draft, claim_of(draft, job, is_debug(job, draft.rules))._replace(disrupting=True))
        victims = [each.job for each in opening.victims] if opening else []
        return any(draft.would_disrupt(each, victims) for each in victims)

    def _dated(self, job: Job) -> Reason | None:
        """If its team's own reservation would hold it, or another keeps it from free GPUs or from the whole pool."""
        draft = self._draft
        if coming := draft.dated.coming_for(job):
            at, own = coming
            has = f"Its team has {self._gpus(own.wanted)} reserved ({own.reservation.name}), free by {format_time(at)}."
            return Reason(Code.DATED_RESERVATION, f"{has} The team's first jobs start then.", expected_at=at)
        for room in (draft.room, FreeRoom.empty(draft.state, draft.state.free)):
            if conflicts := dated_in_the_way(draft, job, room):
                return self._reserved_for_others(job, min(conflicts, key=lambda each: each.reservation.end).reservation)
        return None

    def _until_hosts_return(self, job: Job) -> Reason | None:
        """For a job that the hosts in service cannot hold, if those that are out for a set time would do."""
        draft = self._draft
        dated = {host: each.reservation for each in draft.dated.in_force() for host in each.hosts}
        out = (draft.state.hosts[name] for name in sorted(draft.state.draining))
        ends = {host.name: dated[host.name].end if host.name in dated else host.back_at for host in out}
        for at in sorted(set(ends.values()) - {math.inf}):
            if draft.guarantees.room_on([*draft.state.free, *(host for host in ends if ends[host] <= at)]).has_room_for(
                job
            ):
                if reservation := next((each for each in dated.values() if each.end == at), None):
                    return self._reserved_for_others(job, reservation)
                summary = f"It needs hosts that are out of service until {format_time(at)}, and waits for them."
                return Reason(Code.HOSTS_OUT_OF_SERVICE, summary, expected_at=at)
        return None

    def _reserved_for_others(self, job: Job, dated: DatedReservation) -> Reason:
        draft, lasts = self._draft, math.isfinite(dated.end)
        until = f" until {format_time(dated.end)}" if lasts else ""
        summary = f"GPUs that it needs are {reserved_for(dated)}{until}."
        ends_by = dated.start - draft.reservations.handover - job.notice - draft.dated.lead(job)
        if shorter := ends_by > draft.now and not draft.reservations.is_guaranteed(job):
            summary += f" It could use them with a window that ends by {format_time(ends_by)}."
        return Reason(
            Code.DATED_RESERVATION,
            summary,
            expected_at=dated.end if lasts else None,
            ends_by=ends_by if shorter else None,
        )

    def _blocked(self, job: Job) -> Reason:
        draft = self._draft
        if draft.snapshot.paused:
            return Reason(Code.PAUSED, "An operator has paused fairtime, so jobs start only on free GPUs.", self._free)
        if draft.dated.allotments and (reason := self._dated(job)):
            return reason
        if self._only_disruption_budgets(job):
            limit = format_duration(tuning.DISRUPTION_LIMIT * draft.rules.max_window)
            return Reason(Code.DISRUPTION_BUDGET, f"{_DISRUPTION} That puts a stop off by {limit} at most.")
        if job.gpus <= self._free_gpus:
            if (alike := (job.pod_sets, job.placements, job.window, job.notice)) not in self._not_placed:
                self._not_placed[alike] = self._beside_free_gpus(job)
            if reason := self._not_placed[alike]:
                return reason
        return self._out_of_turn(job)

    def _out_of_turn(self, job: Job) -> Reason:
        draft = self._draft
        if draft.guarantees.would_cover(job):
            return self._protected(job)
        if job.gpus and draft.users.several(job.team) and not draft.users.is_owed(job):
            summary = f"The users of team {job.team} take turns, and {_whose(job)} are not due that many more GPUs now."
            return Reason(Code.BEHIND_TEAMMATES, summary, f"{_user_account(draft, job)} {self._account(job.team)}")
        if job.gpus and draft.is_owed(job):
            return self._protected(job) if claim_of(draft, job).owed else self._just_stopped(job)
        if draft.users.has_turn(job) and draft.accounts.held[job.team] > draft.accounts.user_held[job.team, job.user]:
            return self._protected(job)
        summary = f"It needs {self._gpus(job.gpus)}, and team {job.team} is not owed that many more right now."
        return Reason(Code.OTHERS_GO_FIRST, summary, f"{self._account(job.team)} {self._free}")

    def _beside_free_gpus(self, job: Job) -> Reason | None:
        room, reservations = self._draft.room, self._draft.reservations
        closed = reservations.closed_to(job)
        if not (placements := room.place(job)):
            return self._scattered(job) or self._short_of_extras(job)
        if room.place(job, closed):  # on what a later start's victims leave over
            return NEXT
        holders = (reservations.on_host[each.host] for each in placements if closed(each.host))
        holder = min(holders, key=lambda other: reservations.standing[other].at)
        at = reservations.standing[holder].at
        summary = f"The free GPUs are reserved for {holder.name} from {format_time(at)}, within its window."
        ends_by = at - reservations.handover - job.notice
        advice = f"It could use them with a window that ends by {format_time(ends_by)}."
        return Reason(Code.HOSTS_RESERVED, f"{summary} {advice}", ends_by=ends_by)

    def _scattered(self, job: Job) -> Reason | None:
        spreads = [each.spread for each in job.pod_sets if each.spread]
        levels = [
            level for each in spreads for level in (each.required, *(part.level for part in each.slices)) if level
        ]
        if not levels or not self._draft.room.has_room_for(job.anywhere()):
            return None
        summary = f"Enough GPUs are free, but not within one {levels[0]}, as it requires. It waits for its turn in one."
        return Reason(Code.NO_WHOLE_DOMAIN, summary, f"{self._account(job.team)} {self._free}")

    def _short_of_extras(self, job: Job) -> Reason | None:
        def fits_without(resources: set[str]) -> bool:
            kept = (tuple(each for each in pod_set.extras if each[0] not in resources) for pod_set in job.pod_sets)
            pod_sets = tuple(each._replace(extras=extras) for each, extras in zip(job.pod_sets, kept, strict=True))
            return bool(resources and self._draft.room.place(replace(job, pod_sets=pod_sets)))

        asked = {resource for pod_set in job.pod_sets for resource, _ in pod_set.extras}
        if fits_without(sole := {name for pod_set in job.pod_sets for name in pod_set.sole_uses}):
            summary = f"It needs {' and '.join(sorted(sole))}, which other jobs have where GPUs are free."
            return Reason(Code.OTHERS_GO_FIRST, summary, self._free)
        if fits_without(asked):
            scarce = tuple(sorted(asked - sole))
            summary = f"Other jobs leave too little {' or '.join(scarce)} where it could run."
            return Reason(Code.OTHERS_GO_FIRST, summary, self._free, scarce=scarce)
        return None

    def _protected(self, job: Job) -> Reason:
        """Looking for the jobs in the way is slow, so only the first few owed jobs of a cycle are told a time."""
        draft, owed = self._draft, f"It is owed {self._gpus(job.gpus)}, but the jobs that hold them are protected"
        fresh = draft.looks < tuning.LOOKS_FOR_REASONS
        opening = find_soonest(draft, claim_of(draft, job), all_open, draft.tree.longest_window) if fresh else None
        ends = [victim.job.protected_until for victim in opening.victims] if opening else []
        if protected := [end for end in ends if end > draft.now]:
            figures = f"{plural(len(protected), 'job')} in the way. {self._account(job.team)}"
            return Reason(
                Code.PROTECTED_JOBS, f"{owed} until {format_time(max(protected))}.", figures, expected_at=max(protected)
            )
        return Reason(
            Code.PROTECTED_JOBS,
            f"{owed}, or other owed jobs are ahead of it.",
            f"{self._account(job.team)} {self._free}",
        )

    def _just_stopped(self, job: Job) -> Reason:
        until = job.queued_at + tuning.RESPITE * self._draft.rules.max_window
        summary = f"It has just been stopped, so until {format_time(until)} it takes only free GPUs and spare jobs'."
        return Reason(Code.OTHERS_GO_FIRST, summary, self._free)

    def _cards(self, units: int) -> str:
        return format_cards(self._draft.state.pool.cards(units))

    @cached_property
    def _free_gpus(self) -> int:
        return sum([gpus for gpus in self._draft.room.free.values() if gpus > 0])

    @cached_property
    def _free(self) -> str:
        state = self._draft.state
        stuck = sum(host.stuck_gpus for host in state.hosts.values())
        late = f" Stopped jobs that are past their grace period held {self._cards(stuck)}." if stuck else ""
        return f"{self._cards(self._free_gpus)} of {self._gpus(state.capacity)} were free.{late}"


def _prefers(job: Job) -> str:
    return f"It could start now, but prefers one {preferred_level(job)}."


def _too_late(draft: Draft, job: Job, cause: Reason) -> Reason:
    assert job.deadline is not None
    if cause.code is Code.NEVER_FITS:
        return cause
    near = just_too_late(job, draft.rules, draft.now)
    effect = "so it stops nobody for that, but stays near the front" if near else "so that no longer moves it up"
    summary = (
        f"It has {format_duration(job.remaining)} left to run and cannot meet its deadline, "
        f"{format_time(job.deadline)}, {effect}. {cause.summary}"
    )
    return replace(cause, code=Code.DEADLINE_OUT_OF_REACH, summary=summary)
