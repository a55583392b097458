"""The latest daily totals, read back: for the holes in Prometheus' history, and for each month's usage so far.

The stored totals are minutes old, and a monthly limit is hard. So every replica also notes what it sees budgets hold,
and adds the part that the totals do not have yet.
"""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta

from fairtime.kube.api import ApiError
from fairtime.model.summary import Summary
from fairtime.model.totals import DayUse, day_of, first_of_month, start_of
from fairtime.model.tree import Tree
from fairtime.runtime.accounting import LONGEST_GAP
from fairtime.runtime.totals_store import TotalsStore

log = logging.getLogger(__name__)

_RETRY_PAUSE = 5.0
_STRETCH = 5.0
"""In seconds: how finely what was seen is kept."""
_MOST_STRETCHES = 128


@dataclass(frozen=True)
class _Wanted:
    first: date = date.max
    pools: frozenset[str] = frozenset()
    month: bool = False
    spell: int | None = None
    """A new leader reads afresh, since the time without one may have been charged."""


class RecentTotals:
    """Safe to use from any thread. It asks the API server only while someone needs the totals."""

    def __init__(self, store: TotalsStore, interval: float, on_change: Callable[[], None]) -> None:
        self._store, self._pause, self._on_change = store, interval / 2, on_change
        self._wanted = self._read_for = _Wanted()
        self._days: Mapping[date, DayUse] = {}
        self._due, self._failing = 0.0, False
        self._lock = threading.Lock()
        self._wake, self._stopped = threading.Event(), threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name="recent-totals", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()

    def follow(self, tree: Tree, now: float, spell: int | None, month: bool = False) -> None:
        """They must reach back over the usage window, and with `month` to the first of the month."""
        first = min(day_of(now - tree.rules.usage_window), first_of_month(now) if month else date.max)
        if (wanted := _Wanted(first, frozenset(tree.in_pool), month, spell)) != self._wanted:
            self._wanted = wanted
            self._wake.set()

    @property
    def at_hand(self) -> Mapping[date, DayUse] | None:
        """The same object until it changes. None until the days and pools that are followed have been read."""
        return self._days if self._has(self._wanted) else None

    def read(self) -> Mapping[date, DayUse]:
        """It may wait for the API server. If that fails, the last totals stand."""
        with self._lock:
            wanted = self._wanted
            if wanted != self._read_for or time.monotonic() >= self._due:
                try:
                    self._days, self._read_for = self._fetch(wanted), wanted
                    self._due, self._failing = time.monotonic() + self._pause, False
                except ApiError as error:
                    log.log(logging.DEBUG if self._failing else logging.WARNING, "Cannot read the totals: %s", error)
                    self._failing = True
            return self._days

    def _has(self, wanted: _Wanted) -> bool:
        return self._read_for.first <= wanted.first and self._read_for.pools >= wanted.pools

    def _fetch(self, wanted: _Wanted) -> dict[date, DayUse]:
        """Time is counted in order, so all but the last two of the days at hand are closed."""
        first = wanted.first
        if self._has(wanted) and self._days:
            first = max(first, max(self._days) - timedelta(days=1))
        days = {day: use for day, use in self._days.items() if wanted.first <= day < first}
        for day, totals in self._store.read(first, date.max):
            if totals:
                totals.pools = {name: pool for name, pool in totals.pools.items() if name in wanted.pools}
                days[day] = DayUse.of(totals)
        return days

    def _run(self) -> None:
        while not self._stopped.is_set():
            self._wake.clear()
            if self._wanted.month:
                try:
                    self.read()
                    self._on_change()
                except Exception:  # A dead thread would freeze the figures for good.
                    log.exception("Could not read the daily totals.")
            self._wake.wait(self._pause if self._read_for == self._wanted else min(self._pause, _RETRY_PAUSE))


@dataclass
class _Stretch:
    since: float
    until: float
    gpu_seconds: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By pool and budget."""


class MonthMeter:
    """What each budget has been charged in this UTC month, up to the present cycle."""

    def __init__(self) -> None:
        self._seen: deque[_Stretch] = deque()
        self._basis: tuple[Mapping[date, DayUse], date] | None = None
        self._sums: Counter[tuple[str, str]] = Counter()

    def count(self, summary: Summary, pools: Collection[str], since: float, until: float) -> None:
        """Those pools stood as in `summary` for this long."""
        if not (pools and 0 < until - since <= LONGEST_GAP):
            return
        seen, rows = self._seen, ((pool, row) for pool in summary.pools if pool.name in pools for row in pool.budgets)
        held = {(pool.name, row.name): row.held * (until - since) for pool, row in rows if row.held}
        if not seen or until - seen[-1].since > _STRETCH:
            seen.append(_Stretch(since, until))
        seen[-1].until = until
        seen[-1].gpu_seconds.update(held)
        self._sums.update(held)
        if len(seen) > _MOST_STRETCHES:  # Nothing is being stored.
            oldest = seen.popleft()
            seen[0].since = oldest.since
            seen[0].gpu_seconds.update(oldest.gpu_seconds)

    def spent(self, pool: str, days: Mapping[date, DayUse] | None, now: float) -> dict[str, float] | None:
        """GPU-seconds by budget, departments too. None while the stored totals are not known."""
        if days is None:
            return None
        first = first_of_month(now)
        if not (self._basis and self._basis[0] is days and self._basis[1] == first):
            self._basis, self._sums = (days, first), self._added_up(days, first)
        return {budget: used for (name, budget), used in self._sums.items() if name == pool}

    def _added_up(self, days: Mapping[date, DayUse], first: date) -> Counter[tuple[str, str]]:
        sums, stored = Counter[tuple[str, str]](), [use for day, use in days.items() if day >= first]
        for pool, use in (each for day in stored for each in day.pools.items()):
            sums.update({(pool, name): used for name, used in (*use.teams.items(), *use.departments.items())})
        through = max([start_of(first), *(day.through for day in stored)])
        while self._seen and self._seen[0].until <= through:
            self._seen.popleft()
        for each in self._seen:
            part = min(1.0, (each.until - through) / (each.until - each.since))
            sums.update({key: used * part for key, used in each.gpu_seconds.items()})
        return sums
