"""Leader election. Only the replica that holds the Lease writes.

The Lease is also how everyone else knows of the controller. Each renewal says when the leader last finished a cycle,
since a thread that renews proves nothing about the loop. And a *bypass* is a holder whose term never ends: no replica
of any version leads until it is given back, however long that replica was frozen.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from typing import NamedTuple

from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import LEASE, Key, Object

log = logging.getLogger(__name__)

SAFE_PART = 2 / 3
"""A leader stops writing this far into its term, which leaves time for its last write to land before a takeover."""
STALLED = 60.0
"""Seconds with no cycle. An idle controller makes several in that time."""

_RENEWALS_PER_TERM = 10
_USUAL_TERM = 15
_ENDLESS = 2**31 - 1
_BYPASS = "bypass"
_LAST_CYCLE = "fairtime.dev/last-cycle"
_REPLICA = "fairtime.dev/replica"
"""Who renewed it last, of the replicas that report their cycles. One of an older version does not."""
_BYPASS_NOTES = _BY, _REASON, _GAP, _TERM = [f"fairtime.dev/bypass-{each}" for each in ("by", "reason", "gap", "term")]


class Bypass(NamedTuple):
    since: float
    by_watchdog: bool
    reason: str
    gap_start: float
    """When a leader last counted who holds GPUs."""


class LeaseState(NamedTuple):
    holder: str
    renewed_at: float | None
    term: int
    """The replicas' own, also during a bypass."""
    cycled_at: float | None
    """When the leader last finished a cycle. During a bypass, when any replica did."""
    bypass: Bypass | None

    @staticmethod
    def read(lease: Object) -> "LeaseState":
        spec, notes = lease.get("spec", {}), lease["metadata"].get("annotations", {})
        holder, renewed_at = spec.get("holderIdentity") or "", _moment(spec.get("renewTime"))
        term, bypass = spec.get("leaseDurationSeconds", 0), None
        if holder == _BYPASS:
            since, stated = _moment(spec.get("acquireTime")) or 0.0, notes.get(_TERM, "")
            bypass = Bypass(
                since, notes.get(_BY) == "watchdog", notes.get(_REASON, ""), _moment(notes.get(_GAP)) or since
            )
            term = int(stated) if stated.isdecimal() else _USUAL_TERM
        reports = _REPLICA in notes and holder in ("", _BYPASS, notes[_REPLICA])
        return LeaseState(holder, renewed_at, term, _moment(notes.get(_LAST_CYCLE)) if reports else renewed_at, bypass)

    @property
    def held_until(self) -> float:
        """When it lapses unless a replica renews it."""
        return self.renewed_at + self.term if self.holder and self.renewed_at else 0.0

    @property
    def stalled(self) -> bool:
        """Both times are the controller's, so the reader's clock does not come into it."""
        return not (self.cycled_at and self.renewed_at) or self.renewed_at - self.cycled_at > STALLED

    def working(self, now: float) -> bool:
        return now < self.held_until and not self.stalled


def with_bypass(lease: Object, by_watchdog: bool, reason: str, now: float) -> Object:
    """One that is on already keeps its start."""
    state = LeaseState.read(lease)
    since, gap = (state.bypass.since, state.bypass.gap_start) if state.bypass else (now, state.cycled_at or now)
    notes = {_BY: "watchdog" if by_watchdog else "operator", _REASON: reason, _GAP: _stamp(gap)}
    spec = {"holderIdentity": _BYPASS, "leaseDurationSeconds": _ENDLESS, "acquireTime": _stamp(since)}
    return _changed(lease, spec, notes | {_TERM: str(state.term or _USUAL_TERM)})


def without_bypass(lease: Object) -> Object:
    spec = {"holderIdentity": None, "leaseDurationSeconds": LeaseState.read(lease).term}
    return _changed(lease, spec, dict.fromkeys(_BYPASS_NOTES))


