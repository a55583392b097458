"""Jobs that ask to be told before a stop, and jobs that leave their GPUs idle."""

from fairtime.model.durations import HOUR
from fairtime.model.jobs import PodSet
from fairtime.model.reasons import Code
from tests.unit.policy.harness import MIDNIGHT, Lab, hosts, tree

NOTICE = 600


def notebook_on_a_full_host():
    lab = Lab(tree(a=1, b=1), hosts(8), a=1000)
    notebook = lab.submit("a", 8, on="h0")
    lab.update(notebook, notice=NOTICE)
    return lab, notebook


def test_a_job_is_told_once_its_window_is_over_and_stopped_no_sooner_than_it_was_told():
    lab, notebook = notebook_on_a_full_host()
    waiter = lab.submit("b", 8)
    result = lab.settle()
    assert (result.notices, result.reservations[waiter].at) == ({}, MIDNIGHT + HOUR + NOTICE)

    lab.wait(hours=1)
    at = lab.settle().notices[notebook].at
    assert at >= lab.now + NOTICE
    lab.wait(seconds=at - lab.now - 1)
    lab.settle()
    assert lab.running() == {notebook}

    lab.wait(seconds=1)
    lab.settle()
    assert lab.running() == {waiter}


def test_the_notice_is_withdrawn_with_the_waiter_and_the_next_one_is_whole():
    lab, notebook = notebook_on_a_full_host()
    lab.wait(hours=2)
    waiter = lab.submit("b", 8)
    assert notebook in lab.settle().notices

    lab.finish(waiter)
    assert lab.settle().notices == {}
    lab.wait(hours=1)
    lab.submit("b", 8)
    assert lab.settle().notices[notebook].at >= lab.now + NOTICE


def test_asking_for_notice_delays_a_turn_only_by_the_notice():
    lab = Lab(tree(a=1, b=1), hosts(8))
    lab.update(lab.submit("a", 8, on="h0"), notice=NOTICE)
    lab.wait(seconds=1)
    waiter = lab.submit("b", 8)

    assert lab.settle().reservations[waiter].at == MIDNIGHT + HOUR + NOTICE


def test_a_debug_job_cannot_skip_the_notice():
    lab, notebook = notebook_on_a_full_host()
    lab.wait(hours=2)
    lab.submit("b", 1, hours=0.25)

    assert notebook in lab.settle().notices
    assert lab.running() == {notebook}


def test_only_the_jobs_that_must_go_are_told():
    lab = Lab(tree(a=1, b=9), hosts(8), a=1000)
    for _ in range(4):
        lab.update(lab.submit("a", 2, on="h0"), notice=NOTICE)
    lab.wait(hours=2)
    lab.submit("b", 2)

    assert len(lab.settle().notices) == 1


def test_every_job_on_a_sick_host_is_told_when_it_leaves():
    lab = Lab(tree(a=1), hosts(8))
    plain, careful = lab.submit("a", 4, hours=3, on="h0"), lab.submit("a", 4, on="h0")
    lab.update(careful, notice=NOTICE)
    lab.wait(hours=2)
    lab.fall_sick("h0")

    notices = lab.settle().notices
    assert notices[plain].at == MIDNIGHT + 3 * HOUR
    assert NOTICE <= notices[careful].at - lab.now < NOTICE + 5
    assert lab.running() == {plain, careful}


def test_a_dead_host_is_emptied_at_once_and_the_broken_window_is_named():
    lab = Lab(tree(a=1), hosts(8))
    lab.submit("a", 8, on="h0")
    lab.update_host("h0", usable=False, draining=True, dead=True)

    lab.settle()
    assert [stop.reason.code for stop in lab.stopped] == [Code.DRAINED_NOW]


def test_an_idle_job_is_its_teams_first_to_go_but_keeps_its_window():
    lab = Lab(tree(a=1, b=1), hosts(8), a=1000)
    busy = lab.submit("a", 4, on="h0")
    lab.wait(hours=0.5)
    idle = lab.submit("a", 4, on="h0")
    lab.update(idle, idle_gpus=4)
    lab.submit("a", 4)
    lab.settle()
    assert lab.running() == {busy, idle}

    lab.wait(hours=1)
    lab.submit("b", 4)
    lab.settle()
    assert lab.victims()[0] == idle


def test_notice_is_given_for_a_job_whose_kinds_of_pods_fit_only_as_they_were_reserved():
    lab = Lab(tree(a=1, b=9), hosts(6, 4), a=1000)
    tenants = [lab.submit("a", 4, hours=2, on="h1")]
    lab.wait(hours=1.5)
    tenants += [lab.submit("a", 2, on="h0") for _ in range(3)]
    for job in tenants:
        lab.update(job, notice=NOTICE)
    waiter = lab.submit("b", [PodSet(1, 4), PodSet(2, 3)])
    assert waiter in lab.settle().reservations

    lab.wait(hours=1)
    assert lab.settle().notices.keys() == set(tenants)
    lab.wait(seconds=NOTICE + 1)
    lab.settle()
    assert lab.running() == {waiter}


def test_a_debug_job_that_is_not_owed_has_its_victim_told():
    lab = Lab(tree(a=1, b=1), hosts(8, 8), b=1000)
    lab.submit("a", 8, on="h0", notice=NOTICE)
    lab.submit("b", 8, on="h1", notice=NOTICE)
    lab.wait(hours=2)
    debug = lab.submit("b", 1, hours=0.1)
    assert len(lab.settle().notices) == 1

    lab.wait(seconds=NOTICE + 1)
    lab.settle()
    assert debug in lab.running()


def test_a_teammate_that_gets_no_reservation_keeps_no_other_from_one():
    lab = Lab(tree(a=1, b=1), hosts(8, cpu=8))
    lab.submit("a", [PodSet(1, 4, (("cpu", 4),))], on="h0", notice=NOTICE)
    lab.submit("b", [PodSet(1, 4, (("cpu", 4),))], on="h0", notice=NOTICE)
    lab.submit("a", [PodSet(1, 0, (("cpu", 4),))])
    waiter = lab.submit("a", 4)
    lab.wait(hours=8)

    assert waiter in lab.settle().reservations
