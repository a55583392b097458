"""`observe` makes the policy's Snapshot from the cluster's, once in each cycle.

The policy sees only pools, hosts and jobs. So each host's room is worked out here, less the pods that are no running
job of ours, and idle GPUs are put on the jobs that hold them. The `Observation` keeps the objects behind the Snapshot
for carrying out the plan, and lets the next cycle reuse what has not changed.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from fairtime.kube.kinds import Key
from fairtime.kueue import names
from fairtime.kueue.observe.changes import Reading, Sources, read_changes
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.fields import take
from fairtime.kueue.observe.jobs import Rehearsal, WorkloadInfo, WorkloadReader, inherited, team_of
from fairtime.kueue.observe.nodes import Node, Pools
from fairtime.kueue.observe.owners import Owners
from fairtime.kueue.observe.placement import Placer
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.services import Restart, restarts, with_disruptions, with_replacements
from fairtime.kueue.observe.setbacks import Memory, Setbacks
from fairtime.kueue.observe.supply import read_supply
from fairtime.model.durations import HOUR
from fairtime.model.errors import describe_failure
from fairtime.model.jobs import Phase
from fairtime.model.pools import Pool
from fairtime.model.snapshot import HOSTS_TAKE, Chooser, Host, Leaver, Outsider, PoolState, Snapshot
from fairtime.model.tree import DatedReservation, Tree
from fairtime.model.usage import Usage
from fairtime.model.wording import format_time

_TIME_TO_START = 600.0
_TIME_TO_END = 5.0
"""A job's last pod ends a moment before the job does."""
_SLACK = 30.0
_MOST_CHOOSERS = 100
_GRUDGE = 7 * 24 * HOUR
"""Longer than any start is reserved ahead."""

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
    lines = _Lines(earlier, reading)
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
    choosers = [] if paused else _choosers(workloads, infos, awake, states, memory)
    troubled = ((name, bool(state.supply.trouble)) for name, state in states.items())
    refusing = {name for name, trouble in troubled if memory.lately(("refuses", name), trouble, HOSTS_TAKE)}
    snapshot = Snapshot(now, tree, states, usage, timing.handover_timeout, paused, choosers, refusing)
    podless = _podless(cluster, awake, memory)
    return Observation(
        cluster, pools, infos, snapshot, podless, memory, reading, abandoned, failures, restarting, users, awake
    )


class _Lines:
    """Puts the jobs in each pool's state. Those that are not awake come with the line of the last cycle."""

    def __init__(self, earlier: Observation | None, reading: Reading) -> None:
        self._reading = reading
        self._states: dict[str, PoolState] = {}
        self._replaced: list[WorkloadInfo] = []
        if earlier and earlier.reading and earlier.reading.sources.tree is reading.sources.tree:
            before = earlier.workloads
            self._states = {name: each for name, each in earlier.snapshot.pools.items() if name not in earlier.failures}
            self._replaced = [before[uid] for uid in (*reading.awake, *reading.gone) if uid in before]

    def fill(self, state: PoolState, awake: Iterable[WorkloadInfo]) -> None:
        pool, reading = state.pool.name, self._reading
        if pool in self._states:
            state.take_line(self._states[pool])
            for info in self._replaced:
                if info.pool == pool and info.job and info.job.phase is Phase.WAITING:
                    state.remove(info.job)
        else:
            awake = [*awake, *(each for uid, each in reading.infos.items() if uid not in reading.awake)]
        for info in awake:
            if info.pool == pool and info.job:
                state.add(info.job)


