"""Alerts find their Nodes under any spelling, and never the wrong Node."""

import pytest

from fairtime.health.signals import match_alerts
from fairtime.kueue.names import HOSTNAME
from fairtime.kueue.observe.nodes import read_node
from fairtime.model.health import Alert


def node(name, *addresses, host=None):
    status = {"addresses": [{"address": address} for address in addresses]}
    return read_node({"metadata": {"name": name, "labels": {HOSTNAME: host or name}}, "status": status})


NODES = [
    node("gpu-1", "10.0.0.1", "fd00::1"),
    node("gpu-2.lab.example", "10.0.0.2"),
    node("i-0abc", host="ip-10-0-0-3"),
    node("twin.east"),
    node("twin.west"),
]


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        ({"Hostname": "gpu-1"}, "gpu-1"),
        ({"hostname": "GPU-1.lab.example"}, "gpu-1"),
        ({"Hostname": "gpu-2"}, "gpu-2.lab.example"),
        ({"Hostname": "ip-10-0-0-3"}, "i-0abc"),
        ({"instance": "10.0.0.1:9400"}, "gpu-1"),
        ({"instance": "[fd00::1]:9400"}, "gpu-1"),
        ({"Hostname": "dcgm-exporter-x7k2p", "node": "gpu-1"}, "gpu-1"),
        ({"Hostname": "dcgm-exporter-x7k2p", "instance": "10.0.0.1:9400"}, "gpu-1"),
        ({"exported_node": "gpu-1", "node": "i-0abc"}, "gpu-1"),
    ],
)
def test_an_alert_finds_its_node(labels, name):
    alerted = match_alerts([Alert("Sick", labels)], NODES)

    assert (alerted.symptoms, alerted.strays) == ({name: {"Sick"}}, ())


@pytest.mark.parametrize(
    ("labels", "host"),
    [
        ({}, ""),
        ({"Hostname": "twin"}, "twin"),
        ({"Hostname": "gpu-2.other.example"}, "gpu-2.other.example"),
        ({"instance": "10.0.0.9:9400"}, "10.0.0.9:9400"),
        ({"node": "deleted", "instance": "10.0.0.1:8080"}, "deleted"),
    ],
)
def test_an_alert_for_no_one_node_is_reported(labels, host):
    alerted = match_alerts([Alert("Sick", labels)], NODES)

    assert (alerted.symptoms, alerted.strays) == ({}, (("Sick", host),))


def test_a_fault_is_the_same_whichever_pod_holds_the_gpu():
    alerts = [Alert("Sick", {"node": "gpu-1", "gpu": "3", "xid": "79", "pod": pod}) for pod in "ab"]

    assert match_alerts(alerts, NODES).symptoms == {"gpu-1": {"Sick (gpu 3, xid 79)"}}
