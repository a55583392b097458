"""A new tree against an old one, on a cluster or on none."""

from collections.abc import Iterator, Mapping

from fairtime.budget import warnings_for
from fairtime.budget.compare import edits, periods
from fairtime.commands.plan.jobs import JobEffects, max_gpus
from fairtime.commands.plan.objects import object_changes
from fairtime.kube.api import Api
from fairtime.kueue.desired import objects_by_share
from fairtime.kueue.observe.scene import Scene
from fairtime.kueue.stocktake import imagined_scene, owners_in, scene_of, take_stock
from fairtime.model.change import Change
from fairtime.model.errors import InputError, Problem
from fairtime.model.tree import Tree


def against_tree(old: Tree, new: Tree, gpus: Mapping[str, float], now: float) -> Change:
    _check_pools(gpus, old, new)
    after = imagined_scene(new)
    objects = object_changes(objects_by_share(imagined_scene(old)), objects_by_share(after), after.view)
    warnings = tuple(_warnings(old, new, gpus, now))
    return Change(tuple(edits(old, new)), tuple(periods(old, new, gpus, now)), tuple(objects), None, warnings)


def against_cluster(api: Api, namespace: str, new: Tree, gpus: Mapping[str, float], now: float) -> Change:
    """`gpus` overrides what the healthy hosts have."""
    view = take_stock(api, namespace)
    old, owners = view.in_force.tree if view.in_force else None, owners_in(api, view)
    if not old and view.followed:
        cause = f"BudgetTree {view.followed.draft.name} is invalid, and no last good one can be read in {namespace}"
        raise InputError([Problem(cause, "give the right --namespace, or compare files with --against")])
    _check_pools(gpus, old or new, new)
    before, after = scene_of(view, old, owners, now) if old else None, scene_of(view, new, owners, now)
    gpus = {**(_capacity(before) if before else {}), **_capacity(after), **gpus}
    found, wanted, changed = tuple(periods(old, new, gpus, now)), objects_by_share(after), tuple(edits(old, new))
    return Change(
        edits=changed,
        periods=found,
        objects=tuple(object_changes(objects_by_share(before) if before else {}, wanted, view)),
        jobs=tuple(JobEffects(before, after, wanted, found).all() if changed else ()),
        warnings=(*_warnings(old, new, gpus, now), *_cluster_warnings(before, after)),
    )


def _check_pools(gpus: Mapping[str, float], old: Tree, new: Tree) -> None:
    known = list(dict.fromkeys(pool.name for tree in (new, old) for pool in tree.pools))
    if unknown := [name for name in gpus if name not in known]:
        raise InputError(Problem(f"no pool is named {name!r}", f"use {', '.join(known)}", "--gpus") for name in unknown)


def _capacity(scene: Scene) -> dict[str, float]:
    return {name: state.pool.cards(state.capacity) for name, state in scene.snapshot.pools.items()}


def _warnings(old: Tree | None, new: Tree, gpus: Mapping[str, float], now: float) -> Iterator[str]:
    yield from map(str, warnings_for(new))
    if old and old.name != new.name:
        yield f"The BudgetTree is renamed. It is ignored for as long as {old.name} exists."
    for pool in (pool.name for pool in new.pools if pool.name in gpus):
        shares = new.at(pool, now).pool_share
        for name in new.top_down:
            most, owed = max_gpus(new, name, pool), round(shares[name] * gpus[pool], 2)
            if most is not None and most < owed:
                yield f"{name} is owed {owed:g} GPUs of pool {pool} on average, but may hold only {most:g} (maxGpus)."


def _cluster_warnings(before: Scene | None, after: Scene) -> Iterator[str]:
    old, listed = _capacity(before) if before else {}, after.snapshot.tree.budgets
    for pool, gpus in _capacity(after).items():
        if not after.pools.nodes[pool]:
            yield f"No node has the labels of pool {pool}."
        elif old.get(pool, gpus) != gpus:
            yield f"Pool {pool} goes from {old[pool]:g} to {gpus:g} GPUs. Both columns of hours are for the new size."
    for name in sorted({name for budget in listed for name in budget.namespaces} - after.view.namespaces):
        yield f"The namespace {name} does not exist. It gets its queues when it does."
