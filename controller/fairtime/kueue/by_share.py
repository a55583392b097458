"""The controller's blueprint with quotas fixed at the shares, as if there were no usage and no grant."""

import math
from collections.abc import Mapping

from fairtime.kube.kinds import Key, Kind
from fairtime.kueue.apply.blueprint import Wanted, blueprint
from fairtime.kueue.observe.scene import Scene
from fairtime.model.plan import PoolPlan, Quotas, Standing
from fairtime.model.pools import Pool

Objects = Mapping[tuple[Kind, Key], Wanted]


def objects_by_share(scene: Scene) -> Objects:
    plan = {pool.name: _plan(scene, pool) for pool in scene.snapshot.tree.pools}
    return {(each.kind, each.key): each for each in blueprint(scene, plan)}


def apportion(total: int, shares: Mapping[str, float]) -> dict[str, int]:
    """Whole numbers that add up to `total`, by largest remainder. Ties go to the first."""
    exact = {name: round(total * share, 9) for name, share in shares.items()}
    parts = {name: math.floor(amount) for name, amount in exact.items()}
    for name in sorted(exact, key=lambda name: parts[name] - exact[name])[: total - sum(parts.values())]:
        parts[name] += 1
    return parts


def _plan(scene: Scene, pool: Pool) -> PoolPlan:
    """Sick hosts count too: these quotas stay when they are mended, and Kueue places nothing on them till then."""
    tree, nodes = scene.snapshot.tree.in_pool[pool.name], scene.pools.nodes[pool.name]
    shares = {team: tree.pool_share[team] for team in tree.teams}
    return PoolPlan(
        quotas=dict.fromkeys(tree.teams, 0),
        profile_quotas={
            resource: Quotas(apportion(sum(node.allocatable.get(resource, 0) for node in nodes), shares), 0)
            for resource in pool.costs
        },
        standings={name: Standing(0, 0, weight) for name, weight in tree.sibling_share.items()},
    )
