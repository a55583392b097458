"""Asks an autoscaler for the hosts that a plan wants, and keeps it from removing those that are in use.

cluster-autoscaler and Karpenter have one trigger in common: a pod that the scheduler cannot place. So each host that is
wanted has a *placeholder*, a pod that would fill it. One that has got its host stays there while others still wait, or
they would move in, and the autoscaler would take a gang's first hosts back. Neither fairtime nor Kueue counts it
against that host, so a job can start there at any time. It goes once a pod of that job is there to take its place.
"""

from collections.abc import Iterator
from functools import partial

from fairtime.kube.kinds import NODE, POD, Key, Object
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.nodes import Node, tolerations
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.snapshot import Observation
from fairtime.kueue.observe.supply import placeholders
from fairtime.kueue.writer import Task, Writer
from fairtime.model.plan import Plan
from fairtime.model.pools import Pool

_IMAGE = "registry.k8s.io/pause:3.10"
"""A placeholder holds its host just as well if this cannot be pulled."""
_LIFETIME = 3600
"""In seconds on a host. It bounds what a placeholder costs while no controller is there to delete it."""
_MOST_AT_ONCE = 64


def tend_autoscaled_hosts(observation: Observation, plan: Plan, writer: Writer, namespace: str) -> list[str]:
    """Returns what could not be done, for the operator."""
    cluster, pools, tasks = observation.cluster, observation.pools, list[Task]()
    for node in cluster.nodes:
        pool = pools.pool_of_node.get(node.name)
        if pool and plan[pool.name].failure:
            continue
        if change := _keeping(node) if pool and node.host in plan[pool.name].growth.kept else letting_go(node):
            tasks.append(partial(writer.patch, NODE, Key("", node.name), change))
    doomed = [pod for pod in cluster.placeholders if not _is_current(pod, pools.by_name.get(pod.placeholder), cluster)]
    problems = []
    for name, state in observation.snapshot.pools.items():
        if state.pool.autoscaling and not plan[name].failure:
            own = [pod for pod in cluster.placeholders if pod.placeholder == name and pod not in doomed]
            pending, placed = placeholders(own, pools)
            if wanted := plan[name].growth.hosts:
                state.host_request = _create(state.pool, wanted - len(pending), writer, namespace)
                problems += [f"Pool {name} cannot ask for hosts: {state.host_request}"] if state.host_request else []
            # Such a cycle may not have come to all of the jobs that want hosts.
            in_doubt = plan[name].unfinished or state.spent is None
            doomed += _surplus(pending, placed, None if in_doubt else wanted, cluster)
    tasks += [partial(writer.delete, POD, pod.key, pod.uid) for pod in doomed if not pod.deleted_at]
    errors = (error for error in writer.run(tasks) if error and not error.outdated)
    return problems + [f"Cannot keep a host from the autoscaler, or let it go: {error}" for error in errors][:1]


def _create(pool: Pool, count: int, writer: Writer, namespace: str) -> str:
    """Returns any error. The first goes alone: if that is refused, so would the rest be."""
    tasks: list[Task] = [partial(writer.create, POD, placeholder(pool, namespace))] * min(count, _MOST_AT_ONCE)
    return str(next(filter(None, writer.run(tasks[:1])), None) or next(filter(None, writer.run(tasks[1:])), ""))


def _is_current(pod: Pod, pool: Pool | None, cluster: ClusterSnapshot) -> bool:
    """It has its pool's present shape, and has not gone to a host that is out of service for good."""
    node = cluster.node_named.get(pod.node)
    shaped = bool(pool and pool.autoscaling and pod.key.name.startswith(_prefix(pool)))
    return shaped and not (node and (node.cordoned or node.drain))


def _surplus(pending: list[Pod], placed: list[Pod], wanted: int | None, cluster: ClusterSnapshot) -> Iterator[Pod]:
    """`wanted` is None if that is not known."""
    yield from () if wanted is None else pending[wanted:]
    sent_to = {pod.host for pod in cluster.waiting_pods} if placed else set()
    for pod in placed:
        taken = any(other.workload for other in cluster.pods_on.get(pod.node, ()))
        if taken or cluster.node_named[pod.node].host in sent_to or wanted == 0:
            yield pod


def placeholder(pool: Pool, namespace: str) -> Object:
    metadata = {
        "generateName": _prefix(pool),
        "namespace": namespace,
        "labels": names.MANAGED_BY | {names.PLACEHOLDER: pool.name},
        "annotations": {
            **names.LASTING,
            # Kueue takes a pod that has this for one that it has placed and counted already.
            "kueue.x-k8s.io/podset-unconstrained-topology": "true",
        },
    }
    return {"apiVersion": POD.api_version, "kind": POD.name, "metadata": metadata, "spec": _spec(pool)}


def _prefix(pool: Pool) -> str:
    return f"placeholder-{pool.name}-{names.digest(_spec(pool))[:6]}-"


def _spec(pool: Pool) -> Object:
    assert pool.autoscaling
    container = {
        "name": "pause",
        "image": _IMAGE,
        "resources": {"limits": {name: each for name, each in pool.autoscaling.quantities.items() if name != "pods"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    return {
        "containers": [container],
        "nodeSelector": names.OUTSIDE_LABELS | pool.new_host_labels,
        "tolerations": tolerations(pool),
        "priorityClassName": names.PLACEHOLDER_PRIORITY,
        "activeDeadlineSeconds": _LIFETIME,
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
    }


def _keeping(node: Node) -> Object | None:
    if not (missing := [key for key in names.KEEPING if key not in node.kept_by]):
        return None
    ours = ",".join(sorted({*node.kept_by_us, *missing}))
    return {"metadata": {"annotations": dict.fromkeys(missing, "true") | {names.KEPT: ours}}}


def letting_go(node: Node) -> Object | None:
    """The patch that takes off the annotations which fairtime has put there, and no others."""
    return {"metadata": {"annotations": dict.fromkeys([*node.kept_by_us, names.KEPT])}} if node.kept_by_us else None
