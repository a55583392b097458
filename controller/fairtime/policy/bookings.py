"""Promise 5: reserved starts, so that smaller jobs cannot keep a big one waiting."""

import math

from fairtime.model.jobs import Job, Reservation
from fairtime.policy.owed import add_up_to, claim_within_cap, has_saved_up, shortfall
from fairtime.policy.round import Round
from fairtime.policy.slots import due_from, everyone, soonest, trade_for
from fairtime.policy.urgency import slack
from fairtime.policy.victims import anyone

_MOST_BOOKINGS = 16
_MOST_BOOKED = 0.5
"""Of the pool, unless one job needs more. Booked hosts take only short jobs, so booking all would leave GPUs idle."""
_FOR_SAVERS = 1.5
"""Both limits stretch by this for teams that have saved up, so that borrowers cannot fill the calendar before them."""
_MOST_SEARCHES = 4
"""In one pass."""
WORTH_MOVING = 1 / 48
"""Of the window cap: how much sooner a start must come to be worth moving it, or moving other jobs aside."""


class Booker:
    """Makes new reservations, for blocked jobs in the order of the line."""

    def __init__(self, round_: Round) -> None:
        self._round = round_
        self._searches = _MOST_SEARCHES

    def book(self, job: Job) -> Reservation | None:
        round_, calendar = self._round, self._round.calendar
        if not self._may_ask(job):
            return None
        saved_up = has_saved_up(round_, job, calendar.gpus[job.team])
        stretch = _FOR_SAVERS if saved_up else 1
        if len(calendar.reservations) >= stretch * _MOST_BOOKINGS:
            return None
        short = shortfall(round_, job)
        if not (short <= 0 or self._teammates_make_way(job, short)) or not round_.could_ever_fit(job):
            return None
        if calendar.reservations and calendar.gpus.total() + job.gpus > stretch * _MOST_BOOKED * round_.state.capacity:
            self._searches = 0  # It is next. Jobs behind it must not take each place that comes free.
            return None
        self._searches -= 1
        reservation = self._search(job, short <= 0, saved_up)
        left = slack(job, round_.now)
        if not reservation or (
            short > 0 and calendar.reservations and left is not None and reservation.at > round_.now + left
        ):
            return None  # A time after its deadline would only keep it from a better one.
        calendar.enter(job, reservation)
        return reservation

    def _may_ask(self, job: Job) -> bool:
        """No smaller job can pass one of a single GPU, so it is booked only if first in line, or to give notice."""
        state, reservations = self._round.state, self._round.calendar.reservations
        if not self._searches or not 0 < job.gpus <= state.capacity or job.id in reservations:
            return False
        return not reservations or job.gpus > 1 or state.want_notice > 0

    def _teammates_make_way(self, job: Job, short: float) -> bool:
        """A team that is owed no more GPUs can still gather those it has for one gang at a time, or for a deadline."""
        round_, calendar = self._round, self._round.calendar
        if round_.state.held[job.team] < short:
            return False
        gang = job.pod_sets[0].pods > 1 or len(job.pod_sets) > 1
        if calendar.reservations and (calendar.gpus[job.team] or not gang) and slack(job, round_.now) is None:
            return False
        return sum([other.gpus for other in claim_within_cap(round_, job).teammates()]) >= short

    def _search(self, job: Job, owed: bool, saved_up: bool) -> Reservation | None:
        """First among the jobs that owe it their GPUs. A team that has saved up is also spared a needless wait."""
        round_, claim = self._round, claim_within_cap(self._round, job)
        booked = round_.calendar.holds
        rightful = {other: claim.due_at(other) for other in round_.spare_jobs() + claim.candidates()}
        best = soonest(round_, job, rightful, claim.allows, booked)
        if not saved_up and (best or not add_up_to(job.gpus - round_.idle, rightful, claim.allows)):
            return best
        # A right is to a number of GPUs, not to a place. Smaller jobs that are moved aside find room more easily.
        # For a job that is not owed them that is the last resort, or a deadline would be met at their expense.
        earliest = round_.now if owed else round_.now + round_.rules.max_window
        due = rightful | due_from(round_, [other for other in everyone(round_) if other.gpus < job.gpus], earliest)
        for taken in (booked, ()) if saved_up and booked else (booked,):
            to_beat = best.at - WORTH_MOVING * round_.rules.max_window if best else math.inf
            found = soonest(round_, job, due, anyone, taken) if to_beat > round_.now else None
            if found and found.at < to_beat and trade_for(round_, job, found):
                best = found
        return best
