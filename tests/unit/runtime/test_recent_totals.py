"""A month's usage so far: the stored days, and what a replica has seen since."""

import pytest

from fairtime.model.durations import DAY, HOUR
from fairtime.model.summary import BudgetSummary, PoolSummary, Summary
from fairtime.model.totals import DayUse
from fairtime.runtime.accounting import Books
from fairtime.runtime.recent_totals import MonthMeter
from tests.unit.policy.harness import MIDNIGHT

ROWS = [BudgetSummary(name="dept", held=8), BudgetSummary(name="a", parent="dept", held=8), BudgetSummary(name="b")]
SUMMARY = Summary(usage_window_seconds=1, pools=[PoolSummary(name=name, budgets=ROWS) for name in ("rented", "owned")])


def stored(since, until):
    books = Books()
    books.accrue(SUMMARY, MIDNIGHT + since, MIDNIGHT + until)
    return {day: DayUse.of(totals) for day, totals in books.days.items()}


def watch(meter, since, until, days):
    """A cycle each second. Returns the seconds that team a has been charged for at each."""
    seen = []
    for second in range(since, until):
        meter.count(SUMMARY, ["rented"], MIDNIGHT + second, MIDNIGHT + second + 1)
        seen.append(meter.spent("rented", days, MIDNIGHT + second + 1).get("a", 0) / 8)
    return seen


def test_it_moves_with_each_cycle_and_a_write_of_the_totals_counts_nothing_twice():
    meter, start = MonthMeter(), int(2 * DAY)

    seen = watch(meter, start, start + 300, stored(-DAY, start))
    seen += watch(meter, start + 300, start + 400, stored(-DAY, start + 203))

    assert seen == pytest.approx(range(start + 1, start + 401))
    assert meter.spent("rented", stored(-DAY, start + 400), MIDNIGHT + start + 400) == dict.fromkeys(
        ["a", "dept"], 8 * (start + 400)
    )


def test_a_new_month_starts_from_nothing():
    assert watch(MonthMeter(), -3, 3, stored(-DAY, -3))[1:] == pytest.approx([DAY - 1, 0, 1, 2, 3])


def test_with_nothing_stored_it_counts_on_by_itself():
    assert watch(MonthMeter(), 0, int(HOUR), {})[-1] == HOUR


def test_totals_that_are_not_known_are_not_zero():
    assert MonthMeter().spent("rented", None, MIDNIGHT) is None
