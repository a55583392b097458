"""What the other clusters of a fleet have used, from the store that they have in common.

Each controller exports its shared pools' usage over the window, as it counts there: filled in, and less refunds. So the
others read one sample of each series, and never measure a cluster a second time. Of an absent one they read the last.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import replace

from fairtime.model.errors import Problem
from fairtime.model.usage import Usage
from fairtime.usage.prometheus import PrometheusSettings, ReadingError, Series, ask
from fairtime.usage.reading import Grid, by_team

SHARED_USED_METRIC = "fairtime_shared_used_gpu_seconds"
SHARED_OFFERED_METRIC = "fairtime_shared_offered_gpu_seconds"
COVERAGE_METRIC = "fairtime_usage_coverage"
CURRENT_METRIC = "fairtime_usage_current"
MEASURED_METRIC = "fairtime_usage_measured_timestamp_seconds"

_AWAY = Problem("it has stopped reporting to the store", "check its controller, and the Prometheus that scrapes it")
_STALE = Problem("its own usage is missing, old or partly remembered", "run `fairtime status` there")


def other_clusters(settings: PrometheusSettings, grid: Grid, now: float) -> set[str]:
    """Those that have reported in the window. Raises `ReadingError`."""
    label = settings.fleet_label or ""
    series = f"{SHARED_OFFERED_METRIC}{{{_selector(settings, '!=', settings.fleet()[0])}}}"
    rows = ask(settings, f"count by ({label}) (count_over_time({series}[{grid.steps * grid.step}s]))", now)
    return {row.labels[label] for row in rows if label in row.labels}


def read_cluster(settings: PrometheusSettings, name: str, grid: Grid, now: float) -> Usage:
    """Raises `ReadingError` if it has no figures to give."""
    selector = _selector(settings, "=", name)
    if usage := _figures(settings, selector, now):
        return usage
    heard = f"timestamp({SHARED_OFFERED_METRIC}{{{selector}}})[{grid.steps * grid.step}s:{grid.step}s]"
    last = ask(settings, f"max(max_over_time({heard}))", now)
    if last and (usage := _figures(settings, selector, last[0].value)):
        return replace(usage, problem=str(_AWAY))
    raise ReadingError(_AWAY.cause, _AWAY.fix)


def _selector(settings: PrometheusSettings, operator: str, name: str) -> str:
    return ",".join([f"{settings.fleet_label}{operator}{json.dumps(name, ensure_ascii=False)}", *settings.fleet()[1]])


def _figures(settings: PrometheusSettings, selector: str, at: float) -> Usage | None:
    """Replicas report the same, but for one that has just started and knows less. So the largest counts, once."""
    names = "|".join((SHARED_USED_METRIC, SHARED_OFFERED_METRIC, COVERAGE_METRIC, CURRENT_METRIC, MEASURED_METRIC))
    rows = ask(settings, f'max by (__name__, pool, budget) ({{__name__=~"{names}",{selector}}})', at)

    def of(metric: str) -> Sequence[Series]:
        return [row for row in rows if row.labels.get("__name__") == metric]

    if not of(SHARED_OFFERED_METRIC):
        return None
    if not all(0 <= row.value < math.inf for row in rows):
        raise ReadingError("it reports a figure that is negative or not a finite number", "check what else writes them")
    coverage, current = (max((row.value for row in of(name)), default=0) for name in (COVERAGE_METRIC, CURRENT_METRIC))
    offered = {row.labels.get("pool", ""): row.value for row in of(SHARED_OFFERED_METRIC)}
    measured_at = min(at, max((row.value for row in of(MEASURED_METRIC)), default=at))
    problem = None if current else str(_STALE)
    return Usage(by_team(of(SHARED_USED_METRIC)), min(coverage, 1.0), measured_at, problem, offered=offered)
