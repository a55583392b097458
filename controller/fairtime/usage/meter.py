"""Keeps each team's usage current, through outages and losses of Prometheus.

Missing data must never read as zero, or a team that used the most would look rested. A reading is filled in from the
daily totals. `History` keeps the last good figures, and lets them stand in for a loss that the totals do not make up
for, until that part leaves the window. `UsageMeter` polls and feeds it.

Users have a `History` of their own, and so has each other cluster of a fleet, since their queries can fail alone.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import date

from fairtime.model.errors import Problem
from fairtime.model.totals import DayUse
from fairtime.model.tree import Rules
from fairtime.model.usage import ByUser, Fleet, Usage
from fairtime.usage.blocks import Blocks
from fairtime.usage.fill import filled, gaps
from fairtime.usage.fleet import other_clusters, read_cluster
from fairtime.usage.prometheus import PrometheusSettings, ReadingError
from fairtime.usage.reading import (
    POOL_METRIC,
    Answers,
    Grid,
    RefusedError,
    Survey,
    fetch,
    judge,
    read_users,
    survey,
    usage_query,
    users_query,
)

log = logging.getLogger(__name__)

_MIN_PAUSE = 1.0
_RETRY_PAUSE = 15.0


_EMPTY = Problem(
    f"Prometheus has no {POOL_METRIC} in the usage window",
    "check that it scrapes the controller, and --prometheus-selector",
)
_LOST = Problem(
    "Prometheus has lost part of its history, so remembered figures stand in until that part leaves the window",
    "give it persistent storage and a retention longer than the usage window",
)
_KEPT = 0.9
"""A reading with less than this much of the coverage that it should have has lost data."""


@dataclass(frozen=True)
class History:
    """What is known about usage, carried from one reading to the next."""

    window: float
    usage: Usage
    lost: Usage | None = None
    """What Prometheus once reported and no longer has. Its `measured_at` is when that stretch of time ended."""
    estimated: bool = False
    """The figures were scaled down from a longer window, so their coverage is no evidence of a loss."""

    @property
    def failing(self) -> bool:
        """Whether the last poll brought no good reading. Bridging a loss is no failure: asking again won't mend it."""
        return self.usage.problem not in (None, str(_LOST))

    def after_reading(self, reading: Usage | None, now: float) -> "History":
        """Takes in a reading that was judged good. None stands for an empty answer."""
        if reading is None:
            # A new install has nothing to miss. One that had figures still does, even once they have expired.
            missed = self.usage.measured_at is not None
            return self.after_failure(str(_EMPTY), now) if missed else History(self.window, Usage())
        lost = self.lost
        if not self.estimated and self._falls_short(self._bridge(reading, lost, now), self.usage, now):
            lost = self._difference(reading, now)
        usage = self._bridge(reading, lost, now)
        return History(self.window, usage, lost if usage.problem else None)

    def after_failure(self, problem: str, now: float) -> "History":
        return replace(self, usage=replace(self.usage, problem=problem)).expire(now)

    def expire(self, now: float) -> "History":
        """Drops figures of which no part is still inside the window."""
        if self._age(self.usage, now) < 1:
            return self
        return History(self.window, replace(self.usage, gpu_seconds={}, offered={}, coverage=0.0, filled=0.0))

    def resize(self, window: float) -> "History":
        """The same knowledge, stated for another window."""
        if window == self.window:
            return self
        ratio = self.window / window
        lost = self.lost and _resized(self.lost, ratio)
        return History(window, _resized(self.usage, ratio), lost, estimated=self.estimated or ratio > 1)

    def recall(self, seed: "History", now: float) -> "History":
        """Adopts figures from before a restart, unless those at hand already account for as much."""
        seed = seed.resize(self.window).expire(now)
        if seed.usage.coverage and (not self.usage.coverage or self._falls_short(self.usage, seed.usage, now)):
            return replace(seed, usage=replace(seed.usage, problem=self.usage.problem or seed.usage.problem))
        return self

    def _age(self, usage: Usage, now: float) -> float:
        """In windows."""
        return 0.0 if usage.measured_at is None else max(0.0, now - usage.measured_at) / self.window

    def _falls_short(self, usage: Usage, earlier: Usage, now: float) -> bool:
        # Time alone takes coverage away no faster than it passes, even if nothing was scraped since.
        expected = earlier.coverage - self._age(earlier, now)
        return usage.coverage < expected * _KEPT - 2 / Grid(self.window).steps

    def _overlap(self, reading: Usage, earlier: Usage, now: float) -> tuple[float, float]:
        """How much of the window `earlier` still accounts for, and how much of that `reading` has too."""
        age = self._age(earlier, now)
        return min(earlier.coverage, 1 - age), max(0.0, reading.coverage - age)

    def _difference(self, reading: Usage, now: float) -> Usage:
        """The part of the last figures that `reading` lacks, taking it that Prometheus kept its newest data."""
        inside, shared = self._overlap(reading, self.usage, now)
        figures = _mix((self.usage, inside / self.usage.coverage), (reading, -shared / reading.coverage))
        ended = now - (self._age(self.usage, now) + shared) * self.window
        return replace(figures, coverage=inside - shared, measured_at=ended)

    def _bridge(self, reading: Usage, lost: Usage | None, now: float) -> Usage:
        if lost is None:
            return reading
        inside, shared = self._overlap(reading, lost, now)
        missing = inside - shared
        if missing < 1 / Grid(self.window).steps:  # It has left the window, or Prometheus has it again.
            return reading
        figures = _mix((reading, 1.0), (lost, missing / lost.coverage))
        return replace(figures, coverage=min(1.0, reading.coverage + missing), problem=str(_LOST))


