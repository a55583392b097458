"""The one search for room: it gives a waiting job hosts, victims and a time.

If the time is now the job starts, and if it is later that is its reservation. Notices and the times in reasons come
from the same search, so all four agree. This module says where to look and among whom. `clearing` does the looking.
"""

from collections import Counter
from collections.abc import Container, Iterator
from functools import partial
from itertools import chain

from fairtime.model.jobs import Job
from fairtime.model.plan import Allotment, Rule
from fairtime.policy import bounds
from fairtime.policy.clearing import Clearing, Opening, Right
from fairtime.policy.domains import neighbourhoods
from fairtime.policy.draft import Draft, Suspects
from fairtime.policy.placement import Closed, FreeRoom, all_open
from fairtime.policy.preemption import Claim, may_stop
from fairtime.policy.reservations import as_reserved


def on_free_gpus(draft: Draft, job: Job, closed: Closed) -> Opening | None:
    return _on_free_gpus(draft, claim := Claim(job, compromise=True), _room_for(draft, claim, draft.now), closed)


def find_now(draft: Draft, claim: Claim) -> Opening | None:
    """Free GPUs if there are enough, else those of spare jobs, else those of jobs whose turn is over.

    A job with no GPUs stops nobody: Kueue preempts across queues only for a resource that is being borrowed.
    """
    job, now = claim.job, draft.now
    closed = _unless_overridden(draft, claim, draft.reservations.closed_to(job))
    if not job.gpus or job.idle_only:
        return _on_free_gpus(draft, claim, _room_for(draft, claim, now), closed)
    found = bounds.suspects(draft, claim, now)
    if not bounds.within_reach(draft, claim, found, closed) or bounds.failed_before(draft, claim, found):
        return None
    room, right = _room_for(draft, claim, now), _by_table(draft, claim)
    spare, everyone = [other for other in found.jobs if other.spare], list(found.jobs)

    def among(suspects: list[Job], shut: Closed) -> Opening | None:
        return Clearing(draft, claim, right, room, now, shut).run(suspects) if suspects else None

    for hosts, suspects in _home_ground(draft, claim, found) if claim.guaranteed or job.last_hosts else ():
        shut = _or_outside(closed, hosts)
        if hosts and (opening := _on_free_gpus(draft, claim, room, shut) or among(suspects, shut)):
            return opening
    if opening := _on_free_gpus(draft, claim, room, closed):
        return opening
    if spare and (broken := _broken_racks(draft)) and (opening := among(spare, _or_outside(closed, broken))):
        return opening
    for shut in (_or_failed(closed, job), closed) if job.miss else (closed,):
        if opening := among(spare, shut) or (among(everyone, shut) if len(spare) < len(everyone) else None):
            return opening
    bounds.note_failure(draft, claim, found)
    return None


def find_soonest(draft: Draft, claim: Claim, closed: Closed, within: float) -> Opening | None:
    """The earliest time within that many seconds, and the cheapest hosts that can be cleared by then."""
    right, by, closed = _by_table(draft, claim), draft.now + within, _unless_overridden(draft, claim, closed)
    found = bounds.suspects(draft, claim, by)
    suspects, times = list(found.jobs), [draft.now]
    while bounds.within_reach(draft, claim, found, closed):
        room = _room_for(draft, claim, *times)
        if not (first := Clearing(draft, claim, right, room, by, closed, soonest=True).run(suspects)):
            break
        if _conflicts(draft, claim, *times) != _conflicts(draft, claim, *times, first.at):
            times.append(first.at)  # From so late a start, its window would run into another dated reservation.
            continue
        due = [other for other in suspects if other.protected_until <= first.at] if len(first.placements) > 1 else None
        cheaper = Clearing(draft, claim, right, room, first.at, closed).run(due) if due else None
        return cheaper or first
    if (claim.owed or claim.users_turn) and not (claim.last_resort or claim.guaranteed):
        return find_soonest(draft, claim._replace(last_resort=True), closed, within)
    return None


def find_reserved(draft: Draft, job: Job, by: float) -> Opening | None:
    """On the job's reserved hosts, and among those who make way for it there."""
    reservations = draft.reservations
    reservation = reservations.standing[job]
    tenants = dict.fromkeys([*draft.running_on(reservation.hosts), *reservations.victims_of(job)])
    starting = [other for other in draft.about_to_run() if not other.gpus_on.keys().isdisjoint(reservation.hosts)]
    suspects = [other for other in (*tenants, *starting) if reservations.makes_way(other, reservation)]
    claim = Claim(job, True, since=reservation.made_at, intrudes=reservations.is_guaranteed(job), compromise=True)

    def right(other: Job, *_: int) -> tuple[Rule, float]:
        return Rule.SPARE if other.spare else Rule.RESERVED, draft.now

    search = Clearing(draft, claim, right, _room_for(draft, claim, max(draft.now, reservation.at)), by, all_open)
    return search.run(suspects, as_reserved(job, reservation))


