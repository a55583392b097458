"""Sick hosts empty themselves."""

from fairtime.model.jobs import PodSet
from fairtime.model.reasons import Code
from tests.unit.policy.harness import Lab, hosts, tree


def test_each_job_leaves_a_sick_host_as_its_window_ends_and_none_takes_its_place():
    lab = Lab(tree(a=1), hosts(8))
    spare, short, long = (lab.submit("a", 2, hours=hours, on="h0") for hours in (0, 1, 3))
    lab.fall_sick("h0")

    left = []
    for _ in range(4):
        lab.settle()
        left.append(lab.running())
        lab.wait(hours=1)
    assert left == [{short, long}, {long}, {long}, set()]
    assert lab.victims() == [spare, short, long]
    assert {stop.reason.code for stop in lab.stopped} == {Code.HOST_SICK}


def test_a_gang_leaves_whole_and_comes_back_on_healthy_hosts():
    lab = Lab(tree(a=1), hosts(8, 8, 8))
    gang = lab.submit("a", [PodSet(2, 8)])
    lab.settle()
    lab.fall_sick("h0")
    lab.wait(hours=1)

    lab.settle()
    assert lab.victims() == [gang]
    assert set(lab.jobs[gang].gpus_on) == {"h1", "h2"}


def test_small_jobs_fill_a_host_that_has_lost_a_gpu_first():
    lab = Lab(tree(a=1), hosts(8, 7))
    small, whole = lab.submit("a", 1), lab.submit("a", 8)

    lab.settle()
    assert (lab.jobs[small].gpus_on, lab.jobs[whole].gpus_on) == ({"h1": 1}, {"h0": 8})
