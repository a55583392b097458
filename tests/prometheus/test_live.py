"""The whole path in real time: two exporters, real scrapes, and the meter's own thread."""

import threading

import pytest
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from e2e.stack import free_port
from e2e.stack.waiting import eventually
from fairtime.runtime.replica import Reply, serve
from fairtime.usage import HELD_METRIC, POOL_METRIC, PrometheusSettings, UsageMeter
from tests.prometheus.support import run_prometheus


@pytest.fixture
def replicas():
    registry = CollectorRegistry()
    Gauge(HELD_METRIC, "", ["pool", "budget"], registry=registry).labels("training", "evals").set(8)
    Gauge(POOL_METRIC, "", ["pool"], registry=registry).labels("training").set(8)
    # Served as the controller does, with no negotiation. Prometheus 3 fails a scrape of an unknown content type.
    routes = {"/metrics": lambda _: Reply(generate_latest(registry), CONTENT_TYPE_LATEST)}
    servers = [serve(("127.0.0.1", 0), routes, "--listen") for _ in range(2)]
    yield [f"127.0.0.1:{server.server_port}" for server in servers]
    for server in servers:
        server.shutdown()
        server.server_close()


def test_the_meter_outlasts_its_prometheus_and_a_failing_listener(prometheus_binary, tmp_path, replicas):
    port, notified = free_port(), threading.Event()

    def on_change():
        notified.set()
        raise RuntimeError("the listener has a bug")

    job = {"job_name": "fairtime", "scrape_interval": "1s", "static_configs": [{"targets": replicas}]}
    meter = UsageMeter(PrometheusSettings(f"http://127.0.0.1:{port}"), on_change)
    meter.start()
    try:
        meter.follow(30, {"training": 8})
        eventually(notified.is_set, "the first poll")
        assert "cannot reach" in meter.usage.problem

        with run_prometheus(prometheus_binary, tmp_path, {"scrape_configs": [job]}, port):
            eventually(lambda: meter.usage.coverage >= 0.1, "scrapes to be read back", timeout=120)
        eventually(lambda: "cannot reach" in (meter.usage.problem or ""), "a poll to fail")
    finally:
        meter.stop()

    usage = meter.usage
    assert usage.coverage >= 0.1
    # A scrape may land between the queries of one reading, which adds a step to the usage only.
    assert usage.gpu_seconds["training"]["evals"] == pytest.approx(8 * 30 * usage.coverage, abs=8.01)
