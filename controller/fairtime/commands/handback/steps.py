"""What a hand-back must change on each Workload, Node, pod and queue, and what the end of a bypass changes back.

A step is decided apart from taking it, so that a dry run can show it. It follows from the object as it is now, so a
command that was cut short can be run again.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

from fairtime.kube.api import Api
from fairtime.kube.kinds import CLUSTER_QUEUE, COHORT, FLAVOR, NODE, POD, WORKLOAD, Key, Kind, Object
from fairtime.kueue import names
from fairtime.kueue.autoscaling import letting_go
from fairtime.kueue.desired import Objects, own_quotas
from fairtime.kueue.lifecycle import LOW, TOP, Decision, transition
from fairtime.kueue.observe.cluster import ClusterSnapshot, Configured
from fairtime.kueue.observe.fields import conditions
from fairtime.kueue.observe.nodes import read_node
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.workloads import Workload, read_workload
from fairtime.kueue.state import ANNOTATION, State
from fairtime.kueue.sync import satisfies, without_nulls
from fairtime.model.tree import Tree

_OWN_CONDITIONS = (names.CONDITION, names.DETAILS)
_NO_PREEMPTION = {"reclaimWithinCohort": "Never", "withinClusterQueue": "Never"}
"""Kueue knows no windows. In a bypass it keeps them all by stopping nobody."""

OwnPriority = Callable[[Object | None], int]
"""From a Workload's `priorityClassRef`."""


class Patch(NamedTuple):
    change: Object
    subresource: str = ""


@dataclass(frozen=True)
class Step:
    """A change to one object."""

    subject: str
    """What people call the object."""
    actions: tuple[str, ...]
    kind: Kind
    key: Key
    version: str
    """Empty if the step is right whatever else has changed."""
    patches: tuple[Patch, ...]

    def take(self, api: Api) -> None:
        """Fails with a conflict if the object has changed since the step was decided."""
        version = self.version
        for change, subresource in self.patches:
            metadata = change.get("metadata", {}) | ({"resourceVersion": version} if version else {})
            written = api.patch(self.kind, self.key, change | {"metadata": metadata}, subresource)
            version = written["metadata"]["resourceVersion"]


def job_step(obj: Object, workload: Workload, own_priority: OwnPriority, for_good: bool) -> Step | None:
    """A job that holds quota and is not leaving runs or is about to, and keeps the priority that protects it."""
    if not workload.reserved:
        found = _free(obj, workload, own_priority, for_good)
    elif workload.leaving:
        found = _lower(obj, workload, own_priority)
    else:
        found = _reprieve(workload)
    if not found:
        return None
    patches = (_merged([patch for patch in found.values() if patch.subresource == part]) for part in ("", "status"))
    return Step(workload.job_name, tuple(found), WORKLOAD, workload.key, workload.version, (*filter(None, patches),))


def protection_steps(cluster: ClusterSnapshot, workloads: Iterable[Workload]) -> Iterator[Step]:
    """For the jobs that Kueue started by itself. At a lower priority, it would stop them in place of a named victim."""
    for each in workloads:
        if each.running and each.priority != TOP and cluster.is_ours(each.cluster_queue or ""):
            patch = _state_patch(each.state, priority=TOP)
            yield Step(each.job_name, ("protect it",), WORKLOAD, each.key, each.version, (patch,))


def admitted_seconds(obj: Object) -> int:
    """Kueue's sum of a Workload's runs that have ended."""
    return int(obj.get("status", {}).get("accumulatedPastExecutionTimeSeconds", 0))


def runtime_steps(cluster: ClusterSnapshot, objects: Iterable[Object], until: float) -> Iterator[Step]:
    """Notes the runs that had ended by `until`, and so are charged for. Each would else pass for part of the next."""
    for obj in filter(admitted_seconds, objects):
        each, admitted = read_workload(obj), conditions(obj).get("Admitted")
        if not (each and admitted and cluster.route(each)[1]) or each.state.turn:
            continue
        if admitted_seconds(obj) > each.state.ran and (admitted.true or admitted.since < until):
            patch = _state_patch(each.state.but(ran=float(admitted_seconds(obj))))
            yield Step(each.job_name, ("note how long it has run",), WORKLOAD, each.key, each.version, (patch,))


