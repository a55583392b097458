"""Brings Kueue's queues and their like in line with the desired state.

Only differences are written, in an order that never leaves GPUs without quota. An object that is not ours is never
touched.
"""

import time
from collections.abc import Container, Iterable, Iterator
from decimal import Decimal
from functools import partial

from fairtime.kube.kinds import ADMISSION_CHECK, CLUSTER_QUEUE, COHORT, FLAVOR, LOCAL_QUEUE, TOPOLOGY, Key, Kind, Object
from fairtime.kueue import names
from fairtime.kueue.desired import Desired
from fairtime.kueue.observe.cluster import Configured
from fairtime.kueue.observe.fields import number
from fairtime.kueue.observe.snapshot import Observation
from fairtime.kueue.writer import Task, Writer
from fairtime.model.jobs import Phase
from fairtime.model.plan import Plan
from fairtime.model.wording import format_time

_QUOTA_PAUSE = 3.0


class QuotaPace:
    """Quotas follow each start, but in a burst that Kueue places by itself, no start waits for them."""

    def __init__(self) -> None:
        self._held_until = 0.0
        self.behind = False

    def holds(self, observation: Observation, plan: Plan) -> bool:
        """Whether this cycle leaves the quotas as they are."""
        snapshot, starts = observation.snapshot, [start for pool in plan.values() for start in pool.starts]
        chosen = (job for state in snapshot.pools.values() for job in state.starting.values())
        needed = (
            any(pool.stops for pool in plan.values())
            or any(start.placements != start.job.placements for start in starts)
            or any(job.phase is Phase.CHOSEN for job in chosen)
        )
        self.behind = not needed and snapshot.now < self._held_until
        if not self.behind:
            self._held_until = snapshot.now + _QUOTA_PAUSE if starts and not needed else 0.0
        return self.behind or snapshot.paused


