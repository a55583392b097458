"""The little that one cycle hands to the next. A restart forgets it, which costs one more timeout or one more turn."""

from collections.abc import Hashable

from fairtime.kueue.state import SetbackRecord
from fairtime.model.durations import DAY


class Memory:
    def __init__(self, now: float = 0.0, earlier: "Memory | None" = None) -> None:
        self._now = now
        self._before: dict[Hashable, float] = earlier._since if earlier else {}
        self._since: dict[Hashable, float] = {}
        setbacks = earlier.series_setbacks.items() if earlier else ()
        self.series_setbacks: dict[str, SetbackRecord] = {uid: mark for uid, mark in setbacks if mark.at > now - DAY}
        """By the uid of a Deployment or CronJob, each of whose replicas or runs is a new Workload."""

    def since(self, state: Hashable) -> float:
        """When a state that no object dates began: in the first of the cycles in a row that have asked."""
        self._since[state] = self._before.get(state, self._now)
        return self._since[state]
