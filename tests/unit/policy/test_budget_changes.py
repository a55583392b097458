"""Commits that move budget, or remove, rename or move a team while it has jobs."""

import pytest

from fairtime.model.reasons import Code
from fairtime.model.tree import Budget
from tests.unit.policy.harness import Lab, hosts, tree

REMOVED = tree(b=1)
RENAMED = tree(Budget("new", 1, former_names=("a",)), b=1)
MOVED = tree(Budget("x", 1), Budget("a", 1, "x"), b=1)
SPLIT = tree(Budget("a", 1), Budget("a1", 1, "a"), b=1)


def test_moving_64_gpus_of_budget_with_nobody_waiting_stops_nothing():
    lab = Lab(tree(a=64, b=1), hosts(*[8] * 8))
    jobs = {lab.submit("a", 8) for _ in range(8)}
    lab.settle()
    lab.wait(hours=9)

    lab.tree = tree(a=1, b=64)
    assert lab.settle().quotas == {"a": 64, "b": 0}
    assert lab.running() == jobs


@pytest.mark.parametrize("changed", [REMOVED, RENAMED, MOVED, SPLIT], ids=["removed", "renamed", "moved", "split"])
def test_a_running_job_keeps_its_window_and_then_yields(changed):
    lab = Lab(tree(a=1, b=1), hosts(8), a=1000)
    holder = lab.submit("a", 8, hours=2, on="h0")
    waiter = lab.submit("b", 8)

    lab.tree = changed
    lab.wait(hours=1)
    assert lab.settle().reasons[waiter].code is Code.START_RESERVED

    lab.wait(hours=1)
    assert [stop.job.id for stop in lab.plan().stops] == [holder]


def test_a_removed_teams_job_goes_before_any_other_and_is_told_why():
    lab = Lab(tree(b=1, c=1), hosts(8), c=1000)
    lab.submit("c", 2, on="h0")
    lab.submit("c", 4, on="h0")
    orphan = lab.submit("a", 2, on="h0")
    lab.wait(hours=1)
    lab.submit("b", 2)

    [stop] = lab.plan().stops
    assert (stop.job.id, stop.reason.figures) == (orphan, "Team a is no longer in the budget.")


def test_a_renamed_team_keeps_its_usage_and_what_it_holds():
    lab = Lab(RENAMED, hosts(8), a=100, new=20, b=120)
    lab.submit("a", 4, on="h0")
    lab.submit("new", 4)
    rival = lab.submit("b", 4)

    assert lab.settle().standings["new"].used == 120 * 3600
    assert rival in lab.running()


def test_a_job_queued_under_a_former_name_takes_its_turn_on_the_teams_quota():
    lab = Lab(RENAMED, hosts(8), b=1000)
    lab.submit("b", 8, on="h0")
    lab.wait(hours=1)
    lab.submit("new", 8, queue="a")
    lab.refusal = ""

    for result in (lab.round(), lab.round()):
        assert (result.quotas, result.unassigned) == ({"new": 8, "b": 0}, 0)


def test_a_job_that_runs_in_a_queue_that_is_gone_has_gpus_to_borrow():
    lab = Lab(RENAMED, hosts(8))
    lab.submit("new", 6, queue="a", on="h0")
    lab.submit("b", 2)

    result = lab.settle()
    assert (result.quotas, result.unassigned) == ({"new": 0, "b": 2}, 6)


def test_the_job_of_a_team_that_has_become_a_department_is_never_owed():
    lab = Lab(tree(a=1, b=1), hosts(8, 8))
    old, _ = lab.submit("a", 8, on="h0"), lab.submit("b", 8, on="h1")
    lab.wait(hours=2)
    lab.tree = SPLIT
    lab.submit("a1", 8)

    [stop] = lab.plan().stops
    assert (stop.job.id, stop.reason.figures) == (old, "Team a is no longer in the budget.")
