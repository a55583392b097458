"""Nodes: which pool each belongs to, and which of them a pod's selector, affinity and tolerations allow.

Kueue and the policy know a node by its hostname label, and call it a *host*. On some clouds that is not the Node's
name. A Node also carries fairtime's record of its health, so that any replica can carry on from it.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from fairtime.kube.kinds import Object
from fairtime.kueue.names import DRAINED, DRAINING, HEALTH, HOSTNAME, KEEPING, KEPT, OUTSIDE_LABELS
from fairtime.kueue.observe.fields import Requirement, amounts
from fairtime.kueue.pins import required_terms
from fairtime.model.health import Drain, HostRecord
from fairtime.model.jobs import Placement, PodSet
from fairtime.model.pools import ACCELERATOR, Pool, Toleration, pools_for
from fairtime.model.reasons import Code, Reason
from fairtime.model.snapshot import Domain
from fairtime.model.tree import Tree

_OF_TROUBLE = "node.kubernetes.io/"
"""Begins the taints that Kubernetes puts on a node which is down, cordoned or short of something."""
_BLANK = HostRecord()
# An adapter takes no settings for a bare dataclass, and does for a union.
_JSON: TypeAdapter[HostRecord | None] = TypeAdapter(
    HostRecord | None, config=ConfigDict(alias_generator=to_camel, allow_inf_nan=False)
)


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


@dataclass(frozen=True)
class Node:
    name: str
    uid: str
    version: str = field(compare=False)
    """It changes with each heartbeat, which is no news."""
    labels: Mapping[str, str]
    addresses: tuple[str, ...]
    conditions: Mapping[str, str]
    """Each one's status."""
    allocatable: Mapping[str, int]
    cordoned: bool
    foreign_taints: tuple[Object, ...]
    """All but fairtime's, as they must be written back."""
    record: HostRecord
    tainted: bool
    """It has fairtime's taint."""
    missing_levels: tuple[str, ...] = ()
    """The labels of its pool's topology that it lacks, as `Pools` finds. Kueue places nothing on such a node."""
    withheld: Mapping[str, int] = field(default_factory=dict)
    """What it has, and does not offer. That is how a device plugin shows a failed GPU."""
    in_transit: bool = False
    """Its pool grows, and it has no GPUs or a taint that the pool does not expect: it is on its way in or out."""
    unborn: bool = False
    """It stands for the hosts that its pool could add, and has only the labels that those are sure to have."""
    kept_by: frozenset[str] = field(default=frozenset(), compare=False)
    """Its annotations that keep an autoscaler from removing it. They bear on no job, so they are no news."""
    kept_by_us: frozenset[str] = field(default=frozenset(), compare=False)

    @cached_property
    def taints(self) -> tuple[Taint, ...]:
        """The foreign ones that keep pods off."""
        taints = (Taint(each["key"], each.get("value", ""), each["effect"]) for each in self.foreign_taints)
        return tuple(taint for taint in taints if taint.effect != "PreferNoSchedule")

    @cached_property
    def usable(self) -> bool:
        troubled = self.cordoned or self.in_transit or any(taint.key.startswith(_OF_TROUBLE) for taint in self.taints)
        labelled = HOSTNAME in self.labels and not self.missing_levels
        return self.ready and labelled and not (troubled or self.tainted or self.record.drain)

    @property
    def ready(self) -> bool:
        return self.conditions.get("Ready") == "True"

    @property
    def drain(self) -> Drain | None:
        """A cancelled one stops no further job."""
        return None if self.record.cancelled else self.record.drain

    @property
    def drained(self) -> bool:
        return DRAINED in self.labels

    @property
    def host(self) -> str:
        """What Kueue calls it, which on some clouds is not the Node's name."""
        return self.labels.get(HOSTNAME, self.name)


