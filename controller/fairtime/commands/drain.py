"""`fairtime drain`: take a host out of service, or put it back."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.commands.options import Context, Format, Kubeconfig, Output, one_line
from fairtime.model.errors import InputError, Problem
from fairtime.model.wording import format_time

if TYPE_CHECKING:
    from fairtime.kube.api import Api

Report = tuple[dict[str, object], list[str]]
"""The result as JSON, and as lines of text."""


def drain(
    node: Annotated[str, typer.Argument(help="The Node's name.", metavar="NODE", show_default=False)],
    reason: Annotated[str | None, typer.Option(help="Why, for `fairtime status` and the Node's Events.")] = None,
    now: Annotated[bool, typer.Option("--now", help="Stop its jobs at once, breaking their windows.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Return it, and dismiss the faults it shows.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.TEXT,
) -> None:
    """Empty a host as the windows on it end, and keep it out of service until --cancel."""
    from fairtime.kueue.reader import connected

    if cancel and (now or reason is not None):
        flag = "--now" if now else "--reason"
        raise InputError([Problem(f"it ends a drain, and {flag} is for starting one", "give only one", "--cancel")])
    reason = None if reason is None else one_line(reason, "--reason")
    with connected(kubeconfig, context) as api:
        result, lines = _cancel(api, node) if cancel else _request(api, node, reason, now)
    print(json.dumps({"node": node} | result, indent=2) if output is Format.JSON else "\n".join(lines))


def _request(api: "Api", node: str, reason: str | None, now: bool) -> Report:
    from fairtime.health.drains import describe_broken, request_drain

    receipt = request_drain(api, node, reason, now)
    drain = receipt.drain
    result: dict[str, object] = {
        "reason": drain.reason,
        "now": drain.dead,
        "emptyBy": receipt.empty_by,
        "brokenWindows": [{"job": each.job, "protectedUntil": each.protected_until} for each in drain.broken],
    }
    if drain.dead:
        fate = f"Its jobs stop now. {describe_broken(drain.broken)}"
    else:
        fate = f"Its jobs stop as their windows end, by {format_time(receipt.empty_by)}."
    return result, [f"Node {node} is draining: {drain.reason}", fate, f"To return it: fairtime drain {node} --cancel"]


def _cancel(api: "Api", name: str) -> Report:
    from fairtime.health.drains import cancel_drain

    node, cancelled = cancel_drain(api, name)
    dismissed = node.record.complaints
    others = [*(["a cordon"] if node.cordoned else []), *(f"the taint {taint.key}" for taint in node.taints)]
    lines = [f"Node {name} returns to service." if cancelled else f"Node {name} is not draining."]
    lines += [f"Dismissed until it clears and comes back: {fault}" for fault in dismissed]
    lines += [f"It keeps {other}, which fairtime did not set." for other in others]
    return {"cancelled": cancelled, "dismissed": dismissed, "cordoned": node.cordoned}, lines
