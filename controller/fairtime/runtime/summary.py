"""A snapshot and its plan, summed up by budget.

The BudgetTree's status, the metrics, the web page and the daily totals all show this one summary, so they agree. The
policy counts in a pool's units, and people are told whole cards.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from statistics import fmean
from typing import Any

from fairtime.model.fleet import offered_in, prices
from fairtime.model.plan import Allotment, Plan, PoolPlan
from fairtime.model.snapshot import PoolState, Snapshot
from fairtime.model.summary import (
    BudgetSummary,
    ClusterSummary,
    FleetBudgetSummary,
    FleetSummary,
    HealthSummary,
    MonthlyLimitSummary,
    PoolSummary,
    SharedPoolSummary,
    Summary,
    UserSummary,
)
from fairtime.model.tree import ROOT, Tree
from fairtime.model.usage import Usage, used_by_budget
from fairtime.runtime import commitments

_MOST_USERS = 256
"""In all pools together, so that the status stays small."""


def summarize(snapshot: Snapshot, plan: Plan, health: HealthSummary | None = None) -> Summary:
    tree, usage = snapshot.tree, snapshot.usage
    return Summary(
        usage_window_seconds=tree.rules.usage_window,
        coverage=round(usage.coverage, 3),
        filled=round(usage.filled, 3),
        measured_at=usage.measured_at,
        usage_problem=usage.problem,
        users_problem=usage.users_problem,
        pools=tuple(_pool(snapshot, state, plan[name]) for name, state in snapshot.pools.items()),
        health=health or HealthSummary(),
        fleet=_fleet(snapshot) if usage.elsewhere else None,
    )


def _fleet(snapshot: Snapshot) -> FleetSummary:
    usage, window = snapshot.usage, snapshot.tree.rules.usage_window
    pools, budgets = _fleet_figures(snapshot.tree, usage)
    clusters = []
    for name, each in usage.fleet.clusters.items():
        since = each.measured_at if each.problem else None
        coverage = round(max(0.0, min(each.coverage, 1 - (snapshot.now - since) / window if since else 1.0)), 3)
        clusters.append(
            ClusterSummary(name=name, coverage=coverage, measured_at=since, problem=each.problem, pools=pools[name])
        )
    return FleetSummary(
        clusters=tuple(clusters), budgets=budgets, problem=usage.fleet.problem, selector=usage.fleet.selector
    )


@lru_cache(maxsize=1)
def _fleet_figures(
    tree: Tree, usage: Usage
) -> tuple[dict[str, tuple[SharedPoolSummary, ...]], tuple[FleetBudgetSummary, ...]]:
    """Each cluster's pools, and the budgets. Cached, since many cycles share one reading."""
    fleet, price = usage.fleet, prices(tree)
    pools = {
        name: tuple(
            SharedPoolSummary(
                name=pool,
                price=price[pool],
                offered_gpu_seconds=round(each.offered[pool]),
                used_gpu_seconds={team: round(used) for team, used in each.gpu_seconds[pool].items()},
            )
            for pool in price
        )
        for name, each in fleet.clusters.items()
    }
    used = {pool: used_by_budget(tree, fleet.gpu_seconds.get(pool, {})) for pool in price}
    cost = {name: sum(price[pool] * used[pool][name] for pool in price) for name in tree.children}
    worth = {pool: price[pool] * offered_in(fleet, pool) for pool in price}
    worth = worth if any(worth.values()) else price
    budgets = tuple(
        FleetBudgetSummary(
            name=name,
            parent=tree.by_name[name].parent,
            share=round(fmean([tree.in_pool[pool].pool_share[name] for pool in worth], list(worth.values())), 6),
            use=round(cost[name] / (cost[ROOT] or 1), 6),
            used_gpu_seconds=round(sum(each[name] for each in used.values())),
        )
        for name in tree.top_down
    )
    return pools, budgets


