"""The watchdog: it follows the last cycle on the controller's Lease, and switches the bypass.

It times everything on its own clock, from when it saw that change. While it cannot read the Lease it concludes nothing,
since the controller may be waiting for the same API server.
"""

import logging
import math
import time
from enum import Enum, auto
from typing import NoReturn

from fairtime.commands.bypass.switch import Switch
from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import LEASE, Key
from fairtime.kube.lease import STALLED, LeaseState
from fairtime.kueue.names import LEASE_NAME
from fairtime.model.durations import HOUR, format_duration
from fairtime.model.errors import InputError

log = logging.getLogger(__name__)

_LOOKS = 20
"""In the time that the controller is given."""
_RELAPSE = HOUR
"""A controller that fails again this soon had not recovered. It may work as a standby, and fail as the leader."""
_MOST_DOUBLINGS = 6


class Move(Enum):
    ON = auto()
    """Also while its bypass lasts, now and then: that frees jobs which have stopped since, and charges so far."""
    OFF = auto()


class Watchdog:
    """Decides, and does no I/O."""

    def __init__(self, after: float, steady: float) -> None:
        self.after, self._steady = after, steady
        self._last: LeaseState | None = None
        self._heard_at = 0.0
        """When it last saw a new cycle, or had cause to give the controller its time anew."""
        self._steady_since = math.inf
        self._on_at = self._off_at = -math.inf
        self._relapses = 0

    def look(self, state: LeaseState | None, now: float) -> Move | None:
        """`state` is None if the Lease could not be read."""
        last, self._last = self._last, state
        if not state:
            return None
        if not last or bool(last.bypass) != bool(state.bypass):
            self._heard_at, self._steady_since = now, math.inf
        elif state.cycled_at != last.cycled_at:
            self._heard_at, self._steady_since = now, min(self._steady_since, now)
        elif now - self._heard_at > min(self.after, STALLED):
            self._steady_since = math.inf
        if not state.bypass:  # A standby needs a term to take over.
            return Move.ON if now - self._heard_at >= max(self.after, 2 * state.term) else None
        if not state.bypass.by_watchdog:
            return None
        if self._heard_at - self._steady_since >= self._steady * 2**self._relapses:
            return Move.OFF
        return Move.ON if self._on_at < self._off_at or now - self._on_at >= self.after else None

    def made(self, move: Move, now: float) -> None:
        """Also for an OFF that failed. That may have put the gate back, so an ON follows, as after a relapse."""
        if move is Move.OFF:
            self._off_at, self._steady_since = now, math.inf
            return
        if self._on_at < self._off_at:
            self._relapses = min(self._relapses + 1, _MOST_DOUBLINGS) if now - self._off_at < _RELAPSE else 0
        self._on_at = now


def watch(api: Api, namespace: str, dog: Watchdog) -> NoReturn:
    key, switch, trouble = Key(namespace, LEASE_NAME), Switch(api, namespace), ""
    reason = f"no cycle for {format_duration(dog.after)}"
    log.info("Watching Lease %s. A bypass follows if there is %s.", key, reason)
    while True:
        state = move = None
        try:
            state = LeaseState.read(api.get(LEASE, key))
            if move := dog.look(state, time.monotonic()):
                done = switch.on(reason, by_watchdog=True) if move is Move.ON else switch.off()
                dog.made(move, time.monotonic())
                log.warning("The bypass is %s. %s", move.name.lower(), " ".join(done.describe()))
            trouble = ""
        except (ApiError, InputError) as error:
            if not state:
                dog.look(None, time.monotonic())
            elif move is Move.OFF:
                dog.made(move, time.monotonic())
            if str(error) != trouble:
                log.warning("%s", trouble := str(error))
        time.sleep(dog.after / _LOOKS)
