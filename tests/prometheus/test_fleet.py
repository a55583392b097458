"""The other clusters' figures, from a store that holds them all."""

import math

import pytest

from e2e.stack import free_port
from fairtime.model.usage import Fleet, Usage
from fairtime.usage.fleet import (
    COVERAGE_METRIC,
    CURRENT_METRIC,
    MEASURED_METRIC,
    SHARED_OFFERED_METRIC,
    SHARED_USED_METRIC,
)
from tests.prometheus.remote_write import STALE, encode_samples
from tests.prometheus.support import DAY, HOUR, NOW, WEEK, Cluster, gpu_hours

ODD_NAME = 'we"st\\é.*'


def report(home, name, used, start=-HOUR, end=0, coverage=1, current=1, measured=None, **labels):
    """What one replica of another cluster exports. The label `lab` keeps each test's fleet apart."""
    figures = [
        ({"__name__": SHARED_USED_METRIC, "pool": "training", "budget": "evals"}, used),
        ({"__name__": SHARED_OFFERED_METRIC, "pool": "training"}, 9000),
        ({"__name__": COVERAGE_METRIC}, coverage),
        ({"__name__": CURRENT_METRIC}, current),
        *([({"__name__": MEASURED_METRIC}, NOW + measured)] if measured else []),
    ]
    times = range(NOW + start + 7, NOW + end, 60)
    Cluster(home.url, name).write(
        (
            series | labels | {"lab": home.name},
            encode_samples([*((at, value) for at in times), (times[-1] + 60, STALE)]),
        )
        for series, value in figures
    )


def selector_of(cluster):
    return f'lab="{cluster.name}", cluster="{cluster.name}"'


def meter_of(cluster, more="", **settings):
    cluster.scrape({"evals": 8}, -HOUR, 2 * WEEK, every=300, lab=cluster.name)
    return cluster.meter(selector=selector_of(cluster) + more, fleet_label="cluster", **settings)


def others(meter):
    meter.refresh()
    return meter.usage.fleet.clusters


def test_each_other_cluster_counts_once_whatever_its_replicas(cluster):
    for replica in ("a", "b"):
        for server in ("0", "1"):
            report(cluster, ODD_NAME, 500, instance=replica, prometheus_replica=server)
    report(cluster, ODD_NAME, 0, coverage=0, current=0, instance="just-started")
    report(cluster, cluster.name, 111)
    report(cluster, "retired", 222)
    meter = meter_of(cluster, more=',cluster!="retired"')

    assert others(meter) == {ODD_NAME: Usage({"training": {"evals": 500}}, 1, NOW, offered={"training": 9000})}
    assert (meter.usage.fleet.name, gpu_hours(meter.usage)) == (cluster.name, 8)


def test_the_last_figures_of_a_cluster_that_is_away_stand_for_one_window(cluster):
    report(cluster, "west", 500, -3 * DAY, -2 * DAY, instance="dropped")
    meter = meter_of(cluster)

    west = others(meter)["west"]
    assert (west.gpu_seconds, meter.usage.problem) == ({"training": {"evals": 500}}, None)
    assert west.measured_at == pytest.approx(NOW - 2 * DAY, abs=300)
    assert "stopped reporting" in west.problem

    Cluster(cluster.url, "west").delete("dropped")
    assert others(meter) == {"west": west}

    cluster.now += 5 * DAY + HOUR
    assert others(meter) == {}


@pytest.mark.parametrize(
    ("later", "words"),
    [
        ({"used": 0, "coverage": 0, "current": 0}, "its own usage is missing"),
        ({"used": math.nan}, "not a finite number"),
        ({"used": -1}, "negative"),
    ],
)
def test_a_cluster_that_reports_nothing_useful_keeps_its_figures_and_spares_the_others(cluster, later, words):
    report(cluster, "west", 500)
    report(cluster, "west", start=60, end=HOUR, **later)
    report(cluster, "north", 70, end=HOUR)
    meter = meter_of(cluster)
    meter.refresh()
    cluster.now += 600

    north, west = others(meter).values()

    assert (west.gpu_seconds["training"], west.measured_at) == ({"evals": 500}, NOW)
    assert words in west.problem
    assert (north.measured_at, north.problem) == (cluster.now, None)


def test_a_controller_that_starts_with_the_store_away_remembers_the_fleet(cluster):
    west = Usage({"training": {"evals": 500}}, 1, NOW - HOUR, offered={"training": 9000})
    meter = meter_of(cluster, url=f"http://127.0.0.1:{free_port()}")
    meter.remember(Usage(fleet=Fleet(clusters={"west": west}, selector=selector_of(cluster))))

    kept = others(meter)["west"]

    assert (kept.gpu_seconds, kept.offered, kept.measured_at) == (west.gpu_seconds, west.offered, west.measured_at)
    assert "cannot reach" in kept.problem
    assert "cannot reach" in meter.usage.fleet.problem


@pytest.mark.parametrize("more", [',cluster!="old"', ',cluster!~"o.*"', ',tier="new"'])
def test_a_cluster_that_the_selector_now_leaves_out_is_not_remembered(cluster, more):
    report(cluster, "old", 500, end=-600)
    report(cluster, "west", 70, tier="new")
    before = meter_of(cluster)
    assert list(others(before)) == ["old", "west"]

    after = cluster.meter(selector=selector_of(cluster) + more, fleet_label="cluster")
    after.remember(before.usage)

    assert list(others(after)) == ["west"]


def test_figures_are_as_old_as_the_reading_behind_them_however_lately_they_were_scraped(cluster):
    report(cluster, "west", 500, end=3 * DAY, current=0, measured=-5 * DAY)
    meter = meter_of(cluster)

    west = others(meter)["west"]
    assert (west.measured_at, west.gpu_seconds["training"]) == (NOW - 5 * DAY, {"evals": 500})
    assert "its own usage" in west.problem

    cluster.now += 2 * DAY
    assert (others(meter)["west"].gpu_seconds, others(meter)["west"].coverage) == ({}, 0)


def test_without_the_label_no_other_cluster_counts(cluster):
    report(cluster, "west", 500)

    usage = cluster.read(remembered=Usage(fleet=Fleet(clusters={"west": Usage(coverage=1, measured_at=NOW)})))

    assert usage.fleet == Fleet()
