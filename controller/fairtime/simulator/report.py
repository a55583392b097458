"""The assessments of one scenario, by policy, as text and as a page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, cycle, groupby
from typing import NamedTuple

from markupsafe import Markup
from rich.console import Group, RenderableType
from rich.table import Column, Table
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

MAX_LAYERS = 24

_BUCKETS = 240
_HEADLINES = ("Owed hours delivered*", "Worst team*", "Occupancy", "Debug wait, p90")
_WAITS = {
    "budgeted": "All budgeted jobs",
    "debug": "Debug jobs",
    "lone_debug": "Lone debug jobs",
    "large": "Large jobs",
    "entitled": "Entitled jobs",
    "entitled_large": "Entitled large jobs",
}


def render_text(scenario: Scenario, seed: int, assessments: Mapping[str, Assessment]) -> RenderableType:
    parts: list[RenderableType] = [Text(f"{scenario.name}: {scorecard.describe(scenario, seed)}\n")]
    rows = [
        *scorecard.rows([one.tally for one in assessments.values()]),
        scorecard.violations_row(assessments.values()),
    ]
    tables = {"FIGURE": rows} | {f"POOL {pool}": own for pool, own in _pool_rows(assessments).items()}
    for title, own in tables.items():
        table = Table(title, *(Column(policy, justify="right") for policy in assessments), box=None, pad_edge=False)
        for row in own:
            table.add_row(row.label, *(Text(cell.text, "green" if cell.is_best else "") for cell in row.cells))
        parts += [table, ""]
    parts += map(Text, _footnotes(row for own in tables.values() for row in own))
    if notes := list(scorecard.violation_notes(assessments)):
        parts += ["", *(Text(note, "red") for note in notes)]
    for trade in scorecard.trades(assessments):
        parts += ["", Text(trade.summary)]
    return Group(*parts)


def _pool_rows(assessments: Mapping[str, Assessment]) -> dict[str, list[scorecard.Row]]:
    """Empty if there is only one pool."""
    pools = next(iter(assessments.values())).pools
    return {pool: scorecard.rows([one.pools[pool] for one in assessments.values()]) for pool in pools if len(pools) > 1}


def _footnotes(rows: Iterable[scorecard.Row]) -> list[str]:
    marks = {text[-1] for row in rows for text in (row.label, *(cell.text for cell in row.cells))}
    return [note for note in scorecard.FOOTNOTES if note[0] in marks]


class Layer(NamedTuple):
    label: str
    color: str
    teams: Sequence[str]


def layers_of(tree: Tree) -> list[Layer]:
    """A layer for each team. If those are too many to tell apart, one for each of the largest top-level budgets."""
    departments = {top: list(teams) for top, teams in groupby(tree.teams, key=lambda team: tree.paths[team][0])}
    if len(tree.teams) <= MAX_LAYERS:
        shades = html.by_group(list(departments.values()))
        return [Layer(team, shades[team], [team]) for team in tree.teams]
    tops = sorted(departments, key=tree.pool_share.__getitem__, reverse=True)
    if len(tops) > MAX_LAYERS:
        tops, rest = tops[: MAX_LAYERS - 1], tops[MAX_LAYERS - 1 :]
        tops.append(others := f"{len(rest):,} others")
        departments[others] = [team for top in rest for team in departments[top]]
    shades = html.by_group([tops[first : first + 3] for first in range(0, len(tops), 3)])
    return [Layer(top, shades[top], departments[top]) for top in tops]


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
    inks = dict(zip(assessments, cycle(html.DISTINCT)))
    layers = layers_of(scenario.tree)
    rows, pools = scorecard.rows([one.tally for one in assessments.values()]), _pool_rows(assessments)
    deliveries = {team: [_delivery(one, team) for one in assessments.values()] for team in scenario.tree.teams}
    return render(
        __package__,
        "report.html",
        scenario=scenario,
        description=scorecard.describe(scenario, seed),
        inks=inks,
        policies=scorecard.POLICIES,
        trades=list(scorecard.trades(assessments)),
        headlines=[row for row in rows if row.label in _HEADLINES],
        rows=rows,
        pools=pools,
        footnotes=_footnotes(chain(rows, *pools.values())),
        violations=scorecard.violations_row(assessments.values()),
        notes=list(scorecard.violation_notes(assessments)),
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
    tallies = {policy: one.tally for policy, one in assessments.items()}
    longest = max((wait.seconds for tally in tallies.values() for wait in tally.waits["budgeted"]), default=0)
    for kind, title in _WAITS.items():
        samples = [Series(name, inks[name], [w.seconds for w in tally.waits[kind]]) for name, tally in tallies.items()]
        if any(series.values for series in samples):
            chart = distributions(f"Waits: {title}", samples, log_seconds(longest, "started within"))
            yield _Waits(title, chart, scorecard.wait_rows(list(tallies.values()), kind))
