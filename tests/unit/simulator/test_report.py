"""The page and the printed summary."""

import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from rich.console import Console

from fairtime.model.durations import DAY
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Tree
from fairtime.simulator.figures import assess
from fairtime.simulator.report import MAX_LAYERS, layers_of, render_page, render_text
from fairtime.simulator.scenario import HostGroup, Scenario, Submission
from fairtime.simulator.schedule import Outcome, Run, Schedule

TREE = Tree("lab", (Pool("main"), Pool("side")), (Budget("a", 1), Budget("b", 1)))
MARKUP = "<script>[red]&"
SCENARIO = Scenario(MARKUP, TREE, [HostGroup("main", 1, 8)], [Submission(MARKUP, "a", 0, 2 * DAY, 1, 4)], days=1)
SCHEDULES = {
    "steady": Schedule([Run(MARKUP, 0, DAY, Outcome.RUNNING, (0,))]),
    "hasty": Schedule([Run(MARKUP, 90, 100, Outcome.PREEMPTED, (0,))]),
}


def assessed(scenario=SCENARIO, schedules=SCHEDULES):
    return scenario, 0, {policy: assess(scenario, schedule) for policy, schedule in schedules.items()}


def printed(*arguments):
    console = Console(file=io.StringIO(), width=120)
    console.print(render_text(*arguments))
    return console.file.getvalue()


def charts(page):
    drawn = map(ElementTree.fromstring, re.findall(r'<svg class="chart".*?</svg>', page, re.DOTALL))
    return {svg.get("aria-label"): svg for svg in drawn}


def test_the_page_escapes_names_and_loads_nothing():
    page = render_page(*assessed())
    assert "<h1>&lt;script&gt;[red]&amp;</h1>" in page
    assert "first &lt;script&gt;[red]&amp; at 90" in page
    assert not re.search(r"<script|<link|<img|src=|href=|url\(|@import|https?:", page)


def test_a_team_with_half_the_gpus_fills_half_the_chart():
    svg = charts(render_page(*assessed()))["GPUs by team: steady"]
    heights = {
        shape.findtext("title"): {float(point.split(",")[1]) for point in shape.get("points").split()}
        for shape in svg.iterfind("*[@points]")
    }
    [capacity], (held, floor) = heights["healthy GPUs"], sorted(heights["a"])
    assert held == pytest.approx((capacity + floor) / 2, abs=0.1)
    assert heights["b"] == {held}


def test_policies_stand_side_by_side_with_the_best_marked():
    page = render_page(*assessed())
    assert re.search(r'Occupancy</th>\s*<td class="good">100.00%</td>\s*<td>0.01%</td>', page)
    lines = charts(page)["Waits: All budgeted jobs"].iter("polyline")
    assert {line.findtext("title") for line in lines} == set(SCHEDULES)


def test_the_summary_prints_names_as_they_are():
    text = printed(*assessed())
    assert f"hasty: broken window, 1 time; first {MARKUP} at 90" in text
    assert re.search(r"Violations +none +1\n", text)


def test_each_pool_is_shown():
    arguments = assessed(replace(SCENARIO, host_groups=[HostGroup("main", 1, 8), HostGroup("side", 1, 8)]))
    assert "GPUs by team: hasty, pool side" in charts(render_page(*arguments))
    assert "POOL side" in printed(*arguments)


def test_a_scenario_in_which_nothing_happens_is_still_reported():
    page = render_page(*assessed(replace(SCENARIO, jobs=[]), {"idle": Schedule()}))
    assert "No budgeted job was submitted" in page
    assert not re.search(r"\b(None|nan)\b", page)


def test_many_teams_share_few_layers():
    tree = replace(TREE, budgets=tuple(Budget(f"t{n}", n + 1) for n in range(100)))
    layers = layers_of(tree)
    assert (len(layers), layers[0].label, layers[-1].label) == (MAX_LAYERS, "t99", "77 others")
    assert sorted(team for layer in layers for team in layer.teams) == sorted(tree.teams)
