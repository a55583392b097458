"""Recreates other people's LocalQueues as fairtime's: the one exception to touching only what it owns.

A LocalQueue's `clusterQueue` cannot be changed. Deleting one leaves its admitted Workloads running in their
ClusterQueue, and its waiting ones join the namesake that replaces it.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, Key, Object
from fairtime.kueue import names
from fairtime.kueue.desired import objects_by_share
from fairtime.kueue.observe.cluster import ClusterSnapshot, Configured, read_configured
from fairtime.kueue.observe.jobs import refusal
from fairtime.kueue.observe.snapshot import Observation
from fairtime.kueue.observe.workloads import Workload
from fairtime.kueue.reader import find, list_cluster, observe_once, owners_in, unfinished, wait_for
from fairtime.kueue.sync import without_nulls
from fairtime.model.errors import InputError, Problem
from fairtime.model.reasons import Code

_PATIENCE = 20.0
_SYNCERS = {
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "meta.helm.sh/release-name": "Helm",
    "app.kubernetes.io/instance": "Argo CD or Helm",
}


class ClassedJob(NamedTuple):
    job: str
    priority_class: str
    running: bool


class RefusedJob(NamedTuple):
    job: str
    running: bool
    reason: str
    """With its fix."""


@dataclass(frozen=True)
class Takeover:
    key: Key
    spec: Object
    old_queue: str | None
    """None if the LocalQueue is missing, as when an earlier run was cut short."""
    workloads: tuple[Workload, ...]
    synced_by: str | None
    stopped: bool
    """The LocalQueue, or the ClusterQueue that it leads to, admits no job today."""
    refused: tuple[RefusedJob, ...]

    @property
    def new_queue(self) -> str:
        return str(self.spec["clusterQueue"])

    @property
    def running(self) -> int:
        return sum(workload.running for workload in self.workloads)

    @property
    def waiting(self) -> int:
        return len(self.workloads) - self.running


def takeovers(api: Api, namespace: str) -> list[Takeover]:
    """The LocalQueues that the tree in force calls for, and that are not fairtime's yet."""
    cluster = list_cluster(api, namespace)
    if cluster.followed and cluster.followed.draft.problems:
        raise InputError(cluster.followed.draft.problems)
    if not (cluster.in_force and (tree := cluster.in_force.tree)):
        raise InputError([Problem("the cluster has no BudgetTree", "draft one with `fairtime import`, and apply it")])
    syncers = {Key.of(obj): _syncer(obj) for obj in api.items(LOCAL_QUEUE)}
    queued: dict[Key, list[Workload]] = {}
    for workload in cluster.workloads.values():
        queued.setdefault(Key(workload.key.namespace, workload.local_queue), []).append(workload)
    observation = observe_once(cluster, tree, owners_in(api, cluster), time.time(), observing=True)
    found = []
    for kind, key, spec in objects_by_share(observation).values():
        if kind == LOCAL_QUEUE and not ((old := cluster.configured[kind].get(key)) and old.ours):
            _check_destination(cluster, spec["clusterQueue"])
            old_queue = old.spec.get("clusterQueue", "") if old else None
            stopped = _is_stopped(old) or _is_stopped(cluster.configured[CLUSTER_QUEUE].get(Key("", old_queue or "")))
            workloads = tuple(queued.get(key, ()))
            refused = refused_jobs(observation, workloads)
            found.append(Takeover(key, spec, old_queue, workloads, syncers.get(key), stopped, refused))
    return found


def refused_jobs(observation: Observation, workloads: Iterable[Workload]) -> tuple[RefusedJob, ...]:
    """A job can have several Workloads, as an elastic one does while it grows. It runs if any of them does."""
    jobs: dict[str, RefusedJob] = {}
    for each in sorted(workloads, key=lambda workload: workload.running):
        if why := _refusal(observation, each):
            jobs[each.job_name] = RefusedJob(each.job_name, each.running, why)
    return tuple(jobs.values())


