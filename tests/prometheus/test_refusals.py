"""Answers that must not be believed."""

import math
from dataclasses import replace

import pytest

from e2e.stack import free_port
from fairtime.model.usage import Usage
from tests.prometheus.support import HOUR, NOW, Cluster, gpu_hours, run_prometheus

LAST_GOOD = Usage({"training": {"evals": 100.0}}, coverage=0.005, measured_at=NOW - 300)


def refusal(cluster, **settings) -> str:
    """The problem, having checked that it keeps the last good figures and does not change on the next poll."""
    meter = cluster.meter(**settings)
    meter.remember(LAST_GOOD)
    meter.refresh()
    first = meter.usage
    cluster.now += 300
    meter.refresh()

    assert meter.usage is first
    assert replace(first, problem=None) == LAST_GOOD
    assert "Fix: " in first.problem
    return first.problem


@pytest.mark.parametrize(
    ("held", "words"),
    [
        ({"evals": lambda at: math.nan if at == -600 else 8}, "evals in pool training is not a finite number"),
        ({"evals": math.inf}, "evals in pool training is not a finite number"),
        ({"evals": -1}, "evals in pool training is negative"),
        ({"evals": 128, "robotics": 1}, "budget evals is more than pool training could have given"),
        ({"evals": 48, "robotics": 48}, "all budgets together is more than pool training could have given"),
    ],
)
def test_impossible_series(cluster, held, words):
    cluster.scrape(held, -HOUR, HOUR)

    assert words in refusal(cluster)


def test_a_job_on_a_pools_only_host_is_charged_although_that_was_never_in_service(cluster):
    cluster.scrape({"evals": 8}, -HOUR, gpus=0, pool="sick")

    usage = cluster.read()

    assert usage.problem is None
    assert usage.gpu_seconds["sick"]["evals"] == pytest.approx(8 * HOUR, abs=8 * 300)


def test_a_pool_that_has_shrunk_or_gone_keeps_its_usage(cluster):
    size = lambda at: 512 if at <= -HOUR else 64  # noqa: E731
    cluster.scrape({"evals": size}, -2 * HOUR, gpus=size)
    cluster.scrape({"evals": 8}, -2 * HOUR, -HOUR, pool="retired")

    usage = cluster.read()

    assert gpu_hours(usage) == pytest.approx(512 + 64, rel=0.02)
    assert usage.gpu_seconds["retired"]["evals"] == pytest.approx(8 * HOUR, abs=8 * 300)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("sum_over_time(fairtime_gpus_held{$selector}[$window])", "several usage series for budget evals"),
        ("sum by (pool) (fairtime_gpus_held{$selector})", "no budget label"),
        ("sum by (budget) (fairtime_gpus_held{$selector})", "no pool label"),
        ("misspelt_metric", "returned nothing"),
        ("fairtime_gpus_held{$selector}[$step]", "instant vector"),
        ("1", "instant vector"),
        ("sum(", "parse error"),
        ("fairtime_gpus_held{$selector} * on (pool) fairtime_pool_gpus{$selector}", "HTTP 422"),
    ],
)
def test_bad_overriding_queries(cluster, query, words):
    for replica in "ab":
        cluster.scrape({"evals": 8}, -HOUR, HOUR, instance=replica)

    assert words in refusal(cluster, query=query)


def test_a_label_that_the_scrape_renamed(cluster):
    cluster.scrape({"evals": 8}, -HOUR, HOUR, pool="system-nodes", exported_pool="training")

    assert "honor_labels" in refusal(cluster)


def test_a_url_that_is_not_the_api(cluster):
    assert "not from the Prometheus API" in refusal(cluster, url=f"{cluster.url}/api/v1")


def test_a_server_that_is_down(cluster):
    assert "cannot reach Prometheus" in refusal(cluster, url=f"http://127.0.0.1:{free_port()}")


def test_a_partial_answer(prometheus_binary, tmp_path):
    dead_store = {"url": f"http://127.0.0.1:{free_port()}/read", "read_recent": True}
    with run_prometheus(prometheus_binary, tmp_path, {"remote_read": [dead_store]}) as url:
        cluster = Cluster(url, "a")
        cluster.scrape({"evals": 8}, -HOUR, HOUR)

        assert "partial" in refusal(cluster)