def must_leave_first(workload: Workload) -> bool:
    """Kueue refuses to change the pods of a job that holds quota, and a hold must outlast the quota."""
    return workload.leaving and bool(workload.pin or workload.state.deactivated or workload.state.turn)


def _reprieve(workload: Workload) -> dict[str, Patch]:
    if not (workload.state.stop or workload.state.stop_at):
        return {}
    return {"call off its stop": _state_patch(workload.state.but(stop=None, stop_at=None), priority=TOP)}


def _lower(obj: Object, workload: Workload, own_priority: OwnPriority) -> dict[str, Patch]:
    if workload.priority not in (TOP, LOW) or not _marked(obj):
        return {}
    own = own_priority(obj["spec"].get("priorityClassRef"))
    return {} if own == workload.priority else {f"set its priority back to {own}": Patch({"spec": {"priority": own}})}


def _free(obj: Object, workload: Workload, own_priority: OwnPriority, for_good: bool) -> dict[str, Patch]:
    found, turn = _lower(obj, workload, own_priority), workload.state.turn
    if workload.pin:
        found["unpin it"] = Patch({"spec": {"podSets": _unpinned(obj, workload)}})
    if workload.state.deactivated:
        found["release its hold"] = Patch({"spec": {"active": True}})
    elif workload.active and workload.interrupted and turn and not turn.resumable:
        found["keep it stopped, as it is not resumable"] = Patch({"spec": {"active": False}})
    if for_good and _marked(obj):
        found["clear its state"] = _state_patch(None)
    elif (history := _history(workload)) != workload.state:
        found["take back its turn or reservation"] = _state_patch(history)
    if workload.verdict or (workload.check and workload.check.state != "Pending"):
        status = obj["status"]
        rest = {
            "admissionChecks": [each for each in status.get("admissionChecks", ()) if each["name"] != names.GATE],
            "conditions": [each for each in status.get("conditions", ()) if each["type"] not in _OWN_CONDITIONS],
        }
        found["free it at the gate"] = Patch({"status": rest}, "status")
    return found


def _history(workload: Workload) -> State:
    """What the controller needs when it is back: the job's stops, and its place in line."""
    state = transition(workload, Decision(), time.time()).state if workload.interrupted else workload.state
    return state.but(turn=None, stop=None, stop_at=None, reservation=None, deactivated=False)


def _state_patch(state: State | None, **spec: object) -> Patch:
    metadata = {"metadata": {"annotations": {ANNOTATION: state.write() if state else None}}}
    return Patch(metadata | ({"spec": spec} if spec else {}))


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


def host_step(obj: Object) -> Step | None:
    node = read_node(obj)
    if not (node.tainted or node.drained or names.HEALTH in obj["metadata"].get("annotations", {})):
        return None
    change: Object = {"metadata": {"annotations": {names.HEALTH: None}, "labels": {names.DRAINED: None}}}
    actions = ["clear its health record"]
    if node.tainted:
        change["spec"] = {"taints": list(node.foreign_taints)}
        actions.insert(0, f"remove the taint {names.DRAINING}")
    return Step(f"Node {node.name}", tuple(actions), NODE, Key("", node.name), node.version, (Patch(change),))


def kept_host_step(obj: Object) -> Step | None:
    """Nothing else would ever let the autoscaler remove it."""
    node = read_node(obj)
    if not (change := letting_go(node)):
        return None
    return Step(f"Node {node.name}", ("let the autoscaler remove it",), NODE, Key("", node.name), "", (Patch(change),))


def lasting_pod_step(pod: Pod) -> Step:
    patch = Patch({"metadata": {"annotations": names.LASTING}})
    return Step(f"Pod {pod.key}", ("keep the autoscaler from evicting it",), POD, pod.key, "", (patch,))


def pod_steps(pods: Iterable[Pod]) -> Iterator[Step]:
    """A job that has been given notice might otherwise exit by itself."""
    patch = Patch({"metadata": {"annotations": {names.STOP_AT: None}}})
    for pod in pods:
        if pod.stop_at and not pod.deleted_at:
            yield Step(f"Pod {pod.key}", ("withdraw its notice",), POD, pod.key, "", (patch,))


