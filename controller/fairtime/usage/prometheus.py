"""Where Prometheus is, and how to ask it.

Whatever goes wrong becomes a `ReadingError` with a cause and a fix. Its words end up in the BudgetTree's status, so
they stay the same while the fault does, and never quote a token, a header's value or a URL that may hold either.
"""

import contextlib
import re
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import urlsplit

import requests
from prometheus_api_client import PrometheusConnect
from requests.adapters import HTTPAdapter

from fairtime.model.durations import DAY
from fairtime.model.errors import InputError, Problem

_PLACEHOLDERS = ("window", "window_seconds", "step", "step_seconds", "selector")
"""What `--usage-query` may refer to."""

_HEADER_NAME = r"[\w!#$%&'*+.^`|~-]+"
_HEADER_VALUE = r"[!-~]([ -~]*[!-~])?"
_LABEL = r"[A-Za-z_]\w*"
_MATCHER = rf"""\s*({_LABEL})\s*(=|!=|=~|!~)\s*("([^"\\\n]|\\.)*"|'([^'\\\n]|\\.)*'|`[^`]*`)\s*"""


_NOT_THE_API = "the server's answer is not from the Prometheus API", "give --prometheus-url up to, not with, /api/v1"


class ReadingError(Exception):
    """A reading failed or was refused. The text holds no measured figure, so it stays the same while the fault does."""

    def __init__(self, cause: str, fix: str) -> None:
        self.problem = Problem(cause, fix)
        super().__init__(str(self.problem))


@dataclass(frozen=True)
class Series:
    labels: Mapping[str, str]
    value: float


@dataclass(frozen=True)
class Samples:
    labels: Mapping[str, str]
    values: Sequence[tuple[float, float]]
    """Each after its Unix time."""


@dataclass(frozen=True)
class PrometheusSettings:
    """Raises `InputError` when built from bad values. It does not contact Prometheus."""

    url: str
    timeout: float = 30
    """Seconds that one query may take, from connecting to the last byte."""
    token_file: Path | None = None
    ca_file: Path | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    selector: str = ""
    """Label matchers that pick this cluster's series out of a shared store, such as `cluster="a"`."""
    query: str | None = None
    """Replaces the usage query. It returns GPU-seconds by `pool` and `budget`."""
    fleet_label: str | None = None
    """The label that tells the clusters of a fleet apart. `selector` gives this cluster's value of it."""

    def __post_init__(self) -> None:
        transport = (_check_url, _check_timeout, _check_token, _check_ca, _check_headers)
        checks = (*transport, _check_selector, _check_query, _check_fleet_label)
        if problems := [problem for check in checks for problem in check(self)]:
            raise InputError(problems)

    def fleet(self) -> tuple[str, list[str]]:
        """This cluster's name, and the rest of the selector, which holds for the whole fleet."""
        name, rest = "", []
        for matcher in re.finditer(_MATCHER, self.selector, re.ASCII):
            label, operator, quoted = matcher.group(1, 2, 3)
            if (label, operator) == (self.fleet_label, "="):
                name = quoted[1:-1]
            else:
                rest.append(matcher[0])
        return name, rest


def _read_token(path: Path) -> str:
    flag = "--prometheus-token-file"
    try:
        token = path.read_text(encoding="ascii", errors="replace").strip()
    except OSError as error:
        raise InputError([Problem(f"cannot read {path}: {error.strerror}", "name a readable file", flag)]) from None
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError([Problem(f"{path} does not hold a token", "put the token in it, alone on one line", flag)])
    return token


def _check_url(settings: PrometheusSettings) -> Iterator[Problem]:
    flag = "--prometheus-url"
    malformed = Problem("this is not a base URL", "write it like http://prometheus.monitoring:9090", flag)
    try:
        url = urlsplit(settings.url)
        reachable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        yield malformed
        return
    if not reachable or re.search(r"[\s?#]", settings.url):
        yield malformed
    elif "@" in url.netloc:
        yield Problem("the URL holds credentials", "use --prometheus-token-file, or an Authorization header", flag)
    elif settings.ca_file and url.scheme == "http":
        yield Problem("a CA file has no effect on http://", "use https://, or drop --prometheus-ca-file", flag)


