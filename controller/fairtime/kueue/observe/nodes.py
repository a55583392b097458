"""Nodes, and which of them a pod may run on."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fairtime.kube.kinds import Object
from fairtime.kueue import host_marks
from fairtime.kueue.names import HOSTNAME
from fairtime.kueue.observe.resources import amounts
from fairtime.kueue.observe.selectors import Requirement
from fairtime.kueue.pins import required_terms
from fairtime.model.health import Drain, HostRecord
from fairtime.model.pools import Toleration


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


@dataclass(frozen=True)
class Node:
    name: str
    uid: str
    version: str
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

    @cached_property
    def taints(self) -> tuple[Taint, ...]:
        """The foreign ones that keep pods off."""
        taints = (Taint(each["key"], each.get("value", ""), each["effect"]) for each in self.foreign_taints)
        return tuple(taint for taint in taints if taint.effect != "PreferNoSchedule")

    @cached_property
    def usable(self) -> bool:
        troubled = self.cordoned or any(taint.key.startswith("node.kubernetes.io/") for taint in self.taints)
        return self.ready and HOSTNAME in self.labels and not (troubled or self.tainted or self.record.drain)

    @property
    def ready(self) -> bool:
        return self.conditions.get("Ready") == "True"

    @property
    def drain(self) -> Drain | None:
        """A cancelled one stops no further job."""
        return None if self.record.cancelled else self.record.drain

    @property
    def drained(self) -> bool:
        return host_marks.DRAINED in self.labels

    @property
    def host(self) -> str:
        """What Kueue calls it, which on some clouds is not the Node's name."""
        return self.labels.get(HOSTNAME, self.name)


def read_node(obj: Object) -> Node:
    metadata, spec, status = obj["metadata"], obj.get("spec", {}), obj.get("status", {})
    taints = spec.get("taints") or ()
    return Node(
        name=metadata["name"],
        uid=metadata.get("uid", ""),
        version=metadata.get("resourceVersion", ""),
        labels=metadata.get("labels", {}),
        addresses=tuple(each["address"] for each in status.get("addresses") or ()),
        conditions={each["type"]: each["status"] for each in status.get("conditions") or ()},
        allocatable=amounts(status.get("allocatable")),
        cordoned=bool(spec.get("unschedulable")),
        foreign_taints=tuple(each for each in taints if each["key"] != host_marks.TAINT),
        record=host_marks.read_record(metadata.get("annotations", {}).get(host_marks.ANNOTATION)),
        tainted=any(each["key"] == host_marks.TAINT for each in taints),
    )


def placement_rules(spec: Object, affinity: Object) -> str:
    """A pod's selector, affinity and tolerations, as text that equal rules share."""
    return json.dumps([spec.get("nodeSelector") or {}, required_terms(affinity), spec.get("tolerations") or []])


def allowed_hosts(rules: str, nodes: list[Node], added: Sequence[Toleration] = ()) -> frozenset[str] | None:
    """None if it is all of the usable ones. `added` are the tolerations that the pool gives its pods."""
    selector, terms, stated = json.loads(rules)
    tolerations = [*map(_toleration, stated), *added]
    usable = [node for node in nodes if node.usable]
    allowed = frozenset(
        node.host
        for node in usable
        if selector.items() <= node.labels.items()
        and (not terms or any(meets(node, term) for term in terms))
        and all(any(each.covers(*taint) for each in tolerations) for taint in node.taints)
    )
    return None if len(allowed) == len(usable) else allowed


def meets(node: Node, term: Object) -> bool:
    tests = [(each, node.labels.get(each["key"])) for each in term.get("matchExpressions") or ()]
    tests += [(each, node.name) for each in term.get("matchFields") or ()]
    return bool(tests) and all(Requirement.read(expression).holds(value) for expression, value in tests)


def _toleration(stated: Object) -> Toleration:
    value = None if stated.get("operator") == "Exists" else stated.get("value", "")
    return Toleration(stated.get("key") or None, value, stated.get("effect") or None)
