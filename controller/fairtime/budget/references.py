"""Faults in the names that a budget gives to queues and pools. They show only once the tree is known."""

from collections.abc import Iterator

from fairtime.budget.faults import Fault, show
from fairtime.model.tree import SPARE_QUEUE, Tree


def reference_faults(tree: Tree) -> Iterator[Fault]:
    claimed: dict[tuple[str, str], str] = {}
    for index, budget in enumerate(tree.budgets):
        at = ("spec", "budgets", index)
        for pool in sorted(budget.pool_max_gpus.keys() - tree.in_pool.keys()):
            yield Fault((*at, "poolMaxGpus"), f"no pool is named {show(pool)}", f"use one of {', '.join(tree.in_pool)}")
        if budget.queue_aliases and tree.children[budget.name]:
            yield Fault((*at, "queueAliases"), "only teams have queues", "move them to a team below it")
        for number, alias in enumerate(budget.queue_aliases):
            owners = {claimed.setdefault((namespace, alias), budget.name) for namespace in budget.namespaces}
            others = sorted((owners - {budget.name}) | _generated_for(tree, alias, set(budget.namespaces)))
            if others:
                cause = f"{show(alias)} is already a queue of {show(others[0])} in one of this team's namespaces"
                yield Fault((*at, "queueAliases", number), cause, "remove the alias")


def _generated_for(tree: Tree, queue: str, namespaces: set[str]) -> set[str]:
    name, _, pool = queue.partition(".")
    if pool and pool not in tree.in_pool:
        return set()
    team = tree.team_named.get(name)
    return (
        {team or name} if name == SPARE_QUEUE or (team and namespaces & set(tree.by_name[team].namespaces)) else set()
    )
