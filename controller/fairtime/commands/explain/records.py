"""Workloads, pods and jobs, cut down to what an explanation quotes."""

from collections.abc import Sequence

from fairtime.commands.explain import events
from fairtime.kube.kinds import POD, WORKLOAD, Key, Object
from fairtime.kueue import names
from fairtime.kueue.observe.fields import conditions, owner
from fairtime.kueue.observe.workloads import details_of
from fairtime.kueue.state import ANNOTATION, Condition, State, StopRecord
from fairtime.model.dossier import PodRecord, Remark, WorkloadRecord
from fairtime.model.reasons import Details

_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_POD_GROUP = "PodGroup"
_ON_ITS_WAY = ("ContainerCreating", "PodInitializing")
_ENDS = {"Complete": "Complete", "Completed": "Complete", "Succeeded": "Succeeded", "Failed": "Failed"}
"""What each kind calls its end, and the code for it."""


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
    setup = events.with_reason(its_events, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox")
    return PodRecord(
        name=Key.of(pod).name,
        running=status.get("phase") == "Running" and not faults,
        unschedulable=scheduled.message if scheduled and scheduled.reason == "Unschedulable" else None,
        stuck=faults[0] if faults else setup,
        autoscaler=events.by_autoscaler(its_events),
    )


def queue_label(subject: Object) -> str | None:
    spec = subject.get("spec", {})
    holders = (subject, spec.get("jobTemplate", {}))
    return next(filter(None, (each.get("metadata", {}).get("labels", {}).get(_QUEUE_LABEL) for each in holders)), None)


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
