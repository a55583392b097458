"""The controller rests until the next time at which the plan may change."""

from fairtime.model.durations import HOUR
from fairtime.policy.timers import next_change
from tests.unit.policy.harness import Lab, hosts, tree


def rest(lab):
    return next_change(lab.snapshot(), lab.state, lab.plan()) - lab.now


def test_a_cycle_is_due_when_a_window_ends():
    lab = Lab(tree(a=1, b=1), hosts(8))
    lab.submit("a", 8, hours=1, on="h0")
    lab.wait(seconds=HOUR - 7)

    assert rest(lab) == 7


def test_a_window_that_is_over_wakes_nobody():
    lab = Lab(tree(a=1, b=1), hosts(8))
    lab.submit("a", 8, hours=1, on="h0")
    lab.wait(hours=2)

    assert 60 < rest(lab) < HOUR


def test_a_cycle_is_due_when_a_dated_reservation_begins():
    lab = Lab(tree(a=1, b=1), hosts(8))
    lab.reserve("b", in_hours=20 / HOUR, gpus=8)

    assert 0 < rest(lab) <= 20


def test_there_is_no_rest_during_a_handover():
    lab = Lab(tree(a=1, b=1), hosts(8))
    lab.submit("a", 8)
    lab.apply(lab.plan())

    assert rest(lab) == 0
