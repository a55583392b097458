"""Stops that make way for nobody, and the notice that comes before a stop.

A sick host is emptied as each window on it ends, and a dated reservation's hosts just before it begins. A guaranteed
job leaves a host only once it has somewhere to go. A job that cannot use its GPUs gives them back at once. A budget
that has used up its month loses the jobs that are past their windows, and no spare job keeps a rented host. A job that
asked for notice is told the time of its stop, and a notice that a cycle does not give again is withdrawn.
"""

import math

from fairtime.model.durations import HOUR
from fairtime.model.jobs import Job, Replacement
from fairtime.model.plan import Notice, Stop
from fairtime.model.reasons import Code, Reason
from fairtime.model.snapshot import Host
from fairtime.model.tree import DatedReservation
from fairtime.model.wording import format_time
from fairtime.policy import tuning
from fairtime.policy.draft import Draft
from fairtime.policy.preemption import Claim, drained_since
from fairtime.policy.search import find_now, find_reserved, find_soonest


def drain_sick_hosts(draft: Draft) -> None:
    """A gang leaves whole. Its GPUs on healthy hosts are handed on once it has gone."""
    for host in (draft.state.hosts[name] for name in sorted(draft.state.draining)):
        for job in sorted(draft.running_on([host.name]), key=lambda job: job.id):
            if host.dead:
                _stop(draft, job, _leaves(job, host, draft.now))
            elif job not in draft.guarantees and job.protected_until < host.back_at:
                limit = host.draining_since + tuning.DISRUPTION_LIMIT * draft.rules.max_window
                _send_off(draft, job, _leaves(job, host, draft.now), _being_emptied(host.name), limit)


def clear_reserved_hosts(draft: Draft) -> None:
    """Those of dated reservations."""
    for at in draft.dated.times:
        draft.wake_at(at)
    for job, reservation in draft.dated.leavers:
        if job.id in draft.leaving or job in draft.guarantees or job.protected_until >= reservation.end:
            continue
        if draft.now < (due := draft.dated.sent_off_at(job, reservation)):
            draft.wake_at(due)
            continue
        limit = reservation.start - draft.dated.lead(job) + tuning.DISRUPTION_LIMIT * draft.rules.max_window
        why = _is_due(reservation)
        _send_off(draft, job, Reason(Code.RESERVATION_BEGINS, f"{_turn_is_over(job)}, and {why}."), why, limit)


def move_guaranteed_jobs(draft: Draft) -> None:
    """Off sick hosts, and ahead of time off those that are due for maintenance."""
    limit, hosts = tuning.GUARANTEED_DRAIN * draft.tree.longest_window, draft.state.hosts
    moves = [
        (job, hosts[host].draining_since + limit, Code.HOST_SICK, _being_emptied(host))
        for host in sorted(draft.state.draining)
        for job in draft.running_on([host])
    ]
    for job, reservation in draft.dated.leavers:
        draft.wake_at(reservation.start - limit)
        if draft.dated.moving.get(job.id) is reservation:
            moves.append((job, reservation.start + limit, Code.RESERVATION_BEGINS, _is_due(reservation)))
    seen = set()
    for job, latest, code, why in sorted(moves, key=lambda move: move[1]):
        if job in draft.guarantees and job.id not in draft.leaving and job not in seen:
            seen.add(job)
            _move(draft, job, latest, code, why)


def _move(draft: Draft, job: Job, latest: float, code: Code, why: str) -> None:
    if job.replacement is Replacement.IMPOSSIBLE:
        safe, outlook = _keep_room_for(draft, job), "There is room for it elsewhere"
    else:
        safe, outlook = job.replacement is Replacement.READY, "Its replacement is ready"
        draft.plan.replacing.add(job.id)
    if not safe and draft.now < latest - job.notice:
        draft.wake_at(latest - job.notice)
        return
    reason = Reason(code, f"{outlook if safe else 'It has waited as long as it may for other GPUs'}, and {why}.")
    if job.replacement is Replacement.READY and not job.notice and not draft.would_disrupt(job):
        _stop(draft, job, reason)  # It loses nothing, whatever is left of its window.
    else:
        _send_off(draft, job, reason, why, latest)


def _keep_room_for(draft: Draft, job: Job) -> bool:
    """For its restart, which is not before its window ends. Returns whether the room can be had by then."""
    stand_in, cap, needed = job.restarting(), draft.tree.longest_window, max(draft.now, job.protected_until)
    claim = Claim(stand_in, True, since=drained_since(draft, stand_in), guaranteed=True, compromise=True)
    draft.release([job])
    opening = find_now(draft, claim) if needed <= draft.now else None
    opening = opening or find_soonest(draft, claim, draft.reservations.on_host.__contains__, cap)
    draft.keep([job])
    if not opening:
        return False
    if (at := max(opening.at, needed)) <= draft.now:
        draft.keep_room(stand_in, opening.placements)
    else:
        draft.stand_ins.add(stand_in)
        draft.reserve(stand_in, opening._replace(at=at).reservation(draft.now))
        draft.wake_at(at)
    return opening.at <= needed


