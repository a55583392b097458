"""The controller's daily totals, added up over a period, as a table, CSV or JSON.

The records here are the JSON output, and their fields are the CSV's columns. Days that are missing or damaged lower
the coverage or are named in a caveat, so that a gap never reads as a quiet month.
"""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import accumulate

from fairtime.model.durations import DAY, HOUR, format_roughly
from fairtime.model.reasons import Code
from fairtime.model.summary import Record
from fairtime.model.totals import WAIT_BOUNDS, PoolTotals, Tally, Totals, start_of
from fairtime.model.tree import ROOT
from fairtime.model.wording import format_time, printable, table

_CAUSES = (
    Code.TURN_OVER,
    Code.SPARE_NEEDED,
    Code.HOST_SICK,
    Code.HOST_LOST,
    Code.DRAINED_NOW,
    Code.INTERRUPTED,
    Code.WINDOW_BROKEN,
)
"""These always have a column, so that one month's sheet lines up with the next."""

_WHOLE_POOL = "(pool)"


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


_FIGURES = tuple(name for name in Row.model_fields if name not in ("name", "parent", "stops"))


def render_report(report: Report) -> str:
    lines = [f"GPU-hours from {report.first_day} to {report.last_day}, UTC"]
    for pool in report.pools:
        lines += ["", f"Pool {printable(pool.name)}: the data covers {pool.coverage:.1%} of the period", *_table(pool)]
    return "\n".join([*lines, "", *_notes(report)])


def report_csv(report: Report) -> str:
    causes = list(dict.fromkeys([*_CAUSES, *(cause for pool in report.pools for cause in pool.total.stops)]))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    stops = [f"stops_{printable(cause)}" for cause in causes]
    writer.writerow(["from", "to", "pool", "budget", "parent", *_FIGURES, *stops, "coverage"])
    for pool in report.pools:
        for row in (pool.total, *pool.budgets):
            names = map(_as_text, (pool.name, row.name or _WHOLE_POOL, row.parent))
            figures = [*(getattr(row, name) for name in _FIGURES), *(row.stops.get(cause, 0) for cause in causes)]
            writer.writerow([report.first_day, report.last_day, *names, *figures, f"{pool.coverage:.6f}"])
    return text.getvalue()


def caveats(report: Report) -> Iterator[str]:
    if not report.pools:
        yield "There are no totals for these days. Check the dates and --namespace; a new controller needs 5 minutes."
    if report.trimmed:
        yield "On some days the smallest budgets were left out for lack of room. Their parents' figures are whole."
    if report.unreadable_days:
        days = ", ".join(map(str, report.unreadable_days))
        yield f"Left out, as damaged or written by a newer fairtime: {days}."


def _notes(report: Report) -> Iterator[str]:
    if report.pools:
        yield "Owed is the lesser of share and demand. Idle is part of delivered; spare is not."
        yield f"Counted through {report.counted_through}."
    yield from caveats(report)


def _table(pool: PoolReport) -> list[str]:
    header = ("BUDGET", "SHARE", "OWED", "DELIVERED", "SPARE", "IDLE", "STARTS", "MEAN WAIT", "LONGEST", "STOPS")
    digits = 0 if pool.total.share_gpu_hours >= 1000 else 2
    rows = [_cells(row, digits) for row in (pool.total, *pool.budgets)]
    return table(header, rows, figures=range(1, len(header) - 1))


def _cells(row: Row, digits: int) -> list[str]:
    hours = row.share_gpu_hours, row.owed_gpu_hours, row.delivered_gpu_hours, row.spare_gpu_hours, row.idle_gpu_hours
    return [
        "  " * row.depth + (row.name or _WHOLE_POOL),
        *(f"{amount:,.{digits}f}" for amount in hours),
        f"{row.starts:,}",
        *map(_wait, (row.mean_wait_seconds, row.longest_wait_seconds)),
        ", ".join(f"{count:,} {cause}" for cause, count in row.stops.items()) or "-",
    ]


def _wait(seconds: float | None) -> str:
    return "-" if seconds is None else format_roughly(seconds)


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{printable(name)}" if name.lstrip().startswith(("=", "+", "-", "@")) else printable(name)
