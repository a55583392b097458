"""What a new tree means for each job that runs or waits now."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial

from fairtime import policy
from fairtime.budget.commitments import title
from fairtime.commands.plan.trees import Period
from fairtime.kube.kinds import LOCAL_QUEUE, Key
from fairtime.kueue import names
from fairtime.kueue.desired import Objects
from fairtime.kueue.observe.jobs import WorkloadInfo, refusal
from fairtime.kueue.observe.owners import read_contract, read_pools
from fairtime.kueue.observe.snapshot import Observation
from fairtime.kueue.observe.workloads import Workload
from fairtime.model.credits import names_of
from fairtime.model.durations import format_duration
from fairtime.model.errors import InputError, Problem
from fairtime.model.jobs import Job
from fairtime.model.plan import Plan
from fairtime.model.tree import SPARE_QUEUE, DatedReservation, Limit, Tree
from fairtime.model.wording import plural

_THEN_YIELDS = "It keeps its window, then yields to any job that waits."


@dataclass(frozen=True)
class JobEffect:
    job: str
    running: bool
    effect: str


class JobEffects:
    def __init__(
        self, old: Observation | None, new: Observation, desired: Objects, periods: Iterable[Period], plan: Plan
    ) -> None:
        self._old, self._new, self._tree, self._wanted = old, new, new.snapshot.tree, desired
        self._shifts = {(each.pool, shift.budget): shift for each in periods if not each.start for shift in each.shifts}
        old_plan = policy.plan(old.snapshot, explain=False) if old else {}
        self._covered, self._was_covered = _covered(plan), _covered(old_plan)
        self._growing, self._was_growing = _growing(plan), _growing(old_plan)
        self._delayed = {
            job: each.reservation for pool in plan.values() for each in pool.allotments for job in each.in_the_way
        }
        self._held: Counter[tuple[str, Limit]] = Counter()
        for info in new.workloads.values():
            if info.job and info.workload.running:
                self._held.update({(info.pool, limit): info.job.gpus for limit in _limits(self._tree, info)})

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
            elif effect := self._share(after) or self._credit(after):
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
        if (covered := after.job.id in self._covered) != (after.job.id in self._was_covered):
            guarantee = f"The guarantee of {after.job.team}"
            return f"{guarantee} now covers it." if covered else f"{guarantee} no longer covers it. It takes turns."
        if (reservation := self._delayed.get(after.job.name)) and not self._had(reservation):
            return f"It is not stopped early, and keeps {title(reservation)} waiting."
        for limit in self._new_limits(after):
            if (held := self._held[after.pool, limit]) > limit.gpus:
                holder = limit.budget if limit.user is None else f"In {limit.budget}, its user"
                excess = f"above {'its' if limit.user is None else 'the'} new {_field(limit)}"
                amounts = f"{self._cards(after, held):g} GPUs, {excess} of {self._cards(after, limit.gpus):g}"
                return f"{holder} holds {amounts}. {_THEN_YIELDS}"
        if budget := self._new_monthly_limit(after):
            return f"It keeps its window, and then stops once {budget} has used its new poolMonthlyGpuHours."
        if self._old and (why := _refusal(self._tree, after)) and not _refusal(self._old.snapshot.tree, before):
            return f"It keeps its window, but will not start again after a stop: {why}"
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
        for limit in self._new_limits(after):
            if (asked := self._cards(after, after.job.gpus)) > (most := self._cards(after, limit.gpus)):
                excess = f"above the new {_field(limit)} of {limit.budget}, {most:g}"
                return f"It asks for {asked:g} GPUs, {excess}. It will not start."
        if before.job and before.job.window != after.job.window:
            return f"Its window goes from {format_duration(before.job.window)} to {format_duration(after.job.window)}."
        if budget := self._new_monthly_limit(after):
            return f"It starts only if its window fits in what {budget} has left of its new poolMonthlyGpuHours."
        return self._growth(after.job, after.pool)

    def _growth(self, job: Job, pool: str) -> str | None:
        """What has been used of a monthly limit is not known here."""
        if (job.id in self._growing) == (job.id in self._was_growing):
            return None
        if job.id in self._growing:
            there = self._tree.in_pool[pool]
            limited = there.monthly_limits.keys() & there.team_paths.get(job.team, ())
            unless = ", if its window fits in what is left of poolMonthlyGpuHours" if limited else ""
            return f"Pool {pool} asks for {plural(self._growing[job.id], 'new host')} for it{unless}."
        return f"Pool {pool} no longer asks for new hosts for it."

    def _share(self, info: WorkloadInfo) -> str | None:
        if not info.job or info.job.spare or not (shift := self._shifts.get((info.pool, info.job.team))):
            return None
        if info.workload.running:
            return (
                f"{shift.budget} loses share: it may stop sooner after its window." if shift.new < shift.old else None
            )
        verb, when = ("gains", "sooner") if shift.new > shift.old else ("loses", "later")
        return f"{shift.budget} {verb} share: it may start {when}."

    def _credit(self, info: WorkloadInfo) -> str | None:
        if not info.job or info.job.spare or info.workload.running:
            return None
        due = partial(
            _credit_hours, pool=info.pool, names=names_of(info.job.team, self._tree), now=self._new.snapshot.now
        )
        if not (hours := round(due(self._tree) - (due(self._old.snapshot.tree) if self._old else 0), 6)):
            return None
        verb, when = ("gains", "sooner") if hours > 0 else ("loses", "later")
        return f"{info.job.team} {verb} {abs(hours):,.15g} GPU-hours of credit: it may start {when}."

    def _had(self, reservation: DatedReservation) -> bool:
        """A drain that is set for later is in neither tree."""
        return reservation not in self._tree.reservations or bool(
            self._old and reservation in self._old.snapshot.tree.reservations
        )

    def _new_limits(self, info: WorkloadInfo) -> list[Limit]:
        """Those that bind the job, and that the old tree did not have."""
        old = _limits(self._old.snapshot.tree, info) if self._old else []
        return [limit for limit in _limits(self._tree, info) if limit not in old]

    def _new_monthly_limit(self, info: WorkloadInfo) -> str | None:
        """The budget above the job that has one which is new, or lower."""
        was = self._old.snapshot.tree.in_pool.get(info.pool) if self._old else None
        if not info.job or info.job.spare or not info.job.gpus or not (there := self._tree.in_pool.get(info.pool)):
            return None
        old, new = was.monthly_limits if was else {}, there.monthly_limits
        path = there.team_paths.get(info.job.team, ())
        return next((name for name in path if new.get(name, math.inf) < old.get(name, math.inf)), None)

    def _destination(self, workload: Workload) -> tuple[str, str] | None:
        """The pool and team that its LocalQueue will lead to."""
        desired = self._wanted.get((LOCAL_QUEUE, _local_queue(workload)))
        return names.split(desired.spec["clusterQueue"]) if desired else None

    def _cards(self, info: WorkloadInfo, units: int) -> float:
        return self._new.pools.by_name[info.pool].cards(units)


def _covered(plan: Plan) -> set[str]:
    return {job for pool in plan.values() for job in pool.covered}


def _growing(plan: Plan) -> dict[str, int]:
    return {job: hosts for pool in plan.values() for job, hosts in pool.growth.jobs.items()}


def _limits(tree: Tree, info: WorkloadInfo) -> list[Limit]:
    there = tree.in_pool.get(info.pool)
    return there.limits_on(info.job.team, info.job.user) if there and info.job and not info.job.spare else []


def _field(limit: Limit) -> str:
    return "maxGpus" if limit.user is None else "maxGpusPerUser"


def _refusal(tree: Tree, info: WorkloadInfo) -> Problem | None:
    """Of its annotations, if it had to start anew."""
    try:
        read_contract(info.layers, tree.rules_for(info.pool, info.team(tree)), info.queue == SPARE_QUEUE)
        read_pools(info.layers, list(tree.in_pool), info.pool)
    except InputError as error:
        return error.problems[0]
    return None


def _credit_hours(tree: Tree, pool: str, names: Collection[str], now: float) -> float:
    """Those that count towards the standing of the team with these names."""
    due = (each for each in tree.credits if now - tree.rules.usage_window < each.at <= now)
    return sum(each.gpu_hours for each in due if each.pool == pool and each.team in names)


def max_gpus(tree: Tree, name: str, pool: str) -> float | None:
    there = tree.in_pool.get(pool)
    return there.pools[0].cards(there.ceilings[name]) if there and name in there.ceilings else None


def _local_queue(workload: Workload) -> Key:
    return Key(workload.key.namespace, workload.local_queue)
