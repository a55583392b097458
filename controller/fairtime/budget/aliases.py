"""Queue aliases that would take the name of another queue. They show only once the tree is known."""

from collections.abc import Iterator

from fairtime.budget.faults import Fault, show
from fairtime.model.tree import SPARE_QUEUE, Tree


def alias_clashes(tree: Tree) -> Iterator[Fault]:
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
