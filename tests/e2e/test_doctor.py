"""`fairtime doctor` on real Kueue, and the metrics behind the alerts."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest
import yaml

from e2e.stack.controller import NAMESPACE
from e2e.stack.exporter import XID, Exporter
from e2e.stack.tools import CHECKOUT, ensure_kueue
from e2e.stack.waiting import eventually
from e2e.stack.web import direct_session
from tests.unit.monitoring.rules import RULES

GPU = "nvidia.com/gpu"
KUEUE = "kueue.x-k8s.io/v1beta2"
CONFIG = "controller_manager_config.yaml"


@pytest.fixture
def apply(stack):
    """Applies objects, and deletes them after the test."""
    with ExitStack() as cleanup:

        def apply(*objects):
            text = "\n".join(map(json.dumps, objects))
            cleanup.callback(stack.kubectl, "delete", "--filename=-", "--ignore-not-found", "--wait=false", input=text)
            stack.kubectl("apply", "--filename=-", input=text)

        yield apply


@pytest.fixture(scope="module")
def released(stack):
    """Kueue's own Deployment and ConfigMap, which the stack leaves out. The stand-in kubelet runs nothing."""
    text = stack.kubectl("kustomize", str(ensure_kueue().config / "default")).stdout
    documents = (each for each in text.split("\n---\n") if re.search("^kind: (Deployment|ConfigMap)$", each, re.M))
    objects = {each["kind"]: each for each in map(yaml.safe_load, documents)}
    objects["Deployment"]["spec"]["template"]["spec"]["containers"][0]["image"] = "registry.k8s.io/kueue/kueue:v0.19.2"
    return objects


