"""`fairtime drain`: take hosts out of service, now or later, or put them back."""

import json
import shlex
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from fairtime.commands.display import say
from fairtime.commands.options import (
    OWN_NAMESPACE,
    Context,
    Format,
    Kubeconfig,
    Namespace,
    Output,
    future_time,
    one_line,
)
from fairtime.model.errors import InputError, Problem
from fairtime.model.health import BrokenWindow, PlannedDrain
from fairtime.model.wording import abridged, format_time, plural

if TYPE_CHECKING:
    from fairtime.commands.outage import Outage
    from fairtime.health.requests import Receipt, Request

_NEVER_EMPTY = "Warning: it may return without having been empty, since a job can stay until {}. Give a later --until."
_TIMES = "an RFC 3339 time, a date in UTC, or a time from now such as 2h"


class Report(NamedTuple):
    """What was done for one Node."""

    result: dict[str, object]
    lines: list[str]


def drain(
    nodes: Annotated[
        list[str] | None, typer.Argument(help="The Nodes' names.", metavar="NODE...", show_default=False)
    ] = None,
    selector: Annotated[str | None, typer.Option("--selector", "-l", help="Or their labels, as for kubectl.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why, for `fairtime status` and the Nodes' Events.")] = None,
    at: Annotated[str | None, typer.Option(help=f"When to have them empty: {_TIMES}.")] = None,
    until: Annotated[str | None, typer.Option(help="When they return, in the same forms. A date is included.")] = None,
    now: Annotated[bool, typer.Option("--now", help="Stop their jobs at once, breaking their windows.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Return them, and dismiss the faults they show.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = OWN_NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """Empty hosts as the windows on them end, and keep them out of service until --until or --cancel."""
    from fairtime.commands.outage import in_json, warn_of_outage
    from fairtime.health import requests
    from fairtime.kueue.reader import connected

    asked_at = time.time()
    _check_flags(nodes, selector, cancel, now, {"--reason": reason, "--at": at, "--until": until})
    reason = None if reason is None else one_line(reason, "--reason")
    request = requests.Request(reason, now, *_span(at, until, asked_at))
    with connected(kubeconfig, context) as api:
        found = requests.selected_nodes(api, selector) if selector else requests.named_nodes(api, nodes or ())
        if cancel:
            receipts = requests.cancel_drains(api, found)
        else:
            receipts = requests.request_drains(api, found, request, asked_at, selected=bool(selector))
        outage = warn_of_outage(api, namespace)
    reports = [_cancelled(each, outage) if cancel else _requested(each, request, outage) for each in receipts]
    done = [each.node.name for each in receipts]
    skipped = sorted({node.name for node in found}.difference(done))
    if output is Format.JSON:
        results = [{"node": name} | report.result for name, report in zip(done, reports, strict=True)]
        result = results[0] if len(nodes or ()) == 1 else {"nodes": results, "skipped": skipped}
        print(json.dumps(result | in_json(outage), indent=2))
        return
    lines = [line for report in reports for line in report.lines]
    lines += [f"Left alone, being in no pool: {abridged(skipped)}."] if skipped else []
    say(*(lines if cancel else [*lines, _way_back(done, selector, request)]))


def _check_flags(
    nodes: Sequence[str] | None, selector: str | None, cancel: bool, now: bool, terms: dict[str, str | None]
) -> None:
    starting = ["--now"] * now + [flag for flag, value in terms.items() if value is not None]
    if nodes and selector is not None:
        problem = Problem("it picks Nodes, and some are named as well", "give only one of the two", "--selector")
    elif selector is not None and not selector.strip():
        problem = Problem("it is empty, which would match every Node", "write one, such as rack=r2", "--selector")
    elif not (nodes or selector):
        problem = Problem("no Node is named", "name one or more, or pick them with --selector")
    elif cancel and starting:
        problem = Problem(f"it ends a drain, and {starting[0]} is for starting one", "give only one", "--cancel")
    elif now and "--at" in starting:
        problem = Problem("it stops jobs at once, and --at is for later", "give only one", "--now")
    else:
        return
    raise InputError([problem])


def _span(at: str | None, until: str | None, now: float) -> tuple[float | None, float | None]:
    start = None if at is None else future_time(at, "--at", now)
    end = None if until is None else future_time(until, "--until", now, end_of_day=True)
    if start and end and end <= start:
        cause = f"{format_time(end)} is not after --at, which is {format_time(start)}"
        raise InputError([Problem(cause, "write a later time; a duration counts from now, not from --at", "--until")])
    return start, end


def _requested(receipt: "Receipt", request: "Request", outage: "Outage | None") -> Report:
    from fairtime.health.requests import windows_beyond

    drain, plan = receipt.record.drain, receipt.record.planned
    times = {"emptyBy": None if outage else receipt.empty_by, "at": request.at, "until": request.until}
    if plan and request.at:
        late = windows_beyond(receipt.tenants, plan.start)
        result = {"reason": plan.reason, "now": False, "brokenWindows": [], "lateWindows": _windows(late)}
        return Report(result | times, list(_plan_lines(receipt, plan, late, outage)))
    assert drain
    result = {"reason": drain.reason, "now": drain.dead, "brokenWindows": _windows(drain.broken), "lateWindows": []}
    return Report(result | times, list(_deferred(receipt, outage) if outage else _drain_lines(receipt)))


def _windows(windows: Sequence[BrokenWindow]) -> list[dict[str, object]]:
    return [{"job": each.job, "protectedUntil": each.protected_until} for each in windows]


def _drain_lines(receipt: "Receipt") -> Iterator[str]:
    from fairtime.health.drains import describe_broken

    drain, plan = receipt.record.drain, receipt.record.planned
    assert drain
    yield f"Node {receipt.node.name} is draining: {drain.reason}"
    if drain.dead:
        yield f"Its jobs stop now. {describe_broken(drain.broken)}"
    elif drain.until and receipt.empty_by > drain.until:
        yield _NEVER_EMPTY.format(format_time(receipt.empty_by))
    else:
        yield f"Its jobs stop as their windows end, by {format_time(receipt.empty_by)}."
        yield from _allowances(receipt)
    if drain.until:
        yield f"It returns at {format_time(drain.until)}, unless it is sick."
    elif (earlier := receipt.node.drain) and earlier.until:
        yield f"It no longer returns at {format_time(earlier.until)}."
    if plan:
        yield f"Its drain {_when(plan)} stays planned."


def _deferred(receipt: "Receipt", outage: "Outage") -> Iterator[str]:
    """It is the controller that taints a host and stops its jobs."""
    drain, name = receipt.record.drain, receipt.node.name
    assert drain
    yield f"Node {name} will be drained {outage.when_over}: {drain.reason}"
    if drain.dead:
        yield f"No job stops before then. To evict its pods yourself: kubectl drain {name} --ignore-daemonsets"
    elif outage.bypass and not receipt.node.tainted:
        yield f"Until then Kueue starts jobs on it. To prevent that: kubectl cordon {name}"


def _plan_lines(
    receipt: "Receipt", plan: PlannedDrain, late: Sequence[BrokenWindow], outage: "Outage | None"
) -> Iterator[str]:
    from fairtime.health.drains import describe_windows

    yield f"Node {receipt.node.name} will be drained {_when(plan)}: {plan.reason}"
    if (earlier := receipt.node.record.planned) and earlier != plan:
        yield f"That replaces its drain {_when(earlier)}."
    if outage:
        yield f"That counts only {outage.when_over}, so it may not be empty in time."
        return
    if drain := receipt.node.drain:
        lasts = " until --cancel" if drain.manual and not drain.until else ""
        yield f"It is out of service already, and that goes on{lasts}: {drain.reason}"
    else:
        yield "Until then it runs the jobs that end in time."
    if late:
        yield f"That is inside {plural(len(late), 'window')}, which it will not break: {describe_windows(late)}."
    if plan.end and receipt.empty_by > plan.end:
        yield _NEVER_EMPTY.format(format_time(receipt.empty_by))
    elif receipt.empty_by > plan.start:
        yield f"It will be empty by {format_time(receipt.empty_by)}."
        yield from _allowances(receipt)


def _allowances(receipt: "Receipt") -> Iterator[str]:
    if guaranteed := sorted({job for job, stay in receipt.tenants if stay.guaranteed}):
        yield f"That allows for guaranteed jobs, which leave once they can run elsewhere: {abridged(guaranteed)}."
    if guarded := sorted({job for job, stay in receipt.tenants if stay.has_disruption_budget}):
        yield f"That allows for the PodDisruptionBudgets of {abridged(guarded)}."


def _when(plan: PlannedDrain) -> str:
    return f"from {format_time(plan.start)}" + (f" to {format_time(plan.end)}" if plan.end else "")


def _way_back(names: Sequence[str], selector: str | None, request: "Request") -> str:
    aim = "call that off" if request.at else "return it" if len(names) == 1 else "return them"
    return f"To {aim}: {shlex.join(['fairtime', 'drain', *(['-l', selector] if selector else names), '--cancel'])}"


def _cancelled(receipt: "Receipt", outage: "Outage | None") -> Report:
    node, returns = receipt.node, receipt.record.cancelled
    dismissed, plan = node.record.complaints, node.record.planned
    reservation = node.record.drain.reservation if node.record.drain else ""
    others = [*(["a cordon"] if node.cordoned else []), *(f"the taint {taint.key}" for taint in node.taints)]
    if reservation:
        lines = [f"Node {node.name} stays out for reservation {reservation}. To end that, take it out of the tree."]
    else:
        when = f" {outage.when_over}" if outage else ""
        lines = [f"Node {node.name} returns to service{when}." if returns else f"Node {node.name} is not draining."]
    lines += [f"Its drain {_when(plan)} is called off."] if plan else []
    lines += [f"Dismissed until it clears and comes back: {fault}" for fault in dismissed]
    lines += [f"It keeps {other}, which fairtime did not set." for other in others]
    result = {"cancelled": returns or bool(plan), "dismissed": dismissed, "cordoned": node.cordoned}
    return Report(result | {"reservation": reservation or None}, lines)
