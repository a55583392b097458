"""What putting one budget tree in place of another comes to, on a cluster or on none.

Both trees go through the controller's own code, with quotas fixed at the shares, and the two outcomes are compared. So
a plan cannot drift from what the controller then does.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain

from fairtime import policy
from fairtime.budget import capacity, warnings_for
from fairtime.commands.plan import commitments
from fairtime.commands.plan.commitments import GuaranteeChange, ReservationChange
from fairtime.commands.plan.jobs import JobEffect, JobEffects, max_gpus
from fairtime.commands.plan.trees import Edit, Period, edits, periods
from fairtime.kube.api import Api
from fairtime.kube.kinds import LOCAL_QUEUE
from fairtime.kueue.desired import Desired, Objects, objects_by_share
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.snapshot import Observation
from fairtime.kueue.reader import empty_observation, list_cluster, observe_once, owners_in
from fairtime.model.errors import InputError, Problem
from fairtime.model.summary import PoolSummary
from fairtime.model.tree import Tree
from fairtime.model.wording import abridged
from fairtime.runtime.summary import summarize

_FOLLOW_USAGE = ("nominalQuota", "weight")


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    REPLACE = "replace"
    DELETE = "delete"
    BLOCKED = "blocked"
    """Someone else's object has the name."""


@dataclass(frozen=True)
class ObjectChange:
    action: Action
    kind: str
    name: str
    fields: tuple[str, ...] = ()


@dataclass(frozen=True)
class Change:
    edits: tuple[Edit, ...]
    periods: tuple[Period, ...]
    objects: tuple[ObjectChange, ...]
    jobs: tuple[JobEffect, ...] | None
    """None without a cluster."""
    warnings: tuple[str, ...] = ()
    guarantees: tuple[GuaranteeChange, ...] = ()
    reservations: tuple[ReservationChange, ...] = ()
    new_levels: tuple[str, ...] = ()
    """The pools whose topology changes."""
    unsized: tuple[str, ...] = ()
    """The pools whose grants in GPUs are missing from the periods, for want of their size."""


def against_tree(old: Tree, new: Tree, gpus: Mapping[str, float], now: float) -> Change:
    _check_pools(gpus, old, new)
    after = empty_observation(new)
    objects = _object_changes(objects_by_share(empty_observation(old)), objects_by_share(after), after.cluster)
    return replace(_between(old, new, gpus, None, (), now), objects=tuple(objects))


def against_cluster(api: Api, namespace: str, new: Tree, gpus: Mapping[str, float], now: float) -> Change:
    """`gpus` overrides what the healthy hosts have."""
    cluster = list_cluster(api, namespace)
    old, owners = cluster.in_force.tree if cluster.in_force else None, owners_in(api, cluster)
    if not old and cluster.followed:
        cause = f"BudgetTree {cluster.followed.draft.name} is invalid, and no last good one can be read in {namespace}"
        raise InputError([Problem(cause, "give the right --namespace, or compare files with --against")])
    _check_pools(gpus, old or new, new)
    before, after = observe_once(cluster, old, owners, now) if old else None, observe_once(cluster, new, owners, now)
    return against_observation(before, after, gpus)


def against_observation(before: Observation | None, after: Observation, gpus: Mapping[str, float]) -> Change:
    """Both are of the same cluster."""
    snapshot, desired, plan = after.snapshot, objects_by_share(after), policy.plan(after.snapshot, explain=False)
    gpus = {**(_capacity(before) if before else {}), **_capacity(after), **gpus}
    hosts = {name: [*state.hosts.values()] for name, state in snapshot.pools.items()}
    outlook = summarize(snapshot, plan).pools
    failures = (pool.describe_failure() for pool in outlook if pool.failure)
    old = before.snapshot.tree if before else None
    change = _between(old, snapshot.tree, gpus, hosts, outlook, snapshot.now, after.pools.elsewhere)
    return replace(
        change,
        objects=tuple(_object_changes(objects_by_share(before) if before else {}, desired, after.cluster)),
        jobs=tuple(JobEffects(before, after, desired, change.periods, plan).all() if change.edits else ()),
        warnings=(*change.warnings, *_cluster_warnings(before, after), *failures),
    )


