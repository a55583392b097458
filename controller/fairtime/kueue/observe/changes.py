"""Which Workloads a cycle must read again.

Nearly all of a long line, and most running jobs, are the same as a moment ago. An informer keeps the same record for as
long as an object is unchanged, so a cycle finds what is new by comparing its copies with those of the cycle before. It
reads only the Workloads that those changes bear on, and gets the same result as if it had read them all.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeVar

from fairtime.kube.kinds import CLUSTER_QUEUE, LOCAL_QUEUE, Key, Kind
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.jobs import WorkloadInfo, WorkloadReader
from fairtime.kueue.observe.nodes import UnplaceableError
from fairtime.kueue.observe.owners import Owner
from fairtime.kueue.observe.placement import Needs, Placer
from fairtime.model.tree import Tree

_shape = attrgetter("name", "pods", "sizing", "runtime_class", "rules", "claims", "ephemeral", "templates", "topology")
"""All of a pod set that its needs follow from, if no other pod bears on it."""

K = TypeVar("K")
Test = Callable[[WorkloadInfo], object]


def differing(old: Mapping[K, object], new: Mapping[K, object]) -> set[K]:
    """The keys that have come, have gone, or have another object."""
    get = old.get
    keys = {key for key, value in new.items() if get(key) is not value}
    some_gone = len(old) + sum(key not in old for key in keys) > len(new)
    return keys | {key for key in old if key not in new} if some_gone else keys


@dataclass(frozen=True)
class Sources:
    """What Workloads are read from."""

    cluster: ClusterSnapshot
    tree: Tree
    placer: Placer
    owners: Mapping[Kind, Mapping[Key, Owner]]


@dataclass(frozen=True)
class Reading:
    sources: Sources
    infos: Mapping[str, WorkloadInfo]
    """By uid."""
    awake: Mapping[str, WorkloadInfo]
    """All but those that were `dormant`, and have not been read again."""
    gone: Sequence[str] = ()
    """Since the last reading with the same tree."""


def read_changes(reader: WorkloadReader, sources: Sources, earlier: Reading | None) -> Reading:
    workloads = sources.cluster.workloads
    if not earlier or earlier.sources.tree is not sources.tree:
        infos = reader.read(workloads.values(), earlier.infos if earlier else {})
        return Reading(sources, infos, infos)
    keys, before = _outdated(earlier, sources), earlier.sources.cluster.workloads
    fresh = reader.read([workloads[key] for key in keys if key in workloads], earlier.infos)
    infos = {**earlier.infos, **fresh}
    gone = [uid for key in keys if key in before and (uid := before[key].uid) in infos and uid not in fresh]
    for uid in gone:
        del infos[uid]
    awake = {uid: info for uid, info in earlier.awake.items() if uid in infos and not info.dormant}
    return Reading(sources, infos, awake | fresh, gone)


def _outdated(earlier: Reading, sources: Sources) -> set[Key]:
    old, new = earlier.sources.cluster, sources.cluster
    keys = differing(old.workloads, new.workloads) | _rerouted(old, new)
    same_ground = (old.nodes, old.environment, old.devices) == (new.nodes, new.environment, new.devices)
    for info in earlier.awake.values():
        workload = info.workload
        if not info.lasting or (workload.reserved and not (same_ground and _same_pods(old, new, info))):
            keys.add(workload.key)
    for changed in _tests(earlier.sources, sources):
        keys.update([info.workload.key for info in earlier.infos.values() if changed(info)])
    return keys


def _same_pods(old: ClusterSnapshot, new: ClusterSnapshot, info: WorkloadInfo) -> bool:
    workload = info.workload
    same = old.pods_of.get(workload.key) == new.pods_of.get(workload.key)
    return same and not (workload.of_pods and old.waiting_pods_of(workload) != new.waiting_pods_of(workload))


def _rerouted(old: ClusterSnapshot, new: ClusterSnapshot) -> set[Key]:
    """The Workloads whose queue now leads elsewhere, or has become ours or ceased to be."""
    queues = differing(old.configured[CLUSTER_QUEUE], new.configured[CLUSTER_QUEUE])
    if any(old.is_ours(key.name) != new.is_ours(key.name) for key in queues):
        return {key for key, each in new.workloads.items() if old.route(each) != new.route(each)}
    local = differing(old.configured[LOCAL_QUEUE], new.configured[LOCAL_QUEUE])
    return (
        {key for key, each in new.workloads.items() if (key.namespace, each.local_queue) in local} if local else set()
    )


def _tests(old: Sources, new: Sources) -> Iterator[Test]:
    """One for each kind of change that there has been. Most cycles have none."""
    if uids := _changed_owners(old.owners, new.owners):
        yield lambda info: info.lineage and ((own := info.lineage[-1]).ref.uid in uids or own.parent)
    if changed := new.placer.changes_since(old.placer):
        yield lambda info: changed(info.workload)
    if old.cluster.nodes != new.cluster.nodes:
        yield _needs_differ(new.placer)


def _changed_owners(old: Mapping[Kind, Mapping[Key, Owner]], new: Mapping[Kind, Mapping[Key, Owner]]) -> set[str]:
    uids = set()
    for kind, after in new.items():
        if (before := old.get(kind, {})) != after:
            keys = differing(before, after)
            uids |= {each[key].ref.uid for each in (before, after) for key in keys if key in each}
    return uids


def _needs_differ(placer: Placer) -> Test:
    """A long line has few shapes, and a change to the nodes does the same to all the jobs of one."""
    known: dict[Hashable, bool] = {}

    def wanting(info: WorkloadInfo) -> Needs | None:
        try:
            return placer.wanting(info.workload, info.pool)
        except UnplaceableError:
            return None

    def differ(info: WorkloadInfo) -> bool:
        workload = info.workload
        if not (info.job and info.dormant):
            return True
        shape = (
            info.pool,
            workload.key.namespace,
            workload.owner and workload.owner.kind,
            *map(_shape, workload.pod_sets),
        )
        if (differs := known.get(shape)) is None:
            differs = known[shape] = wanting(info) != info.needs
        return differs

    return differ
