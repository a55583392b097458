"""What each budget was owed and got, added up by UTC day."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from typing import NamedTuple, Self

from fairtime.model.durations import DAY as DAY  # The manual of 0.2.0 has scripts import it from here.
from fairtime.model.runs import RunLog
from fairtime.model.tree import ROOT

WAIT_BOUNDS = (10, 60, 300, 900, 1800, 3600, 7200, 14_400, 28_800, 86_400)
"""The upper ends of the classes that waits are counted in, in seconds. A last class takes the longer ones."""


@dataclass(slots=True)
class Tally:
    """One budget in one pool. A department's includes its teams', and `ROOT`'s is the pool's."""

    parent: str = ROOT
    share: float = 0.0
    """In GPU-seconds, like the next four."""
    owed: float = 0.0
    """At each moment, the lesser of its share and of what its budgeted jobs held and waited for."""
    delivered: float = 0.0
    spare: float = 0.0
    idle: float = 0.0
    """The part of `delivered` that did nothing."""
    waited: float = 0.0
    """The seconds that budgeted jobs waited before they started."""
    longest_wait: float = 0.0
    waits: Counter[int] = field(default_factory=Counter)
    """How many starts fell into each class of wait."""
    stops: Counter[str] = field(default_factory=Counter)

    def count_wait(self, seconds: float) -> None:
        self.waits[bisect_left(WAIT_BOUNDS, seconds)] += 1
        self.waited += seconds
        self.longest_wait = max(self.longest_wait, seconds)

    def add(self, later: "Tally") -> None:
        self.parent = later.parent
        self.share += later.share
        self.owed += later.owed
        self.delivered += later.delivered
        self.spare += later.spare
        self.idle += later.idle
        self.waited += later.waited
        self.longest_wait = max(self.longest_wait, later.longest_wait)
        self.waits.update(later.waits)
        self.stops.update(later.stops)


@dataclass
class PoolTotals:
    covered: float = 0.0
    """The seconds for which a leader was counting."""
    budgets: dict[str, Tally] = field(default_factory=dict)
    price: float | None = None
    """The last `costPerGpuHour` that was in force."""

    def of(self, budget: str, parent: str) -> Tally:
        if budget not in self.budgets:
            self.budgets[budget] = Tally()
        self.budgets[budget].parent = parent
        return self.budgets[budget]


@dataclass
class Totals:
    pools: dict[str, PoolTotals] = field(default_factory=dict)
    through: float = 0.0
    """The last moment that is counted."""
    trimmed: bool = False
    """The smallest budgets were left out for lack of room. Those above them still include their figures."""
    runs: RunLog = field(default_factory=RunLog)

    def pool(self, name: str) -> PoolTotals:
        return self.pools.setdefault(name, PoolTotals())

    def add(self, later: "Totals") -> None:
        self.through = max(self.through, later.through)
        self.trimmed |= later.trimmed
        self.runs.add(later.runs)
        for name, theirs in later.pools.items():
            mine = self.pool(name)
            mine.covered += theirs.covered
            mine.price = mine.price if theirs.price is None else theirs.price
            for budget, tally in theirs.budgets.items():
                mine.of(budget, tally.parent).add(tally)


class PoolUse(NamedTuple):
    """As much of a pool's totals as bears on turns. All but the first are in GPU-seconds."""

    covered: float
    offered: float
    teams: Mapping[str, float]
    departments: Mapping[str, float] = {}

    @classmethod
    def of(cls, totals: PoolTotals) -> Self:
        above = {tally.parent for tally in totals.budgets.values()}
        used = {name: tally.delivered for name, tally in totals.budgets.items() if tally.delivered and name != ROOT}
        departments = {name: used.pop(name) for name in above & used.keys()}
        return cls(totals.covered, totals.budgets.get(ROOT, Tally()).share, used, departments)


class DayUse(NamedTuple):
    through: float
    pools: Mapping[str, PoolUse]

    @classmethod
    def of(cls, totals: Totals) -> Self:
        return cls(totals.through, {name: PoolUse.of(pool) for name, pool in totals.pools.items()})


def day_of(moment: float) -> date:
    return datetime.fromtimestamp(moment, UTC).date()


def first_of_month(now: float) -> date:
    return day_of(now).replace(day=1)


def start_of(day: date) -> float:
    return datetime.combine(day, time(), UTC).timestamp()
