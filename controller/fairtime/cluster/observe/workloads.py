"""A Kueue Workload, cut down to what fairtime acts on."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fairtime.cluster import marks, names, pins
from fairtime.cluster.client.kinds import Key, Object
from fairtime.cluster.marks import Marks
from fairtime.cluster.observe import admissibility
from fairtime.cluster.observe.contract import Terms, terms_on
from fairtime.cluster.observe.fields import Condition, Ref, conditions, owner, seconds
from fairtime.cluster.observe.nodes import placement_rules
from fairtime.cluster.observe.resources import pod_requests
from fairtime.model.jobs import Spot

_DEFAULT_GRACE = 30


class PodSet(NamedTuple):
    name: str
    pods: int
    """Those that are not done yet."""
    requests: tuple[tuple[str, int], ...]
    rules: str
    affinity: Object
    """The job's own, without any pin."""
    together: bool
    grace: int
    terms: Terms


class Check(NamedTuple):
    state: str
    since: str
    updates: list[Object] | None


@dataclass(frozen=True, slots=True)
class Workload:
    key: Key
    uid: str
    version: str
    generation: int
    created_at: float
    owner: Ref | None
    annotated: bool
    marks: Marks
    local_queue: str
    active: bool
    priority: int
    priority_class: str | None
    """Its WorkloadPriorityClass."""
    pod_sets: tuple[PodSet, ...]
    pin: str | None
    cluster_queue: str | None
    """Set while it holds quota."""
    spots: tuple[Spot, ...]
    answer: Condition | None
    """What Kueue last said when it tried to place it."""
    admitted_at: float | None
    eviction: Condition | None
    """Lasts until it holds quota again."""
    check: Check | None
    verdict: Condition | None
    """fairtime's own condition: the last reason given, and true from the opening of the gate."""
    unsupported: str | None
    """What it asks for that fairtime cannot give, with the fix."""

    @property
    def job_name(self) -> str:
        owner = self.owner
        return f"{owner.kind.name} {self.key.namespace}/{owner.name}" if owner else f"Workload {self.key}"

    def started_by(self, now: float) -> float:
        """For one that is running. Conditions carry whole seconds, so the start may be a second later than they say."""
        return now if self.admitted_at is None else self.admitted_at + 1

    @property
    def reserved(self) -> bool:
        return self.cluster_queue is not None

    @property
    def leaving(self) -> bool:
        """It has been stopped or deactivated, and still holds its quota."""
        return self.reserved and (self.eviction is not None or not self.active)

    @property
    def running(self) -> bool:
        """From the opening of the gate, since Kueue then starts it without asking again."""
        through = self.admitted_at is not None or (self.check is not None and self.check.state == "Ready")
        return self.reserved and not self.leaving and through

    @property
    def interrupted(self) -> bool:
        """It ran and has been stopped, and its marks do not say so yet."""
        return bool(self.marks.turn and self.verdict and self.verdict.true and not self.running)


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
    return Workload(
        key=Key.of(obj),
        uid=metadata["uid"],
        version=metadata["resourceVersion"],
        generation=metadata["generation"],
        created_at=seconds(metadata["creationTimestamp"]),
        owner=owner(obj),
        annotated="annotations" in metadata,
        marks=Marks.read(metadata.get("annotations", {}).get(marks.ANNOTATION)).fitting(len(spec["podSets"])),
        local_queue=spec.get("queueName", ""),
        active=spec.get("active", True),
        priority=spec.get("priority", 0),
        priority_class=priority_class.get("name") if priority_class.get("kind") == "WorkloadPriorityClass" else None,
        pod_sets=tuple(
            _pod_set(each, affinity, assigned.get(each["name"], {}), done.get(each["name"], 0))
            for each, (affinity, _) in zip(spec["podSets"], unpinned, strict=True)
        ),
        pin=next((nonce for _, nonce in unpinned if nonce), None),
        cluster_queue=admission["clusterQueue"] if admission else None,
        spots=tuple(
            Spot(host, index, pods)
            for index, each in enumerate(spec["podSets"])
            for host, pods in _hosts(assigned.get(each["name"], {}).get("topologyAssignment"))
        ),
        answer=found.get("QuotaReserved"),
        admitted_at=true["Admitted"].since if "Admitted" in true else None,
        eviction=true.get("Evicted"),
        check=Check(check["state"], check["lastTransitionTime"], check.get("podSetUpdates")) if check else None,
        verdict=found.get(names.CONDITION),
        unsupported=admissibility.unsupported(obj),
    )


def _pod_set(pod_set: Object, affinity: Object, assignment: Object, done: int) -> PodSet:
    spec, asked = pod_set["template"]["spec"], int(pod_set["count"])
    return PodSet(
        name=pod_set["name"],
        pods=max(0, min(asked - done, int(assignment.get("count", asked)))),
        requests=tuple(sorted(pod_requests(spec).items())),
        rules=sys.intern(placement_rules(spec, affinity)),
        affinity=affinity,
        together=pod_set.get("topologyRequest", {}).get("required") == names.HOSTNAME,
        grace=spec.get("terminationGracePeriodSeconds", _DEFAULT_GRACE),
        terms=terms_on(pod_set["template"]),
    )


def _hosts(assignment: Object | None) -> Iterator[tuple[str, int]]:
    """Unpacks a topology assignment, in which names share a prefix and a suffix, and equal counts are stated once."""
    for part in assignment["slices"] if assignment and assignment["levels"][-1] == names.HOSTNAME else ():
        level, counts, size = part["valuesPerLevel"][-1], part["podCounts"], part["domainCount"]
        if listed := level.get("individual"):
            hosts = [f"{listed.get('prefix', '')}{root}{listed.get('suffix', '')}" for root in listed["roots"]]
        else:
            hosts = [level["universal"]] * size
        yield from zip(hosts, counts.get("individual") or [counts["universal"]] * size, strict=True)
