"""Drains on the Nodes: what an operator asks for, what the controller writes, and the words for both.

An operator's request only edits the Node's record, with the operator's own rights. The controller then takes each Node
to its verdict in one write: fairtime's record, its taint and its label, and nobody else's.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

from fairtime.health.review import Review, Verdict
from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import EVENT, NODE, WORKLOAD, Key, Object
from fairtime.kueue import names
from fairtime.kueue.observe.nodes import Node, Pools, read_node, write_record
from fairtime.kueue.observe.workloads import read_workload
from fairtime.kueue.reader import followed_tree
from fairtime.kueue.writer import Writer
from fairtime.model.errors import InputError, Problem
from fairtime.model.health import BrokenWindow, Drain, HostRecord, HostState
from fairtime.model.summary import BrakeSummary, HealthSummary, HostSummary, StrayAlert
from fairtime.model.wording import format_time, plural

log = logging.getLogger(__name__)


_TRIES = 5
_NO_REASON = "an operator asked for it"
_AT_A_TIME = 50
"""A false alarm on every host must not hold up a handover."""
_LONGEST_MESSAGE = 1024
_MOST_STRAYS = 20
"""A store that several clusters share may hold any number."""


@dataclass(frozen=True)
class Receipt:
    drain: Drain
    empty_by: float


class News(NamedTuple):
    reason: str
    message: str
    warning: bool = False


def request_drain(api: Api, name: str, reason: str | None, dead: bool) -> Receipt:
    """Asking again can change the reason, or hurry the drain. It never slows one down."""
    node = _find(api, name)
    if (tree := followed_tree(api).draft.tree) and not any(Pools(tree, [node]).nodes.values()):
        fix = "name a host of a pool, or use `kubectl drain`"
        raise InputError([Problem(f"Node {name} is in no pool, so fairtime runs nothing on it", fix)])
    now = time.time()
    windows = _open_windows(api, node.host, now)

    def ask(record: HostRecord) -> HostRecord:
        drain = record.drain if record.drain and not record.cancelled else Drain(now, _NO_REASON)
        drain = replace(drain, reason=reason or drain.reason, manual=True, due=None)
        if dead and not drain.dead:
            drain = replace(drain, dead=True, broken=windows)
        return HostRecord(record.faults, drain)

    drain = _update(api, node, ask).drain
    assert drain
    return Receipt(drain, now if drain.dead else max((window.protected_until for window in windows), default=now))


def cancel_drain(api: Api, name: str) -> tuple[Node, bool]:
    """The Node as it was, and whether there was a drain to cancel or a fault to dismiss."""

    def cancel(record: HostRecord) -> HostRecord:
        return replace(record, cancelled=True) if record.drain or record.complaints else record

    node = _find(api, name)
    return node, _update(api, node, cancel).cancelled


def _find(api: Api, name: str) -> Node:
    nodes = {node.name: node for node in map(read_node, api.items(NODE))}
    if name not in nodes:
        close = get_close_matches(name, nodes, n=1)
        fix = f"write {close[0]} if you meant that" if close else "name one that `kubectl get nodes` lists"
        raise InputError([Problem(f"the cluster has no Node {name!r}", fix)])
    return nodes[name]


def _update(api: Api, node: Node, change: Callable[[HostRecord], HostRecord], tries: int = _TRIES) -> HostRecord:
    key, record = Key("", node.name), change(node.record)
    if record == node.record:
        return record
    annotations = {names.HEALTH: write_record(record)}
    try:
        api.patch(NODE, key, {"metadata": {"resourceVersion": node.version, "annotations": annotations}})
    except ApiError as error:
        if error.status != HTTPStatus.CONFLICT or tries == 1:
            raise
        return _update(api, read_node(api.get(NODE, key)), change, tries - 1)
    return record


def _open_windows(api: Api, host: str, now: float) -> tuple[BrokenWindow, ...]:
    windows = [
        BrokenWindow(workload.job_name, workload.started_by(now) + turn.window)
        for workload in map(read_workload, api.items(WORKLOAD))
        if workload and workload.running and (turn := workload.state.turn) and turn.window
        if any(placement.host == host for placement in workload.placements)
    ]
    return tuple(window for window in windows if window.protected_until > now)


def tend_hosts(nodes: Iterable[Node], verdicts: Iterable[Verdict], writer: Writer) -> list[str]:
    """Returns the writes that were refused, in words."""
    due = sorted(_outdated(nodes, verdicts), key=lambda each: each[1].record.drain is None)[:_AT_A_TIME]
    errors = writer.run(partial(_tend, node, verdict, writer) for node, verdict in due)
    return [str(error) for error in errors if error and not error.outdated]


def _outdated(nodes: Iterable[Node], verdicts: Iterable[Verdict]) -> Iterator[tuple[Node, Verdict]]:
    by_name = {node.name: node for node in nodes}
    for verdict in verdicts:
        node = by_name[verdict.health.node]
        desired = (verdict.record, verdict.tainted, verdict.state is HostState.DRAINED)
        if (node.record, node.tainted, node.drained) != desired:
            yield node, verdict


def _tend(node: Node, verdict: Verdict, writer: Writer) -> None:
    writer.patch(NODE, Key("", node.name), _patch(node, verdict))
    for item in news(verdict):
        log.info("Node %s: %s", node.name, item.message)
        writer.create(EVENT, _event(node, item))


def _patch(node: Node, verdict: Verdict) -> Object:
    """Taints are replaced as a list. The version keeps that from dropping one that was added since it was read."""
    metadata = {
        "resourceVersion": node.version,
        "annotations": {names.HEALTH: write_record(verdict.record)},
        "labels": {names.DRAINED: "true" if verdict.state is HostState.DRAINED else None},
    }
    if verdict.tainted == node.tainted:
        return {"metadata": metadata}
    ours = [{"key": names.DRAINING, "effect": "NoSchedule"}] if verdict.tainted else []
    return {"metadata": metadata, "spec": {"taints": [*node.foreign_taints, *ours]}}


def _event(node: Node, item: News) -> Object:
    now = format_time(time.time())
    return {
        "metadata": {"generateName": f"{node.name[:50].rstrip('.')}-fairtime-", "namespace": "default"},
        "involvedObject": {"apiVersion": NODE.api_version, "kind": NODE.name, "name": node.name, "uid": node.uid},
        "type": "Warning" if item.warning else "Normal",
        "reason": item.reason,
        "message": item.message[:_LONGEST_MESSAGE],
        "source": {"component": "fairtime"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }


def summarize_health(review: Review, strays: Sequence[tuple[str, str]], problem: str | None) -> HealthSummary:
    sick = (_row(verdict) for verdict in review.verdicts if verdict.state is not HostState.HEALTHY)
    brakes = sorted(review.brakes.items())
    return HealthSummary(
        hosts=tuple(sorted(sick, key=lambda row: (row.pool, row.name))),
        brakes=tuple(BrakeSummary(pool=pool, sick=brake.sick, limit=brake.limit) for pool, brake in brakes if brake.on),
        unknown_hosts=tuple(StrayAlert(alert=alert, host=host) for alert, host in strays[:_MOST_STRAYS]),
        alerts_problem=problem,
    )


def news(verdict: Verdict) -> Iterator[News]:
    """What this verdict changes."""
    before, after = verdict.health.record, verdict.record
    if after.drain:
        if not before.drain or before.drain.due is None:
            yield _begun(after.drain)
        if after.drain.emptied_at is not None and not (before.drain and before.drain.emptied_at is not None):
            yield News("HostDrained", "It is empty, and may be repaired.")
    elif before.drain:
        why = "an operator cancelled the drain" if before.cancelled else "it has stayed healthy"
        yield News("HostReturned", f"It is back in service: {why}.")
    elif after.complaints and not before.complaints:
        faults = "; ".join(after.complaints)
        yield News("DrainHeldBack", f"It stays in service, since too many hosts look sick. It shows {faults}.", True)


def describe_broken(windows: Sequence[BrokenWindow]) -> str:
    if not windows:
        return "That breaks no window."
    jobs = "; ".join(f"{each.job}, protected until {format_time(each.protected_until)}" for each in windows)
    return f"That breaks {plural(len(windows), 'window')}: {jobs}."


def _begun(drain: Drain) -> News:
    opening = f"It takes no new job: {drain.reason.rstrip('.')}."
    if drain.dead:
        return News("DrainedNow", f"{opening} Its jobs stop now. {describe_broken(drain.broken)}", True)
    by = format_time(drain.due or drain.since)
    return News("HostDraining", f"{opening} Its jobs stop as their windows end, by {by}.", True)


def _row(verdict: Verdict) -> HostSummary:
    record, drain = verdict.record, verdict.record.drain
    return HostSummary(
        name=verdict.health.node,
        pool=verdict.health.pool,
        state=verdict.state,
        reason=drain.reason if drain else "; ".join(record.complaints or [fault.name for fault in record.faults]),
        manual=bool(drain and drain.manual),
        empty_by=(drain.emptied_at or drain.due) if drain else None,
    )
