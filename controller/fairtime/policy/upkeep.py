"""Carries reserved starts over from pass to pass: forward when hosts clear early, elsewhere when one is lost."""

from dataclasses import replace

from fairtime.model.jobs import Job, Reservation
from fairtime.policy.bookings import WORTH_MOVING
from fairtime.policy.floor import Floor
from fairtime.policy.order import place_in_team
from fairtime.policy.owed import is_owed
from fairtime.policy.round import Round
from fairtime.policy.slots import rebooked
from fairtime.policy.urgency import is_debug


def keep_reservations(round_: Round) -> None:
    calendar, now = round_.calendar, round_.now
    booked = [(job.reservation, job) for job in round_.state.booked.values() if job.reservation]
    broken = []
    for reservation, job in sorted(booked, key=lambda pair: (pair[0].made_at, pair[1].id)):
        if round_.capped(job):
            continue
        clear_at = _clear_at(round_, job, reservation)
        if clear_at is None or clear_at > max(reservation.at, now) + calendar.tolerance:
            broken.append((reservation, job))
        elif (
            reservation.at > now
            and _worth_moving(round_, reservation, clear_at)
            and _may_move_up(round_, job, reservation)
        ):
            calendar.enter(job, replace(reservation, at=max(clear_at, now)))
        else:
            calendar.enter(job, reservation)
    for reservation, job in broken:
        if moved := rebooked(round_, job, reservation):
            calendar.enter(job, moved)


def record_reservations(round_: Round) -> None:
    """A pick may yet be put off or fail, so a job keeps its reserved start until it runs."""
    jobs = [start.job for start in round_.picks.values()]
    jobs += [back.job for back in round_.plan.withdrawals if not back.miss]
    round_.plan.reservations = {
        job.id: job.reservation for job in jobs if job.reservation
    } | round_.calendar.reservations


def _worth_moving(round_: Round, reservation: Reservation, to: float) -> bool:
    return to <= round_.now or reservation.at - to >= WORTH_MOVING * round_.rules.max_window


def _may_move_up(round_: Round, job: Job, reservation: Reservation) -> bool:
    """Not onto a teammate of its own size, which would then be owed GPUs in its turn and do the same."""
    tenants = (other for host in reservation.hosts for other in round_.state.tenants[host])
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


def _clear_at(round_: Round, job: Job, reservation: Reservation) -> float | None:
    """When enough windows on the booked hosts have ended. None if a host can no longer take its pods."""
    state, calendar = round_.state, round_.calendar
    for host, group, _ in reservation.placements:
        if host not in state.free or host in calendar.holds or not job.pod_sets[group].may_use(host):
            return None
    floor, gone = Floor(state), set[Job]()
    floor.take(job, reservation.placements)
    for host, group, _ in reservation.placements:
        tenants = sorted(state.tenants[host].keys() - gone, key=calendar.ends, reverse=True)
        while floor.free[host] < 0 or floor.overdrawn(host, job.pod_sets[group]):
            if not tenants:
                return None
            gone.add(other := tenants.pop())
            floor.release(other)
    return max(map(calendar.ends, gone), default=0.0)