def _pool(snapshot: Snapshot, state: PoolState, plan: PoolPlan) -> PoolSummary:
    """What jobs hold and have used does not come from the plan, so a pool that has failed is still charged for them."""
    tree = snapshot.tree_in(state.pool.name)
    used = used_by_budget(tree, snapshot.usage.gpu_seconds.get(state.pool.name, {}))
    by_team = _team_figures(state, plan)
    totals = {name: dict(by_team.get(name, ())) for name in tree.children}
    for parent, children in reversed(tree.departments):
        sums = totals[parent]
        for name, amount in (each for child in children for each in totals[child].items()):
            sums[name] = sums.get(name, 0) + amount
    rows = [
        BudgetSummary(
            name=name,
            parent=tree.by_name[name].parent,
            share=round(tree.pool_share[name], 6),
            used_gpu_seconds=round(used[name]),
            standing=round(plan.standing(name).of_share, 2),
            target=_target(state, plan.targets.get(name)),
            **_in_cards(totals[name], state),
        )
        for name in tree.top_down
    ]
    departed = [
        BudgetSummary(name=team, **_in_cards(by_team[team], state))
        for team in sorted(by_team.keys() - tree.by_name.keys())
    ]
    free = sum(max(0, gpus) for gpus in state.free.values()) - sum(_kept_empty(state, each) for each in plan.allotments)
    reservations, later = commitments.reservations(snapshot, state, plan)
    users, more_users = _users(snapshot, state, plan)
    cards = state.pool.cards
    return PoolSummary(
        name=state.pool.name,
        gpus=cards(state.capacity + state.inherited.total()),
        free=cards(free),
        budgets=(*rows, *departed),
        failure=plan.failure,
        grants=tuple(commitments.grants(snapshot, state.pool.name)),
        guarantees=tuple(commitments.guarantees(snapshot, state, plan)),
        reservations=tuple(reservations),
        later_reservations=later,
        users=tuple(users),
        more_users=more_users,
        largest_gpus=state.pool.cards(state.pool.largest_size) or None,
        hosts_wanted=plan.growth.hosts,
        monthly_limits=_monthly_limits(tree, state.spent),
        offered_gpu_seconds=round(snapshot.usage.offered.get(state.pool.name, 0)),
    )


def held_by_user(state: PoolState) -> Counter[tuple[str, str]]:
    """The units that each team is charged for, by team and user. Those of jobs from before adoption are nobody's.

    What a dated reservation keeps unused is charged to its team alone.
    """
    held = Counter({(team, ""): gpus for team, gpus in state.inherited.items()})
    for job in state.running.values():
        held[job.team, job.user] += 0 if job.spare else job.gpus
    for leaver in (leaver for host in state.hosts.values() for leaver in host.leavers):
        if leaver.charged_to:
            held[leaver.charged_to, leaver.user] += leaver.gpus
    return +held


def _users(snapshot: Snapshot, state: PoolState, plan: PoolPlan) -> tuple[list[UserSummary], int]:
    """The first few, and how many more there are."""
    held, most = held_by_user(state), _MOST_USERS // len(snapshot.pools)
    used = _used_by_user(snapshot.tree, snapshot.usage, state.pool.name)
    with_jobs = [(team, user) for team, users in state.users.items() for user in users] if state.pool.costs else []
    rested = {key for key in (*held, *with_jobs) if key not in used}
    with_names = {team for team, user in (*used, *rested) if user}
    everyone = [key for key in (*used, *sorted(rested)) if key[0] in with_names]
    candidates = {*everyone[:most], *(key for key in held if key[0] in with_names)}
    ranked = sorted([(-used.get(key, 0), -held.get(key, 0), key) for key in candidates])[:most]
    waiting = _waiting_by_user(state, {team for *_, (team, _) in ranked})
    rows = [
        UserSummary(
            team=team,
            name=user,
            used_gpu_seconds=used.get((team, user), 0),
            held=state.pool.cards(held[team, user]),
            waiting=state.pool.cards(waiting[team, user]),
            target=_target(state, plan.user_targets.get(team, {}).get(user)),
        )
        for *_, (team, user) in ranked
    ]
    return rows, len(everyone) - len(rows)


