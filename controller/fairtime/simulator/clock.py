"""Virtual time."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Any, TypeVarTuple

_Arguments = TypeVarTuple("_Arguments")


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._events: list[tuple[float, int, Callable[..., None], Any]] = []
        self._order = count()

    def at(self, time: float, action: Callable[[*_Arguments], None], *arguments: *_Arguments) -> None:
        """Events of the same instant happen in the order in which they were set."""
        heappush(self._events, (max(time, self.now), next(self._order), action, arguments))

    def instants(self, end: float) -> Iterator[float]:
        """Runs the events up to `end`, and pauses after the last of each instant."""
        events = self._events
        while events and events[0][0] <= end:
            now = self.now = events[0][0]
            while events and events[0][0] == now:
                _, _, action, arguments = heappop(events)
                action(*arguments)
            yield now
        self.now = end
