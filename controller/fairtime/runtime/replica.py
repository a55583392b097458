"""One replica, from its start to a signal, and what it serves.

One port has the probes and the metrics. The web page names every team's jobs, so it has a port of its own, which is off
unless asked for. Both answer from the latest cycle, and never wait for the loop.
"""

import re
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from fairtime.model.durations import format_duration
from fairtime.model.errors import InputError, Problem
from fairtime.runtime.loop import Loop, Outcome, Settings
from fairtime.runtime.metrics import Metrics
from fairtime.usage.timeline import TimelineReader
from fairtime.web import PageData, Sidelined, render_page, render_unready

_HTML = "text/html; charset=utf-8"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
_HEADERS = (
    ("Content-Security-Policy", _POLICY),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
)
_REFRESHING = (*_HEADERS, ("Refresh", "5"))
_OLD = 30.0
_LOCAL_HOST = re.compile(r"(localhost|127(\.[0-9]{1,3}){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)
"""With any port, since a forwarded one may differ."""


class Reply(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK
    headers: tuple[tuple[str, str], ...] = ()


Routes = Mapping[str, Callable[[Mapping[str, str]], Reply]]
"""By path. Each gets the parameters of the query."""


def run_replica(settings: Settings) -> None:
    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    loop = Loop(settings, stopped)
    registry = CollectorRegistry()
    registry.register(Metrics(loop))
    ProcessCollector(registry=registry)
    routes: Routes = {
        "/healthz": lambda _: _probe(loop.alive, "the loop has stalled"),
        "/readyz": lambda _: _probe(loop.ready, f"waiting for {', '.join(loop.informers.unsynced()) or 'a cycle'}"),
        "/metrics": lambda _: Reply(generate_latest(registry), CONTENT_TYPE_LATEST),
    }
    serve(settings.address, routes, "--listen")
    if settings.web_address:
        serve(settings.web_address, {"/": Dashboard(loop, settings).page}, "--web", private=True)
    loop.run()


def _probe(good: bool, otherwise: str) -> Reply:
    return Reply(b"ok\n") if good else Reply(f"{otherwise}\n".encode(), status=HTTPStatus.SERVICE_UNAVAILABLE)


class Dashboard:
    def __init__(self, loop: Loop, settings: Settings) -> None:
        self._loop, self._settings = loop, settings
        self._reader = lru_cache(maxsize=4)(lambda span: TimelineReader(settings.prometheus, span))
        self._one_at_a_time = threading.Lock()  # So that readers cannot crowd out the loop.

    def page(self, query: Mapping[str, str]) -> Reply:
        if not (outcome := self._loop.latest):
            unsynced = ", ".join(self._loop.informers.unsynced())
            cause = f"The controller is waiting to read {unsynced}." if unsynced else "No valid BudgetTree is in force."
            return Reply(render_unready(cause).encode(), _HTML, HTTPStatus.OK, _REFRESHING)
        with self._one_at_a_time:
            html = render_page(self._page_data(outcome), query, lambda span: self._reader(span).read())
        return Reply(html.encode(), _HTML, HTTPStatus.OK, _REFRESHING if query.get("live") else _HEADERS)

    def _page_data(self, outcome: Outcome) -> PageData:
        observation = outcome.observation
        sidelined = [
            Sidelined(
                info.name, info.team(observation.snapshot.tree), info.pool, info.workload.created_at, info.obstacle
            )
            for info in observation.workloads.values()
            if info.obstacle
        ]
        return PageData(observation.snapshot, outcome.plan, outcome.summary, sidelined, list(self._warnings(outcome)))

    def _warnings(self, outcome: Outcome) -> Iterator[str]:
        snapshot, followed = outcome.observation.snapshot, outcome.observation.cluster.followed
        if self._settings.observing:
            yield "Observing: this is what fairtime would do. It changes nothing in the cluster."
        if snapshot.paused:
            yield "An operator has paused fairtime: it stops no job, and starts jobs only on idle GPUs."
        if (age := time.time() - (self._loop.cycle_ended_at or snapshot.now)) > _OLD:
            yield f"This is {format_duration(age)} old: the controller has made no cycle since."
        if not (followed and followed.draft.tree):
            yield "The budget is invalid or missing, so the last good one is in force."


class _Server(ThreadingHTTPServer):
    """Listens on IPv4 or IPv6, as its host says. With no host it listens on both, since a pod may have only either."""

    def __init__(self, address: tuple[str, int], handler: type[BaseHTTPRequestHandler]) -> None:
        host = address[0]
        if ":" in host or (not host and socket.has_dualstack_ipv6()):
            self.address_family = socket.AF_INET6
        super().__init__(address, handler)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        super().server_bind()


def serve(address: tuple[str, int], routes: Routes, flag: str, private: bool = False) -> ThreadingHTTPServer:
    """Answers GET in the background. `flag` is the option that named the address.

    On loopback, a `private` server answers only to local names. Otherwise any site could read it from its operator's
    browser, by pointing a name of its own at 127.0.0.1.
    """

    def answer(target: str, host: str) -> Reply:
        if private and ip_address(server.socket.getsockname()[0]).is_loopback and not _LOCAL_HOST.fullmatch(host):
            return Reply(b"open this page as localhost or 127.0.0.1\n", status=HTTPStatus.FORBIDDEN)
        url = urlsplit(target)
        route = routes.get(url.path)
        return route(dict(parse_qsl(url.query))) if route else Reply(b"not found\n", status=HTTPStatus.NOT_FOUND)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            reply = answer(self.path, self.headers.get("Host", ""))
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.content_type)
            self.send_header("Content-Length", str(len(reply.body)))
            for name, value in reply.headers:
                self.send_header(name, value)
            with suppress(ConnectionError):  # The reader has moved on.
                self.end_headers()
                self.wfile.write(reply.body)

        def log_message(self, *_: object) -> None:
            """Probes and scrapes would drown the log."""

    try:
        server = _Server(address, Handler)
    except OSError as error:
        host, port = address
        cause = f"cannot listen on {f'[{host}]' if ':' in host else host}:{port} ({error.strerror})"
        raise InputError([Problem(cause, "choose another address", flag)]) from None
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
    return server
