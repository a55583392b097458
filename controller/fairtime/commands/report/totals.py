"""The controller's daily totals, added up over a period, as a table, CSV or JSON.

The records here are the JSON output, and their fields are the CSV's columns. Days that are missing or damaged lower
the coverage or are named in a caveat, so that a gap never reads as a quiet month.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate

from fairtime.commands.display import table
from fairtime.commands.fleet import Roll
from fairtime.commands.report.cells import ALL, BILL, bill, footnotes, sheet, title
from fairtime.commands.report.period import Amounts, Cluster, Heading, Period, heading_of, hours
from fairtime.model.durations import format_roughly
from fairtime.model.reasons import Code
from fairtime.model.summary import Record
from fairtime.model.totals import WAIT_BOUNDS, PoolTotals, Tally, Totals
from fairtime.model.tree import ROOT

_CAUSES = (
    Code.TURN_OVER,
    Code.SPARE_NEEDED,
    Code.HOST_SICK,
    Code.HOST_LOST,
    Code.DRAINED_NOW,
    Code.INTERRUPTED,
    Code.WINDOW_BROKEN,
)
"""These always have a column, so that one month's sheet lines up with the next."""

_WHOLE_POOL = "(pool)"


class Row(Record):
    name: str
    parent: str
    depth: int
    share_gpu_hours: float
    owed_gpu_hours: float
    delivered_gpu_hours: float
    spare_gpu_hours: float
    idle_gpu_hours: float
    starts: int
    mean_wait_seconds: float | None
    p90_wait_seconds: float | None
    """An upper bound, since waits are kept in classes."""
    longest_wait_seconds: float | None
    stops: dict[str, int]
    refunded_gpu_hours: float
    credited_gpu_hours: float
    charged_gpu_hours: float
    """What was delivered, less those two."""
    cost: float | None


class PoolReport(Record):
    cluster: Cluster = None
    name: str
    coverage: float
    total: Row
    budgets: tuple[Row, ...]
    """Each directly before its descendants."""


class Report(Heading):
    pools: tuple[PoolReport, ...]
    all_pools: PoolReport
    """Their sum. A cluster's coverage is that of its best covered pool, and a fleet's that of its worst cluster."""


def build_report(*periods: Period, sum_pools: bool = False, fleet: Roll | None = None) -> Report:
    """Of one cluster, or of each of a fleet. With `sum_pools`, the sum stands in for the pools."""
    whole, sums, pools, coverages = PoolTotals(), defaultdict[str, Amounts](Amounts), [], []
    for period in periods:
        totals, amounts = Totals(), period.delivered()
        for day in period.days.values():
            totals.add(day)
        for entry in period.given_back:
            for budget in period.from_the_team_up(entry):
                amounts[entry.source.pool, budget].add(entry.amounts)
        for name, pool in totals.pools.items():
            for budget, tally in pool.budgets.items():
                whole.of(budget, tally.parent).add(tally)
                sums[budget].add(amounts[name, budget])
            own = {budget: amounts[name, budget] for budget in (ROOT, *pool.budgets)}
            pools.append(_pool(period.cluster, name, pool, own, pool.covered / period.seconds))
        coverages.append(max((pool.covered for pool in totals.pools.values()), default=0) / period.seconds)
    summed = _pool(periods[0].cluster and ALL, ALL, whole, sums, min(coverages))
    return Report(
        **dict(heading_of(periods, fleet)), pools=(summed,) if pools and sum_pools else tuple(pools), all_pools=summed
    )


def _pool(cluster: str | None, name: str, pool: PoolTotals, amounts: Mapping[str, Amounts], part: float) -> PoolReport:
    rows = (_row(budget, pool.budgets[budget], amounts[budget], depth) for budget, depth in _top_down(pool))
    total = _row(ROOT, pool.budgets.get(ROOT, Tally()), amounts[ROOT], 0)
    return PoolReport(cluster=cluster, name=name, coverage=round(min(1, part), 6), total=total, budgets=tuple(rows))


def _top_down(pool: PoolTotals) -> Iterator[tuple[str, int]]:
    """Each budget stands under its last parent. If that one is missing, or reorganisations make a loop, at the top."""
    children = defaultdict(list)
    for name, tally in pool.budgets.items():
        children[tally.parent].append(name)
    seen = {ROOT}
    stack = [(name, 1) for name in reversed([*children[ROOT], *pool.budgets])]
    while stack:
        name, depth = stack.pop()
        if name not in seen:
            seen.add(name)
            yield name, depth
            stack += [(child, depth + 1) for child in reversed(children[name])]


