"""The tree, with each budget's share against its use."""

from collections import Counter
from typing import NamedTuple

from fairtime.model.summary import BudgetSummary, PoolSummary
from fairtime.model.tree import ROOT
from fairtime.web.focus import Focus
from fairtime.web.query import Query

ROWS = 25


class BudgetRow(NamedTuple):
    figures: BudgetSummary
    depth: int
    use: float
    """Its fraction of what the whole pool used."""
    folded: int
    """How many teams under it are not shown."""


def budget_rows(pool: PoolSummary, focus: Focus, query: Query) -> list[BudgetRow]:
    """As many levels as fit on a page. A filter looks through all of them."""
    tree = focus.tree
    total = sum(each.used_gpu_seconds for each in pool.budgets if each.parent == ROOT) or 1
    inside = [each for each in pool.budgets if focus.includes(each.name) and query.matches(each.name)]
    if query["q"]:
        return [BudgetRow(each, 0, each.used_gpu_seconds / total, 0) for each in inside]
    depths = {each.name: len(tree.paths.get(each.name, (each.name,))) - max(1, len(focus.path)) for each in inside}
    levels, deepest = Counter(depths.values()), 1 if focus.path else 0
    while levels[deepest + 1] and sum(levels[depth] for depth in range(deepest + 2)) <= ROWS:
        deepest += 1
    teams = Counter(budget for team in tree.teams for budget in tree.paths[team][:-1])
    return [
        BudgetRow(each, depth, each.used_gpu_seconds / total, teams[each.name] if depth == deepest else 0)
        for each in inside
        if (depth := depths[each.name]) <= deepest
    ]
