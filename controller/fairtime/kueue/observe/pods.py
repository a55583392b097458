"""Pods that occupy a node, and those of Kueue's that wait for one.

Workloads say what should run, and pods what does: they outlive a stop, and other people's take room too. A pod that
could not be made at all leaves only an Event, which is read here as well.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fairtime.kube.informer import Filter
from fairtime.kube.kinds import Key, Object
from fairtime.kueue.names import HOSTNAME, KUEUE, PLACEHOLDER, PROTECTED_UNTIL, STOP_AT
from fairtime.kueue.observe.affinity import Affinity, read_affinity
from fairtime.kueue.observe.fields import conditions, host_ports, pod_requests, seconds
from fairtime.kueue.observe.volumes import claims_of, ephemeral_of

UNFINISHED = Filter(fields="status.phase!=Succeeded,status.phase!=Failed")
ON_A_NODE = Filter(fields=f"spec.nodeName!=,{UNFINISHED.fields}").query
WARNINGS = Filter(fields="type=Warning,reason!=Pending,reason!=FailedScheduling")
"""Each operator has its own word for a refused pod, so only the commonest other warnings can be left out."""

_UNSCHEDULABLE = ("Unschedulable", "SchedulerError")
_NO_AFFINITY = Affinity("", {})
_REFUSED = re.compile(r"Failed(To)?Create(?!PodSandBox|PodContainer)")


@dataclass(frozen=True, slots=True)
class Pod:
    key: Key
    node: str
    """Empty until it is scheduled."""
    requests: Mapping[str, int]
    running: bool
    workload: Key | None
    """Set from its job's admission on."""
    local_queue: str
    """Kueue labels a pod with its ClusterQueue too, but not if that has a dot in its name, as ours do."""
    grace: float
    deleted_at: float | None
    """When it was told to stop."""
    stop_at: str | None = None
    protected_until: str | None = None
    created_at: float = 0.0
    pod_set: str = ""
    group: str = ""
    """The name of its Workload, if it is one of a group of pods."""
    rank: int = 0
    affinity: Affinity = _NO_AFFINITY
    claims: tuple[str, ...] = ()
    own_until: str | None = None
    """For a pod of a plain group that has not been told to end: the end of its window, until which it is left alone."""
    host: str = ""
    """Where Kueue has sent it."""
    gates: tuple[str, ...] = ()
    unschedulable: str | None = None
    """The scheduler's words."""
    ready: bool = False
    placeholder: str = ""
    """The pool for which it asks for a host, if it is in the controller's namespace. Anyone can set the label."""
    uid: str = ""

    @property
    def budgeted(self) -> bool:
        return self.protected_until is not None


def read_relevant_pod(obj: Object) -> Pod | None:
    """None for one that is on no node and is neither Kueue's nor a placeholder."""
    pod = read_pod(obj)
    queued = pod.workload or any(gate.startswith(KUEUE) for gate in pod.gates)
    return pod if pod.node or queued or pod.placeholder else None


def read_pod(obj: Object) -> Pod:
    metadata, spec, key = obj["metadata"], obj["spec"], Key.of(obj)
    annotations, labels = metadata.get("annotations", {}), metadata.get("labels", {})
    marks, affinity = annotations | labels, read_affinity(key.namespace, obj)
    workload, rank = annotations.get(f"{KUEUE}workload"), marks.get(f"{KUEUE}pod-group-pod-index", "")
    loose = f"{KUEUE}pod-group-name" in marks and not any(
        each.get("controller") for each in metadata.get("ownerReferences", ())
    )
    grace = metadata.get("deletionGracePeriodSeconds", 0)
    found = conditions(obj)
    scheduled = None if "nodeName" in spec else found.get("PodScheduled")
    return Pod(
        key=key,
        node=spec.get("nodeName", ""),
        requests=pod_requests(spec) + host_ports(spec) + affinity.sole_uses,
        running=obj.get("status", {}).get("phase") == "Running",
        workload=Key(key.namespace, workload) if workload else None,
        local_queue=labels.get(f"{KUEUE}local-queue-name", ""),
        grace=grace,
        deleted_at=seconds(metadata["deletionTimestamp"]) - grace if "deletionTimestamp" in metadata else None,
        stop_at=annotations.get(STOP_AT),
        protected_until=annotations.get(PROTECTED_UNTIL),
        created_at=seconds(metadata["creationTimestamp"]),
        pod_set=marks.get(f"{KUEUE}podset") or marks.get(f"{KUEUE}role-hash") or "",
        group=marks.get(f"{KUEUE}pod-group-name", ""),
        rank=int(rank) if rank.isdecimal() else 0,
        affinity=affinity,
        claims=() if "nodeName" in spec else (*claims_of(spec), *(f"{key.name}-{each}" for each in ephemeral_of(spec))),
        own_until=annotations.get(PROTECTED_UNTIL, "") if loose and spec.get("activeDeadlineSeconds") != 1 else None,
        host=spec.get("nodeSelector", {}).get(HOSTNAME, ""),
        gates=tuple(gate["name"] for gate in spec.get("schedulingGates", ())),
        unschedulable=scheduled.message if scheduled and scheduled.reason in _UNSCHEDULABLE else None,
        ready="Ready" in found and found["Ready"].true,
        placeholder=labels.get(PLACEHOLDER, ""),
        uid=metadata["uid"],
    )


class RefusedPod(NamedTuple):
    """A controller could not create a pod. Only an Event says so."""

    owner_kind: str
    owner: str
    owner_uid: str
    first: float
    last: float
    message: str


def read_refused_pod(event: Object) -> RefusedPod | None:
    if not _REFUSED.match(event.get("reason", "")):
        return None
    about = event["involvedObject"]
    return RefusedPod(
        about.get("kind", ""),
        about.get("name", ""),
        about.get("uid", ""),
        _first_seen(event),
        last_seen(event),
        event.get("message", ""),
    )


def last_seen(event: Object) -> float:
    repeated = (event.get("series") or {}).get("lastObservedTime") or event.get("lastTimestamp")
    return seconds(repeated) if repeated else _first_seen(event)


def _first_seen(event: Object) -> float:
    return seconds(event.get("firstTimestamp") or event.get("eventTime") or event["metadata"]["creationTimestamp"])
