"""Finds a table's header: its line, its delimiter, and where each column stands."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from fairtime.model.errors import show
from fairtime.simulator.files.columns import Column
from fairtime.simulator.files.problems import Flaws, refusal

MAX_COLUMNS = 256

_DELIMITERS = ",;\t|"
_SEARCHED_LINES = 20
_LIKENESS = 0.85


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    titles: list[str]
    places: dict[Column, int]


def find_header(lines: Sequence[str], columns: Sequence[Column], path: Path) -> Header:
    """The early line that names most columns, so that a title above it is passed over."""
    header = max(_candidates(lines, columns), key=lambda candidate: len(candidate.places), default=None)
    if header is None or len(header.places) < 2:
        cause = "it has no header row" if any(map(str.strip, lines)) else "it is empty"
        raise refusal(path, cause, f"start it with the line {','.join(c.title for c in columns if c.required)}")
    if len(header.titles) > MAX_COLUMNS:
        raise refusal(path, f"it has more than {MAX_COLUMNS} columns", "drop the unused ones", header.line)
    return header


def header_flaws(header: Header, columns: Sequence[Column]) -> Flaws:
    keys = [_key(title) for title in header.titles]
    extras = {key: header.titles[place] for place, key in enumerate(keys) if place not in header.places.values()}
    for column in columns:
        key = _key(column.title)
        if keys.count(key) > 1:
            yield f"two columns are named {column.title!r}", "remove or rename one"
        elif key in keys:
            continue
        elif alike := get_close_matches(key, extras, n=1, cutoff=_LIKENESS):  # Ignoring it would change the result.
            yield f"the column {show(extras[alike[0]])} looks like {column.title!r}", "name it that, or remove it"
        elif column.required:
            yield f"there is no column {column.title!r}", "add it to the header and to each row"


def _candidates(lines: Sequence[str], columns: Sequence[Column]) -> Iterator[Header]:
    for number, line in enumerate(lines[:_SEARCHED_LINES], 1):
        for delimiter in _DELIMITERS:
            titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            keys = [_key(title) for title in titles]
            places = {column: keys.index(key) for column in columns if (key := _key(column.title)) in keys}
            yield Header(number, delimiter, titles, places)


def _key(title: str) -> str:
    return re.sub(r"[\W_]", "", title.casefold())
