"""Nodes, and which of them a pod may run on."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fairtime.cluster.client.kinds import Object
from fairtime.cluster.names import HOSTNAME
from fairtime.cluster.observe.fields import conditions
from fairtime.cluster.observe.resources import amounts
from fairtime.cluster.pins import required_terms


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


@dataclass(frozen=True)
class Node:
    name: str
    labels: Mapping[str, str]
    allocatable: Mapping[str, int]
    taints: tuple[Taint, ...]
    """Only those that keep pods off."""
    usable: bool

    @property
    def host(self) -> str:
        """What Kueue calls it, which on some clouds is not the Node's name."""
        return self.labels.get(HOSTNAME, self.name)


def read_node(obj: Object) -> Node:
    spec, labels, ready = obj.get("spec", {}), obj["metadata"].get("labels", {}), conditions(obj).get("Ready")
    taints = [Taint(each["key"], each.get("value", ""), each["effect"]) for each in spec.get("taints") or ()]
    blocking = tuple(taint for taint in taints if taint.effect != "PreferNoSchedule")
    troubled = spec.get("unschedulable") or any(taint.key.startswith("node.kubernetes.io/") for taint in blocking)
    usable = bool(ready and ready.true and HOSTNAME in labels and not troubled)
    return Node(obj["metadata"]["name"], labels, amounts(obj.get("status", {}).get("allocatable")), blocking, usable)


def placement_rules(spec: Object, affinity: Object) -> str:
    """A pod's selector, affinity and tolerations, as text that equal rules share."""
    return json.dumps([spec.get("nodeSelector") or {}, required_terms(affinity), spec.get("tolerations") or []])


def allowed_hosts(rules: str, nodes: list[Node], added: Sequence[Object] = ()) -> frozenset[str] | None:
    """None if it is all of the usable ones. `added` are the tolerations that the pool gives its pods."""
    selector, terms, tolerations = json.loads(rules)
    usable = [node for node in nodes if node.usable]
    allowed = frozenset(
        node.host
        for node in usable
        if selector.items() <= node.labels.items()
        and (not terms or any(_meets(node, term) for term in terms))
        and all(any(_tolerates(each, taint) for each in (*tolerations, *added)) for taint in node.taints)
    )
    return None if len(allowed) == len(usable) else allowed


def _meets(node: Node, term: Object) -> bool:
    tests = [(each, node.labels.get(each["key"])) for each in term.get("matchExpressions") or ()]
    tests += [(each, node.name) for each in term.get("matchFields") or ()]
    return bool(tests) and all(_holds(expression, value) for expression, value in tests)


def _holds(expression: Object, value: str | None) -> bool:
    operator: str = expression["operator"]
    values = expression.get("values") or []
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        difference = int(value or "") - int(values[0])
    except (ValueError, IndexError):
        return False
    return difference > 0 if operator == "Gt" else difference < 0


def _tolerates(toleration: Object, taint: Taint) -> bool:
    if toleration.get("effect") not in (None, "", taint.effect) or toleration.get("key") not in (None, "", taint.key):
        return False
    return bool(toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.value)
