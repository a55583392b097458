"""Pools that grow, with the test in the autoscaler's place. tests/operators has the real one."""

import json
import time

import pytest

from e2e.lab.history import conditions
from e2e.lab.lab import TREE
from e2e.stack.controller import NAMESPACE
from e2e.stack.waiting import eventually
from fairtime.model.wording import format_time

PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
GROWS = {"maxHosts": 2, "hostResources": {"nvidia.com/gpu": 8, "cpu": 60, "memory": "500Gi"}}


def placeholders(lab):
    return lab.admin.call("GET", f"{PODS}?labelSelector=fairtime.dev/placeholder={lab.name}")["items"]


def karpenter_says(lab, namespace, about, reason, message):
    event = {
        "metadata": {"generateName": "karpenter-"},
        "involvedObject": about,
        "type": "Normal" if reason == "Nominated" else "Warning",
        "source": {"component": "karpenter"},
        "lastTimestamp": format_time(time.time()),
    }
    lab.admin.call("POST", f"/api/v1/namespaces/{namespace}/events", event | {"reason": reason, "message": message})


def kept(lab, host):
    return sorted(lab.admin.call("GET", f"/api/v1/nodes/{host}")["metadata"].get("annotations", {}))


def test_a_gang_is_told_what_the_cloud_says_and_starts_where_its_placeholders_were(lab):
    lab.commit({"a": 1}, [lab.pool(autoscaling=GROWS)])
    lab.submit("gang", "a", 8, "1h", pods=2)
    lab.until_told("gang", "AwaitingHosts")
    first, _ = eventually(lambda: found if len(found := placeholders(lab)) == 2 else None, "two placeholders")
    assert first["spec"]["priority"] > -10

    pod = {"kind": "Pod", "namespace": NAMESPACE, "name": first["metadata"]["name"]}
    karpenter_says(lab, NAMESPACE, pod, "Nominated", f"Pod should schedule on: nodeclaim/{lab.name}-b9dfq")
    for error, code in (("InsufficientInstanceCapacity", "CloudCapacity"), ("VcpuLimitExceeded", "CloudQuota")):
        time.sleep(1)  # Events are dated to the second.
        claim = f"{lab.name}-x7k2p"
        message = f"NodeClaim {claim} event: insufficient capacity, with fleet error(s), {error}: refused"
        karpenter_says(lab, "default", {"kind": "NodeClaim", "name": claim}, "InsufficientCapacityError", message)
        assert error in lab.until_told("gang", code)
    (answer,) = json.loads(lab.explanation("gang"))["answers"]
    assert (answer["outlook"], answer["layer"], answer["reason"]["code"]) == ("notYet", "cloud", "CloudQuota")

    (host,) = lab.add_hosts(1)
    eventually(lambda: host in [pod["spec"].get("nodeName") for pod in placeholders(lab)], "the host to be held")
    lab.add_hosts(1)
    lab.running_pods("gang", 2)
    eventually(lambda: not placeholders(lab), "the placeholders to go")
    assert "miss" not in lab.state("gang")
    assert kept(lab, host) == [
        "cluster-autoscaler.kubernetes.io/scale-down-disabled",
        "fairtime.dev/kept",
        "karpenter.sh/do-not-disrupt",
    ]

    lab.delete("gang")
    eventually(lambda: not kept(lab, host), "the host to be let go")


def test_a_pool_that_is_paused_with_no_host_grows_and_starts_its_job(lab):
    lab.commit({"a": 1}, [lab.pool(autoscaling=GROWS)])
    assert lab.fairtime("pause", "--reason=storage").returncode == 0
    eventually(lambda: "TakingTurns" in conditions(lab.admin.call("GET", TREE)), "the pause to hold")
    lab.until_told(lab.submit("job", "a", 8, "1h"), "AwaitingHosts")

    lab.add_hosts(1)

    lab.until_running("job")
    assert (lab.quota(""), lab.quota("a")) == (8, 0)


def test_an_uninstall_keeps_a_rented_host_for_its_jobs_and_leaves_quota_for_hosts_to_come(lab, replicas):
    (host,) = lab.add_hosts(1)
    lab.commit({"a": 1}, [lab.pool(autoscaling=GROWS)])
    lab.running_pods(lab.submit("runner", "a", 8, "1h"))
    eventually(lambda: kept(lab, host), "the host to be kept")
    lab.until_told(lab.submit("waiter", "a", 8, "1h"), "AwaitingHosts")
    replicas.stop()

    done = lab.fairtime("uninstall")

    assert (done.returncode, f"no longer grow: {lab.name}." in done.stdout) == (0, True)
    (pod,) = lab.running_pods("runner")
    assert (kept(lab, host), pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"]) == ([], "true")
    lab.add_hosts(1)
    lab.until_running("waiter")


@pytest.mark.flags("--totals-interval=2s")
def test_a_monthly_limit_stops_a_job_only_after_its_window_and_outlasts_the_controller_and_prometheus(lab, replicas):
    """The limit is 36 seconds of 8 GPUs. The job sets aside its window of 10, and 16 for a handover and its exit."""
    lab.add_hosts(1)
    lab.commit([{"name": "a", "share": 1, "poolMonthlyGpuHours": {lab.name: 0.08}}])
    lab.submit("first", "a", 8, "10s", pod_spec={"terminationGracePeriodSeconds": 1})
    lab.until_running("first")

    lab.until_told("first", "AtMonthlyLimit")
    (run,) = lab.stops()
    assert lab.state("first")["lastStop"]["code"] == "MonthlyLimitReached"
    assert run.end - run.start >= 10

    replicas.stop()
    lab.stack.wipe_prometheus()
    replicas.only("--totals-interval=2s")
    lab.submit("second", "a", 8, "10s", pod_spec={"terminationGracePeriodSeconds": 1})
    lab.submit("small", "a", 1, "10s", pod_spec={"terminationGracePeriodSeconds": 1})
    lab.until_running("small")

    assert "Too few are left" in lab.until_told("second", "AtMonthlyLimit")
