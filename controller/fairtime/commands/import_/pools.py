"""A pool for each ResourceFlavor that has GPU quota."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import combinations

from fairtime.budget.schema import MAX_PROFILES, MAX_TOLERATIONS, PoolSpec, overlap
from fairtime.budget.values import LONGEST_POOL_NAME
from fairtime.commands.import_.stock import GPU_LIKE, Namer, Stock, quotas
from fairtime.kube.kinds import Object
from fairtime.kueue.names import HOSTNAME
from fairtime.kueue.observe.fields import number
from fairtime.kueue.observe.nodes import Node
from fairtime.model.pools import (
    CLASS_PREFIX,
    DEFAULT_RESOURCE,
    MIG_PREFIX,
    MIG_PROFILE,
    Pool,
    Toleration,
    format_cards,
    pools_for,
)
from fairtime.model.wording import abridged

_GROWING = "If an autoscaler adds its hosts, give it `autoscaling`, or none will be added."


@dataclass(eq=False)
class DraftPool:
    entry: Object
    flavors: list[str]

    @property
    def name(self) -> str:
        return str(self.entry["name"])

    @cached_property
    def pool(self) -> Pool:
        return PoolSpec.model_validate(self.entry).to_pool()

    def covers(self, flavor: str, quota: Object) -> bool:
        return flavor in self.flavors and quota["name"] in self.pool.costs

    def quotas(self, spec: Object) -> list[Object]:
        """A ClusterQueue's or Cohort's entries for this pool's GPUs."""
        return [quota for flavor, quota in quotas(spec) if self.covers(flavor, quota)]

    def cards(self, spec: Object, amount: str = "nominalQuota") -> float | None:
        """What a ClusterQueue or Cohort states for this pool. None if it states nothing, or only for a part."""
        entries = self.quotas(spec)
        if not entries or any(amount not in entry for entry in entries):
            return None
        return float(sum(int(number(entry[amount])) * self.pool.costs[entry["name"]] for entry in entries))

    def unlent(self, queue: Object) -> Fraction:
        """The cards of a ClusterQueue's quota that no other queue can borrow."""
        cards = Fraction(0)
        for entry in self.quotas(queue):
            lent = entry.get("lendingLimit", entry["nominalQuota"]) if queue.get("cohortName") else 0
            cards += max(0, int(number(entry["nominalQuota"]) - number(lent))) * self.pool.costs[entry["name"]]
        return cards


def draft_pools(stock: Stock, notes: list[str]) -> list[DraftPool]:
    """The one that most queues try first comes first, and so is the default. Among equals, the largest does."""
    offers = _offers(stock, notes)
    namer = Namer(LONGEST_POOL_NAME)
    pools = []
    for selector, flavors in _distinct(stock, offers, notes):
        offer = sum((offers[flavor] for flavor in flavors), Counter[str]())
        entry = {"name": namer.name(flavors[0])} | selector | _resources(flavors[0], offer, notes)
        entry["topology"] = _levels(stock, flavors, notes)
        pools.append(DraftPool({key: value for key, value in entry.items() if value}, flavors))
        if len(flavors) > 1:
            notes.append(
                f"ResourceFlavor {', '.join(flavors[1:])} overlaps pool {entry['name']}, and is merged into it. "
                "A queue that had any of these flavors may use the hosts of all."
            )
    firsts = Counter(pool for spec in stock.cluster_queues.values() for pool in choices(stock, spec, pools)[:1])
    pools.sort(key=lambda pool: (-firsts[pool], -offers[pool.flavors[0]].total(), pool.name))
    notes += _changes_of_hosts(stock, pools)
    return pools


def choices(stock: Stock, queue: Object, pools: Sequence[DraftPool]) -> list[DraftPool]:
    """The pools in which a ClusterQueue can get GPUs, in the order in which Kueue offers them to an ordinary job."""
    borrows_last = queue.get("flavorFungibility", {}).get("whenCanBorrow") == "TryNextFlavor"
    found = []
    for flavor, quota in quotas(queue):
        own = number(quota["nominalQuota"]) > 0
        if own or (queue.get("cohortName") and number(quota.get("borrowingLimit", 1)) > 0):
            covering = (pool for pool in pools if pool.covers(flavor, quota))
            found += [((_on_request(stock.flavors[flavor]), borrows_last and not own), pool) for pool in covering]
    return list(dict.fromkeys(pool for _, pool in sorted(found, key=lambda each: each[0])))


