"""The checks on Prometheus and dcgm-exporter."""

import pytest

from fairtime.commands.doctor.facts import UnknownError
from fairtime.commands.doctor.gather import parse_retention
from fairtime.model.errors import Problem
from fairtime.model.usage import Usage
from tests.unit.commands.doctor.support import DAY, SOUND, assert_found, dcgm, followed, found, node, tree

UNSAID = UnknownError("it does not say", "look")
EXPORTER = {"namespace": "gpu-operator", "pod": "dcgm-x7k2p"}


@pytest.mark.parametrize(
    ("check", "changes", "expected"),
    [
        ("usage", {"leaders": None}, "error: scrapes no replica"),
        ("usage", {"leaders": 2}, "error: several clusters"),
        ("usage", {"usage": Problem("a label was renamed", "honour it")}, "error: renamed. Fix: honour it"),
        ("usage", {"usage": Usage(coverage=162 / 168)}, "warning: covers 96% of the last 7d, and should 100%"),
        ("usage", {"usage": None}, "warning: covers 0%"),
        ("usage", {"usage": Usage(coverage=1 / 7), "followed": followed("2025-12-31T00:00:00Z")}, None),
        ("retention", {"retention": 2 * DAY}, "error: keeps 2d, and the usage window is 7d"),
        ("retention", {"retention": UNSAID, "usage": Usage(coverage=0.5)}, "unchecked: does not say"),
        ("retention", {"retention": UNSAID}, None),
        ("alert-rules", {"alert_rules": SOUND.alert_rules - {"FairtimeControllerDown"}}, "warning: fairtime.rules"),
        ("alert-rules", {"alert_rules": SOUND.alert_rules - {"GpuXidFatal"}}, "warning: no rule GpuXidFatal,"),
        ("dcgm-hosts", {"gpu_series": dcgm(hostname="gpu-1.example.com")}, None),
        ("dcgm-hosts", {"gpu_series": dcgm(Hostname="dcgm-x7k2p", node="gpu-1")}, None),
        ("dcgm-hosts", {"gpu_series": SOUND.gpu_series + dcgm(Hostname="dcgm-x7k2p")}, "warning: nothing: dcgm-x7k2p"),
        ("dcgm-hosts", {"nodes": [node(), node("gpu-2")]}, "warning: names gpu-2,"),
        ("dcgm-hosts", {"gpu_series": []}, "warning: names gpu-1,"),
        ("dcgm-hosts", {"gpu_series": SOUND.gpu_series[1:]}, "warning: no DCGM_FI_DEV_XID_ERRORS"),
        ("dcgm-pods", {"gpu_series": dcgm(**EXPORTER, exported_namespace="evals", exported_pod="nightly")}, None),
        ("dcgm-pods", {"gpu_series": dcgm(**EXPORTER)}, "warning: neither `pod` nor `exported_pod`"),
        ("dcgm-pods", {"gpu_series": SOUND.gpu_series[:1]}, "warning: no DCGM_FI_DEV_GPU_UTIL"),
        ("dcgm-pods", {"pods": []}, "unchecked: no pod holds a GPU"),
    ],
)
def test_a_check(check, changes, expected):
    assert_found(check, changes, expected)


@pytest.mark.parametrize("check", ["dcgm-hosts", "dcgm-pods"])
def test_other_vendors_need_no_dcgm_exporter(check):
    assert found(check, gpu_series=[], tree=tree(costs={"amd.com/gpu": 1})) == ""


@pytest.mark.parametrize(
    ("text", "days"), [("15d", 15), ("1y or 10GiB", 365), ("2w", 14), ("1d12h", 1.5), ("10GiB", None), ("", None)]
)
def test_retention_as_prometheus_writes_it(text, days):
    assert parse_retention(text) == (days and days * DAY)
