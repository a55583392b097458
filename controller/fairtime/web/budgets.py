"""The web page's tables of who has used what: the budgets, and one level further down, their users."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fairtime.model.summary import BudgetSummary, FleetBudgetSummary
from fairtime.model.tree import ROOT
from fairtime.web.view import PoolView


class BudgetRow(NamedTuple):
    figures: BudgetSummary
    depth: int
    use: float
    """Its fraction of what the whole pool used."""
    standing: float | None
    """Its use against its share, among its siblings. It is the figure that a job's reason quotes."""
    folded: int
    """How many teams under it are not shown."""


@dataclass
class UserRow:
    """In the pool's units, but for the usage."""

    user: str = ""
    team: str = ""
    gpu_seconds: float = 0.0
    target: float = 0.0
    held: int = 0
    spare: int = 0
    waiting: int = 0


def budget_rows(view: PoolView, most: int) -> list[BudgetRow]:
    """As many levels as fit on a page. A filter looks through all of them, and a user's view has their teams."""
    pool, focus, query, tree = view.pool, view.focus, view.query, view.focus.tree
    total = sum(each.used_gpu_seconds for each in pool.budgets if each.parent == ROOT) or 1

    def row(each: BudgetSummary, depth: int, folded: int = 0) -> BudgetRow:
        standing = view.plan.standings.get(each.name)
        of_share = min(standing.of_share, 99.99) if standing and each.share else None
        return BudgetRow(each, depth, each.used_gpu_seconds / total, of_share, folded)

    if query.personal:
        above = {budget for team in _teams_in_question(view) for budget in focus.path_of(team)}
        return [row(each, len(focus.path_of(each.name)) - 1) for each in pool.budgets if each.name in above]
    inside = [each for each in pool.budgets if focus.includes(each.name) and query.matches(*focus.path_of(each.name))]
    if query.words:
        names = {each.name for each in inside}
        return [row(each, len(names.intersection(focus.path_of(each.name))) - 1) for each in inside]
    depths = {each.name: len(focus.path_of(each.name)) - max(1, len(focus.path)) for each in inside}
    levels, deepest = Counter(depths.values()), 1 if focus.path else 0
    while levels[deepest + 1] and sum(levels[depth] for depth in range(deepest + 2)) <= most:
        deepest += 1
    teams = Counter(budget for team in tree.teams for budget in tree.paths[team][:-1])
    return [
        row(each, depth, teams[each.name] if depth == deepest else 0)
        for each in inside
        if (depth := depths[each.name]) <= deepest
    ]


def fleet_rows(view: PoolView, budgets: Iterable[BudgetRow]) -> list[tuple[FleetBudgetSummary, int]]:
    """Those budgets over all shared pools, each with its depth. None unless this pool is one of them."""
    fleet = view.data.summary.fleet
    by_name = {each.name: each for each in fleet.budgets} if fleet and view.state.pool.shared else {}
    return [(by_name[row.figures.name], row.depth) for row in budgets if row.figures.name in by_name]


def user_rows(view: PoolView) -> list[UserRow]:
    """One for each user of each team, who has used most first. A user's view has them and then their teammates."""
    focus, query, rows = view.focus, view.query, _users(view)
    if not any(row.user for row in rows):
        return []
    if query.personal:
        teams, users = _teams_in_question(view), {query.user, *(each.user for each in view.entries)}
        return sorted((row for row in rows if row.team in teams), key=lambda row: row.user not in users)
    return [row for row in rows if focus.includes(row.team) and query.matches(row.user, *focus.path_of(row.team))]


def _teams_in_question(view: PoolView) -> set[str]:
    """Those of the jobs that are shown, and those in which the user has been charged."""
    named, user = view.focus.tree.team_named, view.query.user
    charged = (named.get(team, team) for team, used in _usage(view).items() if user is not None and used.get(user))
    return {each.team for each in view.entries} | set(filter(view.focus.includes, charged))


def _usage(view: PoolView) -> Mapping[str, Mapping[str, float]]:
    return view.data.snapshot.usage.by_user.get(view.pool.name, {})


def _users(view: PoolView) -> list[UserRow]:
    rows: dict[tuple[str, str], UserRow] = defaultdict(UserRow)
    named = view.focus.tree.team_named
    for team, used in _usage(view).items():
        for user, gpu_seconds in used.items() if team in named else ():
            if gpu_seconds:
                rows[named[team], user].gpu_seconds += gpu_seconds
    for team, targets in view.plan.user_targets.items():
        for user, target in targets.items():
            rows[team, user].target = target
    for entry in view.all_entries:
        if job := entry.job:
            row = rows[job.team, job.user]
            row.held += job.gpus * (entry.running and not job.spare)
            row.spare += job.gpus * (entry.running and job.spare)
            row.waiting += job.gpus * (not entry.running and not job.spare)
    for (team, user), row in rows.items():
        row.team, row.user = team, user
    return sorted(rows.values(), key=lambda row: (-row.gpu_seconds, row.team, row.user))