class Lease:
    """Terms are timed on each replica's own clock, from when it saw the Lease change, so clock skew does no harm."""

    def __init__(self, api: Api, key: Key, identity: str, duration: float, able: Callable[[], bool]) -> None:
        self._api, self._key, self._identity, self._duration = api, key, identity, duration
        self._able = able
        self._held_until = 0.0
        self._seen = ("", 0.0)
        self._spells = 0
        self._cycled_at = self._reported = 0.0
        self.bypass: Bypass | None = None

    @property
    def held(self) -> bool:
        return time.monotonic() < self._held_until

    @property
    def spell(self) -> int | None:
        """While it is held, a number that stays the same only if nobody else can have held it in between."""
        return self._spells if self.held else None

    def note_cycle(self, led: bool) -> None:
        """A standby's cycles are no sign that it could lead, and count only while a bypass lets nobody try."""
        if led or self.bypass:
            self._cycled_at = time.time()

    def keep(self, stopped: threading.Event) -> None:
        """Competes for the Lease while `able` says that the loop is alive, and hands it over once `stopped`."""
        leading = False
        while not stopped.is_set():
            try:
                if self._able():
                    self._claim()
            except ApiError as error:
                if not error.outdated:
                    log.warning("Cannot claim Lease %s: %s", self._key, error)
            if leading != self.held:
                leading = self.held
                log.info("This replica is now the %s.", "leader" if leading else "standby")
            stopped.wait(self._duration / _RENEWALS_PER_TERM)
        self._release()

    def _claim(self) -> None:
        began = time.monotonic()
        try:
            lease = self._api.get(LEASE, self._key)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            lease = self._api.create(LEASE, LEASE.envelope(self._key))
        state = LeaseState.read(lease)
        if state.bypass and not self.bypass:
            log.warning("A bypass is on, so no replica leads until `fairtime bypass off`: %s", state.bypass.reason)
        self.bypass = state.bypass
        spec = {"holderIdentity": self._identity, "leaseDurationSeconds": math.ceil(self._duration)}
        if state.holder != self._identity:
            self._held_until = 0.0
            if state.bypass:  # The watchdog waits for this.
                self._renew(lease, {})
            if state.bypass or (state.holder and not self._expired(lease)):
                return
            spec |= {"acquireTime": _stamp(time.time())}
            spec |= {"leaseTransitions": lease.get("spec", {}).get("leaseTransitions", 0) + 1}
        self._renew(lease, spec)
        self._spells += not self.held
        self._held_until = began + self._duration * SAFE_PART

    def _renew(self, lease: Object, spec: Object) -> None:
        """A new cycle replaces the stored one, even a later one from a clock that is fast. An old one does not."""
        own = self._cycled_at
        latest = LeaseState.read(lease).cycled_at if own == self._reported else own
        notes = {_REPLICA: self._identity, _LAST_CYCLE: _stamp(latest) if latest else None}
        renewed = _changed(lease, spec | {"renewTime": _stamp(time.time())}, notes)
        self._api.replace(LEASE, renewed, timeout=self._duration / 3)
        self._reported = own

    def _expired(self, lease: Object) -> bool:
        version = lease["metadata"]["resourceVersion"]
        if version != self._seen[0]:
            self._seen = (version, time.monotonic())
        return bool(time.monotonic() - self._seen[1] >= lease["spec"].get("leaseDurationSeconds", self._duration))

    def _release(self) -> None:
        was_held, self._held_until = self.held, 0.0
        with suppress(ApiError):
            if was_held and LeaseState.read(lease := self._api.get(LEASE, self._key)).holder == self._identity:
                self._renew(lease, {"holderIdentity": None})


def _changed(lease: Object, spec: Object, notes: Object) -> Object:
    merged = lease["metadata"].get("annotations", {}) | notes
    metadata = lease["metadata"] | {"annotations": {key: text for key, text in merged.items() if text is not None}}
    return lease | {"metadata": metadata, "spec": lease.get("spec", {}) | spec}


def _stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _moment(text: str | None) -> float | None:
    try:
        return datetime.fromisoformat(text or "").timestamp()
    except ValueError:
        return None
