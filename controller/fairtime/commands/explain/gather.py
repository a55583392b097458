"""Gathers all that is on record about a job.

People may name any link of the owner chain, such as a CronJob, its Job or a pod. So the chain is followed both ways, to
the Workloads that queue it and to their pods. The controller's Lease tells whether its recorded reasons are current,
and its snapshot gives places, estimates and coming stops.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from fairtime.commands.explain.facts import JobFacts, PodRecord, Remark, WorkloadRecord, lacks_hosts, read_queues
from fairtime.commands.explain.lookup import (
    STATEFUL_SET,
    JobName,
    events_about_uid,
    failed_create,
    failed_scale_up,
    find_subject,
    latest_event,
    owner_uids,
    told_by_autoscaler,
    told_by_controller,
    uid,
)
from fairtime.commands.explain.stops import coming_stops
from fairtime.commands.line import JOB, Line, LineReader
from fairtime.kube.caller import Caller
from fairtime.kube.kinds import BUDGET_TREE, POD, WORKLOAD, Key, Kind, Object
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import TreeObject, reported_on
from fairtime.kueue.observe.fields import Ref, conditions, owner
from fairtime.kueue.observe.workloads import details_of
from fairtime.kueue.state import ANNOTATION, Condition, State, StopRecord
from fairtime.kueue.submissions import queue_label
from fairtime.model.reasons import Details

_MOST_PODS_ASKED_ABOUT = 10
"""Events take a request for each pod, and the pods of one job mostly fare alike."""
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
_POD_GROUP = "PodGroup"
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")
_ENDS = {"Complete": "Complete", "Completed": "Complete", "Succeeded": "Succeeded", "Failed": "Failed"}
"""What each kind calls its end, and the code for it."""


def gather(caller: Caller, namespace: str, asked: JobName, controller_namespace: str) -> JobFacts:
    everyones = caller.listing(WORKLOAD, namespace)
    subject = find_subject(caller, namespace, asked, everyones or ())
    pods = caller.listing(POD, namespace)
    workloads = _current(workloads_of(caller, subject, everyones, pods or ())) if everyones else []
    reader = _Reader(caller, namespace, pods)
    found = tuple(map(reader.workload, workloads))
    queued = (owner(workloads[-1]) if workloads else None) or ref_to(subject)
    told, uids = reader.events_about(queued.uid), descendants_of(caller, namespace, queued, pods or ())
    if everyones is None and (parent := owner(subject)):
        told, uids = [*told, *reader.events_about(parent.uid)], {*uids, parent.uid}
    tree, lines = _followed_tree(caller), LineReader(caller, controller_namespace)
    line = lines.read(namespace) if not all(each.finished for each in found) else None
    found = tuple(_foreseen(record, obj, line) for record, obj in zip(found, workloads, strict=True))
    facts = JobFacts(
        now=line.now if line else time.time(),
        kind=kind_of(subject),
        namespace=namespace,
        name=asked.name,
        queue=queue_label(subject),
        dormant=dormancy(subject),
        workloads=None if everyones is None else found,
        queues=read_queues(lines.local_queues(namespace)),
        last_event=told_by_controller(told),
        failed_create=failed_create(caller, namespace, uids),
        failed_scale_up=failed_scale_up(caller) if any(map(_wants_a_new_host, found)) else None,
        outage=lines.outage,
        tree=tree.draft.tree if tree else None,
        summary=tree.summary if tree else None,
    )
    return replace(facts, gaps=tuple(caller.gaps))


class _Reader:
    def __init__(self, caller: Caller, namespace: str, pods: Sequence[Object] | None) -> None:
        self._pods = None if pods is None else list(filter(is_live, pods))
        self._asks = _MOST_PODS_ASKED_ABOUT
        self.events_about = cache(partial(events_about_uid, caller, namespace))

    def workload(self, obj: Object) -> WorkloadRecord:
        pods = None if self._pods is None else tuple(map(self._pod, pods_of(obj, self._pods)))
        return workload_record(obj, pods)

    def _pod(self, pod: Object) -> PodRecord:
        if pod["status"].get("phase") != "Pending" or pod["spec"].get("schedulingGates") or not self._asks:
            return pod_record(pod, ())
        self._asks -= 1
        return pod_record(pod, self.events_about(uid(pod)))


def _current(workloads: Sequence[Object]) -> list[Object]:
    """Those that have not finished, oldest first, or else the last one."""
    by_age = sorted(workloads, key=lambda obj: (obj["metadata"]["creationTimestamp"], Key.of(obj)))
    return [obj for obj in by_age if not ((end := conditions(obj).get("Finished")) and end.true)] or by_age[-1:]


def _wants_a_new_host(workload: WorkloadRecord) -> bool:
    unheard = any(pod.unschedulable and not pod.autoscaler for pod in workload.pods or ())
    return unheard or bool(workload.verdict and not workload.finished and lacks_hosts(workload.verdict))


def _foreseen(record: WorkloadRecord, workload: Object, line: Line | None) -> WorkloadRecord:
    if not (line and (entry := line.published.entries.get(uid(workload)))):
        return record
    forecast = line.forecast(entry.pool) if entry.running else None
    stops = coming_stops(forecast, entry.job) if forecast and entry.job else ()
    return replace(record, user=entry.user, prospect=line.prospect(entry), coming_stops=stops)


def _followed_tree(caller: Caller) -> TreeObject | None:
    return reported_on(caller.listing(BUDGET_TREE) or ())


def ref_to(obj: Object) -> Ref:
    return Ref(Kind(obj["apiVersion"], obj["kind"]), Key.of(obj).name, uid(obj))


def descendants_of(caller: Caller, namespace: str, root: Ref, pods: Sequence[Object]) -> set[str]:
    """The uids of the object and of all that is made for it, down to its pods."""
    uids = {root.uid}
    for kind in (*_BETWEEN.get(root.kind.name, ()), POD):
        generation = pods if kind == POD else caller.listing(kind, namespace) or ()
        uids |= {uid(obj) for obj in generation if owner_uids(obj) & uids}
    return uids


def workloads_of(caller: Caller, subject: Object, workloads: Sequence[Object], pods: Sequence[Object]) -> list[Object]:
    """Its own and its descendants', or else those of its nearest ancestor that has any."""
    if subject["kind"] == "Workload":
        return [subject]
    namespace = Key.of(subject).namespace
    uids = descendants_of(caller, namespace, ref_to(subject), pods)
    if own := [workload for workload in workloads if owner_uids(workload) & uids]:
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


