"""From the object that someone names to the Workloads that queue it, and to their pods."""

from collections.abc import Sequence

from fairtime.commands.explain.caller import Caller
from fairtime.commands.explain.search import JOB, STATEFUL_SET
from fairtime.kube.kinds import POD, Key, Kind, Object
from fairtime.kueue.observe.fields import Ref, owner

_WORKLOAD_NAME = "kueue.x-k8s.io/workload"
_MOST_ANCESTORS = 4
_BETWEEN: dict[str, tuple[Kind, ...]] = {
    "CronJob": (JOB,),
    "Deployment": (Kind("apps/v1", "ReplicaSet"),),
    "JobSet": (JOB,),
    "LeaderWorkerSet": (STATEFUL_SET, POD, STATEFUL_SET),
    "RayJob": (Kind("ray.io/v1", "RayCluster"), JOB),
    "TrainJob": (Kind("jobset.x-k8s.io/v1alpha2", "JobSet"), JOB),
}
"""The kinds that stand between an object and its pods, from the top down."""


def uid(obj: Object) -> str:
    return str(obj["metadata"]["uid"])


def owner_uids(obj: Object) -> set[str]:
    return {ref["uid"] for ref in obj["metadata"].get("ownerReferences") or ()}


def ref_to(obj: Object) -> Ref:
    return Ref(Kind(obj["apiVersion"], obj["kind"]), Key.of(obj).name, uid(obj))


def family_of(caller: Caller, namespace: str, root: Ref, pods: Sequence[Object]) -> set[str]:
    """The uids of the object and of all that is made for it, down to its pods."""
    family = {root.uid}
    for kind in (*_BETWEEN.get(root.kind.name, ()), POD):
        generation = pods if kind == POD else caller.listing(kind, namespace) or ()
        family |= {uid(obj) for obj in generation if owner_uids(obj) & family}
    return family


def workloads_of(caller: Caller, subject: Object, workloads: Sequence[Object], pods: Sequence[Object]) -> list[Object]:
    """Its own and its descendants', or else those of its nearest ancestor that has any."""
    if subject["kind"] == "Workload":
        return [subject]
    namespace = Key.of(subject).namespace
    family = family_of(caller, namespace, ref_to(subject), pods)
    if own := [workload for workload in workloads if owner_uids(workload) & family]:
        return own
    obj = subject
    with caller.optional(f"the owners of {subject['kind']} {Key.of(subject).name}"):
        for _ in range(_MOST_ANCESTORS):
            if not (parent := owner(obj)):
                break
            if inherited := [workload for workload in workloads if parent.uid in owner_uids(workload)]:
                return inherited
            obj = caller.get(parent.kind, Key(namespace, parent.name))
    return []


def pods_of(workload: Object, pods: Sequence[Object]) -> list[Object]:
    name, owners = Key.of(workload).name, owner_uids(workload)
    return [
        pod
        for pod in pods
        if pod["metadata"].get("annotations", {}).get(_WORKLOAD_NAME) == name or owners & {uid(pod), *owner_uids(pod)}
    ]
