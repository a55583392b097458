"""`fairtime pause` and `fairtime resume`: hold all stops and quota changes, without a commit."""

import json
from typing import Annotated

import typer

from fairtime.commands.options import Context, Format, Kubeconfig, Output, one_line


def pause(
    reason: Annotated[str, typer.Option(help="Why, for `fairtime status`.")] = "no reason given",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.TEXT,
) -> None:
    """Stop no job and change no quota until `fairtime resume`. Jobs still start on idle GPUs."""
    from fairtime.commands.pausing import set_pause
    from fairtime.kueue.reader import connected

    reason = one_line(reason, "--reason")
    with connected(kubeconfig, context) as api:
        before = set_pause(api, reason)
    text = "Paused: no job is stopped, not even on a sick host, and no quota changes. To end it: fairtime resume"
    print(json.dumps({"paused": True, "wasPaused": before is not None}) if output is Format.JSON else text)


def resume(kubeconfig: Kubeconfig = None, context: Context = None, output: Output = Format.TEXT) -> None:
    """End a pause."""
    from fairtime.commands.pausing import set_pause
    from fairtime.kueue.reader import connected

    with connected(kubeconfig, context) as api:
        before = set_pause(api, None)
    text = "fairtime was not paused." if before is None else "Resumed: jobs take turns again."
    print(json.dumps({"paused": False, "wasPaused": before is not None}) if output is Format.JSON else text)
