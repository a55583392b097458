"""Polls Prometheus in the background, so that the control loop never waits for it."""

import logging
import threading
import time
from collections.abc import Callable, Mapping

from fairtime.model.usage import Usage
from fairtime.usage.client import fetch
from fairtime.usage.history import History
from fairtime.usage.queries import Grid
from fairtime.usage.reading import ReadingError, judge
from fairtime.usage.settings import PrometheusSettings

log = logging.getLogger(__name__)

_MIN_PAUSE = 1.0
_RETRY_PAUSE = 15.0


class UsageMeter:
    """Safe to use from any thread. `on_change` is called from the polling thread when a poll changes `usage`."""

    def __init__(
        self, settings: PrometheusSettings, on_change: Callable[[], None], clock: Callable[[], float] = time.time
    ) -> None:
        self._settings = settings
        self._on_change = on_change
        self._clock = clock
        self._lock = threading.Lock()  # Never held across I/O.
        self._usage = Usage()
        self._history: History | None = None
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
        """Sets the usage window, in seconds, and the GPUs that each pool has now."""
        with self._lock:
            self._capacity = dict(capacity)
            if self._history is None or self._history.window != window:
                history = self._history or History(window, Usage())
                self._publish(self._seeded(history.resize(window).expire(self._clock())))
                self._wake.set()

    def remember(self, usage: Usage, window: float | None = None) -> None:
        """Offers the figures from before a restart. `window` is the one they are for, by default the one followed."""
        with self._lock:
            self._seed = (usage, window)
            if self._history and self._publish(self._seeded(self._history)):
                self._wake.set()

    def refresh(self) -> None:
        """Takes one reading, in the caller's thread."""
        with self._lock:
            if self._history is None:
                return
            grid, capacity = Grid(self._history.window), self._capacity
        now, reading, problem = self._clock(), None, None
        try:
            reading = judge(fetch(self._settings, grid, now), grid, capacity, now)
        except ReadingError as error:
            problem = str(error)
        except Exception as error:  # Old figures must not pass for fresh ones. The text could quote a header.
            problem = f"reading usage failed with {type(error).__name__}. Fix: report this as a bug in fairtime."
        with self._lock:
            history = self._history
            if history.window != grid.window or self._stopped.is_set():
                return
            changed = self._publish(
                history.after_failure(problem, now) if problem else history.after_reading(reading, now)
            )
        if changed:
            self._on_change()

    def _seeded(self, history: History) -> History:
        if self._seed is None:
            return history
        (usage, window), self._seed = self._seed, None
        return history.recall(History(window or history.window, usage), self._clock())

    def _publish(self, history: History) -> bool:
        self._history = history
        if history.usage == self._usage:
            return False
        if history.usage.problem != self._usage.problem:
            if history.usage.problem:
                log.warning("Usage: %s", history.usage.problem)
            else:
                log.info("Usage is read from Prometheus again.")
        self._usage = history.usage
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
        history = self._history
        if history is None:
            return _RETRY_PAUSE
        step = Grid(history.window).step
        return min(step, _RETRY_PAUSE) if history.failing else step