def _waiting_by_user(state: PoolState, teams: Iterable[str]) -> dict[tuple[str, str], int]:
    waiting = defaultdict[tuple[str, str], int](int)
    for job in state.starting.values():
        waiting[job.team, job.user] += 0 if job.spare else job.gpus
    for team in teams:
        for lane in state.lines.get(team, {}).values():
            waiting[team, lane[0].user] += len(lane) * lane[0].gpus
    return waiting


def _kept_empty(state: PoolState, allotment: Allotment) -> int:
    """Those of its unused GPUs that no spare job is on either."""
    empty = 0
    for host, gpus in allotment.hosts.items() if allotment.unused else ():
        tenants = state.tenants.get(host, {}).items()
        own = sum(held for job, held in tenants if job.team == allotment.reservation.holder and not job.spare)
        empty += max(0, min(state.free.get(host, 0), gpus - own))
    return min(empty, allotment.unused)


@lru_cache(maxsize=8)
def _used_by_user(tree: Tree, usage: Usage, pool: str) -> dict[tuple[str, str], int]:
    """By team and user, the heaviest first. Cached, since many cycles share one reading."""
    used = Counter[tuple[str, str]]()
    for name, users in usage.by_user.get(pool, {}).items():
        if team := tree.team_named.get(name):
            used.update({(team, user): round(gpu_seconds) for user, gpu_seconds in users.items()})
    return dict(sorted((+used).items(), key=lambda each: (-each[1], each[0])))


def _monthly_limits(tree: Tree, spent: Mapping[str, float] | None) -> tuple[MonthlyLimitSummary, ...]:
    used = {} if spent is None else {name: round(seconds) for name, seconds in tree.monthly_use(spent).items()}
    return tuple(
        MonthlyLimitSummary(budget=name, limit_gpu_seconds=limit, used_gpu_seconds=used.get(name))
        for name, limit in tree.monthly_limits.items()
    )


def _target(state: PoolState, units: float | None) -> float | None:
    if units is None:
        return None
    cards = round(units * float(state.pool.unit), 2)
    return int(cards) if cards.is_integer() else cards


def _in_cards(figures: Mapping[str, int], state: PoolState) -> dict[str, Any]:
    cards = state.pool.cards
    return {name: amount if name == "waiting_jobs" else cards(amount) for name, amount in figures.items() if amount}


def _team_figures(state: PoolState, plan: PoolPlan) -> dict[str, dict[str, int]]:
    figures = _waiting_figures(state)
    for team, quota in plan.quotas.items():
        figures[team]["quota"] = quota
    for team, gpus in state.inherited.items():
        figures[team]["held"] += gpus
    for allotment in plan.allotments:
        if holder := allotment.reservation.holder:
            figures[holder]["held"] += allotment.unused
            figures[holder]["reserved"] += allotment.unused
    for job in state.running.values():
        figures[job.team]["spare" if job.spare else "held"] += job.gpus
        figures[job.team]["idle"] += 0 if job.spare else job.idle_gpus
    for leaver in (leaver for host in state.hosts.values() for leaver in host.leavers):
        if leaver.charged_to:
            figures[leaver.charged_to]["held"] += leaver.gpus
    return figures


def _waiting_figures(state: PoolState) -> dict[str, dict[str, int]]:
    """The jobs of a lane are alike, so a long line is not walked."""
    figures: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for job in state.starting.values():
        figures[job.team]["spare_waiting" if job.spare else "waiting"] += job.gpus
        figures[job.team]["waiting_jobs"] += not job.spare
    for name, lines in (("waiting", state.lines), ("spare_waiting", state.spare_lines)):
        for team, line in lines.items():
            figures[team][name] += sum([len(lane) * lane[0].gpus for lane in line.values()])
    for team, line in state.lines.items():
        figures[team]["waiting_jobs"] += sum(map(len, line.values()))
    return figures
