"""A time limit on a whole HTTP exchange. The timeout in requests starts again with every byte received."""

import contextlib
import socket
import threading
import time
from typing import Any

from requests.adapters import HTTPAdapter


class DeadlineAdapter(HTTPAdapter):
    """Cuts its connections `seconds` after it is made, so that a server that drips bytes cannot hold the caller."""

    def __init__(self, seconds: float) -> None:
        super().__init__(max_retries=0)
        self._deadline = time.monotonic() + seconds
        self._timers: list[threading.Timer] = []

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self._deadline

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        watch = self._watch

        class WatchedConnection(pool.ConnectionCls):  # type: ignore[misc]
            def connect(self) -> None:
                super().connect()
                watch(self.sock)

        pool.ConnectionCls = WatchedConnection
        return pool

    def close(self) -> None:
        for timer in self._timers:
            timer.cancel()
        super().close()

    def _watch(self, connection: socket.socket) -> None:
        timer = threading.Timer(self._deadline - time.monotonic(), _cut, [connection])
        timer.daemon = True
        timer.start()
        self._timers.append(timer)


def _cut(connection: socket.socket) -> None:
    # Closing a socket does not wake a thread that is blocked on it; shutting it down does.
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
