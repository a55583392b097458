"""A meter that has read before gives what one query over the whole window gives, and asks for far less."""

import math
import random
import re

import pytest

from fairtime.usage import HELD_METRIC, USER_METRIC, PrometheusSettings, blocks
from fairtime.usage.prometheus import ask
from fairtime.usage.reading import Grid, fetch, judge, read_users
from tests.prometheus.remote_write import encode_samples
from tests.prometheus.support import DAY, HOUR, NOW, WEEK, gpu_hours


def load(seed, period):
    return lambda at: random.Random(f"{seed} {at // period}").choice([0, 0, 4, 8])


def assert_as_a_full_read(cluster, meter, window):
    meter.refresh()
    settings, grid = PrometheusSettings(cluster.url, selector=f'cluster="{cluster.name}"'), Grid(window)
    answers = fetch(settings, grid, cluster.now)
    whole, users = judge(answers, grid, {}, cluster.now), read_users(settings, answers, grid, {}, cluster.now)
    usage = meter.usage
    assert (usage.problem, usage.users_problem, usage.coverage) == (None, None, whole.coverage)
    assert usage.gpu_seconds["training"] == pytest.approx(whole.gpu_seconds["training"], abs=0.01)
    assert usage.by_user["training"]["evals"] == pytest.approx(users["training"]["evals"], abs=0.01)


@pytest.mark.parametrize(("window", "every"), [(WEEK, 120), (600, 5)], ids=["week", "ten minutes"])
def test_as_the_window_slides_and_samples_come_late_or_go(cluster, window, every):
    step, rng = Grid(window).step, random.Random(1)
    users = {name: load(name, window / 100) for name in ("ann", "bob")}
    held = {"evals": lambda at: sum(each(at) for each in users.values()), "robotics": load(0, window / 300)}

    def scrape(start, end, replica, offset=0.3):
        cluster.scrape(held, start * window + offset, end * window, every, users=users, instance=replica)

    scrape(-1.1, -0.6, "a")
    scrape(-0.4, 2, "a")
    meter = cluster.meter(window)
    changes = {
        3: lambda: scrape(-0.7, -0.55, "b"),
        5: lambda: scrape(-0.3, 0.1, "c", offset=2.3),
        7: lambda: cluster.delete("b"),  # A larger loss would be bridged with remembered figures.
    }
    for reading in range(14):
        changes.get(reading, lambda: None)()
        assert_as_a_full_read(cluster, meter, window)
        cluster.now += step * (rng.choice([0.4, 1, 1, 7, 13]) if reading < 12 else 1.1 * window / step)


def test_a_team_whose_samples_come_after_the_pools_is_not_missed(cluster):
    cluster.scrape({"evals": 8}, -DAY, -5 * HOUR)
    meter = cluster.meter()
    meter.refresh()
    cluster.scrape({}, -5 * HOUR + 60, instance="b")
    meter.refresh()

    samples = encode_samples((NOW + at, 8) for at in range(-5 * HOUR + 120, 0, 60))
    cluster.write([({"__name__": HELD_METRIC, "pool": "training", "budget": "evals", "instance": "b"}, samples)])
    meter.refresh()

    assert gpu_hours(meter.usage) == pytest.approx(8 * 24)


def test_a_change_that_no_scrape_tells_of_is_seen_within_a_reading_for_each_block(cluster):
    cluster.scrape({"evals": 8}, -6 * HOUR + 7, users={"ann": 8})
    cluster.scrape({"evals": 40}, -4 * HOUR + 7, -2 * HOUR, instance="wrong")
    meter = cluster.meter()
    meter.refresh()

    cluster.delete("wrong", HELD_METRIC)
    for _ in range(5):
        meter.refresh()

    assert_as_a_full_read(cluster, meter, WEEK)
    assert gpu_hours(meter.usage) == 8 * 6


def test_a_refusal_ends_as_soon_as_the_bad_series_are_deleted(cluster):
    cluster.scrape({"evals": 8}, -12 * HOUR + 7, users={"ann": 8})
    cluster.scrape({"evals": math.inf}, -4 * HOUR + 7, -2 * HOUR, users={"ann": math.inf}, instance="wrong")
    meter, problems = cluster.meter(), []
    for metric in (HELD_METRIC, USER_METRIC):
        meter.refresh()
        problems.append((bool(meter.usage.problem), bool(meter.usage.users_problem)))
        cluster.delete("wrong", metric)

    assert problems == [(True, False), (False, True)]
    assert_as_a_full_read(cluster, meter, WEEK)


def test_a_later_reading_asks_about_the_teams_over_two_hours_of_the_week(cluster, monkeypatch):
    cluster.scrape({"evals": 8}, -WEEK + 7, HOUR, every=300)
    meter, spans = cluster.meter(), []
    meter.refresh()
    monkeypatch.setattr(blocks, "ask", lambda *args: spans.append(args[1]) or ask(*args))

    cluster.now += 300
    meter.refresh()

    assert sum(int(re.search(r"(\d+)s:300s", query)[1]) for query in spans if HELD_METRIC in query) == 2 * HOUR
    assert gpu_hours(meter.usage) == 8 * 168
