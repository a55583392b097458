"""Estimated starts, from what the controller knows. Where every job says how long it needs, they are exact."""

from dataclasses import replace
from random import Random

import pytest

from fairtime.model.durations import HOUR
from fairtime.model.jobs import PodSet
from fairtime.model.plan import PoolPlan
from fairtime.model.reasons import Code
from fairtime.model.snapshot import PoolState, Supply
from fairtime.model.tree import Budget
from fairtime.policy import estimates
from fairtime.policy.estimates import estimate_starts
from tests.unit.policy.harness import POOL, Lab, hosts, tree
from tests.unit.policy.strategies import seeded
from tests.unit.policy.test_growth import growing


def hours_to_wait(lab):
    plan = lab.settle()
    return {job: (at - lab.now) / HOUR for job, at in estimate_starts(lab.snapshot(), POOL.name, plan).items()}


def needs(lab, team, gpus, hours, window=1, **terms):
    return lab.submit(team, gpus, window, remaining=hours * HOUR, timed=True, **terms)


def test_a_sweep_starts_wave_by_wave():
    lab = Lab(tree(ours=1), hosts(8))
    sweep = [needs(lab, "ours", 4, 2, window=2) for _ in range(6)]
    assert hours_to_wait(lab) == dict(zip(sweep[2:], [2, 2, 4, 4], strict=True))


def test_a_job_whose_turn_it_is_starts_now():
    lab = Lab(tree(ours=1), hosts(8))
    job = lab.submit("ours", 8)
    assert estimate_starts(lab.snapshot(), POOL.name, lab.plan()) == {job: lab.now}


@pytest.mark.parametrize(("age", "left"), [(0, 1), (0.5, 1.5), (2, 3)])
def test_a_job_that_says_nothing_runs_for_its_window_and_as_long_again_as_it_has(age, left):
    lab = Lab(tree(ours=1), hosts(8))
    lab.submit("ours", 8, on="h0", remaining=HOUR)
    lab.wait(hours=age)
    job = lab.submit("ours", 8)
    assert hours_to_wait(lab) == {job: left}


def test_half_of_many_such_jobs_end_within_that_time():
    lab = Lab(tree(ours=1), hosts(64))
    for _ in range(64):
        lab.submit("ours", 1, on="h0")
    line = [needs(lab, "ours", 1, 99, window=8) for _ in range(64)]
    waits = hours_to_wait(lab)
    assert waits[line[0]] < 0.25 < 0.9 < waits[line[31]] < 1.1 < 1.9 < waits[line[47]] < 2.2


def test_owed_jobs_start_as_windows_end_and_the_rest_wait_for_room():
    lab = Lab(tree(ours=1, theirs=1), hosts(8, 8))
    for host, window in ("h0", 2), ("h1", 3):
        needs(lab, "theirs", 8, 7, window, on=host)
    owed, beyond = needs(lab, "ours", 8, 4), needs(lab, "ours", 8, 4)
    assert hours_to_wait(lab) == {owed: 2, beyond: 6}


def test_a_reserved_job_starts_sooner_if_the_job_in_its_way_will_be_done():
    lab = Lab(tree(ours=1, theirs=1), hosts(8))
    needs(lab, "theirs", 8, 2, window=8, on="h0")
    job = lab.submit("ours", 8)
    assert hours_to_wait(lab) == {job: 2}
    assert lab.jobs[job].reservation.at == lab.now + 8 * HOUR


def test_a_teammates_jobs_go_ahead_of_a_sweep_when_its_windows_end():
    lab = Lab(tree(ours=1), hosts(8))
    sweep = [needs(lab, "ours", 2, 6, user="alice") for _ in range(20)]
    lab.settle()
    bobs = [needs(lab, "ours", 2, 6, user="bob") for _ in range(2)]
    waits = hours_to_wait(lab)
    assert [waits[job] for job in (*bobs, sweep[4])] == [1, 1, 6]


def test_a_job_takes_the_place_of_its_users_own_after_a_cap_or_at_once_if_it_is_urgent():
    lab = Lab(tree(ours=1), hosts(8))
    for _ in range(2):
        needs(lab, "ours", 4, 99, on="h0")
    patient, urgent = needs(lab, "ours", 4, 99), needs(lab, "ours", 4, 20, deadline=lab.now + 22 * HOUR)
    assert hours_to_wait(lab) == {urgent: 1, patient: 8}


@pytest.mark.parametrize("limit", ["max_gpus", "max_gpus_per_user"])
def test_a_limit_holds_a_job_back_beside_free_gpus(limit):
    lab = Lab(tree(Budget("ours", 1, **{limit: 4})), hosts(8, 8))
    _, second, third = (needs(lab, "ours", 4, 3) for _ in range(3))
    lab.submit("ours", 8)
    assert hours_to_wait(lab) == {second: 3, third: 6}


