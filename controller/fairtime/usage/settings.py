"""Where Prometheus is and how to ask it. Messages here never quote a URL, a token or a header's value."""

import re
import ssl
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

from fairtime.model.durations import DAY
from fairtime.model.errors import InputError, Problem
from fairtime.usage.queries import PLACEHOLDERS

_HEADER_NAME = r"[\w!#$%&'*+.^`|~-]+"
_HEADER_VALUE = r"[!-~]([ -~]*[!-~])?"
_MATCHER = r"""\s*[A-Za-z_]\w*\s*(=|!=|=~|!~)\s*("([^"\\\n]|\\.)*"|'([^'\\\n]|\\.)*'|`[^`]*`)\s*"""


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

    def __post_init__(self) -> None:
        checks = (_check_url, _check_timeout, _check_token, _check_ca, _check_headers, _check_selector, _check_query)
        if problems := [problem for check in checks for problem in check(self)]:
            raise InputError(problems)


def read_token(path: Path) -> str:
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
            read_token(settings.token_file)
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
        if name not in PLACEHOLDERS:
            known = ", ".join(f"${placeholder}" for placeholder in PLACEHOLDERS)
            yield Problem(f"${name} is not a placeholder", f"use {known}, or $$ for a dollar sign", "--usage-query")
