"""The flags that several commands share, and the checks of their values."""

import re
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.model.durations import parse_duration
from fairtime.model.errors import InputError, Problem, show
from fairtime.model.wording import format_time

if TYPE_CHECKING:
    from fairtime.kube.caller import Caller
    from fairtime.usage import PrometheusSettings

OWN_NAMESPACE = "fairtime-system"
FLEET_TIMEOUT = "15s"
_LONGEST_LINE = 200
_ADDRESS = re.compile(r"(\[(?P<ipv6>[^\[\]]*:[^\[\]]*)\]|(?P<host>[^:\[\]]*)):(?P<port>[0-9]{1,5})")


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def checked_namespace(text: str, flag: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text):
        fix = "use lower-case letters, digits and hyphens"
        raise InputError([Problem(f"{text!r} is not the name of a namespace", fix, flag)])
    return text


def _own_namespace(option: typer.CallbackParam, text: str) -> str:
    return checked_namespace(text, option.opts[0])


Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
Kubeconfig = Annotated[
    Path | None, typer.Option(help="By default $KUBECONFIG, then ~/.kube/config, then the pod's service account.")
]
Context = Annotated[str | None, typer.Option(help="The kubeconfig context to use.")]
FleetContexts = Annotated[
    str | None, typer.Option("--fleet", metavar="A,B", help="In place of --context: those of several clusters.")
]
FleetTimeout = Annotated[str, typer.Option(help="How long to wait for a cluster of the fleet.")]
Namespace = Annotated[
    str,
    typer.Option(
        envvar="FAIRTIME_NAMESPACE", callback=_own_namespace, help="The namespace that fairtime is installed in."
    ),
]
ControllerNamespace = Namespace
"""For a parameter `controller_namespace`, in a command whose `--namespace` is the job's."""


# How to ask Prometheus.
Timeout = Annotated[str, typer.Option(help="How long one query may take.")]
TokenFile = Annotated[Path | None, typer.Option(help="A bearer token, read for each query.")]
CaFile = Annotated[Path | None, typer.Option(help="The CA of Prometheus' certificate.")]
Headers = Annotated[list[str] | None, typer.Option(help="NAME=VALUE; may be repeated.")]
Selector = Annotated[str, typer.Option(help='Matchers for this cluster, such as cluster="a".')]
UsageQuery = Annotated[str | None, typer.Option(help="PromQL for GPU-seconds by pool and budget.")]


def positive_duration(text: str, flag: str) -> float:
    with suppress(ValueError):
        if seconds := parse_duration(text):
            return seconds
    raise InputError([Problem(f"{text!r} is not a time above zero", "write it like 2s, 30m or 1h30m", flag)])


def future_time(text: str, flag: str, now: float, end_of_day: bool = False) -> float:
    """A time or a date as a budget file has them, or a duration from now."""
    from pydantic import TypeAdapter, ValidationError

    from fairtime.budget.values import End, Start

    try:
        moment = now + parse_duration(text)
    except ValueError:
        try:
            moment = TypeAdapter[float](End if end_of_day else Start).validate_python(text)
        except ValidationError:
            fix = "write it like 2030-01-31T17:00:00Z, like 2030-01-31, or as a time from now such as 2h"
            raise InputError([Problem(f"{show(text)} is not a time", fix, flag)]) from None
    if moment <= now:
        cause = f"{format_time(moment)} has passed: it is {format_time(now)} now"
        raise InputError([Problem(cause, "write a later time, or leave the flag out", flag)])
    return moment


def listed(text: str, flag: str) -> list[str]:
    """Names with commas between them."""
    names = [name.strip() for name in text.split(",")]
    if not all(names):
        raise InputError([Problem(f"{show(text)} has an empty name", "write the names like a,b", flag)])
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError([Problem(f"it names {show(twice)} twice", "name each once", flag)])
    return names


def job_namespace(caller: "Caller", given: str | None) -> str:
    return checked_namespace(caller.default_namespace() if given is None else given, "--namespace")


def address(text: str, flag: str) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(text)
    if not (found and int(found["port"]) < 2**16):
        fix = "write HOST:PORT, [IPV6]:PORT, or :PORT for all hosts"
        raise InputError([Problem(f"{text!r} is not an address", fix, flag)])
    return found["ipv6"] or found["host"], int(found["port"])


def one_line(text: str, flag: str) -> str:
    if not (text.strip() and text.isprintable() and len(text) <= _LONGEST_LINE):
        fix = f"write one line of 1 to {_LONGEST_LINE} characters"
        raise InputError([Problem("it is empty, too long, or not printable", fix, flag)])
    return text


def prometheus_settings(
    url: str,
    timeout: str,
    token_file: Path | None,
    ca_file: Path | None,
    headers: list[str] | None,
    selector: str,
    query: str | None,
) -> "PrometheusSettings":
    from fairtime.usage import PrometheusSettings

    seconds = positive_duration(timeout, "--prometheus-timeout")
    return PrometheusSettings(url, seconds, token_file, ca_file, dict(map(_header, headers or ())), selector, query)


def _header(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError([Problem("a header has no '='", "write NAME=VALUE", "--prometheus-header")])
    return name, value
