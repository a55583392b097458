"""Fills in what Prometheus has lost, or never kept, from the daily totals.

For a day in which Prometheus has a hole, what the totals have beyond it is what was used in the hole. The totals do not
say when, within the day. So where the window begins in such a day, that usage is spread evenly over the time missing.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from fairtime.model.totals import DayUse, PoolUse, start_of
from fairtime.model.usage import READINGS_PER_WINDOW, Usage
from fairtime.usage.reading import Grid, Source, Survey, by_team, usage_query


class Gap(NamedTuple):
    """A day of which the totals may know more than Prometheus."""

    totals: DayUse
    steps: range
    """As far as the totals go. They may begin before the window."""
    missing: int
    """How many of those in the window have no scrape."""


def gaps(days: Mapping[date, DayUse], grid: Grid, window: range, found: Survey) -> Iterator[Gap]:
    for day, totals in days.items():
        # A window of less than a day has such short steps that they cannot all be read, back to midnight.
        first = max(int(start_of(day) // grid.step) + 1, window.start - READINGS_PER_WINDOW)
        steps = range(first, min(int(totals.through // grid.step) + 1, window.stop))
        if missing := sum(step not in found.scrapes for step in range(max(first, window.start), steps.stop)):
            yield Gap(totals, steps, missing)


def filled(reading: Usage, holes: list[Gap], grid: Grid, found: Survey, source: Source) -> Usage:
    """`found` has all the steps of the holes. Raises `ReadingError`."""
    used = defaultdict(dict, {pool: dict(teams) for pool, teams in reading.gpu_seconds.items()})
    offered, seconds = dict(reading.offered), 0.0
    for gap in holes:
        pools = dict(_unseen(gap, grid, found, source))
        seconds += max((each.covered for each in pools.values()), default=0.0)
        for pool, more in pools.items():
            offered[pool] = offered.get(pool, 0.0) + more.offered
            for team, gpu_seconds in more.teams.items():
                used[pool][team] = used[pool].get(team, 0.0) + gpu_seconds
    part = seconds / (grid.steps * grid.step)
    coverage = min(1.0, reading.coverage + part)
    return replace(reading, gpu_seconds=dict(used), offered=offered, coverage=coverage, filled=part)


def _unseen(gap: Gap, grid: Grid, found: Survey, source: Source) -> Iterator[tuple[str, PoolUse]]:
    """By pool, what the day's totals have of the window, and Prometheus has not."""
    overhang = gap.totals.through - gap.steps[-1] * grid.step
    seen = None
    for pool, day in gap.totals.pools.items():
        scraped = grid.step * sum(step in gap.steps for step in found.sizes.get(pool, ()))
        if (unseen := day.covered - overhang - scraped) < grid.step / 2:
            continue
        seen = by_team(source(usage_query, gap.steps, found)) if seen is None else seen
        known, in_steps = seen.get(pool, {}), 1 - overhang / day.covered
        inside = min(1.0, gap.missing * grid.step / unseen)
        teams = {team: max(0.0, used * in_steps - known.get(team, 0.0)) for team, used in day.teams.items()}
        offered = max(0.0, day.offered * in_steps - found.offered(pool, gap.steps, grid))
        yield pool, PoolUse(inside * unseen, inside * offered, {team: inside * used for team, used in teams.items()})
