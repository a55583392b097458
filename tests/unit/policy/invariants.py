"""What must hold for every plan, checked with none of the policy's own code."""

from collections import Counter
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from math import inf

import pytest

from fairtime.model.jobs import Job, Phase, PodSet
from fairtime.model.plan import PoolPlan
from fairtime.model.reasons import Code
from fairtime.model.snapshot import PoolState
from fairtime.model.tree import SPARE_QUEUE
from tests.unit.policy.harness import POOL, Lab


def no_job_is_stopped_inside_its_window(lab: Lab, result: PoolPlan) -> None:
    for stop in result.stops:
        assert stop.job.phase is Phase.RUNNING
        assert lab.now >= stop.job.started_at + stop.job.window


def no_job_is_stopped_before_the_time_it_was_told_and_each_notice_is_whole(lab: Lab, result: PoolPlan) -> None:
    for job in (stop.job for stop in result.stops if stop.job.notice and not stop.job.yields_to):
        assert job.stop_at is not None
        assert job.stop_at <= lab.now
    for name, notice in result.notices.items():
        job = lab.jobs[name]
        assert notice.at >= job.started_at + job.window
        assert notice.at >= min(job.stop_at or inf, lab.now + job.notice)


def every_stop_is_for_a_budgeted_job_that_then_starts(lab: Lab, result: PoolPlan) -> None:
    stops = [stop for stop in result.stops if stop.successor]
    assert all(any(lab.state.hosts[h].draining for h in stop.job.gpus_on) for stop in result.stops if stop not in stops)
    if stops:
        future = copy(lab)
        future.jobs, future.stopped = dict(lab.jobs), []
        future.state = PoolState(POOL, lab.state.hosts.values(), lab.jobs.values())
        future.refusal, future.slow_exits = None, False
        future.pods_exit()
        future.apply(result)
        future.kueue(result)
        future.round()
        assert not any(stop.successor.spare for stop in stops)
        assert {stop.successor.id for stop in stops} <= future.running()
        assert len({stop.job.id for stop in result.stops}) == len(result.stops)


def no_victim_is_needless_and_spare_jobs_go_first(lab: Lab, result: PoolPlan) -> None:
    # GPUs are set aside for withdrawn and postponed jobs, and a job that was refused avoids some hosts.
    if result.withdrawals or any(reason.code is Code.NEXT for reason in result.reasons.values()):
        return
    staying = [job for job in lab.jobs.values() if job.phase is not Phase.WAITING and not job.yields_to]
    successors = {stop.successor.id for stop in result.stops if stop.successor}
    staying += [job for job in lab.state.yielding.values() if job.yields_to not in successors]
    for start in result.starts:
        staying = [job for job in staying if job not in start.victims]
        if len(start.job.pod_sets) == 1 and not start.job.miss and not result.reservations.keys() - {start.job.id}:
            for victim in start.victims:
                assert not fits_beside(lab, start.job.pod_sets[0], [*staying, victim])
            if not all(victim.spare for victim in start.victims):
                firm = [
                    job
                    for job in (*staying, *start.victims)
                    if not (job.spare and job.gpus and job.id in lab.running())
                ]
                assert not fits_beside(lab, start.job.pod_sets[0], firm)
        staying.append(replace(start.job, placements=start.placements))


def every_wait_and_every_stop_has_a_reason(lab: Lab, result: PoolPlan) -> None:
    assert set(result.reasons) == set(lab.jobs) - lab.running()
    for reason in [*result.reasons.values(), *(stop.reason for stop in result.stops)]:
        assert reason.summary[0].isupper()
        assert str(reason).endswith((".", "Kueue said: no room", "Kueue said: nothing"))


def no_host_is_overfilled_and_every_pod_has_a_spot_it_may_use(lab: Lab, result: PoolPlan) -> None:
    for host in {host for job in result.ready for host, gpus in job.gpus_on.items() if gpus}:
        left = left_on(lab, host, [*lab.state.running.values(), *result.ready])
        assert left["gpus"] >= sum(leaver.gpus for leaver in lab.state.hosts[host].leavers)
    gone = [*(stop.job for stop in result.stops), *(back.job for back in result.withdrawals)]
    after = [job for job in lab.jobs.values() if job not in gone]
    after += [replace(start.job, placements=start.placements) for start in result.starts]
    assert all(min(left_on(lab, host, after).values()) >= 0 for host in lab.state.hosts)
    for start in result.starts:
        for index, group in enumerate(start.job.pod_sets):
            placements = [placement for placement in start.placements if placement.pod_set == index]
            assert sum(placement.pods for placement in placements) == group.pods
            assert all(
                placement.host in (group.hosts or lab.state.hosts) and placement.host in lab.state.free
                for placement in placements
            )
            assert len(placements) == 1 or not group.together


