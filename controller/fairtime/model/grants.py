"""Share that one budget lends to another for a time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairtime.model.tree import Tree


@dataclass(frozen=True)
class Grant:
    giver: str
    taker: str
    fraction: float
    """Of the pool."""
    start: float
    end: float
    """It is over from this time."""
    reason: str
    pool: str

    def holds(self, pool: str, now: float) -> bool:
        return pool == self.pool and self.start <= now < self.end


def lend(shares: dict[str, float], grant: Grant, tree: "Tree") -> None:
    """Changes each budget's fraction of the pool. Departments above the two follow, so that nobody else's moves."""
    moved = min(grant.fraction, shares[grant.giver])
    for budget, change in ((grant.giver, -moved), (grant.taker, moved)):
        for above in tree.paths[budget][:-1]:
            shares[above] = max(0.0, shares[above] + change)
        _resize(shares, budget, shares[budget] + change, tree)


def _resize(shares: dict[str, float], budget: str, size: float, tree: "Tree") -> None:
    before, shares[budget] = shares[budget], size
    for child in tree.children[budget]:
        _resize(shares, child, size * (shares[child] / before if before else tree.sibling_share[child]), tree)
