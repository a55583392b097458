"""Missing is not zero."""

from dataclasses import replace

import pytest

from fairtime.model.usage import Usage
from tests.prometheus.support import DAY, HOUR, NOW, WEEK, gpu_hours

FULL_WEEK = Usage({"training": {"evals": 8.0 * WEEK}}, coverage=1, measured_at=NOW)


def test_one_day_of_history_covers_a_seventh_of_the_window(cluster):
    cluster.scrape({"evals": 8, "idle": 0}, -DAY)

    usage = cluster.read()

    assert usage.gpu_seconds == {"training": {"evals": 8 * DAY, "idle": 0}}
    assert (usage.coverage, usage.problem) == (pytest.approx(1 / 7), None)


def test_a_six_hour_hole_shows_in_the_coverage(cluster):
    cluster.scrape({"evals": 8}, -WEEK, -7 * HOUR)
    cluster.scrape({"evals": 8}, -HOUR)

    usage = cluster.read(remembered=replace(FULL_WEEK, measured_at=NOW - 7 * HOUR))

    assert gpu_hours(usage) == pytest.approx(8 * 162, rel=0.001)
    assert (usage.coverage, usage.problem) == (pytest.approx(162 / 168, rel=0.001), None)


def test_a_new_install_has_no_coverage_and_no_problem(cluster):
    assert cluster.read() == Usage()


def test_an_empty_answer_keeps_the_last_good_figures(cluster):
    usage = cluster.read(remembered=FULL_WEEK)

    assert replace(usage, problem=None) == FULL_WEEK
    assert "scrapes the controller" in usage.problem


def test_a_wiped_prometheus_is_bridged_until_it_has_a_window_again(cluster):
    cluster.scrape({"robotics": 4}, 0, 8 * DAY)
    meter = cluster.meter()
    meter.remember(FULL_WEEK)

    for day in range(1, 8):
        cluster.now = NOW + day * DAY
        meter.refresh()
        used = meter.usage.gpu_seconds["training"]
        assert used.get("evals", 0) == pytest.approx(8 * (7 - day) * DAY)
        assert used["robotics"] == pytest.approx(4 * day * DAY)
        assert meter.usage.coverage == pytest.approx(1)
        assert ("lost part of its history" in (meter.usage.problem or "")) == (day < 7)


def test_a_new_window_is_estimated_at_once_and_then_measured(cluster):
    cluster.scrape({"evals": lambda at: 14 * (at > -DAY)}, -WEEK + 7)
    meter = cluster.meter()
    meter.refresh()

    meter.follow(DAY, {"training": 64})
    assert gpu_hours(meter.usage) == pytest.approx(14 * 24 / 7)

    meter.refresh()
    assert gpu_hours(meter.usage) == pytest.approx(14 * 24, rel=0.001)