def _between(
    old: Tree | None,
    new: Tree,
    gpus: Mapping[str, float],
    hosts: commitments.Hosts | None,
    outlook: Sequence[PoolSummary],
    now: float,
    elsewhere: Container[str] = (),
) -> Change:
    """All but Kueue's objects and the jobs. `hosts` and `outlook`, the new tree's first cycle, need a cluster."""
    grants = (grant for tree in (new, old) if tree for grant in tree.grants if grant.gpus and grant.end > now)
    levels = {pool.name: pool.topology for pool in old.pools} if old else {}
    growing = (pool for pool in new.pools if pool.autoscaling)
    sizes = {**gpus, **{pool.name: capacity.at_largest(pool, gpus.get(pool.name, 0)) for pool in growing}}
    here = {pool: cards for pool, cards in gpus.items() if pool not in elsewhere}
    shortfalls = [*commitments.shortfalls(new, here, hosts, now), *chain(*map(capacity.late_reservations, outlook))]
    return Change(
        edits=tuple(edits(old, new)),
        periods=tuple(periods(old, new, sizes, now)),
        objects=(),
        jobs=None,
        warnings=(*_warnings(old, new, gpus, now), *dict.fromkeys(map(str, shortfalls))),
        guarantees=tuple(commitments.guarantee_changes(old, new, gpus, now)),
        reservations=tuple(commitments.reservation_changes(old, new, hosts, outlook, now)),
        new_levels=tuple(pool.name for pool in new.pools if levels.get(pool.name, pool.topology) != pool.topology),
        unsized=tuple(sorted({grant.pool for grant in grants} - sizes.keys())),
    )


def _check_pools(gpus: Mapping[str, float], old: Tree, new: Tree) -> None:
    known = list(dict.fromkeys(pool.name for tree in (new, old) for pool in tree.pools))
    if unknown := [name for name in gpus if name not in known]:
        raise InputError(Problem(f"no pool is named {name!r}", f"use {', '.join(known)}", "--gpus") for name in unknown)


def _capacity(observation: Observation) -> dict[str, float]:
    return {name: state.pool.cards(state.capacity) for name, state in observation.snapshot.pools.items()}


def _warnings(old: Tree | None, new: Tree, gpus: Mapping[str, float], now: float) -> Iterator[str]:
    yield from map(str, warnings_for(new, now))
    if old and old.name != new.name:
        yield f"The BudgetTree is renamed. It is ignored for as long as {old.name} exists."
    for pool in (pool.name for pool in new.pools if pool.name in gpus):
        shares = new.at(pool, now, gpus[pool]).pool_share
        for name in new.top_down:
            most, owed = max_gpus(new, name, pool), round(shares[name] * gpus[pool], 2)
            if most is not None and most < owed:
                yield f"{name} is owed {owed:g} GPUs of pool {pool} on average, but may hold only {most:g} (maxGpus)."


def _cluster_warnings(before: Observation | None, after: Observation) -> Iterator[str]:
    old, listed = _capacity(before) if before else {}, after.snapshot.tree.budgets
    for pool, gpus in _capacity(after).items():
        if pool in after.pools.missing:
            yield f"No node has the labels of pool {pool}."
        elif old.get(pool, gpus) != gpus:
            yield f"Pool {pool} goes from {old[pool]:g} to {gpus:g} GPUs. Both columns of hours are for the new size."
    for pool, nodes in after.pools.nodes.items():
        if lacking := [node.name for node in nodes if node.missing_levels]:
            yield f"These nodes lack a level's label, and will take no new job of pool {pool}: {abridged(lacking)}."
    for name in sorted({name for budget in listed for name in budget.namespaces} - after.cluster.namespaces):
        yield f"The namespace {name} does not exist. It gets its queues when it does."


def _object_changes(before: Objects, after: Objects, cluster: ClusterSnapshot) -> Iterator[ObjectChange]:
    """Quotas and weights are left out, since the controller moves them all the time."""
    for (kind, key), desired in after.items():
        old, found = before.get((kind, key)), cluster.configured[kind].get(key)
        fields = _differing(old, desired) if old else ()
        if old and not fields:
            continue
        if found and not found.ours:
            action = Action.BLOCKED
        elif old:
            action = Action.REPLACE if kind == LOCAL_QUEUE else Action.UPDATE
        else:
            action = Action.CREATE
        yield ObjectChange(action, kind.name, str(key), fields)
    for kind, key in before:
        found = cluster.configured[kind].get(key)
        if (kind, key) not in after and not (found and not found.ours):
            yield ObjectChange(Action.DELETE, kind.name, str(key))


def _differing(old: Desired, new: Desired) -> tuple[str, ...]:
    return tuple(name for name in new.spec | old.spec if _steady(old.spec.get(name)) != _steady(new.spec.get(name)))


def _steady(value: object) -> object:
    if isinstance(value, dict):
        return {key: _steady(inner) for key, inner in value.items() if key not in _FOLLOW_USAGE}
    return list(map(_steady, value)) if isinstance(value, list) else value
