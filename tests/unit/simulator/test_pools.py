"""Scenarios with several pools, each with its own shares and its own price."""

from dataclasses import fields, replace
from fractions import Fraction

import pytest

from fairtime.budget import load_tree
from fairtime.model.errors import InputError
from fairtime.model.health import HealthRules
from fairtime.model.pools import Autoscaling, Pool, Toleration, class_resource
from fairtime.model.tree import Budget, Credit, DatedReservation, Grant, Rules, Tree
from fairtime.simulator.cluster import Meter
from fairtime.simulator.engine import play
from fairtime.simulator.figures import assess, figures
from fairtime.simulator.files import load_scenario, write_scenario
from fairtime.simulator.scenario import HostGroup, Scenario, never_played
from tests.unit.budget.support import REPO
from tests.unit.simulator.stories import job, runs_of, story

THREE_POOLS = load_tree(REPO / "policies/three-pools.yaml")
QUARTERS = {"nvidia.com/gpu.shared": Fraction(1, 4)}


def contended(second):
    """Team a has three quarters of the first pool and one of the second. Both teams want all of both."""
    pools = (Pool("main"), second)
    tree = Tree("lab", pools, (Budget("a", 3, pool_shares={second.name: 1}), Budget("b", 1, pool_shares={"dev": 3})))
    jobs = [
        job(f"{pool.name}-{team}-{number}", team, hours=100, gpus=1, pool=pool.name)
        for pool in pools
        for team in "ab"
        for number in range(8)
    ]
    return Scenario("two", tree, [HostGroup(pool.name, 1, 8) for pool in pools], jobs, days=1)


@pytest.mark.parametrize("policy", ["fairtime", "kueue"])
def test_each_pool_is_divided_and_judged_by_its_own_shares(policy):
    scenario = contended(Pool("dev", costs=QUARTERS))

    assessment = assess(scenario, play(scenario, policy))

    held = {pool: line.held["a"].area(0, scenario.end) / scenario.end for pool, line in assessment.timelines.items()}
    assert held == pytest.approx({"main": 6, "dev": 2}, abs=0.1)
    assert all(own["worst_team_pct"] > 95 for own in assessment.figures["pools"].values())
    assert assessment.tally.accounts["a"].owed / scenario.end == pytest.approx(6 + 2 / 4)


def test_the_price_of_a_device_changes_no_decision_within_its_pool():
    whole, sliced = contended(Pool("dev")), contended(Pool("dev", costs=QUARTERS))

    assert figures(sliced, play(sliced))["pools"] == figures(whole, play(whole))["pools"]


def test_the_meter_reports_whole_cards():
    meter = Meter(THREE_POOLS, THREE_POOLS.pools[2])
    meter.hold("evals", 6, now=0)
    meter.resize(16, now=0)
    meter.resize(8, now=100)

    meter.read(300)

    assert meter.usage.gpu_seconds["dev"]["evals"] == 1.5 * 300
    assert meter.usage.offered == {"dev": 4 * 100 + 2 * 200}


@pytest.mark.parametrize(
    ("pool", "cause"),
    [(THREE_POOLS.pools[1], "has several migProfiles"), (Pool("cpu", costs={}), "has no GPUs")],
)
def test_a_pool_that_a_trace_cannot_describe_may_have_no_hosts(tmp_path, pool, cause):
    scenario = story(job("one", "a"))
    scenario = replace(scenario, tree=replace(scenario.tree, pools=(*scenario.tree.pools, pool)))
    assert runs_of(play(scenario), "one")

    hosted = replace(scenario, host_groups=[*scenario.host_groups, HostGroup(pool.name, 1, 7)])
    write_scenario(hosted, tmp_path)

    with pytest.raises(InputError, match=rf"scenario\.yaml:\d+: pool: '{pool.name}' {cause}.* Fix: give it no hosts"):
        load_scenario(tmp_path)
    with pytest.raises(InputError, match=cause):
        play(hosted)


