"""A Kueue Workload, cut down to what fairtime acts on.

Kueue makes one for each job of any kind, so nothing past this point needs to know the kinds. It is read once for each
change, and not in each cycle. That includes what it alone says against giving the job a turn: that Kueue withholds it,
or that it asks for something which fairtime cannot give.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fairtime.kube.api import FIELD_MANAGER
from fairtime.kube.kinds import POD, Key, Object
from fairtime.kueue import names, pins
from fairtime.kueue.observe.affinity import Affinity, read_affinity
from fairtime.kueue.observe.environment import sizing_of
from fairtime.kueue.observe.fields import Ref, amounts, conditions, owner, owners, pod_requests, seconds
from fairtime.kueue.observe.nodes import placement_rules
from fairtime.kueue.observe.owners import Terms, terms_on
from fairtime.kueue.observe.topology import TopologyRequest
from fairtime.kueue.observe.volumes import claims_of, ephemeral_of
from fairtime.kueue.state import ANNOTATION, Check, Condition, Observed, State
from fairtime.model.jobs import Placement, shared
from fairtime.model.reasons import Code, Details, Reason
from fairtime.model.wording import format_time

_DEFAULT_GRACE = 30
_IS_GROUP = f"{names.KUEUE}is-group-workload"
_REQUEUED_BY_KUEUE = ("Deactivated", "AdmissionCheck", "PodsReadyTimeout")
"""After these evictions `Requeued` is false only until the job is active and any backoff is over."""
_REQUEUED_BY_FAIRTIME = ("Preempted", "NodeFailures")
"""From 0.19, Kueue never requeues a single Pod after these, not even one that was still waiting at the gate."""
_OF_A_CLAIM = re.compile(r"\.resourceClaims\[|uses DRA resources")


class PodSetSpec(NamedTuple):
    name: str
    pods: int
    """Those that are not done yet."""
    requests: tuple[tuple[str, int], ...]
    """As its template states them."""
    sizing: str
    runtime_class: str
    rules: str
    affinity: Object
    """The job's own, without any pin."""
    neighbours: Affinity
    claims: tuple[str, ...]
    ephemeral: tuple[str, ...]
    """The storage classes of the claims that are made with each pod."""
    templates: tuple[str, ...]
    """The ResourceClaimTemplates by which each pod claims devices."""
    topology: TopologyRequest
    outside: bool
    """It holds quota for hosts outside the pool."""
    grace: int
    terms: Terms


@dataclass(slots=True, kw_only=True)
class Workload(Observed):
    """Cycles share it, so it is never changed."""

    key: Key
    uid: str
    version: str
    created_at: float
    owner: Ref | None
    members: tuple[Ref, ...]
    """For a plain group of pods, those that it has had, the newest first."""
    annotated: bool
    local_queue: str
    priority_class: str | None
    """Its WorkloadPriorityClass."""
    pod_sets: tuple[PodSetSpec, ...]
    quota: Mapping[str, int] | None
    """What Kueue counts against the queue. Pods that are done give that back."""
    flavors: frozenset[str]
    """Those in which it holds quota."""
    mapped: frozenset[str]
    """If it claims devices, the resources that Kueue has counted for it beyond its pods' own."""
    condition_types: tuple[str, ...]
    """In their order, while it is evicted."""
    details: Details | None
    """Those of its verdict."""
    unsupported: Reason | None
    """What it asks for that fairtime cannot give."""
    withheld: Reason | None
    """Why Kueue will not place it, for good or until `retry_at`."""

    def says(self, reason: Reason) -> bool:
        return Observed.says(self, reason) and (self.details is None or reason.has(self.details))

    @property
    def of_pods(self) -> bool:
        """Its pods exist before it starts, and wait behind a scheduling gate."""
        return bool(self.owner and self.owner.kind.name in ("Pod", "StatefulSet", "LeaderWorkerSet"))

    @property
    def job_name(self) -> str:
        if self.members:
            return f"PodGroup {self.key}"
        owner = self.owner
        return f"{owner.kind.name} {self.key.namespace}/{owner.name}" if owner else f"Workload {self.key}"

    def accounts_for(self, deleted_at: float | None) -> bool:
        """Whether a pod of its job is counted through it. One that was deleted in an earlier run is not."""
        return self.leaving or (self.running and not (deleted_at and deleted_at < (self.admitted_at or float("inf"))))


