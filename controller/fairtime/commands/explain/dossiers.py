"""Gathers all that is on record about a job."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from fairtime.commands.explain import events, records
from fairtime.commands.explain.caller import Caller
from fairtime.commands.explain.family import family_of, pods_of, ref_to, uid, workloads_of
from fairtime.commands.explain.pulse import find_outage
from fairtime.commands.explain.reading import lacks_hosts
from fairtime.commands.explain.subject import find_subject
from fairtime.commands.explain.wanted import Wanted
from fairtime.kube.kinds import BUDGET_TREE, LOCAL_QUEUE, POD, WORKLOAD, Key, Object
from fairtime.kueue import names
from fairtime.kueue.observe.fields import conditions, owner
from fairtime.kueue.observe.queues import read_configured
from fairtime.kueue.observe.trees import TreeObject, read_tree_object, reported_on
from fairtime.model.dossier import Dossier, PodRecord, Queue, WorkloadRecord

_MOST_PODS_ASKED_ABOUT = 10
"""Events take a request for each pod, and the pods of one job mostly fare alike."""


def gather(caller: Caller, namespace: str, wanted: Wanted, controller_namespace: str) -> Dossier:
    everyones = caller.listing(WORKLOAD, namespace)
    subject = find_subject(caller, namespace, wanted, everyones or ())
    pods = caller.listing(POD, namespace)
    workloads = _current(workloads_of(caller, subject, everyones, pods or ())) if everyones else []
    reader = _Reader(caller, namespace, pods)
    found = tuple(map(reader.workload, workloads))
    queued = (owner(workloads[-1]) if workloads else None) or ref_to(subject)
    told, family = reader.events_about(queued.uid), family_of(caller, namespace, queued, pods or ())
    if everyones is None and (parent := owner(subject)):
        told, family = [*told, *reader.events_about(parent.uid)], {*family, parent.uid}
    tree = _followed_tree(caller)
    dossier = Dossier(
        now=time.time(),
        kind=records.kind_of(subject),
        namespace=namespace,
        name=wanted.name,
        queue=records.queue_label(subject),
        dormant=records.dormancy(subject),
        workloads=None if everyones is None else found,
        queues=_queues(caller, namespace),
        last_event=events.by_controller(told),
        failed_create=events.failed_create(caller, namespace, family),
        failed_scale_up=events.failed_scale_up(caller) if any(map(_wants_a_new_host, found)) else None,
        outage=find_outage(caller, controller_namespace),
        tree=tree.draft.tree if tree else None,
        summary=tree.summary if tree else None,
    )
    return replace(dossier, gaps=tuple(caller.gaps))


class _Reader:
    def __init__(self, caller: Caller, namespace: str, pods: Sequence[Object] | None) -> None:
        self._pods = None if pods is None else list(filter(records.is_live, pods))
        self._asks = _MOST_PODS_ASKED_ABOUT
        self.events_about = cache(partial(events.about_uid, caller, namespace))

    def workload(self, obj: Object) -> WorkloadRecord:
        pods = None if self._pods is None else tuple(map(self._pod, pods_of(obj, self._pods)))
        return records.workload_record(obj, pods)

    def _pod(self, pod: Object) -> PodRecord:
        if pod["status"].get("phase") != "Pending" or pod["spec"].get("schedulingGates") or not self._asks:
            return records.pod_record(pod, ())
        self._asks -= 1
        return records.pod_record(pod, self.events_about(uid(pod)))


def _current(workloads: Sequence[Object]) -> list[Object]:
    """Those that have not finished, oldest first, or else the last one."""
    by_age = sorted(workloads, key=lambda obj: (obj["metadata"]["creationTimestamp"], Key.of(obj)))
    return [obj for obj in by_age if not ((end := conditions(obj).get("Finished")) and end.true)] or by_age[-1:]


def _wants_a_new_host(workload: WorkloadRecord) -> bool:
    unheard = any(pod.unschedulable and not pod.autoscaler for pod in workload.pods or ())
    return unheard or bool(workload.verdict and not workload.finished and lacks_hosts(workload.verdict))


def _queues(caller: Caller, namespace: str) -> dict[str, Queue] | None:
    if (found := caller.listing(LOCAL_QUEUE, namespace)) is None:
        return None
    queues = {Key.of(obj).name: read_configured(obj) for obj in found}
    return {
        name: Queue(*names.split(queue.spec["clusterQueue"])) if queue.ours else Queue()
        for name, queue in queues.items()
    }


def _followed_tree(caller: Caller) -> TreeObject | None:
    return reported_on(map(read_tree_object, caller.listing(BUDGET_TREE) or ()))
