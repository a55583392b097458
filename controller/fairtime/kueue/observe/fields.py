"""The parts that objects of many kinds share: times, conditions, owners, amounts of resources and selectors.

Each is read as Kubernetes itself reads it, so that fairtime and the scheduler agree on what fits where. Amounts are in
Kueue's units: thousandths for CPU, whole numbers for everything else.
"""

import math
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from kubernetes.utils.quantity import parse_quantity

from fairtime.kube.kinds import Kind, Object
from fairtime.kueue.names import REPLACED_SINCE
from fairtime.kueue.state import Condition
from fairtime.model.jobs import SOLE_USE, WHOLE_HOST, offered, shared


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def conditions(obj: Object) -> dict[str, Condition]:
    return {
        each["type"]: Condition(
            each["status"] == "True",
            shared(each.get("reason", "")),
            shared(each.get("message", "")),
            seconds(each["lastTransitionTime"]) if each.get("lastTransitionTime") else 0.0,
            each.get("observedGeneration", 0),
        )
        for each in obj.get("status", {}).get("conditions") or ()
    }


class Ref(NamedTuple):
    kind: Kind
    name: str
    uid: str


def owners(obj: Object) -> list[Ref]:
    """The controlling one first, and pods last."""
    refs = obj["metadata"].get("ownerReferences") or ()
    ordered = sorted(refs, key=lambda ref: (not ref.get("controller"), ref["kind"] == "Pod"))
    return [Ref(shared(Kind(ref["apiVersion"], ref["kind"])), ref["name"], ref["uid"]) for ref in ordered]


def owner(obj: Object) -> Ref | None:
    """A group of pods has no controlling owner, and its first pod stands for it."""
    return next(iter(owners(obj)), None)


def controller(obj: Object) -> Ref | None:
    """The owner that made it. A tenant may add any other to its ownerReferences.

    A replica that fairtime has taken out of its ReplicaSet has no controller, and a label that no tenant can set.
    """
    metadata = obj["metadata"]
    controlled = any(ref.get("controller") for ref in metadata.get("ownerReferences") or ())
    return owner(obj) if controlled or REPLACED_SINCE in (metadata.get("labels") or {}) else None


def amounts(quantities: Mapping[str, str | int] | None) -> Counter[str]:
    return Counter({name: _amount(quantity, name == "cpu") for name, quantity in (quantities or {}).items()})


def take(room: dict[str, int], requests: Mapping[str, int], pods: int = 1) -> None:
    """Subtracts from a host's room, which need not list what every host has."""
    room.update({name: offered(room, name) - pods * amount for name, amount in requests.items()})


def pod_requests(spec: Object) -> Counter[str]:
    """What the scheduler sets aside for a pod: its containers and sidecars, or its largest init step if more."""
    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            sidecars += _requests(container)
        else:
            peak |= sidecars + _requests(container)
    total = sum(map(_requests, spec.get("containers") or ()), sidecars) | peak | _requests(spec)
    return total + amounts(spec.get("overhead")) + Counter(pods=1)


def _requests(holder: Object) -> Counter[str]:
    resources = holder.get("resources") or {}
    return amounts((resources.get("limits") or {}) | (resources.get("requests") or {}))


@lru_cache(maxsize=4096)
def number(quantity: object) -> Decimal:
    return Decimal(parse_quantity(quantity))  # type: ignore[no-untyped-call]


def _amount(quantity: str | int, thousandths: bool) -> int:
    return math.ceil(number(quantity) * (1000 if thousandths else 1))


def host_ports(spec: Object) -> Counter[str]:
    """As resources of which a host has one each, so that the policy counts them like any other."""
    sidecars = [each for each in spec.get("initContainers") or () if each.get("restartPolicy") == "Always"]
    ports = (port for each in (*(spec.get("containers") or ()), *sidecars) for port in each.get("ports") or ())
    return Counter(
        {
            f"{SOLE_USE}port {number}/{port.get('protocol', 'TCP')}": WHOLE_HOST
            for port in ports
            if (number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")))
        }
    )


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    @staticmethod
    def read(expression: Object) -> "Requirement":
        return Requirement(expression["key"], expression["operator"], frozenset(expression.get("values") or ()))

    def holds(self, value: str | None) -> bool:
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        try:
            difference = int(value or "") - int(min(self.values))
        except ValueError:
            return False
        return difference > 0 if self.operator == "Gt" else difference < 0

    def __str__(self) -> str:
        values = ",".join(sorted(self.values))
        return f"{self.key}={values}" if self.operator == "In" else f"{self.key} {self.operator} {values}".strip()


Selector = frozenset[Requirement]


def read_selector(selector: Object) -> Selector:
    exact = (Requirement(key, "In", frozenset([value])) for key, value in (selector.get("matchLabels") or {}).items())
    return frozenset((*exact, *map(Requirement.read, selector.get("matchExpressions") or ())))


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.holds(labels.get(requirement.key)) for requirement in selector)
