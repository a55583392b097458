"""What must be taken off a Workload before the gate goes."""

from collections.abc import Callable
from copy import deepcopy

from fairtime.commands.uninstall.steps import Patch, Step
from fairtime.kube.kinds import WORKLOAD, Object
from fairtime.kueue import names
from fairtime.kueue.observe.workloads import Workload
from fairtime.kueue.reconcile import LOW, TOP
from fairtime.kueue.state import ANNOTATION

OwnPriority = Callable[[Object | None], int]
"""From a Workload's `priorityClassRef`."""


def job_step(obj: Object, workload: Workload, own_priority: OwnPriority) -> Step | None:
    """A job that holds quota and is not leaving runs or is about to, and keeps the priority that protects it."""
    if not workload.reserved:
        found = _free(obj, workload, own_priority)
    elif workload.leaving:
        found = _lower(obj, workload, own_priority)
    else:
        found = _reprieve(workload)
    if not found:
        return None
    patches = (_merged([patch for patch in found.values() if patch.subresource == part]) for part in ("", "status"))
    return Step(workload.job_name, tuple(found), WORKLOAD, workload.key, workload.version, (*filter(None, patches),))


def must_leave_first(workload: Workload) -> bool:
    """Kueue refuses to change the pods of a job that holds quota, and a hold must outlast the quota."""
    return workload.leaving and bool(workload.pin or workload.state.deactivated or workload.state.turn)


def _reprieve(workload: Workload) -> dict[str, Patch]:
    if not (workload.state.stop or workload.state.stop_at):
        return {}
    state = workload.state.but(stop=None, stop_at=None).write()
    return {"call off its stop": Patch({"metadata": {"annotations": {ANNOTATION: state}}, "spec": {"priority": TOP}})}


def _lower(obj: Object, workload: Workload, own_priority: OwnPriority) -> dict[str, Patch]:
    if workload.priority not in (TOP, LOW) or not _marked(obj):
        return {}
    own = own_priority(obj["spec"].get("priorityClassRef"))
    return {} if own == workload.priority else {f"set its priority back to {own}": Patch({"spec": {"priority": own}})}


def _free(obj: Object, workload: Workload, own_priority: OwnPriority) -> dict[str, Patch]:
    found, turn = _lower(obj, workload, own_priority), workload.state.turn
    if workload.pin:
        found["unpin it"] = Patch({"spec": {"podSets": _unpinned(obj, workload)}})
    if workload.state.deactivated:
        found["release its hold"] = Patch({"spec": {"active": True}})
    elif workload.active and workload.interrupted and turn and not turn.resumable:
        found["keep it stopped, as it is not resumable"] = Patch({"spec": {"active": False}})
    if _marked(obj):
        found["clear its state"] = Patch({"metadata": {"annotations": {ANNOTATION: None}}})
    if workload.verdict or (workload.check and workload.check.state != "Pending"):
        status = obj["status"]
        rest = {
            "admissionChecks": [each for each in status.get("admissionChecks", ()) if each["name"] != names.GATE],
            "conditions": [each for each in status.get("conditions", ()) if each["type"] != names.CONDITION],
        }
        found["free it at the gate"] = Patch({"status": rest}, "status")
    return found


def _marked(obj: Object) -> bool:
    return ANNOTATION in obj["metadata"].get("annotations", {})


def _unpinned(obj: Object, workload: Workload) -> list[Object]:
    pod_sets: list[Object] = deepcopy(obj["spec"]["podSets"])
    for raw, pod_set in zip(pod_sets, workload.pod_sets, strict=True):
        del raw["template"]["spec"]["affinity"]
        if pod_set.affinity:
            raw["template"]["spec"]["affinity"] = pod_set.affinity
    return pod_sets


def _merged(patches: list[Patch]) -> Patch | None:
    """One write, so that a mark never goes without what it stood for."""
    change: Object = {}
    for patch in patches:
        for part, fields in patch.change.items():
            change[part] = change.get(part, {}) | fields
    return Patch(change, patches[0].subresource) if patches else None
