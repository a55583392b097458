"""Judges one set of answers from Prometheus: a `Usage`, or the reason not to believe them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairtime.model.errors import Problem
from fairtime.model.usage import Usage
from fairtime.usage.queries import HELD_METRIC, POOL_METRIC, Grid

_MARGIN = 1.05
"""Room above a full pool, for a job that is counted while it hands its GPUs to the next."""


class ReadingError(Exception):
    """A reading failed or was refused. The text holds no measured figure, so it stays the same while the fault does."""

    def __init__(self, cause: str, fix: str) -> None:
        self.problem = Problem(cause, fix)
        super().__init__(str(self.problem))


@dataclass(frozen=True)
class Series:
    labels: Mapping[str, str]
    value: float


@dataclass(frozen=True)
class Answers:
    usage: Sequence[Series]
    coverage: Sequence[Series]
    peaks: Sequence[Series]


def judge(answers: Answers, grid: Grid, capacity: Mapping[str, float], now: float) -> Usage | None:
    """Returns None when Prometheus knows nothing of this controller. Raises `ReadingError`."""
    if not answers.usage and not answers.coverage:
        return None
    _check_label_clash([*answers.usage, *answers.peaks])
    if not answers.usage:
        fix = f"check that {HELD_METRIC} is kept, and that any --usage-query matches series"
        raise ReadingError("the usage query returned nothing", fix)
    coverage = max((series.value for series in answers.coverage), default=0.0)
    if not 0 < coverage < math.inf:
        raise ReadingError(f"Prometheus has no {POOL_METRIC}", "have it scrape the controller and keep that metric")

    gpu_seconds = _by_pool_and_budget(answers.usage)
    peaks = {series.labels.get("pool"): series.value for series in answers.peaks if math.isfinite(series.value)}
    for pool, teams in gpu_seconds.items():
        gpus = max(peaks.get(pool, 0), capacity.get(pool, 0))
        _check_possible(pool, teams, ceiling=gpus * (coverage * grid.window + grid.step) * _MARGIN)
    return Usage(gpu_seconds, min(coverage, 1.0), measured_at=now)


def _check_label_clash(answer: Sequence[Series]) -> None:
    for label in ("pool", "budget"):
        if any(f"exported_{label}" in series.labels for series in answer):
            cause = f"Prometheus renamed the label {label} to exported_{label}, as the scrape target has one too"
            raise ReadingError(cause, "set honor_labels on the scrape job, or drop the target's label")


def _by_pool_and_budget(answer: Sequence[Series]) -> dict[str, dict[str, float]]:
    gpu_seconds: dict[str, dict[str, float]] = {}
    # Sorted, so that the same series is named on every poll.
    for series in sorted(answer, key=lambda series: sorted(series.labels.items())):
        pool, budget = series.labels.get("pool"), series.labels.get("budget")
        if not pool or not budget:
            cause = f"a usage series has no {'budget' if pool else 'pool'} label"
            raise ReadingError(cause, "keep pool and budget in --usage-query and in relabelling rules")
        teams = gpu_seconds.setdefault(pool, {})
        if budget in teams:
            cause = f"there are several usage series for budget {budget} in pool {pool}"
            raise ReadingError(cause, "merge replicas in --usage-query with avg by (pool, budget)")
        if not 0 <= series.value < math.inf:
            kind = "negative" if series.value < 0 else "not a finite number"
            fix = "correct --usage-query, or leave the bad series out with --prometheus-selector"
            raise ReadingError(f"the usage of budget {budget} in pool {pool} is {kind}", fix)
        teams[budget] = series.value
    return gpu_seconds


def _check_possible(pool: str, teams: Mapping[str, float], ceiling: float) -> None:
    if sum(teams.values()) <= ceiling:
        return
    culprit = next((f"budget {team}" for team, used in teams.items() if used > ceiling), "all budgets together")
    fix = "pick one cluster with --prometheus-selector, and check that --usage-query counts each GPU-second once"
    raise ReadingError(f"the usage of {culprit} is more than pool {pool} could have given", fix)
