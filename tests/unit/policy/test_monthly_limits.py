"""A monthly limit is hard, and breaks no window."""

from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fairtime.model.durations import HOUR
from fairtime.model.pools import Autoscaling
from fairtime.model.reasons import Code
from fairtime.model.snapshot import Leaver
from fairtime.model.tree import Budget
from tests.unit.policy.harness import MIDNIGHT, POOL, Lab, hosts, tree


def limited(name, hours, **more):
    return Budget(name, 1, pool_monthly_gpu_hours={POOL.name: hours}, **more)


def spend(lab, seconds):
    """Time passes, and is charged."""
    lab.state.spent = Counter(lab.state.spent) + Counter({team: gpus * seconds for team, gpus in lab.held().items()})
    lab.wait(seconds=seconds)


def test_a_window_is_set_aside_and_a_job_past_it_stops_when_nothing_is_left():
    lab = Lab(tree(limited("vision", 5000)), hosts(8, 8))
    lab.state.spent = {"vision": 4900 * HOUR}
    first, second = (lab.submit("vision", 8, hours=8, grace=30) for _ in range(2))

    plan = lab.settle()
    assert (lab.running(), plan.reasons[second].code) == ({first}, Code.AT_MONTHLY_LIMIT)
    assert "need 64.1 GPU-hours" in plan.reasons[second].summary
    spend(lab, 8 * HOUR)
    plan = lab.settle()
    assert plan.wake_at == pytest.approx(MIDNIGHT + 12.5 * HOUR - 45)
    spend(lab, plan.wake_at - lab.now + 0.01)
    plan = lab.settle()

    assert [(stop.job.id, stop.reason.code) for stop in lab.stopped] == [(first, Code.MONTHLY_LIMIT_REACHED)]
    assert (lab.running(), plan.reasons[first].expected_at) == (set(), MIDNIGHT + 31 * 24 * HOUR)
    lab.state.spent = {}
    lab.settle()
    assert lab.running() == {first, second}


def test_a_lowered_limit_breaks_no_window_and_then_stops_even_a_guaranteed_job_with_its_notice():
    lab = Lab(tree(limited("a", 0, guaranteed_gpus=8)), hosts(8))
    job = lab.serve("a", 8, on="h0", notice=600)
    spend(lab, HOUR - 1)
    assert not lab.settle().notices

    spend(lab, 1)
    stop_at = lab.settle().notices[job].at
    assert (stop_at >= lab.now + 600, lab.victims()) == (True, [])
    spend(lab, stop_at - lab.now)
    lab.settle()

    assert lab.victims() == [job]


def test_a_department_s_limit_binds_its_teams_under_any_of_their_names():
    budgets = limited("dept", 100), Budget("a", 1, "dept", former_names=("old",)), Budget("b", 1, "dept")
    lab = Lab(tree(*budgets, c=1), hosts(8, 8, 8))
    lab.state.spent = {"old": 95 * HOUR}
    barred, spare, other = lab.submit("b", 8), lab.submit("b", 8, hours=0), lab.submit("c", 8)

    plan = lab.settle()

    assert (lab.running(), plan.targets["dept"]) == ({spare, other}, 0)
    assert "dept may use 100 GPU-hours" in plan.reasons[barred].summary


def test_a_window_that_no_month_could_pay_for_never_fits():
    lab = Lab(tree(limited("a", 10)), hosts(8))
    job = lab.submit("a", 8, hours=2)

    reason = lab.plan().reasons[job]

    assert (reason.code, "poolMonthlyGpuHours" in reason.fix) == (Code.NEVER_FITS, True)


def test_until_the_month_is_known_nothing_starts_and_nothing_stops():
    lab = Lab(tree(limited("a", 1000), limited("b", 0)), hosts(8, 8))
    running, waiting = lab.submit("b", 8, on="h0"), lab.submit("a", 8)
    lab.wait(hours=2)
    lab.state.spent = None

    plan = lab.settle()

    assert (lab.running(), plan.reasons[waiting].code) == ({running}, Code.AT_MONTHLY_LIMIT)


def test_a_reserved_start_outlasts_a_moment_in_which_the_month_is_not_known():
    lab = Lab(tree(limited("a", 1000), b=1), hosts(8))
    lab.submit("b", 8, on="h0")
    job = lab.submit("a", 8)
    reserved = lab.settle().reservations[job]

    lab.state.spent = None

    assert lab.settle().reservations == {job: reserved}


def test_the_grace_of_pods_that_are_exiting_is_not_spent_twice():
    lab = Lab(tree(limited("a", 8.1)), hosts(8, 8))
    lab.update_host("h0", leavers=(Leaver("Job old", 8, "a", "a"),))
    job = lab.submit("a", 8)
    assert lab.settle().reasons[job].code is Code.AT_MONTHLY_LIMIT

    lab.pods_exit()
    lab.settle()

    assert lab.running() == {job}


def test_a_pool_grows_only_for_windows_that_can_be_paid():
    pool = replace(POOL, autoscaling=Autoscaling(8, {"nvidia.com/gpu": 8}))
    lab = Lab(replace(tree(limited("a", 20)), pools=(pool,)), ())
    for _ in range(4):
        lab.submit("a", 8)

    assert lab.plan().growth.hosts == 2


@settings(max_examples=40, deadline=None)
@given(
    st.integers(0, 60),
    st.lists(
        st.tuples(st.sampled_from("ab"), st.sampled_from([1, 4, 8]), st.integers(1, 3), st.booleans()), max_size=8
    ),
)
@example(23, [("a", 4, 1, True), ("a", 8, 1, False), ("a", 8, 1, True)])  # A notice is withdrawn, and given again.
def test_no_mix_of_jobs_gets_past_the_limit_or_loses_a_window(hours, jobs):
    lab = Lab(tree(limited("a", hours), b=1), hosts(8, 8))
    for team, gpus, window, notice in jobs:
        lab.submit(team, gpus, hours=window, notice=600 * notice)

    while lab.now < MIDNIGHT + 16 * HOUR:
        stops = len(lab.stopped)
        plan = lab.settle()
        assert all(stop.job.protected_until <= lab.now for stop in lab.stopped[stops:])
        timers = [plan.wake_at, lab.now + HOUR, *(job.protected_until for job in lab.state.running.values())]
        spend(lab, min(at for at in timers if at and at > lab.now) - lab.now + 0.01)

    assert lab.state.spent["a"] <= hours * HOUR
