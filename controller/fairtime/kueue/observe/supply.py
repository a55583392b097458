"""How a pool's requests for hosts are faring, from its placeholder pods and what the autoscaler says of them."""

import math
from collections.abc import Iterable

from fairtime.kueue.observe.autoscaler import refusal
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.nodes import Pools
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.setbacks import Memory
from fairtime.model.reasons import Code
from fairtime.model.snapshot import HOSTS_TAKE, PoolState, Supply

_LONGEST_IDLE = 2 * HOSTS_TAKE
"""For the first hosts of a gang, and those that never come into service. No budget pays for them."""
_REST = 4 * HOSTS_TAKE


def placeholders(pods: Iterable[Pod], pools: Pools) -> tuple[list[Pod], list[Pod]]:
    """Those that still wait for a host to be in service, the oldest first, and those that hold one."""
    pods = sorted((pod for pod in pods if not pod.deleted_at), key=lambda pod: (not pod.node, pod.created_at, pod.key))
    serving = {node.name for nodes in pools.nodes.values() for node in nodes if node.usable} if pods else set()
    return [pod for pod in pods if pod.node not in serving], [pod for pod in pods if pod.node in serving]


def read_supply(cluster: ClusterSnapshot, pools: Pools, before: PoolState, memory: Memory) -> Supply:
    """`before` is the pool in the last cycle."""
    pool = before.pool.name
    pending, placed = placeholders((pod for pod in cluster.placeholders if pod.placeholder == pool), pools)
    rest = Supply() if memory.passed(before.supply.gangs_from) else before.supply
    since = [pod.created_at for pod in pending]
    if before.host_request is not None:  # Placeholders may never be made, or never last. Each host that comes is news.
        since.append(memory.since(("wants hosts", pool, pools.usable(pool, None))))
    if not since:
        return rest
    trouble: Code | None
    if before.host_request:
        trouble, said = Code.NO_NEW_HOSTS, f"Kubernetes refused the request: {before.host_request}"
    elif event := refusal(pending, cluster.autoscaler_events):
        trouble, said = event.cause, f"The autoscaler said: {event.message}"
    else:
        trouble, said = Code.NO_NEW_HOSTS if memory.passed(min(since) + HOSTS_TAKE) else None, ""
    hosts_from = _rest_until((pod for pod in pending if pod.node), memory) or rest.hosts_from
    return Supply(trouble, said, max(hosts_from, _rest_until(placed, memory) or rest.gangs_from), hosts_from)


def _rest_until(on_hosts: Iterable[Pod], memory: Memory) -> float | None:
    """If one of them has held its host for too long."""
    latest = min([memory.since(("holds a host", pod.key)) + _LONGEST_IDLE for pod in on_hosts], default=math.inf)
    return latest + _REST if memory.passed(latest) else None
