from types import SimpleNamespace

from fairtime.model.summary import PoolSummary, Summary
from fairtime.runtime.accounting import Accountant
from fairtime.runtime.recorder import RunNews
from tests.unit.policy.harness import MIDNIGHT, tree

SUMMARY = Summary(usage_window_seconds=1, pools=[PoolSummary(name="training", gpus=8)])


def after(*cycles):
    """Each cycle is a time, and the spell as the leader that it was in."""
    accountant = Accountant(interval=300)
    for second, spell in cycles:
        observation = SimpleNamespace(awake={}, snapshot=SimpleNamespace(now=MIDNIGHT + second, tree=tree(a=1)))
        accountant.count(spell, observation, SUMMARY, RunNews())
    return accountant


def covered(*cycles):
    return sum(day.pools["training"].covered for day in after(*cycles).take().values())


def test_only_time_between_two_cycles_as_the_leader_counts():
    assert covered((0, None), (1, 1), (3, 1), (7, None), (8, None)) == 2


def test_time_in_which_another_replica_may_have_led_does_not_count():
    assert covered((0, 1), (1, 1), (20, 2), (22, 2)) == 3


def test_a_long_gap_or_a_clock_set_back_is_not_covered():
    assert covered((0, 1), (1, 1), (500, 1), (400, 1), (401, 1)) == 2


def test_a_standby_never_has_anything_to_write():
    accountant = after((0, None), (1, None))

    assert not any(accountant.due(now, busy=True) for now in (0, 1000))


def test_totals_go_with_other_writes_from_half_the_interval_and_alone_at_its_end():
    accountant = after((0, 1), (1, 1))

    asked = [(0, True), (149, True), (150, True), (299, False), (300, False)]

    assert [accountant.due(now, busy) for now, busy in asked] == [False, False, True, False, True]


def test_a_replica_that_has_ceased_to_lead_writes_at_once():
    assert after((0, 1), (1, 1), (2, None)).due(0, busy=False)
