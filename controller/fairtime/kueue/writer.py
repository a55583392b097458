"""The one way out to the cluster, and the requests by which a Workload is changed or its owner is told.

A write first checks the Lease and the informers, and its result is shown to the next cycle at once. Each write to a
Workload carries the version that it was decided on, so it fails if Kueue has acted meanwhile.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from http import HTTPStatus
from itertools import groupby
from queue import Full, Queue
from typing import Any

from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import EVENT, WORKLOAD, Key, Kind, Object
from fairtime.kueue import names, pins
from fairtime.kueue.lifecycle import Answer, Edit, Write
from fairtime.kueue.observe.cluster import Informers
from fairtime.kueue.observe.jobs import WorkloadInfo
from fairtime.kueue.observe.workloads import Workload
from fairtime.kueue.state import ANNOTATION, TurnRecord
from fairtime.model.reasons import Reason
from fairtime.model.wording import format_time

log = logging.getLogger(__name__)

_AT_ONCE = 8
_BACKLOG = 10_000
_EVENTS_WAIT = 30.0
_LONGEST_EVENT = 1024
_LONGEST_MESSAGE = 2000

Task = Callable[[], object]


class NotLeaderError(Exception):
    """The Lease ran out, or a watch was lost, in the middle of a cycle."""


class Writer:
    def __init__(self, api: Api, informers: Informers, leading: Callable[[], bool]) -> None:
        self._api, self._informers, self._leading = api, informers, leading
        self._threads = ThreadPoolExecutor(_AT_ONCE, "write")
        self.count: Counter[str] = Counter()
        """Requests sent, by kind."""

    def apply(self, kind: Kind, obj: Object, subresource: str = "", force: bool = True) -> Any:
        return self._send(kind, lambda: self._api.apply(kind, obj, subresource, force))

    def patch(self, kind: Kind, key: Key, change: Object | list[Object], subresource: str = "") -> Any:
        return self._send(kind, lambda: self._api.patch(kind, key, change, subresource))

    def create(self, kind: Kind, obj: Object) -> None:
        self._send(kind, lambda: self._api.create(kind, obj))

    def delete(self, kind: Kind, key: Key, uid: str) -> None:
        self._send(kind, lambda: self._api.delete(kind, key, uid))

    def run(self, tasks: Iterable[Task]) -> list[ApiError | None]:
        """Runs tasks side by side, and says how each went. One that fails does not stop the others."""
        return list(self._threads.map(_attempt, tasks))

    def run_for(self, seconds: float, tasks: Iterable[Task], at_once: int = _AT_ONCE) -> bool:
        """Likewise, in their order, but begins no more once the time is up. Says whether it got through them all."""
        deadline, under_way = time.monotonic() + seconds, set[Future[ApiError | None]]()
        try:
            for task in tasks:
                if len(under_way) == at_once:
                    done, under_way = wait(under_way, return_when=FIRST_COMPLETED)
                    _results(done)
                    if time.monotonic() > deadline:
                        return False
                under_way.add(self._threads.submit(_attempt, task))
            return True
        finally:
            _results(wait(under_way).done)

    def outdated(self, workload: Workload) -> bool:
        """Whether a write to it is sure to conflict."""
        latest = self._informers.by_kind[WORKLOAD].get(workload.key)
        return latest is None or latest.version != workload.version

    def _check(self, kind: Kind) -> None:
        if not self._leading() or self._informers.unsynced():
            raise NotLeaderError
        self.count[kind.name] += 1

    def _send(self, kind: Kind, request: Callable[[], Object | None]) -> Any:
        """Returns the written object as its watch would read it."""
        self._check(kind)
        informer = self._informers.by_kind.get(kind)
        try:
            answer = request()
        except ApiError as error:
            if informer and error.status == HTTPStatus.CONFLICT:
                informer.record_conflict()
            raise
        return informer.record(answer) if answer and informer else None


def _results(futures: Iterable[Future[ApiError | None]]) -> None:
    for future in futures:
        future.result()  # It raises if the Lease was lost.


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


class Events:
    """Sent in the background, and dropped under pressure: the Workload's condition is the lasting record."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._backlog: Queue[tuple[float, Object]] = Queue(_BACKLOG)
        self._quiet = threading.Event()
        self._quiet.set()
        threading.Thread(target=self._run, name="events", daemon=True).start()

    def give_way(self, busy: bool) -> None:
        """While a cycle has more to write than it can, each Event waits for a while."""
        (self._quiet.clear if busy else self._quiet.set)()

    def tell(self, info: WorkloadInfo, reason: Reason, warning: bool = False) -> None:
        subject, namespace, now = info.subject, info.workload.key.namespace, format_time(time.time())
        metadata = {"generateName": f"{subject.name[:50]}-fairtime-", "namespace": namespace}
        event = {
            "metadata": metadata | {"annotations": {names.DETAILS: reason.write_details()}},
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
            self._backlog.put_nowait((time.monotonic(), event))

    def _run(self) -> None:
        while True:
            told_at, event = self._backlog.get()
            self._quiet.wait(told_at + _EVENTS_WAIT - time.monotonic())
            try:
                self._writer.create(EVENT, event)
            except (ApiError, NotLeaderError) as error:
                log.debug("An Event was not sent: %r", error)


class Handle:
    """Makes the writes of one transition to a Workload. The first that fails raises, and the rest are not made."""

    def __init__(self, writer: Writer, info: WorkloadInfo) -> None:
        self._writer, self._info = writer, info
        self._workload = info.workload
        """As of the last write."""

    def write(self, write: Write, starts: bool = False) -> None:
        """`starts` says that it opens the gate."""
        if self._writer.outdated(self._workload):
            raise ApiError(HTTPStatus.CONFLICT, f"Workload {self._workload.key} has changed")
        if isinstance(write, Edit):
            self._edit(write)
        elif not isinstance(write, Answer):
            self._release_quota()
        elif starts:
            self._answer(write, self._pod_annotations(), self._exact_hosts())
        else:
            self._answer(write, {}, {})

    def _edit(self, edit: Edit) -> None:
        workload, turn, changes = self._workload, edit.state.turn, dict[str, object]()
        if edit.state != workload.state and workload.annotated:
            changes[f"/metadata/annotations/{ANNOTATION.replace('/', '~1')}"] = edit.state.write()
        elif edit.state != workload.state:
            changes["/metadata/annotations"] = {ANNOTATION: edit.state.write()}
        if edit.priority != workload.priority:
            changes["/spec/priority"] = edit.priority
        if edit.active != workload.active:
            changes["/spec/active"] = edit.active
        repin = edit.pin != workload.pin if edit.pin else bool(changes and workload.pin and not turn)
        if repin and not workload.reserved:  # Kueue refuses changes to the pod sets while they hold quota.
            for index, pod_set in enumerate(workload.pod_sets):
                affinity = self._pinned(index, turn, edit.pin) if turn and edit.pin else pod_set.affinity
                changes[f"/spec/podSets/{index}/template/spec/affinity"] = affinity or None
                for name, value in pod_set.topology.cut_to(pod_set.pods).items():
                    changes[f"/spec/podSets/{index}/topologyRequest/{name}"] = value
        if changes:
            changes["/metadata/resourceVersion"] = workload.version
            patch = [{"op": "add", "path": path, "value": value} for path, value in changes.items()]
            self._keep(self._writer.patch(WORKLOAD, workload.key, patch))

    def _pinned(self, index: int, turn: TurnRecord, nonce: str) -> Object:
        """A pod set's affinity with its pin. Pod sets that Kueue places as one share their hosts."""
        pod_sets = self._workload.pod_sets
        own, group = pod_sets[index], pod_sets[index].topology.group
        hosts = (
            each.host
            for each in turn.placements
            if each.pod_set == index or (group and pod_sets[each.pod_set].topology.group == group)
        )
        return pins.pin(own.affinity, hosts, nonce, self._info.needs.outside.get(index))

    def _pod_annotations(self) -> dict[str, str]:
        info = self._info
        assert info.contract
        # Kueue fails a job whose pods have this annotation already, as a copy of an old pod would.
        terms = [*(owner.terms for owner in info.lineage), *(each.terms for each in self._workload.pod_sets)]
        taken = any(names.PREFIX + name == names.PROTECTED_UNTIL for each in terms for name, _ in each)
        end = format_time(time.time() + info.contract.window)
        return {names.PROTECTED_UNTIL: end} if info.contract.window and not taken else {}

    def _exact_hosts(self) -> dict[int, list[tuple[str, int]]]:
        """The turn's, for the pod sets that Kueue has packed onto the pinned hosts in another way or order."""
        hosts, needs, placements = {}, self._info.needs, self._info.job.placements if self._info.job else ()
        for index in {placement.pod_set for placement in placements}:
            planned, assigned = (
                [host for host, pod_set, pods in each if pod_set == index for _ in range(pods)]
                for each in (placements, self._workload.placements)
            )
            # Domain by domain keeps each slice whole. It also lists a host once: Kueue counts the pods on one against
            # each of its entries, and would leave some gated.
            planned.sort(key=lambda host: (needs.domains.get(host, ()), host))
            ranks = list(needs.ranks.get(index) or planned[: self._workload.pod_sets[index].pods])
            if ranks != assigned:
                hosts[index] = [(host, len(list(pods))) for host, pods in groupby(ranks)]
        return hosts

    def _answer(
        self, answer: Answer, pod_annotations: Mapping[str, str], hosts: Mapping[int, Sequence[tuple[str, int]]]
    ) -> None:
        """Sets the admission check, and records the reason in fairtime's own condition.

        `hosts` replaces Kueue's assignment for some pod sets, with hosts and counts in the order of the pods' ranks.
        The next answer lets go of that field, and by then Kueue has written it back as its own.
        """
        workload, gate, at = self._workload, answer.gate, time.time()
        verdict, now = workload.verdict_after(gate, answer.reason, at), format_time(at)
        message, old = verdict.message[:_LONGEST_MESSAGE], workload.check if workload.gate == gate else None
        check: Object = {"name": names.GATE, "state": gate, "message": message}
        check["lastTransitionTime"] = old.since if old else now
        if pod_annotations:
            check["podSetUpdates"] = [{"name": each.name, "annotations": pod_annotations} for each in workload.pod_sets]
        elif old and old.updates and gate == "Ready":
            check["podSetUpdates"] = old.updates
        condition = {
            "type": names.CONDITION,
            "status": str(verdict.true),
            "reason": verdict.reason,
            "message": message,
            "lastTransitionTime": format_time(verdict.since),
        }
        # A condition and not an annotation, so that it needs no second write, and cannot belong to another sentence.
        details = condition | {"type": names.DETAILS, "message": answer.reason.write_details()}
        status: Object = {"admissionChecks": [check], "conditions": [condition, details]}
        if workload.needs_requeue:
            requeued = {"type": "Requeued", "status": "True", "reason": "Waiting", "message": "It has yet to start."}
            status["conditions"].append(requeued | {"lastTransitionTime": now})
        if hosts:
            assignments = [_assignment(workload.pod_sets[index].name, each) for index, each in hosts.items()]
            status["admission"] = {"podSetAssignments": assignments}
        obj = WORKLOAD.envelope(workload.key, resourceVersion=workload.version) | {"status": status}
        self._keep(self._writer.apply(WORKLOAD, obj, "status"))

    def _release_quota(self) -> None:
        workload, now = self._workload, format_time(time.time())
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
            raise ApiError(HTTPStatus.CONFLICT, f"Workload {self._workload.key} has finished")
        self._workload = workload


def _assignment(pod_set: str, hosts: Sequence[tuple[str, int]]) -> Object:
    slices = [
        {"domainCount": 1, "podCounts": {"universal": pods}, "valuesPerLevel": [{"universal": host}]}
        for host, pods in hosts
    ]
    return {"name": pod_set, "topologyAssignment": {"slices": slices}}
