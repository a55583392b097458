"""A pool that grows, on real Karpenter: from no host and back."""

import json

import pytest

from e2e.lab import History, Lab
from e2e.stack import Stack
from e2e.stack.controller import NAMESPACE, install, wait_for_policies
from e2e.stack.hosts import kubelet_address, ready_node
from e2e.stack.operators import Karpenter
from e2e.stack.waiting import eventually
from tests.e2e.replicas import Replicas

KARPENTER = "/apis/karpenter.sh/v1"
NODE_POOL = f"{KARPENTER}/nodepools/rented"
PLACEHOLDERS = f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=fairtime.dev/placeholder"
TAINT = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}


class Cloud:
    """Karpenter's NodePool for a lab. The provider's Nodes have no kubelet, so each is ready only once it is booted."""

    def __init__(self, lab):
        self.lab, self.booted = lab, []
        node_class = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
        head = {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": "default"}}
        lab.admin.call("POST", "/apis/karpenter.kwok.sh/v1alpha1/kwoknodeclasses", head)
        host = {"nodeClassRef": node_class, "requirements": [], "taints": [TAINT], "expireAfter": "Never"}
        spec = {
            "template": {"metadata": {"labels": {"gpu-class": lab.name}}, "spec": host},
            "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]},
        }
        head = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "rented"}}
        lab.admin.call("POST", f"{KARPENTER}/nodepools", head | {"spec": spec})

    def names(self, path):
        return sorted(each["metadata"]["name"] for each in self.lab.admin.call("GET", path)["items"])

    def nodes(self):
        return self.names("/api/v1/nodes")

    def launched(self):
        """Every machine so far, also those that have gone."""
        return {each["involvedObject"]["name"] for each in self.events("Launched")}

    def events(self, reason):
        return self.lab.admin.call("GET", f"/api/v1/events?fieldSelector=source=karpenter,reason={reason}")["items"]

    def boot_one(self):
        name = min(eventually(lambda: set(self.nodes()) - set(self.booted), "Karpenter to make a Node"))
        ready = {"conditions": ready_node(name, {}, {}, ())["status"]["conditions"]}
        status = ready | kubelet_address(self.lab.stack.port_for("kubelet"))
        self.lab.patch(f"/api/v1/nodes/{name}/status", {"status": status})
        self.booted.append(name)
        return name

    def held_by_placeholders(self):
        return {pod["spec"].get("nodeName") for pod in self.lab.admin.call("GET", PLACEHOLDERS)["items"]}

    def until_gone(self, *nodes):
        eventually(lambda: set(nodes).isdisjoint(self.nodes()), "Karpenter to remove empty hosts", timeout=120)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """On a cluster of its own: Karpenter would answer the other tests' pods."""
    with Stack(tmp_path_factory.mktemp("karpenter"), [Karpenter]) as stack:
        install(stack)
        wait_for_policies(stack)
        replicas, history = Replicas(stack), History()
        replicas.usual()
        history.follow(stack.admin)
        yield Lab(stack, history)
        replicas.check_logs()


def test_a_pool_grows_from_no_host_for_a_gang_keeps_its_hosts_for_the_window_and_shrinks_again(lab):
    cloud = Cloud(lab)
    autoscaling = {"maxHosts": 3, "hostResources": Karpenter.HOST | {"cpu": 60, "memory": "500Gi"}}
    lab.commit({"a": 1, "b": 1}, [lab.pool(tolerations=[TAINT], autoscaling=autoscaling)])

    lab.submit("spare", "a", 2, "0")
    lab.submit("huge", "a", 8, "1h", pods=4)
    assert "never grows for a spare job" in lab.until_told("spare", "NoIdleGPUs")
    assert "at its largest, 3 hosts" in lab.until_told("huge", "NeverFits")
    assert not cloud.names(PLACEHOLDERS)

    lab.submit("gang", "a", 6, "1h", pods=2, requests={"cpu": "50"})
    lab.until_told("gang", "AwaitingHosts")
    first = cloud.boot_one()
    eventually(lambda: first in cloud.held_by_placeholders(), "a placeholder to hold the first host")
    assert lab.running() == set()
    second = cloud.boot_one()
    assert sorted(lab.nodes_of("gang", 2)) == sorted([first, second])
    (beside,) = lab.nodes_of("spare")
    eventually(lambda: not cloud.names(PLACEHOLDERS), "the placeholders to go")

    # One of its pods is done, so that host is empty. Only fairtime's annotation keeps Karpenter from it now.
    (done,) = [pod["metadata"]["name"] for pod in lab.pods("gang") if pod["spec"]["nodeName"] != beside]
    lab.patch(f"{lab.path('Pod', done)}/status", {"status": {"phase": "Succeeded"}})

    lab.patch(NODE_POOL, {"spec": {"limits": {"nvidia.com/gpu": 16}}})
    lab.submit("late", "b", 8, "1h")
    lab.until_told("late", "AutoscalerLimit")
    (answer,) = json.loads(lab.explanation("late"))["answers"]
    assert answer["layer"] == "cloud"
    assert "exceed limits for nodepool" in answer["reason"]["message"]
    lab.patch(NODE_POOL, {"spec": {"limits": None}})
    third = cloud.boot_one()
    assert lab.nodes_of("late") == [third]

    lab.delete("late")
    cloud.until_gone(third)
    assert (cloud.nodes(), lab.stops()) == (sorted([first, second]), [])
    lab.delete("gang")
    cloud.until_gone(first, second)

    assert [(run.job, lab.state(run.job)["lastStop"]["code"]) for run in lab.stops()] == [("spare", "HostReleased")]
    assert (len(cloud.launched()), cloud.names(PLACEHOLDERS), cloud.nodes()) == (3, [], [])