def read_workload(obj: Object) -> Workload | None:
    """None once it has finished."""
    metadata, spec, status, found = obj["metadata"], obj["spec"], obj.get("status", {}), conditions(obj)
    true = {name: condition for name, condition in found.items() if condition.true}
    if "Finished" in true:
        return None
    admission = status.get("admission") if "QuotaReserved" in true else None
    assigned = {each["name"]: each for each in (admission or {}).get("podSetAssignments", ())}
    done = {each["name"]: each["count"] for each in status.get("reclaimablePods", ())}
    unpinned = [pins.unpin(each["template"]["spec"].get("affinity") or {}) for each in spec["podSets"]]
    priority_class = spec.get("priorityClassRef", {})
    check = next((each for each in status.get("admissionChecks", ()) if each["name"] == names.GATE), None)
    state = State.read(metadata.get("annotations", {}).get(ANNOTATION)).fitting(len(spec["podSets"]))
    key, parent = Key.of(obj), owner(obj)
    job = (parent.name, parent.uid) if parent else (key.name,)
    plain_group = _IS_GROUP in metadata.get("annotations", {}) and parent and parent.kind == POD
    return Workload(
        key=key,
        uid=metadata["uid"],
        version=metadata["resourceVersion"],
        generation=metadata["generation"],
        created_at=seconds(metadata["creationTimestamp"]),
        owner=parent,
        members=tuple(reversed(owners(obj))) if plain_group else (),
        annotated="annotations" in metadata,
        state=state,
        local_queue=shared(spec.get("queueName", "")),
        active=spec.get("active", True),
        priority=spec.get("priority", 0),
        priority_class=priority_class.get("name") if priority_class.get("kind") == "WorkloadPriorityClass" else None,
        pod_sets=tuple(
            _pod_set(each, affinity, assigned.get(each["name"], {}), done.get(each["name"], 0), key.namespace, job)
            for each, (affinity, _) in zip(spec["podSets"], unpinned, strict=True)
        ),
        pin=next((nonce for _, nonce in unpinned if nonce), None),
        cluster_queue=admission["clusterQueue"] if admission else None,
        placements=tuple(
            Placement(host, index, pods)
            for index, each in enumerate(spec["podSets"])
            for host, pods in _hosts(assigned.get(each["name"], {}).get("topologyAssignment"))
        ),
        quota=_quota(spec["podSets"], assigned, done) if admission else None,
        flavors=shared(frozenset(flavor for each in assigned.values() for flavor in each.get("flavors", {}).values())),
        mapped=shared(_mapped(spec["podSets"], status)),
        reassigned=any(
            entry.get("manager") == FIELD_MANAGER and "f:admission" in entry.get("fieldsV1", {}).get("f:status", {})
            for entry in metadata.get("managedFields", ())
        ),
        answer=found.get("QuotaReserved"),
        admitted_at=true["Admitted"].since if "Admitted" in true else None,
        eviction=true.get("Evicted"),
        condition_types=tuple(found) if "Evicted" in true else (),
        check=Check(shared(check["state"]), check["lastTransitionTime"], check.get("podSetUpdates")) if check else None,
        verdict=found.get(names.CONDITION),
        details=details_of(found),
        unsupported=unsupported(obj),
        withheld=withheld(obj, found),
        on_hold=on_hold(found),
        needs_requeue=needs_requeue(found) and not state.last_stop and not state.stop,
    )


def details_of(found: Mapping[str, Condition]) -> Details | None:
    return shared(Details.read(found[names.DETAILS].message)) if names.DETAILS in found else None


def _pod_set(
    pod_set: Object, affinity: Object, assignment: Object, done: int, namespace: str, job: tuple[str, ...]
) -> PodSetSpec:
    spec, asked = pod_set["template"]["spec"], int(pod_set["count"])
    return PodSetSpec(
        name=shared(pod_set["name"]),
        pods=max(0, min(asked - done, int(assignment.get("count", asked)))),
        requests=shared(tuple(sorted(pod_requests(spec).items()))),
        sizing=shared(sizing_of(spec)),
        runtime_class=spec.get("runtimeClassName", ""),
        rules=shared(placement_rules(spec, affinity)),
        affinity=affinity,
        neighbours=read_affinity(namespace, pod_set["template"], job),
        claims=claims_of(spec),
        ephemeral=tuple(ephemeral_of(spec).values()),
        templates=tuple(filter(None, (each.get("resourceClaimTemplateName") for each in _device_claims(pod_set)))),
        topology=shared(TopologyRequest.read(pod_set.get("topologyRequest") or {})),
        outside=names.OUTSIDE_FLAVOR in assignment.get("flavors", {}).values(),
        grace=spec.get("terminationGracePeriodSeconds", _DEFAULT_GRACE),
        terms=terms_on(pod_set["template"]),
    )


