"""From a job's turn to its start: victims that linger, hosts that change, and a Kueue that refuses."""

from dataclasses import replace

import pytest

from fairtime.model.jobs import Phase, Placement, PodSet, Turn
from fairtime.model.reasons import Code
from fairtime.model.snapshot import Leaver
from fairtime.model.tree import Budget
from tests.unit.policy.harness import Lab, hosts, tree


@pytest.fixture
def lab():
    """Team a holds both hosts, past its windows, and team b is owed one."""
    lab = Lab(tree(a=1, b=99), hosts(8, 8), a=1000)
    lab.submit("a", 8, on="h0")
    lab.submit("a", 8, on="h1")
    lab.wait(hours=1)
    return lab


def test_the_gate_opens_once_the_victims_pods_are_gone(lab):
    lab.slow_exits = True
    waiter = lab.submit("b", 8)
    assert str(lab.settle().reasons[waiter]) == "It is this job's turn; it starts when Job a-001 has exited."

    lab.pods_exit()
    lab.settle()
    assert waiter in lab.running()


def test_the_gate_opens_once_kueues_view_has_settled(lab):
    waiter = lab.submit("b", 8)
    lab.round()
    lab.update(waiter, turn=Turn(lab.now, settled_at=lab.now + 2))
    assert lab.plan().ready == []

    lab.wait(seconds=2)
    assert lab.plan().ready == [lab.jobs[waiter]]


def test_a_victim_that_never_exits_causes_no_more_victims(lab):
    lab.slow_exits = True
    waiter = lab.submit("b", 8)
    lab.settle()
    lab.pods_overstay()

    for _ in range(5):
        lab.wait(hours=1)
        result = lab.settle()
    assert lab.victims() == ["a-001"]
    assert "Job a-001 has exited. It is past its grace period." in str(result.reasons[waiter])


def test_a_job_behind_a_victim_that_never_exits_gets_the_next_idle_gpus(lab):
    lab.slow_exits = True
    waiter = lab.submit("b", 8)
    lab.settle()
    lab.pods_overstay()

    lab.finish("a-002")
    lab.settle()
    assert lab.running() == {waiter}
    assert lab.victims() == ["a-001"]


def test_a_gang_behind_such_a_victim_needs_only_that_host_replaced(lab):
    lab.slow_exits = True
    gang = lab.submit("b", [PodSet(2, 8)])
    lab.settle()
    lab.update_host("h1", leavers=())
    lab.pods_overstay()

    lab.state.put_host(hosts(8, 8, 8)[2])
    lab.settle()
    assert lab.jobs[gang].gpus_on == {"h1": 8, "h2": 8}


def test_victims_are_let_off_when_their_successor_is_deleted(lab):
    waiter = lab.submit("b", 8)
    lab.apply(lab.plan())
    assert len(lab.plan().stops) == 1

    lab.finish(waiter)
    assert lab.plan().stops == []


def test_victims_are_let_off_when_kueue_finds_room_without_them():
    lab = Lab(tree(a=1, b=99), hosts(8), a=1000)
    lab.submit("a", 4, on="h0")
    neighbour = lab.submit("a", 4, hours=8, on="h0")
    lab.wait(hours=1)
    waiter = lab.submit("b", 4)
    lab.apply(lab.plan())

    lab.finish(neighbour)
    lab.update(waiter, phase=Phase.AT_GATE)
    result = lab.plan()
    assert (result.stops, result.ready) == ([], [lab.jobs[waiter]])


def test_a_turn_on_a_host_that_goes_out_of_use_moves_elsewhere(lab):
    waiter = lab.submit("b", 8)
    lab.apply(lab.plan())
    lab.update_host("h0", usable=False)

    lab.settle()
    assert lab.jobs[waiter].gpus_on == {"h1": 8}
    assert lab.victims() == ["a-002"]


def test_the_gate_stays_shut_on_a_host_that_has_lost_the_memory():
    lab = Lab(tree(a=1), hosts(8, memory=100))
    job = lab.submit("a", [PodSet(1, 1, (("memory", 80),))])
    lab.round()
    lab.update_host("h0", extras={"memory": 50})

    lab.settle()
    assert lab.jobs[job].phase is Phase.WAITING


