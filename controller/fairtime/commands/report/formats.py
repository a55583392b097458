"""A report as a table, and as CSV."""

import csv
import io
from collections.abc import Iterator

from fairtime.commands.report.figures import PoolReport, Report, Row
from fairtime.commands.tables import table
from fairtime.model.durations import format_roughly
from fairtime.model.reasons import Code
from fairtime.model.wording import printable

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
_FIGURES = tuple(name for name in Row.model_fields if name not in ("name", "parent", "stops"))
_WHOLE_POOL = "(pool)"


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
