"""report.html."""

from collections.abc import Iterator, Mapping
from itertools import cycle
from typing import NamedTuple

from markupsafe import Markup

from fairtime.model.durations import HOUR
from fairtime.simulator.figures import Assessment
from fairtime.simulator.figures.yardsticks import WELL_SERVED_PERCENT
from fairtime.simulator.report import scorecard
from fairtime.simulator.report.holdings import Layer, holdings_chart, layers_of
from fairtime.simulator.scenario import Scenario
from fairtime.web import html
from fairtime.web.html import Series, distributions, log_seconds, render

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
