"""Carries reserved starts over from pass to pass: forward when hosts clear early, elsewhere when one is lost."""

from dataclasses import replace

from fairtime.model.jobs import Booking, Job
from fairtime.policy.bookings import WORTH_MOVING
from fairtime.policy.floor import Floor
from fairtime.policy.order import place_in_team
from fairtime.policy.owed import is_owed
from fairtime.policy.round import Round
from fairtime.policy.slots import rebooked
from fairtime.policy.urgency import is_debug


def keep_bookings(round_: Round) -> None:
    calendar, now = round_.calendar, round_.now
    booked = [(job.booking, job) for job in round_.state.booked.values() if job.booking]
    broken = []
    for booking, job in sorted(booked, key=lambda pair: (pair[0].made_at, pair[1].id)):
        if round_.capped(job):
            continue
        clear_at = _clear_at(round_, job, booking)
        if clear_at is None or clear_at > max(booking.at, now) + calendar.tolerance:
            broken.append((booking, job))
        elif booking.at > now and _worth_moving(round_, booking, clear_at) and _may_move_up(round_, job, booking):
            calendar.enter(job, replace(booking, at=max(clear_at, now)))
        else:
            calendar.enter(job, booking)
    for booking, job in broken:
        if moved := rebooked(round_, job, booking):
            calendar.enter(job, moved)


def record_bookings(round_: Round) -> None:
    """A pick may yet be put off or fail, so a job keeps its reserved start until it runs."""
    jobs = [start.job for start in round_.picks.values()]
    jobs += [back.job for back in round_.plan.withdrawals if not back.miss]
    round_.plan.bookings = {job.id: job.booking for job in jobs if job.booking} | round_.calendar.bookings


def _worth_moving(round_: Round, booking: Booking, to: float) -> bool:
    return to <= round_.now or booking.at - to >= WORTH_MOVING * round_.rules.max_window


def _may_move_up(round_: Round, job: Job, booking: Booking) -> bool:
    """Not onto a teammate of its own size, which would then be owed GPUs in its turn and do the same."""
    tenants = (other for host in booking.hosts for other in round_.state.tenants[host])
    swap = any(other.team == job.team and other.gpus >= job.gpus and not other.spare for other in tenants)
    return not swap and is_owed(round_, job) and not _would_overtake(round_, job)


def _would_overtake(round_: Round, job: Job) -> bool:
    """Hosts that clear early are first for debug jobs and more urgent teammates, if those are done in time."""
    rules, now = round_.rules, round_.now
    urgency = place_in_team(job, rules, now)[:2]
    return any(
        (is_debug(other, rules) or (team == job.team and place_in_team(other, rules, now)[:2] < urgency))
        and other is not job
        and other.gpus <= job.gpus
        for team, line in round_.state.lines.items()
        for other in (lane[0] for lane in line.values())
    )


def _clear_at(round_: Round, job: Job, booking: Booking) -> float | None:
    """When enough windows on the booked hosts have ended. None if a host can no longer take its pods."""
    state, calendar = round_.state, round_.calendar
    for host, group, _ in booking.spots:
        if host not in state.free or host in calendar.holds or not job.groups[group].may_use(host):
            return None
    floor, gone = Floor(state), set[Job]()
    floor.take(job, booking.spots)
    for host, group, _ in booking.spots:
        tenants = sorted(state.tenants[host].keys() - gone, key=calendar.ends, reverse=True)
        while floor.free[host] < 0 or floor.overdrawn(host, job.groups[group]):
            if not tenants:
                return None
            gone.add(other := tenants.pop())
            floor.release(other)
    return max(map(calendar.ends, gone), default=0.0)