def test_every_field_of_a_tree_is_written_and_read_back(tmp_path):
    sliced = replace(THREE_POOLS.pools[1], tolerations=(Toleration("y", "", "NoExecute"), Toleration("b", "no")))
    sliced = replace(sliced, topology=("example.com/block", "y"), max_window=250, price=0.3, shared=True)
    offer = {next(iter(sliced.costs)): 7, "cpu": 500, "memory": 10**9 + 1}
    sliced = replace(sliced, autoscaling=Autoscaling(0, offer, {"zone": "no"}))
    claimed = Pool("dra", {"gpu-class": "dra"}, {class_resource("gpu.example.com"): 1}, mapped_to="example.com/gpu")
    pools = (THREE_POOLS.pools[0], sliced, THREE_POOLS.pools[2], Pool("cpu", {"gpu-class": "cpu"}, {}), claimed)
    team = Budget("a", 0.5, "top", ("one",), ("old",), {"dev": 2.5}, 6, {"dev": 7}, ("default",), "dev", 2, {"dev": 1})
    team = replace(team, max_gpus_per_user=3, max_window=240.5, pool_monthly_gpu_hours={"dev": 0})
    rules, health = Rules(600, 300, 200, 7, 4, 90, 45), HealthRules(("no",), (("GpuHealthy", "False"),), 5, 50)
    grants = (Grant("a", "other", 0.25, 0, 3600, "no", "dev"), Grant("a", "other", 0, 3600, 7200, "on", "dev", 2))
    reservations = (
        DatedReservation("demo", 0, 3600, "a", 4, {"y": "n"}, ("gpu-1",), "dev", "a demo"),
        DatedReservation("repair", 3600, 7200, nodes=("gpu-2",)),
    )
    tree = Tree("lab", pools, (Budget("top", 1), team, Budget("other", 1)), rules, health, grants, reservations)
    tree = replace(tree, credits=(Credit("a", 1.5, 3600, "no", "dev"),))
    for full, plain in [([tree], Tree("", (), ())), (pools, Pool("")), ([team], Budget("", 0)), ([rules], Rules())]:
        for each in fields(plain):
            assert any(getattr(one, each.name) != getattr(plain, each.name) for one in full), each.name

    write_scenario(Scenario("lab", tree, [HostGroup("dev", 1, 8)], [job("one", "a", window=60)], 1), tmp_path)

    assert load_scenario(tmp_path).tree == tree


def test_a_price_that_no_tree_can_state_is_not_rounded(tmp_path):
    with pytest.raises(ValueError, match="neither from migProfiles nor from perCard"):
        write_scenario(contended(Pool("dev", costs={"example.com/gpu": Fraction(2, 3)})), tmp_path)


def test_a_job_that_names_no_pool_runs_in_its_teams_default_pool(tmp_path):
    budgets = (Budget("a", 1, default_pool="side"), Budget("b", 1))
    jobs = job("usual", "a"), job("told", "a", at=7200, pool="main"), job("first", "b")
    write_scenario(story(*jobs, budgets=budgets, pools=("main", "side")), tmp_path)

    runs = play(load_scenario(tmp_path)).runs

    assert {run.job: run.hosts for run in runs} == {"usual": (1,), "told": (0,), "first": (0,)}


def test_sharing_growth_and_monthly_limits_are_left_out_with_a_warning():
    pool = Pool("main", autoscaling=Autoscaling(4, {"nvidia.com/gpu": 8}), shared=True)
    tree = Tree("lab", (pool,), (Budget("a", 1, pool_monthly_gpu_hours={"main": 1}),))
    scenario = replace(story(job("first", "a"), job("second", "a")), tree=tree)

    schedule = play(scenario)

    assert [len(runs_of(schedule, name)) for name in ("first", "second")] == [1, 1]
    assert [problem.cause.split(":")[0] for problem in never_played(scenario.tree)] == [
        "pool 'main' is played as if it were not shared",
        "pool 'main' neither grows nor shrinks here",
        "the monthly limits in pool 'main' are not played",
    ]
