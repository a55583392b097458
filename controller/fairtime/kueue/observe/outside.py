"""Pod sets with no GPUs that the pool's hosts cannot take, such as a Ray head that asks for a CPU host."""

from collections.abc import Iterable, Mapping

from fairtime.kueue.names import OUTSIDE_LABELS
from fairtime.kueue.observe.admissibility import no_host
from fairtime.kueue.observe.nodes import Node, allowed_hosts
from fairtime.kueue.observe.pools import Pools
from fairtime.kueue.observe.resources import take
from fairtime.kueue.observe.watches import View
from fairtime.kueue.observe.workloads import PodSetSpec
from fairtime.kueue.pins import Outside
from fairtime.model.jobs import offered

_MOST_PINNED = 50


class OtherHosts:
    """Nobody takes turns on these: such a job waits until one of them has room."""

    def __init__(self, view: View, pools: Pools) -> None:
        self._view, self._pools = view, pools
        self._hosts: dict[tuple[str, str, frozenset[tuple[str, int]]], frozenset[str]] = {}
        self._lefts: dict[str, dict[str, int]] = {}

    def hosts_for(self, pod_set: PodSetSpec, requests: Mapping[str, int], pool: str) -> frozenset[str]:
        """Empty if it can run in the pool."""
        if (key := (pool, pod_set.rules, frozenset(requests.items()))) not in self._hosts:
            inside = self._pools.usable(pool, self._pools.allowed(pool, pod_set.rules))
            fits = any(_room(self._pools.node_of_host[host].allocatable, requests) for host in inside)
            others = [] if fits else self._others(pool)
            allowed = allowed_hosts(pod_set.rules, others)
            self._hosts[key] = frozenset(node.host for node in others) if allowed is None else allowed
        return self._hosts[key]

    def pin(self, pod_set: PodSetSpec, requests: Mapping[str, int], pool: str, hosts: Iterable[str]) -> Outside:
        """Raises `UnplaceableError` while those hosts have too little room."""
        labels, nodes = (
            self._pools.by_name[pool].node_labels,
            [self._pools.node_of_host[host] for host in sorted(hosts)],
        )
        key = max(labels, key=lambda key: sum(node.labels.get(key) != labels[key] for node in nodes))
        room = {node.host: _room(self._left(node), requests) for node in nodes if node.labels.get(key) != labels[key]}
        if not room or (not pod_set.outside and sum(room.values()) < pod_set.pods):
            raise no_host(f"its pods {pod_set.name} must run outside pool {pool}, where none has room for them now")
        roomiest = sorted(room, key=lambda host: -room[host])[: max(_MOST_PINNED, pod_set.pods)]
        return Outside(tuple(roomiest), key, labels[key])

    def promise(self, outside: Outside, pods: int, requests: Mapping[str, int]) -> None:
        """Sets room aside for a job that has its turn, so that nobody is stopped for a second that wants the same."""
        for left in (self._left(self._pools.node_of_host[host]) for host in outside.hosts):
            pods -= (here := min(pods, _room(left, requests)))
            take(left, requests, here)

    def _others(self, pool: str) -> list[Node]:
        closed = {name for name, each in self._pools.by_name.items() if each.costs} | {pool}
        nodes = (node for node in self._view.nodes if node.usable and OUTSIDE_LABELS.items() <= node.labels.items())
        return [node for node in nodes if self._pools.pool_of_host.get(node.host) not in closed]

    def _left(self, node: Node) -> dict[str, int]:
        if node.name not in self._lefts:
            self._lefts[node.name] = dict(node.allocatable)
            for pod in self._view.pods_on.get(node.name, ()):
                take(self._lefts[node.name], pod.requests)
        return self._lefts[node.name]


def _room(amounts: Mapping[str, int], requests: Mapping[str, int]) -> int:
    return max(0, min(offered(amounts, name) // amount for name, amount in requests.items() if amount))
