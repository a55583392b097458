"""The chart of who held a pool's GPUs when."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup

from fairtime.model.durations import DAY, HOUR
from fairtime.model.tree import Tree
from fairtime.simulator.figures.timeline import Timeline
from fairtime.simulator.scenario import Scenario
from fairtime.web import html
from fairtime.web.html import Band, Series, stacked_areas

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
