"""A CSV table, as people and spreadsheets save it, read into rows of a pydantic model.

The model says what the columns are and what they may hold. This module finds what a spreadsheet varies: the header's
line, the delimiter, the order and spelling of the titles, and the decimal mark.
"""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError, ValidationInfo
from pydantic.fields import FieldInfo

from fairtime.budget.document import decode
from fairtime.budget.load import reword
from fairtime.model.errors import InputError, Problem, RefusedError, show

MAX_BYTES = 64 * 2**20
MAX_LINES = 500_000
MAX_LINE_LENGTH = 65_536
MAX_PROBLEMS = 30

_SEARCHED_LINES = 20
_NOTHING = {"-", "na", "n/a", "#n/a", "null", "none"}
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_GROUPING = {".": f",{_SPACES}", ",": f".{_SPACES}"}
"""For each decimal mark, what may part the thousands."""
_NUMBERS = {
    mark: re.compile(rf"[-+]?((\d+|[1-9]\d{{0,2}}([{by}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII)
    for mark, by in _GROUPING.items()
}
_BEFORE_FORMULA = r"""(?=[" ']*[-=+@])"""

Row = TypeVar("Row", bound=BaseModel)


@dataclass
class Reading:
    """One file as it is being read. Validators get it as their context."""

    path: Path
    line: int | None = None
    mark: str | None = "."
    """What stands before the decimals, if that is known."""
    problems: list[Problem] = field(default_factory=list)

    def note(self, cause: str, fix: str) -> None:
        if len(self.problems) == MAX_PROBLEMS:
            raise refusal(self.path, "there are more problems", "mend these first")
        self.problems.append(Problem(cause, fix, str(self.path), self.line))


class Header(NamedTuple):
    at: int
    """Its line, from 0."""
    delimiter: str
    titles: list[str]


def refusal(path: Path, cause: str, fix: str, line: int | None = None) -> InputError:
    """For a problem after which nothing more of the file can be read."""
    return InputError([Problem(cause, fix, str(path), line)])


def _readings(text: str) -> dict[str, float]:
    """By decimal mark. `1,5` has one reading, and `1,500` has two."""
    text = text.replace("\N{MINUS SIGN}", "-")
    marks = [mark for mark, form in _NUMBERS.items() if form.fullmatch(text)]
    return {mark: float(text.translate(str.maketrans(mark, ".", _GROUPING[mark]))) for mark in marks}


def _number(value: object, info: ValidationInfo[Reading]) -> object:
    if type(value) in (int, float):
        return value
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 20:  # Most cells, and fast.
        return int(value)
    if not isinstance(value, str) or not (readings := _readings(value)):
        raise RefusedError(f"{show(value)} is not a number", "write a plain number, such as 90 or 1.5, with no unit")
    meant = [number for mark, number in readings.items() if info.context.mark in (mark, None)]
    if not meant:
        raise RefusedError(f"{show(value)} lacks this file's decimal mark, {info.context.mark!r}", "use one throughout")
    if min(meant) < max(meant):
        fix = "leave out thousands separators, or write a fourth decimal"
        raise RefusedError(f"{show(value)} could mean {min(meant):g} or {max(meant):g}", fix)
    return int(meant[0]) if meant[0].is_integer() else meant[0]


NUMBER = BeforeValidator(_number)
"""Lets a numeric field take either decimal mark, and thousands separators."""


def guarded(text: str) -> str:
    """With an apostrophe wherever a spreadsheet would find a formula, also if it splits the cell at a semicolon."""
    return re.sub(rf"(^|;){_BEFORE_FORMULA}", r"\1'", text)


def unguarded(text: str) -> str:
    return re.sub(rf"(^|;)'{_BEFORE_FORMULA}", r"\1", text)


def columns_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    return {column.alias or name: column for name, column in model.model_fields.items()}


def read_table(model: type[Row], reading: Reading) -> Iterator[Row]:
    """Yields the sound rows, and notes what is wrong with the others."""
    columns, lines = columns_of(model), read_lines(reading.path)
    _, delimiter, titles = _header(lines, columns, reading)
    places = dict(_places(titles, columns, reading))
    numeric = {title for title in places if columns[title].annotation not in (str, str | None)}
    optional = {title for title in numeric if not columns[title].is_required()}
    rows = [
        (reading.line, {title: cells[place] for title, place in places.items() if place < len(cells) and cells[place]})
        for cells in _records(lines, delimiter, len(titles), reading)
    ]
    readings = (_readings(cell) for _, row in rows for at, cell in row.items() if at in numeric and not cell.isdigit())
    reading.mark = next((min(one) for one in readings if len(one) == 1), "." if delimiter == "," else None)
    for reading.line, row in rows:
        given = {title: cell for title, cell in row.items() if title not in optional or cell.lower() not in _NOTHING}
        try:
            yield model.model_validate(given, context=reading)
        except ValidationError as failure:
            for error in failure.errors():
                title = error["loc"][0]
                if error["type"] != "missing":
                    cause, fix = reword(error)
                    reading.note(f"{title}: {cause}", fix)
                elif title in places:  # A missing column is told once, on the header's line.
                    reading.note(f"{title}: it is empty", "fill it in, or remove the row")


def read_lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            data = (gzip.GzipFile(fileobj=file) if file.peek().startswith(b"\x1f\x8b") else file).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise refusal(path, f"it cannot be read: {error}", "copy or compress it again, as a readable file") from None
    if len(data) > MAX_BYTES:
        raise refusal(path, f"it holds more than {MAX_BYTES // 2**20} MiB", "drop some rows or unused columns")
    text = io.StringIO(decode(data).removesuffix("\x1a"), newline=None).read()
    if "\0" in text:
        raise refusal(path, "it is a workbook, binary, or UTF-16 with no byte-order mark", "save it as CSV in UTF-8")
    if text.count("\n") > MAX_LINES or max(map(len, lines := text.split("\n"))) > MAX_LINE_LENGTH:
        cause = f"it has more than {MAX_LINES:,} lines, or a line of more than {MAX_LINE_LENGTH:,} characters"
        raise refusal(path, cause, "cut the trace to fewer days, and write one row on each line")
    return lines


def title_key(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())


def find_header(
    path: Path, lines: Sequence[str], wanted: Iterable[str], splits: Callable[[int], Iterable[Header]], fix: str
) -> Header:
    """The early line that names most of the wanted columns, past any title. `splits` gives the ways to read a line."""
    keys = set(map(title_key, wanted))

    def named(header: Header) -> int:
        return len(keys.intersection(map(title_key, header.titles)))

    best = max((each for at in range(len(lines[:_SEARCHED_LINES])) for each in splits(at)), key=named)
    if named(best) < 2:
        raise refusal(path, "it has no header row" if any(map(str.strip, lines)) else "it is empty", fix)
    return best


def _header(lines: Sequence[str], columns: Mapping[str, FieldInfo], reading: Reading) -> Header:
    """Moves on to its line."""

    def splits(at: int) -> Iterator[Header]:
        for delimiter in ",;\t|":
            yield Header(at, delimiter, next(csv.reader([lines[at]], delimiter=delimiter, skipinitialspace=True)))

    required = ",".join(title for title, column in columns.items() if column.is_required())
    header = find_header(reading.path, lines, columns, splits, f"start it with the line {required}")
    reading.line = header.at + 1
    return header


def _places(titles: Sequence[str], columns: Mapping[str, FieldInfo], reading: Reading) -> Iterator[tuple[str, int]]:
    keys = [title_key(title) for title in titles]
    others = set(keys).difference(map(title_key, columns))
    for title, column in columns.items():
        if keys.count(key := title_key(title)) > 1:
            reading.note(f"two columns are named {title!r}", "remove or rename one")
        if key in keys:
            yield title, keys.index(key)
        elif alike := get_close_matches(key, others, n=1, cutoff=0.85):  # Ignoring it would change the result.
            typed = show(titles[keys.index(alike[0])])
            reading.note(f"the column {typed} looks like {title!r}", "name it that, or remove it")
        elif column.is_required():
            reading.note(f"there is no column {title!r}", "add it to the header and to each row")


def _records(lines: Sequence[str], delimiter: str, width: int, reading: Reading) -> Iterator[list[str]]:
    """Moves on through the rows under the header, and gives the cells of those that are records."""
    above = reading.line or 0
    body = (f"{line}\n" for line in lines[above:])
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    while above + reader.line_num < len(lines):
        reading.line = above + reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            reading.note(f"this is not valid CSV: {error}", "check the quotes in this row")
            continue
        if not any(cells):
            continue
        if len(cells) > width:  # Even if the last are empty: a bare decimal comma has shifted the others.
            fix = f"remove the extra cell, or put quotes around any value that holds a {delimiter!r}"
            reading.note(f"this row has {len(cells)} cells, and the header {width}", fix)
        elif not any(cells[1:]):
            reading.note(f"this row holds only {show(cells[0])}", f"remove it, or part its cells with {delimiter!r}")
        elif cells[0].lower() in ("total", "totals", "sum") and not cells[1]:
            reading.note("this is a row of totals", "remove it")
        else:
            yield cells
