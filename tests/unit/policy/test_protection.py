"""A job is not stopped for anyone else before its window is over."""

from fairtime.model.reasons import Code
from tests.unit.policy.harness import Lab, hosts, tree


def test_an_owed_team_waits_for_the_last_second_of_the_window():
    lab = Lab(tree(a=1, b=99), hosts(8), a=1000)
    holder = lab.submit("a", 8, hours=4, on="h0")
    owed = lab.submit("b", 8)

    lab.wait(hours=4, seconds=-1)
    assert lab.settle().reasons[owed].code is Code.START_RESERVED
    assert lab.running() == {holder}

    lab.wait(seconds=1)
    lab.settle()
    assert lab.running() == {owed}


def test_each_restart_gets_a_new_window():
    lab = Lab(tree(a=1, b=1), hosts(8), a=1000)
    holder = lab.submit("a", 8, on="h0")
    lab.wait(hours=1)
    visitor = lab.submit("b", 8)
    lab.settle()
    lab.wait(hours=0.5)
    lab.finish(visitor)
    lab.settle()

    lab.submit("b", 8)
    lab.wait(hours=0.9)
    lab.settle()
    assert lab.running() == {holder}


def test_a_job_wrongly_named_as_a_victim_gets_its_protection_back():
    lab = Lab(tree(a=1, b=1), hosts(8), a=1000)
    holder = lab.submit("a", 8, on="h0")
    lab.wait(hours=1)
    waiter = lab.submit("b", 8)
    lab.apply(lab.plan())
    lab.update(holder, started_at=lab.now)

    result = lab.plan()
    assert result.stops == []
    assert [back.job.id for back in result.withdrawals] == [waiter]


def test_a_host_that_goes_out_of_use_keeps_its_jobs_and_gets_no_new_ones():
    lab = Lab(tree(a=1, b=1), hosts(8, 8), a=1000)
    holder = lab.submit("a", 4, on="h0")
    lab.update_host("h0", usable=False)
    first, _ = lab.submit("b", 8), lab.submit("b", 4)
    lab.wait(hours=2)

    lab.settle()
    assert lab.running() == {holder, first}
