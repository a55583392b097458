"""A cycle, step by step: from a snapshot of each pool to its plan.

see the turns under way through, and empty sick hosts
start the jobs whose reservations are due
walk the line for debug jobs, then for owed jobs, then for the rest:
    if the search finds room now, start the job; if it finds room later, reserve that
give notice to the jobs that will have to go
fill what is left with spare jobs
"""

from collections.abc import Iterator

from fairtime.model.errors import describe_failure
from fairtime.model.jobs import Job
from fairtime.model.plan import Plan, PoolPlan
from fairtime.model.snapshot import PoolState, Snapshot
from fairtime.policy import bounds, tuning
from fairtime.policy.draft import Draft
from fairtime.policy.handovers import follow_through, next_try
from fairtime.policy.order import is_debug, place_in_team, spare_order, team_order, urgency
from fairtime.policy.placement import Closed, all_open
from fairtime.policy.preemption import Claim, claim_of
from fairtime.policy.quotas import issue_starts, set_quotas
from fairtime.policy.reasons import explain_stops, explain_waits
from fairtime.policy.search import Opening, find_now, find_reserved, find_soonest, on_free_gpus
from fairtime.policy.stops import drain_sick_hosts, give_notices, stop_stranded_jobs


def plan(snapshot: Snapshot, explain: bool = True) -> Plan:
    """The same snapshot always gives the same plan. Pools do not affect one another, even by failing.

    Without `explain`, the decisions are the same and waiting jobs get no reasons.
    """
    plans = {}
    for name, state in snapshot.pools.items():
        try:
            plans[name] = _plan_pool(snapshot, state, explain)
        except Exception as error:
            plans[name] = PoolPlan(failure=describe_failure(error))
    return plans


def ready(snapshot: Snapshot, pool: str) -> list[Job]:
    """Only the first step of a cycle: the jobs for which the gate opens."""
    draft = Draft(snapshot, snapshot.pools[pool])
    follow_through(draft)
    return draft.plan.ready


def _plan_pool(snapshot: Snapshot, state: PoolState, explain: bool) -> PoolPlan:
    draft = Draft(snapshot, state)
    line, result = _Line(draft), draft.plan
    follow_through(draft)
    if snapshot.paused:
        stop_stranded_jobs(draft)
        line.serve_on_free_gpus()
    else:
        drain_sick_hosts(draft)
        stop_stranded_jobs(draft)
        _keep_reservations(draft)
        line.serve_debug_jobs()
        line.serve_owed_jobs()
        line.serve_the_rest()
        give_notices(draft)
    _start_spare_jobs(draft)
    result.unfinished = draft.tired
    issue_starts(draft)
    set_quotas(draft)
    _record_reservations(draft)
    result.stops += explain_stops(draft)
    if explain:
        result.reasons, result.targets = explain_waits(draft), draft.accounts.targets
    return result


def _keep_reservations(draft: Draft) -> None:
    """One that can no longer be kept is dropped, and its job seeks another from its place in line."""
    reservations = draft.reservations
    for job in sorted(draft.state.reserving.values(), key=lambda job: job.seniority):
        if job.reservation and draft.accounts.can_run(job) and reservations.can_be_kept(job, job.reservation):
            draft.reserve(job, job.reservation)
    for job, reservation in list(reservations.standing.items()):
        if reservation.at <= draft.now and next_try(draft, job) <= draft.now:
            opening = find_now(draft, claim_of(draft, job)) or find_reserved(
                draft, job, reservations.latest(reservation)
            )
            if not opening:
                draft.reserve(job, None)
            elif opening.at <= draft.now:
                draft.start(opening.start(job))


def _record_reservations(draft: Draft) -> None:
    """A start may yet be put off or fail, so a job keeps its reservation until it runs.

    A new one may count on a start that has been put off, so it is left to the next cycle then.
    """
    result = draft.plan
    jobs = [start.job for start in draft.starts.values()] + [back.job for back in result.withdrawals if not back.miss]
    result.reservations = {job.id: job.reservation for job in jobs if job.reservation}
    for job, reservation in draft.reservations.standing.items():
        if reservation is job.reservation or len(result.starts) == len(draft.starts):
            result.reservations[job.id] = reservation
            draft.wake_at(reservation.at)


