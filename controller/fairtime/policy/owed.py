"""Whether a job that cannot start is owed its GPUs all the same."""

from collections.abc import Iterable

from fairtime.model.jobs import Job
from fairtime.policy.round import Round
from fairtime.policy.turns import Claim
from fairtime.policy.victims import Allowed


def is_owed(round_: Round, job: Job) -> bool:
    """Whether the job would start if no window stood in its way and GPUs could be had wherever they are."""
    return shortfall(round_, job) <= 0


def has_saved_up(round_: Round, job: Job, booked: int) -> bool:
    """The first job in line needs no savings, whatever its size, if its team holds nothing and is not in debt."""
    standings, reservations = round_.standings, round_.calendar.reservations
    team, first = standings.path(job.team)[-1], next(iter(reservations), job.id) == job.id
    rested = not standings.held[team] and standings.ledger.unspent[team] >= 0 and standings.ideal[team] > 0
    return (first and rested and job.gpus > 1) or standings.can_afford(job, booked)


def shortfall(round_: Round, job: Job) -> float:
    """How many of the job's GPUs are neither loose nor owed to its team."""
    standings, calendar = round_.standings, round_.calendar
    own = job.gpus if job.id in calendar.reservations else 0
    booked = calendar.gpus[job.team] - own
    loose = round_.idle + round_.spare_gpus + sum([round_.state.held[team] for team in round_.departed])
    short = job.gpus - max(0, loose - calendar.gpus.total() + own)
    if short <= 0 or has_saved_up(round_, job, booked):
        return 0
    likely = at_most = 0.0
    for debt in standings.debts_to(job, booked):
        likely, at_most = likely + debt.gpus, at_most + debt.at_most
        if likely >= short:
            return 0
    if short <= at_most and not booked:  # It depends on the size of their jobs.
        claim = claim_within_cap(round_, job)
        if add_up_to(short, [other for other in claim.candidates() if other.team != job.team], claim.allows):
            return 0
    return short - likely


def add_up_to(needed: int, jobs: Iterable[Job], allowed: Allowed) -> bool:
    """Whether jobs with that many GPUs may be stopped together, wherever they are."""
    stopped: list[Job] = []
    for job in jobs:
        if needed > 0 and allowed(stopped, job):
            stopped.append(job)
            needed -= job.gpus
    return needed <= 0


def claim_within_cap(round_: Round, job: Job) -> Claim:
    return Claim(job, round_, by=round_.now + round_.rules.max_window)
