"""The split of a pool that shares alone would give, at this moment."""

from collections.abc import Mapping

from fairtime.model.snapshot import PoolState
from fairtime.model.tree import ROOT, Tree


def ideal_split(tree: Tree, capacity: float, demand: Mapping[str, int]) -> dict[str, float]:
    """Each budget gets its share of its parent's GPUs. What it cannot use goes to its siblings, by their shares."""
    share, given = tree.sibling_share, dict.fromkeys(tree.children, 0.0)
    given[ROOT] = capacity
    for parent, children in tree.families:
        left = given[parent]
        hungry = sorted([(demand[name] / share[name], name) for name in children if demand[name] and share[name]])
        shares = sum([share[name] for _, name in hungry])
        for _, name in hungry:
            # Rounded, or a share of exactly one GPU could come out just too small for it.
            given[name] = min(demand[name], round(left * share[name] / max(shares, share[name]), 6))
            left -= given[name]
            shares -= share[name]
    return given


def capacity_in_demand(state: PoolState) -> int:
    """Slices of a MIG profile that nobody asks for are left out, or one team's part could be all that others need."""
    if not state.pool.mixed:
        return state.capacity
    jobs = [job for job in state.jobs() if not job.spare]
    return sum(
        units * min(state.offers(resource), sum(job.needs(resource) for job in jobs))
        for resource, units in state.pool.units.items()
    )