def with_guarantees(desired: Objects, tree: Tree) -> Objects:
    """Each guarantee becomes a part of its team's quota that is not lent. MIG profiles keep back equal parts."""
    objects = dict(desired)
    for pool in tree.pools:
        for team, units in tree.in_pool[pool.name].guarantees.items():
            key = CLUSTER_QUEUE, Key("", names.node(pool.name, team))
            objects[key] = objects[key]._replace(spec=deepcopy(objects[key].spec))
            entries = {each["name"]: each for each in own_quotas(objects[key].spec)}
            quotas = {name: int(entries[pool.in_kueue(name)]["nominalQuota"]) for name in pool.costs}
            for name in filter(quotas.get, quotas):
                kept = math.ceil(quotas[name] * units / pool.units_of(quotas))
                entries[pool.in_kueue(name)]["lendingLimit"] = str(max(0, quotas[name] - kept))
    return objects


def queue_steps(cluster: ClusterSnapshot, desired: Objects, for_good: bool) -> Iterator[Step]:
    """The root Cohorts come last: they give up the GPUs that the teams have been given by then."""
    for kind in (CLUSTER_QUEUE, COHORT):
        for key, found in sorted(cluster.configured[kind].items()):
            static = desired[kind, key].spec if (kind, key) in desired else {}
            flavors = {Key("", group["flavors"][0]["name"]) for group in static.get("resourceGroups") or ()}
            if not flavors <= cluster.configured[FLAVOR].keys():  # A queue with a missing flavor admits nothing.
                static = {}
            if kind == CLUSTER_QUEUE and not for_good:
                static = static | {"preemption": _NO_PREEMPTION}
            if found.ours and (step := _queue_step(kind, key, found, static)):
                yield step


def gate_steps(cluster: ClusterSnapshot) -> Iterator[Step]:
    """Jobs that run already are left running by this."""
    for key, found in cluster.configured[CLUSTER_QUEUE].items():
        if found.ours and all(check["name"] != names.GATE for check in checks_of(found)):
            spec = {"admissionChecksStrategy": {"admissionChecks": [*checks_of(found), {"name": names.GATE}]}}
            yield Step(f"ClusterQueue {key}", ("put the check back",), CLUSTER_QUEUE, key, "", (Patch({"spec": spec}),))


def checks_of(queue: Configured) -> list[Object]:
    checks: list[Object] = queue.spec.get("admissionChecksStrategy", {}).get("admissionChecks", [])
    return checks


def _describe_quota(entry: Object) -> str:
    lent = f" (it lends at most {entry['lendingLimit']})" if entry.get("lendingLimit") else ""
    return f"{entry['nominalQuota']} {entry['name']}{lent}"


def _queue_step(kind: Kind, key: Key, found: Configured, static: Object) -> Step | None:
    spec: Object = {}
    actions = []
    if (groups := static.get("resourceGroups")) and not satisfies(found.spec.get("resourceGroups"), groups):
        spec["resourceGroups"] = without_nulls(groups)
        quotas = [each for each in own_quotas(static) if each["nominalQuota"].isdecimal()]
        gpus = " and ".join(map(_describe_quota, quotas))
        actions.append(f"set its quota to {gpus or 'no GPUs'}")
    if (sharing := static.get("fairSharing")) and not satisfies(found.spec.get("fairSharing"), sharing):
        spec["fairSharing"] = sharing
        actions.append(f"set its weight to {sharing['weight']}")
    if (preemption := static.get("preemption")) and not satisfies(found.spec.get("preemption"), preemption):
        spec["preemption"] = preemption
        actions.append("let it preempt nobody" if preemption == _NO_PREEMPTION else "let it preempt again")
    others = [check for check in checks_of(found) if check["name"] != names.GATE]
    if others != checks_of(found):
        spec["admissionChecksStrategy"] = {"admissionChecks": others} if others else None
        actions.append("remove the check")
    return Step(f"{kind.name} {key}", tuple(actions), kind, key, "", (Patch({"spec": spec}),)) if spec else None
