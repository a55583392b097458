"""A CSV file, as people and spreadsheets save it, to rows of values."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fairtime.model.errors import Problem, RefusedError, show
from fairtime.simulator.files.columns import Column
from fairtime.simulator.files.header import Header, find_header, header_flaws
from fairtime.simulator.files.numbers import Mark, decimal_mark
from fairtime.simulator.files.problems import refusal
from fairtime.simulator.files.text import read_table_text

MAX_LINES = 500_000
MAX_LINE_LENGTH = 65_536

_Records = Iterator[tuple[int, list[str] | csv.Error]]
"""Each row under the header that is not blank: its first line, and its cells or why they cannot be told apart."""


class Row(NamedTuple):
    line: int
    fields: dict[str, Any]
    """The cells that could be read, by `Column.field`."""


def read_rows(path: Path, columns: Sequence[Column]) -> Iterator[Row | Problem]:
    """Yields each row after its problems. Raises `InputError` if the file is too large, or has no header."""
    text = read_table_text(path)
    if text.count("\n") > MAX_LINES:
        raise refusal(path, f"it has more than {MAX_LINES:,} lines", "cut the trace to fewer days")
    lines = text.split("\n")
    if len(longest := max(lines, key=len)) > MAX_LINE_LENGTH:
        cause = f"this line has more than {MAX_LINE_LENGTH:,} characters"
        raise refusal(path, cause, "write one row on each line", lines.index(longest) + 1)
    header = find_header(lines, columns, path)
    yield from (Problem(*flaw, str(path), header.line) for flaw in header_flaws(header, columns))
    mark = _mark(_records(lines, header), header)
    for line, cells in _records(lines, header):
        if isinstance(cells, csv.Error):
            yield Problem(f"this is not valid CSV: {cells}", "check the quotes in this row", str(path), line)
        elif flaw := _misfit(cells, header):
            yield Problem(*flaw, str(path), line)
        else:
            yield from _parsed(cells, header, mark, path, line)


def _records(lines: Sequence[str], header: Header) -> _Records:
    body = (f"{line}\n" for line in lines[header.line :])
    reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    while (line := header.line + reader.line_num + 1) <= len(lines):
        try:
            if any(cells := [cell.strip() for cell in next(reader)]):
                yield line, cells
        except csv.Error as error:
            yield line, error


def _parsed(cells: Sequence[str], header: Header, mark: Mark | None, path: Path, line: int) -> Iterator[Row | Problem]:
    fields = {}
    for column, place in header.places.items():
        try:
            value = column.parse(cells[place] if place < len(cells) else "", mark)
        except RefusedError as refused:
            yield Problem(f"{column.title}: {refused.cause}", refused.fix, str(path), line)
        else:
            if value is not None:
                fields[column.field] = value
    yield Row(line, fields)


def _misfit(cells: Sequence[str], header: Header) -> tuple[str, str] | None:
    """Why a row is no record at all, and the fix."""
    if len(cells) > len(header.titles):  # Even if the last are empty: a bare decimal comma has shifted the others.
        fix = f"remove the extra cell, or put quotes around any value that holds a {header.delimiter!r}"
        return f"this row has {len(cells)} cells, and the header {len(header.titles)}", fix
    if not any(cells[1:]):
        return f"this row holds only {show(cells[0])}", f"remove it, or part its cells with {header.delimiter!r}"
    if cells[0].lower() in ("total", "totals", "sum") and not cells[1]:
        return "this is a row of totals", "remove it"
    return None


def _mark(records: _Records, header: Header) -> Mark | None:
    """Where commas part the cells, the decimal mark is a point unless the numbers show otherwise."""
    places = {place for column, place in header.places.items() if column.kind.is_numeric}
    rows = (cells for _, cells in records if isinstance(cells, list))
    numbers = (cell for cells in rows for place, cell in enumerate(cells) if cell and place in places)
    return decimal_mark(numbers) or ("." if header.delimiter == "," else None)
