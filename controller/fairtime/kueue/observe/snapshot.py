"""`observe` makes the policy's Snapshot from the cluster's, once in each cycle.

The policy sees only pools, hosts and jobs. This puts them together pool by pool, with idle GPUs on the jobs that hold
them. The `Observation` keeps the objects behind the Snapshot for carrying out the plan, and lets the next cycle reuse
what has not changed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from fairtime.kube.kinds import Key
from fairtime.kueue.observe.changes import Reading, Sources, read_changes
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.hosts import HostReader
from fairtime.kueue.observe.jobs import Rehearsal, WorkloadInfo, WorkloadReader, inherited
from fairtime.kueue.observe.lines import Lines, read_choosers
from fairtime.kueue.observe.nodes import Node, Pools
from fairtime.kueue.observe.owners import Owners
from fairtime.kueue.observe.placement import Placer
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.services import Restart, restarts, with_disruptions, with_replacements
from fairtime.kueue.observe.setbacks import Memory, Setbacks
from fairtime.kueue.observe.supply import read_supply
from fairtime.model.errors import describe_failure
from fairtime.model.jobs import Phase
from fairtime.model.pools import Pool
from fairtime.model.snapshot import HOSTS_TAKE, Host, PoolState, Snapshot
from fairtime.model.tree import Tree
from fairtime.model.usage import Usage

_TIME_TO_START = 600.0
_TIME_TO_END = 5.0
"""A job's last pod ends a moment before the job does."""

IdlePods = Mapping[tuple[str, str], int]
"""Idle devices, by namespace and pod."""


@dataclass(frozen=True)
class Timing:
    settle: float
    """How long after protecting a job an eviction that Kueue decided before may still land, if there is no shield."""
    handover_timeout: float
    pods_timeout: float = 60.0


@dataclass(frozen=True)
class Observation:
    cluster: ClusterSnapshot
    pools: Pools
    workloads: Mapping[str, WorkloadInfo]
    """fairtime's, by uid."""
    snapshot: Snapshot
    podless: frozenset[str]
    """Jobs that were admitted a while ago and have no running pod."""
    memory: Memory = field(default_factory=Memory)
    reading: Reading | None = None
    abandoned: Sequence[Pod] = ()
    failures: Mapping[str, str] = field(default_factory=dict)
    """By pool, the error that kept it from being read in full. Nothing may be decided for such a pool."""
    restarts: Mapping[str, list[Restart]] = field(default_factory=dict)
    """By pool."""
    users: Mapping[Key, str] = field(default_factory=dict)
    """By Workload, for those with pods on nodes. Pods can outlive both their job and its Workload."""
    awake: Mapping[str, WorkloadInfo] = field(default_factory=dict)
    """`workloads`, less most of a long line: the jobs that only wait, and are as they were in the last cycle."""

    @cached_property
    def claiming(self) -> list[WorkloadInfo]:
        """The jobs for which Kueue counts claimed devices."""
        return [info for info in self.workloads.values() if info.workload.mapped]

    @property
    def due_at(self) -> float:
        """When the clock alone may outdate it."""
        return min([self.memory.due_at, *[info.due_at for info in self.awake.values()]])


