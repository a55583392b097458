"""Finds the hosts and the time for a reserved start."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from fairtime.model.jobs import Job, Reservation
from fairtime.policy.owed import claim_within_cap
from fairtime.policy.round import Round
from fairtime.policy.victims import Allowed, Cost, anyone, make_room


def everyone(round_: Round) -> list[Job]:
    """Also those with no GPUs, whose CPU or memory may be in the way."""
    return [job for job in round_.state.running.values() if job.id not in round_.leaving]


def due_from(round_: Round, jobs: list[Job], earliest: float) -> dict[Job, float]:
    return {job: max(earliest, job.stoppable_at(round_.now)) for job in jobs}


def soonest(
    round_: Round, job: Job, due: Mapping[Job, float], allowed: Allowed, taken: Iterable[str]
) -> Reservation | None:
    """The earliest time at which hosts can be cleared for the job, and the cheapest hosts that can be by then."""

    def lateness(jobs: Sequence[Job]) -> Cost:
        return (max([round_.now, *[due[other] for other in jobs]]),)

    round_.effort.search(2 * len(due))
    avoid, price = frozenset(taken), claim_within_cap(round_, job).price
    if not (first := make_room(round_.floor, job, due, allowed, lateness, avoid)):
        return None
    (at,) = lateness(first.victims)
    cheapest = make_room(round_.floor, job, [other for other in due if due[other] <= at], allowed, price, avoid)
    return Reservation(round_.now, at, (cheapest or first).placements)


def rebooked(round_: Round, job: Job, old: Reservation) -> Reservation | None:
    """On hosts that nobody has booked, by the promised time if that can be kept, at anyone's cost."""
    reservation = soonest(round_, job, due_from(round_, everyone(round_), old.at), anyone, round_.calendar.holds)
    return reservation and replace(reservation, made_at=old.made_at)


def trade_for(round_: Round, job: Job, wanted: Reservation) -> bool:
    """Frees the wanted hosts of other reservations, if each of those can keep its time elsewhere."""
    calendar = round_.calendar
    holders = dict.fromkeys(calendar.holds[host].job for host in wanted.hosts if host in calendar.holds)
    before = {holder: calendar.reservations[holder.id] for holder in holders}
    for holder in holders:
        calendar.strike(holder)
    calendar.enter(job, wanted)
    for holder, old in before.items():
        if not (new := rebooked(round_, holder, old)) or new.at > old.at:
            break
        calendar.enter(holder, replace(new, at=old.at))
    done = all(holder.id in calendar.reservations for holder in holders)
    calendar.strike(job)
    for holder in () if done else holders:
        calendar.strike(holder)
    for holder, old in () if done else before.items():
        calendar.enter(holder, old)
    return done
