"""scenario.yaml: the hosts, and how long to play."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from fairtime.budget.document import Node, read_documents, read_text
from fairtime.model.errors import InputError, Problem, RefusedError, closest, show
from fairtime.model.tree import Tree
from fairtime.simulator.files.numbers import bounded, parse_number, whole
from fairtime.simulator.files.problems import refusal, unknown
from fairtime.simulator.scenario import HostGroup, unplayable

MAX_DAYS = 1000
MAX_HOSTS = 50_000
MAX_HOST_GPUS = 1024
MAX_DELAY = 86_400

_EXAMPLE = "write 'days: 7' and 'hosts: [{count: 16, gpus: 8}]'"


class Number(NamedTuple):
    field: str
    most: int
    required: bool = False
    is_count: bool = False


TIMES = {
    "days": Number("days", MAX_DAYS, required=True),
    "warmupDays": Number("warmup_days", MAX_DAYS),
    "restartSeconds": Number("restart_seconds", MAX_DELAY),
    "handoverSeconds": Number("handover_seconds", MAX_DELAY),
}
_SIZES = {
    "count": Number("count", MAX_HOSTS, required=True, is_count=True),
    "gpus": Number("gpus", MAX_HOST_GPUS, required=True, is_count=True),
}


@dataclass(frozen=True)
class Settings:
    """As far as they could be read."""

    host_groups: tuple[HostGroup, ...]
    """Empty if anything is wrong with them."""
    times: dict[str, float]
    """By the name of the Scenario's field."""
    problems: list[Problem]


def load_settings(path: Path, tree: Tree | None) -> Settings:
    """Raises `InputError` if nothing can be read. Without a tree, the names of pools go unchecked."""
    try:
        documents = [found for found in read_documents(read_text(path), str(path)) if found.root.value is not None]
    except InputError as error:  # The advice on a file as a whole is meant for budgets.
        whole_file = f"make it a small, readable YAML file; {_EXAMPLE}"
        raise InputError(p if p.line else replace(p, fix=whole_file) for p in error.problems) from None
    if len(documents) > 1:
        raise refusal(path, "this is a second YAML document", "merge the two", documents[1].root.line)
    if not documents or not isinstance(documents[0].root.value, dict):
        raise refusal(path, "it holds no settings", _EXAMPLE)
    return _Reader(str(path), tree, documents[0].problems).settings(documents[0].root)


@dataclass
class _Reader:
    source: str
    tree: Tree | None
    problems: list[Problem]

    def settings(self, root: Node) -> Settings:
        times = self._numbers(root, TIMES, "hosts")
        if times.get("days") == 0:
            self._note(root.children["days"], "days: it cannot be zero", "write how many days to play")
        elif "days" in times and times.get("warmup_days", 0) >= times["days"]:
            self._note(root.children["warmupDays"], "warmupDays: it leaves no time to measure", "keep it below days")
        hosts, earlier = root.children.get("hosts", Node(None, root.line)), len(self.problems)
        groups = tuple(self._groups(hosts))
        if sum(group.count for group in groups) > MAX_HOSTS:
            self._note(hosts, f"hosts: there are more than {MAX_HOSTS:,}", "use fewer")
        by_line = sorted(self.problems, key=lambda problem: problem.line or 0)
        return Settings(groups if len(self.problems) == earlier else (), times, by_line)

    def _groups(self, hosts: Node) -> Iterator[HostGroup]:
        if not (hosts.value and isinstance(hosts.value, list) and all(isinstance(g, dict) for g in hosts.value)):
            self._note(hosts, "hosts: it must list groups of hosts", "write 'hosts: [{count: 16, gpus: 8}]'")
            return
        pools = [pool.name for pool in self.tree.pools] if self.tree else [""]
        for group in hosts.children.values():
            sizes, named = self._numbers(group, _SIZES, "pool"), group.children.get("pool")
            pool = pools[0] if named is None or named.value is None else named.typed or show(named.value)
            if self.tree and pool not in pools:
                self._note(named or group, *unknown(pool, "pool", pools))
            elif self.tree and (misfit := unplayable(self.tree.pools[pools.index(pool)])):
                self._note(named or group, f"pool: {misfit.cause}", misfit.fix)
            elif len(sizes) == len(_SIZES):
                yield HostGroup(pool, **sizes)

    def _numbers(self, mapping: Node, numbers: dict[str, Number], other_key: str) -> dict[str, Any]:
        keys = [*numbers, other_key]
        misspelt = set()
        for key, node in mapping.children.items():
            if key not in keys:
                misspelt.add(meant := closest(str(key), keys))
                fix = f"write {meant!r} if you meant that" if meant else f"keep to {', '.join(keys)}"
                self._note(node, f"there is no field {show(key)}", fix)
        values = {}
        for key, number in numbers.items():
            if mapping.value.get(key) is not None:
                try:
                    values[number.field] = _value(mapping.children[key], number)
                except RefusedError as refused:
                    self._note(mapping.children[key], f"{key}: {refused.cause}", refused.fix)
            elif number.required and key not in misspelt:
                self._note(mapping, f"{key}: it is missing", f"add {key!r} with a value")
        return values

    def _note(self, node: Node, cause: str, fix: str) -> None:
        self.problems.append(Problem(cause, fix, self.source, node.line))


def _value(node: Node, number: Number) -> float:
    if node.typed is None:
        raise RefusedError(f"it must be a number, not {show(node.value)}", "write a single value")
    value = float(node.value) if type(node.value) in (int, float) else parse_number(node.typed, ".")
    return whole(value, 1, number.most) if number.is_count else bounded(value, 0, number.most)
