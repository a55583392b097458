"""Jobs that the controller has not reported on: as Kueue would queue them, and as the controller would then read them.

`workloads_for` does what Kueue's integrations do, for the kinds that it knows. `read_beside` gives Workloads, made up
or real, to the controller's own reader, on the hosts of a `published` snapshot. What that reader would learn from
volumes and from other pods is not known to a researcher, and is left out.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fairtime.kube.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, Key, Object
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import ClusterSnapshot, Configured
from fairtime.kueue.observe.fields import Ref
from fairtime.kueue.observe.jobs import Rehearsal, WorkloadInfo, WorkloadReader
from fairtime.kueue.observe.nodes import Node, Pools, Taint
from fairtime.kueue.observe.owners import KnownOwners
from fairtime.kueue.observe.placement import Placer
from fairtime.kueue.observe.workloads import Workload
from fairtime.kueue.published import Published
from fairtime.model.health import HostRecord
from fairtime.model.snapshot import Host
from fairtime.model.wording import format_time

GROUP_LABEL = f"{names.KUEUE}pod-group-name"
MOST_REPLICAS = 500
"""Of a kind whose replicas are queued one by one. Any more would stand behind these."""
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
"""What reading an object raises, if the API server has not vouched for all of it."""


class UnsizedError(Exception):
    """Its message says why the job's pods cannot be told from its manifest."""


class _Part(NamedTuple):
    name: str
    pods: int
    template: Object


def queue_label(obj: Object) -> str | None:
    """A CronJob's own labels do not reach its Jobs, and Kueue takes a replica's from its pod."""
    spec = obj.get("spec") or {}
    holders = {"CronJob": [spec.get("jobTemplate")], "Deployment": [obj, spec.get("template")]}.get(obj["kind"], [obj])
    return next(filter(None, (_metadata(each, "labels").get(names.QUEUE_LABEL) for each in holders)), None)


def is_job(obj: Object) -> bool:
    return obj["kind"] in _PARTS or bool(_replica_specs(obj.get("spec") or {}) or queue_label(obj))


def workloads_for(objects: Sequence[Object], now: float) -> list[Object]:
    """Those of one object, or of the pods of one plain group. Each object needs a name, a namespace and a uid."""
    first, spec = objects[0], objects[0].get("spec") or {}
    if not (parts_of := _PARTS.get(first["kind"], _kubeflow_job if _replica_specs(spec) else None)):
        raise UnsizedError(f"fairtime does not know how Kueue counts the pods of a {first['kind']}")
    parts = [_Part("main", 1, pod) for pod in objects] if first["kind"] == "Pod" else list(parts_of(spec))
    apart = first["kind"] in ("Deployment", "LeaderWorkerSet")
    own, group = first["metadata"], _metadata(first, "labels").get(GROUP_LABEL)
    owner = {"apiVersion": first["apiVersion"], "kind": first["kind"], "name": own["name"], "uid": own["uid"]}
    passed_on = {key: value for key, value in _metadata(first, "annotations").items() if key.startswith(names.KUEUE)}
    metadata = {
        "namespace": own["namespace"],
        "annotations": passed_on | ({f"{names.KUEUE}is-group-workload": "true"} if group else {}),
        "ownerReferences": [owner],
        "creationTimestamp": own.get("creationTimestamp") or format_time(now),
        "resourceVersion": "",
        "generation": 1,
    }
    queued: Object = {"queueName": queue_label(first) or "", "podSets": _pod_sets(parts)}
    if priority := _metadata(first, "labels").get(f"{names.KUEUE}priority-class"):
        queued["priorityClassRef"] = {"kind": "WorkloadPriorityClass", "name": priority}
    copies = min(_count(spec, "replicas"), MOST_REPLICAS) if apart else 1
    uids = [f"{own['uid']}-{number:03}" for number in range(copies)]
    return [{"metadata": metadata | {"name": group or uid, "uid": uid}, "spec": queued} for uid in uids]


def _pod_sets(parts: Iterable[_Part]) -> list[Object]:
    """Parts that are alike, as the pods of a group are, make one."""
    found: list[Object] = []
    for name, pods, template in parts:
        request = _topology_request(_metadata(template, "annotations"))
        if found and (found[-1]["name"], found[-1]["template"]["spec"]) == (name, template["spec"]):
            found[-1]["count"] += pods
        else:
            found.append({"name": name, "count": pods, "template": template, "topologyRequest": request})
    return found


def _topology_request(annotations: Mapping[str, str]) -> Object:
    fields: dict[str, tuple[str, Callable[[str], object]]] = {
        "required-topology": ("required", str),
        "preferred-topology": ("preferred", str),
        "unconstrained-topology": ("unconstrained", json.loads),
        "slice-required-topology": ("podSetSliceRequiredTopology", str),
        "slice-size": ("podSetSliceSize", int),
        "slice-required-topology-constraints": ("podsetSliceRequiredTopologyConstraints", json.loads),
        "group-name": ("podSetGroupName", str),
    }
    stated = ((key, read, annotations.get(f"{names.KUEUE}podset-{name}")) for name, (key, read) in fields.items())
    return {key: read(text) for key, read, text in stated if text is not None}


def _job(spec: Object, name: str = "main", copies: int = 1) -> Iterator[_Part]:
    at_once = _count(spec, "parallelism")
    yield _Part(name, copies * min(at_once, _count(spec, "completions", at_once)), spec["template"])


def _job_set(spec: Object) -> Iterator[_Part]:
    for each in spec["replicatedJobs"]:
        yield from _job(each["template"]["spec"], each["name"], _count(each, "replicas"))


