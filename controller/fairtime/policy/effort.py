"""Bounds the work of one pass, so that its time grows with the pool and not with the pool times its line."""

from fairtime.model.snapshot import PoolState

_LEAST = 40_000
"""A pool of a thousand GPUs does not use this up."""
_PER_RUNNING_JOB = 4
_PER_WAITER = 10
_MOST_PICKS = 100
"""Kueue would carry out no more at once."""


class Effort:
    """Counted in running jobs and hosts looked at, so that the same snapshot always gives the same plan."""

    def __init__(self, state: PoolState) -> None:
        self._allowance = max(_LEAST, _PER_RUNNING_JOB * len(state.running))
        self._hosts = len(state.free)
        self._left, self._picks_left = self._allowance, _MOST_PICKS

    @property
    def spent(self) -> bool:
        return self._left <= 0 or self.out_of_picks

    @property
    def out_of_picks(self) -> bool:
        return self._picks_left <= 0

    def renew(self) -> None:
        self._left = self._allowance

    def waiter(self) -> None:
        self._left -= _PER_WAITER

    def search(self, candidates: int) -> None:
        self.look_at(candidates + self._hosts)

    def look_at(self, things: int) -> None:
        self._left -= things

    def pick(self) -> None:
        self._picks_left -= 1