def quotas_cover_each_waiter_and_leave_each_victims_queue_borrowing(lab: Lab, result: PoolPlan) -> None:
    assert min(result.unassigned, *result.quotas.values()) >= 0
    in_use: Counter[str] = Counter()
    for job in lab.jobs.values():
        if job.phase in (Phase.RUNNING, Phase.AT_GATE) and job not in [back.job for back in result.withdrawals]:
            in_use[job.queue] += job.gpus
    for stop in (stop for stop in result.stops if not stop.outright):
        mine, theirs = stop.successor.queue, stop.job.queue
        assert in_use[mine] + stop.successor.gpus <= result.quotas[mine]
        assert theirs in (mine, SPARE_QUEUE) or in_use[theirs] > result.quotas[theirs]


def reserved_starts_are_within_a_cap_and_share_no_host(lab: Lab, result: PoolPlan) -> None:
    starting = {start.job.id for start in result.starts}
    standing = [reservation for job, reservation in result.reservations.items() if job not in starting]
    assert all(reservation.at <= lab.now + lab.tree.rules.max_window for reservation in standing)
    if not any(reason.code is Code.NEXT for reason in result.reasons.values()):
        booked = [host for reservation in standing for host in {placement.host for placement in reservation.placements}]
        assert len(booked) == len(set(booked))


def sick_hosts_get_no_job_and_keep_none_past_its_window(lab: Lab, result: PoolPlan) -> None:
    sick = {name for name, host in lab.state.hosts.items() if host.draining}
    assert not sick & {placement.host for start in result.starts for placement in start.placements}
    assert not sick & {host for job in result.ready for host in job.gpus_on}
    overdue = {job for job in lab.state.running.values() if sick & set(job.gpus_on) and is_over(job, lab.now)}
    assert overdue <= {stop.job for stop in result.stops}


def no_budget_runs_more_than_its_limit(lab: Lab, result: PoolPlan) -> None:
    jobs = [job for job in (*lab.state.running.values(), *result.ready) if not job.spare]
    for budget in (budget for budget in lab.tree.budgets if budget.max_gpus is not None):
        assert sum(job.gpus for job in jobs if budget.name in lab.tree.paths[job.team]) <= budget.max_gpus


def is_over(job: Job, now: float) -> bool:
    """Its window has ended, and so has its notice if it asked for one."""
    return job.started_at + job.window <= now and (not job.notice or (job.stop_at or inf) <= now)


def targets_add_up_and_none_exceeds_its_demand(lab: Lab, result: PoolPlan) -> None:
    for parent, children in lab.tree.departments:
        total = sum(result.targets[child] for child in children)
        assert total == pytest.approx(result.targets[parent], abs=1e-3) if parent else total < lab.state.capacity + 1e-3
    for team in lab.tree.teams:
        demand = sum(job.gpus for job in lab.jobs.values() if job.team == team and not job.spare)
        assert 0 <= result.targets[team] <= demand + 1e-6


def left_on(lab: Lab, host: str, jobs: Iterable[Job]) -> Counter[str]:
    left = Counter(gpus=lab.state.hosts[host].gpus, **lab.state.hosts[host].extras)
    for group, pods in (
        (job.pod_sets[placement.pod_set], placement.pods)
        for job in jobs
        for placement in job.placements
        if placement.host == host
    ):
        left.subtract({resource: pods * amount for resource, amount in [("gpus", group.gpus), *group.extras]})
    return left


def fits_beside(lab: Lab, group: PodSet, jobs: list[Job]) -> bool:
    room = []
    for name, host in lab.state.hosts.items():
        left = left_on(lab, name, jobs)
        left["gpus"] -= host.stuck_gpus
        if host.usable and name in (group.hosts or lab.state.hosts) and left["gpus"] >= 0:
            needs = [("gpus", group.gpus), *group.extras]
            room.append(min((left[resource] // amount for resource, amount in needs if amount), default=group.pods))
    return (max(room, default=0) if group.together else sum(room)) >= group.pods