def _on_request(flavor: Object) -> bool:
    """Kueue gives such a flavor only to jobs that bring tolerations of their own."""
    tolerations = flavor.get("tolerations", ())
    own, any_key = _tolerating(tolerations), {each.get("effect") for each in tolerations if "key" not in each}
    return any(
        each["effect"] != "PreferNoSchedule"
        and any_key.isdisjoint({None, each["effect"]})
        and not own.tolerates(each["key"], each.get("value", ""), each["effect"])
        for each in flavor.get("nodeTaints", ())
    )


def _tolerating(tolerations: Sequence[Object]) -> Pool:
    keyed = (each for each in tolerations if "key" in each)
    return Pool("", tolerations=tuple(Toleration(each["key"], each.get("value"), each.get("effect")) for each in keyed))


def _offers(stock: Stock, notes: list[str]) -> dict[str, Counter[str]]:
    """By flavor, all the quota that there is for each kind of GPU."""
    offers: dict[str, Counter[str]] = defaultdict(Counter)
    for spec in (*stock.cluster_queues.values(), *stock.cohorts.values()):
        for flavor, entry in quotas(spec):
            if GPU_LIKE.fullmatch(entry["name"]) and (amount := int(number(entry["nominalQuota"]))):
                offers[flavor][entry["name"]] += amount
    for flavor in sorted(offers.keys() - stock.flavors.keys()):
        notes.append(f"ResourceFlavor {flavor} has quota but does not exist, so it gets no pool.")
        del offers[flavor]
    return offers


def _distinct(stock: Stock, offers: dict[str, Counter[str]], notes: list[str]) -> list[tuple[Object, list[str]]]:
    """The labels and tolerations that a tree can tell apart, each with its flavors, of which the largest is first."""
    selectors = {}
    for flavor, offer in sorted(offers.items()):
        tolerations = _tolerations(flavor, stock.flavors[flavor], notes)
        labels = stock.flavors[flavor].get("nodeLabels") or _guess_labels(stock, flavor, offer, tolerations, notes)
        selectors[flavor] = {"nodeLabels": labels, "tolerations": tolerations}
    groups: dict[str, list[str]] = defaultdict(list)
    for flavor in sorted(selectors, key=lambda name: len(selectors[name]["nodeLabels"])):  # The widest takes the rest.
        groups[next((each for each in groups if overlap(selectors[each], selectors[flavor])), flavor)].append(flavor)
    return [
        (selectors[widest], sorted(flavors, key=lambda name: -offers[name].total()))
        for widest, flavors in groups.items()
    ]


def _guess_labels(
    stock: Stock, flavor: str, offer: Counter[str], tolerations: list[Object], notes: list[str]
) -> Object:
    """A label that marks out the nodes with these GPUs or, failing that, those of them with the flavor's taints."""
    equipped = [node for node in stock.nodes if any(node.allocatable.get(resource) for resource in offer)]
    own = _tolerating(tolerations)
    tainted = [node for node in equipped if any(own.tolerates(*taint) for taint in node.taints)]
    usable = _marks(equipped, stock.nodes) or _marks(tainted, stock.nodes)
    kind = "default" if DEFAULT_RESOURCE in offer else Namer(LONGEST_POOL_NAME).name(min(offer))
    key, value = min(usable, key=lambda label: ("gpu" not in label[0], label), default=("gpu-class", kind))
    advice = "which its nodes share. Check it" if usable else "which no node has yet. Label its nodes"
    notes.append(f"ResourceFlavor {flavor} has no nodeLabels. Its pool uses {key}={value}, {advice}.")
    return {key: value}


def _marks(inside: Sequence[Node], nodes: Sequence[Node]) -> list[tuple[str, str]]:
    """The labels that all of `inside` have, and no other node."""
    names = {node.name for node in inside}
    shared = set.intersection(*(set(node.labels.items()) for node in inside)) if inside else set()
    shared -= {label for node in nodes if node.name not in names for label in node.labels.items()}
    return [label for label in shared if label[0] != HOSTNAME]


def _resources(flavor: str, offer: Counter[str], notes: list[str]) -> Object:
    names = [name for name, _ in offer.most_common()]
    profiles = [name for name in names if re.match(MIG_PROFILE, name.removeprefix(MIG_PREFIX))][:MAX_PROFILES]
    kept = profiles if names[0] in profiles else names[:1]
    if lost := [name for name in names if name not in kept]:
        notes.append(f"The quota for {', '.join(lost)} in ResourceFlavor {flavor}: a pool offers one kind of GPU.")
    if kept is profiles:
        return {"migProfiles": sorted(name.removeprefix(MIG_PREFIX) for name in profiles)}
    return {} if kept == [DEFAULT_RESOURCE] else {"resource": kept[0]}


