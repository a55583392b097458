"""What putting one budget tree in place of another comes to, on a cluster or on none.

Both trees go through the controller's own code, with quotas fixed at the shares, and the two outcomes are compared. So
a plan cannot drift from what the controller then does.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from fairtime.budget import warnings_for
from fairtime.commands.plan.trees import Edit, Period, edits, periods
from fairtime.kube.api import Api
from fairtime.kube.kinds import LOCAL_QUEUE, Key
from fairtime.kueue import names
from fairtime.kueue.desired import Desired, Objects, objects_by_share
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.jobs import WorkloadInfo, refusal
from fairtime.kueue.observe.snapshot import Observation
from fairtime.kueue.observe.workloads import Workload
from fairtime.kueue.reader import empty_observation, list_cluster, observe_once, owners_in
from fairtime.model.durations import format_duration
from fairtime.model.errors import InputError, Problem
from fairtime.model.tree import SPARE_QUEUE, Tree

_FOLLOW_USAGE = ("nominalQuota", "weight")

_THEN_YIELDS = "It keeps its window, then yields to any job that waits."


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
class JobEffect:
    job: str
    running: bool
    effect: str


@dataclass(frozen=True)
class Change:
    edits: tuple[Edit, ...]
    periods: tuple[Period, ...]
    objects: tuple[ObjectChange, ...]
    jobs: tuple[JobEffect, ...] | None
    """None without a cluster."""
    warnings: tuple[str, ...] = ()


def against_tree(old: Tree, new: Tree, gpus: Mapping[str, float], now: float) -> Change:
    _check_pools(gpus, old, new)
    after = empty_observation(new)
    objects = _object_changes(objects_by_share(empty_observation(old)), objects_by_share(after), after.cluster)
    warnings = tuple(_warnings(old, new, gpus, now))
    return Change(tuple(edits(old, new)), tuple(periods(old, new, gpus, now)), tuple(objects), None, warnings)


def against_cluster(api: Api, namespace: str, new: Tree, gpus: Mapping[str, float], now: float) -> Change:
    """`gpus` overrides what the healthy hosts have."""
    cluster = list_cluster(api, namespace)
    old, owners = cluster.in_force.tree if cluster.in_force else None, owners_in(api, cluster)
    if not old and cluster.followed:
        cause = f"BudgetTree {cluster.followed.draft.name} is invalid, and no last good one can be read in {namespace}"
        raise InputError([Problem(cause, "give the right --namespace, or compare files with --against")])
    _check_pools(gpus, old or new, new)
    before, after = observe_once(cluster, old, owners, now) if old else None, observe_once(cluster, new, owners, now)
    gpus = {**(_capacity(before) if before else {}), **_capacity(after), **gpus}
    found, desired, changed = tuple(periods(old, new, gpus, now)), objects_by_share(after), tuple(edits(old, new))
    return Change(
        edits=changed,
        periods=found,
        objects=tuple(_object_changes(objects_by_share(before) if before else {}, desired, cluster)),
        jobs=tuple(_JobEffects(before, after, desired, found).all() if changed else ()),
        warnings=(*_warnings(old, new, gpus, now), *_cluster_warnings(before, after)),
    )


def _check_pools(gpus: Mapping[str, float], old: Tree, new: Tree) -> None:
    known = list(dict.fromkeys(pool.name for tree in (new, old) for pool in tree.pools))
    if unknown := [name for name in gpus if name not in known]:
        raise InputError(Problem(f"no pool is named {name!r}", f"use {', '.join(known)}", "--gpus") for name in unknown)


def _capacity(observation: Observation) -> dict[str, float]:
    return {name: state.pool.cards(state.capacity) for name, state in observation.snapshot.pools.items()}


def _warnings(old: Tree | None, new: Tree, gpus: Mapping[str, float], now: float) -> Iterator[str]:
    yield from map(str, warnings_for(new))
    if old and old.name != new.name:
        yield f"The BudgetTree is renamed. It is ignored for as long as {old.name} exists."
    for pool in (pool.name for pool in new.pools if pool.name in gpus):
        shares = new.at(pool, now).pool_share
        for name in new.top_down:
            most, owed = _max_gpus(new, name, pool), round(shares[name] * gpus[pool], 2)
            if most is not None and most < owed:
                yield f"{name} is owed {owed:g} GPUs of pool {pool} on average, but may hold only {most:g} (maxGpus)."


def _cluster_warnings(before: Observation | None, after: Observation) -> Iterator[str]:
    old, listed = _capacity(before) if before else {}, after.snapshot.tree.budgets
    for pool, gpus in _capacity(after).items():
        if not after.pools.nodes[pool]:
            yield f"No node has the labels of pool {pool}."
        elif old.get(pool, gpus) != gpus:
            yield f"Pool {pool} goes from {old[pool]:g} to {gpus:g} GPUs. Both columns of hours are for the new size."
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


class _JobEffects:
    """What a new tree means for each job that runs or waits now."""

    def __init__(self, old: Observation | None, new: Observation, desired: Objects, periods: Iterable[Period]) -> None:
        self._old, self._new, self._tree, self._wanted = old, new, new.snapshot.tree, desired
        self._shifts = {(each.pool, shift.budget): shift for each in periods if not each.start for shift in each.shifts}
        self._held: Counter[tuple[str, str]] = Counter()
        for info in new.workloads.values():
            if info.job and info.workload.running and not info.job.spare:
                self._held.update({(info.pool, name): info.job.gpus for name in self._path(info.job.team)})

    def all(self) -> list[JobEffect]:
        """Jobs whose terms change come before those whose team's share does."""
        direct, by_share = [], []
        for workload in sorted(self._new.cluster.workloads.values(), key=lambda each: each.key):
            before = self._old.workloads.get(workload.uid) if self._old else None
            after = self._new.workloads.get(workload.uid)
            if not (before and before.queue and after):
                if effect := self._adopted(workload):
                    direct.append(JobEffect(workload.job_name, workload.running, effect))
            elif effect := self._running(before, after) if workload.running else self._waiting(before, after):
                direct.append(JobEffect(after.name, workload.running, effect))
            elif effect := self._share(after):
                by_share.append(JobEffect(after.name, workload.running, effect))
        return direct + by_share

    def _adopted(self, workload: Workload) -> str | None:
        key, destination = _local_queue(workload), self._destination(workload)
        found = self._new.cluster.configured[LOCAL_QUEUE].get(key)
        if not destination or (found and found.ours):
            return None
        when = "After `fairtime import --take-over`, it" if found else "It"
        if workload.running:
            return f"{when} runs on where it is, charged to {destination[1]}."
        if why := refusal(workload, self._tree, self._new.cluster):
            return f"{when} is refused. {why}"
        return f"{when} waits in the queue of {destination[1]}."

    def _running(self, before: WorkloadInfo, after: WorkloadInfo) -> str | None:
        if not after.job:
            return "Its hosts are no longer in any pool. It runs on, and is not charged."
        if after.queue != SPARE_QUEUE and after.job.team not in self._tree.teams:
            return f"Its team, {after.job.team}, is removed. {_THEN_YIELDS}"
        if before.job and before.job.team != after.job.team and not after.job.spare:
            return f"It runs on, charged to {after.job.team}."
        for name, most in self._new_limits(after):
            if (held := self._cards(after, self._held[after.pool, name])) > most:
                return f"{name} holds {held:g} GPUs, above its new maxGpus of {most:g}. {_THEN_YIELDS}"
        return None

    def _waiting(self, before: WorkloadInfo, after: WorkloadInfo) -> str | None:
        if not (destination := self._destination(after.workload)):
            return f"Its queue, {after.workload.local_queue}, is removed. It will not start."
        if destination != (before.pool, before.queue):
            return f"It moves to the queue of {destination[1]} in pool {destination[0]}."
        if after.obstacle and not before.obstacle:
            return f"It will not start: {after.obstacle}"
        if not after.job:
            return None
        if before.obstacle:
            return "It is no longer refused, and joins the line."
        for name, most in self._new_limits(after):
            if (asked := self._cards(after, after.job.gpus)) > most:
                return f"It asks for {asked:g} GPUs, above the new maxGpus of {name}, {most:g}. It will not start."
        if before.job and before.job.window != after.job.window:
            return f"Its window goes from {format_duration(before.job.window)} to {format_duration(after.job.window)}."
        return None

    def _share(self, info: WorkloadInfo) -> str | None:
        if not info.job or info.job.spare or not (shift := self._shifts.get((info.pool, info.job.team))):
            return None
        if info.workload.running:
            return (
                f"{shift.budget} loses share: it may stop sooner after its window." if shift.new < shift.old else None
            )
        verb, when = ("gains", "sooner") if shift.new > shift.old else ("loses", "later")
        return f"{shift.budget} {verb} share: it may start {when}."

    def _new_limits(self, info: WorkloadInfo) -> list[tuple[str, float]]:
        """Each maxGpus that binds the job, and that the old tree did not have."""
        if not info.job or info.job.spare:
            return []
        old = self._old.snapshot.tree if self._old else None
        limits = ((name, _max_gpus(self._tree, name, info.pool)) for name in self._path(info.job.team))
        return [
            (name, most)
            for name, most in limits
            if most is not None and not (old and most == _max_gpus(old, name, info.pool))
        ]

    def _destination(self, workload: Workload) -> tuple[str, str] | None:
        """The pool and team that its LocalQueue will lead to."""
        desired = self._wanted.get((LOCAL_QUEUE, _local_queue(workload)))
        return names.split(desired.spec["clusterQueue"]) if desired else None

    def _path(self, team: str) -> tuple[str, ...]:
        return self._tree.team_paths.get(team, ())

    def _cards(self, info: WorkloadInfo, units: int) -> float:
        return self._new.pools.by_name[info.pool].cards(units)


def _max_gpus(tree: Tree, name: str, pool: str) -> float | None:
    there = tree.in_pool.get(pool)
    return there.pools[0].cards(there.ceilings[name]) if there and name in there.ceilings else None


def _local_queue(workload: Workload) -> Key:
    return Key(workload.key.namespace, workload.local_queue)
