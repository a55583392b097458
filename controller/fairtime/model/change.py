"""What putting one budget tree in place of another comes to."""

from dataclasses import dataclass
from enum import StrEnum

WEEK_HOURS = 168


@dataclass(frozen=True)
class Edit:
    field: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Shift:
    """A budget's fraction of a pool, before and after."""

    budget: str
    old: float
    new: float


@dataclass(frozen=True)
class Period:
    """A stretch in which the shifts in one pool stay the same."""

    pool: str
    gpus: float | None
    start: float | None
    """None for now."""
    end: float | None
    shifts: tuple[Shift, ...]

    @property
    def weekly_hours(self) -> float | None:
        """The GPU-hours of the whole pool."""
        return None if self.gpus is None else self.gpus * WEEK_HOURS


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    REPLACE = "replace"
    DELETE = "delete"
    BLOCKED = "blocked"
    """Someone else's object has the name."""


@dataclass(frozen=True)
class ObjectChange:
    action: Action
    kind: str
    name: str
    fields: tuple[str, ...] = ()


@dataclass(frozen=True)
class JobEffect:
    job: str
    running: bool
    effect: str


@dataclass(frozen=True)
class Change:
    edits: tuple[Edit, ...]
    periods: tuple[Period, ...]
    objects: tuple[ObjectChange, ...]
    jobs: tuple[JobEffect, ...] | None
    """None without a cluster."""
    warnings: tuple[str, ...] = ()
