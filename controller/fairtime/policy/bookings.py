"""Promise 5: reserved starts, so that smaller jobs cannot keep a big one waiting."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from fairtime.model.jobs import Booking, Job
from fairtime.policy.round import Round
from fairtime.policy.turns import Claim
from fairtime.policy.urgency import slack
from fairtime.policy.victims import Allowed, Cost, Price, anyone, make_room

_MOST_BOOKINGS = 16
_MOST_BOOKED = 0.5
"""Of the pool, unless one job needs more. Booked hosts take only short jobs, so booking all would leave GPUs idle."""
_MOST_SEARCHES = 4
"""In one pass."""
WORTH_MOVING = 1 / 16
"""Of the window cap: how much sooner a start must come to be worth moving it, or moving other jobs aside."""


def is_owed(round_: Round, job: Job) -> bool:
    """Whether the job would start if no window stood in its way and GPUs could be had wherever they are."""
    return _shortfall(round_, job) <= 0


def _shortfall(round_: Round, job: Job) -> float:
    """How many of the job's GPUs are neither loose nor owed to its team."""
    standings, calendar = round_.standings, round_.calendar
    own = job.gpus if job.id in calendar.bookings else 0
    booked = calendar.gpus[job.team] - own
    loose = round_.idle + round_.spare_gpus + sum([round_.state.held[team] for team in round_.departed])
    short = job.gpus - max(0, loose - calendar.gpus.total() + own)
    if short <= 0 or standings.can_afford(job, booked):
        return 0
    debts = standings.debts_to(job, booked)
    likely = sum([debt.gpus for debt in debts])
    if likely < short <= sum([debt.at_most for debt in debts]) and not booked:  # It depends on the size of their jobs.
        claim = _claim(round_, job)
        if _add_up_to(short, [other for other in claim.candidates() if other.team != job.team], claim.allows):
            return 0
    return short - likely


class Booker:
    """Makes new bookings, for blocked jobs in the order of the line."""

    def __init__(self, round_: Round) -> None:
        self._round = round_
        self._searches = _MOST_SEARCHES

    def book(self, job: Job) -> Booking | None:
        round_, calendar = self._round, self._round.calendar
        if not self._may_ask(job):
            return None
        short = _shortfall(round_, job)
        if not (short <= 0 or self._teammates_make_way(job, short)) or not round_.could_ever_fit(job):
            return None
        if calendar.bookings and calendar.gpus.total() + job.gpus > _MOST_BOOKED * round_.state.capacity:
            self._searches = 0  # It is next. Jobs behind it must not take each place that comes free.
            return None
        self._searches -= 1
        booking = self._search(job, owed=short <= 0)
        left = slack(job, round_.now)
        if not booking or (short > 0 and calendar.bookings and left is not None and booking.at > round_.now + left):
            return None  # A time after its deadline would only keep it from a better one.
        calendar.enter(job, booking)
        return booking

    def _may_ask(self, job: Job) -> bool:
        """No smaller job can pass one of a single GPU, so it is booked only if first in line, or to give notice."""
        bookings = self._round.calendar.bookings
        if not self._searches or not 0 < job.gpus <= self._round.state.capacity or job.id in bookings:
            return False
        return not bookings or ((job.gpus > 1 or self._round.state.want_notice > 0) and len(bookings) < _MOST_BOOKINGS)

    def _teammates_make_way(self, job: Job, short: float) -> bool:
        """A team that is owed no more GPUs can still gather those it has for one gang at a time, or for a deadline."""
        round_, calendar = self._round, self._round.calendar
        if round_.state.held[job.team] < short:
            return False
        gang = job.groups[0].pods > 1 or len(job.groups) > 1
        if calendar.bookings and (calendar.gpus[job.team] or not gang) and slack(job, round_.now) is None:
            return False
        return sum([other.gpus for other in _claim(round_, job).teammates()]) >= short

    def _search(self, job: Job, owed: bool) -> Booking | None:
        round_, claim = self._round, _claim(self._round, job)
        rightful = {other: claim.due_at(other) for other in round_.spare_jobs() + claim.candidates()}
        booking = _soonest(round_, job, rightful, claim.allows, claim.price)
        sooner = booking.at - WORTH_MOVING * round_.rules.max_window if booking else math.inf
        saved_up = round_.standings.can_afford(job, round_.calendar.gpus[job.team])
        if booking and not (saved_up and sooner > round_.now):
            return booking
        if not saved_up and not _add_up_to(job.gpus - round_.idle, rightful, claim.allows):
            return None
        # A right is to a number of GPUs, not to a place. Smaller jobs that are moved aside find room more easily.
        # For a job that is not owed them that is the last resort, or a deadline would be met at their expense.
        earliest = round_.now if owed else round_.now + round_.rules.max_window
        smaller = _due(round_, [other for other in _running(round_) if other.gpus < job.gpus], earliest)
        elsewhere = _soonest(round_, job, rightful | smaller, anyone, claim.price)
        return elsewhere if elsewhere and elsewhere.at < sooner else booking


def _add_up_to(needed: int, jobs: Iterable[Job], allowed: Allowed) -> bool:
    """Whether jobs with that many GPUs may be stopped together, wherever they are."""
    stopped: list[Job] = []
    for job in jobs:
        if needed > 0 and allowed(stopped, job):
            stopped.append(job)
            needed -= job.gpus
    return needed <= 0


def rebook(round_: Round, job: Job, old: Booking) -> None:
    """Keeps the promised time on other hosts if it can be kept, at anyone's cost."""
    if booking := _soonest(round_, job, _due(round_, _running(round_), old.at), anyone, _claim(round_, job).price):
        round_.calendar.enter(job, replace(booking, made_at=old.made_at))


def _claim(round_: Round, job: Job) -> Claim:
    return Claim(job, round_, by=round_.now + round_.rules.max_window)


def _running(round_: Round) -> list[Job]:
    """Also those with no GPUs, whose CPU or memory may be in the way."""
    return [job for job in round_.state.running.values() if job.id not in round_.leaving]


def _due(round_: Round, jobs: list[Job], earliest: float) -> dict[Job, float]:
    return {job: max(earliest, job.stoppable_at(round_.now)) for job in jobs}


def _soonest(round_: Round, job: Job, due: Mapping[Job, float], allowed: Allowed, price: Price) -> Booking | None:
    """The earliest time at which hosts can be cleared for the job, and the cheapest hosts that can be by then."""

    def lateness(jobs: Sequence[Job]) -> Cost:
        return (max([round_.now, *[due[other] for other in jobs]]),)

    round_.effort.search(2 * len(due))
    taken = frozenset(round_.calendar.holds)
    if not (first := make_room(round_.floor, job, due, allowed, lateness, taken)):
        return None
    (at,) = lateness(first.victims)
    cheapest = make_room(round_.floor, job, [other for other in due if due[other] <= at], allowed, price, taken)
    return Booking(round_.now, at, (cheapest or first).spots)
