"""How a pool's requests for hosts are faring, from its placeholder pods and what the autoscaler says of them."""

import math
from collections.abc import Iterable
from dataclasses import replace

from fairtime.kueue.observe.autoscaler import refusal
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.nodes import Pools
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.setbacks import Memory
from fairtime.model.reasons import Code
from fairtime.model.snapshot import HOSTS_TAKE, Supply

_LONGEST_IDLE = 2 * HOSTS_TAKE
"""For the first hosts of a gang. They cost money, and no budget pays for them."""
_REST = 4 * HOSTS_TAKE


def placeholders(pods: Iterable[Pod], pools: Pools) -> tuple[list[Pod], list[Pod]]:
    """Those that still wait for a host to be in service, the oldest first, and those that hold one."""
    pods = sorted((pod for pod in pods if not pod.deleted_at), key=lambda pod: (not pod.node, pod.created_at, pod.key))
    serving = {node.name for nodes in pools.nodes.values() for node in nodes if node.usable} if pods else set()
    return [pod for pod in pods if pod.node not in serving], [pod for pod in pods if pod.node in serving]


def read_supply(cluster: ClusterSnapshot, pools: Pools, pool: str, before: Supply, memory: Memory) -> Supply:
    pending, placed = placeholders((pod for pod in cluster.placeholders if pod.placeholder == pool), pools)
    rest = Supply() if memory.passed(before.gangs_from) else before
    if not pending:
        return rest
    if event := refusal(pending, cluster.autoscaler_events):
        supply = Supply(event.cause, event.message)
    else:
        supply = Supply(
            Code.NO_NEW_HOSTS if memory.passed(min(pod.created_at for pod in pending) + HOSTS_TAKE) else None
        )
    idle_until = min([memory.since(("holds a host", pod.key)) + _LONGEST_IDLE for pod in placed], default=math.inf)
    return replace(supply, gangs_from=idle_until + _REST if memory.passed(idle_until) else rest.gangs_from)
