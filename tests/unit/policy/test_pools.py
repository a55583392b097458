"""Pools with shares of their own, and with MIG profiles."""

from fractions import Fraction

import pytest

from fairtime.model.jobs import PodSet
from fairtime.model.pools import Pool, mig_cost
from fairtime.model.snapshot import Host
from fairtime.model.tree import Budget, Tree
from tests.unit.policy.harness import POOL, Lab, hosts, tree

SMALL, LARGE = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
MIXED = Pool(POOL.name, costs={SMALL: mig_cost("1g.10gb"), LARGE: mig_cost("3g.40gb")})


def mixed_lab(**used):
    devices = {SMALL: 7, LARGE: 4}
    budgets = Tree("lab", (MIXED,), (Budget("a", 1), Budget("b", 1)))
    return Lab(budgets, [Host("h0", MIXED.units_of(devices), devices)], **used)


def slice_of(profile):
    return [PodSet(1, MIXED.units[profile], ((profile, 1),))]


@pytest.mark.parametrize(
    ("memory", "card"),
    [
        (80, ["1g.10gb"] * 7),
        (80, ["1g.20gb"] * 4),
        (80, ["2g.20gb"] * 3 + ["1g.10gb"]),
        (80, ["4g.40gb", "3g.40gb"]),
        (180, ["1g.23gb"] * 7),
        (180, ["3g.90gb"] * 2),
        (24, ["1g.6gb"] * 4),
        (None, ["7g.80gb"]),
    ],
)
def test_a_full_card_of_slices_costs_about_one(memory, card):
    assert 1 <= sum(mig_cost(profile, memory) for profile in card) <= Fraction(15, 14)


def test_a_budgets_share_may_differ_by_pool():
    lab = Lab(tree(Budget("a", 1, pool_shares={POOL.name: 3}), b=1), hosts(8))
    for team in "ab" * 8:
        lab.submit(team, 1)

    lab.settle()
    assert lab.held() == {"a": 6, "b": 2}


def test_quota_is_handed_out_by_profile():
    lab = mixed_lab()
    lab.submit("a", slice_of(SMALL))
    lab.submit("b", slice_of(LARGE))

    quotas = lab.settle().profile_quotas
    assert (quotas[SMALL].teams, quotas[SMALL].unassigned) == ({"a": 1, "b": 0}, 6)
    assert (quotas[LARGE].teams, quotas[LARGE].unassigned) == ({"a": 0, "b": 1}, 3)


def test_teams_take_turns_on_one_profile_while_another_is_idle():
    lab = mixed_lab(a=200)
    for _ in range(30):
        lab.submit("a", slice_of(SMALL))
    lab.settle()
    lab.wait(hours=1)
    for _ in range(30):
        lab.submit("b", slice_of(SMALL))

    lab.settle()
    assert {team: units // MIXED.units[SMALL] for team, units in lab.held().items()} == {"a": 2, "b": 5}
