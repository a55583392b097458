"""Faults that lie between fields: in the tree's shape, names, shares, pools, grants, reservations and credits.

Most checks read the raw spec and pass over whatever is malformed, so that a slip in one field hides no other fault.
The few that need shares or queue names worked out run afterwards, on the tree.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import networkx as nx

from fairtime.budget.commitments import beyond_one_user, impossible_commitments, maintenance_clashes
from fairtime.budget.schema import NO_GPUS, overlap, schema_at
from fairtime.budget.values import Share, parse_share
from fairtime.model.errors import Fault, FieldPath, RefusedError, closest, shorten, show
from fairtime.model.pools import MIG_PREFIX
from fairtime.model.tree import ROOT, SPARE_QUEUE, Credit, Tree, lend
from fairtime.model.wording import format_time, printable

MAX_LEVELS = 10

_TEAM_FIELDS = ("namespaces", "formerNames", "queueAliases", "defaultPool", "guaranteedGpus", "poolGuaranteedGpus")
_MAX_SUGGESTIONS = 20  # Each one compares a name with every other.


@dataclass(frozen=True)
class Entry:
    """An item of one of the tree's lists, as written. A field reads as None, or as empty, if it is malformed."""

    path: FieldPath
    fields: Mapping[str, Any]

    @property
    def name(self) -> str | None:
        return self.text("name")

    @property
    def parent(self) -> str | None:
        if not self.gives("parent"):
            return ROOT if self.lacks("parent") else None
        return self.text("parent")

    def gives(self, field: str) -> bool:
        return self.fields.get(field) not in (None, [])

    def lacks(self, *fields: str) -> bool:
        """All of them, for certain: an unknown key may be one of them, misspelt."""
        return not any(map(self.gives, fields)) and self.fields.keys() <= schema_at(self.path)["properties"].keys()

    def text(self, field: str) -> str | None:
        value = self.fields.get(field)
        return value if value and isinstance(value, str) else None

    def items(self, field: str) -> Sequence[object]:
        value = self.fields.get(field)
        return value if isinstance(value, list) else ()

    def mapping(self, field: str) -> Mapping[object, object]:
        value = self.fields.get(field)
        return value if isinstance(value, dict) else {}

    def share(self, pool: str | None) -> Share | None:
        with suppress(RefusedError):
            return parse_share(self.mapping("poolShares").get(pool, self.fields.get("share")))
        return None

    def fault(self, field: str, cause: str, fix: str) -> Fault:
        return Fault((*self.path, field), cause, fix)


def _entries(spec: object, field: str) -> list[Entry]:
    """Empty for a list that is too long, which is refused as a whole."""
    items = spec.get(field) if isinstance(spec, dict) else None
    if not isinstance(items, list) or len(items) > schema_at(("spec", field))["maxItems"]:
        return []
    return [Entry(("spec", field, index), item) for index, item in enumerate(items) if isinstance(item, dict)]


def faults_between_fields(spec: object) -> Iterator[Fault]:
    """Of a spec as it was written."""
    pools, budgets, grants, reservations, credits = (
        _entries(spec, field) for field in ("pools", "budgets", "grants", "reservations", "credits")
    )
    pool_names = [pool.name for pool in pools if pool.name]
    named = {entry.name: entry for entry in reversed(budgets) if entry.name}
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from([ROOT, *named])
    graph.add_edges_from((entry.parent, name) for name, entry in named.items() if entry.parent is not None)

    yield from _repeated_names(pools)
    yield from _overlapping_pools(pools)
    yield from _repeated_names(budgets)
    yield from _taken_former_names(budgets, named)
    yield from _unknown_budgets(budgets, grants, reservations, credits, named)
    yield from _cycles(graph, named)
    yield from _too_deep(graph, named)
    yield from _team_fields_on_departments(graph, named)
    yield from _unusable_shares(budgets, pool_names)
    yield from _unknown_pools(budgets, [*grants, *reservations, *credits], pool_names)
    yield from _grants_within_a_budget(grants, graph)
    yield from _repeated_names(reservations)
    for pool in pools:
        yield from _clashing_prices(pool)
    for grant in grants:
        yield from _unclear_amount(grant)
    for reservation in reservations:
        yield from _department_named(reservation, "for", graph)
        yield from _unclear_reservation(reservation)
    for credit in credits:
        yield from _department_named(credit, "to", graph)


