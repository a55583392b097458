"""How far a watch has got, and whether decisions may rest on what it has brought."""

import time
from collections.abc import Callable

WATCH_SECONDS = 10
"""Watches can go silent without closing, so each is short."""
_TRUSTED_SECONDS = 15.0
_ECHO_SECONDS = 2.0
"""Once a write has shown that there is news, a watch that brings none for this long has gone silent."""
_NOTHING = (0, 0.0)


class Freshness:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.version = 0
        self._trusted_until = self._opened_at = self._heard_at = 0.0
        self._awaited = _NOTHING
        """A version that is known to exist, and since when."""

    @property
    def current(self) -> bool:
        """False before the first list, while the watch is lost, silent or lagging, and after the process was frozen."""
        return self._clock() < self._trusted_until and not self.outrun

    @property
    def outrun(self) -> bool:
        """A write has proved that there is news, and the watch is overdue with it."""
        version, since = self._awaited
        due = min(max(since, self._heard_at) + _ECHO_SECONDS, since + _TRUSTED_SECONDS)
        return version > self.version and self._clock() >= due

    def expect(self, version: int) -> None:
        if self._awaited[0] <= self.version:
            self._awaited = (version, self._clock())

    def listed(self, version: int) -> None:
        self.version, self._trusted_until = version, self._clock() + _TRUSTED_SECONDS

    def opened(self) -> None:
        self._opened_at = self._clock()

    def heard(self, version: int) -> None:
        self.version, self._heard_at = version, self._clock()

    def ended(self) -> None:
        """The server has closed the watch in good order."""
        if self._heard_at < self._opened_at:  # It brought no news, so there is none.
            self._awaited = _NOTHING
        # Timed from its start, the watch is no proof of anything if the process was frozen in the middle of it.
        self._trusted_until = min(self._clock(), self._opened_at + WATCH_SECONDS) + _TRUSTED_SECONDS

    def lost(self) -> None:
        """It is no longer outrun: the list that follows may be as long in coming to every replica."""
        self._trusted_until, self._awaited = 0.0, _NOTHING
