"""What the tables and sheets of all reports have in common."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from fairtime.commands.report.period import Heading
from fairtime.model.wording import printable
from fairtime.simulator.tables import guarded

ALL = "(all)"
"""In place of a pool or a cluster."""
BILL = ("refunded_gpu_hours", "credited_gpu_hours", "charged_gpu_hours", "cost")


class Billed(Protocol):
    @property
    def refunded_gpu_hours(self) -> float: ...
    @property
    def credited_gpu_hours(self) -> float: ...
    @property
    def charged_gpu_hours(self) -> float: ...
    @property
    def cost(self) -> float | None: ...


def bill(row: Billed, total: Billed, digits: int) -> dict[str, str]:
    """By heading. A table has only the columns that say something of its total."""
    cells = {}
    if total.refunded_gpu_hours or total.credited_gpu_hours:
        amounts = row.refunded_gpu_hours, row.credited_gpu_hours, row.charged_gpu_hours
        cells = dict(
            zip(("REFUNDED", "CREDITED", "GPU-HOURS"), (f"{each:,.{digits}f}" for each in amounts), strict=True)
        )
    return cells if total.cost is None else cells | {"COST": "-" if row.cost is None else f"{row.cost:,.2f}"}


def title(heading: Heading) -> str:
    where = f", in {heading.fleet.describe()}" if heading.fleet else ""
    return f"GPU-hours from {heading.first_day} to {heading.last_day}, UTC{where}"


def footnotes(heading: Heading) -> Iterator[str]:
    for credit in heading.credits:
        yield f"Credit to {credit.team} on {credit.date}: {credit.gpu_hours:,.2f} GPU-hours ({credit.reason})."
    if heading.counted_through:
        yield f"Counted through {heading.counted_through}."
    yield from heading.caveats()


def sheet(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """A spreadsheet would run a cell that starts like a formula, so text is guarded. None is an empty cell."""
    text = io.StringIO()
    cells = ([guarded(printable(cell)) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows))
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()
