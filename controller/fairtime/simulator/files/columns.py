"""The columns of a scenario's tables, and the values that each kind takes."""

from dataclasses import dataclass
from enum import Enum, auto

from fairtime.model.errors import RefusedError, show
from fairtime.simulator.files.numbers import Mark, bounded, parse_number, whole

MAX_NUMBER = 1_000_000_000
MAX_NAME = 253

_FORMULA_STARTS = ("=", "+", "-", "@")
_FLAGS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)
_NOTHING = {"", "-", "na", "n/a", "#n/a", "null", "none"}


class Kind(Enum):
    NAME = auto()
    SECONDS = auto()
    INDEX = auto()
    COUNT = auto()
    FLAG = auto()

    @property
    def is_numeric(self) -> bool:
        return self not in (Kind.NAME, Kind.FLAG)


@dataclass(frozen=True)
class Column:
    title: str
    field: str
    """The attribute of the record that it fills."""
    kind: Kind
    required: bool = True

    def parse(self, text: str, mark: Mark | None) -> str | float | bool | None:
        """None where an optional cell is left empty."""
        if not self.required and (not text or (self.kind is not Kind.NAME and text.lower() in _NOTHING)):
            return None
        if not text:
            raise RefusedError("it is empty", "fill it in, or remove the row")
        match self.kind:
            case Kind.NAME:
                return _name(text)
            case Kind.FLAG:
                return _flag(text)
            case Kind.SECONDS:
                return bounded(parse_number(text, mark), 0, MAX_NUMBER)
        return whole(parse_number(text, mark), 1 if self.kind is Kind.COUNT else 0, MAX_NUMBER)


JOB_COLUMNS = (
    Column("job", "job", Kind.NAME),
    Column("team", "team", Kind.NAME),
    Column("submit_s", "submit", Kind.SECONDS),
    Column("duration_s", "duration", Kind.SECONDS),
    Column("pods", "pods", Kind.COUNT),
    Column("gpus_per_pod", "gpus_per_pod", Kind.COUNT),
    Column("min_runtime_s", "window", Kind.SECONDS),
    Column("deadline_s", "deadline", Kind.SECONDS, required=False),
    Column("expected_runtime_s", "expected", Kind.SECONDS, required=False),
    Column("pool", "pool", Kind.NAME, required=False),
    Column("resumable", "resumable", Kind.FLAG, required=False),
    Column("notice_s", "notice", Kind.SECONDS, required=False),
    Column("exit_s", "exit", Kind.SECONDS, required=False),
)
FAULT_COLUMNS = (
    Column("host", "host", Kind.INDEX),
    Column("sick_s", "sick", Kind.SECONDS),
    Column("back_s", "back", Kind.SECONDS),
)


def _name(text: str) -> str:
    """Names are written to runs.csv as they are, so one that a spreadsheet would run is refused here."""
    if text.startswith(_FORMULA_STARTS):
        raise RefusedError(f"a spreadsheet would read {show(text)} as a formula", "start it with a letter or a digit")
    if not text.isprintable():
        raise RefusedError(f"{show(text)} holds a line break or an invisible character", "remove that character")
    if any(part.lstrip('" ').startswith(_FORMULA_STARTS) for part in text.split(";")):
        raise RefusedError(f"a spreadsheet may split {show(text)} at ';' and find a formula", "remove the ';'")
    if len(text) > MAX_NAME:
        raise RefusedError(f"{show(text)} has {len(text)} characters", f"shorten it to {MAX_NAME} or fewer")
    return text


def _flag(text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise RefusedError(f"{show(text)} is neither true nor false", "write true or false")
    return _FLAGS[text.lower()]
