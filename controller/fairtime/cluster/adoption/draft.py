"""A first BudgetTree, from the queues that a cluster has."""

import json
import re
import textwrap
from dataclasses import dataclass

from fairtime.budget import read_tree
from fairtime.budget.scalars import resolve
from fairtime.budget.schema import GROUP, KIND, VERSION
from fairtime.cluster.adoption.budgets import BudgetDrafter
from fairtime.cluster.adoption.losses import losses
from fairtime.cluster.adoption.pools import draft_pools
from fairtime.cluster.adoption.stock import Stock
from fairtime.cluster.client.kinds import Object
from fairtime.model.errors import InputError, Problem

_NAME = "cluster"
_WORD = re.compile(r"[A-Za-z][-\w./]*", re.ASCII)


@dataclass(frozen=True)
class Imported:
    obj: Object
    text: str
    notes: list[str]
    """What could not be carried over."""


def draft_tree(stock: Stock) -> Imported:
    notes: list[str] = []
    pools = draft_pools(stock, notes)
    budgets = list(BudgetDrafter(stock, pools, notes).entries()) if pools else []
    if not budgets:
        cause = "the cluster has no ClusterQueue with GPU quota, apart from any of fairtime's"
        raise InputError([Problem(cause, "start from policies/minimal.yaml instead")])
    notes += losses(stock, (source for _, source in budgets))
    spec = {"pools": [pool.entry for pool in pools], "budgets": [entry for entry, _ in budgets]}
    obj = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": _NAME}, "spec": spec}
    try:
        read_tree(obj)
    except InputError as error:  # The cluster is beyond one of a tree's limits. The rest of the draft is still of use.
        notes += [f"This draft is not valid yet: {each.cause}. Fix: {each.fix}." for each in error.problems]
    lines = [
        "# Drafted by `fairtime import`. Edit it, then check it with `fairtime validate` and `fairtime plan`.",
        *(["#", "# Not carried over:"] if notes else []),
        *(textwrap.fill(note, 120, initial_indent="# - ", subsequent_indent="#   ") for note in notes),
        f"apiVersion: {GROUP}/{VERSION}\nkind: {KIND}\nmetadata:\n  name: {_NAME}\nspec:",
        "  # The first pool is the default one. Its size is read from the nodes, not from the old quotas.",
        "  pools:",
        *(_entry(pool.entry, f"ResourceFlavor {', '.join(pool.flavors)}") for pool in pools),
        "  # Shares are relative among siblings. These are the old GPU quotas, or the weights where there were none.",
        "  # poolMaxGpus is a quota plus its borrowingLimit. queueAliases are the queue names that jobs use today.",
        "  budgets:",
        *(_entry(entry, str(source)) for entry, source in budgets),
    ]
    return Imported(obj, "\n".join(lines), notes)


def _entry(entry: Object, origin: str) -> str:
    first, *rest = (f"{key}: {_flow(value)}" for key, value in entry.items())
    return "\n      ".join([f"    - {first} # {origin}", *rest])


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str) and _WORD.fullmatch(value) and resolve(value) == value:  # It needs no quotes.
        return value
    return json.dumps(value)