class _Line:
    """The budgeted jobs that wait."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        accounts, cap = draft.accounts, draft.rules.max_window
        # An urgent job goes ahead of the jobs that it is like, so it has a lane of its own as well.
        self._lanes = {
            team: lanes + [[job] for job in draft.state.due_by(team, draft.now, cap) if accounts.can_run(job)]
            for team, lanes in accounts.lanes.items()
        }
        rank, share = accounts.ledger.rank, draft.tree.pool_share
        self._teams = sorted(self._lanes, key=lambda team: (rank[team], -share[team], team))
        self._may_reserve = True

    def serve_debug_jobs(self) -> None:
        draft, rules = self._draft, self._draft.rules
        for team in self._teams:
            if lanes := [lane for lane in self._lanes[team] if lane[0].window <= rules.debug_window]:
                allowance, used = self._debug_allowance(team)
                for job in self._walk([lane for lane in lanes if is_debug(lane[0], rules)]):
                    # Only the first is rounded in, or teams would stop one another's jobs for a pool's odd GPU.
                    if (used + job.gpus if used else tuning.OWED_PART * job.gpus) <= allowance:
                        if not self._start(claim := claim_of(draft, job, debug=True)) and draft.state.want_notice:
                            self._reserve(claim)  # Notice is given only for a reservation.
                        used += job.gpus if self._served(job) else 0

    def serve_owed_jobs(self) -> None:
        """An urgent job is served here if it would be owed in a teammate's place, before others take that."""
        draft = self._draft
        for team in sorted(self._teams, key=self._shut_out_since):
            for job in self._walk(bounds.may_be_owed(draft, team, self._lanes[team])):
                claim = claim_of(draft, job)
                urgent = claim.slack is not None and draft.is_owed(job, gone=job.gpus)
                if claim.owed or urgent:
                    if not self._start(claim):
                        self._reserve(claim)
                elif job.was_stopped and draft.is_owed(job):  # In its respite it keeps its place in line.
                    self._start(claim)

    def serve_the_rest(self) -> None:
        """A team that has no reservation may reserve a teammate's place for one job."""
        draft = self._draft
        reserved = {job.team for job in draft.reservations.standing}
        for team in self._teams:
            for job in self._walk(bounds.may_get_room_unowed(draft, team, self._lanes[team])):
                claim = Claim(job, slack=urgency(job, draft.rules, draft.now))
                if not self._start(claim) and team not in reserved:
                    self._reserve(claim)
                    if job in draft.reservations.standing:
                        reserved.add(team)

    def serve_on_free_gpus(self) -> None:
        for team in self._teams:
            for job in self._walk(self._lanes[team]):
                _start_on_free_gpus(self._draft, job, all_open)

    def _walk(self, lanes: bounds.Lanes) -> Iterator[Job]:
        draft = self._draft
        for job in team_order(lanes, draft.rules, draft.now, self._served) if lanes and not draft.tired else ():
            if draft.tired:
                return
            if job.id not in draft.starts and next_try(draft, job) <= draft.now:
                yield job

    def _served(self, job: Job) -> bool:
        return job.id in self._draft.starts or job in self._draft.reservations.standing

    def _shut_out_since(self, team: str) -> float:
        """A small pool has room for one reservation at a time, and lighter teams could take that in turn for ever."""
        draft = self._draft
        since = draft.now if draft.accounts.held[team] else min([lane[0].queued_at for lane in self._lanes[team]])
        return since if since + tuning.SHUT_OUT * draft.rules.max_window <= draft.now else draft.now

    def _start(self, claim: Claim) -> bool:
        draft, job = self._draft, claim.job
        if opening := find_now(draft, claim):
            draft.start(opening.start(job))
        return opening is not None

    def _reserve(self, claim: Claim) -> None:
        draft, job = self._draft, claim.job
        if not job.gpus or job.idle_only or job in draft.reservations.standing:
            return
        opening = self._soonest(claim)
        late = claim.slack is not None and not (opening and opening.at <= draft.now + claim.slack)
        if not (late and self._take_a_teammates_place(job, draft.now + (claim.slack or 0))) and opening:
            self._enter(job, opening)

    def _soonest(self, claim: Claim) -> Opening | None:
        """A job that is not owed may reserve only the place of a teammate, and only one within the target."""
        draft, job = self._draft, claim.job
        within = self._horizon(claim)
        if not within or not self._may_reserve or not (claim.debug or draft.is_owed(job, gone=job.gpus)):
            return None
        if not draft.reservations.has_room_for(job):
            self._may_reserve = False  # It is next. Those behind it must not take each place that comes free.
            return None
        opening = find_soonest(draft, claim, draft.reservations.on_host.__contains__, within)
        if not opening or claim.debug:
            return opening
        teammates = [each.job for each in opening.victims if each.job.team == job.team and not each.job.spare]
        return opening if draft.is_owed(job, gone=sum([each.gpus for each in teammates])) else None

    def _horizon(self, claim: Claim) -> float:
        """How far ahead a job may reserve. Reserved hosts are closed to owed jobs, so others do so only if need be."""
        draft, job = self._draft, claim.job
        if not claim.owed and claim.slack is not None:
            return claim.slack
        if claim.owed or draft.is_largest(job):
            return draft.rules.max_window
        others = draft.state.running.values() if claim.debug else draft.state.by_end.get(job.team, ())
        return max([other.notice for other in others], default=0.0) if draft.state.want_notice else 0.0

    def _take_a_teammates_place(self, job: Job, latest: float) -> bool:
        """For a job that would otherwise miss its deadline. The less urgent keep what it does not need."""
        draft, reservations = self._draft, self._draft.reservations
        place = place_in_team(job, draft.rules, draft.now)
        others = {
            other: reservation
            for other, reservation in reservations.standing.items()
            if other.team == job.team and place_in_team(other, draft.rules, draft.now) > place
        }
        if not others:
            return False
        for other in others:
            draft.reserve(other, None)
        may_reserve, self._may_reserve = self._may_reserve, True
        opening = find_now(draft, claim := claim_of(draft, job)) or self._soonest(claim)
        self._may_reserve = may_reserve
        if in_time := opening and opening.at <= latest:
            self._enter(job, opening)
        for other, reservation in others.items():
            if reservations.can_be_kept(other, reservation):
                draft.reserve(other, reservation)
            else:
                draft.displaced[other.id] = job
        return bool(in_time)

    def _enter(self, job: Job, opening: Opening) -> None:
        if opening.at <= self._draft.now:
            self._draft.start(opening.start(job))
        else:
            self._draft.reserve(job, opening.reservation(self._draft.now))

    def _debug_allowance(self, team: str) -> tuple[float, int]:
        """The GPUs of a team's debug jobs that may go first, and those in use. The rest are first only in the team."""
        draft, state = self._draft, self._draft.state
        burst = tuning.DEBUG_OF_POOL * state.capacity if draft.accounts.has_credit(team) else 0
        jobs = [*state.by_end.get(team, ()), *[job for job in state.starting.values() if job.team == team]]
        short = [job for job in jobs if job.window <= draft.rules.debug_window]
        return max(burst, draft.accounts.targets[team]), sum([job.gpus for job in short if is_debug(job, draft.rules)])


def _start_spare_jobs(draft: Draft) -> None:
    widest = max(draft.room.free.values(), default=0)
    lanes = {
        team: fitting
        for team, line in draft.state.spare_lines.items()
        if (fitting := [lane for lane in line.values() if lane[0].widest <= widest])
    }
    teams = {
        team: team_order(lanes[team], draft.rules, draft.now, lambda job: job.id in draft.starts) for team in lanes
    }
    # What a victim leaves over is not free until it has gone: a spare job sent there could be what evicts it.
    turns = [*draft.under_way, *draft.starts.values()]
    changing_hands = {host for start in turns for victim in start.victims for host in victim.gpus_on}
    for job in spare_order(teams, draft.spare_held):
        if draft.tired:
            return
        if next_try(draft, job) <= draft.now:
            _start_on_free_gpus(draft, job, changing_hands.__contains__)


def _start_on_free_gpus(draft: Draft, job: Job, closed: Closed) -> None:
    if opening := on_free_gpus(draft, job, closed):
        draft.start(opening.start(job))
