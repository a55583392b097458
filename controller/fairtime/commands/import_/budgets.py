"""A team for each ClusterQueue with GPUs, and a department for each Cohort above one."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fairtime.budget.checks import MAX_LEVELS
from fairtime.budget.values import LONGEST_BUDGET_NAME
from fairtime.commands.import_.pools import DraftPool, choices
from fairtime.commands.import_.stock import Namer, Stock, quotas, selects
from fairtime.kube.kinds import Key, Object
from fairtime.kueue.names import PREFIX
from fairtime.kueue.observe.fields import number
from fairtime.model.tree import SPARE_QUEUE


class Source(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


_TOP = Source("", "")
_CATCH_ALL = "default"
"""Kueue puts the jobs that name no queue into a LocalQueue of this name."""


class BudgetDrafter:
    def __init__(self, stock: Stock, pools: list[DraftPool], notes: list[str]) -> None:
        self._stock, self._pools, self._notes = stock, pools, notes
        self._namer = Namer(LONGEST_BUDGET_NAME, SPARE_QUEUE)
        self._children: dict[Source, list[Source]] = defaultdict(list)
        self._locals: dict[str, list[Key]] = defaultdict(list)
        self._aliased: set[Key] = set()
        self._choices = {name: choices(stock, spec, pools) for name, spec in stock.cluster_queues.items()}
        for name, spec in stock.cluster_queues.items():
            if self._choices[name]:
                self._attach(Source("ClusterQueue", name), spec.get("cohortName"))
            else:
                notes.append(f"ClusterQueue {name} has no GPUs in any pool. It and its LocalQueues stay as they are.")
        for key, spec in stock.local_queues.items():
            self._attach_local(key, spec.get("clusterQueue", ""))
        self.local_queues = {key for name, keys in self._locals.items() if self._choices[name] for key in keys}
        """Those whose jobs get a team."""
        self._note_spare_names()

    def entries(self) -> Iterator[tuple[Object, Source]]:
        """Each directly before its descendants."""
        top = _TOP
        while len(below := self._children[top]) == 1 and self._only_groups(below[0]):  # It would be 100% of the pool.
            top = below[0]
        return self._below(top, "")

    def _only_groups(self, source: Source) -> bool:
        return source.kind == "Cohort" and not any("borrowingLimit" in each for _, each in quotas(self._spec(source)))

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

    def _note_spare_names(self) -> None:
        """No draft can keep the spare queues from taking their names, in every namespace that has a team."""
        names = {SPARE_QUEUE, *(f"{SPARE_QUEUE}.{pool.name}" for pool in self._pools)}
        namespaces = {key.namespace for key in self.local_queues}
        for key in sorted(self._stock.local_queues):
            if key.name in names and key.namespace in namespaces:
                self._notes.append(f"LocalQueue {key} would become a queue for spare jobs, which have no protection.")

    def _below(self, parent: Source, parent_name: str) -> Iterator[tuple[Object, Source]]:
        siblings = self._children[parent]
        shares = {pool.name: self._shares(siblings, pool) for pool in self._pools}
        for source in siblings:
            share = shares[self._pools[0].name][source]
            entry: Object = {"name": self._name(source), "parent": parent_name, "share": share}
            entry["poolShares"] = {pool: each[source] for pool, each in shares.items() if each[source] != share}
            if source.kind == "ClusterQueue":
                entry |= self._team(source, entry["name"]) | self._guarantees(source)
            entry["poolMaxGpus"] = self._limits(source)
            if not any(each[source] for each in shares.values()):
                self._notes.append(f"{source} has no quota, so {entry['name']} has no share and always goes last.")
            yield {key: value for key, value in entry.items() if value or key == "share"}, source
            yield from self._below(source, entry["name"])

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
        """A team is kept out of the pools whose flavors it could not use."""
        spec, limits = self._spec(source), {}
        for pool in self._pools:
            if source.kind == "ClusterQueue" and pool not in self._choices[source.name]:
                limits[pool.name] = 0
            elif any("borrowingLimit" in each for each in pool.quotas(spec)):
                borrowed = pool.cards(spec, "borrowingLimit")
                exact = None if borrowed is None else round(self._quota(source, pool) + borrowed, 6)
                if exact is not None:
                    limits[pool.name] = math.ceil(exact)
                if exact is None or exact != limits[pool.name] or len(pool.quotas(spec)) > 1:
                    outcome = "it has none" if exact is None else f"it is {limits[pool.name]}"
                    rule = "a limit is in whole cards, and for a whole pool"
                    self._notes.append(f"The borrowingLimit of {source} in pool {pool.name}: {rule}, so {outcome}.")
        return limits

    def _guarantees(self, source: Source) -> Object:
        """Quota that was not lent was always there for the team."""
        guarantees = {}
        for pool in self._pools:
            cards = pool.unlent(self._spec(source))
            if whole := math.floor(cards):
                guarantees[pool.name] = whole
            if whole != cards:
                rule = f"a guarantee is in whole cards, so it is {whole}"
                self._notes.append(f"The quota that {source} does not lend in pool {pool.name}: {rule}.")
        return {"poolGuaranteedGpus": guarantees} if self._pools[1:] else {"guaranteedGpus": sum(guarantees.values())}

    def _name(self, source: Source) -> str:
        """A team gets LocalQueues named after it, which must not capture any job that goes elsewhere today."""
        if source.kind == "Cohort":
            return self._namer.name(source.name)
        foreign = self._stock.local_queues.keys() - self._locals[source.name]
        others = {key.name.removesuffix(f".{pool.name}") for key in foreign for pool in self._pools}
        others |= {key.name for key in foreign}
        if self._without_catch_all(source):
            others.add(_CATCH_ALL)
        return self._namer.name(source.name, frozenset(others))

    def _team(self, source: Source, name: str) -> Object:
        first, *later = self._choices[source.name]
        aliases = self._aliases(source, name)
        for key in self._locals[source.name]:
            if key.name not in (*aliases, name, f"{name}.{first.name}"):
                self._notes.append(f"LocalQueue {key} cannot keep its name. Its jobs must name the queue {name}.")
        if _CATCH_ALL in aliases and (new := self._without_catch_all(source)):
            self._notes.append(
                f"The alias {_CATCH_ALL} of {name} is new in {', '.join(new)}. "
                "Jobs there that name no queue will join it."
            )
        if later:
            self._notes.append(
                f"Falling back to another flavor: the queue names of {source} lead to pool {first.name} alone. "
                f"Jobs for other hosts must name {' or '.join(f'{name}.{pool.name}' for pool in later)}, "
                f"or list pools in the annotation {PREFIX}pools."
            )
        self._note_other_flavors(source)
        if not (namespaces := sorted(self._namespaces(source))):
            self._notes.append(f"No LocalQueue leads to {source}, so {name} has no namespaces.")
        default = None if first is self._pools[0] else first.name
        return {"namespaces": namespaces, "defaultPool": default, "queueAliases": aliases}

    def _aliases(self, source: Source, name: str) -> list[str]:
        own = set(self._locals[source.name])
        generated = {f"{queue}.{pool.name}" for queue in (name, SPARE_QUEUE) for pool in self._pools}
        aliases = []
        for alias in sorted({key.name for key in own} - generated - {name, SPARE_QUEUE}):
            # An alias is made in each of the team's namespaces, also where the name is another team's.
            keys = {Key(namespace, alias) for namespace in self._namespaces(source)}
            if not any(key in self._stock.local_queues or key in self._aliased for key in keys - own):
                aliases.append(alias)
                self._aliased |= keys
        return aliases

    def _note_other_flavors(self, source: Source) -> None:
        pooled = {flavor for pool in self._choices[source.name] for flavor in pool.flavors}
        if others := sorted({flavor for flavor, _ in quotas(self._spec(source))} - pooled):
            self._notes.append(
                f"ResourceFlavor {', '.join(others)} gives {source} no GPUs. "
                "Its jobs that need none will run on the hosts of its pool too."
            )

    def _without_catch_all(self, source: Source) -> list[str]:
        return sorted(
            each for each in self._namespaces(source) if Key(each, _CATCH_ALL) not in self._stock.local_queues
        )

    def _namespaces(self, source: Source) -> set[str]:
        return {key.namespace for key in self._locals[source.name]}

    def _spec(self, source: Source) -> Object:
        return (self._stock.cohorts if source.kind == "Cohort" else self._stock.cluster_queues).get(source.name, {})


def weight(spec: Object) -> str | int:
    stated: str | int = spec.get("fairSharing", {}).get("weight", 1)
    return stated
