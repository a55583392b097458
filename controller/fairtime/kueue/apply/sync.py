"""Brings Kueue's objects in line with the blueprint. It never touches one that is not ours."""

import time
from collections.abc import Iterable, Iterator
from functools import partial

from fairtime.kube.kinds import ADMISSION_CHECK, CLUSTER_QUEUE, COHORT, FLAVOR, LOCAL_QUEUE, Key, Kind
from fairtime.kueue import names
from fairtime.kueue.apply.blueprint import Wanted
from fairtime.kueue.apply.drift import lowers_a_quota, satisfies, without_nulls
from fairtime.kueue.apply.writer import Task, Writer
from fairtime.kueue.observe.queues import Configured
from fairtime.kueue.observe.scene import Scene
from fairtime.model.wording import format_time


class Sync:
    def __init__(self, scene: Scene, wanted: Iterable[Wanted], writer: Writer) -> None:
        self._scene, self._writer = scene, writer
        self._actual = scene.view.configured
        self._wanted = {(each.kind, each.key): each for each in wanted}
        self._problems: list[str] = []

    def run(self) -> list[str]:
        """Returns what could not be done, for the operator."""
        due = [each for each in self._wanted.values() if self._is_due(each)]
        # Quota writes are not atomic. Growing first never leaves GPUs that no quota covers.
        rest: list[Wanted] = []
        shrinking: list[Wanted] = []
        for each in due:
            (shrinking if self._shrinks(each) else rest).append(each)
        for each in rest:
            if each.kind not in (CLUSTER_QUEUE, LOCAL_QUEUE) and not self._do([partial(self._apply, each)]):
                break  # A Cohort written before its parent could close a loop.
        for batch in ([each for each in rest if each.kind in (CLUSTER_QUEUE, LOCAL_QUEUE)], shrinking):
            self._do(partial(self._apply, each) for each in batch)
        self._do(self._activate_gate())
        self._do(partial(self._writer.delete, kind, key, found.uid) for kind, key, found in self._unwanted())
        return self._problems

    def _is_due(self, wanted: Wanted) -> bool:
        found = self._actual[wanted.kind].get(wanted.key)
        if found and not found.ours:
            self._problems.append(f"{wanted.kind.name} {wanted.key} exists and is not fairtime's: delete or rename it")
            return False
        return not found or (not found.deleting and not (found.labelled and satisfies(found.spec, wanted.spec)))

    def _shrinks(self, wanted: Wanted) -> bool:
        """A Cohort that moves keeps its place in the order all the same."""
        found = self._actual[wanted.kind].get(wanted.key)
        spec = found.spec if found else {}
        return lowers_a_quota(spec, wanted.spec) and spec.get("parentName") == wanted.spec.get("parentName")

    def _apply(self, wanted: Wanted) -> None:
        kind, key, spec = wanted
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

    def _unwanted(self) -> Iterator[tuple[Kind, Key, Configured]]:
        """An object goes once nothing refers to it, so a tree is taken down from its leaves."""
        in_use = {(CLUSTER_QUEUE, workload.cluster_queue) for workload in self._scene.view.workloads.values()}
        for found in (*self._actual[COHORT].values(), *self._actual[CLUSTER_QUEUE].values()):
            in_use.add((COHORT, found.spec.get("parentName") or found.spec.get("cohortName")))
            in_use |= {
                (FLAVOR, each["name"]) for group in found.spec.get("resourceGroups", ()) for each in group["flavors"]
            }
        for kind, objects in self._actual.items():
            for key, found in objects.items():
                if (
                    found.ours
                    and not found.deleting
                    and (kind, key) not in self._wanted
                    and (kind, key.name) not in in_use
                ):
                    yield kind, key, found

    def _do(self, tasks: Iterable[Task]) -> bool:
        errors = [error for error in self._writer.run(tasks) if error]
        self._problems += [str(error) for error in errors if not error.outdated]
        return not errors
