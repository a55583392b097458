"""An operator's requests, written to the Node with the caller's own rights. The controller carries them out."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from http import HTTPStatus

from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import NODE, WORKLOAD, Key
from fairtime.kueue import host_marks
from fairtime.kueue.observe.nodes import Node, read_node
from fairtime.kueue.observe.pools import Pools
from fairtime.kueue.observe.workloads import read_workload
from fairtime.kueue.reader import followed_tree
from fairtime.model.errors import InputError, Problem
from fairtime.model.health import BrokenWindow, Drain, HostRecord

_TRIES = 5
_NO_REASON = "an operator asked for it"


@dataclass(frozen=True)
class Receipt:
    drain: Drain
    empty_by: float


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
    annotations = {host_marks.ANNOTATION: host_marks.write_record(record)}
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