def stop_stranded_jobs(draft: Draft) -> None:
    for job in draft.state.stranded.values():
        if job.stranded and job.id not in draft.leaving:
            _stop(draft, job, job.stranded)


def enforce_monthly_limits(draft: Draft) -> None:
    allowance, state = draft.allowance, draft.state
    for budget, left in allowance.left.items() if allowance.known else ():
        over = (job for team in draft.tree.team_names_under[budget] for job in state.past_window(team, draft.now))
        if not (jobs := [job for job in over if job.gpus and job.id not in draft.leaving]):
            continue
        if left > 0:
            draft.wake_at(draft.now + left / state.pool.cards(sum([job.gpus for job in jobs])))
            continue
        hours = draft.tree.monthly_limits[budget] / HOUR
        why = f"{budget} has used or committed its {hours:,.15g} GPU-hours of pool {state.pool.name} for this month"
        for job in jobs:
            _send_off(draft, job, Reason(Code.MONTHLY_LIMIT_REACHED, f"{_turn_is_over(job)}, and {why}."), why, 0)


def release_hosts(draft: Draft, unneeded: set[str]) -> None:
    for host in sorted(unneeded):
        why = f"no budgeted job needs host {host}, which the autoscaler may now remove"
        for job in draft.running_on([host]):
            _send_off(draft, job, Reason(Code.HOST_RELEASED, f"{_turn_is_over(job)}, and {why}."), why, 0)


def give_notices(draft: Draft) -> None:
    reservations = draft.reservations
    for waiter, reservation in reservations.standing.items() if draft.state.want_notice else ():
        opening = find_reserved(draft, waiter, reservations.latest(reservation))
        victims = [victim.job for victim in opening.victims] if opening else reservations.victims_of(waiter)
        for job in [each for each in victims if each.notice]:
            if job.stop_at or draft.now >= (due := max(job.protected_until, reservation.at - job.notice)):
                _tell(draft, job, _has_its_turn(waiter))
            else:
                draft.wake_at(due)
    for start in draft.starts.values():  # A start may yet be put off.
        for job in (victim for victim in start.victims if victim.stop_at):
            _tell(draft, job, _has_its_turn(start.job))


def _send_off(draft: Draft, job: Job, reason: Reason, why: str, limit: float) -> None:
    """Once its window and its notice are over. A PodDisruptionBudget can keep it until `limit`."""
    if job.stoppable_at(draft.now) > draft.now:
        _tell(draft, job, why)
    elif draft.now < limit and draft.would_disrupt(job):
        if job.stop_at:
            _tell(draft, job, why)
        draft.wake_at(limit)
    else:
        _stop(draft, job, reason)


def _stop(draft: Draft, job: Job, reason: Reason) -> None:
    draft.plan.stops.append(Stop(job, None, reason))
    draft.leaving.add(job.id)


def _leaves(job: Job, host: Host, now: float) -> Reason:
    end = format_time(job.protected_until)
    if host.lost:
        return Reason(Code.HOST_LOST, f"Its host {host.name} has left the cluster.")
    if job.protected_until > now:
        return Reason(
            Code.DRAINED_NOW, f"It was protected until {end}, but an operator emptied host {host.name} at once."
        )
    return Reason(Code.HOST_SICK, f"{_turn_is_over(job)}, and {_being_emptied(host.name)}.")


def _turn_is_over(job: Job) -> str:
    return "It is a spare job" if job.spare else f"Its window ended at {format_time(job.protected_until)}"


def _being_emptied(host: str) -> str:
    return f"host {host} is being emptied for repair"


def _is_due(reservation: DatedReservation) -> str:
    return f"its GPUs are {reserved_for(reservation)}"


def reserved_for(reservation: DatedReservation) -> str:
    purpose = f"team {reservation.holder}" if reservation.holder else "maintenance"
    return f"reserved for {purpose} ({reservation.name}) from {format_time(reservation.start)}"


def _has_its_turn(waiter: Job) -> str:
    return f"{waiter.name} of team {waiter.team} has its turn"


def _tell(draft: Draft, job: Job, why: str) -> None:
    earliest = draft.now + job.notice + tuning.NOTICE_DELIVERY if job.notice else draft.now
    at = job.stop_at or math.ceil(max(job.protected_until, earliest))
    reason = Reason(Code.NOTICE_GIVEN, f"It will be stopped at {format_time(at)}, because {why}.")
    draft.plan.notices.setdefault(job.id, Notice(at, reason))
    draft.wake_at(at)
