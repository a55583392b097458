"""What each team has used over the usage window."""

from collections.abc import Mapping
from dataclasses import dataclass, field

READINGS_PER_WINDOW = 2016
"""One every 5 minutes for 7 days."""


@dataclass(frozen=True)
class Usage:
    gpu_seconds: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """By pool, then by team, under the name that the team had when it was measured."""

    coverage: float = 0.0
    """The fraction of the window that these figures account for. The rest is unknown, not zero."""

    measured_at: float | None = None
    """When the figures were read, as Unix time. None before the first good reading."""

    problem: str | None = None
    """Why the figures are old or partly remembered, in words for an operator. None when all is well."""

    def __hash__(self) -> int:
        return hash((self.measured_at, self.coverage))