def _choosers(
    reader: WorkloadReader,
    infos: Mapping[str, WorkloadInfo],
    awake: Mapping[str, WorkloadInfo],
    states: Mapping[str, PoolState],
    memory: Memory,
) -> list[Chooser]:
    """The first jobs of each lane that lists pools, and those that their own pool keeps out of line."""
    lines = (line for state in states.values() for line in (*state.lines.values(), *state.spare_lines.values()))
    lanes = [lane for line in lines for lane in line.values() if len(lane[0].pools) > 1]
    first = [infos[job.id] for lane in lanes for job in lane[: max(1, _MOST_CHOOSERS // len(lanes))]]
    choosers = []
    for info in (*first, *(each for each in awake.values() if len(each.pools) > 1 and each.obstacle)):
        jobs = {pool: info.job if pool == info.pool else reader.as_in(info, pool) for pool in info.pools}
        uid, as_in = info.workload.uid, {pool: job for pool, job in jobs.items() if job}
        let_down = memory.lately(("let down", uid), bool(states[info.pool].supply.trouble), _GRUDGE)
        choosers.append(Chooser(uid, info.pool, as_in, let_down))
    return choosers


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


class HostReader:
    def __init__(
        self,
        tree: Tree,
        infos: Iterable[WorkloadInfo],
        users: Mapping[Key, str],
        cluster: ClusterSnapshot,
        now: float,
        memory: Memory,
    ) -> None:
        self._tree, self._cluster, self._now, self._memory = tree, cluster, now, memory
        self._infos = {info.workload.key: info for info in infos if info.queue}
        self._pods, self._users = cluster.pods_on, users
        self._leaving: dict[str, list[WorkloadInfo]] = defaultdict(list)
        for info in self._infos.values():
            for host in {placement.host for placement in info.needs.placements} if info.workload.leaving else ():
                self._leaving[host].append(info)

    def host(self, node: Node, pool: Pool) -> Host:
        room = dict(node.allocatable)
        leavers = [self._stopping(info, node) for info in self._leaving.get(node.host, ())]
        outsiders = []
        for pod in self._pods.get(node.name, ()):
            info = self._infos.get(pod.workload) if pod.workload else None
            if info and info.pool != pool.name and info.pool in self._tree.in_pool:
                info = None  # The pod is a part of its job that runs outside that job's pool.
            if info and info.workload.accounts_for(pod.deleted_at):
                continue
            if info or self._orphaned(pod, pool):
                leavers.append(self._lingering(pod, info, pool))
            else:
                take(room, pod.requests)
                if pod.workload or pool.units_of(pod.requests):  # The rest, such as a DaemonSet's, stay for good.
                    outsiders.append(self._outsider(pod, pool))
        holding = tuple(leaver for leaver in leavers if leaver.gpus or not leaver.overdue)
        return Host(
            name=node.host,
            gpus=pool.units_of(room),
            extras=pool.extras_of(room),
            usable=node.usable,
            leavers=holding,
            draining=bool(node.drain),
            dead=bool(node.drain and node.drain.dead),
            outsiders=tuple(outsiders),
            labels=node.labels,
            node="" if node.name == node.host else node.name,
            draining_since=node.drain.since if node.drain else 0.0,
            maintenance=_maintenance(node),
            back_at=_back_at(node, self._tree),
            failed_gpus=pool.units_of(node.withheld),
        )

    def abandoned(self, node: Node, pool: Pool) -> list[Pod]:
        """Pods of a plain group that run on, past their window, after Kueue has taken the group for finished."""
        return [
            pod
            for pod in self._pods.get(node.name, ())
            if pod.own_until is not None and not pod.deleted_at and self._orphaned(pod, pool)
            if self._outstays(pod) and pod.own_until <= format_time(self._now)
        ]

    def _outsider(self, pod: Pod, pool: Pool) -> Outsider:
        workload = self._cluster.workloads.get(pod.workload) if pod.workload else None
        name = workload.job_name if workload else f"Pod {pod.key}"
        return Outsider(name, pool.units_of(pod.requests), pool.extras_of(pod.requests))

    def _orphaned(self, pod: Pod, pool: Pool) -> bool:
        """Its job was one of ours, and its Workload has gone."""
        gone = pod.workload is not None and pod.workload not in self._cluster.workloads
        return gone and self._cluster.queue_of(pod).startswith(f"{names.node(pool.name)}.")

    def _stopping(self, info: WorkloadInfo, node: Node) -> Leaver:
        """A job that has been told to stop, and whose quota Kueue has not released."""
        workload = info.workload
        gpus, extras = 0, Counter[str]()
        for _, group, pods in (placement for placement in info.needs.placements if placement.host == node.host):
            gpus += pods * info.needs.pod_sets[group].gpus
            extras.update({name: pods * amount for name, amount in info.needs.pod_sets[group].extras})
        since = workload.eviction.since if workload.eviction else self._now
        overdue = self._overdue(since, max(pod_set.grace for pod_set in workload.pod_sets))
        budgeted = any(pod.budgeted for pod in self._pods.get(node.name, ()) if pod.workload == workload.key)
        payer = self._payer(info.queue, workload.key.namespace, budgeted)
        return Leaver(info.name, gpus, info.queue, payer, overdue, extras, self._users.get(workload.key, ""))

    def _lingering(self, pod: Pod, info: WorkloadInfo | None, pool: Pool) -> Leaver:
        """A pod of a job that Kueue no longer counts."""
        overdue = self._outstays(pod)
        queue = info.queue if info else names.split(self._cluster.queue_of(pod))[1]
        # One that nothing has told to stop makes way for nobody, so it is spare no longer.
        payer = self._payer(queue, pod.key.namespace, pod.budgeted or (overdue and not pod.deleted_at))
        name = info.name if info else f"Pod {pod.key}"
        user = self._users.get(pod.workload, "") if pod.workload else ""
        return Leaver(name, pool.units_of(pod.requests), None, payer, overdue, pool.extras_of(pod.requests), user)

    def _outstays(self, pod: Pod) -> bool:
        """Its Workload may well go a moment before it is told to stop."""
        return self._overdue(pod.deleted_at or self._memory.since(("lingers", pod.key)), pod.grace)

    def _overdue(self, since: float, grace: float) -> bool:
        return self._memory.passed(since + min(grace, self._tree.rules.max_grace) + _SLACK)

    def _payer(self, queue: str, namespace: str, charged: bool) -> str | None:
        return team_of(self._tree, queue, namespace) if charged else None


def _maintenance(node: Node) -> DatedReservation | None:
    if not (planned := node.record.planned) or node.record.cancelled:
        return None
    name, end = f"drain of {node.name}", planned.end or math.inf
    return DatedReservation(name, planned.start, end, nodes=(node.name,), reason=planned.reason)


def _back_at(node: Node, tree: Tree) -> float:
    if not (drain := node.drain) or node.record.complaints:
        return math.inf
    ends = [each.end for each in tree.reservations if each.name == drain.reservation]
    return max(ends + ([drain.until or math.inf] if drain.manual else []), default=math.inf)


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
