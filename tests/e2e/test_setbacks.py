"""A job whose pods are not made or not scheduled gives its GPUs back, and stops nobody until something changes."""

import pytest

from e2e.stack.waiting import eventually

pytestmark = pytest.mark.flags("--pods-timeout=3s")

EQUAL = {"a": 1, "b": 1}
LONG = "10m"
ENFORCE = "pod-security.kubernetes.io/enforce"


def test_a_job_whose_pods_are_refused_stops_another_only_once_until_the_rule_is_lifted(lab, replicas):
    namespace = f"/api/v1/namespaces/{lab.name}"
    lab.patch(namespace, {"metadata": {"labels": {ENFORCE: "baseline"}}})
    lab.add_hosts(1)
    lab.commit({"a": 1, "b": 9})
    lab.running_pods(lab.submit("victim", "a", 8, "1s"))
    volumes = {"volumes": [{"name": "data", "hostPath": {"path": "/data"}}]}
    lab.submit("refused", "b", 8, LONG, pod_spec=volumes, terms={"resumable": "false"})

    eventually(lambda: len(lab.runs("victim")) == 2, "the GPUs to come back")

    eventually(lambda: lab.verdict("refused")["status"] == "False", "it to be back in line")
    told = lab.until_told("refused", "PodsDidNotStart")
    assert "hostPath volumes" in told
    assert "It stops no other job until" in told
    replicas.kill()
    replicas.only("--pods-timeout=3s")
    eventually(lambda: replicas.metric("fairtime_leader"), "the new controller to lead")
    replicas.after_cycles(4)
    assert lab.running() == {"victim"}
    assert len(lab.runs("refused")) == 1

    lab.patch(namespace, {"metadata": {"labels": {ENFORCE: None}}})
    lab.running_pods("refused")


def test_an_unschedulable_job_tries_another_host_and_a_slow_image_pull_keeps_its_gpus(lab):
    (bare,) = lab.add_hosts(1)
    (racked,) = lab.add_hosts(1, gpus=16, labels={"rack": "r1"})
    lab.add_hosts(1, gpus=4)
    lab.commit(EQUAL)
    lab.until_running(lab.submit("pulling", "a", 4, LONG, pod_annotations={"stack.test/start": "never"}))
    spread = {"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}

    lab.submit("spread", "a", 8, LONG, pod_spec={"topologySpreadConstraints": [spread]})

    assert lab.nodes_of("spread") == [racked]
    assert [run.hosts for run in lab.runs("spread")] == [(bare,), (racked,)]
    eventually(lambda: "topology spread constraints" in lab.describe("spread"), "the Event")
    assert not lab.get("spread")["status"].get("failed")
    assert [run.outcome for run in lab.runs("pulling")] == ["running"]


def test_a_job_leaves_a_host_that_is_no_longer_ready(lab):
    first, second = lab.add_hosts(2)
    lab.commit(EQUAL)
    lab.submit("job", "a", 8, LONG, kind="StatefulSet", pod_annotations={"stack.test/exit-after": "never"})
    assert lab.nodes_of("job") == [first]

    down = {"type": "Ready", "status": "Unknown", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    lab.patch(f"/api/v1/nodes/{first}/status", {"status": {"conditions": [down]}})
    lab.admin.call("DELETE", lab.path("Pod", "job-0"))  # As Kubernetes does five minutes later.

    assert eventually(lambda: lab.state("job").get("lastStop"), "it to stop")["code"] == "HostLost"
    lab.admin.call("DELETE", lab.path("Pod", "job-0") + "?gracePeriodSeconds=0")
    assert lab.nodes_of("job") == [second]
    assert "setback" not in lab.state("job")