def test_a_turn_that_counted_on_anothers_victim_is_withdrawn_with_it(lab):
    first, second = lab.submit("b", 4), lab.submit("b", 4)
    lab.apply(lab.plan())
    lab.update(first, turn=replace(lab.jobs[first].turn, refusal="no room"))
    lab.wait(seconds=15)

    result = lab.plan()
    assert [back.job.id for back in result.withdrawals] == [first, second]
    assert result.stops == []


def test_a_refused_job_lets_its_victim_off_and_tries_another_host(lab):
    lab.refusal = "untolerated taint"
    waiter = lab.submit("b", 8)
    lab.settle()
    lab.wait(seconds=14)
    assert [stop.job.id for stop in lab.settle().stops] == ["a-001"]

    lab.wait(seconds=1)
    assert [stop.job.id for stop in lab.settle().stops] == ["a-002"]
    assert lab.jobs[waiter].miss.hosts == {"h0"}


def test_the_turns_of_a_job_that_is_always_refused_grow_further_apart():
    lab = Lab(tree(a=1), hosts(8))
    lab.refusal = "untolerated taint"
    job = lab.submit("a", 8)
    turns = set()
    for _ in range(70):
        lab.settle()
        if turn := lab.jobs[job].turn:
            turns.add(turn.chosen_at)
        lab.wait(seconds=15)

    turns = sorted(turns)
    assert [turns[index + 1] - turns[index] for index in range(6)] == [15, 30, 60, 120, 240, 315]


def test_others_use_the_gpus_while_a_refused_job_pauses():
    lab = Lab(tree(a=1), hosts(8))
    lab.refusal = "untolerated taint"
    refused = lab.submit("a", 8)
    for _ in range(2):
        lab.settle()
        lab.wait(seconds=15)
    lab.refusal, younger = None, lab.submit("a", 8)

    for reason in (lab.round().reasons[refused], lab.settle().reasons[refused]):
        assert reason.code is Code.KUEUE_REFUSED
        assert str(reason).endswith("It is tried again from 2026-01-01T00:00:45Z. Kueue said: untolerated taint")
    assert lab.running() == {younger}


def test_a_silent_kueue_gets_longer_than_one_that_refuses(lab):
    lab.refusal = ""
    lab.submit("b", 8)
    lab.settle()
    lab.wait(seconds=149)
    assert lab.plan().withdrawals == []

    lab.wait(seconds=1)
    assert [back.miss.count for back in lab.plan().withdrawals] == [1]


def test_a_job_that_waits_behind_a_stuck_one_does_not_shield_its_department():
    lab = Lab(tree(Budget("x", 1), Budget("a", 1, "x"), Budget("heavy", 1, "x"), b=1), hosts(8, 8, 8), heavy=5000)
    for host in ("h1", "h2"):
        lab.submit("heavy", 8, on=host)
    lab.update_host("h0", leavers=(Leaver("Job stuck", 8, "heavy", overdue=True),))
    lab.update(lab.submit("a", 8), phase=Phase.CHOSEN, placements=(Placement("h0", 0, 1),), turn=Turn(lab.now))
    owed = lab.submit("b", 8)
    lab.wait(hours=1)

    result = lab.plan()
    assert [start.job.id for start in result.starts] == [owed]
    assert result.quotas == {"a": 0, "heavy": 8, "b": 8}


@pytest.mark.parametrize(("memory", "overdue", "opens"), [(90, False, False), (10, False, True), (90, True, True)])
def test_the_gate_waits_for_a_stopped_jobs_memory_until_its_grace_is_over(memory, overdue, opens):
    lab = Lab(tree(a=1), hosts(8, memory=100))
    lab.update_host("h0", leavers=(Leaver("Job old", 2, overdue=overdue, extras={"memory": memory}),))
    job = lab.submit("a", [PodSet(1, 2, (("memory", 90),))])

    lab.settle()
    assert (job in lab.running()) == opens
