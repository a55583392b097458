"""The little that one cycle hands to the next. A restart forgets it, which costs one more timeout or one more turn."""

from collections.abc import Hashable

from fairtime.cluster.marks import SetbackMark
from fairtime.model.durations import DAY


class Memory:
    def __init__(self, now: float = 0.0, earlier: "Memory | None" = None) -> None:
        self._now = now
        self._before: dict[Hashable, float] = earlier._since if earlier else {}
        self._since: dict[Hashable, float] = {}
        setbacks = earlier.replica_setbacks.items() if earlier else ()
        self.replica_setbacks: dict[str, SetbackMark] = {uid: mark for uid, mark in setbacks if mark.at > now - DAY}
        """By the uid of a Deployment, whose stopped replicas come back as new Workloads."""

    def since(self, state: Hashable, began: float | None = None) -> float:
        """When a state that no object dates began: by default, in the first of the cycles in a row that have asked."""
        self._since[state] = self._before.get(state, self._now if began is None else began)
        return self._since[state]
