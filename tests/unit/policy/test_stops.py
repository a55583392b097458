"""A job is stopped only for one that then starts, and no more are stopped than it takes."""

from dataclasses import replace

from fairtime.model.pools import Pool
from fairtime.model.snapshot import PoolState
from fairtime.model.tree import Budget
from fairtime.policy import plan
from tests.unit.policy.harness import POOL, Lab, hosts, tree


def test_a_stopped_job_that_is_requeued_at_once_does_not_take_its_gpus_back():
    lab = Lab(tree(a=1, b=1), hosts(8))
    old = lab.submit("a", 8, on="h0")
    lab.wait(hours=6)
    new = lab.submit("b", 8, hours=0.1)

    for _ in range(20):
        lab.settle()
        assert lab.running() == {new}
        lab.wait(hours=0.25)
    assert lab.victims() == [old]


def test_a_job_waits_one_window_cap_for_a_teammates_gpus_and_three_once_it_has_had_a_turn():
    lab = Lab(tree(a=1), hosts(8))
    old = lab.submit("a", 8, on="h0")
    new = lab.submit("a", 8)

    stops_by_hour = {}
    for hour in range(1, 34):
        lab.wait(hours=1)
        lab.settle()
        stops_by_hour.setdefault(len(lab.stopped), hour)
    assert lab.victims() == [old, new]
    assert stops_by_hour == {0: 1, 1: 8, 2: 32}


def test_equal_standing_stops_nobody():
    lab = Lab(tree(a=1, b=1), hosts(8), a=5000, b=5000)
    for team in "ab" * 4:
        lab.submit(team, 1, on="h0")
        lab.submit(team, 1)
    lab.wait(hours=2)

    lab.settle()
    assert lab.stopped == []


def test_a_job_that_needs_8_stops_nothing_while_only_4_are_past_their_window():
    lab = Lab(tree(a=1, b=99), hosts(8), a=1000)
    short, long = lab.submit("a", 4, hours=1, on="h0"), lab.submit("a", 4, hours=4, on="h0")
    waiter = lab.submit("b", 8)
    lab.wait(hours=2)
    lab.settle()
    assert lab.stopped == []

    lab.wait(hours=2)
    lab.settle()
    assert (lab.running(), set(lab.victims())) == ({waiter}, {short, long})


def test_a_job_that_needs_1_stops_only_the_longest_running_of_ten():
    lab = Lab(tree(a=1, b=1), hosts(10))
    holders = []
    for _ in range(10):
        holders.append(lab.submit("a", 1, on="h0"))
        lab.wait(hours=1)
    waiter = lab.submit("b", 1)

    lab.settle()
    assert lab.victims() == holders[:1]
    assert waiter in lab.running()


def test_idle_gpus_are_used_before_anyone_is_stopped():
    lab = Lab(tree(a=1, b=1), hosts(8, 8), a=1000)
    holders = {lab.submit("a", 4, on="h0"), lab.submit("a", 4, hours=0, on="h0")}
    lab.wait(hours=2)
    waiter = lab.submit("b", 4)

    lab.settle()
    assert lab.running() == {*holders, waiter}


def test_one_stop_that_is_enough_beats_two_that_free_more():
    lab = Lab(tree(a=1, b=99), hosts(10), a=1000)
    *_, four = (lab.submit("a", gpus, on="h0") for gpus in (3, 3, 4))
    lab.wait(hours=1)
    lab.submit("b", 4)

    lab.settle()
    assert lab.victims() == [four]


def test_a_small_job_that_is_not_enough_does_not_shield_a_large_one():
    # The floor of team a is 3.5 GPUs: it can spare either job on h0, but not both.
    lab = Lab(tree(a=7, b=1), hosts(5, 3), a=1000)
    lab.submit("a", 1, on="h0")
    large = lab.submit("a", 4, on="h0")
    lab.submit("a", 3, hours=8, on="h1")
    lab.wait(hours=1)
    waiter = lab.submit("b", 4)

    lab.settle()
    assert lab.victims() == [large]
    assert waiter in lab.running()


def test_the_victim_comes_from_the_heaviest_department_then_its_heaviest_team():
    budgets = tree(Budget("x", 1), Budget("x1", 1, "x"), Budget("x2", 1, "x"), y=1, z=1)
    lab = Lab(budgets, hosts(12), x1=300, x2=400, y=600)
    jobs = {team: [lab.submit(team, 1, on="h0") for _ in range(4)] for team in ("y", "x1", "x2")}
    lab.wait(hours=1)
    lab.submit("z", 1)

    lab.settle()
    assert lab.victims() == jobs["x2"][:1]


def test_a_big_job_waiting_for_one_pool_does_not_hold_up_another():
    lab, other = Lab(tree(a=1, b=1), hosts(8)), Lab(tree(a=1, b=1), hosts(8))
    lab.submit("a", 4, on="h0")
    lab.submit("b", 8)
    small = other.submit("b", 1)
    pools = {POOL.name: lab.state, "serving": PoolState(Pool("serving"), hosts(8), other.jobs.values())}

    result = plan(replace(lab.snapshot(), tree=replace(lab.tree, pools=(POOL, Pool("serving"))), pools=pools))
    assert result[POOL.name] == lab.plan()
    assert result[POOL.name].starts == []
    assert [start.job.id for start in result["serving"].starts] == [small]


def test_a_new_replica_has_no_respite_to_sit_out():
    lab = Lab(tree(a=9, b=1), hosts(8, 8), b=1000)
    lab.submit("a", 8, on="h0")
    lab.submit("b", 8, on="h1")
    lab.wait(hours=1)
    replica = lab.submit("a", 8)
    lab.update(replica, has_run=True)

    assert [start.job.id for start in lab.plan().starts] == [replica]