def _resized(usage: Usage, ratio: float) -> Usage:
    """A longer window holds the same figures and is less covered. A shorter one holds its share of them."""
    kept = 1 / max(usage.coverage * ratio, 1.0)
    return replace(_mix((usage, kept)), coverage=min(usage.coverage * ratio, 1.0), filled=usage.filled * ratio * kept)


def _mix(*terms: tuple[Usage, float]) -> Usage:
    """The first, with the figures of a weighted sum that stops at zero."""
    used: dict[str, dict[str, float]] = {}
    offered: dict[str, float] = {}
    for usage, weight in terms:
        pools = [(used.setdefault(pool, {}), teams) for pool, teams in usage.gpu_seconds.items()]
        for sums, figures in (*pools, (offered, usage.offered)):
            for name, amount in figures.items():
                sums[name] = max(0.0, sums.get(name, 0.0) + amount * weight)
    return replace(terms[0][0], gpu_seconds=used, offered=offered)


def _as_accounts(usage: Usage, by_user: ByUser) -> Usage:
    """For a `History`, which keeps figures by two names. Neither a pool nor a team has a slash in its own."""
    accounts = {f"{pool}/{team}": users for pool, teams in by_user.items() for team, users in teams.items()}
    return Usage(accounts, usage.coverage - usage.filled, usage.measured_at)


@dataclass(frozen=True)
class _Known:
    """All that a meter knows, for one window."""

    teams: History
    users: History
    clusters: Mapping[str, History]
    """The other ones."""
    fleet_problem: str | None = None

    def resize(self, window: float, now: float) -> "_Known":
        teams, users = (each.resize(window).expire(now) for each in (self.teams, self.users))
        return replace(self, teams=teams, users=users, clusters=_resized_all(self.clusters, window))

    def recall(self, seed: Usage, window: float, now: float) -> "_Known":
        teams = self.teams.recall(History(window, replace(seed, fleet=Fleet())), now)
        users = self.users.recall(History(window, _as_accounts(seed, seed.by_user)), now)
        others = {name: History(window, usage) for name, usage in seed.fleet.clusters.items()}
        return replace(self, teams=teams, users=users, clusters={**_resized_all(others, teams.window), **self.clusters})

    @property
    def failing(self) -> bool:
        return self.teams.failing or bool(self.fleet_problem)

    def usage(self, cluster: str, selector: str) -> Usage:
        by_user: dict[str, dict[str, Mapping[str, float]]] = {}
        for account, figures in self.users.usage.gpu_seconds.items():
            pool, _, team = account.partition("/")
            by_user.setdefault(pool, {})[team] = figures
        others = {name: each.usage for name, each in sorted(self.clusters.items())}
        teams = self.teams.usage
        users_problem = None if teams.problem else self.users.usage.problem
        fleet = Fleet(cluster, others, self.fleet_problem, selector=selector) if cluster else Fleet()
        return replace(teams, by_user=by_user, users_problem=users_problem, fleet=fleet)


