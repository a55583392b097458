"""A pool of hosts, and what its devices cost."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

DEFAULT_RESOURCE = "nvidia.com/gpu"
MIG_PREFIX = "nvidia.com/mig-"
MIG_PROFILE = r"^([1-7])g\.([0-9]{1,4})gb([.+-][a-z.]{1,12})?$"
ACCELERATOR = re.compile(r"nvidia\.com/(gpu|mig-).*|amd\.com/gpu")
"""Resources that are never handed out for free, even where no pool puts a price on them."""
CLASS_PREFIX = "DeviceClass "
"""With a class's name, it stands for the devices that pods claim through DRA. No real resource has a space."""
UNITS = {"Ti": 2**40, "T": 10**12, "Gi": 2**30, "G": 10**9, "Mi": 2**20, "M": 10**6, "Ki": 2**10}
"""Of the amounts that a host offers."""

_MOST_PODS = 110
"""The kubelet's default."""


class Toleration(NamedTuple):
    """Each None stands for any."""

    key: str | None
    value: str | None = None
    effect: str | None = None

    def covers(self, key: str, value: str, effect: str) -> bool:
        return self.key in (None, key) and self.value in (None, value) and self.effect in (None, effect)


@dataclass(frozen=True)
class Autoscaling:
    """How far a pool may grow, and what a new host is known to be like before it is there."""

    max_hosts: int
    host_resources: Mapping[str, int]
    """What it offers to jobs: thousandths for CPU, whole numbers for everything else."""
    host_labels: Mapping[str, str] = field(default_factory=dict)
    """Besides the pool's own."""

    @property
    def allocatable(self) -> dict[str, int]:
        return {"pods": _MOST_PODS, **self.host_resources}

    @property
    def quantities(self) -> dict[str, str]:
        """Its resources as a manifest states them."""
        return {name: _quantity(name, amount) for name, amount in self.host_resources.items()}


def _quantity(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    return next((f"{amount // size}{unit}" for unit, size in UNITS.items() if amount % size == 0), str(amount))


@dataclass(frozen=True)
class Pool:
    """The hosts that carry all of `node_labels`, less those that `pools_for` gives to another pool.

    Within a pool, GPUs are counted in *units*, so that every amount is whole. A unit is one device, except where MIG
    profiles of several sizes are mixed. People and Prometheus are told whole cards.
    """

    name: str
    node_labels: Mapping[str, str] = field(default_factory=dict)
    costs: Mapping[str, Fraction] = field(default_factory=lambda: {DEFAULT_RESOURCE: Fraction(1)})
    """The part of a card that one of each resource is. Empty for a pool with no GPUs."""
    tolerations: tuple[Toleration, ...] = ()
    card_memory: int | None = None
    """In GB, if the costs of MIG profiles allow for it."""
    topology: tuple[str, ...] = ()
    """Its *levels*, as node labels, the widest first. Hosts that agree on one and on all above it are a *domain*."""
    mapped_to: str | None = None
    """If its GPUs are those of a DeviceClass, the resource under which Kueue counts them."""
    max_window: float | None = None
    """Its window cap, if that is not the tree's."""
    price: float | None = None
    """Of a card for an hour, in the lab's own currency."""
    shared: bool = False
    """Its usage counts, at its price, in every shared pool of every cluster of the fleet."""
    autoscaling: Autoscaling | None = None
    """None if its hosts come and go without fairtime's asking."""

    @cached_property
    def new_hosts(self) -> tuple[str, ...]:
        """Names for the hosts that it could add. No real host can have one."""
        most = self.autoscaling.max_hosts if self.autoscaling else 0
        return tuple([f"new host {number:04} of {self.name}" for number in range(most)])

    @property
    def largest_size(self) -> int:
        """The units that it can grow to, and 0 if it does not grow."""
        return self.autoscaling.max_hosts * self.units_of(self.autoscaling.host_resources) if self.autoscaling else 0

    @property
    def new_host_labels(self) -> dict[str, str]:
        return {**self.node_labels, **(self.autoscaling.host_labels if self.autoscaling else {})}

    @property
    def device_class(self) -> str | None:
        return next((name.removeprefix(CLASS_PREFIX) for name in self.costs if name.startswith(CLASS_PREFIX)), None)

    @property
    def offer(self) -> str:
        return " and ".join(self.costs) or "no GPUs"

    def in_kueue(self, resource: str) -> str:
        """Kueue's name for one of the resources in `costs`."""
        return self.mapped_to or resource

    def tolerates(self, key: str, value: str, effect: str) -> bool:
        return any(each.covers(key, value, effect) for each in self.tolerations)

    @property
    def mixed(self) -> bool:
        return len(self.costs) > 1

    @cached_property
    def unit(self) -> Fraction:
        """In cards."""
        if self.mixed:
            return Fraction(1, math.lcm(*(cost.denominator for cost in self.costs.values())))
        return next(iter(self.costs.values()), Fraction(1))

    @cached_property
    def units(self) -> Mapping[str, int]:
        return {resource: int(cost / self.unit) for resource, cost in self.costs.items()}

    def units_of(self, amounts: Mapping[str, int]) -> int:
        return sum([max(0, amounts.get(resource, 0)) * units for resource, units in self.units.items()])

    def extras_of(self, amounts: Mapping[str, int]) -> dict[str, int]:
        """All that a count of units does not say, which in a mixed pool includes the profiles."""
        return {name: amount for name, amount in amounts.items() if self.mixed or name not in self.costs}

    def cards(self, units: int) -> float:
        """An int where it is whole."""
        whole, rest = divmod(units * self.unit.numerator, self.unit.denominator)
        return round(whole + rest / self.unit.denominator, 6) if rest else whole

    def describe(self, units: int) -> str:
        cards = self.cards(units)
        return f"{format_cards(cards)} GPU{'' if cards == 1 else 's'}"


def class_resource(device_class: str) -> str:
    return CLASS_PREFIX + device_class


def pools_for(pools: Iterable[Pool], labels: Mapping[str, str], taints: Sequence[tuple[str, str, str]]) -> list[Pool]:
    """The pools that a node belongs to. If the tree is right for the cluster, that is one at most.

    Of those whose labels it has, it is the one whose tolerations suit its taints best: the pool that tolerates most of
    them, and then the one with the fewest tolerations. So pools can differ by taints alone, or by having none.
    """
    matches = [pool for pool in pools if pool.node_labels.items() <= labels.items()]
    if len(matches) < 2:
        return matches
    # Kubernetes sets its own taints while a node is in trouble, which must not move it to another pool.
    lasting = [taint for taint in taints if not taint[0].startswith("node.kubernetes.io/")]
    fits = [(sum(pool.tolerates(*taint) for taint in lasting), -len(pool.tolerations)) for pool in matches]
    return [pool for pool, fit in zip(matches, fits, strict=True) if fit == max(fits)]


def format_cards(cards: float) -> str:
    return f"{cards:.2f}".rstrip("0").rstrip(".")


def mig_cost(profile: str, card_memory: int | None = None) -> Fraction:
    """The larger of its part of a card's 7 compute slices and of its 8 memory slices. Both sizes are in GB."""
    match = re.match(MIG_PROFILE, profile)
    assert match
    slices, memory = int(match[1]), int(match[2])
    usual = {3: 4, 7: 8}.get(slices, slices)
    eighths = min(8, round(8 * memory / card_memory)) if card_memory else usual
    return max(Fraction(slices, 7), Fraction(eighths, 8))
