"""`python -m bench.replay.table [FOLDER]...`: the simulator's scorecard of saved replays, side by side in Markdown."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from bench.common.command import RESULTS, run
from bench.replay.delays import typical_handover, with_quick_handovers
from bench.replay.live import Policy
from bench.replay.record import Record
from fairtime.model.durations import format_duration
from fairtime.model.errors import InputError, Problem
from fairtime.simulator.figures import LARGE_GPUS, assess
from fairtime.simulator.scorecard import Cell, Row, rows, wait_rows

REPLAYS = RESULTS / "replay"

_TITLES = {Policy.FAIRTIME: "fairtime", Policy.KUEUE: "Kueue alone", Policy.SLURM: "Slurm"}
_TOO_FINE = "Pointless stops"
"""It asks what happened within a minute, and on the wall clock that is less than a handover."""


def markdown(records: Sequence[Record]) -> str:
    """The best of each row is bold."""
    tallies = [
        assess(each.scenario, with_quick_handovers(each.scenario, each.schedule, each.speedup)).tally
        for each in records
    ]

    def waits(kind: str, label: str, *ranks: str) -> list[Row]:
        return [row._replace(label=f"{label}, {row.label}") for row in wait_rows(tallies, kind) if row.label in ranks]

    def plain(label: str, text: Callable[[Record], str]) -> Row:
        return Row(label, "", [Cell(text(each)) for each in records])

    broken = [each.broken_windows for each in records]
    body = [
        Row("Broken windows", "", [Cell(str(count), min(broken) == count < max(broken)) for count in broken]),
        *(row for row in rows(tallies) if row.label != _TOO_FINE),
        *waits("budgeted", "Wait", "median"),
        *waits("large", f"Wait for {LARGE_GPUS}+ GPUs", "median", "longest"),
        plain("Clock speed", lambda each: f"{each.speedup:.0f}x"),
        plain("Handover allowed for", lambda one: format_duration(round(typical_handover(one.scenario, one.schedule)))),
        plain("Occupancy without that allowance", _occupancy),
        plain("Latest submission, behind its time", lambda each: format_duration(each.lateness)),
        plain("Load average", lambda each: f"{each.load_average:.1f}"),
    ]
    lines = [["", *map(_title, records)], *([row.label.replace("*", r"\*"), *map(_text, row.cells)] for row in body)]
    head, *rest = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([head, "|---" * len(lines[0]) + "|", *rest])


def _title(record: Record) -> str:
    return ", ".join([_TITLES[Policy(record.policy)], *(f"`{key}={value}`" for key, value in record.changes.items())])


def _text(cell: Cell) -> str:
    return f"**{cell.text}**" if cell.is_best else cell.text


def _occupancy(record: Record) -> str:
    return f"{assess(record.scenario, record.schedule).figures['occupancy_pct'] or 0:.2f}%"


def table(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FOLDER]...", help="One for each column. By default, those of `make bench-replay`."),
    ] = None,
) -> None:
    """Print the figures of replays that were run earlier, as a table in Markdown."""
    folders = folders or [REPLAYS / policy for policy in Policy]
    records = [Record.load(folder) for folder in folders]
    for folder, record in zip(folders, records, strict=True):
        if record.scenario != records[0].scenario:
            cause = f"it is a replay of another scenario than {folders[0]}"
            raise InputError([Problem(cause, "replay both with the same SCENARIO and --seed", str(folder))])
    print(markdown(records))


if __name__ == "__main__":
    run(table)
