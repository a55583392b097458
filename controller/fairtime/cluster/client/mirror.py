"""A local copy of one kind of object, kept current by a watch."""

import logging
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Generic, TypeVar

from fairtime.cluster.client.api import Api, ApiError, Query
from fairtime.cluster.client.kinds import Key, Kind, Object

log = logging.getLogger(__name__)

T = TypeVar("T")

_WATCH_SECONDS = 10
"""Watches can go silent without closing, so each is short."""
_TRUSTED_SECONDS = 15.0
_ECHO_SECONDS = 2.0
"""Once a write has shown that there is news, a watch that brings none for this long has gone silent."""
_RETRY_SECONDS = 1.0
_REFUSED_RETRY_SECONDS = 10.0
_NOTHING = (0, 0.0)


class Mirror(Generic[T]):
    """Keeps only what `parse` makes of each object. An object that it maps to None is left out."""

    def __init__(
        self,
        api: Api,
        kind: Kind,
        parse: Callable[[Object], T | None],
        on_change: Callable[[], None],
        namespace: str = "",
        query: Query | None = None,
    ) -> None:
        self.kind = kind
        self.error: ApiError | None = None
        self._api, self._parse, self._on_change = api, parse, on_change
        self._namespace, self._query = namespace, query or {}
        self._lock = threading.Lock()
        self._items: dict[Key, T] = {}
        self._ahead: dict[Key, int] = {}
        """Versions of our own writes that the watch has yet to bring back."""
        self._version = 0
        self._trusted_until = 0.0
        self._heard_at = 0.0
        self._awaited = _NOTHING
        """A version that is known to exist, and since when."""
        self._version_copied = 0

    @property
    def current(self) -> bool:
        """False before the first list, while the watch is lost, silent or lagging, and after the process was frozen."""
        return time.monotonic() < self._trusted_until and not self.outrun

    @property
    def outrun(self) -> bool:
        """A write has proved that there is news, and the watch is overdue with it."""
        version, since = self._awaited
        due = min(max(since, self._heard_at) + _ECHO_SECONDS, since + _TRUSTED_SECONDS)
        return version > self._version and time.monotonic() >= due

    def items(self) -> dict[Key, T]:
        with self._lock:
            self._version_copied = self._version
            return dict(self._items)

    def get(self, key: Key) -> T | None:
        return self._items.get(key)

    def record(self, obj: Object) -> T | None:
        """Takes in the answer to a write, so that the next pass does not act on what came before it."""
        key, version, item = Key.of(obj), _version(obj), self._read(obj)
        with self._lock:
            if version > max(self._version, self._ahead.get(key, 0)):
                self._ahead[key] = version
                self._put(key, item)
                self._await(version)
        return item

    def record_conflict(self) -> None:
        """A write was refused for a change by someone else. That is still to come, unless news followed `items`."""
        with self._lock:
            if self._version == self._version_copied:
                self._await(self._version + 1)

    def start(self, stopped: threading.Event) -> None:
        threading.Thread(target=self._run, args=(stopped,), name=f"watch-{self.kind.plural}", daemon=True).start()

    def _run(self, stopped: threading.Event) -> None:
        listed = False
        while not stopped.is_set():
            try:
                if not listed:
                    self._list()
                    listed = True
                self._watch()
            except Exception as failure:  # Without this thread, the controller would wait for ever.
                error = failure if isinstance(failure, ApiError) else ApiError(0, repr(failure))
                # Only a list says when the copy has caught up again. A resumed watch does not.
                listed = False
                if self.error is None and error.status != HTTPStatus.GONE:
                    log.warning("Cannot watch %s: %s", self.kind.plural, error)
                self.error, self._trusted_until = error, 0.0
                self._awaited = _NOTHING  # The list will bring it, and may be long in coming to every replica alike.
                stopped.wait(_REFUSED_RETRY_SECONDS if error.status == HTTPStatus.FORBIDDEN else _RETRY_SECONDS)

    def _list(self) -> None:
        items: dict[Key, T] = {}
        for page in self._api.pages(self.kind, self._namespace, self._query):
            items |= {Key.of(obj): item for obj in page["items"] if (item := self._read(obj)) is not None}
        with self._lock:
            self._version = _version(page)
            self._ahead = {key: version for key, version in self._ahead.items() if version > self._version}
            self._items = items | {key: self._items[key] for key in self._ahead if key in self._items}
        self._trust(time.monotonic())
        self._on_change()

    def _watch(self) -> None:
        opened = time.monotonic()
        query = {**self._query, "resourceVersion": self._version}
        for event in self._api.watch(self.kind, self._namespace, query, _WATCH_SECONDS):
            if event["type"] == "BOOKMARK":
                self._version = _version(event["object"])
            else:
                self._take(event["object"], deleted=event["type"] == "DELETED")
        if self._heard_at < opened:  # It ran to its end with no news, so there is none.
            self._awaited = _NOTHING
        # Timed from its start, the watch is no proof of anything if the process was frozen in the middle of it.
        self._trust(min(time.monotonic(), opened + _WATCH_SECONDS))

    def _trust(self, since: float) -> None:
        self.error, self._trusted_until = None, since + _TRUSTED_SECONDS

    def _await(self, version: int) -> None:
        if self._awaited[0] <= self._version:
            self._awaited = (version, time.monotonic())

    def _take(self, obj: Object, deleted: bool) -> None:
        key, version = Key.of(obj), _version(obj)
        item = None if deleted else self._read(obj)
        with self._lock:
            self._version, self._heard_at = version, time.monotonic()
            if version >= self._ahead.get(key, 0):
                self._ahead.pop(key, None)
                self._put(key, item)

    def _put(self, key: Key, item: T | None) -> None:
        if item == self._items.get(key):
            return
        if item is None:
            del self._items[key]
        else:
            self._items[key] = item
        self._on_change()

    def _read(self, obj: Object) -> T | None:
        try:
            return self._parse(obj)
        except Exception:  # One malformed object must not stop the rest.
            log.exception("Leaving out %s %s, which cannot be read", self.kind.name, Key.of(obj))
            return None


def _version(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])
