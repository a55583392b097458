"""What Argo CD and Flux make of a BudgetTree's real status."""

import pytest

from e2e.lab import History, Lab
from e2e.lab.lab import KUEUE, TREE
from e2e.stack.gitops import apply_and_wait, argocd_health
from e2e.stack.helm import Helm
from e2e.stack.waiting import eventually


@pytest.fixture
def lab(stack, replicas):
    """With no controller, and no tree."""
    replicas.stop()
    lab = Lab(stack, History())
    yield lab
    lab.close()
    replicas.check_logs()


@pytest.fixture
def argo_cd(lab, tmp_path):
    return lambda tree=TREE: argocd_health(lab.admin.call("GET", tree), tmp_path)


@pytest.fixture
def kstatus(lab, tmp_path):
    return lambda tree, seconds=30: apply_and_wait(Helm(tmp_path, lab.stack.kubeconfig), lab.name, tree, seconds)


def test_a_tree_passes_only_once_that_very_version_is_in_force(lab, replicas, argo_cd, kstatus, request):
    unseen = ("Progressing", "fairtime has not seen this version yet.")
    first, edited = lab.tree({"a": 1}), lab.tree({"a": 1, "b": 1})
    lab.add_hosts(1)

    assert (kstatus(first, 3), argo_cd()) == ("InProgress", unseen)
    replicas.usual()
    assert (kstatus(first), argo_cd()) == ("Current", ("Healthy", "The tree is in force."))
    assert lab.admin.request("GET", f"{KUEUE}/clusterqueues/fairtime.{lab.name}.a").ok

    replicas.stop()
    assert (kstatus(edited, 3), argo_cd()) == ("InProgress", unseen)

    namesake = f"{KUEUE}/clusterqueues/fairtime.{lab.name}.b"
    queue = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue", "spec": {}}
    lab.admin.call("POST", f"{KUEUE}/clusterqueues", queue | {"metadata": {"name": namesake.rpartition("/")[2]}})
    replicas.usual()
    eventually(lambda: lab.status()["observedGeneration"] == 2, "the controller to see the edit")
    assert (kstatus(edited, 3), argo_cd()[0]) == ("InProgress", "Progressing")
    assert "is not fairtime's" in argo_cd()[1]
    lab.admin.call("DELETE", namesake)
    assert kstatus(edited) == "Current"

    assert (kstatus(lab.tree({"a": 0}), 3), argo_cd()[0]) == ("Failed", "Degraded")
    assert "all zero" in argo_cd()[1]
    assert (kstatus(first), argo_cd()[0]) == ("Current", "Healthy")

    request.addfinalizer(lambda: lab.admin.request("DELETE", f"{TREE}-too"))
    assert kstatus(first | {"metadata": {"name": "lab-too"}}, 3) == "Failed"
    assert argo_cd(f"{TREE}-too")[0] == "Degraded"

    assert lab.fairtime("pause", "--reason=an outage").returncode == 0
    eventually(lambda: argo_cd()[0] == "Suspended", "the pause to show")
