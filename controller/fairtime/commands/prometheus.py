"""The flags that say where Prometheus is, and how to ask it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.commands.options import positive_duration
from fairtime.model.errors import InputError, Problem

if TYPE_CHECKING:
    from fairtime.usage import PrometheusSettings

Timeout = Annotated[str, typer.Option(help="How long one query may take.")]
TokenFile = Annotated[Path | None, typer.Option(help="A bearer token, read for each query.")]
CaFile = Annotated[Path | None, typer.Option(help="The CA of Prometheus' certificate.")]
Headers = Annotated[list[str] | None, typer.Option(help="NAME=VALUE; may be repeated.")]
Selector = Annotated[str, typer.Option(help='Matchers for this cluster, such as cluster="a".')]
UsageQuery = Annotated[str | None, typer.Option(help="PromQL for GPU-seconds by pool and budget.")]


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
