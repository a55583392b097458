"""A pool for each ResourceFlavor that has GPU quota."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from fairtime.budget.pools import MAX_PROFILES, MAX_TOLERATIONS, PoolSpec, overlap
from fairtime.budget.values import LONGEST_POOL_NAME
from fairtime.cluster.adoption.stock import GPU_LIKE, Namer, Stock, quotas
from fairtime.cluster.client.kinds import Object
from fairtime.cluster.names import HOSTNAME
from fairtime.cluster.observe.resources import number
from fairtime.model.pools import DEFAULT_RESOURCE, MIG_PREFIX, MIG_PROFILE


@dataclass
class DraftPool:
    entry: Object
    flavors: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.entry["name"])

    def cards(self, spec: Object, amount: str = "nominalQuota") -> float | None:
        """What a ClusterQueue or Cohort states for this pool. None if it states nothing, or only for a part."""
        costs = PoolSpec.model_validate(self.entry).to_pool().costs
        entries = [entry for flavor, entry in quotas(spec) if flavor in self.flavors and entry["name"] in costs]
        if not entries or any(amount not in entry for entry in entries):
            return None
        return sum(float(number(entry[amount])) * float(costs[entry["name"]]) for entry in entries)


def draft_pools(stock: Stock, notes: list[str]) -> list[DraftPool]:
    """The largest comes first, and so is the default."""
    offers: dict[str, Counter[str]] = defaultdict(Counter)
    for spec in (*stock.cluster_queues.values(), *stock.cohorts.values()):
        for flavor, entry in quotas(spec):
            if GPU_LIKE.fullmatch(entry["name"]):
                offers[flavor][entry["name"]] += int(number(entry["nominalQuota"]))
    pools: list[DraftPool] = []
    namer = Namer(LONGEST_POOL_NAME)
    for flavor in sorted(offers, key=lambda name: (-offers[name].total(), name)):
        if (found := stock.flavors.get(flavor)) is None:
            notes.append(f"ResourceFlavor {flavor} has quota but does not exist, so it gets no pool.")
            continue
        labels = found.get("nodeLabels") or _guess_labels(stock, flavor, offers[flavor], notes)
        if twin := next(
            (pool for pool in pools if overlap({"nodeLabels": pool.entry["nodeLabels"]}, {"nodeLabels": labels})), None
        ):
            notes.append(f"ResourceFlavor {flavor} overlaps pool {twin.name}, and is merged into it. Check its labels.")
            twin.flavors.append(flavor)
            continue
        entry = {"name": namer.name(flavor), "nodeLabels": labels} | _resources(flavor, offers[flavor], notes)
        pools.append(DraftPool(entry | _tolerations(flavor, found, notes), [flavor]))
        if found.get("topologyName"):
            notes.append(f"The Topology of ResourceFlavor {flavor}: fairtime's has one level, the host.")
    return pools


def _guess_labels(stock: Stock, flavor: str, offer: Counter[str], notes: list[str]) -> Object:
    """A label that all the nodes with these GPUs have, and no other node."""
    inside = [node for node in stock.nodes if any(node.allocatable.get(resource) for resource in offer)]
    names = {node.name for node in inside}
    shared = set.intersection(*(set(node.labels.items()) for node in inside)) if inside else set()
    shared -= {label for node in stock.nodes if node.name not in names for label in node.labels.items()}
    usable = [label for label in shared if label[0] != HOSTNAME]
    key, value = min(usable, key=lambda label: ("gpu" not in label[0], label), default=("gpu-class", "default"))
    advice = "which its nodes share. Check it" if usable else "which no node has yet. Label its nodes"
    notes.append(f"ResourceFlavor {flavor} has no nodeLabels. Its pool uses {key}={value}, {advice}.")
    return {key: value}


def _resources(flavor: str, offer: Counter[str], notes: list[str]) -> Object:
    names = [name for name, _ in offer.most_common()]
    profiles = [name for name in names if re.match(MIG_PROFILE, name.removeprefix(MIG_PREFIX))][:MAX_PROFILES]
    kept = profiles if names[0] in profiles else names[:1]
    if lost := [name for name in names if name not in kept]:
        notes.append(f"The quota for {', '.join(lost)} in ResourceFlavor {flavor}: a pool offers one kind of GPU.")
    if kept is profiles:
        return {"migProfiles": sorted(name.removeprefix(MIG_PREFIX) for name in profiles)}
    return {} if kept == [DEFAULT_RESOURCE] else {"resource": kept[0]}


def _tolerations(flavor: str, spec: Object, notes: list[str]) -> Object:
    stated = [*spec.get("tolerations", ()), *spec.get("nodeTaints", ())]
    found = [{part: each[part] for part in ("key", "value", "effect") if each.get(part)} for each in stated]
    kept = [each for at, each in enumerate(found) if "key" in each and each not in found[:at]][:MAX_TOLERATIONS]
    if any(each not in kept for each in found):
        notes.append(f"Some tolerations of ResourceFlavor {flavor}: a pool takes {MAX_TOLERATIONS}, each with a key.")
    if spec.get("nodeTaints"):
        notes.append(
            f"The nodeTaints of ResourceFlavor {flavor} keep no job out: every job of its pool tolerates them."
        )
    return {"tolerations": kept} if kept else {}
