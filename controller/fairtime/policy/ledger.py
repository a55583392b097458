"""A usage reading, summed up the tree."""

from dataclasses import dataclass
from functools import lru_cache

from fairtime.model.plan import Standing
from fairtime.model.tree import ROOT, Tree
from fairtime.model.usage import Usage

LEAST_SHARE = 1e-9
"""Stands in for a share of zero, which then ranks last without dividing by it."""


@dataclass(frozen=True)
class Ledger:
    """By budget, in seconds of the pool's units over the usage window."""

    used: dict[str, float]
    unspent: dict[str, float]
    """Its share of the pool's time, less what it used. Below zero for a budget that has borrowed."""
    standings: dict[str, Standing]
    floor: dict[str, float]
    """The part of its ideal that it may hold in spite of that usage."""


@lru_cache(maxsize=64)
def ledger_for(tree: Tree, usage: Usage, capacity: int) -> Ledger:
    """Cached, since many passes share one reading. The tree is that of one pool."""
    (pool,) = tree.pools
    unit = float(pool.unit)
    used = dict.fromkeys(tree.children, 0.0)
    for name, seconds in usage.gpu_seconds.get(pool.name, {}).items():
        for budget in tree.team_paths.get(name, ()):
            used[budget] += seconds / unit
    used[ROOT] = sum(used[name] for name in tree.children[ROOT])
    on_offer = max(used[ROOT], capacity * tree.rules.usage_window * usage.coverage)
    standings, floor = {}, {ROOT: 1.0}
    for parent, children in tree.families:
        for name in children:
            share = tree.sibling_share[name]
            of_share = used[name] / used[parent] / (share or LEAST_SHARE) if used[parent] else 0.0
            standings[name] = Standing(used[name] * unit, of_share, _weight(share, of_share))
            floor[name] = min(floor[parent], _floor(of_share))
    unspent = {name: share * on_offer - used[name] for name, share in tree.pool_share.items()}
    return Ledger(used, unspent, standings, floor)


def _floor(of_share: float) -> float:
    """A heavy budget is slowed but never shut out: a half up to 1.5 times its share, falling to a quarter at twice."""
    return 0.5 * min(1, max(0.5, 2.5 - of_share))


def _weight(share: float, of_share: float) -> float:
    """The share in percent, doubled for no usage and halved for twice the share. Never zero: that marks spare."""
    return max(0.01, 100 * share * 2 ** (1 - min(of_share, 8)))
