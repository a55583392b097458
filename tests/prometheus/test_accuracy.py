"""The default query, against histories whose true usage is known."""

import random
from bisect import bisect_right

import pytest

from fairtime.usage import HELD_METRIC
from tests.prometheus.remote_write import encode_samples
from tests.prometheus.support import DAY, HOUR, NOW, WEEK, gpu_hours


@pytest.mark.parametrize("twin", [{"instance": "b"}, {"prometheus_replica": "b"}], ids=["replicas", "servers"])
def test_two_reports_of_8_gpus_for_an_hour_are_8_gpu_hours(cluster, twin):
    held = {"evals": lambda at: 8 * (-2 * HOUR < at <= -HOUR)}
    cluster.scrape(held, -3 * HOUR + 7, every=30)
    cluster.scrape(held, -3 * HOUR + 19, every=30, **twin)

    assert gpu_hours(cluster.read()) == pytest.approx(8, rel=0.01)


def test_jobs_that_fall_between_steps_are_charged(cluster):
    cluster.scrape({"evals": lambda at: 8 * (100 < at % 300 <= 160)}, -10 * HOUR + 7, every=30)

    assert gpu_hours(cluster.read()) == pytest.approx(8 * 10 / 5, rel=0.02)


def test_a_failover_is_charged_once(cluster):
    cluster.scrape({"evals": 8}, -DAY, -12 * HOUR + 130, instance="a")
    cluster.scrape({"evals": 8}, -12 * HOUR + 40, instance="b")

    assert gpu_hours(cluster.read()) == pytest.approx(8 * 24, rel=0.001)


@pytest.mark.parametrize(
    ("window", "every", "typical_job"),
    [(WEEK, 30, HOUR), (WEEK, 30, 300), (6 * HOUR, 30, 600), (120, 1, 10), (30, 1, 5)],
    ids=["week", "week of short jobs", "step below the scrape interval", "two minutes", "30 seconds"],
)
def test_random_load_seen_by_two_replicas(cluster, window, every, typical_job):
    rng = random.Random(1)
    changes, at = [], -window - 600.0
    while at < 0:
        changes.append((at, rng.choice([8, 16, 24, 32])))
        at += rng.uniform(0.5, 1.5) * typical_job
    ends = [start for start, _ in changes[1:]] + [0]
    truth = sum(gpus * max(0, end - max(start, -window)) for (start, gpus), end in zip(changes, ends, strict=True))
    held = {"evals": lambda at: changes[bisect_right(changes, (at, 0)) - 1][1]}
    cluster.scrape(held, changes[0][0] + 0.2 * every, every=every, instance="a")
    cluster.scrape(held, changes[0][0] + 0.7 * every, every=every, instance="b")

    usage = cluster.read(window)

    assert gpu_hours(usage) * HOUR == pytest.approx(truth, rel=0.02)
    assert (usage.coverage, usage.problem) == (1, None)


def test_samples_that_fall_exactly_on_the_steps_fill_the_window_once(cluster):
    cluster.scrape({"evals": 64}, -600, every=1)

    usage = cluster.read(30)

    assert (usage.gpu_seconds, usage.coverage, usage.problem) == ({"training": {"evals": 64 * 30}}, 1, None)


def test_a_thousand_teams_over_a_week_fit_the_default_limits(cluster):
    # What a query holds in memory grows with series times steps, not with scrapes, so one scrape a step will do.
    samples = encode_samples((NOW - WEEK + at, 1) for at in range(150, WEEK, 300))
    cluster.scrape({}, -WEEK, gpus=1024)
    for replica in "ab":
        for first in range(0, 1000, 100):
            labels = {"__name__": HELD_METRIC, "pool": "training", "instance": replica}
            cluster.write((labels | {"budget": f"team-{n}"}, samples) for n in range(first, first + 100))

    usage = cluster.read(timeout=120)

    assert usage.gpu_seconds == {"training": {f"team-{n}": WEEK for n in range(1000)}}


def test_an_overriding_query_gets_its_placeholders(cluster):
    cluster.scrape({"evals": 8}, -HOUR)
    query = "sum_over_time(avg by (pool, budget) (fairtime_gpus_held{$selector})[$window:$step]) * $step_seconds / 2"

    assert gpu_hours(cluster.read(query=query)) == pytest.approx(4)
