"""Scenario time against the wall clock."""

from dataclasses import dataclass
from datetime import UTC, datetime


@dataclass(frozen=True)
class Pace:
    speedup: float
    origin: float = 0.0
    """The Unix time at which the scenario starts."""

    def scenario_time(self, unix: float) -> float:
        return (unix - self.origin) * self.speedup

    def timestamp(self, moment: float) -> str:
        """A moment of the scenario, in RFC 3339."""
        return datetime.fromtimestamp(self.origin + moment / self.speedup, UTC).isoformat(timespec="milliseconds")

    def duration(self, seconds: float) -> str:
        """A stretch of the scenario, as an annotation or a tree would give it. Only zero becomes zero."""
        return f"{max(seconds / self.speedup, 0.001):.3f}s" if seconds else "0"
