"""The quotas under which Kueue does what the plan says."""

from fairtime.model.reasons import Code
from fairtime.model.tree import SPARE_QUEUE
from tests.unit.policy.harness import Lab, hosts, tree


def test_quotas_are_what_teams_hold_and_the_rest_is_for_borrowing():
    lab = Lab(tree(a=1, b=1), hosts(8))
    lab.submit("a", 3)
    lab.submit("b", 2, hours=0, queue=SPARE_QUEUE)

    result = lab.settle()
    assert (result.quotas, result.unassigned) == ({"a": 3, "b": 0}, 5)


def test_quota_moves_from_the_victim_to_the_waiter_until_kueue_has_acted():
    lab = Lab(tree(a=1, b=1), hosts(8), a=1000)
    lab.submit("a", 4, on="h0")
    lab.submit("a", 4, on="h0")
    lab.wait(hours=1)
    lab.submit("b", 3)
    lab.refusal = ""

    for result in (lab.round(), lab.round()):
        assert (result.quotas, result.unassigned) == ({"a": 4, "b": 3}, 1)


def test_jobs_on_a_host_that_is_out_of_use_do_not_block_healthy_gpus():
    lab = Lab(tree(a=1), hosts(8, 8))
    lab.submit("a", 8, on="h0")
    lab.update_host("h0", usable=False)

    result = lab.plan()
    assert (result.quotas, result.unassigned) == ({"a": 8}, 8)


def test_a_team_does_not_gain_and_give_in_the_same_cycle():
    lab = Lab(tree(a=1, b=99), hosts(8, 1), a=1000)
    lab.submit("a", 8, on="h0")
    lab.wait(hours=1)
    owed, small = lab.submit("b", 8), lab.submit("a", 1)

    result = lab.round()
    assert [start.job.id for start in result.starts] == [owed]
    assert result.reasons[small].code is Code.NEXT

    lab.settle()
    assert lab.running() == {owed, small}