def observe(
    cluster: ClusterSnapshot,
    tree: Tree,
    owners: Owners,
    usage: Usage,
    idle: IdlePods,
    now: float,
    timing: Timing,
    observing: bool = False,
    earlier: Observation | None = None,
) -> Observation:
    pools = Pools(tree, cluster.nodes)
    rehearsal = Rehearsal(cluster, tree, pools) if observing else None
    placer = Placer(cluster, pools)
    workloads = WorkloadReader(cluster, tree, pools, placer, owners, now, timing.settle, rehearsal)
    sources = Sources(cluster, tree, placer, owners.known())
    reading = read_changes(workloads, sources, earlier.reading if earlier else None)
    infos, awake = dict(reading.infos), dict(reading.awake)
    memory = Memory(now, earlier.memory if earlier else None)
    setbacks = Setbacks(cluster, pools, now, timing.pods_timeout, tree.longest_window, memory)
    by_pool: dict[str, dict[str, WorkloadInfo]] = defaultdict(dict)
    for uid, info in awake.items():
        by_pool[info.pool][uid] = info
    uids = (workload.uid for key in cluster.pods_of if key and (workload := cluster.workloads.get(key)))
    on_hosts = (awake | {uid: infos[uid] for uid in uids if uid in infos}).values()
    users = _users(cluster, on_hosts, earlier.users if earlier else {})
    reader = HostReader(tree, on_hosts, users, cluster, now, memory)
    lines = _lines(earlier, reading)
    states, failures, abandoned, restarting = {}, {}, [], {}
    for pool in tree.pools:
        nodes, own = pools.nodes[pool.name], by_pool[pool.name]
        try:
            if cluster.environment and not observing:
                own = {uid: setbacks.judge(info) for uid, info in own.items()}
            own = with_idle_gpus(own, cluster.pods, idle, pools)
            own, disruptions = with_disruptions(with_replacements(own, cluster), cluster)
            state = states[pool.name] = PoolState(pool, (reader.host(node, pool) for node in nodes))
            lines.fill(state, own.values())
            if pool.autoscaling:
                before = earlier.snapshot.pools.get(pool.name, state) if earlier else state
                state.supply = read_supply(cluster, pools, before, memory)
            restarting[pool.name] = _restarts(earlier, pool.name, own, infos, now)
            state.disruptions, state.returning = disruptions, [each.job for each in restarting[pool.name]]
            abandoned += [pod for node in nodes for pod in reader.abandoned(node, pool)]
        except Exception as error:  # One pool must not stop the others.
            states[pool.name], failures[pool.name] = _enough_to_charge(pool, nodes, own), describe_failure(error)
        awake |= own
    infos |= awake
    present = {node.host for node in cluster.nodes}
    for state in states.values():
        for host in sorted(state.tenants.keys() - present):
            state.put_host(Host(host, 0, usable=False, draining=True, dead=True, lost=True))
    for name, team, gpus in () if observing else inherited(cluster, tree, pools):
        states[name].inherited[team] += gpus
    paused = bool(cluster.followed and cluster.followed.pause is not None)
    choosers = [] if paused else read_choosers(workloads, infos, awake, states, memory)
    troubled = ((name, bool(state.supply.trouble)) for name, state in states.items())
    refusing = {name for name, trouble in troubled if memory.lately(("refuses", name), trouble, HOSTS_TAKE)}
    snapshot = Snapshot(now, tree, states, usage, timing.handover_timeout, paused, choosers, refusing)
    podless = _podless(cluster, awake, memory)
    return Observation(
        cluster, pools, infos, snapshot, podless, memory, reading, abandoned, failures, restarting, users, awake
    )


def _lines(earlier: Observation | None, reading: Reading) -> Lines:
    if not (earlier and earlier.reading and earlier.reading.sources.tree is reading.sources.tree):
        return Lines(reading, {}, {})
    whole = {name: state for name, state in earlier.snapshot.pools.items() if name not in earlier.failures}
    return Lines(reading, whole, earlier.workloads)


def _users(cluster: ClusterSnapshot, infos: Iterable[WorkloadInfo], before: Mapping[Key, str]) -> dict[Key, str]:
    known = {info.workload.key: info.user for info in infos if info.lineage and info.workload.key in cluster.pods_of}
    return {key: user for key, user in before.items() if key in cluster.pods_of} | known


def _restarts(
    earlier: Observation | None,
    pool: str,
    awake: dict[str, WorkloadInfo],
    infos: Mapping[str, WorkloadInfo],
    now: float,
) -> list[Restart]:
    if not earlier or pool not in earlier.snapshot.pools:
        return []
    ran = {uid: earlier.workloads[uid] for uid in earlier.snapshot.pools[pool].running}
    before = earlier.restarts.get(pool, ())
    return restarts(ran, before, {job.id: infos[job.id] for job, _ in before if job.id in infos} | awake, now)


def _enough_to_charge(pool: Pool, nodes: Sequence[Node], infos: Mapping[str, WorkloadInfo]) -> PoolState:
    """For a pool that cannot be read in full: its size, and its running jobs."""
    hosts = (Host(node.host, pool.units_of(node.allocatable), usable=node.usable) for node in nodes)
    return PoolState(pool, hosts, (info.job for info in infos.values() if info.job and info.workload.running))


def _podless(cluster: ClusterSnapshot, infos: Mapping[str, WorkloadInfo], memory: Memory) -> frozenset[str]:
    alive = {pod.workload for pod in cluster.pods if pod.running}
    return frozenset(
        uid
        for uid, info in infos.items()
        if info.job
        and info.job.phase is Phase.RUNNING
        and info.workload.key not in alive
        and memory.passed(info.job.started_at + min(_TIME_TO_START, info.job.window or _TIME_TO_START))
        and memory.passed(memory.since(("none running", uid)) + _TIME_TO_END)
    )


def with_idle_gpus(
    infos: dict[str, WorkloadInfo], pods: Iterable[Pod], idle: IdlePods, pools: Pools
) -> dict[str, WorkloadInfo]:
    running = {info.workload.key: info for info in infos.values() if info.job and info.job.phase is Phase.RUNNING}
    units: Counter[Key] = Counter()
    for pod in pods if idle else ():
        if pod.workload in running and pod.running and pod.key in idle:
            pool = pools.by_name[running[pod.workload].pool]
            if devices := sum(pod.requests.get(resource, 0) for resource in pool.costs):
                units[pod.workload] += pool.units_of(pod.requests) * min(devices, idle[pod.key]) // devices
    for key, count in units.items():
        info = running[key]
        assert info.job
        infos[info.workload.uid] = replace(info, job=replace(info.job, idle_gpus=min(count, info.job.gpus)))
    return infos
