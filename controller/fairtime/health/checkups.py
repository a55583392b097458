"""Each host's faults, and what still runs or is about to run there."""

from collections import Counter
from collections.abc import Iterable, Iterator

from fairtime.health.alerted import Alerted
from fairtime.kueue import names
from fairtime.kueue.observe.nodes import Node
from fairtime.kueue.observe.scene import Scene
from fairtime.kueue.observe.watches import View
from fairtime.model.health import Checkup, HostRecord
from fairtime.model.jobs import Job, Phase


def checkups(scene: Scene, alerted: Alerted, alerts_known: bool) -> Iterator[Checkup]:
    """For the hosts of each pool, and for those that left their pool with fairtime's marks on them."""
    view, rules = scene.view, scene.snapshot.tree.health
    pool_of = {node.name: pool for pool, nodes in scene.pools.nodes.items() for node in nodes}
    starting, busy = _starting(view), _busy(scene)
    for node in view.nodes:
        pool = pool_of.get(node.name, "")
        if not pool and not _marked(node):
            continue
        jobs = scene.snapshot.pools[pool].tenants.get(node.host, {}) if pool else {}
        held = {f"{kind}={status}" for kind, status in rules.conditions if node.conditions.get(kind) == status}
        yield Checkup(
            node=node.name,
            pool=pool,
            record=node.record,
            symptoms=alerted.symptoms.get(node.name, frozenset()) | held,
            observed=alerts_known and node.ready,
            tainted=node.tainted,
            starting=node.host in starting,
            occupied=bool(jobs) or node.name in busy,
            last_window_end=_last_window_end(jobs),
        )


def _marked(node: Node) -> bool:
    return node.record != HostRecord() or node.tainted or node.drained


def _last_window_end(jobs: Iterable[Job]) -> float | None:
    """A job that was promised notice may stay beyond its window."""
    return max((max(job.protected_until, job.stop_at or 0) for job in jobs if job.phase is Phase.RUNNING), default=None)


def _starting(view: View) -> set[str]:
    """The hosts on which Kueue has placed a pod that is not bound yet."""
    host_of = {node.name: node.host for node in view.nodes}
    pods = [pod for pod in view.pods if pod.workload and pod.deleted_at is None]
    bound = Counter(pod.workload for pod in pods)
    bound_on = Counter((pod.workload, host_of.get(pod.node)) for pod in pods)
    hosts = set()
    for key, workload in view.workloads.items():
        if workload.placements and bound[key] < sum(pod_set.pods for pod_set in workload.pod_sets):
            placed: Counter[str] = Counter()
            for placement in workload.placements:
                placed[placement.host] += placement.pods
            hosts |= {host for host, count in placed.items() if bound_on[key, host] < count}
    return hosts


def _busy(scene: Scene) -> set[str]:
    """The Nodes with a pod that a repair would harm: one of fairtime's jobs, or anyone's that holds a GPU."""
    gpus = {resource for pool in scene.snapshot.tree.pools for resource in pool.costs}
    ours = f"{names.node('')}."
    pods = scene.view.pods
    return {pod.node for pod in pods if scene.view.queue_of(pod).startswith(ours) or any(map(pod.requests.get, gpus))}
