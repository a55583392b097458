"""The daily totals behind `fairtime report`: GPU time, waits and stops by budget, and the runs that they were of.

Prometheus may keep only days, and a report may cover a year. So the leader adds up what happens between its cycles,
and now and then adds that to the stored day. Only time between two cycles as the leader counts, so no two replicas
count the same.
"""

import logging
import threading
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

from fairtime.kube.api import ApiError
from fairtime.kueue.observe.snapshot import Observation
from fairtime.model.durations import DAY
from fairtime.model.jobs import Phase
from fairtime.model.runs import JobRecord, Run
from fairtime.model.summary import PoolSummary, Summary
from fairtime.model.totals import PoolTotals, Tally, Totals, day_of, start_of
from fairtime.model.tree import ROOT, Tree
from fairtime.runtime.recorder import RunNews
from fairtime.runtime.refunds import RefundStore
from fairtime.runtime.runs_format import MOST_JOBS, shrunk
from fairtime.runtime.totals_store import TotalsStore

log = logging.getLogger(__name__)


LONGEST_GAP = 60.0
"""Nothing is known of a longer time between cycles, and it shows as missing coverage."""
_LAST_TRIES = 3


class Accountant:
    """Decides what is counted, and when it is due to be written."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._books = Books()
        self._last: tuple[int, Observation, Summary, RunNews] | None = None
        self._seen_as_standby: deque[JobRecord] = deque(maxlen=MOST_JOBS)
        self._opened_at: float | None = None

    def count(self, spell: int | None, observation: Observation, summary: Summary, news: RunNews) -> None:
        """`spell` tells one time as the leader from the next, and is None on a standby."""
        last, self._last = self._last, None if spell is None else (spell, observation, summary, news)
        if not last or last[0] != spell:
            self._keep_for_takeover(news.ended, observation.snapshot.now, leading=spell is not None)
            return
        _, before, figures, held = last
        tree, since, now = observation.snapshot.tree, before.snapshot.now, observation.snapshot.now
        if now - since <= LONGEST_GAP:
            self._books.accrue(figures, since, now)
            self._books.accrue_runs(held, since, now)
            self._books.note_prices(tree, now)
        self._books.count_ends(news.ended, now)
        for pool, team, waited in starts(before, observation):
            self._books.count_start(tree, pool, team, now, waited)
        for pool, team, cause in stops(before, observation):
            self._books.count_stop(tree, pool, team, now, cause)

    def _keep_for_takeover(self, ended: Iterable[JobRecord], now: float, leading: bool) -> None:
        """A leader that is killed loses what it had not written. Its hours stay lost, but its jobs need not."""
        seen = self._seen_as_standby
        seen.extend(ended)
        while seen and seen[0].seen_at < now - self._interval - LONGEST_GAP:
            seen.popleft()
        while seen and leading:
            record = seen.popleft()
            self._books.days[day_of(record.seen_at)].runs.recalled.append(record)

    def due(self, now: float, busy: bool) -> bool:
        """Totals go along with other writes if they can, so a cluster that falls quiet is left alone for a while."""
        if not self._books.days:
            return False
        if not self._last:  # It leads no more, and a bypass charges for whatever is not stored.
            return True
        if self._opened_at is None:
            self._opened_at = now
        return now - self._opened_at >= (self._interval / 2 if busy else self._interval)

    def take(self) -> dict[date, Totals]:
        books, self._books, self._opened_at = self._books, Books(), None
        return books.days


class TotalsWriter:
    """Writes in the background. It needs no Lease: it only adds what this replica alone has counted."""

    def __init__(self, store: TotalsStore, refunds: RefundStore) -> None:
        self._store, self._refunds = store, refunds
        self._unsent: deque[tuple[date, Totals, str]] = deque()
        self._thread: threading.Thread | None = None
        self._expired_on: date | None = None

    def send(self, days: dict[date, Totals]) -> None:
        self._queue(days)
        if not self._writing:
            self._thread = threading.Thread(target=self._write_and_expire, name="totals", daemon=True)
            self._thread.start()

    def finish(self, days: dict[date, Totals]) -> None:
        if self._thread:
            self._thread.join()
        self._queue(days)
        for _ in range(_LAST_TRIES):
            if not (error := self._write()) or not error.outdated:
                return

    @property
    def _writing(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def _queue(self, days: dict[date, Totals]) -> None:
        """A batch that has been tried may have landed, so it is never changed. Those behind it are merged."""
        for day, totals in days.items():
            if not self._writing and len(self._unsent) > 1 and self._unsent[-1][0] == day:
                self._unsent[-1][1].add(totals)
                shrunk(self._unsent[-1][1].runs)
            else:
                self._unsent.append((day, totals, uuid.uuid4().hex[:12]))

    def _write_and_expire(self) -> None:
        today = day_of(time.time())
        if self._write() or self._expired_on == today:
            return
        try:
            self._store.expire(today)
            self._refunds.expire(today)
            self._expired_on = today
        except ApiError as error:
            log.warning("Cannot expire old daily totals: %s", error)

    def _write(self) -> ApiError | None:
        try:
            while self._unsent:
                self._store.add(*self._unsent[0])
                self._unsent.popleft()
        except ApiError as error:
            log.warning("Cannot write the daily totals: %s", error)
            return error
        return None


class Books:
    def __init__(self) -> None:
        self.days: dict[date, Totals] = defaultdict(Totals)

    def accrue(self, summary: Summary, since: float, until: float) -> None:
        """The cluster stood as in `summary` for this long."""
        for totals, seconds, end in self._by_day(since, until):
            totals.through = max(totals.through, end)
            for pool in summary.pools:
                _accrue(totals.pool(pool.name), pool, seconds)

    def accrue_runs(self, held: RunNews, since: float, until: float) -> None:
        """Likewise."""
        for totals, seconds, end in self._by_day(since, until):
            runs = totals.runs
            runs.covered += seconds if held.whole else 0
            runs.through = max(runs.through, end)
            for job, number, run in held.holdings:
                seen = run.end if run.outcome else end
                runs.of(job).add_run(
                    number, Run(run.start, seen, run.outcome, run.charged * seconds, run.spare * seconds)
                )
            for pool, team, cause, cards in held.rest:
                runs.rest[pool, team, cause] += cards * seconds

    def note_prices(self, tree: Tree, at: float) -> None:
        for pool in tree.pools:
            self.days[day_of(at)].pool(pool.name).price = pool.price

    def count_ends(self, ended: Iterable[JobRecord], at: float) -> None:
        for record in ended:
            self.days[day_of(at)].runs.of(record.facts).add(record)

    def count_start(self, tree: Tree, pool: str, team: str, at: float, waited: float) -> None:
        for tally in self._from_the_top(tree, pool, team, at):
            tally.count_wait(waited)

    def count_stop(self, tree: Tree, pool: str, team: str, at: float, cause: str) -> None:
        for tally in self._from_the_top(tree, pool, team, at):
            tally.stops[cause] += 1

    def _by_day(self, since: float, until: float) -> Iterator[tuple[Totals, float, float]]:
        """Each day's totals, its part of that time in seconds, and the end of that part."""
        while since < until:
            day = day_of(since)
            end = min(until, start_of(day) + DAY)
            yield self.days[day], end - since, end
            since = end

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
            each.idle += budget.idle * seconds
        if budget.parent == ROOT:
            demand += budget.held + budget.waiting
    whole.share += pool.gpus * seconds
    whole.owed += min(pool.gpus, demand) * seconds


class Started(NamedTuple):
    pool: str
    team: str
    waited: float


class Stopped(NamedTuple):
    pool: str
    team: str
    cause: str


def starts(before: Observation, after: Observation) -> Iterator[Started]:
    """Of budgeted jobs. One that was already running when it was first seen has no known wait."""
    for uid, info in after.awake.items():
        job, earlier = info.job, before.workloads.get(uid)
        if job and job.phase is Phase.RUNNING and not job.spare and earlier and not earlier.workload.running:
            yield Started(info.pool, job.team, max(0.0, min(job.started_at, after.snapshot.now) - job.queued_at))


def stops(before: Observation, after: Observation) -> Iterator[Stopped]:
    """Only a job that held GPUs can have been stopped, and such a job is awake."""
    for uid, earlier in before.awake.items():
        stop = info.workload.state.last_stop if (info := after.workloads.get(uid)) else None
        if stop and earlier.pool and stop != earlier.workload.state.last_stop:
            yield Stopped(earlier.pool, earlier.team(after.snapshot.tree), stop.code)
