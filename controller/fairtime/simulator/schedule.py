"""What came of playing a scenario, on the model or on a real cluster."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple


class Outcome(StrEnum):
    FINISHED = "finished"
    PREEMPTED = "preempted"
    """For another job, or for a dated reservation."""
    DRAINED = "drained"
    RUNNING = "running"
    """At the scenario's end."""


class Run(NamedTuple):
    """One stretch on GPUs."""

    job: str
    start: float
    end: float
    outcome: Outcome
    hosts: tuple[int, ...]
    """One for each pod."""


class Reservation(NamedTuple):
    """A start time that a job was promised."""

    job: str
    made: float
    promised: float


@dataclass
class Schedule:
    runs: list[Run] = field(default_factory=list)
    reservations: list[Reservation] = field(default_factory=list)
    estimates: dict[str, float | None] = field(default_factory=dict)
    """For a sample of the budgeted jobs, the start that each was told as it came. None if it was told none."""
    false_starts: list[float] = field(default_factory=list)
    """When Kueue alone preempted a job that it had admitted, and whose pods had yet to start. That makes no run."""