def _repeated_names(listed: list[Entry]) -> Iterator[Fault]:
    seen = set()
    for entry in listed:
        if entry.name and entry.name in seen:
            yield entry.fault("name", f"{show(entry.name)} is used by an earlier entry", "give each its own name")
        seen.add(entry.name)


def _overlapping_pools(pools: list[Entry]) -> Iterator[Fault]:
    for first, second in combinations([pool for pool in pools if pool.mapping("nodeLabels")], 2):
        if overlap(first.fields, second.fields):
            yield second.fault(
                "nodeLabels",
                f"it overlaps pool {show(first.name)}, since one pool's labels are all among the other's",
                "give the two pools different values for one label, or the tolerations of different taints",
            )


def _taken_former_names(budgets: list[Entry], named: Mapping[str, Entry]) -> Iterator[Fault]:
    first_claim: dict[str, Entry] = {}
    for entry in budgets:
        for index, name in enumerate(entry.items("formerNames")):
            if not isinstance(name, str):
                continue
            path = (*entry.path, "formerNames", index)
            if name in named:
                yield Fault(path, f"{show(name)} is a budget's present name", "remove it here, or rename that budget")
            elif (other := first_claim.setdefault(name, entry)) is not entry:
                yield Fault(path, f"{show(name)} is also a former name of {show(other.name)}", "keep it on one team")


def _cycles(graph: "nx.DiGraph[str]", named: Mapping[str, Entry]) -> Iterator[Fault]:
    for cycle in nx.simple_cycles(graph.reverse(copy=False)):
        start = min(range(len(cycle)), key=[named[name].path for name in cycle].__getitem__)
        names = [show(name) for name in cycle[start:] + cycle[: start + 1]]
        if len(names) > MAX_LEVELS:
            names[MAX_LEVELS - 1 : -1] = ["..."]
        yield named[cycle[start]].fault(
            "parent", f"the parents form a cycle: {' -> '.join(names)}", "change or remove the parent of one of them"
        )


def _too_deep(graph: "nx.DiGraph[str]", named: Mapping[str, Entry]) -> Iterator[Fault]:
    for name in sorted(nx.descendants_at_distance(graph, ROOT, MAX_LEVELS + 1)):
        yield named[name].fault("parent", f"the tree has more than {MAX_LEVELS} levels here", "move this budget up")


def _team_fields_on_departments(graph: "nx.DiGraph[str]", named: Mapping[str, Entry]) -> Iterator[Fault]:
    for name, entry in named.items():
        child = min(set(graph.successors(name)) - {name}, default=None)
        for field in _TEAM_FIELDS:
            if child and entry.fields.get(field):
                yield entry.fault(
                    field,
                    f"only teams have {field}, and this budget is the parent of {show(child)}",
                    "move them to a team below it, or remove them",
                )


def _unusable_shares(budgets: list[Entry], pools: list[str]) -> Iterator[Fault]:
    children = defaultdict(list)
    for entry in budgets:
        if entry.parent is not None:
            children[entry.parent].append(entry)
    for parent, siblings in children.items():
        where = "at the top level" if parent == ROOT else f"under {show(parent)}"
        differing = {pool for entry in siblings for pool in entry.mapping("poolShares")}
        for pool in dict.fromkeys([None, *(pool for pool in pools if pool in differing)]):
            place = where if pool is None else f"{where} in pool {show(pool)}"
            yield from _unusable_among(siblings, pool, place)