def _levels(stock: Stock, flavors: list[str], notes: list[str]) -> list[str]:
    """Above the host. Of flavors that are merged, the one with the most levels gives them."""
    found = {}
    for flavor in flavors:
        name = stock.flavors[flavor].get("topologyName")
        if name and name not in stock.topologies:
            notes.append(f"The Topology {name} of ResourceFlavor {flavor} does not exist, so it gives no levels.")
        labels = (level["nodeLabel"] for level in stock.topologies.get(name or "", {}).get("levels", ()))
        found[flavor] = [label for label in labels if label != HOSTNAME]
    kept = max(found.values(), key=len)
    for flavor, levels in found.items():
        if lost := [level for level in levels if level not in kept]:
            notes.append(
                f"The level {', '.join(lost)} of ResourceFlavor {flavor}: a pool has one list of levels. "
                "Jobs that ask for another are refused."
            )
    return kept


def _tolerations(flavor: str, spec: Object, notes: list[str]) -> list[Object]:
    found = [
        {part: each[part] for part in ("key", "effect") if each.get(part)}
        | ({} if each.get("operator") == "Exists" else {"value": each.get("value", "")})
        for each in (*spec.get("tolerations", ()), *spec.get("nodeTaints", ()))
    ]
    kept = [each for at, each in enumerate(found) if "key" in each and each not in found[:at]][:MAX_TOLERATIONS]
    if any(each not in kept for each in found):
        notes.append(f"Some tolerations of ResourceFlavor {flavor}: a pool takes {MAX_TOLERATIONS}, each with a key.")
    if _on_request(spec):
        notes.append(
            f"The nodeTaints of ResourceFlavor {flavor} keep no job out: every job of its pool tolerates them."
        )
    return kept


def _device_classes(nodes: Sequence[Node]) -> list[str]:
    return sorted({name for node in nodes for name in node.allocatable if name.startswith(CLASS_PREFIX)})


def _changes_of_hosts(stock: Stock, pools: Sequence[DraftPool]) -> Iterator[str]:
    """Where the pools, on the nodes that there are, reach more or less than the flavors and their quotas did."""
    for first, second in combinations((each.pool for each in pools), 2):
        if overlap({"nodeLabels": first.node_labels}, {"nodeLabels": second.node_labels}):
            yield (
                f"Pools {first.name} and {second.name} are told apart by their nodes' taints. "
                "A job stays in its pool, whatever else it tolerates."
            )
    claims = [(node, pools_for((each.pool for each in pools), node.labels, node.taints)) for node in stock.nodes]
    if contested := [node.name for node, claimants in claims if len(claimants) > 1]:
        yield f"Nodes that suit several pools would serve only the first: {abridged(contested)}. Label or taint them."
    for each in pools if stock.nodes else ():
        nodes = [node for node, claimants in claims if claimants[:1] == [each.pool]]
        units = sum(each.pool.units_of(node.allocatable) for node in nodes)
        quota = sum(each.cards(spec) or 0 for spec in (*stock.cluster_queues.values(), *stock.cohorts.values()))
        if unlabelled := [node.name for node in nodes if not node.labels.keys() >= {*each.pool.topology}]:
            yield f"Nodes that lack a level of pool {each.name} take no new job: {abridged(unlabelled)}. Label them."
        if not nodes:
            yield f"Pool {each.name} has no node today, so its jobs would wait. {_GROWING}"
        elif not units and (classes := _device_classes(nodes)):
            yield (
                f"The nodes of pool {each.name} serve no {each.pool.offer}, but have devices of {abridged(classes)}. "
                "If jobs claim its GPUs through DRA, add their class to the pool as deviceClass."
            )
        elif units * each.pool.unit > quota + 1e-6:
            size = each.pool.describe(units)
            yield f"Pool {each.name} shares out all {size} of its nodes. The quotas came to {format_cards(quota)}."
        elif units * each.pool.unit < quota - 1e-6:
            size = each.pool.describe(units)
            yield f"Pool {each.name} has {size} today, and the quotas came to {format_cards(quota)}. {_GROWING}"
