"""Which nodes make up each pool, and what a job's pods come to there."""

from collections.abc import Iterable

from fairtime.cluster.client.kinds import Object
from fairtime.cluster.observe.nodes import Node, allowed_hosts
from fairtime.cluster.observe.workloads import PodSet
from fairtime.model.jobs import PodGroup, Spot
from fairtime.model.pools import ACCELERATOR, Pool, pools_for
from fairtime.model.tree import Tree


class Pools:
    def __init__(self, tree: Tree, nodes: Iterable[Node]) -> None:
        self.by_name = {pool.name: pool for pool in tree.pools}
        self.nodes: dict[str, list[Node]] = {name: [] for name in self.by_name}
        self.contested: list[str] = []
        """Nodes that suit several pools equally. They serve the first."""
        self._priced = {resource for pool in tree.pools for resource in pool.costs}
        self._pool_of_host: dict[str, str] = {}
        self._allowed: dict[tuple[str, str], frozenset[str] | None] = {}
        for node in sorted(nodes, key=lambda node: node.name):
            matches = [pool.name for pool in pools_for(tree.pools, node.labels, node.taints)]
            if matches:
                self.nodes[matches[0]].append(node)
                self._pool_of_host[node.host] = matches[0]
            if len(matches) > 1:
                self.contested.append(node.name)

    def pool_of(self, spots: Iterable[Spot]) -> str:
        """Empty if they are in none."""
        return next((self._pool_of_host[host] for host, _, _ in spots if host in self._pool_of_host), "")

    def groups(self, pool: str, pod_sets: Iterable[PodSet]) -> tuple[PodGroup, ...]:
        units_of, extras_of = self.by_name[pool].units_of, self.by_name[pool].extras_of
        return tuple(
            PodGroup(
                pods=pod_set.pods,
                gpus=units_of(dict(pod_set.requests)),
                extras=tuple(extras_of(dict(pod_set.requests)).items()),
                hosts=self._hosts(pool, pod_set.rules),
                together=pod_set.together,
            )
            for pod_set in pod_sets
        )

    def not_offered(self, pool: str, pod_sets: Iterable[PodSet]) -> list[str]:
        """The kinds of GPU that the pods ask for and the pool has no price for. A node may have them all the same."""
        asked = {name for pod_set in pod_sets for name, amount in pod_set.requests if amount}
        gpus = {name for name in asked if name in self._priced or ACCELERATOR.fullmatch(name)}
        return sorted(gpus - self.by_name[pool].costs.keys())

    def _hosts(self, pool: str, rules: str) -> frozenset[str] | None:
        if (pool, rules) not in self._allowed:
            self._allowed[pool, rules] = allowed_hosts(rules, self.nodes[pool], tolerations(self.by_name[pool]))
        return self._allowed[pool, rules]


def tolerations(pool: Pool) -> list[Object]:
    """As a pod or a flavor states them."""
    return [
        {"key": key, "operator": "Exists" if value is None else "Equal"}
        | ({"value": value} if value else {})
        | ({"effect": effect} if effect else {})
        for key, value, effect in pool.tolerations
    ]
