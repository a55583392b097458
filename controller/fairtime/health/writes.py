"""Takes each Node to its verdict in one write: fairtime's record, its taint and its label, and nobody else's."""

import logging
import time
from collections.abc import Iterable, Iterator
from functools import partial

from fairtime.health.wording import News, news
from fairtime.kube.kinds import EVENT, NODE, Key, Object
from fairtime.kueue import host_marks
from fairtime.kueue.observe.nodes import Node
from fairtime.kueue.writer import Writer
from fairtime.model.health import HostState, Verdict
from fairtime.model.wording import format_time

log = logging.getLogger(__name__)

_AT_A_TIME = 50
"""A false alarm on every host must not hold up a handover."""
_LONGEST_MESSAGE = 1024


def tend_hosts(nodes: Iterable[Node], verdicts: Iterable[Verdict], writer: Writer) -> list[str]:
    """Returns the writes that were refused, in words."""
    due = sorted(_outdated(nodes, verdicts), key=lambda each: each[1].record.drain is None)[:_AT_A_TIME]
    errors = writer.run(partial(_tend, node, verdict, writer) for node, verdict in due)
    return [str(error) for error in errors if error and not error.outdated]


def _outdated(nodes: Iterable[Node], verdicts: Iterable[Verdict]) -> Iterator[tuple[Node, Verdict]]:
    by_name = {node.name: node for node in nodes}
    for verdict in verdicts:
        node = by_name[verdict.checkup.node]
        wanted = (verdict.record, verdict.tainted, verdict.state is HostState.DRAINED)
        if (node.record, node.tainted, node.drained) != wanted:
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
        "annotations": {host_marks.ANNOTATION: host_marks.write_record(verdict.record)},
        "labels": {host_marks.DRAINED: "true" if verdict.state is HostState.DRAINED else None},
    }
    if verdict.tainted == node.tainted:
        return {"metadata": metadata}
    ours = [{"key": host_marks.TAINT, "effect": "NoSchedule"}] if verdict.tainted else []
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
