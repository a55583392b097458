"""The facts that Prometheus has."""

import math
import re
from dataclasses import replace

from fairtime.commands.doctor.checks.exporter import METRICS
from fairtime.commands.doctor.facts import Facts, UnknownError, known
from fairtime.commands.doctor.gather.attempts import attempt
from fairtime.model.errors import Problem
from fairtime.model.usage import Usage
from fairtime.usage import PrometheusSettings
from fairtime.usage.prometheus import ReadingError, ask, look_up
from fairtime.usage.reading import Grid, fetch, judge

_SECONDS = {"y": 365 * 86_400, "w": 7 * 86_400, "d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}


def ask_prometheus(settings: PrometheusSettings, facts: Facts) -> Facts:
    leaders = attempt("the leaders", lambda: _leaders(settings, facts.now))
    if isinstance(leaders, UnknownError):  # Each further question could take a whole timeout to fail the same way.
        return replace(
            facts, leaders=leaders, usage=leaders, retention=leaders, alert_rules=leaders, gpu_series=leaders
        )
    gpus = f'{{__name__=~"{"|".join(METRICS)}",{settings.selector}}}'
    return replace(
        facts,
        leaders=leaders,
        usage=attempt("usage", lambda: _usage(settings, facts)),
        retention=attempt("the retention", lambda: _retention(settings)),
        alert_rules=attempt("the rules", lambda: _alert_rules(settings)),
        gpu_series=attempt("dcgm-exporter's series", lambda: [row.labels for row in ask(settings, gpus, facts.now)]),
    )


def parse_retention(text: str) -> float | None:
    """Prometheus writes `15d`, `1y or 10GiB`, or `10GiB`, which sets no time."""
    limit = text.partition(" or ")[0]
    if re.fullmatch(r"(\d+(ms|[ywdhms]))+", limit):
        return math.fsum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)(ms|[ywdhms])", limit))
    return None


def _leaders(settings: PrometheusSettings, now: float) -> int | None:
    # Two Prometheus servers that scrape one replica agree on its `instance`.
    rows = ask(settings, f"max by (instance) (fairtime_leader{{{settings.selector}}})", now)
    return sum(row.value == 1 for row in rows) if rows else None


def _usage(settings: PrometheusSettings, facts: Facts) -> Usage | Problem | None:
    grid = Grid(known(facts.tree).rules.usage_window)
    try:
        return judge(fetch(settings, grid, facts.now), grid, {}, facts.now)
    except ReadingError as error:
        return error.problem


def _retention(settings: PrometheusSettings) -> float:
    try:
        seconds = parse_retention(look_up(settings, "status/runtimeinfo")["storageRetention"])
    except (ReadingError, LookupError, TypeError, AttributeError):
        seconds = None
    if not seconds:
        raise UnknownError("Prometheus states no time for its retention", "see that it outlasts the usage window")
    return seconds


def _alert_rules(settings: PrometheusSettings) -> frozenset[str]:
    try:
        groups = look_up(settings, "rules?type=alert&exclude_alerts=true")["groups"]
        return frozenset(rule["name"] for group in groups for rule in group["rules"])
    except (ReadingError, LookupError, TypeError):
        raise UnknownError(
            "Prometheus does not list its rules", "see that its ruler has manifests/monitoring"
        ) from None