def _unusable_among(siblings: list[Entry], pool: str | None, where: str) -> Iterator[Fault]:
    shares = [(entry, entry.share(pool)) for entry in siblings]
    percents = [entry for entry, share in shares if share and share.is_percent]
    numbers = [entry for entry, share in shares if share and not share.is_percent]
    if percents and numbers:
        odd = min(numbers, percents, key=len)[0]
        cause, fix = f"the shares {where} mix percentages and plain numbers", "write % on all of them or on none"
        yield odd.fault("poolShares" if pool in odd.mapping("poolShares") else "share", cause, fix)
    if all(share and share.amount == 0 for _, share in shares):
        field = "poolShares" if pool in siblings[0].mapping("poolShares") else "share"
        yield siblings[0].fault(field, f"the shares {where} are all zero", "raise at least one above zero")


def _grants_within_a_budget(grants: list[Entry], graph: "nx.DiGraph[str]") -> Iterator[Fault]:
    for grant in grants:
        giver, taker = grant.text("from"), grant.text("to")
        if not (giver and taker and giver in graph and taker in graph):
            continue
        if nx.has_path(graph, giver, taker) or nx.has_path(graph, taker, giver):
            yield grant.fault("to", "one of the two budgets is the other, or part of it", "name two separate budgets")


def _unclear_amount(grant: Entry) -> Iterator[Fault]:
    if grant.gives("percentOfPool") and grant.gives("gpus"):
        yield grant.fault("gpus", "percentOfPool already says how much moves", "remove one of the two")
    elif grant.lacks("percentOfPool", "gpus"):
        yield grant.fault("percentOfPool", "it is missing", "add 'percentOfPool' or 'gpus', to say how much moves")


def _department_named(entry: Entry, field: str, graph: "nx.DiGraph[str]") -> Iterator[Fault]:
    if (name := entry.text(field)) and name in graph and graph.out_degree(name):
        yield entry.fault(field, f"{show(name)} is a department", "name one of its teams")


def _unclear_reservation(reservation: Entry) -> Iterator[Fault]:
    if not reservation.lacks("for"):
        if reservation.lacks("gpus", "nodeLabels", "nodes"):
            yield Fault(reservation.path, "it does not say what it keeps", "add 'gpus', 'nodeLabels' or 'nodes'")
    elif reservation.gives("gpus"):
        cause = "with no 'for' this is maintenance, which empties whole hosts"
        yield reservation.fault("gpus", cause, "name the team in 'for', or give only 'nodeLabels' or 'nodes'")
    elif reservation.lacks("nodeLabels", "nodes"):
        cause = "with no 'for' this is maintenance, and it names no host"
        yield Fault(reservation.path, cause, "add 'nodeLabels' or 'nodes'")


def _clashing_prices(pool: Entry) -> Iterator[Fault]:
    """Fields that would be ignored, given the others."""
    given = set(filter(pool.gives, pool.fields))
    resource = str(pool.fields.get("resource"))
    if "migProfiles" in given:
        for field in sorted(given & {"resource", "perCard"}):
            yield pool.fault(field, "migProfiles already says what this pool offers", "remove one of the two")
    elif resource == NO_GPUS:
        for field in sorted(given & {"perCard", "cardMemoryGb", "costPerGpuHour"}):
            yield pool.fault(field, "this pool has no GPUs to price", "remove it, or name a resource")
    elif "cardMemoryGb" in given and ("perCard" in given or not resource.startswith(MIG_PREFIX)):
        yield pool.fault("cardMemoryGb", "it only serves to price MIG profiles", "remove it, or list migProfiles")


