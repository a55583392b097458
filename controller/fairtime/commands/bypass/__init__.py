"""`fairtime bypass` and `fairtime watchdog`: let Kueue start jobs by itself while the controller cannot.

`switch` turns a bypass on and off, `gap` charges for the time in which no leader counted, and `watching` decides for
the watchdog when to switch.
"""

import json
import logging
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.commands.display import say
from fairtime.commands.options import (
    OWN_NAMESPACE,
    Context,
    Format,
    Kubeconfig,
    Namespace,
    Output,
    one_line,
    positive_duration,
)
from fairtime.commands.signals import exit_on_signals
from fairtime.model.errors import InputError, Problem

if TYPE_CHECKING:
    from fairtime.commands.bypass.switch import Switched
    from fairtime.commands.outage import Outage

_SHORTEST_WAIT = 15.0


class Position(StrEnum):
    ON = "on"
    OFF = "off"


def bypass(
    position: Annotated[Position, typer.Argument(help="Either is safe to run again.", metavar="on|off")],
    reason: Annotated[str | None, typer.Option(help="Why it is on. Every command shows this.")] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = OWN_NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """Let jobs start on plain Kueue quotas, with no controller; or end that, and charge for the gap."""
    from fairtime.commands.bypass.switch import Switch
    from fairtime.commands.outage import in_json, warn_of_outage
    from fairtime.kueue.reader import connected

    on = position is Position.ON
    if reason is not None and not on:
        raise InputError([Problem("it is for turning a bypass on", "leave it out", "--reason")])
    reason = None if reason is None else one_line(reason, "--reason")
    with connected(kubeconfig, context) as api:
        switch = Switch(api, namespace)
        done = switch.on(reason) if on else switch.off()
        outage = warn_of_outage(api, namespace)
    if output is Format.JSON:
        result = {"bypassed": on, "wasBypassed": done.was_on, "charged": done.charged and done.charged.as_json()}
        print(json.dumps(result | done.outcome.as_json() | in_json(outage), indent=2))
    else:
        say(_headline(on, done, outage), *done.describe())
    if done.outcome.unfinished or done.uncharged:
        raise typer.Exit(1)


def _headline(on: bool, done: "Switched", outage: "Outage | None") -> str:
    if on:
        return (
            "The bypass is on: Kueue starts jobs by the teams' shares, and stops none. To end it: fairtime bypass off"
        )
    if not done.was_on:
        return "No bypass was on."
    if outage:
        return "The bypass is off, and no controller has taken over. Start one, or run: fairtime bypass on"
    return "The bypass is off, and the controller has taken over."


def watchdog(
    after: Annotated[str, typer.Option(help="Turn a bypass on once no cycle has been made for this long.")] = "5m",
    steady: Annotated[
        str, typer.Option(help="Turn it off once cycles have been made for this long. Each relapse doubles that.")
    ] = "2m",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = OWN_NAMESPACE,
) -> None:
    """Run the watchdog, which turns a bypass on and off by itself. It leaves an operator's own alone."""
    from fairtime.commands.bypass.watching import Watchdog, watch
    from fairtime.kueue.reader import connected

    dog = Watchdog(positive_duration(after, "--after"), positive_duration(steady, "--steady"))
    if dog.after < _SHORTEST_WAIT:
        fix = f"write {_SHORTEST_WAIT:.0f}s or more"
        raise InputError([Problem("an idle controller rests for longer between its cycles", fix, "--after")])
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("fairtime").setLevel(logging.INFO)
    with connected(kubeconfig, context) as api, exit_on_signals():
        watch(api, namespace, dog)
