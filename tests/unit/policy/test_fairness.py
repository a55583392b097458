"""The sibling that used least of its share goes first."""

import math

import pytest

from fairtime.model.jobs import PodSet
from fairtime.model.tree import Budget
from tests.unit.policy.harness import Lab, hosts, tree


def flood(lab, *teams, jobs=8):
    for team in teams * jobs:
        lab.submit(team, 1)


@pytest.mark.parametrize("hours", [0.1, 0.3, 1], ids=["debug", "short", "long"])
def test_8_gpus_among_three_equal_hungry_teams_are_3_3_2_and_stay_so(hours):
    lab = Lab(tree(a=1, b=1, c=1), hosts(8))
    for team in "abc" * 8:
        lab.submit(team, 1, hours=hours)
    assert lab.settle().quotas == {"a": 3, "b": 3, "c": 2}

    lab.wait(hours=2 * hours)
    assert lab.settle().quotas == {"a": 3, "b": 3, "c": 2}
    assert lab.stopped == []


def test_shares_divide_level_by_level():
    lab = Lab(tree(Budget("x", 60), Budget("x1", 3, "x"), Budget("x2", 1, "x"), y=40), hosts(10, 10))
    flood(lab, "x1", "x2", "y", jobs=20)

    lab.settle()
    assert lab.held() == {"x1": 9, "x2": 3, "y": 8}


def test_an_idle_teams_share_goes_to_its_sibling_not_to_other_departments():
    lab = Lab(tree(Budget("x", 1), Budget("x1", 1, "x"), Budget("x2", 9, "x"), y=1), hosts(8))
    flood(lab, "x1", "y")

    lab.settle()
    assert lab.held() == {"x1": 4, "y": 4}


def test_a_team_that_was_idle_bursts_and_the_heavy_one_keeps_half_of_its_share():
    lab = Lab(tree(heavy=1, idle=1), hosts(8), heavy=1000)
    flood(lab, "heavy")
    lab.settle()
    lab.wait(hours=1)
    flood(lab, "idle")

    lab.settle()
    assert lab.held() == {"heavy": 2, "idle": 6}


def test_an_idle_team_in_a_heavy_department_gets_its_floor_and_no_burst():
    lab = Lab(tree(Budget("x", 1), Budget("x1", 1, "x"), Budget("x2", 1, "x"), y=1), hosts(16), x1=2000)
    flood(lab, "x1", "x2", "y", jobs=16)

    lab.settle()
    assert lab.held() == {"x1": 2, "x2": 2, "y": 12}


def test_teams_take_turns_when_their_departments_floor_is_a_single_gpu():
    lab = Lab(tree(Budget("x", 1), Budget("x1", 1, "x"), Budget("x2", 1, "x"), y=3), hosts(8), x1=500, x2=400)
    flood(lab, "y")
    lab.settle()
    lab.wait(hours=1)
    flood(lab, "x1", "x2")

    lab.settle()
    assert lab.held() == {"x2": 1, "y": 7}
    lab.wait(hours=1)
    lab.settle()
    assert lab.held() == {"x1": 1, "y": 7}


def test_the_small_jobs_of_a_floor_are_moved_aside_for_a_larger_job_that_is_owed():
    lab = Lab(tree(a=1, b=1), hosts(8, 8), a=1000)
    for host in ("h0", "h0", "h1", "h1"):
        lab.submit("a", 1, on=host)
    large = lab.submit("b", 8)
    lab.settle()
    assert lab.stopped == []

    lab.wait(hours=1)
    lab.settle()
    assert large in lab.running()
    assert lab.held() == {"a": 4, "b": 8}


def test_weights_stay_finite_and_positive_and_follow_usage():
    lab = Lab(tree(a=1, b=1, fresh=1, rich=10_000), hosts(8), a=1e12, b=1e12)

    weights = {team: standing.weight for team, standing in lab.plan().standings.items()}
    assert all(0 < weight < math.inf for weight in weights.values())
    assert weights["a"] == weights["b"] < weights["fresh"]


def test_with_no_usage_at_all_weights_follow_shares():
    standings = Lab(tree(a=3, b=1), hosts(8)).plan().standings
    assert standings["a"].weight == 3 * standings["b"].weight > 0


def test_within_a_team_the_oldest_job_goes_first():
    lab = Lab(tree(a=1), hosts(8))
    oldest = lab.submit("a", 6)
    lab.wait(seconds=1)
    lab.submit("a", 4)

    lab.settle()
    assert lab.running() == {oldest}


def test_in_a_very_large_pool_a_waiter_far_back_is_served_though_those_before_it_find_no_room():
    stuck = {f"stuck-{index}": 1 for index in range(100)}
    lab = Lab(tree(hog=1, last=1, **stuck), hosts(*[2] * 1000), hog=100_000, last=1)
    for host in lab.state.hosts:
        lab.submit("hog", 1, hours=1, on=host)
        lab.submit("hog", 1, hours=8, on=host)
    for team in stuck:
        lab.submit(team, 2)
    last = lab.submit("last", 1)
    lab.wait(hours=1)

    for _ in range(10):
        lab.wait(seconds=1)
        lab.round()
    assert last in lab.running()


@pytest.mark.parametrize("pod", [PodSet(1, 16), PodSet(1, 2)], ids=["never fits", "finds no room"])
def test_in_a_very_large_pool_one_teams_hopeless_jobs_hide_no_other_team(pod):
    lab = Lab(tree(hog=1, hopeless=1, last=1), hosts(*[2] * 1000), hog=100_000, last=1)
    for host in lab.state.hosts:
        lab.submit("hog", 1, hours=1, on=host)
        lab.submit("hog", 1, hours=8, on=host)
    for _ in range(80):
        lab.due(lab.submit("hopeless", [pod]), in_hours=1000, needs_hours=1)
    last = lab.submit("last", 1)
    lab.wait(hours=1)

    assert [start.job.id for start in lab.plan().starts] == [last]


def test_with_no_usage_the_team_with_the_larger_share_goes_first():
    lab = Lab(tree(a=1, b=9), hosts(8))
    _, larger = lab.submit("a", 8), lab.submit("b", 8)

    lab.settle()
    assert lab.running() == {larger}
