"""How well a schedule served its scenario: the content of summary.json.

It reads only the two, so it judges a live replay as it does a model's. Its thresholds ignore a tree's own rules, so
that no setting can flatter a policy.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, attrgetter
from typing import Any, NamedTuple

from fairtime.model.durations import HOUR
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Outcome, Reservation, Run, Schedule
from fairtime.simulator.timeline import Career, Curve, Timeline, careers_of, timeline_of
from fairtime.simulator.violations import CLOCK_ERROR, GRACE, violations

__all__ = ["Assessment", "assess", "figures"]

LOOKBACK = 168 * HOUR
HORIZON = 8 * HOUR
DEBUG_WINDOW = HOUR / 4
DEBUG_GPUS = 2
LARGE_GPUS = 32
WELL_SERVED_PERCENT = 95

_START = attrgetter("start")


def pointless_stops(scenario: Scenario, careers: Sequence[Career]) -> Iterator[bool]:
    """For each preemption after the warm-up, whether no other budgeted job soon started on any of its hosts."""
    arrivals: dict[int, list[Run]] = defaultdict(list)
    for run in sorted((run for career in careers if career.is_budgeted for run in career.runs), key=_START):
        for host in set(run.hosts):
            arrivals[host].append(run)

    def has_successor(stopped: Run, on_host: Sequence[Run]) -> bool:
        first, last = (bisect_left(on_host, stopped.end + offset, key=_START) for offset in (-CLOCK_ERROR, GRACE))
        return any(run.job != stopped.job for run in on_host[first:last])

    for career in careers:
        for run in career.runs:
            if run.outcome == Outcome.PREEMPTED and run.end >= scenario.begin:
                yield not any(has_successor(run, arrivals[host]) for host in run.hosts)


def kept_reservations(scenario: Scenario, careers: Sequence[Career], made: Iterable[Reservation]) -> Iterator[bool]:
    """For each promise to these jobs that fell due, whether it was kept. A far promise buys no more time."""
    runs = {career.job.job: career.runs for career in careers}
    for promise in made:
        if promise.job in runs and promise.promised < scenario.end - GRACE:
            latest = min(promise.promised, promise.made + HORIZON) + GRACE
            yield any(promise.made <= run.start <= latest for run in runs[promise.job])


def waits_by_kind(scenario: Scenario, measured: Sequence[Career], timeline: Timeline) -> dict[str, list[float]]:
    """`measured` are the budgeted jobs submitted after the warm-up. One that never starts waits until the end."""
    entitled = list(_entitled(measured, timeline))
    kinds = {
        "budgeted": measured,
        "debug": [c for c in measured if c.job.gpus <= DEBUG_GPUS and c.job.window <= DEBUG_WINDOW],
        "large": [c for c in measured if c.job.gpus >= LARGE_GPUS],
        "entitled": entitled,
        "entitled_large": [c for c in entitled if c.job.gpus >= LARGE_GPUS],
    }
    return {
        kind: [(c.runs[0].start if c.runs else scenario.end) - c.job.submit for c in careers]
        for kind, careers in kinds.items()
    }


def _entitled(measured: Sequence[Career], timeline: Timeline) -> Iterator[Career]:
    """Jobs whose team, as they came, had saved enough to run all that it was asking for."""
    behind: Counter[tuple[str, float]] = Counter()  # Jobs submitted together count in the order of the trace.
    for career in reversed(measured):
        team, now = career.job.team, career.job.submit
        if career.left <= now:
            continue
        asked = timeline.demand[team].at(now) - behind[team, now]
        behind[team, now] += career.job.gpus
        earned = timeline.shares[team] * timeline.gpus * min(now, LOOKBACK)
        saved = earned - timeline.held[team].area(now - LOOKBACK, now)
        if 2 * asked <= timeline.gpus and asked * HORIZON <= saved:
            yield career


class Account(NamedTuple):
    """One team's GPU-seconds."""

    held: float
    owed: float
    ideal: float
    held_of_owed: float
    """What it held beyond its due in one pool makes up for nothing elsewhere."""
    held_of_ideal: float


class Totals(NamedTuple):
    """Everyone's GPU-seconds. See `Timeline`."""

    capacity: float
    usable: float
    demand: float
    held: float
    spare: float
    restarting: float
    draining: float


