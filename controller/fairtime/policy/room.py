"""Finds room for one budgeted job, at the least cost to others."""

from collections.abc import Iterator
from dataclasses import replace

from fairtime.model.jobs import Job, Reservation
from fairtime.model.plan import Start
from fairtime.policy.round import Round
from fairtime.policy.turns import Claim
from fairtime.policy.victims import anyone, make_room


def find_room(round_: Round, job: Job) -> Start | None:
    """Idle GPUs if there are enough, else those of spare jobs, else those of jobs whose turn is over."""
    if start := on_idle_gpus(round_, job):
        return start
    claim = Claim(job, round_, round_.now)
    for avoid in hosts_to_avoid(job, round_.calendar.closed_to(job)) if job.gpus else ():
        if start := _over_spare_jobs(round_, job, claim, avoid) or _by_turn(round_, job, claim, avoid):
            return start
    return None


def on_idle_gpus(round_: Round, job: Job) -> Start | None:
    for avoid in hosts_to_avoid(job, round_.calendar.closed_to(job)) if job.gpus <= round_.idle else ():
        if placements := round_.place(job, avoid):
            return Start(job, placements)
    return None


def cut_in(round_: Round, job: Job) -> Start | None:
    """A debug job may stop anyone's job that is past its window, but no gang: that would idle other hosts."""
    if (search := (cut_in, job.pod_sets, round_.calendar.closed_to(job))) in round_.no_room:
        return None
    round_.no_room.add(search)
    victims = [other for other in round_.stoppable(round_.state.by_end, round_.now) if len(other.gpus_on) == 1]
    return _over(round_, job, victims + round_.spare_jobs())


def take_booked_hosts(round_: Round, job: Job) -> Start | None:
    """At its reserved time a job may stop whoever is past their window on its hosts."""
    reservation = round_.calendar.reservations[job.id]
    victims = [other for other in round_.running_on(reservation.hosts) if other.stoppable_at(round_.now) <= round_.now]
    start = _over(round_, job, victims) or _over(round_, as_booked(job, reservation), victims)
    return start and replace(start, job=job)


def as_booked(job: Job, reservation: Reservation) -> Job:
    """With each kind of its pods kept to the hosts booked for that kind. A greedy search can miss that arrangement."""
    groups = (
        group._replace(
            hosts=frozenset(placement.host for placement in reservation.placements if placement.pod_set == index)
        )
        for index, group in enumerate(job.pod_sets)
    )
    return replace(job, pod_sets=tuple(groups))


def hosts_to_avoid(job: Job, always: frozenset[str]) -> Iterator[frozenset[str]]:
    """Hosts where a turn of the job has failed are the last resort."""
    if job.miss:
        yield always | job.miss.hosts
    yield always


def _over(round_: Round, job: Job, victims: list[Job]) -> Start | None:
    round_.effort.search(len(victims))
    price = Claim(job, round_, round_.now).price
    return make_room(round_.floor, job, victims, anyone, price, round_.calendar.closed_to(job))


def _over_spare_jobs(round_: Round, job: Job, claim: Claim, avoid: frozenset[str]) -> Start | None:
    search = job.pod_sets, avoid
    if not round_.spare_gpus or job.gpus > round_.idle + round_.spare_gpus or search in round_.no_room:
        return None
    round_.no_room.add(search)
    round_.effort.search(len(round_.state.spare))
    return make_room(round_.floor, job, round_.spare_jobs(), anyone, claim.price, avoid)


def _by_turn(round_: Round, job: Job, claim: Claim, avoid: frozenset[str]) -> Start | None:
    search = job.pod_sets, avoid, claim.kind
    if search in round_.no_room or not (others := claim.candidates()):
        return None
    round_.no_room.add(search)
    round_.effort.search(len(round_.state.spare) + len(others))
    return make_room(round_.floor, job, round_.spare_jobs() + others, claim.allows, claim.price, avoid)
