"""The assessments of one scenario, by policy, as text and as a page."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, groupby
from typing import NamedTuple

from markupsafe import Markup
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from fairtime.model.durations import DAY, HOUR
from fairtime.model.tree import Tree
from fairtime.simulator import scorecard
from fairtime.simulator.figures import WELL_SERVED_PERCENT, Assessment
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.timeline import Timeline
from fairtime.web import html
from fairtime.web.html import Band, Series, distributions, log_seconds, render, stacked_areas

__all__ = ["render_page", "render_text"]


def render_text(scenario: Scenario, seed: int, assessments: Mapping[str, Assessment]) -> RenderableType:
    by_policy = {policy: assessment.figures for policy, assessment in assessments.items()}
    columns = list(by_policy.values())
    overall = _table("FIGURE", list(by_policy), columns)
    counts = map(scorecard.violation_count, columns)
    overall.add_row("Violations", *(Text(f"{count:,}", "red") if count else "none" for count in counts))
    parts: list[RenderableType] = [Text(f"{scenario.name}: {scorecard.describe(scenario, seed)}\n"), overall]
    for pool in columns[0].get("pools", ()):
        parts += ["", _table(f"POOL {pool}", list(by_policy), [figures["pools"][pool] for figures in columns])]
    if notes := list(scorecard.violation_notes(by_policy)):
        parts += ["", *map(Text, notes)]
    return Group(*parts)


def _table(title: str, policies: Sequence[str], columns: Sequence[scorecard.Figures]) -> Table:
    table = Table(title, box=None, pad_edge=False)
    for policy in policies:
        table.add_column(policy, justify="right")
    for row in scorecard.rows(columns):
        table.add_row(row.label, *(Text(cell.text, "green" if cell.is_best else "") for cell in row.cells))
    return table


MAX_LAYERS = 24

_BUCKETS = 240


class Layer(NamedTuple):
    label: str
    color: str
    teams: Sequence[str]


def layers_of(tree: Tree) -> list[Layer]:
    """A layer for each team. If those are too many to tell apart, one for each of the largest top-level budgets."""
    families = {top: list(teams) for top, teams in groupby(tree.teams, key=lambda team: tree.paths[team][0])}
    if len(tree.teams) <= MAX_LAYERS:
        shades = html.by_group(list(families.values()))
        return [Layer(team, shades[team], [team]) for team in tree.teams]
    tops = sorted(families, key=tree.pool_share.__getitem__, reverse=True)
    if len(tops) > MAX_LAYERS:
        tops, rest = tops[: MAX_LAYERS - 1], tops[MAX_LAYERS - 1 :]
        tops.append(others := f"{len(rest):,} others")
        families[others] = [team for top in rest for team in families[top]]
    shades = html.by_group([tops[first : first + 3] for first in range(0, len(tops), 3)])
    return [Layer(top, shades[top], families[top]) for top in tops]


def holdings_chart(title: str, scenario: Scenario, layers: Sequence[Layer], timeline: Timeline) -> Markup:
    edges = [scenario.end * index / _BUCKETS for index in range(_BUCKETS + 1)]

    def held(teams: Sequence[str]) -> list[float]:
        return list(map(sum, zip(*(timeline.held[team].means(edges) for team in teams), strict=True)))

    series = [Series(layer.label, layer.color, held(layer.teams)) for layer in layers]
    unit, seconds = ("days", DAY) if scenario.days > 2 else ("hours", HOUR)
    return stacked_areas(
        title,
        edges=[edge / seconds for edge in edges],
        layers=[*series, Series("spare jobs", html.MUTED, timeline.spare.means(edges))],
        limit=Series("healthy GPUs", "currentColor", timeline.capacity.means(edges)),
        units=(unit, "GPUs"),
        band=Band("warm-up", 0, scenario.begin / seconds),
    )


_HEADLINES = ("Owed hours delivered", "Worst team", "Occupancy", "Restart waste", "Debug wait, p90")
_WAITS = {
    "budgeted": "All budgeted jobs",
    "debug": "Debug jobs",
    "large": "Large jobs",
    "entitled": "Entitled jobs",
    "entitled_large": "Entitled large jobs",
}


class _Delivery(NamedTuple):
    """To one team under one policy, in GPU-hours."""

    held: float
    owed: float
    percent: float | None


class _Waits(NamedTuple):
    title: str
    chart: Markup
    rows: list[scorecard.Row]


def render_page(scenario: Scenario, seed: int, assessments: Mapping[str, Assessment]) -> str:
    by_policy = {policy: assessment.figures for policy, assessment in assessments.items()}
    columns = list(by_policy.values())
    inks = dict(zip(assessments, cycle(html.DISTINCT)))
    layers = layers_of(scenario.tree)
    deliveries = {team: [_delivery(one, team) for one in assessments.values()] for team in scenario.tree.teams}
    return render(
        __package__,
        "report.html",
        scenario=scenario,
        description=scorecard.describe(scenario, seed),
        inks=inks,
        headlines=[row for row in scorecard.rows(columns) if row.label in _HEADLINES],
        rows=scorecard.rows(columns),
        pools={pool: scorecard.rows([f["pools"][pool] for f in columns]) for pool in columns[0].get("pools", ())},
        violations=list(map(scorecard.violation_count, columns)),
        notes=list(scorecard.violation_notes(by_policy)),
        layers=[*layers, Layer("spare jobs", html.MUTED, ())],
        holdings=dict(_holdings(scenario, layers, assessments)),
        deliveries=deliveries,
        most_hours=max(max(one.held, one.owed) for row in deliveries.values() for one in row) or 1,
        well_served=WELL_SERVED_PERCENT,
        waits=list(_waits(assessments, inks)),
    )


def _delivery(assessment: Assessment, team: str) -> _Delivery:
    account = assessment.tally.accounts[team]
    return _Delivery(account.held / HOUR, account.owed / HOUR, assessment.figures["team_pct"].get(team))


def _holdings(
    scenario: Scenario, layers: list[Layer], assessments: Mapping[str, Assessment]
) -> Iterator[tuple[str, Markup]]:
    for policy, assessment in assessments.items():
        for pool, timeline in assessment.timelines.items():
            title = f"{policy}, pool {pool}" if len(assessment.timelines) > 1 else policy
            yield title, holdings_chart(f"GPUs by team: {title}", scenario, layers, timeline)


def _waits(assessments: Mapping[str, Assessment], inks: Mapping[str, str]) -> Iterator[_Waits]:
    longest = max(max(one.tally.waits["budgeted"], default=0) for one in assessments.values())
    columns = [one.figures for one in assessments.values()]
    for kind, title in _WAITS.items():
        samples = [Series(policy, inks[policy], one.tally.waits[kind]) for policy, one in assessments.items()]
        if any(series.values for series in samples):
            chart = distributions(f"Waits: {title}", samples, log_seconds(longest, "started within"))
            yield _Waits(title, chart, scorecard.wait_rows(columns, kind))