def _row(name: str, tally: Tally, amounts: Amounts, depth: int) -> Row:
    starts = tally.waits.total()
    fields = {
        "name": name,
        "parent": tally.parent,
        "depth": depth,
        "share_gpu_hours": hours(tally.share),
        "owed_gpu_hours": hours(tally.owed),
        "idle_gpu_hours": hours(tally.idle),
        "starts": starts,
        "mean_wait_seconds": round(tally.waited / starts, 1) if starts else None,
        "p90_wait_seconds": round(_ninetieth(tally), 1) if starts else None,
        "longest_wait_seconds": round(tally.longest_wait, 1) if starts else None,
        "stops": dict(sorted(tally.stops.items())),
    }
    return Row.model_validate(fields | amounts.figures())


def _ninetieth(tally: Tally) -> float:
    counts = accumulate(tally.waits[index] for index in range(len(WAIT_BOUNDS)))
    enough = (bound for bound, count in zip(WAIT_BOUNDS, counts, strict=True) if 10 * count >= 9 * tally.waits.total())
    return min(next(enough, tally.longest_wait), tally.longest_wait)


_FIGURES = tuple(name for name in Row.model_fields if name not in ("name", "parent", "stops", *BILL))


def render_report(report: Report) -> list[str]:
    lines = [title(report)]
    for pool in (*report.pools, report.all_pools) if len(report.pools) > 1 else report.pools:
        name = (
            "All pools" if pool.name == ALL else f"Pool {pool.name}" + (f" in {pool.cluster}" if pool.cluster else "")
        )
        lines += ["", f"{name}: the data covers {pool.coverage:.1%} of the period", *_table(pool)]
    legend = ["Owed is the lesser of share and demand. Idle is part of delivered; spare is not."]
    return [*lines, "", *(legend if report.pools else ()), *footnotes(report)]


def report_csv(report: Report) -> str:
    """The bill and the cluster come last, so that the columns of earlier releases keep their places."""
    causes = list(dict.fromkeys([*_CAUSES, *(cause for pool in report.pools for cause in pool.total.stops)]))
    stops = [f"stops_{cause}" for cause in causes]
    where = ["cluster"] if report.fleet else []
    rows = (
        [
            *(report.first_day, report.last_day, pool.name, row.name or _WHOLE_POOL, row.parent),
            *(getattr(row, name) for name in _FIGURES),
            *(row.stops.get(cause, 0) for cause in causes),
            f"{pool.coverage:.6f}",
            *(getattr(row, name) for name in BILL),
            *(getattr(pool, name) for name in where),
        ]
        for pool in report.pools
        for row in (pool.total, *pool.budgets)
    )
    return sheet(["from", "to", "pool", "budget", "parent", *_FIGURES, *stops, "coverage", *BILL, *where], rows)


def _table(pool: PoolReport) -> list[str]:
    rows = [_cells(row, pool) for row in (pool.total, *pool.budgets)]
    return table(list(rows[0]), [list(row.values()) for row in rows], figures=range(1, len(rows[0]) - 1))


def _cells(row: Row, pool: PoolReport) -> dict[str, str]:
    digits = 0 if pool.total.share_gpu_hours >= 1000 else 2
    amounts = {
        "SHARE-HOURS": row.share_gpu_hours,
        "OWED": row.owed_gpu_hours,
        "DELIVERED": row.delivered_gpu_hours,
        "SPARE-HOURS": row.spare_gpu_hours,
        "IDLE-HOURS": row.idle_gpu_hours,
    }
    return {
        "BUDGET": "  " * row.depth + (row.name or (ALL if pool.name == ALL else _WHOLE_POOL)),
        **{heading: f"{amount:,.{digits}f}" for heading, amount in amounts.items()},
        **bill(row, pool.total, digits),
        "STARTS": f"{row.starts:,}",
        "MEAN WAIT": _wait(row.mean_wait_seconds),
        "LONGEST WAIT": _wait(row.longest_wait_seconds),
        "STOPS": ", ".join(f"{count:,} {cause}" for cause, count in row.stops.items()) or "-",
    }


def _wait(seconds: float | None) -> str:
    return "-" if seconds is None else format_roughly(seconds)
