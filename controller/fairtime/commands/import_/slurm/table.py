"""sacct's output as rows.

It looks like CSV and is not. sacct quotes nothing, so a job's name or command may hold the delimiter and line breaks,
and the delimiter may be any text. A row is therefore found by what its cells must look like: the one way of dealing
them out to the columns, with any surplus going to those of free text, in which every value can be read.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairtime.commands.import_.slurm.cells import TRES_ITEM
from fairtime.model.errors import InputError, RefusedError, show
from fairtime.model.wording import plural
from fairtime.simulator.tables import Header, Reading, find_header, read_lines, title_key

COMMAND = (
    "TZ=UTC sacct --allusers --allocations --duplicates --parsable2 --starttime now-30days --format "
    "JobID,User,Account,Partition,QOS,State,Submit,Eligible,Start,End,ElapsedRaw,Timelimit,ReqTRES,AllocTRES"
)
AGAIN = f"export it again, with: {COMMAND}"

_FREE_TEXT = {
    *("jobname", "comment", "admincomment", "systemcomment", "extra", "constraints", "submitline"),
    *("workdir", "container", "stdin", "stdout", "stderr", "reason", "wckey", "reservation"),
}
_LISTS = {"partition", "nodelist", "flags", "licenses", "qosreq"}
"""Of values with commas between them."""
_MOST_LINES = 500
"""In one row."""

Reader = Callable[[str], Any]
Row = dict[str, Any]


class Table:
    """`readers` has one for each column that is wanted, by its title. Other columns are passed over."""

    def __init__(self, path: Path, readers: Mapping[str, Reader]) -> None:
        self._lines, self._reading, self._readers = read_lines(path), Reading(path), readers
        self._told: set[tuple[str, str]] = set()
        wanted = {title_key(title): title for title in readers}
        self._top, self._delimiter, titles = find_header(path, self._lines, readers, self._as_header, AGAIN)
        self._keys, self._spans = [*map(title_key, titles)], self._ruler(self._top)
        self.places = {title: self._keys.index(key) for key, title in wanted.items() if key in self._keys}
        self.header_line = self._top + 1
        self.stray_lines = 0
        """Those taken for a part of the free text at a row's start or end."""

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each with its line. Raises `InputError` at the end if any could not be read."""
        at = self._top + 1
        while at < len(self._lines):
            self._reading.line, taken = at + 1, 1
            if not self._is_filler(at):
                rows, taken = self._row_from(at)
                if len(rows) == 1:
                    yield at + 1, rows[0]
                elif rows:
                    cause = (
                        f"a name or comment in this row holds {self._delimiter!r}, so its cells cannot be told apart"
                    )
                    self._note("", cause, AGAIN)
                else:
                    self._complain(self._splits(self._lines[at])[0])
            at += taken
        if self._reading.problems:
            raise InputError(self._reading.problems)

    def _as_header(self, at: int) -> list[Header]:
        line, spans = self._lines[at], self._ruler(at)
        delimiter = _delimiter(line)
        return [Header(at, delimiter, [line[span] for span in spans] if spans else line.split(delimiter))]

    def _ruler(self, at: int) -> list[slice]:
        """Without --parsable, dashes under the titles show where the columns are."""
        below = "".join(self._lines[at + 1 : at + 2])
        return [slice(*dashes.span()) for dashes in re.finditer("-+", below)] if set(below) == {"-", " "} else []

    def _is_filler(self, at: int) -> bool:
        """An empty row, the ruler, or the header of a further export."""
        line = self._lines[at]
        return not line.strip(f'{self._delimiter}"- \t') or line.lstrip("\ufeff") == self._lines[self._top]

    def _row_from(self, at: int) -> tuple[list[Row], int]:
        """The ways to read the row that starts there, and the lines that it takes. It swallows no whole row."""
        for end in range(at + 1, min(at + _MOST_LINES, len(self._lines)) + 1):
            if end > at + 1 and self._is_a_row(self._splits(self._lines[end - 1])[0]):
                break
            for cells in self._splits("\n".join(self._lines[at:end])):
                if rows := self._deal(cells):
                    return rows, end - at
        return [], 1

    def _is_a_row(self, cells: Sequence[str]) -> bool:
        """Sound or not."""
        return len(cells) >= len(self._keys) and (self._has_an_id(cells) or bool(self._deal(cells)))

    def _splits(self, text: str) -> list[list[str]]:
        """As a spreadsheet would have meant it, if there are quotes, and as sacct would."""
        if self._spans:
            return [[text[span] for span in self._spans]]
        plain = text.split(self._delimiter)
        splits = [_with_whole_lists(plain) if self._delimiter == "," else plain]
        if '"' in text and len(self._delimiter) == 1:
            with suppress(csv.Error):
                splits[:0] = csv.reader([text], delimiter=self._delimiter, skipinitialspace=True, strict=True)
        return splits

    def _deal(self, cells: Sequence[str]) -> list[Row]:
        if (surplus := len(cells) - len(self._keys)) <= 0:
            with suppress(RefusedError):
                return [] if surplus else [{title: self._value(title, cells[at]) for title, at in self.places.items()}]
            return []
        titles = {at: title for title, at in self.places.items()}
        ways: set[tuple[int, tuple[tuple[str, Any], ...]]] = {(0, ())}  # The surplus dealt so far, and the values.
        for at, key in enumerate(self._keys):
            stretches = key in _FREE_TEXT or key == "state" or (key in _LISTS and self._delimiter == ",")
            before, ways = ways, set()
            for dealt, values in before:
                for more in range(dealt, surplus + 1) if stretches else (dealt,):
                    with suppress(RefusedError):
                        text = self._delimiter.join(cells[at + dealt : at + more + 1]) if at in titles else ""
                        read = ((titles[at], self._value(titles[at], text)),) if at in titles else ()
                        ways.add((more, values + read))
        return [dict(values) for dealt, values in ways if dealt == surplus]

    def _value(self, title: str, cell: str) -> Any:
        text = cell.strip()
        if self._spans and text.endswith("+") and title != "State" and not (title == "JobID" and "." in text):
            raise RefusedError(f"sacct has cut {show(text)} to the column's width", AGAIN)
        return self._readers[title](text)

    def _complain(self, cells: Sequence[str]) -> None:
        """Says why no row starts on this line, unless it is a part of one."""
        if len(cells) == len(self._keys):
            for title, at in self.places.items():
                try:
                    self._value(title, cells[at])
                except RefusedError as error:
                    self._note(title, f"{title}: {error.cause}", error.fix)
        elif (
            {self._keys[0], self._keys[-1]} & _FREE_TEXT and len(cells) < len(self._keys) and not self._has_an_id(cells)
        ):
            self.stray_lines += 1
        else:
            cause = f"this row has {plural(len(cells), 'cell')}, and the header {len(self._keys)}"
            self._note("", cause, f"mend or remove it, or {AGAIN}")

    def _has_an_id(self, cells: Sequence[str]) -> bool:
        ids = (cells[at] for title, at in self.places.items() if title.startswith("JobID") and at < len(cells) - 1)
        return any(re.fullmatch(r"\d\S*", each.strip()) for each in ids)

    def _note(self, title: str, cause: str, fix: str) -> None:
        """What is wrong with a column is usually so in every row, and is told once."""
        if (title, fix) not in self._told:
            self._told.add((title, fix))
            self._reading.note(cause, fix)


def _delimiter(header: str) -> str:
    gaps = Counter(gap.strip(" ") for gap in re.findall(r"\W+", header.replace('"', "")))
    return next((gap for gap, _ in gaps.most_common() if gap), " ")


def _with_whole_lists(cells: Sequence[str]) -> list[str]:
    """Puts together what --delimiter=, leaves in pieces: `cpu=8,node=1` and `7_[1,3]`."""
    whole: list[str] = []
    for cell in cells:
        last = whole[-1] if whole else ""
        item = TRES_ITEM.fullmatch(cell)
        goes_on = item and TRES_ITEM.match(last) and f",{item[1]}=" not in f",{last}"
        if goes_on or (re.search(r"\[[-\d,:]+$", last) and re.match(r"[\d.]", cell)):
            whole[-1] += f",{cell}"
        else:
            whole.append(cell)
    return whole
