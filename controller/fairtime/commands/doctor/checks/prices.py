"""Whether a pool charges for the part of a card that its nodes hand out, by GPU Feature Discovery's labels."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction

from fairtime.commands.doctor.facts import Facts
from fairtime.commands.doctor.findings import Finding, error, some, unchecked
from fairtime.model.pools import DEFAULT_RESOURCE, MIG_PREFIX, MIG_PROFILE, mig_cost

_SHARED = ".shared"
_PER_CARD = {1: (7, 4), 2: (3, 2), 3: (2,)}
"""By a MIG profile's compute slices. Extra memory, or a smaller card, makes it the second figure."""


def agree_with_labels(facts: Facts) -> Iterator[Finding]:
    pools = facts.pools()
    for pool in pools.by_name.values():
        unlabelled, wrong = [], defaultdict(list)
        for node in pools.nodes[pool.name]:
            for resource, cost in pool.costs.items():
                if not (resource.startswith("nvidia.com/") and node.allocatable.get(resource)):
                    continue
                prefix = resource.removesuffix(_SHARED)
                if not node.labels.keys() & {f"{prefix}.product", f"{prefix}.replicas"}:
                    unlabelled.append(node.name)
                elif per_card := _disagreement(prefix, cost, node.labels):
                    wrong[resource, per_card].append(node.name)
        for (resource, per_card), names in sorted(wrong.items()):
            charged = f"pool {pool.name} charges {pool.costs[resource]} of a card for one {resource}"
            fix = f"put those nodes in a pool of that resource with perCard: {per_card}"
            yield error(f"{charged}, but by their labels a card makes {per_card} on {some(names)}", fix)
        if unlabelled:
            cause = f"no label says how the cards of pool {pool.name} are divided on {some(unlabelled)}"
            yield unchecked(cause, "run NVIDIA's GPU Feature Discovery, or compare the pool's perCard yourself")


def _disagreement(prefix: str, cost: Fraction, labels: Mapping[str, str]) -> int | None:
    """How many devices a card makes, if `cost` says otherwise."""
    text = labels.get(f"{prefix}.replicas", "")
    replicas = max(1, int(text)) if text.isdecimal() else 1
    if profile := _mig_profile(prefix, labels):
        if replicas == 1 and prefix != DEFAULT_RESOURCE and cost >= mig_cost(profile):
            return None  # It is priced by its name, and perhaps for extra memory.
        counts = [replicas * count for count in _PER_CARD.get(int(profile[0]), (1,))]
        return None if 1 / cost in counts else counts[0]
    if labels.get("nvidia.com/vgpu.present") == "true":  # Only the hypervisor knows the rest of the card.
        return None if cost <= Fraction(1, replicas) else replicas
    return None if cost == Fraction(1, replicas) else replicas


def _mig_profile(prefix: str, labels: Mapping[str, str]) -> str | None:
    """The mixed strategy names it in the resource, and the single one in the product: A100-SXM4-40GB-MIG-1g.5gb."""
    product = labels.get(f"{prefix}.product", "").removesuffix("-SHARED")
    profile = prefix.removeprefix(MIG_PREFIX) if prefix.startswith(MIG_PREFIX) else product.partition("-MIG-")[2]
    return profile if re.match(MIG_PROFILE, profile) else None
