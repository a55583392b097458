"""Turns summaries, starts and stops into daily totals."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date

from fairtime.model.durations import DAY
from fairtime.model.summary import PoolSummary, Summary
from fairtime.model.totals import PoolTotals, Tally, Totals, day_of, start_of
from fairtime.model.tree import ROOT, Tree


class Books:
    def __init__(self) -> None:
        self.days: dict[date, Totals] = defaultdict(Totals)

    def accrue(self, summary: Summary, since: float, until: float) -> None:
        """The cluster stood as in `summary` for this long."""
        while since < until:
            day = day_of(since)
            end = min(until, start_of(day) + DAY)
            self.days[day].through = max(self.days[day].through, end)
            for pool in summary.pools:
                _accrue(self.days[day].pool(pool.name), pool, end - since)
            since = end

    def count_start(self, tree: Tree, pool: str, team: str, at: float, waited: float) -> None:
        for tally in self._from_the_top(tree, pool, team, at):
            tally.count_wait(waited)

    def count_stop(self, tree: Tree, pool: str, team: str, at: float, cause: str) -> None:
        for tally in self._from_the_top(tree, pool, team, at):
            tally.stops[cause] += 1

    def _from_the_top(self, tree: Tree, pool: str, team: str, at: float) -> Iterator[Tally]:
        totals, parent = self.days[day_of(at)].pool(pool), ROOT
        for budget in (ROOT, *tree.team_paths.get(team, (team,))):
            yield totals.of(budget, parent)
            parent = budget


def _accrue(totals: PoolTotals, pool: PoolSummary, seconds: float) -> None:
    totals.covered += seconds
    whole, demand = totals.of(ROOT, ROOT), 0.0
    for budget in pool.budgets:
        tally, share = totals.of(budget.name, budget.parent), budget.share * pool.gpus
        tally.share += share * seconds
        tally.owed += min(share, budget.held + budget.waiting) * seconds
        for each in (tally, whole) if budget.parent == ROOT else (tally,):
            each.delivered += budget.held * seconds
            each.spare += budget.spare * seconds
            each.idle += budget.parked * seconds
        if budget.parent == ROOT:
            demand += budget.held + budget.waiting
    whole.share += pool.gpus * seconds
    whole.owed += min(pool.gpus, demand) * seconds