def workload_record(obj: Object, pods: tuple[PodRecord, ...] | None) -> WorkloadRecord:
    kind, name, parent, found = kind_of(obj), Key.of(obj).name, owner(obj), conditions(obj)
    state = State.read(obj["metadata"].get("annotations", {}).get(ANNOTATION))
    true = {kind: condition for kind, condition in found.items() if condition.true}
    admitted = None if "Evicted" in true else true.get("Admitted")
    return WorkloadRecord(
        name=name,
        owner=f"{parent.kind.name} {parent.name}" if parent and kind != _POD_GROUP else f"{kind} {name}",
        queue=obj["spec"].get("queueName", ""),
        active=obj["spec"].get("active", True) or state.deactivated,
        verdict=_remark(found.get(names.CONDITION), details_of(found)),
        kueue_says=_remark(true.get("Evicted") if "QuotaReserved" in true else found.get("QuotaReserved")),
        started_at=admitted.since if admitted else None,
        window=state.turn.window if state.turn else None,
        reserved_for=state.reservation.at if state.reservation else None,
        stop_at=state.stop_at,
        stopping=_stop(state.stop),
        last_stop=_stop(state.last_stop),
        finished=_remark(true.get("Finished")),
        pods=pods,
        extension=state.extension,
    )


def kind_of(obj: Object) -> str:
    """A plain group of pods has no object of its own, but its Workload has its name."""
    parent, annotations = owner(obj), obj["metadata"].get("annotations", {})
    plain_group = annotations.get("kueue.x-k8s.io/is-group-workload") and parent and parent.kind == POD
    return _POD_GROUP if plain_group else str(obj.get("kind", WORKLOAD.name))


def is_live(pod: Object) -> bool:
    return "deletionTimestamp" not in pod["metadata"] and pod["status"].get("phase") not in ("Succeeded", "Failed")


def pod_record(pod: Object, its_events: Sequence[Object]) -> PodRecord:
    status, scheduled = pod["status"], conditions(pod).get("PodScheduled")
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    waits = [(each, each["state"]["waiting"]) for each in containers if "waiting" in each.get("state", {})]
    faults = [
        Remark(wait["reason"], wait.get("message") or f"container {each['name']}, image {each['image']}")
        for each, wait in waits
        if wait.get("reason") not in (None, *_ON_ITS_WAY)
    ]
    setup = latest_event(its_events, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
    return PodRecord(
        name=Key.of(pod).name,
        running=status.get("phase") == "Running" and not faults,
        unschedulable=scheduled.message if scheduled and scheduled.reason == "Unschedulable" else None,
        stuck=faults[0] if faults else setup,
        autoscaler=told_by_autoscaler(its_events),
    )


def dormancy(subject: Object) -> Remark | None:
    spec, found = subject.get("spec", {}), conditions(subject)
    for condition, outcome in _ENDS.items():
        if (end := found.get(condition)) and end.true:
            return Remark(outcome, end.message or "It has ended.", end.since)
    status = subject.get("status", {})
    if (phase := status.get("phase") or status.get("jobDeploymentStatus")) in _ENDS.values():
        return Remark(phase, "It has ended.")
    if subject["kind"] == "CronJob":
        plan = "It is suspended." if spec.get("suspend") else f"Its schedule is {spec['schedule']}."
        return Remark("NoJob", f"None of its Jobs is queued. {plan}")
    return Remark("NoReplicas", "It is scaled to 0 replicas.") if spec.get("replicas") == 0 else None


def _remark(condition: Condition | None, details: Details | None = None) -> Remark | None:
    return Remark(condition.reason, condition.message, condition.since, details) if condition else None


def _stop(mark: StopRecord | None) -> Remark | None:
    return Remark(mark.code, mark.message, mark.at) if mark else None
