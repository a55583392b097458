"""One pass's picture: the policy's Snapshot, and the objects behind it that carrying out a plan needs.

What each host has to give, once pods that are no running job of ours are counted.

Puts what dcgm-exporter says of pods on the jobs that they belong to.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fairtime.kube.kinds import Key
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import View
from fairtime.kueue.observe.fields import take
from fairtime.kueue.observe.jobs import Case, CaseReader, Rehearsal, inherited, team_of
from fairtime.kueue.observe.nodes import Node, Pools
from fairtime.kueue.observe.owners import Owners
from fairtime.kueue.observe.placement import Placer
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.setbacks import Memory, Setbacks
from fairtime.model.errors import describe_failure
from fairtime.model.jobs import Phase
from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host, Leaver, Outsider, PoolState, Snapshot
from fairtime.model.tree import Tree
from fairtime.model.usage import Usage
from fairtime.model.wording import format_time

_TIME_TO_START = 600.0
_TIME_TO_END = 5.0
"""A job's last pod ends a moment before the job does."""


@dataclass(frozen=True)
class Timing:
    settle: float
    """How long after protecting a job an eviction that Kueue decided before may still land, if there is no shield."""
    handover_timeout: float
    pods_timeout: float = 60.0


@dataclass(frozen=True)
class Scene:
    view: View
    pools: Pools
    cases: Mapping[str, Case]
    snapshot: Snapshot
    podless: frozenset[str]
    """Jobs that were admitted a while ago and have no running pod."""
    memory: Memory = field(default_factory=Memory)
    placer: Placer | None = None
    abandoned: Sequence[Pod] = ()
    failures: Mapping[str, str] = field(default_factory=dict)
    """By pool, the error that kept it from being read in full. Nothing may be decided for such a pool."""


def observe(
    view: View,
    tree: Tree,
    owners: Owners,
    usage: Usage,
    idle: IdlePods,
    now: float,
    timing: Timing,
    observing: bool = False,
    earlier: Scene | None = None,
) -> Scene:
    pools = Pools(tree, view.nodes)
    rehearsal = Rehearsal(view, tree, pools) if observing else None
    placer = Placer(view, pools)
    known = _still_true(earlier, view, tree, placer) if earlier else {}
    cases = CaseReader(view, tree, pools, placer, owners, now, timing.settle, rehearsal).cases(known)
    memory = Memory(now, earlier.memory if earlier else None)
    setbacks = Setbacks(view, pools, now, timing.pods_timeout, tree.rules.max_window, memory)
    by_pool: dict[str, dict[str, Case]] = defaultdict(dict)
    for uid, case in cases.items():
        by_pool[case.pool][uid] = case
    reader = HostReader(tree, cases.values(), view, now, memory)
    states, failures, abandoned = {}, {}, []
    for pool in tree.pools:
        nodes, own = pools.nodes[pool.name], by_pool[pool.name]
        try:
            if view.environment and not observing:
                own = {uid: setbacks.judge(case) for uid, case in own.items()}
            own = with_idle_gpus(own, view.pods, idle, pools)
            jobs = (case.job for case in own.values() if case.job)
            states[pool.name] = PoolState(pool, (reader.host(node, pool) for node in nodes), jobs)
            abandoned += [pod for node in nodes for pod in reader.abandoned(node, pool)]
        except Exception as error:  # One pool must not stop the others.
            states[pool.name], failures[pool.name] = _enough_to_charge(pool, nodes, own), describe_failure(error)
        cases |= own
    present = {node.host for node in view.nodes}
    for state in states.values():
        for host in sorted(state.tenants.keys() - present):
            state.put_host(Host(host, 0, usable=False, draining=True, dead=True, lost=True))
    for name, team, gpus in () if observing else inherited(view, tree, pools):
        states[name].inherited[team] += gpus
    paused = bool(view.followed and view.followed.pause is not None)
    snapshot = Snapshot(now, tree, states, usage, timing.handover_timeout, paused)
    podless = _podless(view, cases, now, memory)
    return Scene(view, pools, cases, snapshot, podless, memory, placer, abandoned, failures)


def _enough_to_charge(pool: Pool, nodes: Sequence[Node], cases: Mapping[str, Case]) -> PoolState:
    """For a pool that cannot be read in full: its size, and its running jobs."""
    hosts = (Host(node.host, pool.units_of(node.allocatable), usable=node.usable) for node in nodes)
    return PoolState(pool, hosts, (case.job for case in cases.values() if case.job and case.workload.running))


def _still_true(earlier: Scene, view: View, tree: Tree, placer: Placer) -> Mapping[str, Case]:
    """The cases that nothing but a change to their own Workloads can have outdated."""
    if not (earlier.placer and earlier.snapshot.tree is tree and _same_nodes(earlier.view, view)):
        return {}
    changed = placer.changes_since(earlier.placer)
    return (
        {uid: case for uid, case in earlier.cases.items() if not changed(case.workload)} if changed else earlier.cases
    )


def _same_nodes(before: View, after: View) -> bool:
    """Apart from their heartbeats, of which a large cluster has some in every pass."""
    return len(before.nodes) == len(after.nodes) and all(
        old is new or replace(old, version=new.version) == new
        for old, new in zip(before.nodes, after.nodes, strict=True)
    )


def _podless(view: View, cases: Mapping[str, Case], now: float, memory: Memory) -> frozenset[str]:
    alive = {pod.workload for pod in view.pods if pod.running}
    return frozenset(
        uid
        for uid, case in cases.items()
        if case.job
        and case.job.phase is Phase.RUNNING
        and case.workload.key not in alive
        and now > case.job.started_at + min(_TIME_TO_START, case.job.window or _TIME_TO_START)
        and now > memory.since(("none running", uid)) + _TIME_TO_END
    )