def read_node(obj: Object) -> Node:
    metadata, spec, status = obj["metadata"], obj.get("spec", {}), obj.get("status", {})
    taints, allocatable = spec.get("taints") or (), amounts(status.get("allocatable"))
    annotations = metadata.get("annotations", {})
    return Node(
        name=metadata["name"],
        uid=metadata.get("uid", ""),
        version=metadata.get("resourceVersion", ""),
        labels=metadata.get("labels", {}),
        addresses=tuple(each["address"] for each in status.get("addresses") or ()),
        conditions={each["type"]: each["status"] for each in status.get("conditions") or ()},
        allocatable=allocatable,
        withheld=Counter(amounts(status.get("capacity"))) - Counter(allocatable),
        cordoned=bool(spec.get("unschedulable")),
        foreign_taints=tuple(each for each in taints if each["key"] != DRAINING),
        record=read_record(annotations.get(HEALTH)),
        tainted=any(each["key"] == DRAINING for each in taints),
        kept_by=frozenset(key for key in KEEPING if annotations.get(key) == "true"),
        kept_by_us=frozenset(annotations.get(KEPT, "").split(",")).intersection(KEEPING),
    )


def _unborn(pool: Pool) -> Node:
    assert pool.autoscaling
    name = pool.new_hosts[0]
    labels, offer = OUTSIDE_LABELS | pool.new_host_labels | {HOSTNAME: name}, pool.autoscaling.allocatable
    return Node(name, "", "", labels, (), {"Ready": "True"}, offer, False, (), _BLANK, False, unborn=True)


def read_record(text: str | None) -> HostRecord:
    try:
        return _JSON.validate_json(text or "null") or _BLANK
    except ValidationError:
        return _BLANK


def write_record(record: HostRecord) -> str | None:
    """None if there is nothing to remember, which in a merge patch removes the annotation."""
    return None if record == _BLANK else _JSON.dump_json(record, by_alias=True, exclude_defaults=True).decode()


def placement_rules(spec: Object, affinity: Object) -> str:
    """A pod's selector, affinity and tolerations, as text that equal rules share."""
    return json.dumps([spec.get("nodeSelector") or {}, required_terms(affinity), spec.get("tolerations") or []])


def allowed_hosts(rules: str, nodes: list[Node], added: Sequence[Toleration] = ()) -> frozenset[str] | None:
    """None if it is all of the usable ones. `added` are the tolerations that the pool gives its pods.

    Hosts that are out of service count too, so that a job which needs one is told to wait, and not that it never fits.
    """
    selector, terms, stated = json.loads(rules)
    tolerations = [*map(_toleration, stated), *added]
    allowed = frozenset(
        node.host
        for node in nodes
        if selector.items() <= node.labels.items()
        and (not terms or any(meets(node, term) for term in terms))
        and all(
            any(each.covers(*taint) for each in tolerations)
            for taint in node.taints
            if not taint.key.startswith(_OF_TROUBLE)
        )
    )
    return None if all(node.host in allowed for node in nodes if node.usable) else allowed


def meets(node: Node, term: Object) -> bool:
    tests = [(each, node.labels.get(each["key"])) for each in term.get("matchExpressions") or ()]
    if node.unborn and any(value is None for _, value in tests):  # It may turn out to have any value.
        return False
    tests += [(each, node.name) for each in term.get("matchFields") or ()]
    return bool(tests) and all(Requirement.read(expression).holds(value) for expression, value in tests)


def _toleration(stated: Object) -> Toleration:
    value = None if stated.get("operator") == "Exists" else stated.get("value", "")
    return Toleration(stated.get("key") or None, value, stated.get("effect") or None)


class UnplaceableError(Exception):
    def __init__(self, reason: Reason) -> None:
        super().__init__(str(reason))
        self.reason = reason


