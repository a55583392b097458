"""Asks Prometheus, and puts each way that can fail into words that are stable and hold no secret."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from prometheus_api_client import PrometheusConnect

from fairtime.model.errors import InputError
from fairtime.usage.deadline import DeadlineAdapter
from fairtime.usage.queries import Grid, coverage_query, peak_query, usage_query
from fairtime.usage.reading import Answers, ReadingError, Series
from fairtime.usage.settings import PrometheusSettings, read_token

_NOT_THE_API = "the server's answer is not from the Prometheus API", "give --prometheus-url up to, not with, /api/v1"


def fetch(settings: PrometheusSettings, grid: Grid, now: float) -> Answers:
    """Runs the three queries at one instant, so that their answers agree. Raises `ReadingError`."""
    at = grid.instant(now)
    return Answers(
        coverage=ask(settings, coverage_query(grid, settings.selector), at),
        peaks=ask(settings, peak_query(grid, settings.selector), at),
        usage=ask(settings, usage_query(grid, settings.selector, settings.query), at),
    )


def ask(settings: PrometheusSettings, query: str, at: float) -> list[Series]:
    params = {"time": f"{at:.3f}", "timeout": f"{settings.timeout:g}", "partial_response": "false"}
    with _connected(settings) as (client, _):
        return [_series(row) for row in client.custom_query(query, params)]


def look_up(settings: PrometheusSettings, endpoint: str) -> Any:
    """The data of an endpoint below /api/v1 that is not a query, such as `rules`."""
    with _connected(settings) as (client, session):
        url = f"{client.url}/api/v1/{endpoint}"
        return session.get(url, headers=client.headers, verify=session.verify, timeout=settings.timeout).json()["data"]


@contextmanager
def _connected(settings: PrometheusSettings) -> Iterator[tuple[PrometheusConnect, requests.Session]]:
    """For one exchange. Whatever goes wrong in it becomes a `ReadingError`."""
    headers = _headers(settings)
    adapter = DeadlineAdapter(settings.timeout)
    url = settings.url.rstrip("/")
    with requests.Session() as session:
        session.verify = str(settings.ca_file) if settings.ca_file else True
        # The client returns only the result, and drops the warnings that mark it as partial.
        session.hooks["response"].append(lambda response, **_: _check_response(response, headers))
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
        return {**settings.headers, "Authorization": f"Bearer {read_token(settings.token_file)}"}
    except InputError as error:
        raise ReadingError(error.problems[0].cause, "restore the file named by --prometheus-token-file") from None


def _series(row: Any) -> Series:
    return Series(dict(row["metric"]), float(row["value"][1]))


def _check_response(response: requests.Response, headers: dict[str, str]) -> None:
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
    if "resultType" in body["data"] and body["data"]["resultType"] != "vector":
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
