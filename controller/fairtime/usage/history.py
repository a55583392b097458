"""What is known about usage, carried from one reading to the next so that missing data never reads as zero."""

from dataclasses import dataclass, replace

from fairtime.model.errors import Problem
from fairtime.model.usage import Usage
from fairtime.usage.queries import POOL_METRIC, Grid

_EMPTY = Problem(
    f"Prometheus has no {POOL_METRIC} in the usage window",
    "check that it scrapes the controller, and --prometheus-selector",
)
_LOST = Problem(
    "Prometheus has lost part of its history, so remembered figures stand in until that part leaves the window",
    "give it persistent storage and a retention longer than the usage window",
)
_KEPT = 0.9
"""A reading with less than this much of the coverage that it should have has lost data."""


@dataclass(frozen=True)
class History:
    window: float
    usage: Usage
    lost: Usage | None = None
    """What Prometheus once reported and no longer has. Its `measured_at` is when that stretch of time ended."""
    estimated: bool = False
    """The figures were scaled down from a longer window, so their coverage is no evidence of a loss."""

    @property
    def failing(self) -> bool:
        """Whether the last poll brought no good reading. Bridging a loss is no failure: asking again won't mend it."""
        return self.usage.problem not in (None, str(_LOST))

    def after_reading(self, reading: Usage | None, now: float) -> "History":
        """Takes in a reading that was judged good. None stands for an empty answer."""
        if reading is None:
            # A new install has nothing to miss. One that had figures still does, even once they have expired.
            missed = self.usage.measured_at is not None
            return self.after_failure(str(_EMPTY), now) if missed else History(self.window, Usage())
        lost = self.lost
        if not self.estimated and self._falls_short(self._bridge(reading, lost, now), self.usage, now):
            lost = self._difference(reading, now)
        usage = self._bridge(reading, lost, now)
        return History(self.window, usage, lost if usage.problem else None)

    def after_failure(self, problem: str, now: float) -> "History":
        return replace(self, usage=replace(self.usage, problem=problem)).expire(now)

    def expire(self, now: float) -> "History":
        """Drops figures of which no part is still inside the window."""
        if self._age(self.usage, now) < 1:
            return self
        return History(self.window, replace(self.usage, gpu_seconds={}, coverage=0.0))

    def resize(self, window: float) -> "History":
        """The same knowledge, stated for another window."""
        if window == self.window:
            return self
        ratio = self.window / window
        lost = self.lost and _resized(self.lost, ratio)
        return History(window, _resized(self.usage, ratio), lost, estimated=self.estimated or ratio > 1)

    def recall(self, seed: "History", now: float) -> "History":
        """Adopts figures from before a restart, unless those at hand already account for as much."""
        seed = seed.resize(self.window).expire(now)
        if seed.usage.coverage and (not self.usage.coverage or self._falls_short(self.usage, seed.usage, now)):
            return replace(seed, usage=replace(seed.usage, problem=self.usage.problem or seed.usage.problem))
        return self

    def _age(self, usage: Usage, now: float) -> float:
        """In windows."""
        return 0.0 if usage.measured_at is None else max(0.0, now - usage.measured_at) / self.window

    def _falls_short(self, usage: Usage, earlier: Usage, now: float) -> bool:
        # Time alone takes coverage away no faster than it passes, even if nothing was scraped since.
        expected = earlier.coverage - self._age(earlier, now)
        return usage.coverage < expected * _KEPT - 2 / Grid(self.window).steps

    def _overlap(self, reading: Usage, earlier: Usage, now: float) -> tuple[float, float]:
        """How much of the window `earlier` still accounts for, and how much of that `reading` has too."""
        age = self._age(earlier, now)
        return min(earlier.coverage, 1 - age), max(0.0, reading.coverage - age)

    def _difference(self, reading: Usage, now: float) -> Usage:
        """The part of the last figures that `reading` lacks, taking it that Prometheus kept its newest data."""
        inside, shared = self._overlap(reading, self.usage, now)
        gpu_seconds = _mix((self.usage, inside / self.usage.coverage), (reading, -shared / reading.coverage))
        ended = now - (self._age(self.usage, now) + shared) * self.window
        return Usage(gpu_seconds, inside - shared, ended)

    def _bridge(self, reading: Usage, lost: Usage | None, now: float) -> Usage:
        if lost is None:
            return reading
        inside, shared = self._overlap(reading, lost, now)
        missing = inside - shared
        if missing < 1 / Grid(self.window).steps:  # It has left the window, or Prometheus has it again.
            return reading
        gpu_seconds = _mix((reading, 1.0), (lost, missing / lost.coverage))
        return Usage(gpu_seconds, min(1.0, reading.coverage + missing), reading.measured_at, str(_LOST))


def _resized(usage: Usage, ratio: float) -> Usage:
    """A longer window holds the same figures and is less covered. A shorter one holds its share of them."""
    covered = usage.coverage * ratio
    return replace(usage, gpu_seconds=_mix((usage, 1 / max(covered, 1.0))), coverage=min(covered, 1.0))


def _mix(*terms: tuple[Usage, float]) -> dict[str, dict[str, float]]:
    """A weighted sum, team by team, that stops at zero."""
    total: dict[str, dict[str, float]] = {}
    for usage, weight in terms:
        for pool, teams in usage.gpu_seconds.items():
            sums = total.setdefault(pool, {})
            for team, used in teams.items():
                sums[team] = max(0.0, sums.get(team, 0.0) + used * weight)
    return total
