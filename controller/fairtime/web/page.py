"""The web page: the outcome of the latest cycle, for one pool.

Every view is the same page, cut down to its subject: the whole pool, a budget, a user, a sweep, a job, or whatever a
filter finds. Each section has a template, and a module that makes its rows. The page is whole as it is sent. Its one
script only moves the times to the reader's zone, and refreshes without losing what the reader has typed.
"""

import base64
import hashlib
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib.resources import files
from operator import attrgetter
from typing import Any

from markupsafe import Markup

from fairtime.model.durations import DAY, HOUR, format_duration, format_roughly
from fairtime.model.pools import format_cards
from fairtime.model.summary import Summary
from fairtime.model.usage import Timeline
from fairtime.model.wording import plural
from fairtime.web.budgets import budget_rows, fleet_rows, user_rows
from fairtime.web.data import PageData
from fairtime.web.hosts import add_up, in_racks
from fairtime.web.html import render
from fairtime.web.selection import Query
from fairtime.web.timeline import arrivals, expected_starts, other_windows, scale_of
from fairtime.web.times import Clock
from fairtime.web.usage import usage_chart
from fairtime.web.view import PoolView

_REFRESH_SECONDS = 5

_BUDGETS, _USERS, _ARRIVALS, _WINDOWS, _JOBS, _TILES, _COMMITMENTS = 25, 10, 6, 12, 15, 80, 10
"""On one page of each list."""


def render_page(picture: PageData, asked: Mapping[str, str], timeline_of: Callable[[float], Timeline]) -> str:
    """`timeline_of` gives the usage over that many seconds up to now."""
    query = Query(asked)
    views = [PoolView(picture, pool, query) for pool in picture.summary.pools]
    wanted = next((each for each in views if each.pool.name == query["pool"]), views[0])
    view = _with_an_answer(wanted, views)
    units = view.state.pool
    return render(
        __package__,
        "dashboard.html",
        query=query if view is wanted else Query({**asked, "pool": view.pool.name}),
        view=view,
        wanted=wanted,
        elsewhere=[each for each in views if view.searching and each is not view and each.found],
        now=view.now,
        summary=picture.summary,
        pool=view.pool,
        focus=view.focus,
        warnings=[*picture.warnings, *_warnings(picture.summary)],
        **_sections(view),
        **_usage(view, timeline_of),
        clock=Clock(view.now),
        number=_number,
        cards=lambda amount: _number(round(amount * float(units.unit), 2)),
        gpus=units.describe,
        plural=plural,
        roughly=format_roughly,
        refresh=_REFRESH_SECONDS,
        script=_script(),
        policy=content_security_policy(),
    )


def render_unready(cause: str, asked: Mapping[str, str] | None = None) -> str:
    return render(__package__, "unready.html", cause=cause, query=Query(asked or {}), refresh=_REFRESH_SECONDS)


@cache
def content_security_policy() -> str:
    """The page may run its own script and fetch itself, and nothing else."""
    digest = base64.b64encode(hashlib.sha256(_script().encode()).digest()).decode()
    allowed = f"style-src 'unsafe-inline'; script-src 'sha256-{digest}'; connect-src 'self'"
    return f"default-src 'none'; {allowed}; form-action 'self'; base-uri 'none'"


@cache
def _script() -> Markup:
    return Markup((files(__package__) / "templates" / "dashboard.js").read_text(encoding="utf-8"))


def _with_an_answer(wanted: PoolView, views: list[PoolView]) -> PoolView:
    """Whoever looks for a job need not know its pool."""
    if not wanted.searching or wanted.found or budget_rows(wanted, _BUDGETS):
        return wanted
    return next((each for each in views if each.found or user_rows(each)), wanted)


def _sections(view: PoolView) -> dict[str, Any]:
    query, scale, users = view.query, scale_of(view), user_rows(view)
    line = query.sheet("line", view.waiting_rows(), _JOBS)
    hosts = query.sheet("hosts", view.tiles, _TILES, attrgetter("domain"))
    coming, estimates = arrivals(view, scale), view.estimates(line.items)
    windows = [*other_windows(view, scale, coming), *expected_starts(view, scale, line.items, estimates)]
    budgets = budget_rows(view, _BUDGETS)
    return {
        "totals": add_up(view.all_tiles),
        "budgets": query.sheet("tree", budgets, _BUDGETS),
        "fleet": query.sheet("fleet", fleet_rows(view, budgets), _BUDGETS),
        "users": query.sheet("users", users, _USERS),
        "own": [row for row in users if row.user == query.user],
        "most_used": max((row.gpu_seconds for row in users), default=0) or 1,
        "scale": scale,
        "arrivals": query.sheet("timeline", coming, _ARRIVALS),
        "windows": query.sheet("windows", windows, _WINDOWS),
        "running": query.sheet("running", view.running_rows(), _JOBS),
        "line": line,
        "estimates": estimates,
        "hosts": hosts,
        "racks": list(in_racks(hosts.items, view.all_tiles)),
        "commitments": query.sheet("commitments", view.commitments, _COMMITMENTS),
        "on_the_map": {each.reservation.name for each in view.plan.allotments if each.hosts},
    }


def _usage(view: PoolView, timeline_of: Callable[[float], Timeline]) -> dict[str, Any]:
    """A search has no chart, so it never waits for Prometheus."""
    window = view.data.summary.usage_window_seconds
    spans = {format_duration(span): span for span in (HOUR, DAY, window) if span <= window}
    span = view.query["span"] if view.query["span"] in spans else format_duration(window)
    timeline = Timeline() if view.searching else timeline_of(spans[span])
    return {
        "window": format_duration(window),
        "spans": list(spans),
        "span": span,
        "chart": usage_chart(timeline, view.pool.name, view.focus),
        "chart_problem": timeline.problem,
    }


def _warnings(summary: Summary) -> Iterator[str]:
    if summary.usage_problem:
        yield f"Usage is not current: {summary.usage_problem}"
    elif fleet := summary.fleet:
        yield from [f"Clusters of the fleet may be missing: {fleet.problem}"] if fleet.problem else ()
        for each in fleet.clusters:
            yield from [f"The usage of cluster {each.name} is not current: {each.problem}"] if each.problem else ()
    yield from (pool.describe_failure() for pool in summary.pools if pool.failure)
    for brake in summary.health.brakes:
        yield f"{brake.sick} hosts in pool {brake.pool} look sick, so no more are drained by themselves."


def _number(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else format_cards(amount)