def classed_jobs(due: list[Takeover]) -> list[ClassedJob]:
    """They keep their WorkloadPriorityClass, which will order only their own user's jobs."""
    workloads = (workload for takeover in due for workload in takeover.workloads)
    return sorted(
        ClassedJob(each.job_name, each.priority_class, each.running) for each in workloads if each.priority_class
    )


def take_over_queue(api: Api, takeover: Takeover) -> None:
    key = takeover.key
    if (obj := find(api, LOCAL_QUEUE, key)) and not (old := read_configured(obj)).ours:
        _cancel_reservations(api, key)
        api.delete(LOCAL_QUEUE, key, old.uid)
    if not wait_for(lambda: _recreate(api, takeover), _PATIENCE):
        fix = "clear its finalizers, or take it out of whatever recreates it, and run this again"
        raise InputError([Problem(f"LocalQueue {key} was deleted, and is still there", fix)])


def _refusal(observation: Observation, workload: Workload) -> str | None:
    """What will keep a job from starting, or from starting again, in the queue that it moves to."""
    if why := refusal(workload, observation.snapshot.tree, observation.cluster):
        return str(why)
    if not (info := observation.workloads.get(workload.uid)):
        return None
    pool = observation.pools.by_name.get(info.pool)
    if pool and (why := next(filter(None, (each.topology.refusal(pool) for each in workload.pod_sets)), None)):
        return str(why)
    if info.obstacle and info.obstacle.code in (Code.BAD_REQUEST, Code.NOT_OFFERED):
        return str(info.obstacle)
    if info.job and any(group.pods and group.hosts == frozenset() for group in info.job.pod_sets):
        return (
            f"Its queue will lead to pool {info.pool} alone, where it can use none of the hosts. "
            f"Fix: submit it to the queue {info.queue}.<pool> of the pool that has its hosts."
        )
    return None


def _is_stopped(queue: Configured | None) -> bool:
    return queue is not None and queue.spec.get("stopPolicy", "None") != "None"


def _check_destination(cluster: ClusterSnapshot, name: str) -> None:
    queue = cluster.configured[CLUSTER_QUEUE].get(Key("", name))
    if not (queue and queue.ours and queue.active):
        fix = "start the controller, without --observe, and see `fairtime status`"
        raise InputError([Problem(f"ClusterQueue {name} is not ready to take jobs", fix)])


def _cancel_reservations(api: Api, key: Key) -> None:
    """A job that has quota and awaits a check would be stranded in the old ClusterQueue. Hold requeues it."""

    def clear() -> bool:
        workloads = (each for each in unfinished(api, key.namespace) if each.local_queue == key.name)
        return not any(each.reserved and not each.leaving and each.admitted_at is None for each in workloads)

    if clear():
        return
    api.patch(LOCAL_QUEUE, key, {"spec": {"stopPolicy": "Hold"}})
    if not wait_for(clear, _PATIENCE):
        cause = f"LocalQueue {key} is on Hold, and some of its waiting jobs still have quota"
        raise InputError([Problem(cause, "check that Kueue is running, and run this again")])


def _recreate(api: Api, takeover: Takeover) -> bool:
    """The controller may get there first."""
    if found := find(api, LOCAL_QUEUE, takeover.key):
        return read_configured(found).ours
    obj = LOCAL_QUEUE.envelope(takeover.key, labels=names.MANAGED_BY) | {"spec": without_nulls(takeover.spec)}
    try:
        api.apply(LOCAL_QUEUE, obj, force=False)
    except ApiError as error:
        if not error.outdated:
            raise
        return False
    return True


def _syncer(obj: Object) -> str | None:
    keys = obj["metadata"].get("labels", {}) | obj["metadata"].get("annotations", {})
    return next((tool for key, tool in _SYNCERS.items() if key in keys), None)
