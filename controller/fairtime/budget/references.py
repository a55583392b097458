"""Fields that name a budget or a pool that the tree does not have."""

from collections.abc import Collection, Iterator, Sequence

from fairtime.budget.entries import Entry
from fairtime.budget.faults import Fault, closest, shorten, show
from fairtime.model.wording import printable

_MAX_SUGGESTIONS = 20  # Each one compares a name with every other.


def unknown_budgets(budgets: Sequence[Entry], grants: Sequence[Entry], known: Collection[str]) -> Iterator[Fault]:
    uses = [(entry, "parent", "leave 'parent' out for a top-level budget") for entry in budgets]
    uses += [(entry, field, "remove a grant that is over") for entry in grants if known for field in ("from", "to")]
    unknown = [
        (entry, field, name, otherwise)
        for entry, field, otherwise in uses
        if (name := entry.text(field)) and name not in known
    ]
    for count, (entry, field, name, otherwise) in enumerate(unknown):
        meant = closest(name, set(known) - {entry.name}) if count < _MAX_SUGGESTIONS else None
        hint = f" (did you mean {show(meant)}?)" if meant else ""
        yield entry.fault(
            field, f"no budget is named {show(name)}{hint}", f"name a budget in this tree, or {otherwise}"
        )


def unknown_pools(budgets: Sequence[Entry], grants: Sequence[Entry], known: Collection[str]) -> Iterator[Fault]:
    uses = [
        (entry, field, pool)
        for entry in budgets
        for field in ("poolShares", "poolMaxGpus")
        for pool in entry.mapping(field)
    ]
    uses += [(entry, "defaultPool", pool) for entry in budgets if (pool := entry.text("defaultPool"))]
    uses += [(entry, "pool", pool) for entry in grants if (pool := entry.text("pool"))]
    fix = printable(f"use one of {', '.join(map(shorten, known))}")
    for entry, field, name in uses if known else ():
        if name not in known:
            yield entry.fault(field, f"no pool is named {show(name)}", fix)
