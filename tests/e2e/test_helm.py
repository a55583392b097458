"""The chart's whole life, under real Helm."""

import json
import shutil

import pytest

from e2e.lab import Lab
from e2e.lab.lab import TREE
from e2e.stack.controller import NAMESPACE, install, remove, start_controller, wait_for_policies
from e2e.stack.helm import CHART, Helm
from e2e.stack.waiting import eventually
from tests.e2e.replicas import HASTE

HOME = "gpu-budgets"
RELEASE = ("budgets", f"--namespace={HOME}")
CRD = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/budgettrees.fairtime.dev"
DEPLOYMENT = f"/apis/apps/v1/namespaces/{HOME}/deployments/fairtime"
SHORT_NAMES = "    shortNames:\n    - bt\n"


@pytest.fixture
def helm(stack, tmp_path):
    return Helm(tmp_path, stack.kubeconfig)


@pytest.fixture
def restored(stack, replicas):
    """No controller runs, and afterwards the stack has the kustomize tree as if it were new."""
    replicas.stop()
    yield
    remove(stack)
    install(stack)
    wait_for_policies(stack)


@pytest.fixture
def lab(stack, history, restored):
    """With no trace of fairtime's manifests."""
    remove(stack)
    lab = Lab(stack, history)
    yield lab
    if controller := stack.processes.get("helm"):
        controller.stop()
    stack.kubectl("delete", "deployments,replicasets,pods", "--all", "--force", f"--namespace={HOME}")
    stack.kubectl("delete", "leases,secrets", "--all", f"--namespace={HOME}")
    stack.kubectl("delete", "namespace", HOME, "--wait=false", "--ignore-not-found")
    lab.close()


@pytest.fixture
def older_chart(tmp_path):
    """Its CRD lacks something."""
    base = shutil.copytree(CHART, tmp_path / "older") / "base.yaml"
    base.write_text(base.read_text().replace(SHORT_NAMES, ""))
    return base.parent


def starts(lab):
    result = lab.fairtime("report", "--output=json")
    assert result.returncode == 0, result.stderr
    return [pool["total"]["starts"] for pool in json.loads(result.stdout)["pools"]]


def test_it_installs_upgrades_and_uninstalls_and_loses_nothing(stack, lab, helm, older_chart, monkeypatch):
    monkeypatch.setenv("FAIRTIME_NAMESPACE", HOME)
    lab.add_hosts(1)

    installed = helm("install", *RELEASE, older_chart, "--create-namespace", "--wait", "--timeout=60s")

    assert "No ServiceMonitor is installed" in installed.stdout
    assert lab.admin.call("GET", DEPLOYMENT)["status"]["readyReplicas"] == 2
    assert "shortNames" not in lab.admin.call("GET", CRD)["spec"]["names"]
    wait_for_policies(stack)
    # The stand-in kubelet runs nothing, so this process plays those pods, with the rights that the chart gave them.
    controller = start_controller(stack, "helm", [*HASTE, "--totals-interval=1s"], HOME).process
    lab.commit({"a": 1})
    (pod,) = lab.running_pods(lab.submit("train", "a", 4, "1h"))
    eventually(lambda: starts(lab) == [1], "the totals to be stored")
    tree = lab.admin.call("GET", TREE)["metadata"]["uid"]

    helm("upgrade", *RELEASE, CHART, "--set=replicas=0")

    assert lab.admin.call("GET", CRD)["spec"]["names"]["shortNames"] == ["bt"]
    assert lab.admin.call("GET", DEPLOYMENT)["spec"]["replicas"] == 0
    controller.stop()
    assert "Traceback" not in controller.log.read_text()

    helm("uninstall", *RELEASE, "--wait")

    kinds = "clusterroles,clusterrolebindings,priorityclasses,validatingadmissionpolicies,deployments,services"
    assert stack.kubectl("get", kinds, "--all-namespaces", "--selector=app.kubernetes.io/name=fairtime").stdout == ""
    assert lab.admin.call("GET", TREE)["metadata"]["uid"] == tree
    assert starts(lab) == [1]

    helm("install", *RELEASE, CHART, "--set=replicas=0")  # It takes up the CRD that it left.
    left = lab.fairtime("uninstall")
    helm("uninstall", *RELEASE)

    assert left.returncode == 0, left.stderr
    assert "helm uninstall" in left.stdout
    lab.until_running(lab.submit("afterwards", "a", 4))
    assert lab.stops() == []
    assert [each["metadata"]["uid"] for each in lab.running_pods("train")] == [pod["metadata"]["uid"]]


def test_it_takes_over_what_kustomize_installed(stack, helm, restored):
    release = ("fairtime", f"--namespace={NAMESPACE}")
    deployment = DEPLOYMENT.replace(HOME, NAMESPACE)
    before = [stack.admin.call("GET", path)["metadata"]["uid"] for path in (CRD, deployment)]

    helm("install", *release, CHART, "--take-ownership", "--server-side=false", "--set=replicas=0")
    helm("upgrade", *release, CHART, "--reuse-values", "--set=image.tag=next")

    assert [stack.admin.call("GET", path)["metadata"]["uid"] for path in (CRD, deployment)] == before
    assert stack.admin.call("GET", deployment)["spec"]["template"]["spec"]["containers"][0]["image"] == "fairtime:next"
    helm("uninstall", *release)
    assert not stack.admin.request("GET", deployment).ok
