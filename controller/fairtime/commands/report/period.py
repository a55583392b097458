"""What the cluster has on record for some days, with prices, and with the hours that were given back.

All of it comes from ConfigMaps in the controller's namespace, the tree too, so a report needs one right. Each view of
the period, by budget, by user or by job, adds up these same amounts, so they agree. A fleet has one for each cluster.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from itertools import groupby
from typing import Annotated, NamedTuple

from pydantic import Field

from fairtime.commands.fleet import Reply, Roll
from fairtime.kube.api import Api
from fairtime.kube.kinds import CONFIG_MAP
from fairtime.kueue.observe.cluster import LAST_GOOD, LAST_GOOD_KEY, Draft, read_stored
from fairtime.model.credits import Refund, names_of
from fairtime.model.durations import DAY, HOUR
from fairtime.model.summary import Record
from fairtime.model.totals import PoolTotals, Totals, day_of, start_of
from fairtime.model.tree import ROOT, Credit, Tree
from fairtime.model.wording import abridged, format_time, plural
from fairtime.runtime.refunds import RefundStore
from fairtime.runtime.totals_store import TotalsStore

_ROUNDING = 1.0
"""Seconds by which the totals and the runs of a day may differ in what they cover."""

_ONLY_IN_A_FLEET = Field(exclude_if=lambda value: value is None)
Cluster = Annotated[str | None, _ONLY_IN_A_FLEET]
"""Its context."""


@dataclass(slots=True)
class Amounts:
    """In GPU-seconds, but for the cost, which is None where there is no price."""

    delivered: float = 0.0
    spare: float = 0.0
    refunded: float = 0.0
    credited: float = 0.0
    cost: float | None = None

    @property
    def charged(self) -> float:
        return self.delivered - self.refunded - self.credited

    def priced(self, price: float | None) -> "Amounts":
        self.cost = None if price is None else self.charged / HOUR * price
        return self

    def add(self, other: "Amounts") -> None:
        self.delivered += other.delivered
        self.spare += other.spare
        self.refunded += other.refunded
        self.credited += other.credited
        self.cost = self.cost if other.cost is None else (self.cost or 0) + other.cost

    def figures(self) -> dict[str, float | None]:
        """Under the names that every report gives them."""
        names = ("delivered", "spare", "refunded", "credited", "charged")
        cost = None if self.cost is None else round(self.cost, 2) + 0.0
        return {f"{name}_gpu_hours": hours(getattr(self, name)) for name in names} | {"cost": cost}


def hours(seconds: float) -> float:
    return round(seconds / HOUR, 4) + 0.0  # Never -0.0.


class GivenBack(NamedTuple):
    source: Credit | Refund
    day: date
    team: str
    """The name under which it had the hours."""
    amounts: Amounts


class CreditRow(Record):
    date: date
    pool: str
    team: str
    reason: str
    gpu_hours: float
    credited_gpu_hours: float
    """The part of it that the period's hours have room for."""


class Heading(Record):
    """What every report says of its period."""

    first_day: date
    last_day: date
    counted_through: str | None
    trimmed: bool
    unreadable_days: tuple[date, ...]
    days_at_todays_price: tuple[date, ...]
    credits: tuple[CreditRow, ...]
    credits_known: bool
    """False if the tree cannot be read."""
    uncounted_refunds: dict[str, float]
    """By team, the GPU-hours that the period's hours have no room for."""
    fleet: Annotated[Roll | None, _ONLY_IN_A_FLEET] = None

    def caveats(self) -> Iterator[str]:
        yield from self.fleet.remarks() if self.fleet else self.gaps()
        yield from self._uncounted()

    def gaps(self) -> Iterator[str]:
        """In one cluster's record."""
        if not self.counted_through:
            yield (
                "There are no totals for these days. Check the dates and --namespace; a new controller needs 5 minutes."
            )
        elif not self.credits_known:
            yield f"Credits are left out: ConfigMap {LAST_GOOD} is missing, damaged or written by a newer fairtime."
        if self.trimmed:
            yield "On some days the smallest budgets were left out for lack of room. Their parents' figures are whole."
        if self.unreadable_days:
            yield f"Left out, as damaged or written by a newer fairtime: {describe_days(self.unreadable_days)}."
        if self.days_at_todays_price:
            yield f"No price is on record for {describe_days(self.days_at_todays_price)}, so today's is used."

    def _uncounted(self) -> Iterator[str]:
        for credit in (each for each in self.credits if each.credited_gpu_hours < round(each.gpu_hours, 4)):
            yield (
                f"Of the credit of {credit.gpu_hours:,.2f} GPU-hours to {credit.team} on {credit.date}, "
                f"{credit.credited_gpu_hours:,.2f} count: it was charged no more in this period."
            )
        for team, amount in self.uncounted_refunds.items():
            yield f"Refunds of {amount:,.2f} GPU-hours to {team} do not count: it was charged no more in this period."