def dated_in_the_way(draft: Draft, job: Job, room: FreeRoom) -> list[Allotment]:
    """The dated reservations but for which the job would fit in that room."""
    conflicts = _conflicts(draft, Claim(job), draft.now)
    if not conflicts or draft.dated.room_beside(room, conflicts).has_room_for(job) or not room.has_room_for(job):
        return []
    return [each for each in conflicts if any(room.free.get(host, 0) > 0 for host in each.hosts)]


def _on_free_gpus(draft: Draft, claim: Claim, room: FreeRoom, closed: Closed) -> Opening | None:
    """Hosts where a turn of the job has failed come after the others, and those that are not there yet last of all."""
    job, unborn = claim.job, draft.state.unborn
    there = (lambda host: host in unborn or closed(host)) if unborn else closed
    placements = room.place(job, _or_failed(there, job), claim.compromise) if job.miss else None
    placements = placements or room.place(job, there, claim.compromise)
    if unborn and not placements:
        placements = room.place(job, closed, claim.compromise)
    return Opening(draft.now, placements) if placements and not draft.over_limit(job) else None


def _room_for(draft: Draft, claim: Claim, *times: float) -> FreeRoom:
    """What dated reservations leave for a start at any of those times. It must not be changed."""
    if not draft.dated.allotments:
        return draft.room
    room = draft.dated.room_beside(draft.room, _conflicts(draft, claim, *times))
    return draft.dated.room_inside(room, claim.inside) if claim.inside else room


def _conflicts(draft: Draft, claim: Claim, *times: float) -> list[Allotment]:
    return draft.dated.in_conflict(claim.job, times, claim.intrudes)


def _home_ground(draft: Draft, claim: Claim, found: Suspects) -> Iterator[tuple[frozenset[str], list[Job]]]:
    """Where a job looks first, and whom it would stop to stay there.

    1. For a guaranteed job, the hosts of the others. Those stay blocked for good, so it is worth a small job's stop.
    2. Around the hosts that it has just left.
    3. For a guaranteed job, around the others and then anywhere: first where most of the guarantee could follow it.
    """
    job, state = claim.job, draft.state
    spare = [other for other in found.jobs if other.spare]
    old = neighbourhoods(state, job.last_hosts) if job.last_hosts else []
    if not claim.guaranteed:
        yield from ((hosts, spare) for hosts in old)
        return
    lasting = frozenset(state.free) - draft.dated.due_for_maintenance
    others = [draft.starts.get(other.id) or other for other in draft.guarantees.covered.values()]
    theirs, *around = neighbourhoods(state, lasting & {each.host for other in others for each in other.placements})
    yield theirs, spare
    yield theirs, [other for other in found.jobs if len(other.gpus_on) == 1]
    yield from ((hosts & lasting, spare) for hosts in old)
    reach = Counter(draft.room.free)
    for other in spare:
        reach.update(other.gpus_on)
    for hosts in (each & lasting for each in (*around, lasting)):
        most = min(draft.tree.guarantees[job.team], max([reach[host] for host in hosts], default=0))
        yield frozenset(host for host in hosts if reach[host] >= most), spare
        yield hosts, spare


def _broken_racks(draft: Draft) -> frozenset[str]:
    """The hosts of those that have a budgeted job. A rack of spare jobs is as good as whole."""
    state = draft.state
    racks = state.domains(state.pool.topology[-1]).values() if state.pool.topology else ()
    new = {each.host for start in draft.starts.values() for each in start.placements}
    broken = [
        rack for rack in racks if any(host in new or any(not job.spare for job in state.tenants[host]) for host in rack)
    ]
    return frozenset(chain(*broken) if len(broken) < len(racks) else ())


def _by_table(draft: Draft, claim: Claim) -> Right:
    return partial(may_stop, draft, claim)


def _unless_overridden(draft: Draft, claim: Claim, closed: Closed) -> Closed:
    reservations = draft.reservations
    if not claim.overrides:
        return closed
    return lambda host: closed(host) and reservations.is_guaranteed(reservations.on_host[host])


def _or_failed(closed: Closed, job: Job) -> Closed:
    return lambda host: closed(host) or (job.miss is not None and host in job.miss.hosts)


def _or_outside(closed: Closed, hosts: Container[str]) -> Closed:
    return lambda host: host not in hosts or closed(host)
