"""Walks the line of waiting budgeted jobs, once for each class of them.

Each job in turn gets the search: it starts if there is room now, and may reserve the room that there will be later.
`users` and `order` say who is ahead of whom within a class.
"""

import math
from collections.abc import Callable, Iterator
from itertools import chain

from fairtime.model.jobs import Job
from fairtime.policy import bounds, tuning
from fairtime.policy.clearing import Opening
from fairtime.policy.domains import has_its_preference, preferred_level
from fairtime.policy.draft import Draft
from fairtime.policy.handovers import next_try
from fairtime.policy.order import is_debug, own_place, same_user, urgency
from fairtime.policy.placement import all_open, could_have_its_preference
from fairtime.policy.preemption import Claim, claim_of
from fairtime.policy.search import find_now, find_soonest, on_free_gpus
from fairtime.policy.users import Lanes


class Line:
    """The budgeted jobs that wait."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        accounts, cap = draft.accounts, draft.rules.max_window
        # An urgent job goes ahead of the jobs that it is like, so it has a lane of its own as well.
        self._lanes = {
            team: lanes + [[job] for job in draft.state.due_near(team, draft.now, cap) if accounts.can_run(job)]
            for team, lanes in accounts.lanes.items()
        }
        rank, share = accounts.ledger.rank, draft.tree.pool_share
        self._teams = sorted(self._lanes, key=lambda team: (rank[team], -share[team], team))
        self._may_reserve = True

    def keep_room_for_restarts(self) -> None:
        """For jobs that are about to be back in line: the room that there is now, or else a reserved start."""
        draft = self._draft
        for job in (job for job in draft.state.returning if draft.accounts.is_team(job.team)):
            if opening := find_now(draft, claim := claim_of(draft, job)):
                draft.keep_room(job, opening.placements)
            elif not draft.snapshot.paused and (opening := self._soonest(claim)):
                draft.stand_ins.add(job)
                draft.reserve(job, opening.reservation(draft.now))

    def serve_guaranteed_jobs(self) -> None:
        draft = self._draft
        for job in self._guaranteed():
            if not self._start(claim := claim_of(draft, job)) and (opening := self._on_reserved_hosts(claim)):
                for other in [draft.reservations.on_host.get(each.host) for each in opening.placements]:
                    if other and not draft.reservations.is_guaranteed(other):
                        draft.reserve(other, None)
                self._enter(job, opening)

    def serve_holders(self) -> None:
        """Within a dated reservation, its team's jobs need not be owed."""
        draft = self._draft
        for allotment in draft.dated.in_force():
            for job in self._walk(self._lanes.get(allotment.reservation.holder or "", [])):
                opening = find_now(draft, claim := Claim(job, inside=allotment, compromise=True))
                if not opening and draft.state.want_notice and job.gpus and not (job.idle_only or self._served(job)):
                    within = min(draft.tree.longest_window, allotment.reservation.end - draft.now)
                    opening = find_soonest(draft, claim, draft.reservations.on_host.__contains__, within)
                if opening:  # Notice is given only for a reserved start.
                    self._enter(job, opening)

    def serve_interrupted_jobs(self) -> None:
        """A host has failed them, and they come back before others can take the rest of their GPUs."""
        for job in self._those(lambda job: bool(job.last_hosts)):
            if not self._start(claim := claim_of(self._draft, job)):
                self._reserve(claim)

    def serve_debug_jobs(self) -> None:
        draft, rules = self._draft, self._draft.rules
        for team in self._teams:
            if lanes := [lane for lane in self._lanes[team] if lane[0].window <= rules.debug_window]:
                allowance, used = self._debug_allowance(team)
                debugging = self._walk([lane for lane in lanes if is_debug(lane[0], rules)])
                for job in filter(draft.users.may_debug, debugging):
                    # Only the first is rounded in, or teams would stop one another's jobs for a pool's odd GPU.
                    if (used + job.gpus if used else tuning.OWED_PART * job.gpus) <= allowance:
                        if not self._start(claim := claim_of(draft, job, debug=True)) and draft.state.want_notice:
                            self._reserve(claim)  # Notice is given only for a reservation.
                        used += job.gpus if self._served(job) else 0

    def serve_owed_jobs(self) -> None:
        """A job that is urgent, or has its user's turn, is served here if it would be owed in a teammate's place."""
        draft = self._draft
        for team in sorted(self._teams, key=self._shut_out_since):
            for job in self._walk(bounds.may_be_owed(draft, team, self._lanes[team])):
                claim = claim_of(draft, job)
                if claim.owed or ((claim.users_turn or claim.slack is not None) and self._owed_in_place(claim)):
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
                claim = Claim(job, slack=urgency(job, draft.rules, draft.now), users_turn=draft.users.has_turn(job))
                if not self._start(claim) and team not in reserved:
                    self._reserve(claim)
                    if job in draft.reservations.standing:
                        reserved.add(team)

    def serve_on_free_gpus(self) -> None:
        for job in chain(self._guaranteed(), self._those(lambda job: True)):
            if opening := on_free_gpus(self._draft, job, all_open):
                self._draft.start(opening.start(job))

    def _guaranteed(self) -> Iterator[Job]:
        marked = self._those(lambda job: job.guaranteed) if self._draft.tree.guarantees else ()
        return filter(self._draft.guarantees.would_cover, marked)

    def _on_reserved_hosts(self, claim: Claim) -> Opening | None:
        """For a guaranteed job: those of reserved starts if that is sooner, and of dated reservations if much sooner.

        A replica that is to get another off hosts that are due for maintenance is no use on more of them.
        """
        draft, job, cap = self._draft, claim.job, self._draft.rules.max_window
        standing, best = draft.reservations.standing.get(job), None
        tries = [(claim, 0.0), (claim._replace(overrides=True), 0.0)]
        if draft.dated.allotments and job.replaces not in draft.dated.moving:
            tries.append((claim._replace(overrides=True, intrudes=True), tuning.INTRUDE_AFTER * cap))
        for each, gain in tries:
            if standing or job.idle_only:
                opening = find_now(draft, each)
            else:
                opening = find_soonest(draft, each, draft.reservations.on_host.__contains__, draft.tree.longest_window)
            so_far = best or standing
            if opening and (not so_far or opening.at + gain < so_far.at):
                best = opening
        return best

    def _those(self, chosen: Callable[[Job], bool]) -> Iterator[Job]:
        for team in self._teams:
            if lanes := [lane for lane in self._lanes[team] if chosen(lane[0])]:
                yield from self._walk(lanes)

    def _walk(self, lanes: Lanes) -> Iterator[Job]:
        draft = self._draft
        for job in draft.users.in_order(lanes, self._served) if lanes and not draft.tired else ():
            if draft.tired:
                return
            if job.id in draft.starts or job in draft.awaiting:
                continue
            if next_try(draft, job) <= draft.now and draft.may_start(job):
                yield job

    def _served(self, job: Job) -> bool:
        return job.id in self._draft.starts or job in self._draft.reservations.standing

    def _owed_in_place(self, claim: Claim) -> bool:
        """Of a teammate of its size. With its user's turn, of all other users' jobs: the most it could hope for."""
        job, accounts = claim.job, self._draft.accounts
        if not claim.users_turn:
            return self._draft.is_owed(job, gone=job.gpus)
        others = accounts.held[job.team] + accounts.promised[job.team] - self._draft.users.holding(job)
        return self._draft.is_owed(job, gone=max(job.gpus, others))

    def _shut_out_since(self, team: str) -> float:
        """A small pool has room for one reservation at a time, and lighter teams could take that in turn for ever."""
        draft = self._draft
        since = draft.now if draft.accounts.held[team] else min([lane[0].queued_at for lane in self._lanes[team]])
        return since if since + tuning.SHUT_OUT * draft.rules.max_window <= draft.now else draft.now

    def _start(self, claim: Claim) -> bool:
        draft, job = self._draft, claim.job
        opening = find_now(draft, claim)
        if not opening and preferred_level(job) and (split := find_now(draft, claim._replace(compromise=True))):
            opening = None if self._holds_out(claim) else split
        if opening:
            draft.start(opening.start(job))
        return opening is not None

    def _holds_out(self, claim: Claim) -> bool:
        """For a job that could start now without the domain that it prefers.

        One that can reserve waits only for a start that is sure. Any other hopes, for its first hours in line.
        """
        draft, job = self._draft, claim.job
        latest, hopes_until = (self._latest_with_preference(claim, at) for at in (draft.now, job.queued_at))
        if job not in draft.reservations.standing and (opening := self._soonest(claim)) and opening.at <= latest:
            draft.reserve(job, opening.reservation(draft.now))
        reservation = draft.reservations.standing.get(job)
        if reservation:
            if reservation.at <= latest and has_its_preference(draft.state, job, reservation.placements):
                draft.holding_out[job.id] = reservation.at
        elif (
            draft.now < hopes_until
            and not (claim.owed and self._may_reserve)
            and could_have_its_preference(draft.state, job)
        ):
            draft.holding_out[job.id] = hopes_until
            draft.wake_at(hopes_until)
        return job.id in draft.holding_out

    def _latest_with_preference(self, claim: Claim, without: float) -> float:
        """For a job that could start at that time without its preference."""
        latest = without + min(tuning.PREFERENCE_WAIT * claim.job.window, self._draft.rules.max_window)
        return latest if claim.slack is None else min(latest, self._draft.now + claim.slack)

    def _reserve(self, claim: Claim) -> None:
        draft, job = self._draft, claim.job
        if not job.gpus or job.idle_only or job in draft.reservations.standing:
            return
        opening = self._soonest(claim)
        split = self._soonest(claim._replace(compromise=True)) if preferred_level(job) else None
        if split and not (opening and opening.at <= self._latest_with_preference(claim, split.at)):
            opening = split
        at = opening.at if opening else math.inf
        if claim.users_turn and self._take_their_place(
            job, self._over_their_targets(job), at - draft.reservations.handover
        ):
            return
        latest = math.inf if claim.slack is None else draft.now + claim.slack
        if not (at > latest and self._take_their_place(job, self._less_urgent(job), latest)) and opening:
            self._enter(job, opening)

    def _soonest(self, claim: Claim) -> Opening | None:
        """A job that is not owed may reserve only the place of a teammate, and only one within the target."""
        draft, job = self._draft, claim.job
        within = self._horizon(claim)
        if not within or not self._may_reserve or not (claim.debug or self._owed_in_place(claim)):
            return None
        if not draft.reservations.has_room_for(job):
            self._may_reserve = False  # It is next. Those behind it must not take each place that comes free.
            return None
        opening = find_soonest(draft, claim, draft.reservations.on_host.__contains__, within)
        if opening and (own := draft.dated.coming_for(job)) and own[0] <= opening.at:
            return None  # Its team's dated reservation starts it as soon.
        if not opening or claim.debug:
            return opening
        return self._within_target(claim, opening)

    def _within_target(self, claim: Claim, opening: Opening) -> Opening | None:
        """If the job is owed once its teammates have made way.

        With its user's turn, other users' jobs count too from the end of their windows: other teams can stop those.
        """
        draft, job = self._draft, claim.job
        victims = [each.job for each in opening.victims]
        gone = sum([each.gpus for each in victims if each.team == job.team and not each.spare])
        teammates = draft.state.by_end.get(job.team, ()) if claim.users_turn else ()
        others = (each for each in teammates if each.user != job.user and each not in victims)
        while not draft.is_owed(job, gone):
            if not (other := next(others, None)):
                return None
            if other.id not in draft.reservations.named and other.id not in draft.leaving and not other.guaranteed:
                gone, opening = gone + other.gpus, opening._replace(at=max(opening.at, other.stoppable_at(draft.now)))
        return opening

    def _horizon(self, claim: Claim) -> float:
        """How far ahead a job may reserve. Reserved hosts are closed to owed jobs, so others do so only if need be."""
        draft, job = self._draft, claim.job
        if claim.users_turn and not draft.users.has_reserved(job):
            return draft.tree.longest_window
        if not claim.owed and claim.slack is not None:
            return claim.slack
        if claim.owed or draft.is_largest(job):
            return draft.tree.longest_window
        others = draft.state.running.values() if claim.debug else draft.state.by_end.get(job.team, ())
        return max([other.notice for other in others], default=0.0) if draft.state.want_notice else 0.0

    def _less_urgent(self, job: Job) -> list[Job]:
        """Those of its user's jobs that have reserved starts."""
        rules, now = self._draft.rules, self._draft.now
        own = (each for each in self._draft.reservations.standing if same_user(each, job))
        return [each for each in own if own_place(each, rules, now) > own_place(job, rules, now)]

    def _over_their_targets(self, job: Job) -> list[Job]:
        """Other users' jobs with reserved starts, by which those could keep the team's GPUs among their own."""
        draft, users = self._draft, self._draft.users
        if users.has_reserved(job):
            return []
        teammates = (each for each in draft.reservations.standing if each.team == job.team)
        return [each for each in teammates if users.holds_too_much(each, job) and each not in draft.guarantees]

    def _take_their_place(self, job: Job, reserved: list[Job], latest: float) -> bool:
        """If that starts it by then. They keep what it does not need."""
        draft, reservations = self._draft, self._draft.reservations
        if not (others := {other: reservations.standing[other] for other in reserved}):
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
