"""`fairtime jobs`: what runs and what waits.

`commands.line` finds out, and `listing` makes rows of it.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.commands.options import (
    OWN_NAMESPACE,
    Context,
    ControllerNamespace,
    Format,
    Kubeconfig,
    Output,
    job_namespace,
)
from fairtime.model.errors import InputError

if TYPE_CHECKING:
    from fairtime.commands.jobs.listing import Listing

_WATCH_PAUSE = 3.0


def jobs(
    mine: Annotated[bool, typer.Option("--mine", help="Only your own jobs.")] = False,
    team: Annotated[
        str | None, typer.Option(help="Only those of this team or department, in any namespace unless you give -n.")
    ] = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="By default the kubeconfig's.")] = None,
    everywhere: Annotated[bool, typer.Option("--all-namespaces", "-A", help="The jobs of every namespace.")] = False,
    unfold: Annotated[bool, typer.Option("--unfold", help="Give each job of a sweep a row.")] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Show the list again whenever it changes.")] = False,
    controller_namespace: ControllerNamespace = OWN_NAMESPACE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.TEXT,
) -> None:
    """List running and waiting jobs, with their places in line and when they start."""
    from rich.console import Console

    from fairtime.commands.display import say, warn
    from fairtime.commands.jobs.listing import Selection, list_jobs, render
    from fairtime.kube.caller import Caller
    from fairtime.kueue.reader import advising

    everywhere = everywhere or (team is not None and namespace is None)
    with advising():
        caller = Caller(kubeconfig, context)
        namespace = job_namespace(caller, namespace)
        selection = Selection(namespace, everywhere, team, caller.user() if mine else None)

    def look() -> "Listing":
        with advising():
            return list_jobs(caller, selection, controller_namespace)

    def show(listing: "Listing") -> None:
        if output is Format.JSON:
            print(listing.as_json(one_line=watch), flush=True)
        else:
            if watch:
                Console().clear()
            say(*render(listing, selection, unfold), *[""] * watch)
            for remark in listing.remarks():
                warn(remark)
        if listing.outage:
            warn(f"Warning: {listing.outage.message}")

    show(listing := look())
    if watch:
        with suppress(KeyboardInterrupt):
            _watch(listing, look, show)


def _watch(shown: "Listing | None", look: Callable[[], "Listing"], show: Callable[["Listing"], None]) -> None:
    """It outlasts an API server that is away for a while."""
    from fairtime.commands.display import warn

    while True:
        time.sleep(_WATCH_PAUSE)
        try:
            listing = look()
        except InputError as error:
            if shown:
                warn(f"{error.problems[0].cause}. Trying again.")
            shown = None
            continue
        if not (shown and listing.is_like(shown)):
            show(shown := listing)
