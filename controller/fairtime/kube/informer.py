"""An informer: a local copy of one kind of object, filled by a list and kept current by a watch.

A cycle reads only these copies, so it costs the API server nothing. The danger is a copy that is out of date while it
looks well, since a watch can go silent without closing. So each informer keeps a `SyncStatus`, and the controller
writes nothing until all are synced. The answers to its own writes are taken in at once, or the next cycle would make
the same write again.
"""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Generic, NamedTuple, TypeVar

from fairtime.kube.api import Api, ApiError, Query
from fairtime.kube.kinds import Key, Kind, Object

log = logging.getLogger(__name__)

WATCH_SECONDS = 10
"""Watches can go silent without closing, so each is short."""

_TRUSTED_SECONDS = 15.0
_ECHO_SECONDS = 2.0
"""Once a write has shown that there is news, a watch that brings none for this long has gone silent."""
_NOTHING = (0, 0.0)
_RETRY_SECONDS = 1.0
_REFUSED_RETRY_SECONDS = 10.0

T = TypeVar("T")


class SyncStatus:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.version = 0
        self._trusted_until = self._opened_at = self._heard_at = 0.0
        self._awaited = _NOTHING
        """A version that is known to exist, and since when."""

    @property
    def synced(self) -> bool:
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


class Filter(NamedTuple):
    """The objects that a watch brings. Each selector is terms such as `a=b`, `a!=b` and `!a`, with commas between."""

    fields: str = ""
    labels: str = ""

    @property
    def query(self) -> Query:
        return {name: terms for name, terms in zip(("fieldSelector", "labelSelector"), self, strict=True) if terms}

    def passes(self, obj: Object) -> bool:
        """What the API server would say."""
        return _hold(self.fields, partial(_field, obj)) and _hold(self.labels, obj["metadata"].get("labels", {}).get)


EVERYTHING = Filter()


class Informer(Generic[T]):
    """Keeps only what `parse` makes of each object. An object that it maps to None is left out."""

    def __init__(
        self,
        api: Api,
        kind: Kind,
        parse: Callable[[Object], T | None],
        on_change: Callable[[], None],
        namespace: str = "",
        only: Filter = EVERYTHING,
        optional: bool = False,
    ) -> None:
        """An `optional` kind that the cluster does not serve has no objects, and is looked for again now and then."""
        self.kind = kind
        self.sync = SyncStatus()
        self.error: ApiError | None = None
        self._api, self._parse, self._on_change = api, parse, on_change
        self._namespace, self._filter, self._optional = namespace, only, optional
        self._lock = threading.Lock()
        self._items: dict[Key, T] = {}
        self._ahead: dict[Key, int] = {}
        """Versions of our own writes that the watch has yet to bring back."""
        self._version_copied = 0

    def items(self) -> dict[Key, T]:
        with self._lock:
            self._version_copied = self.sync.version
            return dict(self._items)

    def get(self, key: Key) -> T | None:
        return self._items.get(key)

    def record(self, obj: Object) -> T | None:
        """Takes in the answer to a write, so that the next cycle does not act on what came before it.

        The watch will never bring an object that is outside its filter, so such a one is neither kept nor waited for.
        """
        if not self._filter.passes(obj):
            return None
        key, version, item = Key.of(obj), _version(obj), self._read(obj)
        with self._lock:
            if version > max(self.sync.version, self._ahead.get(key, 0)):
                self._ahead[key] = version
                self._put(key, item)
                self.sync.expect(version)
        return item

    def record_conflict(self) -> None:
        """A write was refused for a change by someone else. That is still to come, unless news followed `items`."""
        with self._lock:
            if self.sync.version == self._version_copied:
                self.sync.expect(self.sync.version + 1)

    def start(self, stopped: threading.Event) -> None:
        threading.Thread(target=self._run, args=(stopped,), name=f"watch-{self.kind.name}", daemon=True).start()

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
                if self._optional and error.status == HTTPStatus.NOT_FOUND:
                    self._replace({}, 0)
                    stopped.wait(WATCH_SECONDS)
                    continue
                if self.error is None and error.status != HTTPStatus.GONE:
                    log.warning("Cannot watch the kind %s: %s", self.kind.name, error)
                self.error = error
                self.sync.lost()
                stopped.wait(_REFUSED_RETRY_SECONDS if error.status == HTTPStatus.FORBIDDEN else _RETRY_SECONDS)

    def _list(self) -> None:
        items: dict[Key, T] = {}
        for page in self._api.pages(self.kind, self._namespace, self._filter.query):
            items |= {Key.of(obj): item for obj in page["items"] if (item := self._read(obj)) is not None}
        self._replace(items, _version(page))

    def _replace(self, items: dict[Key, T], as_of: int) -> None:
        with self._lock:
            self._ahead = {key: version for key, version in self._ahead.items() if version > as_of}
            self._items = items | {key: self._items[key] for key in self._ahead if key in self._items}
            self.sync.listed(as_of)
        self.error = None
        self._on_change()

    def _watch(self) -> None:
        self.sync.opened()
        query = {**self._filter.query, "resourceVersion": self.sync.version}
        for event in self._api.watch(self.kind, self._namespace, query, WATCH_SECONDS):
            if event["type"] == "BOOKMARK":
                self.sync.version = _version(event["object"])
            else:
                self._take(event["object"], deleted=event["type"] == "DELETED")
        self.sync.ended()

    def _take(self, obj: Object, deleted: bool) -> None:
        key, version = Key.of(obj), _version(obj)
        item = None if deleted else self._read(obj)
        with self._lock:
            self.sync.heard(version)
            if version >= self._ahead.get(key, 0):
                self._ahead.pop(key, None)
                self._put(key, item)

    def _put(self, key: Key, item: T | None) -> None:
        """A record that equals the last is no news, and replaces it only for a version that it does not compare."""
        old = self._items.get(key)
        if item is None:
            self._items.pop(key, None)
        elif item != old or getattr(item, "version", None) != getattr(old, "version", None):
            self._items[key] = item
        if item != old:
            self._on_change()

    def _read(self, obj: Object) -> T | None:
        try:
            return self._parse(obj)
        except Exception:  # One malformed object must not stop the rest.
            log.exception("Leaving out %s %s, which cannot be read", self.kind.name, Key.of(obj))
            return None


def _hold(selector: str, value_of: Callable[[str], str | None]) -> bool:
    def holds(term: str) -> bool:
        name, _, value = term.partition("=")
        if name.startswith("!"):
            return value_of(name[1:]) is None
        return (value_of(name.removesuffix("!")) == value) != name.endswith("!")

    return all(map(holds, filter(None, selector.split(","))))


def _field(obj: Object, path: str) -> str:
    *outer, last = path.split(".")
    for name in outer:
        obj = obj.get(name, {})
    return str(obj.get(last, ""))


def _version(obj: Object) -> int:
    return int(obj["metadata"]["resourceVersion"])