def _leader_worker_set(spec: Object) -> Iterator[_Part]:
    group = spec["leaderWorkerTemplate"]
    if leader := group.get("leaderTemplate"):
        yield _Part("leader", 1, leader)
    yield _Part("worker", _count(group, "size") - bool(leader), group["workerTemplate"])


def _ray_cluster(spec: Object | None) -> Iterator[_Part]:
    if not spec:
        raise UnsizedError("it runs on a Ray cluster that it does not describe")
    yield _Part("head", 1, spec["headGroupSpec"]["template"])
    for each in spec.get("workerGroupSpecs") or ():
        yield _Part(each["groupName"], _count(each, "replicas") * _count(each, "numOfHosts"), each["template"])


def _train_job(spec: Object) -> Iterator[_Part]:
    trainer = spec.get("trainer") or {}
    if not (trainer.get("numNodes") and trainer.get("resourcesPerNode")):
        raise UnsizedError("its runtime decides its size, unless spec.trainer has numNodes and resourcesPerNode")
    pod = {"containers": [{"resources": trainer["resourcesPerNode"]}]}
    yield _Part("node", _count(trainer, "numNodes"), {"spec": pod})


def _kubeflow_job(spec: Object) -> Iterator[_Part]:
    for role, each in _replica_specs(spec).items():
        yield _Part(role.lower(), _count(each, "replicas"), each["template"])


_PARTS: dict[str, Callable[[Object], Iterable[_Part]]] = {
    "Job": _job,
    "CronJob": lambda spec: _job(spec["jobTemplate"]["spec"]),
    "Pod": lambda spec: [_Part("main", 1, {"spec": spec})],
    "Deployment": lambda spec: [_Part("main", 1, spec["template"])],
    "StatefulSet": lambda spec: [_Part("main", _count(spec, "replicas"), spec["template"])],
    "JobSet": _job_set,
    "LeaderWorkerSet": _leader_worker_set,
    "RayCluster": _ray_cluster,
    "RayJob": lambda spec: _ray_cluster(spec.get("rayClusterSpec")),
    "RayService": lambda spec: _ray_cluster(spec.get("rayClusterConfig")),
    "TrainJob": _train_job,
}


def _replica_specs(spec: Object) -> Object:
    """Such as a PyTorchJob's `pytorchReplicaSpecs`."""
    return next((value for key, value in spec.items() if key.endswith("ReplicaSpecs")), {})


def _count(holder: Object, field: str, default: int = 1) -> int:
    if not isinstance(count := default if holder.get(field) is None else holder[field], int) or count < 0:
        raise ValueError(f"{field} is not a whole number")
    return count


def _metadata(obj: Object | None, part: str) -> Mapping[str, str]:
    return ((obj or {}).get("metadata") or {}).get(part) or {}


def read_beside(
    published: Published,
    workloads: Iterable[Workload],
    queues: Mapping[Key, Configured],
    find: Callable[[str, Ref], Object | None],
    limits: Callable[[str], Sequence[Object]],
    now: float,
) -> dict[str, WorkloadInfo]:
    """By uid, for each of the Workloads. One that is in none of fairtime's queues has no pool.

    `queues` are LocalQueues, `find` gives the Workloads' owners, and `limits` the entries of a namespace's LimitRanges.
    """
    tree, grounds = published.tree, published.pools.values()
    nodes = [_node(host, each.taints.get(host.name, ())) for each in grounds for host in each.hosts if not host.lost]
    ours = {Key("", each.spec["clusterQueue"]): each for each in queues.values() if each.ours}
    by_key = {each.key: each for each in workloads}
    cluster = ClusterSnapshot([], None, frozenset(), nodes, [], by_key, {LOCAL_QUEUE: queues, CLUSTER_QUEUE: ours})
    pools, owners = Pools(tree, nodes), KnownOwners(find)
    placer, at_once = Placer(cluster, pools, limits), _AsItIs(cluster, tree, pools)
    infos = WorkloadReader(cluster, tree, pools, placer, owners, now, 0, at_once).read(by_key.values(), {})
    return {
        each.uid: _with_others_outside(_with_priority(infos[each.uid], published.priorities))
        if each.uid in infos
        else WorkloadInfo(each, owners.lineage(each.key.namespace, each.owner) or ())
        for each in by_key.values()
    }


class _AsItIs(Rehearsal):
    """It takes over no queue. As in any rehearsal, a job need not wait for Kueue's first look."""

    def queue_of(self, workload: Workload) -> None:
        return None


def _node(host: Host, taints: Iterable[Taint]) -> Node:
    labels, stated = {**host.labels, names.HOSTNAME: host.name}, tuple(each._asdict() for each in taints)
    ready = {"Ready": str(host.usable)}
    return Node(host.node or host.name, "", "", labels, (), ready, {}, False, stated, HostRecord(), False)


def _with_priority(info: WorkloadInfo, classes: Mapping[str, int]) -> WorkloadInfo:
    stated = any(name == "priority" for layer in info.layers for terms in layer for name, _ in terms)
    if stated or not (info.job and info.workload.priority_class):
        return info
    return replace(info, job=replace(info.job, priority=classes.get(info.workload.priority_class, 0)))


def _with_others_outside(info: WorkloadInfo) -> WorkloadInfo:
    """Hosts outside the pools are not published. Pods with no GPU that the pool cannot take are taken to find one."""
    if not (info.job and info.job.gpus) or info.job.placements:
        return info
    pod_sets = (each if each.gpus or each.hosts != frozenset() else each._replace(pods=0) for each in info.job.pod_sets)
    return replace(info, job=replace(info.job, pod_sets=tuple(pod_sets)))