def thing(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def doctor(lab, *flags):
    """The exit status, and by check the severities and causes of its findings."""
    result = lab.fairtime("doctor", "--output=json", *flags)
    assert result.stderr == ""
    print(result.stdout)
    checks = [each for each in json.loads(result.stdout)["checks"] if each["findings"]]
    return result.returncode, {
        each["check"]: " | ".join(f"{found['severity']}: {found['cause']}" for found in each["findings"])
        for each in checks
    }


def test_a_sound_cluster_is_clean_and_each_fault_is_then_found(lab, stack, replicas, apply, released, request):
    (host,) = lab.add_hosts(1, labels={f"{GPU}.replicas": "1"})
    lab.commit({"a": 1})
    stock = released["ConfigMap"]
    merged = yaml.safe_load(stock["data"][CONFIG]) | yaml.safe_load(
        (CHECKOUT / "manifests/kueue/settings.yaml").read_text()
    )
    apply(released["Deployment"], stock | {"data": {CONFIG: yaml.safe_dump(merged)}})
    (pod,) = lab.running_pods(lab.submit("job", "a"))
    exporter = Exporter().__enter__()
    request.addfinalizer(exporter.__exit__)
    request.addfinalizer(lambda ports=stack.scraped_ports: stack.scrape(*ports))
    for metric in (XID, "DCGM_FI_DEV_GPU_UTIL"):
        exporter.set(metric, 0, [host], exported_namespace=lab.name, exported_pod=pod["metadata"]["name"])
    stack.scrape(*stack.scraped_ports, exporter.port)
    flags = (f"--prometheus-url={stack.prometheus_url}", "--skip=alert-rules")

    eventually(lambda: doctor(lab, *flags) == (0, {}), "a clean bill of health")

    (bare,), (sliced,) = lab.add_hosts(1, gpus=0), lab.add_hosts(1, labels={f"{GPU}.replicas": "4"})
    exporter.set(XID, 0, ["dcgm-x7k2p"])
    eventually(lambda: stack.prometheus_says(f'{XID}{{Hostname="dcgm-x7k2p"}}'), "the stray series to be scraped")
    flavors = [{"name": "anywhere", "resources": [{"name": GPU, "nominalQuota": 8}]}]
    legacy = {
        "cohortName": f"fairtime.{lab.name}",
        "preemption": {"reclaimWithinCohort": "Any"},
        "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
    }
    container = {"name": "main", "image": "none", "resources": {"limits": {GPU: 2}}}
    squatter = {"metadata": {"name": "squatter"}, "spec": {"nodeName": host, "containers": [container]}}
    stack.admin.call("POST", lab.path("Pod"), squatter)
    apply(
        stock,
        thing(KUEUE, "ResourceFlavor", "anywhere"),
        thing(KUEUE, "ClusterQueue", "legacy", spec=legacy),
        thing("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000),
    )
    replicas.stop()
    request.addfinalizer(lambda: stack.kubectl("apply", "--filename=-", input=removed))
    lost = ("rolebinding/fairtime", "validatingadmissionpolicybinding/fairtime-limits", f"--namespace={NAMESPACE}")
    removed = stack.kubectl("get", *lost, "--output=json").stdout
    stack.kubectl("delete", *lost)

    status, found = doctor(lab, f"--prometheus-url={stack.prometheus_url}")

    expected = {
        "kueue-settings": "error: fair sharing is off",
        "controller": "error: no replica holds the Lease",
        "rbac": "error: the controller may not create configmaps",
        "admission": "warning: no binding with the action Deny names fairtime-limits",
        "foreign-cohorts": "error: ClusterQueue legacy is under",
        "foreign-queues": "outside any budget: legacy",
        "priority-classes": "PriorityClass urgent",
        "foreign-pods": f"for free: {lab.name}/squatter",
        "nodes": f"advertise no GPUs: {bare}",
        "prices": f"a card makes 4 on {sliced}",
        "alert-rules": "lacks fairtime's alert rules",
        "dcgm-hosts": f"drain nothing: dcgm-x7k2p | warning: no series of dcgm-exporter names {bare}, {sliced}",
    }
    assert status == 1
    assert {check: words for check, words in expected.items() if words not in found.get(check, "")} == {}, found


def test_idle_mig_slices_are_found_beside_a_job_that_waits_for_a_larger_one(lab):
    small, big = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
    (host,) = lab.add_hosts(1, gpus=7, resource=small, extra={big: 1})
    lab.commit({"a": 1}, [lab.pool(migProfiles=["1g.10gb", "3g.40gb"])])
    lab.running_pods(lab.submit("first", "a", resource=big))
    lab.workload(lab.submit("second", "a", resource=big))

    _, found = doctor(lab)

    assert found["mig"].endswith(f"{big} in pool {lab.name}, while other profiles worth 1 GPU are idle on {host}")


def test_a_missing_level_a_large_guarantee_and_a_reservation_of_no_host_are_found(lab):
    lab.add_hosts(1, labels={"example.com/rack": "r1"})
    (bare,) = lab.add_hosts(1)
    budgets = [{"name": "a", "share": 1, "guaranteedGpus": 6}, {"name": "b", "share": 1}]
    tree = lab.tree(budgets, [lab.pool(topology=["example.com/rack"])])
    tree["spec"]["reservations"] = [{"name": "fans", "nodes": ["gone"], "start": "2100-01-01", "end": "2100-01-01"}]
    lab.apply(tree)

    _, found = doctor(lab)

    assert found["levels"].endswith(f"lack the label example.com/rack, and take no job: {bare}")
    assert found["guarantees"] == f"warning: a is guaranteed 6 GPUs of pool {lab.name}, and its share is 4"
    assert found["reservations"] == "warning: maintenance 'fans' names no host: no pool has a node named gone"


def test_a_caller_with_no_rights_passes_no_check(stack):
    stack.kubectl("create", "serviceaccount", "stranger", "--namespace=default")
    argv = [sys.executable, "-m", "fairtime", "doctor", f"--kubeconfig={stack.kubeconfig_for('default', 'stranger')}"]

    result = subprocess.run(argv, capture_output=True, text=True, check=False)

    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.endswith("22 checks: 17 unchecked, 5 skipped.\n")
    assert 'cannot list resource "priorityclasses"' in result.stdout


def test_the_controller_exports_every_metric_that_a_rule_names(lab, replicas):
    lab.add_hosts(1)
    lab.commit({"a": 1, "b": 1})
    lab.until_running(lab.submit("first", "a", 8, "1s"))
    lab.until_running(lab.submit("second", "b", 8, "10m"))

    eventually(lambda: replicas.metric("fairtime_job_stops", name=f"Job {lab.name}/first") == 1, "its stop to show")

    text = direct_session().get(f"{replicas.usual().url}/metrics", timeout=10).text
    named = {name for rule in RULES for name in re.findall(r"\bfairtime_\w+", rule["expr"])}
    assert "fairtime_paused" in named
    assert named - set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)) == set()