def _unknown_budgets(
    budgets: Sequence[Entry],
    grants: Sequence[Entry],
    reservations: Sequence[Entry],
    credits: Sequence[Entry],
    known: Collection[str],
) -> Iterator[Fault]:
    uses = [(entry, "parent", "leave 'parent' out for a top-level budget") for entry in budgets]
    uses += [(entry, field, "remove a grant that is over") for entry in grants if known for field in ("from", "to")]
    uses += [(entry, "for", "remove a reservation that is over") for entry in reservations if known]
    # A credit stays in the file for the reports, so it must outlast its team's name.
    former = {name for entry in budgets for name in entry.items("formerNames") if isinstance(name, str)}
    uses += [(entry, "to", "remove the credit") for entry in credits if known and entry.text("to") not in former]
    unknown = [
        (entry, field, name, otherwise)
        for entry, field, otherwise in uses
        if (name := entry.text(field)) and name not in known
    ]
    for count, (entry, field, name, otherwise) in enumerate(unknown):
        meant = (
            closest(name, set(known) - {entry.name if field == "parent" else None})
            if count < _MAX_SUGGESTIONS
            else None
        )
        hint = f" (did you mean {show(meant)}?)" if meant else ""
        yield entry.fault(
            field, f"no budget is named {show(name)}{hint}", f"name a budget in this tree, or {otherwise}"
        )


def _unknown_pools(budgets: Sequence[Entry], dated: Sequence[Entry], known: Collection[str]) -> Iterator[Fault]:
    uses = [
        (entry, field, pool)
        for entry in budgets
        for field in ("poolShares", "poolMaxGpus", "poolGuaranteedGpus", "poolMonthlyGpuHours")
        for pool in entry.mapping(field)
    ]
    uses += [(entry, "defaultPool", pool) for entry in budgets if (pool := entry.text("defaultPool"))]
    uses += [(entry, "pool", pool) for entry in dated if (pool := entry.text("pool"))]
    fix = printable(f"use one of {', '.join(map(shorten, known))}")
    for entry, field, name in uses if known else ():
        if name not in known:
            yield entry.fault(field, f"no pool is named {show(name)}", fix)


def faults_of_whole(tree: Tree) -> list[Fault]:
    """Those that show only once every field is sound."""
    checks = _overdrafts, _alias_clashes, _unweighable_pools, _unfit_autoscaling, _idle_limits, impossible_commitments
    return [fault for check in checks for fault in check(tree)]


def _unfit_autoscaling(tree: Tree) -> Iterator[Fault]:
    for index, pool in enumerate(tree.pools):
        if not (autoscaling := pool.autoscaling):
            continue
        path, stated = ("spec", "pools", index, "autoscaling"), autoscaling.host_resources
        if not pool.costs:
            yield Fault(path, "this pool has no GPUs, so no budget would pay for its hosts", "remove it")
        elif pool.device_class:
            cause = "fairtime cannot ask for hosts whose GPUs are claimed through DRA"
            yield Fault(path, cause, "remove it, or offer the GPUs through a device plugin")
        else:
            gpus = [] if pool.units_of(stated) else [" or ".join(pool.costs)]
            if missing := gpus + [name for name in ("cpu", "memory") if name not in stated]:
                cause = f"it does not say how much {' and '.join(missing)} a new host has"
                yield Fault((*path, "hostResources"), cause, "add what `kubectl describe node` shows as free on one")
        for key, value in autoscaling.host_labels.items():
            if key == "kubernetes.io/hostname" or pool.node_labels.get(key, value) != value:
                yield Fault((*path, "hostLabels", key), "no new host of this pool can have that label", "remove it")


def _idle_limits(tree: Tree) -> Iterator[Fault]:
    for index, budget in enumerate(tree.budgets):
        for pool in tree.pools:
            if pool.name in budget.pool_monthly_gpu_hours and not pool.costs:
                path = ("spec", "budgets", index, "poolMonthlyGpuHours", pool.name)
                yield Fault(path, f"pool {show(pool.name)} has no GPUs whose hours could count", "remove it")


