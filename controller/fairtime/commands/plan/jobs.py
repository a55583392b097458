"""What a new tree means for each job that runs or waits now."""

from collections import Counter
from collections.abc import Iterable

from fairtime.kube.kinds import LOCAL_QUEUE, Key
from fairtime.kueue import names
from fairtime.kueue.desired import Objects
from fairtime.kueue.observe.cases import Case, refusal
from fairtime.kueue.observe.scene import Scene
from fairtime.kueue.observe.workloads import Workload
from fairtime.model.change import JobEffect, Period
from fairtime.model.durations import format_duration
from fairtime.model.tree import SPARE_QUEUE, Tree

_THEN_YIELDS = "It keeps its window, then yields to any job that waits."


class JobEffects:
    def __init__(self, old: Scene | None, new: Scene, wanted: Objects, periods: Iterable[Period]) -> None:
        self._old, self._new, self._tree, self._wanted = old, new, new.snapshot.tree, wanted
        self._shifts = {(each.pool, shift.budget): shift for each in periods if not each.start for shift in each.shifts}
        self._held: Counter[tuple[str, str]] = Counter()
        for case in new.cases.values():
            if case.job and case.workload.running and not case.job.spare:
                self._held.update({(case.pool, name): case.job.gpus for name in self._path(case.job.team)})

    def all(self) -> list[JobEffect]:
        """Jobs whose terms change come before those whose team's share does."""
        direct, by_share = [], []
        for workload in sorted(self._new.view.workloads.values(), key=lambda each: each.key):
            before = self._old.cases.get(workload.uid) if self._old else None
            after = self._new.cases.get(workload.uid)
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
        found = self._new.view.configured[LOCAL_QUEUE].get(key)
        if not destination or (found and found.ours):
            return None
        when = "After `fairtime import --take-over`, it" if found else "It"
        if workload.running:
            return f"{when} runs on where it is, charged to {destination[1]}."
        if why := refusal(workload, self._tree, self._new.view):
            return f"{when} is refused. {why}"
        return f"{when} waits in the queue of {destination[1]}."

    def _running(self, before: Case, after: Case) -> str | None:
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

    def _waiting(self, before: Case, after: Case) -> str | None:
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

    def _share(self, case: Case) -> str | None:
        if not case.job or case.job.spare or not (shift := self._shifts.get((case.pool, case.job.team))):
            return None
        if case.workload.running:
            return (
                f"{shift.budget} loses share: it may stop sooner after its window." if shift.new < shift.old else None
            )
        verb, when = ("gains", "sooner") if shift.new > shift.old else ("loses", "later")
        return f"{shift.budget} {verb} share: it may start {when}."

    def _new_limits(self, case: Case) -> list[tuple[str, float]]:
        """Each maxGpus that binds the job, and that the old tree did not have."""
        if not case.job or case.job.spare:
            return []
        old = self._old.snapshot.tree if self._old else None
        limits = ((name, max_gpus(self._tree, name, case.pool)) for name in self._path(case.job.team))
        return [
            (name, most)
            for name, most in limits
            if most is not None and not (old and most == max_gpus(old, name, case.pool))
        ]

    def _destination(self, workload: Workload) -> tuple[str, str] | None:
        """The pool and team that its LocalQueue will lead to."""
        wanted = self._wanted.get((LOCAL_QUEUE, _local_queue(workload)))
        return names.split(wanted.spec["clusterQueue"]) if wanted else None

    def _path(self, team: str) -> tuple[str, ...]:
        return self._tree.team_paths.get(team, ())

    def _cards(self, case: Case, units: int) -> float:
        return self._new.pools.by_name[case.pool].cards(units)


def max_gpus(tree: Tree, name: str, pool: str) -> float | None:
    there = tree.in_pool.get(pool)
    return there.pools[0].cards(there.ceilings[name]) if there and name in there.ceilings else None


def _local_queue(workload: Workload) -> Key:
    return Key(workload.key.namespace, workload.local_queue)
