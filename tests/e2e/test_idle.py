"""GPUs that are held and do nothing, as dcgm-exporter reports them through Prometheus."""

import pytest

from e2e.stack.exporter import Exporter
from e2e.stack.waiting import eventually

UTILISATION, ENGINE = "DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
LONG = "10m"


@pytest.fixture(scope="module")
def exporter(stack):
    with Exporter() as exporter:
        stack.scrape(*stack.scraped_ports, exporter.port)
        yield exporter
        stack.scrape(*stack.scraped_ports - {exporter.port})


def report(exporter, lab, job, values, metric=UTILISATION, prefix=""):
    """One value for each of the GPUs of the job's pod."""
    (pod,) = lab.running_pods(job)
    labels = {"namespace": "gpu-operator", "pod": "dcgm-exporter"}
    labels |= {f"{prefix}namespace": lab.name, f"{prefix}pod": pod["metadata"]["name"]}
    for gpu, value in enumerate(values):
        exporter.set(metric, value, [pod["spec"]["nodeName"]], UUID=f"{job}-{gpu}", **labels)


def test_an_idle_job_is_shown_and_goes_before_a_busy_one_and_one_with_no_data(lab, exporter):
    lab.add_hosts(1, gpus=6)
    lab.commit({"a": 1, "b": 1}, idleAfter="2s", debugMinRuntime="0")
    for job in ("unknown", "busy", "idle"):  # Of jobs that are alike, the oldest would go first.
        lab.until_running(lab.submit(job, "a", 2, "1s"))
    report(exporter, lab, "busy", [90, 90])
    report(exporter, lab, "idle", [0, 1], prefix="exported_")

    assert "Of its 2 GPUs, 2 did nothing in the last 2s" in lab.until_told("idle", "IdleGPUs")
    eventually(lambda: lab.standing("a").get("parked") == 2, "the status to show it")
    assert "a leaves 2 of its GPUs idle, which costs it 48 GPU-hours a day" in lab.fairtime("status").stdout
    eventually(lambda: "IdleGPUs" in lab.describe("idle"), "the Event")

    lab.until_running(lab.submit("waiter", "b", 2, LONG))
    assert [stop.job for stop in lab.stops()] == ["idle"]
    assert {verdict.job for verdict in lab.verdicts() if verdict.reason == "IdleGPUs"} == {"idle"}


def test_an_idle_slice_counts_at_its_price_until_its_data_goes_missing(lab, replicas, exporter):
    resource = "nvidia.com/mig-3g.40gb"
    lab.add_hosts(1, gpus=2, resource=resource)
    lab.commit({"a": 1}, [lab.pool(migProfiles=["1g.10gb", "3g.40gb"])], idleAfter="2s")
    report(exporter, lab, lab.submit("job", "a", 2, LONG, resource=resource), [0.0, 0.6], ENGINE)
    assert "Of its 1 GPU, 0.5 did nothing" in lab.until_told("job", "IdleGPUs")

    exporter.clear()

    lab.until_told("job", "Protected")
    replicas.after_cycles(1)
    assert replicas.metric("fairtime_gpus_parked", pool=lab.name) == 0
