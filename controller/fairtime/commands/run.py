"""`fairtime run`: the controller."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from fairtime.commands.options import (
    OWN_NAMESPACE,
    CaFile,
    Context,
    Headers,
    Kubeconfig,
    Namespace,
    Selector,
    Timeout,
    TokenFile,
    UsageQuery,
    address,
    positive_duration,
    prometheus_settings,
)
from fairtime.model.errors import InputError, Problem


def run(
    prometheus_url: Annotated[str, typer.Option(help="The Prometheus that scrapes this controller.")],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = OWN_NAMESPACE,
    listen: Annotated[str, typer.Option(help="The address for /metrics, /healthz and /readyz.")] = "127.0.0.1:8080",
    web: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Serve the web page there.")] = None,
    observe: Annotated[bool, typer.Option("--observe", help="Plan and explain, and write nothing.")] = False,
    budget: Annotated[
        Path | None, typer.Option(help="With --observe, a file in place of the BudgetTree.", readable=False)
    ] = None,
    prometheus_timeout: Timeout = "30s",
    prometheus_token_file: TokenFile = None,
    prometheus_ca_file: CaFile = None,
    prometheus_header: Headers = None,
    prometheus_selector: Selector = "",
    usage_query: UsageQuery = None,
    fleet_label: Annotated[
        str | None,
        typer.Option(help="The label that tells clusters apart. With it, shared pools count the others too."),
    ] = None,
    settle: Annotated[str, typer.Option(help="Without the shield, how long Kueue gets to see a protection.")] = "2s",
    handover_timeout: Annotated[str, typer.Option(help="How long Kueue gets to place a chosen job.")] = "15s",
    pods_timeout: Annotated[str, typer.Option(help="How long a job's pods get to be made and scheduled.")] = "1m",
    lease_duration: Annotated[str, typer.Option(help="How long a standby waits for a silent leader.")] = "15s",
    totals_interval: Annotated[str, typer.Option(help="How old the stored daily totals and runs may get.")] = "5m",
    verbose: Annotated[bool, typer.Option("--verbose", help="Log each conflict and dropped Event too.")] = False,
) -> None:
    """Run the controller."""
    from fairtime.kueue.observe.snapshot import Timing
    from fairtime.runtime.loop import Settings
    from fairtime.runtime.replica import run_replica

    if budget and not observe:
        fix = "add --observe, or put the file in force with `kubectl apply`"
        raise InputError([Problem("only an observer follows a file", fix, "--budget")])
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("fairtime").setLevel(logging.DEBUG if verbose else logging.INFO)
    prometheus = prometheus_settings(
        prometheus_url,
        prometheus_timeout,
        prometheus_token_file,
        prometheus_ca_file,
        prometheus_header,
        prometheus_selector,
        usage_query,
    )
    prometheus = replace(prometheus, fleet_label=fleet_label)
    timing = Timing(
        positive_duration(settle, "--settle"),
        positive_duration(handover_timeout, "--handover-timeout"),
        positive_duration(pods_timeout, "--pods-timeout"),
    )
    settings = Settings(
        kubeconfig=kubeconfig,
        context=context,
        namespace=namespace,
        address=address(listen, "--listen"),
        prometheus=prometheus,
        timing=timing,
        lease_duration=positive_duration(lease_duration, "--lease-duration"),
        totals_interval=positive_duration(totals_interval, "--totals-interval"),
        web_address=None if web is None else address(web, "--web"),
        observing=observe,
        budget=budget,
    )
    run_replica(settings)
