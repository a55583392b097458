"""Which nodes make up each pool, and what a job's pods come to there."""

from collections.abc import Iterable, Mapping

from fairtime.kube.kinds import Object
from fairtime.kueue.observe.nodes import Node, allowed_hosts
from fairtime.model.jobs import Placement, PodSet
from fairtime.model.pools import ACCELERATOR, Pool, pools_for
from fairtime.model.tree import Tree


class Pools:
    def __init__(self, tree: Tree, nodes: Iterable[Node]) -> None:
        self.by_name = {pool.name: pool for pool in tree.pools}
        self.nodes: dict[str, list[Node]] = {name: [] for name in self.by_name}
        self.contested: list[str] = []
        """Nodes that suit several pools equally. They serve the first."""
        self._priced = {resource for pool in tree.pools for resource in pool.costs}
        self.pool_of_host: dict[str, str] = {}
        self.pool_of_node: dict[str, Pool] = {}
        """By the Node's name, which may differ from its host's."""
        self.node_of_host: dict[str, Node] = {}
        self._usable: dict[str, frozenset[str]] = {}
        self._allowed: dict[tuple[str, str], frozenset[str] | None] = {}
        for node in sorted(nodes, key=lambda node: node.name):
            self.node_of_host[node.host] = node
            matches = [pool.name for pool in pools_for(tree.pools, node.labels, node.taints)]
            if matches:
                self.nodes[matches[0]].append(node)
                self.pool_of_host[node.host] = matches[0]
                self.pool_of_node[node.name] = self.by_name[matches[0]]
            if len(matches) > 1:
                self.contested.append(node.name)

    def pool_of(self, placements: Iterable[Placement]) -> str:
        """Empty if they are in none."""
        return next((self.pool_of_host[host] for host, _, _ in placements if host in self.pool_of_host), "")

    def group(self, pool: str, pods: int, requests: Mapping[str, int], hosts: frozenset[str] | None) -> PodSet:
        extras = tuple(sorted(self.by_name[pool].extras_of(requests).items()))
        return PodSet(pods, self.by_name[pool].units_of(requests), extras, hosts)

    def not_offered(self, pool: str, requests: Iterable[tuple[str, int]]) -> list[str]:
        """The kinds of GPU that the pods ask for and the pool has no price for. A node may have them all the same."""
        asked = {name for name, amount in requests if amount}
        gpus = {name for name in asked if name in self._priced or ACCELERATOR.fullmatch(name)}
        return sorted(gpus - self.by_name[pool].costs.keys())

    def usable(self, pool: str, hosts: frozenset[str] | None) -> frozenset[str]:
        """Spells out a None, which stands for all of the pool's usable hosts."""
        if hosts is None and pool not in self._usable:
            self._usable[pool] = frozenset(node.host for node in self.nodes[pool] if node.usable)
        return self._usable[pool] if hosts is None else hosts

    def allowed(self, pool: str, rules: str) -> frozenset[str] | None:
        if (pool, rules) not in self._allowed:
            self._allowed[pool, rules] = allowed_hosts(rules, self.nodes[pool], self.by_name[pool].tolerations)
        return self._allowed[pool, rules]


def tolerations(pool: Pool) -> list[Object]:
    """As a pod or a flavor states them."""
    return [
        {"key": key, "operator": "Exists" if value is None else "Equal"}
        | ({"value": value} if value else {})
        | ({"effect": effect} if effect else {})
        for key, value, effect in pool.tolerations
    ]
