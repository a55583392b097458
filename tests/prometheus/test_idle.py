"""Which of dcgm-exporter's histories count as an idle GPU."""

import math

import pytest

from e2e.stack import free_port
from fairtime.usage import PrometheusSettings
from fairtime.usage.idle import IdleMeter
from tests.prometheus.remote_write import STALE, encode_samples
from tests.prometheus.support import NOW

UTILISATION, ENGINE = "DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
PERIOD = 1800
QUIET = dict.fromkeys(range(-3585, 0, 30), 0.0)
"""An hour of samples, by their times before now."""


def record(cluster, samples, metric=UTILISATION, **labels):
    labels = {"__name__": metric, "namespace": cluster.name, "pod": "job", "UUID": "GPU-0"} | labels
    cluster.write([(labels, encode_samples([(NOW + at, value) for at, value in sorted(samples.items())]))])


def reading(url):
    meter = IdleMeter(PrometheusSettings(url=url))
    meter.period = PERIOD
    meter.refresh(NOW)
    return meter


def idle(cluster):
    return reading(cluster.url).idle.get((cluster.name, "job"), 0)


def between(start, end):
    return {at: value for at, value in QUIET.items() if start <= at < end}


@pytest.mark.parametrize(
    ("samples", "count"),
    [
        pytest.param(QUIET, 1, id="quiet"),
        pytest.param(QUIET | {-615: 4}, 1, id="a murmur"),
        pytest.param(QUIET | {-1815: 100}, 1, id="busy before the period"),
        pytest.param(QUIET | {-615: 5}, 0, id="one busy sample"),
        pytest.param(between(-1770, 0), 0, id="a pod just younger than the period"),
        pytest.param(between(-3600, -1200) | between(-600, 0), 0, id="a hole"),
        pytest.param(between(-3600, -60) | {-45: STALE}, 0, id="the exporter has gone"),
        pytest.param(dict.fromkeys(QUIET, math.nan), 0, id="not a number"),
    ],
)
def test_only_a_gpu_that_was_seen_to_do_nothing_is_idle(cluster, samples, count):
    record(cluster, samples)

    assert idle(cluster) == count


def test_a_gpu_counts_once_whatever_reports_it_and_is_busy_if_either_metric_says_so(cluster):
    for replica in "ab":
        record(cluster, QUIET, replica=replica)
    record(cluster, QUIET, ENGINE)
    record(cluster, QUIET, UUID="GPU-1")
    record(cluster, QUIET | {-615: 0.5}, ENGINE, UUID="GPU-1")

    assert idle(cluster) == 1


def test_the_slices_of_one_card_count_apart(cluster):
    for instance, peak in enumerate([0, 0, 0.9]):
        record(cluster, QUIET | {-615: peak}, ENGINE, GPU_I_ID=str(instance))

    assert idle(cluster) == 2


def test_renamed_labels_name_the_job_and_not_the_exporter(cluster):
    record(cluster, QUIET, namespace="gpu-operator", pod="dcgm", exported_namespace=cluster.name, exported_pod="job")

    assert idle(cluster) == 1


def test_nothing_is_idle_while_prometheus_does_not_answer():
    meter = IdleMeter(PrometheusSettings(url=f"http://127.0.0.1:{free_port()}"))
    meter.period, meter.idle = PERIOD, {("evals", "job"): 1}

    meter.refresh(NOW)

    assert meter.idle == {}