def test_spare_jobs_wait_for_one_another_and_for_all_budgeted_jobs():
    lab = Lab(tree(ours=1), hosts(8))
    first, second = (needs(lab, "ours", 8, 3, window=0) for _ in range(2))
    _, budgeted = (needs(lab, "ours", 8, 2) for _ in range(2))
    assert hours_to_wait(lab) == {budgeted: 2, first: 4, second: 7}


def test_a_job_waits_out_maintenance_that_its_window_would_reach():
    lab = Lab(tree(ours=1), hosts(8))
    lab.reserve(None, in_hours=3, hours=2, nodes=("h0",))
    needs(lab, "ours", 8, 1.5, on="h0")
    long, short = needs(lab, "ours", 8, 2, window=4), needs(lab, "ours", 8, 0.5)
    assert hours_to_wait(lab) == {short: 1.5, long: 5}


def test_a_job_waits_for_hosts_that_have_a_time_to_come_back():
    lab = Lab(tree(ours=1), hosts(8, 8))
    lab.update_host("h1", usable=False, draining=True, back_at=lab.now + 5 * HOUR)
    gang = lab.submit("ours", [PodSet(2, 8)])
    assert hours_to_wait(lab) == {gang: 5}


def test_a_job_that_ends_on_a_sick_host_makes_no_room():
    lab = Lab(tree(ours=1), hosts(8, 8))
    needs(lab, "ours", 8, 1, window=2, on="h0")
    needs(lab, "ours", 8, 3, on="h1")
    lab.fall_sick("h0")
    job = lab.submit("ours", 8)
    assert hours_to_wait(lab) == {job: 3}


def test_nobody_is_stopped_while_fairtime_is_paused():
    lab = Lab(tree(ours=1, theirs=1), hosts(8))
    needs(lab, "theirs", 8, 5, on="h0")
    lab.paused, job = True, lab.submit("ours", 4)
    assert hours_to_wait(lab) == {job: 5}


def test_a_job_that_waiting_will_not_start_has_none_and_holds_nobody_up():
    lab = Lab(tree(Budget("serving", 1, guaranteed_gpus=4), ours=1), hosts(8))
    lab.serve("serving", 4, on="h0")
    needs(lab, "ours", 4, 2, on="h0")
    lab.due(lab.submit("ours", 16), in_hours=1, needs_hours=2)
    lab.submit("ours", 8)
    job = lab.submit("ours", 4)
    assert hours_to_wait(lab) == {job: 2}
    assert estimate_starts(lab.snapshot(), POOL.name, PoolPlan(failure="it broke")) == {}


def test_the_work_is_bounded_and_reserved_starts_are_given_all_the_same(monkeypatch):
    lab = Lab(tree(ours=1, theirs=1), hosts(8))
    needs(lab, "theirs", 8, 99, window=3, on="h0")
    first, *_ = (needs(lab, "ours", 8, 2) for _ in range(5))
    assert len(hours_to_wait(lab)) == 5
    monkeypatch.setattr(estimates, "MOST_LOOKS", 0)
    assert hours_to_wait(lab) == {first: 3}


@seeded(20)
def test_every_job_that_fits_has_one_that_depends_neither_on_who_asks_nor_on_the_order_of_reading(seed):
    random = Random(seed)
    lab = Lab(tree(Budget("a", 1, max_gpus_per_user=16), b=2, c=3), hosts(*[8] * random.choice([2, 5])))
    for _ in range(6):
        for _ in range(10):
            size = random.choice([1, 2, 4, 8, [PodSet(2, 8)]])
            lab.submit(random.choice("abc"), size, random.choice([0, 0.25, 1, 8]), user=random.choice("xyz"))
        lab.settle()
        lab.wait(hours=random.uniform(0, 3))
    snapshot, plan = lab.snapshot(), lab.plan()
    backwards = PoolState(POOL, lab.state.hosts.values(), reversed(list(lab.state.jobs())))

    starts = estimate_starts(snapshot, POOL.name, plan)

    assert starts.keys() == lab.jobs.keys() - lab.running()
    assert all(lab.now <= at for at in starts.values())
    assert all(starts[job] <= max(lab.now, each.at) for job, each in plan.reservations.items())
    assert estimate_starts(replace(snapshot, pools={POOL.name: backwards}), POOL.name, plan) == starts
    for job in random.sample(sorted(starts), 3):
        assert estimate_starts(snapshot, POOL.name, plan, only=[job])[job] == starts[job]


def test_a_spare_job_has_an_estimate_although_it_is_above_its_teams_limit():
    lab = Lab(tree(Budget("ours", 1, max_gpus=4), theirs=1), hosts(8))
    needs(lab, "theirs", 8, 2, window=2, on="h0")
    job = lab.submit("ours", 8, 0)
    assert hours_to_wait(lab) == {job: 2}


@pytest.mark.parametrize(("trouble", "waits"), [(None, [0.25]), (Code.CLOUD_QUOTA, [])])
def test_a_job_is_expected_to_start_when_its_new_hosts_are_due_unless_they_are_refused(trouble, waits):
    lab = growing(4)
    lab.state.supply = Supply(trouble)
    lab.submit("a", 8)
    assert list(hours_to_wait(lab).values()) == waits
