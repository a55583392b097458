"""One pass's picture: the policy's Snapshot, and the objects behind it that carrying out a plan needs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from fairtime.kueue.observe.adoption import Rehearsal, inherited
from fairtime.kueue.observe.cases import Case, CaseReader
from fairtime.kueue.observe.hosts import HostReader
from fairtime.kueue.observe.idle import IdlePods, with_idle_gpus
from fairtime.kueue.observe.memory import Memory
from fairtime.kueue.observe.nodes import Node
from fairtime.kueue.observe.owners import Owners
from fairtime.kueue.observe.placement import Placer
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.pools import Pools
from fairtime.kueue.observe.setbacks import Setbacks
from fairtime.kueue.observe.watches import View
from fairtime.model.errors import describe_failure
from fairtime.model.jobs import Phase
from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host, PoolState, Snapshot
from fairtime.model.tree import Tree
from fairtime.model.usage import Usage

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
    for pool, team, gpus in () if observing else inherited(view, tree, pools):
        states[pool].inherited[team] += gpus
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
