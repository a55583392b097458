"""What a team has used elsewhere, and what a pool had to give, as the policy weighs them."""

from dataclasses import replace

import pytest

from fairtime import policy
from fairtime.model.credits import Refund, credited
from fairtime.model.durations import DAY, HOUR
from fairtime.model.pools import Pool
from fairtime.model.summary import Summary
from fairtime.model.tree import Budget, Credit, Tree
from fairtime.model.usage import Fleet, Usage
from fairtime.policy.targets import read_ledger
from fairtime.runtime.summary import summarize
from tests.unit.policy.harness import MIDNIGHT, Lab, hosts, tree

WEEK = 7 * DAY
OWNED, RENTED, PRIVATE = Pool("training", shared=True, price=1), Pool("rented", shared=True, price=3), Pool("private")


def week(gpus=64, **held):
    """A cluster in which each team held so many GPUs of each pool, all week."""
    used = {pool: {team: each * WEEK for team, each in teams.items()} for pool, teams in held.items()}
    return Usage(used, 1, MIDNIGHT, offered=dict.fromkeys(held, gpus * WEEK))


def decide(budgets, here, refunds=(), credits=(), **others):
    """In a pool of 64 GPUs, all of which each team wants."""
    lab = Lab(Tree("lab", (OWNED, RENTED, PRIVATE), budgets, credits=credits), hosts(*[8] * 8))
    for team in lab.tree.teams * 8:
        lab.submit(team, 8)
    usage = credited(replace(here, fleet=Fleet("east", others, selector='cluster="east"')), lab.tree, MIDNIGHT, refunds)
    snapshot = replace(lab.snapshot(), usage=usage)
    plan = policy.plan(snapshot)
    return plan["training"], summarize(snapshot, plan)


EQUAL = (Budget("a", 1, former_names=("old",)), Budget("b", 1))


def test_the_team_with_a_quarter_that_uses_one_of_two_clusters_settles_at_half_of_it():
    budgets = (Budget("a", 25), Budget("b", 75))

    plan, summary = decide(budgets, week(training={"a": 32, "b": 32}), west=week(training={"b": 64}))

    assert plan.targets == pytest.approx({"": 64, "a": 32, "b": 32}, abs=0.01)
    assert [(each.use, each.share) for each in summary.fleet.budgets] == [(0.25, 0.25), (0.75, 0.75)]


def test_a_team_that_filled_another_cluster_ranks_lower_but_keeps_its_floor():
    plan, summary = decide(EQUAL, week(training={"a": 32, "b": 32}), west=week(training={"old": 64}))

    assert (plan.targets["a"], plan.targets["b"]) == pytest.approx((16, 48), abs=0.01)
    assert [(row.standing, row.used_gpu_seconds) for row in summary.pools[0].budgets] == [
        (1.5, 32 * WEEK),
        (0.5, 32 * WEEK),
    ]


def test_hours_weigh_their_price_and_a_pool_that_is_not_shared_counts_for_nothing():
    plan, summary = decide(EQUAL, week(training={"b": 30}, rented={"a": 10}, private={"a": 64}))

    assert [plan.standings[team].of_share for team in "ab"] == pytest.approx([1, 1])
    assert [(each.use, each.used_gpu_seconds) for each in summary.fleet.budgets] == [(0.5, 10 * WEEK), (0.5, 30 * WEEK)]


def test_using_just_ones_share_of_a_pool_with_other_shares_changes_nothing_here():
    budgets = (Budget("a", 1, pool_shares={"rented": 7}), Budget("b", 1))

    plan, _ = decide(budgets, week(training={"a": 32, "b": 32}), west=week(rented={"a": 56, "b": 8}))

    assert (plan.targets["a"], plan.targets["b"]) == pytest.approx((32, 32), abs=0.01)


@pytest.mark.parametrize(("here", "there"), [(10, 10), (20, 0), (0, 20), (1, 19)])
def test_a_credit_counts_once_for_the_fleet(here, there):
    credits = (Credit("a", 5 * WEEK / HOUR, MIDNIGHT, "An outage", "training"),)

    plan, summary = decide(EQUAL, week(training={"a": here}), credits=credits, west=week(training={"a": there}))

    assert plan.standings["a"].used == pytest.approx(15 * WEEK)
    assert summary.fleet.budgets[0].used_gpu_seconds == 15 * WEEK
    assert summary.fleet.clusters[0].pools[0].used_gpu_seconds.get("a", 0) == here * WEEK


def test_the_other_clusters_are_told_the_usage_less_refunds():
    refund = Refund("uid", 0, "Job a/train", "training", "a", "", MIDNIGHT - HOUR, MIDNIGHT, 8 * HOUR, "HostLost")

    _, summary = decide(EQUAL, week(training={"a": 1}), refunds=[refund])

    assert summary.fleet.clusters[0].pools[0].used_gpu_seconds == {"a": WEEK - 8 * HOUR}


def test_a_cluster_that_is_away_counts_whole_and_its_coverage_falls_also_after_a_restart():
    away = replace(week(training={"a": 64}), measured_at=MIDNIGHT - DAY, problem="it is away")
    before, summary = decide(EQUAL, week(training={"a": 20, "b": 44}), west=away)
    assert [(each.name, each.coverage) for each in summary.fleet.clusters] == [("east", 1), ("west", 0.857)]

    stored = Summary.model_validate(summary.model_dump(by_alias=True, mode="json", exclude_defaults=True)).usage()
    after, _ = decide(EQUAL, stored, **stored.fleet.clusters)

    assert (after.targets, after.standings["a"].used) == (before.targets, 84 * WEEK)
    assert (stored.fleet.clusters["west"].measured_at, stored.fleet.selector) == (MIDNIGHT - DAY, 'cluster="east"')


@pytest.mark.parametrize("size_now", [0, 8, 512])
def test_a_share_is_of_what_the_pool_had_at_each_moment(size_now):
    usage = Usage({"training": {"a": 40 * DAY}}, 1, MIDNIGHT, offered={"training": 64 * DAY})

    ledger = read_ledger(tree(a=1, b=1), usage, size_now)

    assert (ledger.unspent["a"], ledger.unspent["b"], ledger.rested) == (-8 * DAY, 32 * DAY, {"b"})
