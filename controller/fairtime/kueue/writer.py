"""The one way out to the cluster, and the requests by which a Workload is changed or its owner is told.

A write first checks the Lease and the informers, and its result is shown to the next cycle at once. Each write to a
Workload carries the version that it was decided on, so it fails if Kueue has acted meanwhile.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from queue import Full, Queue
from typing import Any, NamedTuple

from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import EVENT, WORKLOAD, Key, Kind, Object
from fairtime.kueue import names
from fairtime.kueue.observe.cases import Case
from fairtime.kueue.observe.watches import Watches
from fairtime.kueue.observe.workloads import Workload
from fairtime.kueue.state import ANNOTATION, State
from fairtime.model.reasons import Reason
from fairtime.model.wording import format_time

log = logging.getLogger(__name__)

_AT_ONCE = 8

Task = Callable[[], object]


class NotLeaderError(Exception):
    """The Lease ran out, or a watch was lost, in the middle of a pass."""


class Writer:
    def __init__(self, api: Api, watches: Watches, leading: Callable[[], bool]) -> None:
        self._api, self._watches, self._leading = api, watches, leading
        self._threads = ThreadPoolExecutor(_AT_ONCE, "write")
        self.count: Counter[str] = Counter()
        """Requests sent, by kind."""

    def apply(self, kind: Kind, obj: Object, subresource: str = "", force: bool = True) -> Any:
        return self._send(kind, lambda: self._api.apply(kind, obj, subresource, force))

    def patch(self, kind: Kind, key: Key, change: Object | list[Object], subresource: str = "") -> Any:
        return self._send(kind, lambda: self._api.patch(kind, key, change, subresource))

    def create(self, kind: Kind, obj: Object) -> None:
        """For Events. The watch on those brings only other people's, so the answer is not one to wait for."""
        self._check(kind)
        self._api.create(kind, obj)

    def delete(self, kind: Kind, key: Key, uid: str) -> None:
        self._send(kind, lambda: self._api.delete(kind, key, uid))

    def run(self, tasks: Iterable[Task]) -> list[ApiError | None]:
        """Runs tasks side by side, and says how each went. One that fails does not stop the others."""
        return list(self._threads.map(_attempt, tasks))

    def _check(self, kind: Kind) -> None:
        if not self._leading() or self._watches.behind():
            raise NotLeaderError
        self.count[kind.name] += 1

    def _send(self, kind: Kind, request: Callable[[], Object | None]) -> Any:
        """Returns the written object as its watch would read it."""
        self._check(kind)
        mirror = self._watches.mirrors.get(kind)
        try:
            answer = request()
        except ApiError as error:
            if mirror and error.status == HTTPStatus.CONFLICT:
                mirror.record_conflict()
            raise
        return mirror.record(answer) if answer and mirror else None


def _attempt(task: Task) -> ApiError | None:
    try:
        task()
    except ApiError as error:
        log.log(logging.DEBUG if error.outdated else logging.WARNING, "A write failed: %s", error)
        return error
    except NotLeaderError:
        raise
    except Exception as error:  # One strange object must not cost the others their writes.
        log.exception("A write could not be prepared.")
        return ApiError(0, repr(error))
    return None


_BACKLOG = 10_000
_LONGEST_EVENT = 1024


class Events:
    """Sent in the background, and dropped under pressure: the Workload's condition is the lasting record."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._backlog: Queue[Object] = Queue(_BACKLOG)
        threading.Thread(target=self._run, name="events", daemon=True).start()

    def tell(self, case: Case, reason: Reason, warning: bool = False) -> None:
        subject, namespace, now = case.subject, case.workload.key.namespace, format_time(time.time())
        event = {
            "metadata": {"generateName": f"{subject.name[:50]}-fairtime-", "namespace": namespace},
            "involvedObject": {
                "apiVersion": subject.kind.api_version,
                "kind": subject.kind.name,
                "namespace": namespace,
                "name": subject.name,
                "uid": subject.uid,
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason.code,
            "message": str(reason)[:_LONGEST_EVENT],
            "source": {"component": "fairtime"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with suppress(Full):
            self._backlog.put_nowait(event)

    def _run(self) -> None:
        while True:
            try:
                self._writer.create(EVENT, self._backlog.get())
            except (ApiError, NotLeaderError) as error:
                log.debug("An Event was not sent: %r", error)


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
        new_state: State,
        priority: int | None = None,
        active: bool | None = None,
        pin: Pin | None = None,
    ) -> None:
        """Writes what differs. An old pin is taken off once its turn is over."""
        workload, changes = self.workload, dict[str, object]()
        if new_state != workload.state and workload.annotated:
            changes[f"/metadata/annotations/{ANNOTATION.replace('/', '~1')}"] = new_state.write()
        elif new_state != workload.state:
            changes["/metadata/annotations"] = {ANNOTATION: new_state.write()}
        if priority not in (None, workload.priority):
            changes["/spec/priority"] = priority
        if active not in (None, workload.active):
            changes["/spec/active"] = active
        repin = pin.nonce != workload.pin if pin else bool(changes and workload.pin and not new_state.turn)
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
