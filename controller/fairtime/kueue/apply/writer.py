"""The one way out to the cluster: it checks the Lease and the watches first, and shows each result to the next pass."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any

from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import Key, Kind, Object
from fairtime.kueue.observe.watches import Watches

log = logging.getLogger(__name__)

_AT_ONCE = 8

Task = Callable[[], object]


class NotLeaderError(Exception):
    """The Lease ran out, or a watch was lost, in the middle of a pass."""


class Writer:
    def __init__(self, api: Api, watches: Watches, leading: Callable[[], bool]) -> None:
        self._api, self._watches, self._leading = api, watches, leading
        self._threads = ThreadPoolExecutor(_AT_ONCE, "write")
        self.count: Counter[str] = Counter()
        """Requests sent, by kind."""

    def apply(self, kind: Kind, obj: Object, subresource: str = "", force: bool = True) -> Any:
        return self._send(kind, lambda: self._api.apply(kind, obj, subresource, force))

    def patch(self, kind: Kind, key: Key, change: Object | list[Object], subresource: str = "") -> Any:
        return self._send(kind, lambda: self._api.patch(kind, key, change, subresource))

    def create(self, kind: Kind, obj: Object) -> None:
        """For Events. The watch on those brings only other people's, so the answer is not one to wait for."""
        self._check(kind)
        self._api.create(kind, obj)

    def delete(self, kind: Kind, key: Key, uid: str) -> None:
        self._send(kind, lambda: self._api.delete(kind, key, uid))

    def run(self, tasks: Iterable[Task]) -> list[ApiError | None]:
        """Runs tasks side by side, and says how each went. One that fails does not stop the others."""
        return list(self._threads.map(_attempt, tasks))

    def _check(self, kind: Kind) -> None:
        if not self._leading() or self._watches.behind():
            raise NotLeaderError
        self.count[kind.name] += 1

    def _send(self, kind: Kind, request: Callable[[], Object | None]) -> Any:
        """Returns the written object as its watch would read it."""
        self._check(kind)
        mirror = self._watches.mirrors.get(kind)
        try:
            answer = request()
        except ApiError as error:
            if mirror and error.status == HTTPStatus.CONFLICT:
                mirror.record_conflict()
            raise
        return mirror.record(answer) if answer and mirror else None


def _attempt(task: Task) -> ApiError | None:
    try:
        task()
    except ApiError as error:
        log.log(logging.DEBUG if error.outdated else logging.WARNING, "A write failed: %s", error)
        return error
    except NotLeaderError:
        raise
    except Exception as error:  # One strange object must not cost the others their writes.
        log.exception("A write could not be prepared.")
        return ApiError(0, repr(error))
    return None