def no_host(why: str) -> UnplaceableError:
    return UnplaceableError(Reason(Code.NO_SUITABLE_HOST, f"It waits for a host that could run it: {why}."))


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
        self.domain_of_host: dict[str, Domain] = {}
        """Its narrowest, in a pool with a topology."""
        self._usable: dict[str, frozenset[str]] = {}
        self._allowed: dict[tuple[str, str], frozenset[str] | None] = {}
        self.unborn = {pool.name: _unborn(pool) for pool in tree.pools if pool.new_hosts}
        """By pool, for those that grow. Jobs are matched against it as against the pool's nodes."""
        self.node_of_host |= {node.host: node for node in self.unborn.values()}
        self._with_new: dict[frozenset[str], frozenset[str]] = {}
        for node in sorted(nodes, key=lambda node: node.name):
            self.node_of_host[node.host] = node
            if matches := pools_for(tree.pools, node.labels, node.taints):
                self._add(node, matches[0])
            if len(matches) > 1:
                self.contested.append(node.name)

    def _add(self, node: Node, pool: Pool) -> None:
        expected = not pool.autoscaling or all(pool.tolerates(*taint) for taint in node.taints)
        bare = node.allocatable and not pool.units_of(node.allocatable)  # A published host has no such list.
        if not expected or (pool.autoscaling and bare):
            node = self.node_of_host[node.host] = replace(node, in_transit=True)
        if missing := tuple([level for level in pool.topology if level not in node.labels]):
            node = self.node_of_host[node.host] = replace(node, missing_levels=missing)
        elif pool.topology:
            self.domain_of_host[node.host] = tuple([node.labels[level] for level in pool.topology])
        self.nodes[pool.name].append(node)
        self.pool_of_host[node.host], self.pool_of_node[node.name] = pool.name, pool

    @property
    def elsewhere(self) -> set[str]:
        """The shared pools that only other clusters have hosts in. A cluster with no host at all is set up wrong."""
        empty = self._empty()
        return {name for name in empty if self.by_name[name].shared} if len(empty) < len(self.nodes) else set()

    @property
    def missing(self) -> set[str]:
        """The pools that should have a node here, and have none."""
        return self._empty() - self.elsewhere

    def _empty(self) -> set[str]:
        return {name for name, nodes in self.nodes.items() if not (nodes or name in self.unborn)}

    def pool_of(self, placements: Iterable[Placement]) -> str:
        """Empty if they are in none."""
        return next((self.pool_of_host[host] for host, _, _ in placements if host in self.pool_of_host), "")

    def group(self, pool: str, pods: int, requests: Mapping[str, int], hosts: frozenset[str] | None) -> PodSet:
        extras = tuple(sorted(self.by_name[pool].extras_of(requests).items()))
        if hosts and pool in self.unborn and self.unborn[pool].host in hosts:
            if hosts not in self._with_new:
                self._with_new[hosts] = hosts.union(self.by_name[pool].new_hosts)
            hosts = self._with_new[hosts]
        return PodSet(pods, self.by_name[pool].units_of(requests), extras, hosts)

    def not_offered(self, pool: str, requests: Iterable[tuple[str, int]]) -> list[str]:
        """The kinds of GPU that the pods ask for and the pool has no price for. A node may have them all the same."""
        asked = {name for name, amount in requests if amount}
        gpus = {name for name in asked if name in self._priced or ACCELERATOR.fullmatch(name)}
        return sorted(gpus - self.by_name[pool].costs.keys())

    def usable(self, pool: str, hosts: frozenset[str] | None) -> frozenset[str]:
        """Spells out a None, which stands for all of the pool's usable hosts."""
        if hosts is None and pool not in self._usable:
            self._usable[pool] = frozenset(node.host for node in self.candidates(pool) if node.usable)
        return self._usable[pool] if hosts is None else hosts

    def allowed(self, pool: str, rules: str) -> frozenset[str] | None:
        if (pool, rules) not in self._allowed:
            self._allowed[pool, rules] = allowed_hosts(rules, self.candidates(pool), self.by_name[pool].tolerations)
        return self._allowed[pool, rules]

    def candidates(self, pool: str) -> list[Node]:
        """Its nodes, and one like those that it could add."""
        return [*self.nodes[pool], self.unborn[pool]] if pool in self.unborn else self.nodes[pool]


def tolerations(pool: Pool) -> list[Object]:
    """As a pod or a flavor states them."""
    return [
        {"key": key, "operator": "Exists" if value is None else "Equal"}
        | ({"value": value} if value else {})
        | ({"effect": effect} if effect else {})
        for key, value, effect in pool.tolerations
    ]