class Sync:
    def __init__(
        self, observation: Observation, desired: Iterable[Desired], writer: Writer, untouched_pools: Container[str]
    ) -> None:
        """The objects of `untouched_pools` stay, although the desired state leaves them out."""
        self._observation, self._writer, self._untouched_pools = observation, writer, untouched_pools
        self._actual = observation.cluster.configured
        self._desired = {(each.kind, each.key): each for each in desired}
        self._problems: list[str] = []
        self.reweighings: list[Task] = []
        """The writes that `run` has left, since they change only a weight, on which no turn depends."""

    def run(self) -> list[str]:
        """Returns what could not be done, for the operator."""
        due = [each for each in self._desired.values() if self._is_due(each)]
        # Quota writes are not atomic. Growing first never leaves GPUs that no quota covers.
        rest: list[Desired] = []
        shrinking: list[Desired] = []
        for each in due:
            if self._only_reweighs(each):
                self.reweighings.append(partial(self._apply, each))
            else:
                (shrinking if self._shrinks(each) else rest).append(each)
        halted = set()
        for each in rest:
            pool = names.split(each.key.name)[0]
            due_now = each.kind not in (CLUSTER_QUEUE, LOCAL_QUEUE) and pool not in halted
            if due_now and not self._do([partial(self._apply, each)]):
                halted.add(pool)  # A Cohort written before its parent could close a loop.
        for batch in ([each for each in rest if each.kind in (CLUSTER_QUEUE, LOCAL_QUEUE)], shrinking):
            self._do(partial(self._apply, each) for each in batch)
        self._do(self._activate_gate())
        self._do(partial(self._writer.delete, kind, key, found.uid) for kind, key, found in self._left_over())
        return self._problems

    def _is_due(self, desired: Desired) -> bool:
        found = self._actual[desired.kind].get(desired.key)
        if found and not found.ours:
            self._problems.append(
                f"{desired.kind.name} {desired.key} exists and is not fairtime's: delete or rename it"
            )
            return False
        if found and found.labelled and found.satisfied != desired.spec and satisfies(found.spec, desired.spec):
            found.satisfied.clear()
            found.satisfied.update(desired.spec)
        return not found or not (found.deleting or found.satisfied == desired.spec)

    def _only_reweighs(self, desired: Desired) -> bool:
        found = self._actual[desired.kind].get(desired.key)
        rest = {field: value for field, value in desired.spec.items() if field != "fairSharing"}
        return bool(found and found.labelled and found.spec.get("fairSharing") and satisfies(found.spec, rest))

    def _shrinks(self, desired: Desired) -> bool:
        """A Cohort that moves keeps its place in the order all the same."""
        found = self._actual[desired.kind].get(desired.key)
        spec = found.spec if found else {}
        return lowers_a_quota(spec, desired.spec) and spec.get("parentName") == desired.spec.get("parentName")

    def _apply(self, desired: Desired) -> None:
        kind, key, spec = desired
        found = self._actual[kind].get(key)
        if found and kind == LOCAL_QUEUE and found.spec.get("clusterQueue") != spec["clusterQueue"]:
            self._writer.delete(kind, key, found.uid)  # That field cannot be changed.
            found = None
        # The uid, or the lack of force, keeps the write off a namesake that the watch has not shown yet.
        obj = kind.envelope(key, labels=names.MANAGED_BY, **({"uid": found.uid} if found else {}))
        written = self._writer.apply(kind, obj | {"spec": without_nulls(spec)}, force=found is not None)
        # An apply cannot take away a field that someone else has added.
        if added := {field: None for field, value in spec.items() if value is None and written.spec.get(field)}:
            self._writer.patch(kind, key, {"spec": added})

    def _activate_gate(self) -> Iterator[Task]:
        key = Key("", names.GATE)
        gate = self._actual[ADMISSION_CHECK].get(key)
        if gate and gate.ours and not gate.active:
            active = {"type": "Active", "status": "True", "reason": "Active", "message": "fairtime answers this check."}
            status = {"conditions": [active | {"lastTransitionTime": format_time(time.time())}]}
            yield partial(
                self._writer.apply, ADMISSION_CHECK, ADMISSION_CHECK.envelope(key) | {"status": status}, "status"
            )

    def _left_over(self) -> Iterator[tuple[Kind, Key, Configured]]:
        """An object goes once nothing refers to it, so a tree is taken down from its leaves.

        Kueue reads a running job's flavor to start a pod of it, and to tell that the job is still what it admitted.
        """
        workloads = self._observation.cluster.holders
        in_use = {(CLUSTER_QUEUE, workload.cluster_queue) for workload in workloads}
        in_use |= {(FLAVOR, flavor) for workload in workloads for flavor in workload.flavors}
        in_use |= {(TOPOLOGY, flavor.spec.get("topologyName")) for flavor in self._actual[FLAVOR].values()}
        for found in (*self._actual[COHORT].values(), *self._actual[CLUSTER_QUEUE].values()):
            in_use.add((COHORT, found.spec.get("parentName") or found.spec.get("cohortName")))
            in_use |= {
                (FLAVOR, each["name"]) for group in found.spec.get("resourceGroups", ()) for each in group["flavors"]
            }
        for kind, objects in self._actual.items():
            for key, found in objects.items():
                queue = found.spec.get("clusterQueue", "") if kind == LOCAL_QUEUE else key.name
                if (
                    found.ours
                    and names.split(queue)[0] not in self._untouched_pools
                    and not found.deleting
                    and (kind, key) not in self._desired
                    and (kind, key.name) not in in_use
                ):
                    yield kind, key, found

    def _do(self, tasks: Iterable[Task]) -> bool:
        errors = [error for error in self._writer.run(tasks) if error]
        self._problems += [str(error) for error in errors if not error.outdated]
        return not errors


_WEIGHT_TOLERANCE = Decimal("0.1")
"""Weights follow usage, which never stands still. Each write to a queue makes Kueue look at all its waiting jobs."""


def satisfies(actual: object, desired: object, field: str = "") -> bool:
    """Fields that `desired` does not name are the API server's to default."""
    if desired is None:
        return not actual
    if isinstance(desired, dict):
        return isinstance(actual, dict) and all(
            satisfies(actual.get(key), value, key) for key, value in desired.items()
        )
    if isinstance(desired, list):
        return isinstance(actual, list) and len(actual) == len(desired) and all(map(satisfies, actual, desired))
    if field in ("nominalQuota", "weight") and actual is not None:
        tolerance = _WEIGHT_TOLERANCE * number(desired) if field == "weight" else 0
        return abs(number(actual) - number(desired)) <= tolerance
    return actual == desired


def without_nulls(desired: object) -> object:
    if isinstance(desired, dict):
        return {key: without_nulls(value) for key, value in desired.items() if value is not None}
    return list(map(without_nulls, desired)) if isinstance(desired, list) else desired


def lowers_a_quota(actual: Object, desired: Object) -> bool:
    """Between two specs of a ClusterQueue or Cohort. A pool of mixed MIG profiles has a quota for each."""
    after = _quotas(desired)
    return any(after.get(resource, quota) < quota for resource, quota in _quotas(actual).items())


def _quotas(spec: Object) -> dict[str, Decimal]:
    flavors = (group["flavors"][0] for group in spec.get("resourceGroups") or ())  # The others have no GPUs.
    return {each["name"]: number(each["nominalQuota"]) for flavor in flavors for each in flavor["resources"]}