class Period:
    def __init__(
        self,
        days: Iterable[tuple[date, Totals | None]],
        first: date,
        last: date,
        now: float,
        tree: Tree | None = None,
        refunds: Sequence[Refund] = (),
    ) -> None:
        """`days` come oldest first, with None for one that cannot be read."""
        found = dict(days)
        self.days = {day: totals for day, totals in found.items() if totals}
        self.first, self.last, self._now = first, last, now
        self.seconds = max(1.0, min(now, start_of(last) + DAY) - start_of(first))
        """So far."""
        self.unreadable = tuple(day for day in found if day not in self.days)
        self.tree, self.refunds = tree, refunds
        credits = tree.credits if tree else ()
        self.credits: Sequence[Credit] = [
            each for each in credits if each.at <= now and first <= day_of(each.at) <= last
        ]
        self._prices = {pool.name: pool.price for pool in tree.pools} if tree else {}
        self._earlier: Sequence[Period] = ()
        self.cluster: str | None = None

    def in_fleet(self, cluster: str, credits: Sequence[Credit], earlier: Sequence["Period"]) -> "Period":
        days = [*self.days.items(), *((day, None) for day in self.unreadable)]
        period = Period(days, self.first, self.last, self._now, self.tree, self.refunds)
        period.cluster, period.credits, period._earlier = cluster, credits, earlier
        return period

    def price(self, day: date, pool: str) -> float | None:
        recorded = self.on(day, pool).price
        return self._prices.get(pool) if recorded is None else recorded

    def on(self, day: date, pool: str) -> PoolTotals:
        return (self.days[day].pools.get(pool) if day in self.days else None) or PoolTotals()

    def delivered(self) -> defaultdict[tuple[str, str], Amounts]:
        """By pool and budget."""
        sums: defaultdict[tuple[str, str], Amounts] = defaultdict(Amounts)
        for day, totals in self.days.items():
            for name, pool in totals.pools.items():
                price = self.price(day, name)
                for budget, tally in pool.budgets.items():
                    sums[name, budget].add(Amounts(tally.delivered, tally.spare).priced(price))
        return sums

    @cached_property
    def given_back(self) -> list[GivenBack]:
        """Refunds, then credits, each as far as its team has hours and money left in the period."""
        left, given = self.delivered(), []
        due: list[tuple[Credit | Refund, float, float]] = [(each, each.end, each.gpu_seconds) for each in self.refunds]
        due += [(each, each.at, each.gpu_hours * HOUR - _credited(each, self._earlier)) for each in self.credits]
        for source, at, gpu_seconds in due:
            day, pool = day_of(at), source.pool
            names = names_of(source.team, self.tree) if self.tree else [source.team]
            for team in sorted(names, key=lambda name: name not in self.on(day, pool).budgets):
                room = left[pool, team]
                if (taken := min(gpu_seconds, room.charged)) > 0:
                    amounts = Amounts(refunded=taken) if isinstance(source, Refund) else Amounts(credited=taken)
                    if (cost := amounts.priced(self.price(day, pool)).cost) is not None:
                        amounts.cost = max(cost, -(room.cost or 0))
                    room.add(amounts)
                    given.append(GivenBack(source, day, team, amounts))
                    gpu_seconds -= taken
        return given

    def from_the_team_up(self, entry: GivenBack) -> list[str]:
        """The budgets that it counts for: those above its team on the nearest day that has the team."""
        pool = entry.source.pool
        nearest_first = (self.on(day, pool) for day in sorted(self.days, key=lambda day: abs(day - entry.day)))
        budgets, path = next(each.budgets for each in nearest_first if entry.team in each.budgets), [entry.team]
        while path[-1] in budgets and (parent := budgets[path[-1]].parent) not in (ROOT, *path):
            path.append(parent)
        return [*path, ROOT]

    @property
    def through(self) -> float:
        return max((totals.through for totals in self.days.values()), default=0)

    def days_at_todays_price(self) -> set[date]:
        billed = [(day, pool) for day, totals in self.days.items() for pool in totals.pools]
        billed += [(entry.day, entry.source.pool) for entry in self.given_back]
        return {day for day, pool in billed if self.on(day, pool).price != self.price(day, pool)}


