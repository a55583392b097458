"""Finds room for waiting jobs, in order: budgeted ones first, then spare ones on what is left."""

from collections.abc import Iterator

from fairtime.model.jobs import Job
from fairtime.model.plan import Start
from fairtime.policy.order import budgeted_order, spare_order
from fairtime.policy.round import Round
from fairtime.policy.turns import Claim
from fairtime.policy.victims import make_room

_LONGEST_PAUSE = 300.0


def pick_budgeted(round_: Round) -> None:
    stoppable = round_.stoppable(by=round_.now)
    for job in budgeted_order(round_.state.lines, round_.standings, round_.picks):
        if next_try(round_, job) > round_.now:
            continue
        for avoid in _hosts_to_avoid(job):
            if start := _find_room(round_, job, stoppable, avoid):
                round_.pick(start)
                break


def pick_spare(round_: Round) -> None:
    # What a victim leaves over is not idle until it has gone: a spare job sent there could be what evicts it.
    handovers = [*round_.under_way, *round_.picks.values()]
    changing_hands = frozenset(host for start in handovers for victim in start.victims for host in victim.gpus_on)
    for job in spare_order(round_.state.spare_lines, round_.spare_held, round_.picks):
        if next_try(round_, job) > round_.now:
            continue
        for avoid in _hosts_to_avoid(job):
            if spots := round_.floor.place(job, avoid | changing_hands):
                round_.pick(Start(job, spots))
                break


def next_try(round_: Round, job: Job) -> float:
    """A job that Kueue keeps refusing would keep GPUs idle with each turn, so its turns grow further apart."""
    if not job.miss:
        return 0.0
    doublings = min(job.miss.count - 1, 10)
    return job.miss.at + min(_LONGEST_PAUSE, round_.snapshot.handover_timeout * ((1 << doublings) - 1))


def _hosts_to_avoid(job: Job) -> Iterator[frozenset[str]]:
    if job.miss:
        yield job.miss.hosts
    yield frozenset()


def _find_room(round_: Round, job: Job, stoppable: list[Job], avoid: frozenset[str]) -> Start | None:
    """Idle GPUs if there are enough, else those of spare jobs, else those of jobs whose turn is over."""
    if spots := round_.floor.place(job, avoid):
        return Start(job, spots)
    if not job.gpus:
        return None
    claim = Claim(job, round_.standings, round_.now)
    candidates = [other for other in stoppable if other.id not in round_.leaving and claim.allows((), other)]
    spare = [other for other in candidates if other.spare]
    for victims in (spare, candidates) if len(spare) < len(candidates) else (spare,):
        if victims and (start := make_room(round_.floor, job, victims, claim.allows, claim.price, avoid)):
            return start
    return None
