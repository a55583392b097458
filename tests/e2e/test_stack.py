"""The stack itself: what every other end-to-end test takes for granted."""

import json
import uuid

import psutil
import pytest

from e2e.stack import StackError
from e2e.stack.waiting import eventually

TAINT = {"key": "stack.test/reserved", "effect": "NoSchedule"}


class Pods:
    """Pods outside any queue, in a namespace and on a host of their own."""

    def __init__(self, stack, name):
        self.admin = stack.admin
        self.host = name
        self.path = f"/api/v1/namespaces/{name}/pods"

    def create(self, name, command, annotations=None):
        spec = {
            "restartPolicy": "Never",
            "nodeSelector": {"kubernetes.io/hostname": self.host},
            "tolerations": [{"key": TAINT["key"], "operator": "Exists"}],
            "containers": [{"name": "main", "image": "none", "command": command.split()}],
        }
        self.admin.call("POST", self.path, {"metadata": {"name": name, "annotations": annotations}, "spec": spec})

    def status(self, name):
        response = self.admin.request("GET", f"{self.path}/{name}")
        return {"phase": "Gone"} if response.status_code == 404 else response.json()["status"]

    def reach(self, name, phase):
        return eventually(lambda: (status := self.status(name))["phase"] == phase and status, f"{name} to be {phase}")

    def delete(self, name):
        self.admin.call("DELETE", f"{self.path}/{name}")


@pytest.fixture
def pods(stack):
    name = f"stack-{uuid.uuid4().hex[:6]}"
    stack.kubectl("create", "namespace", name)
    stack.add_host(name, {}, gpus=0, taints=[TAINT])
    yield Pods(stack, name)
    stack.kubectl("delete", "pods", "--all", "--force", f"--namespace={name}")
    stack.kubectl("delete", "namespace", name, "--wait=false")
    stack.remove_host(name)


def test_every_server_listens_on_loopback_only(stack):
    addresses = {
        name: {each.laddr.ip for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"}
        for name, process in stack.processes.items()
        if process.alive
    }

    assert all(addresses[name] for name in ("etcd", "apiserver", "kueue", "prometheus"))
    assert set().union(*addresses.values()) == {"127.0.0.1"}


def test_a_pod_that_sleeps_finishes_and_any_other_runs_until_deleted(pods):
    pods.create("server", "serve")
    pods.create("sleeper", "sleep 0.5")

    finished = pods.reach("sleeper", "Succeeded")
    running = pods.reach("server", "Running")

    assert finished["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 0
    assert {each["type"]: each["status"] for each in running["conditions"]}["Ready"] == "True"
    pods.delete("server")
    pods.reach("server", "Gone")


def test_a_pod_that_will_not_exit_stays_until_its_annotation_is_edited(pods):
    pods.create("stuck", "serve", {"stack.test/exit-after": "never"})
    pods.create("witness", "serve")
    for name in ("stuck", "witness"):
        pods.reach(name, "Running")
        pods.delete(name)

    pods.reach("witness", "Gone")

    assert pods.status("stuck")["phase"] == "Running"
    pods.admin.call("PATCH", f"{pods.path}/stuck", {"metadata": {"annotations": {"stack.test/exit-after": "0"}}})
    pods.reach("stuck", "Gone")


def test_a_pod_that_will_not_start_says_why(pods):
    pods.create("stalled", "serve", {"stack.test/start": "never"})

    (container,) = eventually(lambda: pods.status("stalled").get("containerStatuses"), "a container status")

    assert container["state"] == {"waiting": {"reason": "ImagePullBackOff"}}
    assert pods.status("stalled")["phase"] == "Pending"


def test_kueues_webhook_suspends_a_queued_job(stack):
    job = json.loads(stack.kubectl("create", "job", "probe", "--image=none", "--dry-run=client", "-o=json").stdout)
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "any"}

    accepted = stack.admin.call("POST", "/apis/batch/v1/namespaces/default/jobs?dryRun=All", job)

    assert accepted["spec"]["suspend"] is True


def test_a_service_accounts_kubeconfig_has_only_its_rights(stack, pods):
    stack.kubectl("create", "serviceaccount", "nobody", f"--namespace={pods.host}")
    kubeconfig = stack.kubeconfig_for(pods.host, "nobody")

    with pytest.raises(StackError, match=f'"system:serviceaccount:{pods.host}:nobody" cannot list'):
        stack.kubectl(f"--kubeconfig={kubeconfig}", "get", "nodes")
