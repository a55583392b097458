"""One reading of usage: the PromQL that takes it, and whether its answers can be believed.

The controller exports two gauges, the GPUs that each team holds and those that each pool has. Summed over the window,
the first gives GPU-seconds. The second gives the coverage, what was on offer, and a ceiling that no true answer
can pass: a wrong selector or a doubled series would otherwise shift every team's standing unnoticed.

A third gauge has what each user holds. It is asked for and judged apart, so that the teams' figures never depend on it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from string import Template

from fairtime.model.usage import READINGS_PER_WINDOW, ByUser, Usage
from fairtime.usage.prometheus import PrometheusSettings, ReadingError, Series, ask, ask_over_time

HELD_METRIC = "fairtime_gpus_held"
POOL_METRIC = "fairtime_pool_gpus"
USER_METRIC = "fairtime_user_gpus_held"

_LOOKBACK = 300
"""How many seconds Prometheus looks back for the latest sample of a series, by default."""


_MARGIN = 1.05
"""Room above a full pool, for a job that is counted while it hands its GPUs to the next."""


class RefusedError(ReadingError):
    """Prometheus has answered, and the answer cannot be believed."""


@dataclass(frozen=True)
class Grid:
    """A usage window, cut into steps of whole seconds: five minutes for seven days."""

    window: float
    length: int | None = None
    """In steps, for a query of less than the window."""

    @property
    def step(self) -> int:
        return math.ceil(self.window / READINGS_PER_WINDOW)

    @property
    def steps(self) -> int:
        return self.length or math.ceil(self.window / self.step)

    def ending(self, now: float) -> range:
        """The numbers of the window's steps. Step n ends at the Unix time `n * step`."""
        last = int(now // self.step)
        return range(last - self.steps + 1, last + 1)

    def over(self, steps: range) -> "Grid":
        return replace(self, length=len(steps))

    def instant(self, steps: range) -> float:
        """When to evaluate: just after the last step. Exactly on it, Prometheus 2 counts one step more than 3."""
        return steps[-1] * self.step + 0.001


Query = Callable[[Grid, str], str]
"""PromQL, for a grid and a selector."""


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


def users_query(grid: Grid, selector: str = "") -> str:
    """GPU-seconds by pool, budget and user.

    A user has a series only while they hold GPUs. The mean of its samples would charge a job of one scrape for a whole
    step, so their sum is divided by all of the step's scrapes, which the pool's gauge counts.
    """
    held, scrapes = _series(USER_METRIC, selector), _series(POOL_METRIC, selector)
    mean = "sum by (pool, budget, user, exported_user) ({}) / on (pool) group_left sum by (pool) ({})".format
    in_step = f"count_over_time({scrapes}[{grid.step}s])"
    value = mean(f"sum_over_time({held}[{grid.step}s])", in_step)
    latest = mean(held, f"count by (pool) ({scrapes})") + f" unless on (pool) {in_step}"
    return f"sum_over_time({_subquery(grid, value, latest)}) * {grid.step}"


def sizes_query(grid: Grid, selector: str = "") -> str:
    """The GPUs of each pool, in each step in which the controller was scraped."""
    return _per_step(grid, "avg by (pool)", POOL_METRIC, selector)


def scrapes_query(grid: Grid, selector: str = "") -> str:
    """How many samples each step has, or else the times of those that stand in. Late or deleted ones change it."""
    series = _series(POOL_METRIC, selector)
    return _subquery(grid, f"sum(count_over_time({series}[{grid.step}s]))", f"sum(timestamp({series}))")


def peak_query(grid: Grid, selector: str = "") -> str:
    """The most GPUs that each pool had, over every sample that the usage query can see."""
    reach = grid.steps * grid.step + _LOOKBACK
    return f"max by (pool, exported_pool) (max_over_time({_series(POOL_METRIC, selector)}[{reach}s]))"


def _per_step(grid: Grid, merge: str, metric: str, selector: str) -> str:
    """A subquery with the mean of all scrapes in each step, so that no short job hides between two steps."""
    series = _series(metric, selector)
    return _subquery(grid, f"{merge} (avg_over_time({series}[{grid.step}s]))", f"{merge} ({series})")


def _subquery(grid: Grid, value: str, latest: str) -> str:
    if grid.step < _LOOKBACK:
        # A step shorter than the scrape interval may hold no sample: the latest one stands in.
        # For longer steps this finds nothing new, and would double what Prometheus holds in memory.
        value += f" or {latest}"
    return f"({value})[{grid.steps * grid.step}s:{grid.step}s]"


def _series(metric: str, selector: str) -> str:
    return f"{metric}{{{selector}}}" if selector else metric


@dataclass(frozen=True)
class Survey:
    """What Prometheus has of the pools' gauge, by the number of the step. With so few series, that is quickly read."""

    sizes: Mapping[str, Mapping[int, float]]
    """By pool."""
    scrapes: Mapping[int, float]

    def offered(self, pool: str, steps: range, grid: Grid) -> float:
        sizes = self.sizes.get(pool, {})
        return grid.step * sum(size for step in steps if 0 < (size := sizes.get(step, 0)) < math.inf)

    def joined(self, other: "Survey") -> "Survey":
        pools = {*self.sizes, *other.sizes}
        sizes = {pool: {**self.sizes.get(pool, {}), **other.sizes.get(pool, {})} for pool in pools}
        return Survey(sizes, {**self.scrapes, **other.scrapes})


def survey(settings: PrometheusSettings, grid: Grid, steps: range) -> Survey:
    """Raises `ReadingError`."""

    def by_pool(query: Query) -> dict[str, dict[int, float]]:
        rows = ask_over_time(settings, query(grid.over(steps), settings.selector), grid.instant(steps))
        return {row.labels.get("pool", ""): {round(at / grid.step): value for at, value in row.values} for row in rows}

    return Survey(by_pool(sizes_query), by_pool(scrapes_query).get("", {}))


Source = Callable[[Query, range, Survey], Sequence[Series]]
"""Answers a query about some of the steps of a survey."""


@dataclass(frozen=True)
class Answers:
    usage: Sequence[Series]
    survey: Survey
    peaks: Sequence[Series]


def fetch(settings: PrometheusSettings, grid: Grid, now: float, source: Source | None = None) -> Answers:
    """Asks about the same steps each time, so that the answers agree. Raises `ReadingError`.

    With no `source`, the whole window is read in one query. So is an operator's own, whose parts may not add up.
    """
    steps = grid.ending(now)
    at, found = grid.instant(steps), survey(settings, grid, steps)
    peaks = ask(settings, peak_query(grid, settings.selector), at)
    if source and found.scrapes and settings.query is None:
        return Answers(source(usage_query, steps, found), found, peaks)
    return Answers(ask(settings, usage_query(grid, settings.selector, settings.query), at), found, peaks)


def judge(answers: Answers, grid: Grid, capacity: Mapping[str, float], now: float) -> Usage | None:
    """Returns None when Prometheus knows nothing of this controller. Raises `ReadingError`."""
    found = answers.survey
    if not answers.usage and not found.scrapes:
        return None
    _check_label_clash([*answers.usage, *answers.peaks])
    if not answers.usage:
        fix = f"check that {HELD_METRIC} is kept, and that any --usage-query matches series"
        raise RefusedError("the usage query returned nothing", fix)
    if not (coverage := len(found.scrapes) / grid.steps):
        raise RefusedError(f"Prometheus has no {POOL_METRIC}", "have it scrape the controller and keep that metric")

    gpu_seconds = by_team(answers.usage)
    peaks = {series.labels.get("pool"): series.value for series in answers.peaks if math.isfinite(series.value)}
    for pool, teams in gpu_seconds.items():
        # Jobs run on, and pay, on hosts that are out of service. If all were, and have gone, nothing says how many.
        if (gpus := max(peaks.get(pool, 0), capacity.get(pool, 0))) or pool not in peaks:
            _check_possible(pool, teams, ceiling=gpus * (coverage * grid.window + grid.step) * _MARGIN)
    offered = {pool: found.offered(pool, grid.ending(now), grid) for pool in found.sizes}
    return Usage(gpu_seconds, min(coverage, 1.0), measured_at=now, offered=offered)


def read_users(
    settings: PrometheusSettings,
    answers: Answers,
    grid: Grid,
    capacity: Mapping[str, float],
    now: float,
    source: Source | None = None,
) -> ByUser:
    """Once the teams' `answers` have been judged good. Raises `ReadingError`."""
    if any("user" in series.labels for series in answers.usage):  # It is an operator's own query.
        return _by_user(answers.usage)
    steps = grid.ending(now)
    if source:
        users = source(users_query, steps, answers.survey)
    else:
        users = ask(settings, users_query(grid, settings.selector), grid.instant(steps))
    if users:
        judge(replace(answers, usage=users), grid, capacity, now)
    return _by_user(users)


def _check_label_clash(answer: Sequence[Series]) -> None:
    for label in ("pool", "budget", "user"):
        if any(f"exported_{label}" in series.labels for series in answer):
            cause = f"Prometheus renamed the label {label} to exported_{label}, as the scrape target has one too"
            raise RefusedError(cause, "set honor_labels on the scrape job, or drop the target's label")


def by_team(answer: Sequence[Series]) -> dict[str, dict[str, float]]:
    """Raises `ReadingError`."""
    pools = _by_user(answer).items()
    return {pool: {team: sum(users.values()) for team, users in teams.items()} for pool, teams in pools}


def _by_user(answer: Sequence[Series]) -> ByUser:
    """A series with no user is nobody's: Prometheus keeps no label that is empty."""
    gpu_seconds: dict[str, dict[str, dict[str, float]]] = {}
    # Sorted, so that the same series is named on every poll.
    for series in sorted(answer, key=lambda series: sorted(series.labels.items())):
        pool, budget = series.labels.get("pool"), series.labels.get("budget")
        if not pool or not budget:
            cause = f"a usage series has no {'budget' if pool else 'pool'} label"
            raise RefusedError(cause, "keep pool and budget in --usage-query and in relabelling rules")
        users, user = gpu_seconds.setdefault(pool, {}).setdefault(budget, {}), series.labels.get("user", "")
        if user in users:
            cause = f"there are several usage series for budget {budget} in pool {pool}"
            raise RefusedError(cause, "merge replicas in --usage-query with avg by (pool, budget)")
        if not 0 <= series.value < math.inf:
            kind = "negative" if series.value < 0 else "not a finite number"
            fix = "correct --usage-query, or leave the bad series out with --prometheus-selector"
            raise RefusedError(f"the usage of budget {budget} in pool {pool} is {kind}", fix)
        users[user] = series.value
    return gpu_seconds


def _check_possible(pool: str, teams: Mapping[str, float], ceiling: float) -> None:
    if sum(teams.values()) <= ceiling:
        return
    culprit = next((f"budget {team}" for team, used in teams.items() if used > ceiling), "all budgets together")
    fix = "pick one cluster with --prometheus-selector, and check that --usage-query counts each GPU-second once"
    raise RefusedError(f"the usage of {culprit} is more than pool {pool} could have given", fix)


def expected_coverage(window: float, installed_at: float, now: float) -> float:
    """How much of the window Prometheus should know. A new install has nothing to miss."""
    return min(1.0, max(0.0, now - installed_at) / window)
