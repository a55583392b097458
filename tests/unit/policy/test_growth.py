"""Pools that grow: for whom, by how much, and which hosts stay."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairtime.model.jobs import PodSet, Spread
from fairtime.model.pools import Autoscaling
from fairtime.model.reasons import Code
from fairtime.model.snapshot import Host, Supply
from fairtime.model.tree import Budget
from tests.unit.policy.harness import POOL, Lab, hosts, tree

SHAPE = {"nvidia.com/gpu": 8, "cpu": 64_000, "memory": 2**39}


def growing(most, *budgets, there=0, labels=None, topology=(), **used):
    pool = replace(POOL, autoscaling=Autoscaling(most, SHAPE, labels or {}), topology=topology)
    budgets = tree(*budgets) if budgets else tree(a=1, b=1)
    return Lab(replace(budgets, pools=(pool,)), hosts(*[8] * there), **used)


def gang(pods, **more):
    return [PodSet(pods, 8, **more)]


def deliver(lab, count):
    for _ in range(count):
        lab.state.put_host(Host(f"h{len(lab.state.hosts)}", 8, {"cpu": 64_000}))


def test_from_zero_it_asks_for_whole_gangs_and_packs_small_jobs():
    lab = growing(16)
    big, small = lab.submit("a", gang(4)), [lab.submit("b", 2) for _ in range(3)]

    plan = lab.settle()

    assert (plan.growth.hosts, plan.growth.jobs) == (5, {big: 4} | dict.fromkeys(small, 1))
    assert {reason.code for reason in plan.reasons.values()} == {Code.AWAITING_HOSTS}
    deliver(lab, 5)
    assert lab.settle().growth.hosts == 0
    assert lab.running() == {big, *small}


def test_cpu_counts_as_well_as_gpus():
    lab = growing(16)
    for _ in range(3):
        lab.submit("a", [PodSet(1, 1, (("cpu", 40_000),))])

    assert lab.plan().growth.hosts == 3


def test_the_team_that_has_used_least_gets_the_last_hosts_and_no_gang_gets_a_part():
    lab = growing(3, a=1000)
    behind, ahead = lab.submit("a", gang(2)), lab.submit("b", gang(2))

    plan = lab.plan()

    assert (plan.growth.hosts, plan.growth.jobs) == (2, {ahead: 2})
    assert plan.reasons[behind].code is Code.OTHERS_GO_FIRST


@pytest.mark.parametrize(
    ("pods", "words"),
    [
        (gang(5), "at its largest, 4 hosts,"),
        ([PodSet(1, 16)], "the largest host has 8"),
        ([PodSet(1, 1, (("ephemeral-storage", 1),))], "more ephemeral-storage than any host has"),
        (gang(1, hosts=frozenset()), "hostLabels"),
    ],
)
def test_what_the_largest_pool_could_not_hold_never_fits(pods, words):
    lab = growing(4)
    job = lab.submit("a", pods)

    plan = lab.plan()

    assert (plan.growth.hosts, plan.reasons[job].code) == (0, Code.NEVER_FITS)
    assert words in str(plan.reasons[job])


def test_jobs_that_pay_nothing_grow_nothing():
    lab = growing(4)
    jobs = [lab.submit("a", 8, hours=0), lab.submit("a", [PodSet(1, 0, (("cpu", 1000),))])]

    plan = lab.plan()

    assert plan.growth.hosts == 0
    assert [plan.reasons[job].code for job in jobs] == [Code.NO_IDLE_GPUS] * 2


def test_a_spare_job_is_stopped_rather_than_a_host_added():
    lab = growing(4, there=1)
    lab.submit("a", 4, on="h0")
    spare, job = lab.submit("a", 4, hours=0, on="h0"), lab.submit("b", 4)

    assert lab.plan().growth.hosts == 0
    lab.settle()
    assert (lab.victims(), job in lab.running()) == ([spare], True)


def test_spare_jobs_run_only_on_hosts_that_are_needed_anyway():
    lab = growing(4, there=2)
    paying, first, second = lab.submit("a", 4, on="h0"), lab.submit("b", 4, hours=0), lab.submit("b", 4, hours=0)
    lab.settle()
    assert (lab.running(), lab.hosts_of(first)) == ({paying, first}, {"h0"})

    lab.finish(paying)
    plan = lab.settle()

    assert [(stop.job.id, stop.reason.code) for stop in lab.stopped] == [(first, Code.HOST_RELEASED)]
    assert (lab.running(), plan.growth.kept, plan.reasons[second].code) == (set(), set(), Code.NO_IDLE_GPUS)


def test_it_grows_within_max_gpus():
    lab = growing(8, Budget("a", 1, max_gpus=16))
    for _ in range(4):
        lab.submit("a", 8)

    assert lab.plan().growth.hosts == 2


def test_the_first_hosts_of_a_gang_are_not_taken_by_those_behind_it():
    lab = growing(3, b=1000)
    big = lab.submit("a", gang(3))
    lab.submit("b", 4)
    for still_wanted in (2, 1):
        deliver(lab, 1)
        assert (lab.settle().growth.hosts, lab.running()) == (still_wanted, set())

    deliver(lab, 1)
    lab.settle()

    assert lab.running() == {big}


def test_an_owed_job_stops_nobody_until_its_hosts_are_refused():
    lab = growing(2, there=1, a=1000)
    old = lab.submit("a", 8, on="h0")
    lab.wait(hours=2)
    job = lab.submit("b", 8)
    assert (lab.settle().growth.jobs, lab.victims()) == ({job: 1}, [])

    lab.state.supply = Supply(Code.CLOUD_QUOTA, "The autoscaler said: VcpuLimitExceeded")
    plan = lab.settle()

    assert (lab.victims(), lab.running(), plan.growth.jobs) == ([old], {job}, {old: 1})
    assert plan.reasons[old].code is Code.CLOUD_QUOTA
    assert "The autoscaler said: VcpuLimitExceeded" in str(plan.reasons[old])


def test_a_job_whose_hosts_are_refused_reserves_a_start_and_is_told_of_both():
    lab = growing(2, there=1, a=1000)
    lab.submit("a", 8, on="h0")
    job = lab.submit("b", 8)
    lab.state.supply = Supply(Code.CLOUD_CAPACITY)

    plan = lab.settle()

    assert (plan.growth.hosts, plan.reasons[job].code) == (1, Code.CLOUD_CAPACITY)
    assert "none to give. Its start is reserved for 2026-01-01T01:00:00Z" in plan.reasons[job].summary


def test_a_gang_that_needs_both_new_hosts_and_busy_ones_gets_them():
    lab = growing(4, there=2, a=1000)
    for host in ("h0", "h1"):
        lab.submit("a", 8, hours=2, on=host)
    big = lab.submit("b", gang(4))
    plan = lab.settle()
    assert (plan.growth.hosts, plan.wake_at) == (0, lab.now + 2 * 3600 - 900)
    lab.wait(hours=1.75)
    assert lab.settle().growth.hosts == 2

    deliver(lab, 2)
    plan = lab.settle()
    assert (plan.reasons[big].code, plan.growth.kept) == (Code.START_RESERVED, {"h0", "h1", "h2", "h3"})
    lab.wait(hours=0.25)
    lab.settle()

    assert lab.running() == {big}


def test_smaller_jobs_cannot_put_that_off_for_ever():
    lab = growing(4, there=2, a=1000)
    big = lab.submit("b", gang(4))
    lab.wait(hours=8)
    for host in ("h0", "h1"):
        lab.submit("a", 8, hours=4, on=host)

    assert lab.plan().growth.jobs == {big: 2}


def test_while_gangs_rest_single_hosts_are_still_asked_for():
    lab = growing(8)
    big, small = lab.submit("a", gang(4)), lab.submit("b", 8)
    lab.state.supply = Supply(Code.CLOUD_CAPACITY, gangs_from=lab.now + 3600)

    plan = lab.plan()

    assert (plan.growth.jobs, plan.reasons[big].retry_at) == ({small: 1}, lab.now + 3600)
    lab.wait(hours=1)
    assert lab.plan().growth.hosts == 5


def test_after_hosts_that_never_served_none_is_asked_for():
    lab = growing(8)
    job = lab.submit("a", 1)
    lab.state.supply = Supply(Code.NO_NEW_HOSTS, gangs_from=lab.now + 3600, hosts_from=lab.now + 3600)

    plan = lab.plan()

    assert (plan.growth.hosts, "never went into service" in plan.reasons[job].summary) == (0, True)


@pytest.mark.parametrize("limit", [{"max_gpus": 16}, {"pool_monthly_gpu_hours": {POOL.name: 17}}])
def test_a_later_teammate_does_not_take_a_waiting_gang_s_room_under_a_limit(limit):
    lab = growing(8, Budget("a", 1, **limit), Budget("b", 1), there=2)
    lab.submit("b", 4, hours=8, on="h0")
    big = lab.submit("a", gang(2))
    lab.wait(seconds=200)
    small = lab.submit("a", 2)

    assert (lab.settle().growth.jobs, small in lab.running()) == ({big: 1}, False)


def test_a_sick_host_counts_towards_the_largest_size_and_one_that_boots_does_not():
    lab = growing(2, there=1)
    lab.update_host("h0", usable=False)
    job = lab.submit("a", gang(2))
    assert lab.plan().growth.hosts == 2

    lab.fall_sick("h0")
    plan = lab.plan()

    assert (plan.growth.hosts, plan.reasons[job].code) == (0, Code.HOSTS_OUT_OF_SERVICE)


@pytest.mark.parametrize(("labels", "asked"), [({}, 0), ({"rack": "r1"}, 2)])
def test_new_hosts_share_a_rack_only_if_the_budget_says_so(labels, asked):
    lab = growing(4, labels=labels, topology=("rack",))
    lab.submit("a", gang(2, spread=Spread(required="rack")))

    assert lab.plan().growth.hosts == asked


def test_hosts_are_kept_for_windows_guarantees_and_gangs_only():
    lab = growing(4, Budget("a", 1, guaranteed_gpus=8), there=6)
    lab.submit("a", 8, hours=1, on="h0")
    lab.submit("a", 8, hours=3, on="h1")
    lab.serve("a", 8, on="h2")
    lab.submit("a", gang(2))
    assert lab.settle().growth.kept == {"h0", "h1", "h2", "h3", "h4"}

    lab.wait(hours=2)

    assert lab.settle().growth.kept == {"h1", "h2", "h3", "h4"}


@settings(max_examples=60, deadline=None)
@given(
    st.integers(1, 6),
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(1, 4), st.sampled_from([1, 2, 4, 8])), max_size=10),
)
def test_with_hosts_that_come_one_by_one_each_is_used_and_the_largest_size_is_kept(most, jobs):
    lab = growing(most)
    for team, pods, gpus in jobs:
        lab.submit(team, [PodSet(pods, gpus)])
        lab.wait(seconds=1)

    while asked := (plan := lab.settle()).growth.hosts:
        assert len(lab.state.hosts) + asked <= most
        deliver(lab, 1)

    assert plan.growth.kept == lab.state.hosts.keys()
    assert bool(lab.running()) == any(pods * gpus <= 8 * most for _, pods, gpus in jobs)


def test_a_sweep_gets_more_hosts_at_once_than_one_cycle_could_fill():
    lab = growing(100)
    for _ in range(400):
        lab.submit("a", 1)

    assert lab.plan().growth.hosts == 50