def of_fleet(by_context: Mapping[str, Period]) -> list[Period]:
    """Every cluster's tree has the same credits, and each must count once.

    So they are those of the first tree, and a cluster gets what those before it had no room for.
    """
    credits = next((each.credits for each in by_context.values() if each.tree), ())
    periods: list[Period] = []
    for context, period in by_context.items():
        periods.append(period.in_fleet(context, credits, [*periods]))
    return periods


def heading_of(periods: Sequence[Period], fleet: Roll | None = None) -> Heading:
    """A fleet is counted through the moment that all of its clusters with totals have reached."""
    through = min(filter(None, (each.through for each in periods)), default=0)
    left: defaultdict[str, float] = defaultdict(float)
    for period in periods:
        for refund in period.refunds:
            left[refund.team] += refund.gpu_seconds
        for entry in period.given_back:
            left[entry.source.team] -= entry.amounts.refunded
    return Heading(
        first_day=periods[0].first,
        last_day=periods[0].last,
        counted_through=format_time(through) if through else None,
        trimmed=any(totals.trimmed for each in periods for totals in each.days.values()),
        unreadable_days=tuple(sorted({day for each in periods for day in each.unreadable})),
        days_at_todays_price=tuple(sorted({day for each in periods for day in each.days_at_todays_price()})),
        credits=tuple(_credit_row(credit, periods) for credit in periods[0].credits),
        credits_known=any(each.tree for each in periods),
        uncounted_refunds={team: hours(seconds) for team, seconds in sorted(left.items()) if round(seconds / HOUR, 2)},
        fleet=fleet,
    )


def _credit_row(credit: Credit, periods: Sequence[Period]) -> CreditRow:
    return CreditRow(
        date=day_of(credit.at),
        pool=credit.pool,
        team=credit.team,
        reason=credit.reason,
        gpu_hours=credit.gpu_hours,
        credited_gpu_hours=hours(_credited(credit, periods)),
    )


def _credited(credit: Credit, periods: Sequence[Period]) -> float:
    return sum(entry.amounts.credited for each in periods for entry in each.given_back if entry.source is credit)


def read_period(api: Api, namespace: str, days: tuple[date, date], now: float, runs: bool) -> Reply[Period]:
    uid, draft = last_good(api, namespace)
    totals, refunds = TotalsStore(api, namespace).read(*days, runs), RefundStore(api, namespace).read(*days)
    period = Period(totals, *days, now, draft.tree if draft else None, refunds)
    # Without its tree, a cluster is known by any other ConfigMap.
    uid = uid or next((obj["metadata"]["uid"] for obj in api.items(CONFIG_MAP, namespace)), "")
    return Reply(period, uid, draft.revision if draft else None, notes=tuple(heading_of([period]).gaps()))


def last_good(api: Api, namespace: str) -> tuple[str, Draft | None]:
    """The ConfigMap's uid, and the tree. It is read by a list, which is the one right that a manager has there."""
    for stored in api.items(CONFIG_MAP, namespace, {"fieldSelector": f"metadata.name={LAST_GOOD}"}):
        return stored["metadata"]["uid"], read_stored(stored.get("data", {}).get(LAST_GOOD_KEY))
    return "", None


def lacks_runs(totals: Totals) -> bool:
    """Some of its hours were counted with no record of runs, as before an upgrade."""
    return any(pool.covered > totals.runs.covered + _ROUNDING for pool in totals.pools.values())


def describe_missing_runs(days: Sequence[date]) -> str:
    return f"There is no record of runs for all or part of {describe_days(days)}"


def describe_folded(jobs: int) -> str:
    return f"For lack of room, {plural(jobs, 'small job')} {'is' if jobs == 1 else 'are'} on record only in sums"


def describe_days(days: Sequence[date]) -> str:
    """Such as `2030-01-01 to 2030-01-09, 2030-01-20`."""
    in_a_row = groupby(enumerate(days), key=lambda each: each[1] - timedelta(each[0]))
    spans = ([day for _, day in group] for _, group in in_a_row)
    return abridged([f"{span[0]} to {span[-1]}" if span[1:] else str(span[0]) for span in spans])
