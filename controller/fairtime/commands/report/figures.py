"""Daily totals over a period, as the figures that `fairtime report` prints."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import accumulate

from fairtime.model.durations import DAY, HOUR
from fairtime.model.summary import Record
from fairtime.model.totals import WAIT_BOUNDS, PoolTotals, Tally, Totals, start_of
from fairtime.model.tree import ROOT
from fairtime.model.wording import format_time


class Row(Record):
    name: str
    parent: str
    depth: int
    share_gpu_hours: float
    owed_gpu_hours: float
    delivered_gpu_hours: float
    spare_gpu_hours: float
    idle_gpu_hours: float
    starts: int
    mean_wait_seconds: float | None
    p90_wait_seconds: float | None
    """An upper bound, since waits are kept in classes."""
    longest_wait_seconds: float | None
    stops: dict[str, int]


class PoolReport(Record):
    name: str
    coverage: float
    total: Row
    budgets: tuple[Row, ...]
    """Each directly before its descendants."""


class Report(Record):
    first_day: date
    last_day: date
    counted_through: str | None
    trimmed: bool
    unreadable_days: tuple[date, ...]
    pools: tuple[PoolReport, ...]


def build_report(days: Iterable[tuple[date, Totals | None]], first: date, last: date, now: float) -> Report:
    """`days` come oldest first, with None for one that cannot be read. Coverage is of the period so far."""
    totals, unreadable = Totals(), []
    for day, found in days:
        if found:
            totals.add(found)
        else:
            unreadable.append(day)
    period = max(1.0, min(now, start_of(last) + DAY) - start_of(first))
    return Report(
        first_day=first,
        last_day=last,
        counted_through=format_time(totals.through) if totals.through else None,
        trimmed=totals.trimmed,
        unreadable_days=tuple(unreadable),
        pools=tuple(_pool(name, pool, period) for name, pool in totals.pools.items()),
    )


def _pool(name: str, pool: PoolTotals, period: float) -> PoolReport:
    rows = (_row(budget, pool.budgets[budget], depth) for budget, depth in _top_down(pool))
    total = _row(ROOT, pool.budgets.get(ROOT, Tally()), 0)
    return PoolReport(name=name, coverage=round(min(1, pool.covered / period), 6), total=total, budgets=tuple(rows))


def _top_down(pool: PoolTotals) -> Iterator[tuple[str, int]]:
    """Each budget stands under its last parent. If that one is missing, or reorganisations make a loop, at the top."""
    children = defaultdict(list)
    for name, tally in pool.budgets.items():
        children[tally.parent].append(name)
    seen = {ROOT}
    stack = [(name, 1) for name in reversed([*children[ROOT], *pool.budgets])]
    while stack:
        name, depth = stack.pop()
        if name not in seen:
            seen.add(name)
            yield name, depth
            stack += [(child, depth + 1) for child in reversed(children[name])]


def _row(name: str, tally: Tally, depth: int) -> Row:
    starts = tally.waits.total()
    return Row(
        name=name,
        parent=tally.parent,
        depth=depth,
        share_gpu_hours=_hours(tally.share),
        owed_gpu_hours=_hours(tally.owed),
        delivered_gpu_hours=_hours(tally.delivered),
        spare_gpu_hours=_hours(tally.spare),
        idle_gpu_hours=_hours(tally.idle),
        starts=starts,
        mean_wait_seconds=round(tally.waited / starts, 1) if starts else None,
        p90_wait_seconds=round(_ninetieth(tally), 1) if starts else None,
        longest_wait_seconds=round(tally.longest_wait, 1) if starts else None,
        stops=dict(sorted(tally.stops.items())),
    )


def _hours(seconds: float) -> float:
    return round(seconds / HOUR, 4)


def _ninetieth(tally: Tally) -> float:
    counts = accumulate(tally.waits[index] for index in range(len(WAIT_BOUNDS)))
    enough = (bound for bound, count in zip(WAIT_BOUNDS, counts, strict=True) if 10 * count >= 9 * tally.waits.total())
    return min(next(enough, tally.longest_wait), tally.longest_wait)
