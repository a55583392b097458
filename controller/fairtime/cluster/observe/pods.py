"""Pods that occupy a node."""

from collections.abc import Mapping
from dataclasses import dataclass

from fairtime.cluster.client.kinds import Key, Object
from fairtime.cluster.names import PROTECTED_UNTIL, STOP_AT
from fairtime.cluster.observe.fields import seconds
from fairtime.cluster.observe.resources import pod_requests

ON_A_NODE = {"fieldSelector": "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"}


@dataclass(frozen=True, slots=True)
class Pod:
    key: Key
    node: str
    requests: Mapping[str, int]
    running: bool
    workload: Key | None
    local_queue: str
    """Kueue labels a pod with its ClusterQueue too, but not if that has a dot in its name, as ours do."""
    budgeted: bool
    grace: float
    deleted_at: float | None
    """When it was told to stop."""
    stop_at: str | None = None


def read_unfinished_pod(obj: Object) -> Pod | None:
    """The answer to a write may be a pod that has finished. The watch is done with it, and would never remove it."""
    return None if obj.get("status", {}).get("phase") in ("Succeeded", "Failed") else read_pod(obj)


def read_pod(obj: Object) -> Pod:
    metadata, spec, key = obj["metadata"], obj["spec"], Key.of(obj)
    annotations = metadata.get("annotations", {})
    workload = annotations.get("kueue.x-k8s.io/workload")
    grace = metadata.get("deletionGracePeriodSeconds", 0)
    return Pod(
        key=key,
        node=spec["nodeName"],
        requests=pod_requests(spec),
        running=obj.get("status", {}).get("phase") == "Running",
        workload=Key(key.namespace, workload) if workload else None,
        local_queue=metadata.get("labels", {}).get("kueue.x-k8s.io/local-queue-name", ""),
        budgeted=PROTECTED_UNTIL in annotations,
        grace=grace,
        deleted_at=seconds(metadata["deletionTimestamp"]) - grace if "deletionTimestamp" in metadata else None,
        stop_at=annotations.get(STOP_AT),
    )