def _unweighable_pools(tree: Tree) -> Iterator[Fault]:
    """Hours of shared pools are added up by price, so each needs one that compares with the others'."""
    priced = any(pool.shared and pool.price is not None for pool in tree.pools)
    for index, pool in enumerate(tree.pools):
        if pool.shared and not pool.costs:
            yield Fault(("spec", "pools", index, "shared"), "this pool has no GPUs whose use could count", "remove it")
        elif pool.shared and priced and not pool.price:
            cause = f"shared pool {show(pool.name)} needs a price above 0, to weigh its hours against the others'"
            fix = "give every shared pool a costPerGpuHour, or none of them"
            yield Fault(("spec", "pools", index, "shared"), cause, fix)


def _overdrafts(tree: Tree) -> Iterator[Fault]:
    """Grants apply in the order of the file. What a giver has changes only when one starts or ends.

    Those in GPUs count as nothing here, since the file does not have the pool's size.
    """
    found: dict[int, Fault] = {}
    for pool, moment in sorted({(grant.pool, at) for grant in tree.grants for at in (grant.start, grant.end)}):
        shares = dict(tree.in_pool[pool].pool_share)
        for index, grant in enumerate(tree.grants):
            if not grant.holds(pool, moment):
                continue
            if grant.fraction > (has := shares[grant.giver]) + 1e-9:
                cause = f"at {format_time(moment)}, {show(grant.giver)} has only {100 * has:.4g}% of the pool to give"
                found.setdefault(index, Fault(("spec", "grants", index, "percentOfPool"), cause, "move less"))
            lend(shares, grant, tree.in_pool[pool])
    yield from found.values()


def _alias_clashes(tree: Tree) -> Iterator[Fault]:
    """Queue aliases that would take the name of another queue."""
    claimed: dict[tuple[str, str], str] = {}
    for index, budget in enumerate(tree.budgets):
        for number, alias in enumerate(budget.queue_aliases):
            owners = {claimed.setdefault((namespace, alias), budget.name) for namespace in budget.namespaces}
            others = sorted((owners - {budget.name}) | _generated_for(tree, alias, set(budget.namespaces)))
            if others:
                cause = f"{show(alias)} is already a queue of {show(others[0])} in one of this team's namespaces"
                yield Fault(("spec", "budgets", index, "queueAliases", number), cause, "remove the alias")


def _generated_for(tree: Tree, queue: str, namespaces: set[str]) -> set[str]:
    """Whose generated queue has that name in one of the namespaces, if anyone's."""
    name, _, pool = queue.partition(".")
    if pool and pool not in tree.in_pool:
        return set()
    if name == SPARE_QUEUE:
        return {name}
    team = tree.team_named.get(name)
    return {team} if team and namespaces & set(tree.by_name[team].namespaces) else set()


def doubts(tree: Tree, now: float) -> Iterator[Fault]:
    """What is valid but probably not meant."""
    for index, budget in enumerate(tree.budgets):
        if not (budget.namespaces or tree.children[budget.name]):
            cause = f"team {budget.name!r} has no namespaces, so no job can reach its queue"
            yield Fault(("spec", "budgets", index), cause, "list them under 'namespaces'")
    yield from maintenance_clashes(tree, now)
    yield from beyond_one_user(tree, now)
    yield from _unpriced_pools(tree)
    yield from _repeated_credits(tree)


def _unpriced_pools(tree: Tree) -> Iterator[Fault]:
    for index, pool in enumerate(tree.pools):
        if pool.costs and pool.price is None and any(other.price is not None for other in tree.pools):
            cause = f"pool {show(pool.name)} has no costPerGpuHour, unlike others, so its hours add no money to reports"
            yield Fault(("spec", "pools", index), cause, "give it one, or 0 if it is free")


def _repeated_credits(tree: Tree) -> Iterator[Fault]:
    first: dict[Credit, int] = {}
    for index, credit in enumerate(tree.credits):
        if first.setdefault(credit, index) != index:
            cause = f"the same credit to {show(credit.team)} is listed twice, and both count"
            yield Fault(("spec", "credits", index), cause, "remove one, or give each a reason of its own")
