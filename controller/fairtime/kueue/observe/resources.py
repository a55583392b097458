"""Amounts of resources, in Kueue's units: thousandths for CPU, whole numbers for everything else."""

import math
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache

from kubernetes.utils.quantity import parse_quantity

from fairtime.kube.kinds import Object
from fairtime.model.jobs import SOLE_USE, WHOLE_HOST, offered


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
