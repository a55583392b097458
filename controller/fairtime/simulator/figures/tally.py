"""The sums and samples behind the figures. GPUs are whole cards, so that several pools add up to the cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import add
from typing import NamedTuple

from fairtime.simulator.figures.careers import Career
from fairtime.simulator.figures.curve import Curve
from fairtime.simulator.figures.handovers import kept_reservations, pointless_stops
from fairtime.simulator.figures.timeline import Timeline
from fairtime.simulator.figures.waits import waits_by_kind
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Schedule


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
