"""The PromQL that turns two gauges into GPU-seconds, coverage and each pool's peak size."""

import math
from dataclasses import dataclass
from string import Template

from fairtime.model.usage import READINGS_PER_WINDOW

HELD_METRIC = "fairtime_gpus_held"
POOL_METRIC = "fairtime_pool_gpus"
PLACEHOLDERS = ("window", "window_seconds", "step", "step_seconds", "selector")

_LOOKBACK = 300
"""How many seconds Prometheus looks back for the latest sample of a series, by default."""


@dataclass(frozen=True)
class Grid:
    """A usage window, cut into steps of whole seconds: five minutes for seven days."""

    window: float

    @property
    def step(self) -> int:
        return math.ceil(self.window / READINGS_PER_WINDOW)

    @property
    def steps(self) -> int:
        return math.ceil(self.window / self.step)

    def instant(self, now: float) -> float:
        """When to evaluate: just after the latest step. Exactly on it, Prometheus 2 counts one step more than 3."""
        return now // self.step * self.step + 0.001


def usage_query(grid: Grid, selector: str = "", override: str | None = None) -> str:
    """GPU-seconds by pool and budget."""
    window = math.ceil(grid.window)
    if override is not None:
        return Template(override).safe_substitute(
            window=f"{window}s", window_seconds=window, step=f"{grid.step}s", step_seconds=grid.step, selector=selector
        )
    # Replicas are averaged. Their scrapes fall at different moments, so the larger of the two would charge
    # each job from the first to see it start until the last to see it end.
    # The exported_ labels are normally absent. Keeping them shows when a target's label has displaced ours.
    held = _per_step(grid, "avg by (pool, budget, exported_pool, exported_budget)", HELD_METRIC, selector)
    return f"sum_over_time({held}) * {grid.step}"


def coverage_query(grid: Grid, selector: str = "") -> str:
    """The fraction of the window's steps in which the controller was scraped."""
    return f"count_over_time({_per_step(grid, 'count', POOL_METRIC, selector)}) / {grid.steps}"


def peak_query(grid: Grid, selector: str = "") -> str:
    """The most GPUs that each pool had, over every sample that the usage query can see."""
    reach = grid.steps * grid.step + _LOOKBACK
    return f"max by (pool, exported_pool) (max_over_time({_series(POOL_METRIC, selector)}[{reach}s]))"


def _per_step(grid: Grid, merge: str, metric: str, selector: str) -> str:
    """A subquery with the mean of all scrapes in each step, so that no short job hides between two steps."""
    series = _series(metric, selector)
    value = f"{merge} (avg_over_time({series}[{grid.step}s]))"
    if grid.step < _LOOKBACK:
        # A step shorter than the scrape interval may hold no sample: the latest one stands in.
        # For longer steps this finds nothing new, and would double what Prometheus holds in memory.
        value += f" or {merge} ({series})"
    return f"({value})[{grid.steps * grid.step}s:{grid.step}s]"


def _series(metric: str, selector: str) -> str:
    return f"{metric}{{{selector}}}" if selector else metric
