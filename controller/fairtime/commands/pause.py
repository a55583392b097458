"""`fairtime pause` and `fairtime resume`: hold all stops and quota changes, without a commit.

A pause is an annotation on the BudgetTree. Applying the tree from Git leaves it in place.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.commands.display import say
from fairtime.commands.options import OWN_NAMESPACE, Context, Format, Kubeconfig, Namespace, Output, one_line

if TYPE_CHECKING:
    from fairtime.commands.outage import Outage


def pause(
    reason: Annotated[str, typer.Option(help="Why, for `fairtime status`.")] = "no reason given",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = OWN_NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """Stop no job and change no quota until `fairtime resume`. Jobs still start on free GPUs."""
    reason = one_line(reason, "--reason")
    before, outage = _set_pause(kubeconfig, context, namespace, reason)
    begins = f"The pause begins {outage.when_over}" if outage else "Paused"
    text = f"{begins}: no job is stopped, not even on a sick host, and no quota changes. To end it: fairtime resume"
    _print(output, text, outage, paused=True, was_paused=before is not None)


def resume(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = OWN_NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """End a pause."""
    before, outage = _set_pause(kubeconfig, context, namespace, None)
    resumed = "Resumed: jobs take turns again" + (f" {outage.when_over}." if outage else ".")
    text = "fairtime was not paused." if before is None else resumed
    _print(output, text, outage, paused=False, was_paused=before is not None)


def _print(output: Format, text: str, outage: "Outage | None", paused: bool, was_paused: bool) -> None:
    from fairtime.commands.outage import in_json

    if output is Format.JSON:
        print(json.dumps({"paused": paused, "wasPaused": was_paused} | in_json(outage)))
    else:
        say(text)


def _set_pause(
    kubeconfig: Path | None, context: str | None, namespace: str, reason: str | None
) -> tuple[str | None, "Outage | None"]:
    """None resumes. Returns the reason that stood before."""
    from fairtime.commands.outage import warn_of_outage
    from fairtime.kube.kinds import BUDGET_TREE, Key
    from fairtime.kueue.names import PAUSED
    from fairtime.kueue.reader import connected, followed_tree

    with connected(kubeconfig, context) as api:
        tree = followed_tree(api)
        if tree.pause != reason:
            api.patch(BUDGET_TREE, Key("", tree.draft.name), {"metadata": {"annotations": {PAUSED: reason}}})
        return tree.pause, warn_of_outage(api, namespace)