def _quota(pod_sets: list[Object], assigned: Mapping[str, Object], done: Mapping[str, int]) -> Counter[str]:
    quota = Counter[str]()
    for pod_set in pod_sets:
        assignment = assigned.get(pod_set["name"], {})
        if admitted := assignment.get("count", pod_set["count"]):
            left = max(0, min(admitted, pod_set["count"] - done.get(pod_set["name"], 0)))
            quota.update(
                {name: total * left // admitted for name, total in amounts(assignment.get("resourceUsage")).items()}
            )
    return quota


def _device_claims(pod_set: Object) -> list[Object]:
    return pod_set["template"]["spec"].get("resourceClaims") or []


def _mapped(pod_sets: list[Object], status: Object) -> frozenset[str]:
    """Only Kueue's own settings say what it calls a DeviceClass, but it names the resource once it has tried a job."""
    if not any(map(_device_claims, pod_sets)):
        return frozenset()
    assignments = (status.get("admission") or {}).get("podSetAssignments", ())
    counted = [each.get("resources", {}) for each in status.get("resourceRequests", ())]
    counted += [each.get("resourceUsage", {}) for each in assignments]
    return frozenset[str]().union(*counted).difference(*(pod_requests(each["template"]["spec"]) for each in pod_sets))


def _hosts(assignment: Object | None) -> Iterator[tuple[str, int]]:
    """Unpacks a topology assignment, in which names share a prefix and a suffix, and equal counts are stated once."""
    for part in assignment["slices"] if assignment and assignment["levels"][-1] == names.HOSTNAME else ():
        level, counts, size = part["valuesPerLevel"][-1], part["podCounts"], part["domainCount"]
        if listed := level.get("individual"):
            hosts = [f"{listed.get('prefix', '')}{root}{listed.get('suffix', '')}" for root in listed["roots"]]
        else:
            hosts = [level["universal"]] * size
        yield from zip(hosts, counts.get("individual") or [counts["universal"]] * size, strict=True)


def withheld(obj: Object, conditions: Mapping[str, Condition]) -> Reason | None:
    """Why Kueue will not place it."""
    requeued, replacements, until = conditions.get("Requeued"), conditions.get("WaitingForReplacementPods"), None
    if on_hold(conditions):
        why = "It is scaled to 0, and joins the line when it has replicas again."
    elif gates := obj["metadata"].get("annotations", {}).get(f"{names.KUEUE}admission-gated-by"):
        why = f"It is held back by {gates[:200]}, until that is taken out of {names.KUEUE}admission-gated-by."
    elif replacements and replacements.true:
        why = "Some pods of its group are gone, and it joins the line when their replacements are there."
    elif requeued and not requeued.true and _OF_A_CLAIM.search(requeued.message):
        return _refused_claim(requeued.message)
    elif requeued and not requeued.true and not requeued.reason.startswith(_REQUEUED_BY_KUEUE + _REQUEUED_BY_FAIRTIME):
        why = f"Kueue has not put it back in its queue ({requeued.reason}): {requeued.message[:500]}"
    elif at := obj.get("status", {}).get("requeueState", {}).get("requeueAt"):
        until = seconds(at)
        why = f"Kueue keeps it out of its queue until {format_time(until)}."
    else:
        return None
    return Reason(Code.NOT_ADMISSIBLE, why, retry_at=until)


def _refused_claim(message: str) -> Reason | None:
    """Kueue never takes these words back from a job that is parked. Whether a template is there, fairtime sees."""
    if "failed to get claim spec" in message:
        return None
    if unmapped := re.search(r"DeviceClass (\S+) is not mapped", message):
        why = f"It claims devices of DeviceClass {unmapped[1]}, which Kueue has not been told to count."
        fix = "ask an operator to add that class to resources.deviceClassMappings in Kueue's configuration"
    elif "feature gate" in message:
        why, fix = f"{message[:500]}.", "ask an operator to turn it on"
    else:
        why, fix = f"Kueue refuses its claim: {message[:500]}.", "make the ResourceClaimTemplate again without that"
    return Reason(Code.NOT_ADMISSIBLE, why, fix=f"{fix}; then submit the job again")


def on_hold(conditions: Mapping[str, Condition]) -> bool:
    return "QuotaReserved" in conditions and conditions["QuotaReserved"].reason == "OnHold"


def needs_requeue(conditions: Mapping[str, Condition]) -> bool:
    requeued = conditions.get("Requeued")
    return bool(requeued and not requeued.true and requeued.reason in _REQUEUED_BY_FAIRTIME)


def unsupported(obj: Object) -> Reason | None:
    """What it asks for that fairtime cannot give."""
    pod_sets = obj["spec"]["podSets"]
    if obj["metadata"].get("annotations", {}).get(f"{names.KUEUE}elastic-job") == "true":
        why = "It is an elastic job, which could grow without a turn."
        fix = f"remove the annotation {names.KUEUE}elastic-job, and submit it at the size that it needs"
    elif any("resourceClaimName" in claim for each in pod_sets for claim in _device_claims(each)):
        why = "Its pods have resourceClaims that other pods could share, and those can be neither counted nor charged."
        fix = "replace each resourceClaimName with a resourceClaimTemplateName"
    else:
        return None
    return Reason(Code.BAD_REQUEST, why, fix=fix)