def _check_timeout(settings: PrometheusSettings) -> Iterator[Problem]:
    if not 0 < settings.timeout <= DAY:
        fix = "give a time above zero, of one day at most"
        yield Problem(f"{settings.timeout:g}s is not a usable timeout", fix, "--prometheus-timeout")


def _check_token(settings: PrometheusSettings) -> Iterator[Problem]:
    if settings.token_file:
        try:
            _read_token(settings.token_file)
        except InputError as error:
            yield from error.problems


def _check_ca(settings: PrometheusSettings) -> Iterator[Problem]:
    if settings.ca_file:
        try:
            ssl.create_default_context(cafile=settings.ca_file)
        except OSError:
            cause = f"cannot read a certificate from {settings.ca_file}"
            yield Problem(cause, "name a readable file of PEM certificates", "--prometheus-ca-file")


def _check_headers(settings: PrometheusSettings) -> Iterator[Problem]:
    flag = "--prometheus-header"
    for name, value in settings.headers.items():
        if not re.fullmatch(_HEADER_NAME, name, re.ASCII):
            yield Problem("a header's name is not valid", "write NAME=VALUE, such as X-Scope-OrgID=lab", flag)
        elif not re.fullmatch(_HEADER_VALUE, value):
            yield Problem(f"the value of {name} is not valid", "use printable ASCII, with no space around it", flag)
        elif name.lower() == "authorization" and settings.token_file:
            yield Problem("the token file sets Authorization too", "give only one of the two", flag)


def _check_selector(settings: PrometheusSettings) -> Iterator[Problem]:
    if settings.selector and not re.fullmatch(rf"{_MATCHER}(,{_MATCHER})*", settings.selector, re.ASCII):
        cause = f"{settings.selector!r} is not a list of label matchers"
        yield Problem(cause, 'write it like cluster="a",env="prod", with no braces', "--prometheus-selector")


def _check_query(settings: PrometheusSettings) -> Iterator[Problem]:
    if settings.query is None:
        return
    if not settings.query.strip():
        yield Problem("the query is empty", "write PromQL, or leave the flag out", "--usage-query")
    for name in Template(settings.query).get_identifiers():
        if name not in _PLACEHOLDERS:
            known = ", ".join(f"${placeholder}" for placeholder in _PLACEHOLDERS)
            yield Problem(f"${name} is not a placeholder", f"use {known}, or $$ for a dollar sign", "--usage-query")


def _check_fleet_label(settings: PrometheusSettings) -> Iterator[Problem]:
    label, flag = settings.fleet_label, "--fleet-label"
    if label is None:
        return
    if not re.fullmatch(_LABEL, label, re.ASCII) or label in ("pool", "budget", "user", "member", "__name__"):
        fix = "name the external label in which the clusters differ, such as cluster"
        yield Problem(f"{label!r} is not a label that can tell clusters apart", fix, flag)
    elif not (name := settings.fleet()[0]) or "\\" in name:
        fix = f"add --prometheus-selector '{label}=\"NAME\"', with no backslash in the name"
        yield Problem("nothing says which cluster this is", fix, flag)


def ask(settings: PrometheusSettings, query: str, at: float) -> list[Series]:
    with _connected(settings) as (client, _):
        return [_series(row) for row in client.custom_query(query, _parameters(settings, at))]


def ask_over_time(settings: PrometheusSettings, query: str, at: float) -> list[Samples]:
    """For a subquery. Unlike a range query, it is not realigned, cached or downsampled by a store's front end."""
    with _connected(settings, "matrix") as (client, _):
        rows = client.custom_query(query, _parameters(settings, at))
        return [Samples(dict(row["metric"]), [(float(t), float(value)) for t, value in row["values"]]) for row in rows]


def _parameters(settings: PrometheusSettings, at: float) -> dict[str, str]:
    return {"time": f"{at:.3f}", "timeout": f"{settings.timeout:g}", "partial_response": "false"}


def look_up(settings: PrometheusSettings, endpoint: str) -> Any:
    """The data of an endpoint below /api/v1 that is not a query, such as `rules`."""
    with _connected(settings) as (client, session):
        url = f"{client.url}/api/v1/{endpoint}"
        return session.get(url, headers=client.headers, verify=session.verify, timeout=settings.timeout).json()["data"]


