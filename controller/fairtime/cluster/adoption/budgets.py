"""A team for each ClusterQueue with GPUs, and a department for each Cohort above one."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fairtime.budget.checks import MAX_LEVELS
from fairtime.budget.values import LONGEST_BUDGET_NAME
from fairtime.cluster.adoption.pools import DraftPool
from fairtime.cluster.adoption.stock import Namer, Stock, selects
from fairtime.cluster.client.kinds import Key, Object
from fairtime.cluster.observe.resources import number
from fairtime.model.tree import SPARE_QUEUE


class Source(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


_TOP = Source("", "")


class BudgetDrafter:
    def __init__(self, stock: Stock, pools: list[DraftPool], notes: list[str]) -> None:
        self._stock, self._pools, self._notes = stock, pools, notes
        self._namer = Namer(LONGEST_BUDGET_NAME, SPARE_QUEUE)
        self._children: dict[Source, list[Source]] = defaultdict(list)
        self._locals: dict[str, list[Key]] = defaultdict(list)
        self._aliased: set[Key] = set()
        for name, spec in stock.cluster_queues.items():
            if any(pool.cards(spec) is not None for pool in pools):
                self._attach(Source("ClusterQueue", name), spec.get("cohortName"))
            else:
                notes.append(f"ClusterQueue {name} has no GPUs in any pool. It and its LocalQueues stay as they are.")
        for key, spec in stock.local_queues.items():
            self._attach_local(key, spec.get("clusterQueue", ""))

    def entries(self) -> Iterator[tuple[Object, Source]]:
        """Each directly before its descendants."""
        top = _TOP
        while len(below := self._children[top]) == 1 and below[0].kind == "Cohort":  # It would be 100% of the pool.
            top = below[0]
        return self._family(top, "")

    def _attach(self, source: Source, cohort: str | None) -> None:
        line = [source]
        while cohort and Source("Cohort", cohort) not in line:
            line.append(Source("Cohort", cohort))
            cohort = self._stock.cohorts.get(cohort, {}).get("parentName")
        if cohort or len(line) > MAX_LEVELS:
            self._notes.append(f"The Cohorts above {source} form a loop or are too deep. It goes to the top level.")
            line = [source]
        for child, parent in zip(line, [*line[1:], _TOP], strict=True):
            if child not in self._children[parent]:
                self._children[parent].append(child)

    def _attach_local(self, key: Key, target: str) -> None:
        if (queue := self._stock.cluster_queues.get(target)) is None:
            self._notes.append(f"LocalQueue {key} leads to no ClusterQueue that can be imported.")
        elif not selects(queue.get("namespaceSelector"), self._stock.namespaces.get(key.namespace, {})):
            self._notes.append(f"LocalQueue {key} is in a namespace that ClusterQueue {target} does not admit.")
        else:
            self._locals[target].append(key)

    def _family(self, parent: Source, parent_name: str) -> Iterator[tuple[Object, Source]]:
        siblings = self._children[parent]
        shares = {pool.name: self._shares(siblings, pool) for pool in self._pools}
        for source in siblings:
            share = shares[self._pools[0].name][source]
            entry: Object = {"name": self._name(source), "parent": parent_name, "share": share}
            entry["poolShares"] = {pool: each[source] for pool, each in shares.items() if each[source] != share}
            if source.kind == "ClusterQueue":
                entry |= self._team(source, entry["name"])
            entry["poolMaxGpus"] = self._limits(source)
            if not any(each[source] for each in shares.values()):
                self._notes.append(f"{source} has no quota, so {entry['name']} has no share and always goes last.")
            yield {key: value for key, value in entry.items() if value or key == "share"}, source
            yield from self._family(source, entry["name"])

    def _shares(self, siblings: list[Source], pool: DraftPool) -> dict[Source, float]:
        """Their quotas or, where they all borrow from above, their weights."""
        shares = {source: self._quota(source, pool) for source in siblings}
        if not any(shares.values()):
            shares = {source: float(number(weight(self._spec(source)))) for source in siblings}
        if not any(shares.values()):
            shares = dict.fromkeys(siblings, 1.0)
        return {source: int(share) if share == int(share) else round(share, 3) for source, share in shares.items()}

    def _quota(self, source: Source, pool: DraftPool) -> float:
        return (pool.cards(self._spec(source)) or 0.0) + sum(self._quota(each, pool) for each in self._children[source])

    def _limits(self, source: Source) -> dict[str, int]:
        limits = {pool.name: (pool, pool.cards(self._spec(source), "borrowingLimit")) for pool in self._pools}
        return {
            name: math.ceil(self._quota(source, pool) + limit)
            for name, (pool, limit) in limits.items()
            if limit is not None
        }

    def _name(self, source: Source) -> str:
        """A team gets LocalQueues named after it, which must not capture any that lead elsewhere today."""
        if source.kind == "Cohort":
            return self._namer.name(source.name)
        own = self._keepable(source)
        others = {key.name for key in self._stock.local_queues if key not in own}
        others |= {
            key.name.removesuffix(f".{pool.name}")
            for key in self._stock.local_queues.keys() - self._locals[source.name]
            for pool in self._pools
        }
        return self._namer.name(source.name, frozenset(others))

    def _team(self, source: Source, name: str) -> Object:
        namespaces, own = self._namespaces(source), self._keepable(source)
        generated = {f"{queue}.{pool.name}" for queue in (name, SPARE_QUEUE) for pool in self._pools}
        aliases = []
        for alias in sorted({key.name for key in own} - generated - {name, SPARE_QUEUE}):
            # An alias is made in each of the team's namespaces, also where the name is another team's.
            keys = {Key(namespace, alias) for namespace in namespaces}
            if not any(key in self._stock.local_queues or key in self._aliased for key in keys - own):
                aliases.append(alias)
                self._aliased |= keys
        pool = next(pool for pool in self._pools if pool.cards(self._spec(source)) is not None)
        instead = name if pool is self._pools[0] else f"{name}.{pool.name}"
        for key in self._locals[source.name]:
            if key.name not in (*aliases, instead, f"{name}.{pool.name}"):
                self._notes.append(f"LocalQueue {key} cannot keep its name. Its jobs must name the queue {instead}.")
        if not namespaces:
            self._notes.append(f"No LocalQueue leads to {source}, so {name} has no namespaces.")
        return {"namespaces": sorted(namespaces), "queueAliases": aliases}

    def _keepable(self, source: Source) -> set[Key]:
        """An alias leads to the first pool."""
        return set(self._locals[source.name]) if self._pools[0].cards(self._spec(source)) is not None else set()

    def _namespaces(self, source: Source) -> set[str]:
        return {key.namespace for key in self._locals[source.name]}

    def _spec(self, source: Source) -> Object:
        return (self._stock.cohorts if source.kind == "Cohort" else self._stock.cluster_queues).get(source.name, {})


def weight(spec: Object) -> str | int:
    stated: str | int = spec.get("fairSharing", {}).get("weight", 1)
    return stated
