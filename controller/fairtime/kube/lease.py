"""Leader election. Only the replica that holds the Lease writes."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus

from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import LEASE, Key, Object

log = logging.getLogger(__name__)

_SAFE_PART = 2 / 3
"""A leader stops writing this far into its term, which leaves time for its last write to land before a takeover."""
_RENEWALS_PER_TERM = 10


class Lease:
    """Terms are timed on each replica's own clock, from when it saw the Lease change, so clock skew does no harm."""

    def __init__(self, api: Api, key: Key, identity: str, duration: float, able: Callable[[], bool]) -> None:
        self._api, self._key, self._identity, self._duration = api, key, identity, duration
        self._able = able
        self._held_until = 0.0
        self._seen = ("", 0.0)
        self._spells = 0

    @property
    def held(self) -> bool:
        return time.monotonic() < self._held_until

    @property
    def spell(self) -> int | None:
        """While it is held, a number that stays the same only if nobody else can have held it in between."""
        return self._spells if self.held else None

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
        spec = lease.get("spec", {})
        if spec.get("holderIdentity") != self._identity:
            self._held_until = 0.0
            if spec.get("holderIdentity") and not self._expired(lease):
                return
            spec |= {"acquireTime": _now(), "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
        term = {"holderIdentity": self._identity, "leaseDurationSeconds": math.ceil(self._duration)}
        self._api.replace(LEASE, lease | {"spec": spec | term | {"renewTime": _now()}}, timeout=self._duration / 3)
        self._spells += not self.held
        self._held_until = began + self._duration * _SAFE_PART

    def _expired(self, lease: Object) -> bool:
        version = lease["metadata"]["resourceVersion"]
        if version != self._seen[0]:
            self._seen = (version, time.monotonic())
        return bool(time.monotonic() - self._seen[1] >= lease["spec"].get("leaseDurationSeconds", self._duration))

    def _release(self) -> None:
        was_held, self._held_until = self.held, 0.0
        with suppress(ApiError):
            if was_held and (lease := self._api.get(LEASE, self._key))["spec"]["holderIdentity"] == self._identity:
                self._api.replace(LEASE, lease | {"spec": lease["spec"] | {"holderIdentity": None}})


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