@contextmanager
def _connected(
    settings: PrometheusSettings, result: str = "vector"
) -> Iterator[tuple[PrometheusConnect, requests.Session]]:
    """For one exchange. Whatever goes wrong in it becomes a `ReadingError`."""
    headers = _headers(settings)
    adapter = _DeadlineAdapter(settings.timeout)
    url = settings.url.rstrip("/")
    with requests.Session() as session:
        session.verify = str(settings.ca_file) if settings.ca_file else True
        # The client returns only the result, and drops the warnings that mark it as partial.
        session.hooks["response"].append(lambda response, **_: _check_response(response, headers, result))
        client = PrometheusConnect(url, headers=headers, session=session, timeout=settings.timeout)
        session.adapters.clear()  # The client has mounted its own, which retries with back-off and has no deadline.
        session.mount("", adapter)
        try:
            yield client, session
        except Exception as error:
            raise _explain(error, settings, adapter.expired) from None


def _headers(settings: PrometheusSettings) -> dict[str, str]:
    if settings.token_file is None:
        return dict(settings.headers)
    try:
        return {**settings.headers, "Authorization": f"Bearer {_read_token(settings.token_file)}"}
    except InputError as error:
        raise ReadingError(error.problems[0].cause, "restore the file named by --prometheus-token-file") from None


def _series(row: Any) -> Series:
    return Series(dict(row["metric"]), float(row["value"][1]))


def _check_response(response: requests.Response, headers: dict[str, str], result: str) -> None:
    status = response.status_code
    if response.is_redirect:  # Following it would hand our headers to whichever host it names.
        raise ReadingError(f"Prometheus redirects the query (HTTP {status})", "give --prometheus-url the final address")
    if status in (401, 403):
        fix = "check --prometheus-token-file and --prometheus-header"
        raise ReadingError(f"Prometheus refused the credentials (HTTP {status})", fix)
    if status in (422, 429) or status >= 500:
        fix = "check its health, its log and its query limits"
        raise ReadingError(f"Prometheus could not run the query (HTTP {status})", fix)
    body = response.json()
    if status == 400:
        reason = _redact(str(body["error"]), headers)[:200]
        raise ReadingError(f"Prometheus rejected the query: {reason}", "correct --usage-query or --prometheus-selector")
    if status != 200:
        raise ReadingError(*_NOT_THE_API)
    if "resultType" in body["data"] and body["data"]["resultType"] != result:
        raise ReadingError("the usage query does not return an instant vector", "end --usage-query with an aggregation")
    # Some 2.x releases put mere advice among the warnings.
    warnings = [text for text in body.get("warnings") or () if not str(text).startswith("PromQL info")]
    if warnings or body.get("isPartial"):
        fix = "check the stores behind it; running the query by hand shows the warnings"
        raise ReadingError("Prometheus warns that its answer may be partial", fix)


def _redact(text: str, headers: dict[str, str]) -> str:
    """A proxy may quote the request in its error."""
    for value in headers.values():
        text = text.replace(value.split()[-1], "***")
    return text


def _explain(error: Exception, settings: PrometheusSettings, expired: bool) -> ReadingError:
    """Never quotes an exception from requests: its text holds addresses that differ from one try to the next."""
    if expired or isinstance(error, requests.Timeout):
        cause = f"Prometheus did not answer within {settings.timeout:g}s"
        return ReadingError(cause, "check its load, or raise --prometheus-timeout")
    if isinstance(error, ReadingError):
        return error
    if isinstance(error, requests.exceptions.SSLError):
        return ReadingError("TLS to Prometheus failed", "check --prometheus-ca-file, and the URL's scheme and host")
    if isinstance(error, ValueError | LookupError | TypeError):
        return ReadingError(*_NOT_THE_API)
    if isinstance(error, requests.RequestException):
        return ReadingError(f"cannot reach Prometheus at {settings.url}", "check --prometheus-url, and that it is up")
    if isinstance(error, OSError):
        return ReadingError(f"cannot read {settings.ca_file}", "restore the file named by --prometheus-ca-file")
    return ReadingError(f"asking Prometheus failed with {type(error).__name__}", "report this as a bug in fairtime")


class _DeadlineAdapter(HTTPAdapter):
    """Cuts its connections `seconds` after it is made, so that a server that drips bytes cannot hold the caller.

    The timeout in requests starts again with every byte received.
    """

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
