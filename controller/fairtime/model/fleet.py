"""Usage over the shared pools of a fleet, each weighted by its price.

Every cluster follows the same tree, so a pool's name stands for one price and one set of shares in all of them.
"""

from collections import defaultdict
from collections.abc import Iterable

from fairtime.model.tree import Tree
from fairtime.model.usage import ByTeam, Elsewhere, Fleet, Usage


def prices(tree: Tree) -> dict[str, float]:
    """By shared pool. A valid tree gives each of them a price, or none."""
    return {pool.name: pool.price or 1.0 for pool in tree.pools if pool.shared}


def shared_part(usage: Usage, tree: Tree) -> Usage:
    """Of one cluster's usage, with each team under its present name."""
    used: dict[str, dict[str, float]] = {pool: {} for pool in prices(tree)}
    for pool, teams in used.items():
        for name, gpu_seconds in usage.gpu_seconds.get(pool, {}).items():
            if gpu_seconds and (team := tree.team_named.get(name)):
                teams[team] = teams.get(team, 0.0) + gpu_seconds
    offered = {pool: usage.offered.get(pool, 0.0) for pool in used}
    return Usage(used, usage.coverage, usage.measured_at, usage.problem, offered=offered)


def combined(clusters: Iterable[Usage]) -> ByTeam:
    sums: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for usage in clusters:
        for pool, teams in usage.gpu_seconds.items():
            for team, gpu_seconds in teams.items():
                sums[pool][team] += gpu_seconds
    return sums


def offered_in(fleet: Fleet, pool: str) -> float:
    return sum(usage.offered[pool] for usage in fleet.clusters.values())


def elsewhere(fleet: Fleet, own: ByTeam, tree: Tree) -> dict[str, Elsewhere]:
    """For each shared pool, all of the fleet's usage but that pool's `own` in this cluster.

    Shares may differ by pool. Each hour is divided by its team's share where it was used, for the policy to multiply by
    the share where it is weighed. So a team that used just its share of another pool is neither ahead nor behind.
    """
    weights, here = prices(tree), shared_part(Usage(own), tree).gpu_seconds
    coverage = max(usage.coverage for usage in fleet.clusters.values())
    found = {}
    for pool, price in weights.items():
        used: dict[str, float] = defaultdict(float)
        for other, teams in fleet.gpu_seconds.items():
            for team, gpu_seconds in teams.items():
                beyond = gpu_seconds - (here[pool].get(team, 0.0) if other == pool else 0.0)
                share = tree.in_pool[other].pool_share[team] or tree.in_pool[pool].pool_share[team]
                if beyond > 0 and share:
                    used[team] += beyond * weights[other] / price / share
        offered = sum(offered_in(fleet, other) * weight / price for other, weight in weights.items())
        found[pool] = Elsewhere(dict(used), offered - fleet.clusters[fleet.name].offered[pool], coverage)
    return found
