"""Puts the page together."""

from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime

from fairtime.model.durations import DAY, HOUR, format_duration, format_roughly
from fairtime.model.pools import format_cards
from fairtime.model.summary import Summary
from fairtime.model.timeline import Timeline
from fairtime.model.tree import ROOT
from fairtime.web import budgets, hosts, line
from fairtime.web.chart import usage_chart
from fairtime.web.focus import Focus
from fairtime.web.html.pages import render
from fairtime.web.picture import Picture
from fairtime.web.query import Query


def render_page(picture: Picture, asked: Mapping[str, str], timeline_of: Callable[[float], Timeline]) -> str:
    """`timeline_of` gives the usage over that many seconds up to now."""
    query, snapshot, summary = Query(asked), picture.snapshot, picture.summary
    pool = next((each for each in summary.pools if each.name == query["pool"]), summary.pools[0])
    focus = Focus(snapshot.tree, query["budget"], {each.name: each for each in pool.budgets})
    window = summary.usage_window_seconds
    spans = {format_duration(span): span for span in (HOUR, DAY, window) if span <= window}
    span = query["span"] if query["span"] in spans else format_duration(window)
    timeline = timeline_of(spans[span])
    units = snapshot.pools[pool.name].pool
    return render(
        __package__,
        "dashboard.html",
        query=query,
        now=snapshot.now,
        name=snapshot.tree.name,
        summary=summary,
        warnings=[*picture.warnings, *_warnings(summary)],
        pool=pool,
        tops=[each for each in pool.budgets if (each.name == focus.budget if focus.path else each.parent == ROOT)],
        focus=focus,
        window=format_duration(window),
        budgets=query.sheet("tree", budgets.budget_rows(pool, focus, query), budgets.ROWS),
        spans=list(spans),
        span=span,
        chart=usage_chart(timeline, pool.name, focus),
        chart_problem=timeline.problem,
        line=query.sheet("line", line.waiters(picture, pool.name, focus, query), line.ROWS),
        hosts=query.sheet("hosts", hosts.host_tiles(picture, pool.name, focus, query), hosts.TILES),
        number=_number,
        cards=lambda amount: format_cards(units.cards(amount)),
        roughly=format_roughly,
        clock=lambda moment: f"{datetime.fromtimestamp(moment, UTC):%H:%M:%S}",
    )


def render_unready(cause: str) -> str:
    return render(__package__, "unready.html", cause=cause)


def _warnings(summary: Summary) -> Iterator[str]:
    if summary.usage_problem:
        yield f"Usage is not current: {summary.usage_problem}"
    for brake in summary.health.brakes:
        yield f"{brake.sick} hosts in pool {brake.pool} look sick, so no more are drained by themselves."


def _number(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else format_cards(amount)