@dataclass(frozen=True)
class Tally:
    totals: Totals
    accounts: Mapping[str, Account]
    waits: Mapping[str, list[float]]
    pointless_stops: list[bool]
    kept_reservations: list[bool]
    met_deadlines: list[bool]

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            Totals(*map(add, self.totals, other.totals)),
            {team: Account(*map(add, account, other.accounts[team])) for team, account in self.accounts.items()},
            {kind: waits + other.waits[kind] for kind, waits in self.waits.items()},
            self.pointless_stops + other.pointless_stops,
            self.kept_reservations + other.kept_reservations,
            self.met_deadlines + other.met_deadlines,
        )


def tally_of(scenario: Scenario, schedule: Schedule, careers: Sequence[Career], timeline: Timeline) -> Tally:
    def area(*curves: Curve) -> float:
        return timeline.price * sum(curve.area(scenario.begin, scenario.end) for curve in curves)

    def account(team: str) -> Account:
        held, owed, ideal = area(timeline.held[team]), area(timeline.owed[team]), area(timeline.ideal[team])
        return Account(held, owed, ideal, min(held, owed), min(held, ideal))

    measured = [c for c in careers if c.is_budgeted and scenario.begin <= c.job.submit < scenario.end]
    return Tally(
        totals=Totals(
            capacity=area(timeline.capacity),
            usable=area(timeline.usable),
            demand=area(*timeline.demand.values()),
            held=area(*timeline.held.values(), timeline.spare),
            spare=area(timeline.spare),
            restarting=area(timeline.restarting),
            draining=area(timeline.draining),
        ),
        accounts={team: account(team) for team in scenario.tree.teams},
        waits=waits_by_kind(scenario, measured, timeline),
        pointless_stops=list(pointless_stops(scenario, careers)),
        kept_reservations=list(kept_reservations(scenario, careers, schedule.reservations)),
        met_deadlines=[
            c.finished <= c.job.deadline
            for c in measured
            if c.job.deadline is not None and c.job.deadline <= scenario.end
        ],
    )


_PERCENTILES = {"p50": 0.5, "p90": 0.9, "max": 1.0}


def ratios(tally: Tally) -> dict[str, Any]:
    totals, accounts = tally.totals, tally.accounts.values()
    teams = {team: pct for team, a in tally.accounts.items() if (pct := _percent(a.held_of_owed, a.owed)) is not None}
    return {
        "preemptions": len(tally.pointless_stops),
        "pointless_stops_pct": _percent_true(tally.pointless_stops) or 0.0,
        "reservations": len(tally.kept_reservations),
        "reservations_kept_pct": _percent_true(tally.kept_reservations),
        "owed_delivered_pct": _percent(sum(a.held_of_owed for a in accounts), sum(a.owed for a in accounts)),
        "worst_team_pct": min(teams.values(), default=None),
        "teams_at_95_pct": f"{sum(pct >= WELL_SERVED_PERCENT for pct in teams.values())}/{len(teams)}",
        "fair_delivered_pct": _percent(sum(a.held_of_ideal for a in accounts), sum(a.ideal for a in accounts)),
        "occupancy_pct": _percent(totals.held - totals.draining, totals.usable),
        "restart_waste_pct": _percent(totals.restarting, totals.held),
        "spare_pct": _percent(totals.spare, totals.held),
        "demand_over_capacity": round(totals.demand / totals.capacity, 2) if totals.capacity else None,
        "deadlines_met_pct": _percent_true(tally.met_deadlines),
        "wait_s": {kind: _spread(sorted(waits)) for kind, waits in tally.waits.items()},
        "team_pct": teams,
    }


def _percent(part: float, whole: float) -> float | None:
    return round(100 * part / whole, 2) if whole else None


def _percent_true(verdicts: Sequence[bool]) -> float | None:
    return _percent(sum(verdicts), len(verdicts))


def _spread(ordered: Sequence[float]) -> dict[str, float | None]:
    """Percentiles by nearest rank."""
    ranks = {name: math.ceil(fraction * len(ordered)) for name, fraction in _PERCENTILES.items()}
    return {"jobs": len(ordered)} | {name: round(ordered[n - 1], 1) if n else None for name, n in ranks.items()}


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
