"""Spare jobs: free, on idle GPUs only, and the first to go."""

import pytest

from fairtime.model.jobs import PodSet
from fairtime.model.tree import SPARE_QUEUE
from tests.unit.policy.harness import Lab, hosts, tree


@pytest.mark.parametrize("queue", ["a", SPARE_QUEUE])
def test_a_spare_job_makes_way_at_once_even_for_the_heaviest_team(queue):
    lab = Lab(tree(a=99, b=1), hosts(8), b=1000)
    spare = lab.submit("a", 8, hours=0, queue=queue)
    lab.settle()
    assert lab.running() == {spare}

    budgeted = lab.submit("b", 8)
    lab.settle()
    assert lab.running() == {budgeted}


def test_a_large_spare_job_goes_before_a_small_budgeted_one():
    lab = Lab(tree(a=1, b=99), hosts(1, 8), a=1000)
    lab.submit("a", 1, on="h0")
    spare = lab.submit("b", 8, hours=0, on="h1")
    lab.wait(hours=2)
    lab.submit("b", 1)

    lab.settle()
    assert lab.victims() == [spare]


def test_a_spare_job_stops_nobody():
    lab = Lab(tree(a=1, b=99), hosts(8), a=1000)
    holders = {lab.submit("a", 4, on="h0"), lab.submit("a", 4, hours=0, on="h0")}
    lab.submit("b", 4, hours=0)
    lab.wait(hours=24)

    lab.settle()
    assert lab.running() == holders


def test_idle_gpus_go_to_a_budgeted_job_before_an_older_spare_one():
    lab = Lab(tree(a=1), hosts(8))
    lab.submit("a", 8, hours=0)
    lab.wait(hours=1)
    budgeted = lab.submit("a", 8)

    lab.settle()
    assert (lab.running(), lab.stopped) == ({budgeted}, [])


def test_one_teams_flood_of_spare_jobs_does_not_take_every_idle_gpu():
    lab = Lab(tree(a=99, b=1), hosts(8))
    for team in "a" * 20 + "b" * 20:
        lab.submit(team, 1, hours=0, queue=SPARE_QUEUE)
        lab.wait(seconds=1)

    lab.settle()
    assert lab.state.spare_held == {"a": 4, "b": 4}


def test_spare_gpus_do_not_count_against_a_teams_standing():
    lab = Lab(tree(a=1, b=1), hosts(8, 2))
    lab.submit("a", 8, hours=0, on="h0")
    first, _ = lab.submit("a", 2), lab.submit("b", 2)

    assert lab.plan().starts[0].job.id == first


def test_what_a_victim_leaves_over_goes_to_spare_jobs_only_once_it_has_gone():
    lab = Lab(tree(a=1, b=99), hosts(8), a=1000)
    lab.submit("a", 8, on="h0")
    lab.wait(hours=1)
    budgeted, spare = lab.submit("b", 1), lab.submit("b", 4, hours=0, queue=SPARE_QUEUE)
    assert [start.job.id for start in lab.round().starts] == [budgeted]

    lab.settle()
    assert lab.running() == {budgeted, spare}


def test_a_pod_set_with_no_pods_keeps_no_spare_job_out():
    lab = Lab(tree(a=1), hosts(4))
    spare = lab.submit("a", [PodSet(0, 8), PodSet(1, 1)], hours=0)

    lab.settle()
    assert lab.running() == {spare}
