"""What Prometheus lacks comes from the daily totals, and each pool is measured by the size that it had."""

import pytest

from fairtime.model.summary import BudgetSummary, PoolSummary, Summary
from fairtime.model.totals import DayUse
from fairtime.runtime.accounting import Books
from tests.prometheus.support import DAY, HOUR, NOW, WEEK, gpu_hours

MIDNIGHT = -(NOW % DAY)


def books(*stretches):
    """The totals that a leader would have kept. Each is a start, an end, the pool's size, and what teams held."""
    kept = Books()
    for since, until, gpus, held in stretches:
        teams = [BudgetSummary(name=team, parent="research", held=each) for team, each in held.items()]
        budgets = [BudgetSummary(name="research", held=sum(held.values())), *teams]
        pools = [PoolSummary(name="training", gpus=gpus, budgets=budgets)]
        kept.accrue(Summary(usage_window_seconds=WEEK, pools=pools), NOW + since, NOW + until)
    return lambda: {day: DayUse.of(totals) for day, totals in kept.days.items()}


def test_one_day_of_retention_gives_the_whole_week(cluster):
    cluster.scrape({"evals": 100}, -DAY + 7, gpus=128)
    totals = books((-9 * DAY, -5 * DAY, 128, {"robotics": 50}), (-5 * DAY, -200, 128, {"evals": 100}))
    assert gpu_hours(cluster.read()) == pytest.approx(2_400)

    usage = cluster.read(totals=totals)

    assert usage.gpu_seconds["training"].keys() == {"evals", "robotics"}
    assert gpu_hours(usage) == pytest.approx(12_000, rel=0.001)
    assert gpu_hours(usage, "robotics") == pytest.approx(50 * 48, rel=0.001)
    assert usage.offered == {"training": pytest.approx(128 * WEEK, rel=0.001)}
    assert (usage.coverage, usage.filled, usage.problem) == (pytest.approx(1), pytest.approx(6 / 7), None)


@pytest.mark.parametrize(("window", "gap", "every"), [(WEEK, 2 * HOUR, 60), (180, 40, 1)], ids=["week", "minutes"])
def test_a_hole_in_the_middle_of_a_day_is_filled_until_it_leaves_the_window(cluster, window, gap, every):
    begin, start, end = -2 * window, -2 * gap, -gap
    cluster.scrape({"evals": 8}, begin, start - every / 2, every)
    cluster.scrape({"evals": 8}, end - every / 2, 2 * window, every, instance="b")
    usual = {"evals": 8}
    totals = books((begin, start, 64, usual), (start, end, 64, {"robotics": 32}), (end, -gap / 4, 64, usual))
    meter = cluster.meter(window, totals=totals)

    for later, inside in ((0, gap), (window - 1.5 * gap, gap / 2), (window, 0)):
        cluster.now = NOW + later
        meter.refresh()
        used = meter.usage.gpu_seconds["training"]
        assert used.get("robotics", 0) == pytest.approx(32 * inside, rel=0.05)
        assert used["evals"] == pytest.approx(8 * (window - inside), rel=0.02)
        assert (meter.usage.coverage, meter.usage.problem) == (pytest.approx(1, abs=0.01), None)


def test_time_that_neither_knows_stays_unknown(cluster):
    cluster.scrape({"evals": 8}, -2 * DAY + 7, -7 * HOUR)
    cluster.scrape({"evals": 8}, -HOUR + 7, instance="b")
    totals = books((-2 * DAY, -7 * HOUR, 64, {"evals": 8}), (-HOUR, 100, 64, {"evals": 8}))
    cluster.now += 100

    assert cluster.read(totals=totals) == cluster.read()


def test_totals_that_are_newer_than_the_last_step_add_nothing_to_a_young_install(cluster):
    cluster.scrape({"evals": 8}, -HOUR + 7, 290)
    cluster.now += 290

    usage = cluster.read(totals=books((-HOUR, 290, 64, {"evals": 8})))

    assert (gpu_hours(usage), usage.filled) == (8, 0)


def test_a_prometheus_with_nothing_is_made_up_for_and_still_reported(cluster):
    usage = cluster.read(totals=books((MIDNIGHT - DAY, 0, 64, {"evals": 8})))

    assert usage.gpu_seconds == {"training": {"evals": pytest.approx(8 * (DAY - MIDNIGHT))}}
    assert "scrapes the controller" in usage.problem


def test_a_wipe_is_filled_in_once_and_users_are_remembered(cluster):
    cluster.scrape({"evals": 8}, -WEEK + 7, every=300, users={"ann": 8})
    cluster.scrape({"evals": 8}, -293, HOUR, every=300, users={"ann": 8}, instance="new")
    meter = cluster.meter(totals=books((-8 * DAY, HOUR, 64, {"evals": 8})))
    meter.refresh()

    cluster.delete("a")
    cluster.now += HOUR
    meter.refresh()

    assert (gpu_hours(meter.usage), meter.usage.problem) == (pytest.approx(8 * 168), None)
    assert meter.usage.by_user["training"]["evals"]["ann"] == pytest.approx(8 * WEEK, rel=0.001)


def test_an_operators_own_query_is_not_filled_in(cluster):
    cluster.scrape({"evals": 8}, -HOUR)
    query = "sum_over_time(avg by (pool, budget) (fairtime_gpus_held{$selector})[$window:$step]) * $step_seconds"

    assert gpu_hours(cluster.read(query=query, totals=books((-WEEK, 0, 64, {"evals": 8})))) == pytest.approx(8)


def test_a_pool_offered_what_it_had_at_each_moment_and_being_empty_is_no_gap(cluster):
    for replica in "ab":
        cluster.scrape({"evals": 0}, -WEEK + 7, gpus=lambda at: 64 * (-2 * DAY < at <= -DAY), instance=replica)

    usage = cluster.read()

    assert (usage.offered, usage.coverage) == ({"training": 64 * DAY}, 1)