_SLACK = 30.0


class HostReader:
    def __init__(self, tree: Tree, cases: Iterable[Case], view: View, now: float, memory: Memory) -> None:
        self._tree, self._view, self._now, self._memory = tree, view, now, memory
        self._cases = {case.workload.key: case for case in cases if case.queue}
        self._pods = view.pods_on
        self._leaving: dict[str, list[Case]] = defaultdict(list)
        for case in self._cases.values():
            for host in {placement.host for placement in case.needs.placements} if case.workload.leaving else ():
                self._leaving[host].append(case)

    def host(self, node: Node, pool: Pool) -> Host:
        room = dict(node.allocatable)
        leavers = [self._stopping(case, node) for case in self._leaving.get(node.host, ())]
        outsiders = []
        for pod in self._pods.get(node.name, ()):
            case = self._cases.get(pod.workload) if pod.workload else None
            if case and case.pool != pool.name and case.pool in self._tree.in_pool:
                case = None  # The pod is a part of its job that runs outside that job's pool.
            if case and case.workload.accounts_for(pod.deleted_at):
                continue
            if case or self._orphaned(pod, pool):
                leavers.append(self._lingering(pod, case, pool))
            else:
                take(room, pod.requests)
                if pod.workload or pool.units_of(pod.requests):  # The rest, such as a DaemonSet's, stay for good.
                    outsiders.append(self._outsider(pod, pool))
        holding = tuple(leaver for leaver in leavers if leaver.gpus or not leaver.overdue)
        draining, dead = bool(node.drain), bool(node.drain and node.drain.dead)
        gpus, extras = pool.units_of(room), pool.extras_of(room)
        return Host(node.host, gpus, extras, node.usable, holding, draining, dead, outsiders=tuple(outsiders))

    def abandoned(self, node: Node, pool: Pool) -> list[Pod]:
        """Pods of a plain group that run on, past their window, after Kueue has taken the group for finished."""
        return [
            pod
            for pod in self._pods.get(node.name, ())
            if pod.own_until is not None and not pod.deleted_at and self._orphaned(pod, pool)
            if self._outstays(pod) and pod.own_until <= format_time(self._now)
        ]

    def _outsider(self, pod: Pod, pool: Pool) -> Outsider:
        workload = self._view.workloads.get(pod.workload) if pod.workload else None
        name = workload.job_name if workload else f"Pod {pod.key}"
        return Outsider(name, pool.units_of(pod.requests), pool.extras_of(pod.requests))

    def _orphaned(self, pod: Pod, pool: Pool) -> bool:
        """Its job was one of ours, and its Workload has gone."""
        gone = pod.workload is not None and pod.workload not in self._view.workloads
        return gone and self._view.queue_of(pod).startswith(f"{names.node(pool.name)}.")

    def _stopping(self, case: Case, node: Node) -> Leaver:
        """A job that has been told to stop, and whose quota Kueue has not released."""
        workload = case.workload
        gpus, extras = 0, Counter[str]()
        for _, group, pods in (placement for placement in case.needs.placements if placement.host == node.host):
            gpus += pods * case.needs.pod_sets[group].gpus
            extras.update({name: pods * amount for name, amount in case.needs.pod_sets[group].extras})
        since = workload.eviction.since if workload.eviction else self._now
        overdue = self._overdue(since, max(pod_set.grace for pod_set in workload.pod_sets))
        budgeted = any(pod.budgeted for pod in self._pods.get(node.name, ()) if pod.workload == workload.key)
        payer = self._payer(case.queue, workload.key.namespace, budgeted)
        return Leaver(case.name, gpus, case.queue, payer, overdue, extras)

    def _lingering(self, pod: Pod, case: Case | None, pool: Pool) -> Leaver:
        """A pod of a job that Kueue no longer counts."""
        overdue = self._outstays(pod)
        queue = case.queue if case else names.split(self._view.queue_of(pod))[1]
        # One that nothing has told to stop makes way for nobody, so it is spare no longer.
        payer = self._payer(queue, pod.key.namespace, pod.budgeted or (overdue and not pod.deleted_at))
        name = case.name if case else f"Pod {pod.key}"
        return Leaver(name, pool.units_of(pod.requests), None, payer, overdue, pool.extras_of(pod.requests))

    def _outstays(self, pod: Pod) -> bool:
        """Its Workload may well go a moment before it is told to stop."""
        return self._overdue(pod.deleted_at or self._memory.since(("lingers", pod.key)), pod.grace)

    def _overdue(self, since: float, grace: float) -> bool:
        return self._now > since + min(grace, self._tree.rules.max_grace) + _SLACK

    def _payer(self, queue: str, namespace: str, charged: bool) -> str | None:
        return team_of(self._tree, queue, namespace) if charged else None


IdlePods = Mapping[tuple[str, str], int]
"""Idle devices, by namespace and pod."""


def with_idle_gpus(cases: dict[str, Case], pods: Iterable[Pod], idle: IdlePods, pools: Pools) -> dict[str, Case]:
    running = {case.workload.key: case for case in cases.values() if case.job and case.job.phase is Phase.RUNNING}
    units: Counter[Key] = Counter()
    for pod in pods if idle else ():
        if pod.workload in running and pod.running and pod.key in idle:
            pool = pools.by_name[running[pod.workload].pool]
            if devices := sum(pod.requests.get(resource, 0) for resource in pool.costs):
                units[pod.workload] += pool.units_of(pod.requests) * min(devices, idle[pod.key]) // devices
    for key, count in units.items():
        case = running[key]
        assert case.job
        cases[case.workload.uid] = replace(case, job=replace(case.job, idle_gpus=min(count, case.job.gpus)))
    return cases
