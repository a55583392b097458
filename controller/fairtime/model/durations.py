"""Durations as people write them: `90s`, `30m`, `1h30m`, `1.5h`, `7d`, or `0`."""

import re

HOUR = 3600.0
DAY = 24 * HOUR

_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PART = r"[0-9]{1,9}(\.[0-9]{1,9})?"

PATTERN = rf"^(0|({_PART}[dhms]){{1,4}})$"
"""What counts as a duration, for the parser, the CRD and the admission policy alike."""


def parse_duration(text: str) -> float:
    """Returns seconds. A bare number other than 0 is refused: `8` could mean hours or seconds."""
    if not re.fullmatch(PATTERN, text):
        raise ValueError(f"{text!r} is not a duration: write a number with its unit, such as 30m, 4h or 1h30m")
    return float(sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([0-9.]+)([dhms])", text)))


def format_duration(seconds: float) -> str:
    """The shortest form that `parse_duration` reads back, to the second. Days appear from two days up."""
    left, parts = round(seconds), []
    for unit, size in _SECONDS.items():
        if left >= (2 * size if unit == "d" else size):
            parts.append(f"{left // size}{unit}")
            left %= size
    return "".join(parts) or "0s"


def format_roughly(seconds: float) -> str:
    """To the minute, from ten minutes up."""
    return format_duration(seconds if seconds < 600 else round(seconds / 60) * 60)
