"""Numbers as spreadsheets write them: with a decimal point or a decimal comma, and perhaps in groups of three."""

import re
from collections.abc import Iterable
from typing import Literal

from fairtime.model.errors import RefusedError, show

Mark = Literal[".", ","]
"""What stands before the decimals."""

_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_GROUPING: dict[Mark, str] = {".": f",{_SPACES}", ",": f".{_SPACES}"}
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII
    )
    for mark, grouping in _GROUPING.items()
}
_TO_PYTHON = {mark: str.maketrans(mark, ".", grouping) for mark, grouping in _GROUPING.items()}


def decimal_mark(cells: Iterable[str]) -> Mark | None:
    """The mark of the first cell that can be read in only one way. `1,5` tells; `1,500` does not."""
    for cell in cells:
        if not cell.isdigit() and len(readings := _readings(cell)) == 1:
            return next(iter(readings))
    return None


def parse_number(text: str, mark: Mark | None) -> float:
    """With no mark known, a number is read only if both marks give the same value."""
    if text.isascii() and text.isdigit():
        return float(text)
    readings = _readings(text)
    if not readings:
        raise RefusedError(f"{show(text)} is not a number", "write a plain number, such as 90 or 1.5, with no unit")
    if mark is None:
        if len(values := set(readings.values())) > 1:
            raise RefusedError(
                f"{show(text)} could mean {min(values):g} or {max(values):g}",
                "leave out thousands separators, or write a fourth decimal",
            )
        return values.pop()
    if mark not in readings:
        raise RefusedError(f"{show(text)} does not use this file's decimal mark, {mark!r}", "use one mark throughout")
    return readings[mark]


def bounded(number: float, least: int, most: int) -> float:
    if not least <= number <= most:
        raise RefusedError(f"{number:.12g} is out of range", f"write a number from {least:,} to {most:,}")
    return number


def whole(number: float, least: int, most: int) -> int:
    if bounded(number, least, most) % 1:
        raise RefusedError(f"{number:.12g} is not a whole number", "round it")
    return int(number)


def _readings(text: str) -> dict[Mark, float]:
    return {mark: float(text.translate(_TO_PYTHON[mark])) for mark, form in _PATTERNS.items() if form.fullmatch(text)}
