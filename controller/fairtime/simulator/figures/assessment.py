"""All that is measured of one schedule."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

from fairtime.simulator.figures.careers import careers_of
from fairtime.simulator.figures.ratios import ratios
from fairtime.simulator.figures.tally import Tally, tally_of
from fairtime.simulator.figures.timeline import Timeline, timeline_of
from fairtime.simulator.figures.violations import violations
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Schedule


@dataclass(frozen=True)
class Assessment:
    figures: dict[str, Any]
    tally: Tally
    """Of all pools together."""
    timelines: Mapping[str, Timeline]
    """By pool."""


def assess(scenario: Scenario, schedule: Schedule) -> Assessment:
    careers = careers_of(scenario, schedule.runs)
    timelines, tallies = {}, {}
    for pool in dict.fromkeys(group.pool for group in scenario.host_groups):
        in_pool = [career for career in careers if scenario.pool_of(career.job) == pool]
        timelines[pool] = timeline_of(scenario, pool, in_pool)
        tallies[pool] = tally_of(scenario, schedule, in_pool, timelines[pool])
    tally = reduce(add, tallies.values())
    summary = {"violations": violations(scenario, schedule, careers), **ratios(tally)}
    if len(tallies) > 1:
        summary["pools"] = {pool: ratios(own) for pool, own in tallies.items()}
    return Assessment(summary, tally, timelines)


def figures(scenario: Scenario, schedule: Schedule) -> dict[str, Any]:
    """The content of summary.json."""
    return assess(scenario, schedule).figures
