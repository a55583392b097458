"""The values in the columns. Each reader takes one cell, and raises `RefusedError` for what sacct does not print."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import NamedTuple

from fairtime.model.errors import RefusedError, show

_UNSET = {"", "unknown", "none", "n/a", "(null)", "invalid", "unlimited", "partition_limit"}
_AS_PRINTED = "leave the column as sacct prints it"

_JOB_ID = re.compile(
    r"(?P<number>\d{1,10})(_(?P<task>\d{1,10})|_\[(?P<tasks>[-\d,:.]+)(%\d+)?(?P<closed>\])?(%\d+)?)?"
    r"(\+(?P<component>\d{1,10}))?(?P<step>\.[-\w+]+)?",
    re.ASCII,
)
_TASKS = re.compile(r"(\d{1,10})(?:-(\d{1,10})(?::([1-9]\d{0,9}))?)?")
_DURATION = re.compile(r"(?:(?:(\d{1,5})-)?(\d{1,6}):)?(\d{1,2}):(\d\d)(?:\.\d+)?", re.ASCII)
_COUNT = re.compile(r"(\d{1,9}(?:\.\d+)?)(K?)(?:-\d+K?)?", re.ASCII)
_STATE = re.compile(r"([A-Z_]*)(?: BY \S+)?\+?")
_GRES = re.compile(r"(PER_[A-Z]+:)?(?:gres[:/])?(?:gpu|7696487)(?::(?!\d+$)([^:]+))?(?::(\d{1,9}))?", re.ASCII)
"""The number is Slurm's own id for `gpu`, which some releases print in its place."""

TRES_ITEM = re.compile(r"([A-Za-z][^=,\s]*)=(\d[^=,\s]*)")


class JobId(NamedTuple):
    number: str
    tasks: tuple[range, ...]
    """Of an array. Those that have not started share a row."""
    is_cut: bool
    """The list of tasks was longer than sacct prints."""
    component: int | None
    """Of a heterogeneous job."""
    is_step: bool


class Resources(NamedTuple):
    gpus: int = 0
    model: str = ""
    """Of most of the GPUs. Empty if Slurm does not say."""
    nodes: int = 0
    per_node: bool = False
    """`gpus` is for each node."""


def job_id(text: str) -> JobId:
    if not (found := _JOB_ID.fullmatch(text)):
        raise RefusedError(f"{show(text)} is not a job's id", _AS_PRINTED)
    listed = (found["task"] or found["tasks"] or "").split(",")
    is_cut = bool(found["tasks"]) and (listed[-1].endswith(".") or not found["closed"])
    tasks = tuple(map(_tasks, filter(None, listed[:-1] if is_cut else listed)))
    component = int(found["component"]) if found["component"] else None
    return JobId(found["number"], tasks, is_cut, component, bool(found["step"]))


def _tasks(text: str) -> range:
    if not (found := _TASKS.fullmatch(text)):
        raise RefusedError(f"{show(text)} is not a range of an array's tasks", _AS_PRINTED)
    return range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))


@cache
def name(text: str) -> str:
    if not text.isprintable():
        raise RefusedError(f"{show(text)} holds a line break or an invisible character", "remove that character")
    return text


@cache
def state(text: str) -> str:
    if not (found := _STATE.fullmatch(text.upper())):
        raise RefusedError(f"{show(text)} is not a job's state", _AS_PRINTED)
    return found[1]


def duration(text: str) -> int | None:
    """In seconds."""
    if text.lower() in _UNSET:
        return None
    if not (found := _DURATION.fullmatch(text)):
        raise RefusedError(f"{show(text)} is not a duration", "write it as sacct does, like 04:30:00 or 2-04:30:00")
    days, hours, minutes, seconds = (int(part or 0) for part in found.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def count(text: str) -> int | None:
    """Of a range, the least. To sacct, K is 1,024."""
    if text.lower() in _UNSET:
        return None
    if not ((found := _COUNT.fullmatch(text)) and (found[2] or re.fullmatch(r"\d+(\.0)?", found[1]))):
        raise RefusedError(f"{show(text)} is not a whole number", "write all its digits, with no separator or exponent")
    return round(float(found[1]) * (1024 if found[2] else 1))


def minutes(text: str) -> int | None:
    """In seconds."""
    return None if (number := count(text)) is None else 60 * number


@cache
def tres(text: str) -> Resources:
    """Slurm may give the total as `gres/gpu`, each model as `gres/gpu:a100`, or the same GPUs in both ways."""
    amounts = {}
    for item in () if text.lower() in _UNSET else text.lower().split(","):
        if not (found := TRES_ITEM.fullmatch(item.strip())):
            raise RefusedError(f"{show(text)} is not a list of resources", "write it like cpu=8,gres/gpu=2,node=1")
        amounts[found[1]] = found[2]
    gpus = {key.partition(":")[2]: count(n) or 0 for key, n in amounts.items() if key.split(":")[0] == "gres/gpu"}
    total = gpus.pop("", 0)
    return Resources(max(total, sum(gpus.values())), _most(gpus), count(amounts.get("node", "")) or 0)


@cache
def gres(text: str) -> Resources:
    """The columns of Slurm before 20.11. They count for the whole job, unless they say otherwise."""
    gpus: Counter[str] = Counter()
    scopes = set()
    for item in name(text).split(","):
        if found := _GRES.fullmatch(re.sub(r"\(.*", "", item).strip()):
            gpus[(found[2] or "").lower()] += int(found[3] or 1)
            scopes.add(found[1])
    total = gpus.pop("", 0)
    return Resources(max(total, gpus.total()), _most(gpus), per_node=bool(scopes - {None, "PER_JOB:"}))


def _most(gpus: dict[str, int]) -> str:
    return max(gpus, key=gpus.__getitem__, default="")


@dataclass
class Times:
    """Reads the times of one export, as seconds since 1970."""

    zone: tzinfo | None = None
    pattern: str | None = None
    """For strptime, if SLURM_TIME_FORMAT or a spreadsheet has changed their form."""
    zone_guessed: bool = False

    def read(self, text: str) -> float | None:
        if text.lower() in _UNSET or text == "0":
            return None
        if re.fullmatch(r"[0-9]{9,10}", text):
            return float(text)
        moment = self._parse(text)
        if not (moment and 1970 < moment.year < 3000):
            fix = "give its form with --time-format, such as '%d/%m/%Y %H:%M', or export without SLURM_TIME_FORMAT"
            raise RefusedError(f"{show(text)} is not a time like 2030-01-31T17:00:00", fix)
        self.zone_guessed |= not (moment.tzinfo or self.zone)
        return moment.replace(tzinfo=moment.tzinfo or self.zone or UTC).timestamp()

    def _parse(self, text: str) -> datetime | None:
        with suppress(ValueError, re.error):
            if self.pattern:
                return datetime.strptime(text, self.pattern)  # noqa: DTZ007
            if ":" in text:  # A date alone would make every wait a whole number of days.
                return datetime.fromisoformat(text)
        return None
