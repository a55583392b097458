"""Reading firing alerts."""

import socket
import time

from fairtime.model.health import Alerts, HealthRules
from fairtime.usage import PrometheusSettings
from fairtime.usage.alerts import AlertPoller
from tests.prometheus.remote_write import encode_samples


def poll(url, *names, **settings):
    poller = AlertPoller(PrometheusSettings(url, **settings), on_change=lambda: None)
    poller.follow(HealthRules(alerts=names))
    poller.refresh()
    return poller.alerts


def raise_alert(cluster, name, state="firing"):
    labels = {"__name__": "ALERTS", "alertname": name, "alertstate": state, "node": "gpu-1"}
    cluster.write([(labels, encode_samples([(time.time() - 5, 1)]))])


def test_only_the_named_firing_alerts_of_this_cluster_are_read(cluster):
    raise_alert(cluster, "Sick")
    raise_alert(cluster, "Unnamed")
    raise_alert(cluster, "Early", "pending")

    (alert,) = poll(cluster.url, "Sick", "Early", selector=f'cluster="{cluster.name}"').firing

    assert (alert.name, alert.labels["node"]) == ("Sick", "gpu-1")
    assert poll(cluster.url, "Sick", selector='cluster="another"') == Alerts(firing=())


def test_a_name_is_text_and_not_promql(cluster):
    odd = 'a"} or ALERTS{x!="\\'
    raise_alert(cluster, odd)
    raise_alert(cluster, "Plain")

    assert [alert.name for alert in poll(cluster.url, odd, ".*").firing] == [odd]


def test_a_silent_prometheus_is_not_an_all_clear_and_is_not_asked_about_no_alerts():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        alerts, none = poll(url, "Sick", timeout=0.2), poll(url, timeout=0.2)

    assert alerts.firing is None
    assert "did not answer" in alerts.problem
    assert none == Alerts(firing=())
