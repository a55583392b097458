"""The writes that can be made to a Workload. Each carries the version it was decided on, or fails."""

import time
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import NamedTuple

from fairtime.kube.api import ApiError
from fairtime.kube.kinds import WORKLOAD, Object
from fairtime.kueue import marks, names
from fairtime.kueue.apply.writer import Writer
from fairtime.kueue.marks import Marks
from fairtime.kueue.observe.workloads import Workload
from fairtime.model.reasons import Reason
from fairtime.model.wording import format_time

_LONGEST_MESSAGE = 2000


class Pin(NamedTuple):
    nonce: str
    affinities: Sequence[Object]
    """For each pod set."""


class Handle:
    def __init__(self, writer: Writer, workload: Workload) -> None:
        self._writer = writer
        self.workload = workload
        """As of the last write."""

    def edit(
        self,
        new_marks: Marks,
        priority: int | None = None,
        active: bool | None = None,
        pin: Pin | None = None,
    ) -> None:
        """Writes what differs. An old pin is taken off once its turn is over."""
        workload, changes = self.workload, dict[str, object]()
        if new_marks != workload.marks and workload.annotated:
            changes[f"/metadata/annotations/{marks.ANNOTATION.replace('/', '~1')}"] = new_marks.write()
        elif new_marks != workload.marks:
            changes["/metadata/annotations"] = {marks.ANNOTATION: new_marks.write()}
        if priority not in (None, workload.priority):
            changes["/spec/priority"] = priority
        if active not in (None, workload.active):
            changes["/spec/active"] = active
        repin = pin.nonce != workload.pin if pin else bool(changes and workload.pin and not new_marks.turn)
        if repin and not workload.reserved:  # Kueue refuses changes to the pod sets while they hold quota.
            for index, pod_set in enumerate(workload.pod_sets):
                affinity = pin.affinities[index] if pin else pod_set.affinity
                changes[f"/spec/podSets/{index}/template/spec/affinity"] = affinity or None
        if changes:
            changes["/metadata/resourceVersion"] = workload.version
            patch = [{"op": "add", "path": path, "value": value} for path, value in changes.items()]
            self._keep(self._writer.patch(WORKLOAD, workload.key, patch))

    def says(self, reason: Reason) -> bool:
        verdict = self.workload.verdict
        return bool(verdict and verdict.reason == reason.code and verdict.message.startswith(reason.summary))

    def at_gate(self, state: str) -> bool:
        return bool(self.workload.check and self.workload.check.state == state)

    def answer(
        self,
        state: str,
        reason: Reason,
        pod_annotations: Mapping[str, str] | None = None,
        hosts: Mapping[int, Sequence[tuple[str, int]]] | None = None,
    ) -> None:
        """Sets the admission check, and records the reason in fairtime's own condition.

        `hosts` replaces Kueue's assignment for some pod sets, with hosts and counts in the order of the pods' ranks.
        The next answer lets go of that field, and by then Kueue has written it back as its own.
        """
        workload, now, message = self.workload, format_time(time.time()), str(reason)[:_LONGEST_MESSAGE]
        old = workload.check if self.at_gate(state) else None
        check: Object = {"name": names.GATE, "state": state, "message": message}
        check["lastTransitionTime"] = old.since if old else now
        if pod_annotations:
            check["podSetUpdates"] = [{"name": each.name, "annotations": pod_annotations} for each in workload.pod_sets]
        elif old and old.updates and state == "Ready":
            check["podSetUpdates"] = old.updates
        through, verdict = state == "Ready" or workload.running, workload.verdict
        condition = {
            "type": names.CONDITION,
            "status": str(through),
            "reason": reason.code,
            "message": message,
            "lastTransitionTime": format_time(verdict.since) if verdict and verdict.true == through else now,
        }
        status: Object = {"admissionChecks": [check], "conditions": [condition]}
        if workload.needs_requeue:
            requeued = {"type": "Requeued", "status": "True", "reason": "Waiting", "message": "It has yet to start."}
            status["conditions"].append(requeued | {"lastTransitionTime": now})
        if hosts:
            assignments = [_assignment(workload.pod_sets[index].name, each) for index, each in hosts.items()]
            status["admission"] = {"podSetAssignments": assignments}
        obj = WORKLOAD.envelope(workload.key, resourceVersion=workload.version) | {"status": status}
        self._keep(self._writer.apply(WORKLOAD, obj, "status"))

    def release_quota(self) -> None:
        """What Kueue does at the end of an eviction."""
        workload, now = self.workload, format_time(time.time())
        patch: list[Object] = [
            {"op": "add", "path": "/metadata/resourceVersion", "value": workload.version},
            {"op": "remove", "path": "/status/admission"},
        ]
        for index, name in enumerate(workload.condition_types):
            if name in ("QuotaReserved", "Admitted"):
                ended = {"type": name, "status": "False", "reason": "Pending", "message": "It has no pods."}
                patch.append(
                    {
                        "op": "replace",
                        "path": f"/status/conditions/{index}",
                        "value": ended | {"lastTransitionTime": now},
                    }
                )
        self._keep(self._writer.patch(WORKLOAD, workload.key, patch, "status"))

    def _keep(self, workload: Workload | None) -> None:
        if workload is None:
            raise ApiError(HTTPStatus.CONFLICT, f"Workload {self.workload.key} has finished")
        self.workload = workload


def _assignment(pod_set: str, hosts: Sequence[tuple[str, int]]) -> Object:
    slices = [
        {"domainCount": 1, "podCounts": {"universal": pods}, "valuesPerLevel": [{"universal": host}]}
        for host, pods in hosts
    ]
    return {"name": pod_set, "topologyAssignment": {"slices": slices}}
