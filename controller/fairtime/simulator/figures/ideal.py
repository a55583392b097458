"""The split that a perfect scheduler would keep, if GPUs could be cut finely and moved at no cost."""

from collections.abc import Mapping, Sequence

from fairtime.model.tree import ROOT, Tree
from fairtime.simulator.figures.curve import Curve, moments


def ideal_split(tree: Tree, capacity: Curve, demand: Mapping[str, Curve]) -> dict[str, Curve]:
    """Each team's GPUs. A budget's part is divided by share, and what one child cannot use goes to the others."""
    wanted = dict(demand)
    for name in reversed(tree.top_down):
        if children := tree.children[name]:
            wanted[name] = Curve.combining(lambda *levels: sum(levels), *(wanted[child] for child in children))

    parts = {name: Curve() for name in tree.top_down} | {ROOT: capacity}
    for parent in (ROOT, *tree.top_down):
        if heirs := [child for child in tree.children[parent] if tree.by_name[child].share]:
            shares, curves = [tree.by_name[heir].share for heir in heirs], [parts[heir] for heir in heirs]
            for time, (available, *wants) in moments([parts[parent], *(wanted[heir] for heir in heirs)]):
                for curve, gpus in zip(curves, _divide(available, wants, shares), strict=True):
                    curve.step(time, gpus)
    return {team: parts[team] for team in tree.teams}


def _divide(available: float, wants: list[float], shares: Sequence[float]) -> list[float]:
    """Weighted max-min fairness: finds the GPUs per share at which all that is available is taken."""
    if sum(wants) <= available:
        return wants
    unmet = list(zip(wants, shares, strict=True))
    rate = 0.0
    while unmet:
        rate = available / sum(share for _, share in unmet)
        met = [want for want, share in unmet if want <= rate * share]
        if not met:
            break
        available -= sum(met)
        unmet = [(want, share) for want, share in unmet if want > rate * share]
    return [min(want, rate * share) for want, share in zip(wants, shares, strict=True)]