def _resized_all(histories: Mapping[str, History], window: float) -> dict[str, History]:
    return {name: each.resize(window) for name, each in histories.items()}


def _latest(last: History | None, reading: Usage, now: float) -> Usage:
    """Of another cluster. Its last figures stand in for a reading that has none."""
    if last and reading.problem and not reading.coverage:
        return last.after_failure(reading.problem, now).usage
    return reading


def _in_words(error: Exception) -> str:
    """Old figures must not pass for fresh ones, whatever failed. An unknown error's text could quote a header."""
    if isinstance(error, ReadingError):
        return str(error)
    return f"reading usage failed with {type(error).__name__}. Fix: report this as a bug in fairtime."


def _log_change(subject: str, before: str | None, after: str | None) -> None:
    if after and after != before:
        log.warning("%s: %s", subject, after)
    elif before and not after:
        log.info("%s is read from Prometheus again.", subject)


class UsageMeter:
    """Safe to use from any thread. `on_change` is called from the polling thread when a poll changes `usage`.

    `totals` gives the daily totals of the window. It is called from that thread too, and only if Prometheus has a hole.
    """

    def __init__(
        self,
        settings: PrometheusSettings,
        on_change: Callable[[], None],
        clock: Callable[[], float] = time.time,
        totals: Callable[[], Mapping[date, DayUse]] = dict,
    ) -> None:
        self._settings, self._cluster = settings, settings.fleet()[0]
        self._on_change = on_change
        self._clock = clock
        self._totals = totals
        self._lock = threading.Lock()  # Never held across I/O.
        self._usage = Usage()
        self._known: _Known | None = None
        self._blocks = Blocks(settings, Grid(Rules.usage_window))
        self._seed: tuple[Usage, float | None] | None = None
        self._capacity: Mapping[str, float] = {}
        self._wake = threading.Event()
        self._stopped = threading.Event()

    @property
    def usage(self) -> Usage:
        """The same object until something changes. Empty until `follow` has named a window."""
        return self._usage

    def start(self) -> None:
        threading.Thread(target=self._run, name="usage-meter", daemon=True).start()

    def stop(self) -> None:
        """Returns at once. A query under way runs to its timeout at most, and its answer is dropped."""
        self._stopped.set()
        self._wake.set()

    def follow(self, window: float, capacity: Mapping[str, float]) -> None:
        """Sets the usage window, in seconds, and the GPUs that each pool has now, in service or not."""
        with self._lock:
            self._capacity = dict(capacity)
            if self._known is None or self._known.teams.window != window:
                known = self._known or _Known(History(window, Usage()), History(window, Usage()), {})
                self._blocks = Blocks(self._settings, Grid(window))
                self._publish(self._seeded(known.resize(window, self._clock())))
                self._wake.set()

    def remember(self, usage: Usage, window: float | None = None) -> None:
        """Offers the figures from before a restart. `window` is the one they are for, by default the one followed."""
        if usage.fleet.selector != self._settings.selector:  # A cluster that is now left out would look merely away.
            usage = replace(usage, fleet=Fleet())
        with self._lock:
            self._seed = (usage, window)
            if self._known and self._publish(self._seeded(self._known)):
                self._wake.set()

    def refresh(self) -> None:
        """Takes one reading, in the caller's thread."""
        with self._lock:
            if self._known is None:
                return
            blocks, capacity, others = self._blocks, self._capacity, set(self._known.clusters)
        now = self._clock()
        self._refresh_own(blocks, capacity, now)
        if self._cluster:
            self._refresh_others(others, blocks.grid, now)

    def _refresh_own(self, blocks: Blocks, capacity: Mapping[str, float], now: float) -> None:
        grid = blocks.grid
        self._update(grid, lambda known: replace(known, users=known.users.expire(now)))
        try:
            answers = fetch(self._settings, grid, now, blocks.read)
            reading = judge(answers, grid, capacity, now)
            whole, found = self._fill_in(reading, answers.survey, blocks, now)
        except Exception as error:
            if isinstance(error, RefusedError):
                blocks.drop(usage_query)
            problem = _in_words(error)
            self._update(grid, lambda known: replace(known, teams=known.teams.after_failure(problem, now)))
            return
        self._update(grid, lambda known: replace(known, teams=known.teams.after_reading(whole, now)))
        if reading:
            self._refresh_users(reading, answers, blocks, capacity, now)
        blocks.close(found)

    def _fill_in(self, reading: Usage | None, found: Survey, blocks: Blocks, now: float) -> tuple[Usage | None, Survey]:
        """An operator's own query may count in another way than the totals, so it is left as it is."""
        grid, window = blocks.grid, blocks.grid.ending(now)
        if len(found.scrapes) == grid.steps or self._settings.query is not None:
            return reading, found
        holes = list(gaps(self._totals(), grid, window, found))
        if (first := min((gap.steps.start for gap in holes), default=window.start)) < window.start:
            found = found.joined(survey(self._settings, grid, range(first, window.start)))
        whole = filled(reading or Usage(measured_at=now, problem=str(_EMPTY)), holes, grid, found, blocks.read)
        return whole if whole.filled else reading, found

    def _refresh_users(
        self, reading: Usage, answers: Answers, blocks: Blocks, capacity: Mapping[str, float], now: float
    ) -> None:
        grid = blocks.grid
        try:
            accounts = _as_accounts(reading, read_users(self._settings, answers, grid, capacity, now, blocks.read))
        except Exception as error:
            if isinstance(error, RefusedError):
                blocks.drop(users_query)
            problem = _in_words(error)
            self._update(grid, lambda known: replace(known, users=known.users.after_failure(problem, now)))
        else:
            self._update(grid, lambda known: replace(known, users=known.users.after_reading(accounts, now)))

    def _refresh_others(self, names: set[str], grid: Grid, now: float) -> None:
        """Each is asked about alone, since a store may refuse every query that touches one which it cannot reach."""
        problem, heard, answers = None, set(), {}
        try:
            heard = other_clusters(self._settings, grid, now)
        except Exception as error:
            problem = _in_words(error)
        for name in names | heard:
            try:
                answers[name] = read_cluster(self._settings, name, grid, now)
            except Exception as error:
                answers[name] = Usage(problem=_in_words(error))

        def change(known: _Known) -> _Known:
            latest = {name: _latest(known.clusters.get(name), usage, now) for name, usage in answers.items()}
            clusters = {name: History(grid.window, usage).expire(now) for name, usage in latest.items()}
            kept = {name: each for name, each in clusters.items() if each.usage.coverage or name in heard}
            return replace(known, clusters=kept, fleet_problem=problem)

        self._update(grid, change)

    def _update(self, grid: Grid, change: Callable[[_Known], _Known]) -> None:
        """Takes in what was read on that grid, unless the window has changed since."""
        with self._lock:
            if not self._known or self._known.teams.window != grid.window or self._stopped.is_set():
                return
            changed = self._publish(change(self._known))
        if changed:
            self._on_change()

    def _seeded(self, known: _Known) -> _Known:
        if self._seed is None:
            return known
        (usage, stated), self._seed = self._seed, None
        return known.recall(usage, stated or known.teams.window, self._clock())

    def _publish(self, known: _Known) -> bool:
        self._known = known
        before, usage = self._usage, known.usage(self._cluster, self._settings.selector)
        if usage == before:
            return False
        _log_change("Usage", before.problem, usage.problem)
        if not usage.problem:
            _log_change("Usage by user", before.users_problem, usage.users_problem)
            _log_change("The list of clusters", before.fleet.problem, usage.fleet.problem)
        for name, other in usage.fleet.clusters.items():
            _log_change(f"The usage of cluster {name}", before.fleet.clusters.get(name, Usage()).problem, other.problem)
        self._usage = usage
        return True

    def _run(self) -> None:
        while not self._stopped.is_set():
            self._wake.clear()
            try:
                self.refresh()
            except Exception:  # A dead thread would freeze the figures for good.
                log.exception("Could not pass on a usage reading.")
            if not self._stopped.wait(_MIN_PAUSE):
                self._wake.wait(self._pause() - _MIN_PAUSE)

    def _pause(self) -> float:
        known = self._known
        if known is None:
            return _RETRY_PAUSE
        step = Grid(known.teams.window).step
        return min(step, _RETRY_PAUSE) if known.failing else step
