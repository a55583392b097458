"""Tells jobs ahead of time when they will stop: on a sick host, and before a reserved start if they asked to be."""

import math

from fairtime.model.jobs import Job, Reservation
from fairtime.model.plan import Notice
from fairtime.model.reasons import Code, Reason
from fairtime.model.wording import format_time
from fairtime.policy.room import as_booked
from fairtime.policy.round import Round
from fairtime.policy.turns import Claim
from fairtime.policy.victims import anyone, make_room

_DELIVERY = 1.0
"""For the notice to reach the job's pods."""


def give_notices(round_: Round) -> None:
    """A notice that is not given again is withdrawn."""
    if round_.state.want_notice:
        for hold in {hold.job.id: hold for hold in round_.calendar.holds.values()}.values():
            _before_reserved_start(round_, hold.job, round_.calendar.reservations[hold.job.id])
    for start in (*round_.picks.values(), *round_.awaiting_notice):  # A pick may yet be put off.
        for job in start.victims:
            if job.stop_at or job.notice:
                _tell(round_, job, job.stop_at or _earliest(round_, job), _has_its_turn(start.job))
    for host in sorted(round_.state.draining):
        for job in round_.running_on([host]):
            at = job.stop_at or math.ceil(max(job.protected_until, _earliest(round_, job)))
            _tell(round_, job, at, f"host {host} is being emptied for repair")


def _before_reserved_start(round_: Round, waiter: Job, reservation: Reservation) -> None:
    now = round_.now
    by = max(now, reservation.at) + round_.calendar.tolerance
    tenants = [job for job in round_.running_on(reservation.hosts) if job.stoppable_at(now) <= by]
    if not any(job.notice for job in tenants):
        return
    price = Claim(waiter, round_, by).price
    start = make_room(round_.floor, as_booked(waiter, reservation), tenants, anyone, price, frozenset())
    for job in start.victims if start else ():
        if job.stop_at or (job.notice and now >= max(job.protected_until, reservation.at - job.notice)):
            _tell(round_, job, job.stop_at or _earliest(round_, job), _has_its_turn(waiter))


def _has_its_turn(waiter: Job) -> str:
    return f"{waiter.name} of team {waiter.team} has its turn"


def _earliest(round_: Round, job: Job) -> float:
    return math.ceil(round_.now + job.notice + _DELIVERY) if job.notice else round_.now


def _tell(round_: Round, job: Job, at: float, why: str) -> None:
    reason = Reason(Code.NOTICE_GIVEN, f"It will be stopped at {format_time(at)}, because {why}.")
    round_.plan.notices.setdefault(job.id, Notice(at, reason))
