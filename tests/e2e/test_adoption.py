"""From Kueue alone to fairtime, with jobs running throughout."""

import json

import pytest
import yaml

from e2e.lab.history import conditions
from e2e.lab.lab import KUEUE
from e2e.lab.stock import StockQueues
from e2e.stack.waiting import eventually
from fairtime.budget import read_tree

COLLECTIONS = (
    "clusterqueues",
    "cohorts",
    "resourceflavors",
    "topologies",
    "admissionchecks",
    "workloadpriorityclasses",
)


def create(lab, collection, kind, name, **body):
    obj = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, **body}
    return lab.admin.call("POST", f"{KUEUE}/{collection}", obj)


def local_queue(lab, name):
    return f"{KUEUE}/namespaces/{lab.name}/localqueues/{name}"


def target(lab, name):
    return lab.admin.call("GET", local_queue(lab, name))["spec"]["clusterQueue"]


@pytest.fixture
def stock(lab):
    """Teams a and b on 8 GPUs of plain Kueue. Their jobs name the queues `train` and `eval`."""
    lab.add_hosts(1)
    tree = read_tree(lab.tree({"a": 3, "b": 1}))
    StockQueues(lab, tree, tree.pools[0]).create(8)
    for name, team in (("train", "a"), ("eval", "b")):
        lab.admin.call("DELETE", local_queue(lab, f"{team}.{lab.name}"))
        spec = {"clusterQueue": f"stock.{lab.name}.{team}"}
        create(lab, f"namespaces/{lab.name}/localqueues", "LocalQueue", name, spec=spec)
    yield
    lab.clear()
    lab.admin.call("DELETE", local_queue(lab, "").rstrip("/"))
    for collection in COLLECTIONS:
        for item in lab.admin.call("GET", f"{KUEUE}/{collection}")["items"]:
            if item["metadata"]["name"].startswith(f"stock.{lab.name}"):
                lab.admin.call("DELETE", f"{KUEUE}/{collection}/{item['metadata']['name']}")


def drafted(lab):
    """The draft, less whatever other tests have left on the shared stack."""
    result = lab.fairtime("import")
    assert result.returncode == 0, result.stderr
    assert "Preemption policies" in result.stderr
    tree = yaml.safe_load(result.stdout)
    read_tree(tree)
    pools = [pool for pool in tree["spec"]["pools"] if lab.name in pool["name"]]
    teams = [each for each in tree["spec"]["budgets"] if each.get("namespaces") == [lab.name]]
    for team in teams:
        team["share"] = team.pop("poolShares", {}).get(pools[0]["name"], team["share"])
        team.pop("parent", None)
    return lab.tree(teams, pools)


@pytest.mark.usefixtures("stock")
def test_a_cluster_is_taken_over_and_no_job_restarts(lab):
    pool, urgent = f"stock-{lab.name}", f"stock.{lab.name}"
    create(lab, "workloadpriorityclasses", "WorkloadPriorityClass", urgent, value=0)
    classed = {"kueue.x-k8s.io/priority-class": urgent}
    lab.until_running(lab.submit("old", "train", gpus=4), lab.submit("old-classed", "train", gpus=2, labels=classed))
    pods = [pod["metadata"]["uid"] for job in ("old", "old-classed") for pod in lab.running_pods(job)]
    lab.submit("waiter", "train", gpus=4)
    lab.submit("classed", "train", gpus=4, labels=classed)
    # A job that holds quota in the old queue while a check of the cluster's own, such as an autoscaler's, is pending.
    create(lab, "admissionchecks", "AdmissionCheck", urgent, spec={"controllerName": "example.com/slow"})
    active = {
        "type": "Active",
        "status": "True",
        "reason": "Up",
        "message": "",
        "lastTransitionTime": "2030-01-01T00:00:00Z",
    }
    lab.patch(f"{KUEUE}/admissionchecks/{urgent}/status", {"status": {"conditions": [active]}})
    strategy = {"admissionChecksStrategy": {"admissionChecks": [{"name": urgent}]}}
    lab.patch(f"{KUEUE}/clusterqueues/stock.{lab.name}.b", {"spec": strategy})
    lab.submit("checked", "eval", gpus=2)
    eventually(lambda: lab.workload("checked").get("status", {}).get("admission"), "the job to get quota")

    tree = drafted(lab)
    assert {(each["name"], each["share"], *each["queueAliases"]) for each in tree["spec"]["budgets"]} == {
        (f"{pool}-a", 6, "train"),
        (f"{pool}-b", 2, "eval"),
        (f"{pool}-spare", 0, f"spare.{lab.name}"),
    }
    assert f"LocalQueue {lab.name}/train" in lab.apply(tree)["message"]
    for team in ("a", "b", "spare"):
        path = f"{KUEUE}/clusterqueues/fairtime.{pool}.{pool}-{team}"
        eventually(
            lambda path=path: conditions(lab.admin.call("GET", path)).get("Active", {}).get("status") == "True", path
        )

    dry = lab.fairtime("import", "--take-over", "--dry-run")
    assert dry.returncode == 0, dry.stderr
    assert f"buys nothing: Job {lab.name}/classed ({urgent}), Job {lab.name}/old-classed ({urgent})." in dry.stdout
    assert target(lab, "train") == f"stock.{lab.name}.a"

    lab.admin.call("DELETE", local_queue(lab, f"spare.{lab.name}"))  # As a run that was cut short would leave it.
    done = lab.fairtime("import", "--take-over")

    assert done.returncode == 0, done.stderr
    assert [target(lab, name) for name in ("train", "eval")] == [f"fairtime.{pool}.{pool}-{team}" for team in "ab"]
    eventually(lambda: conditions({"status": lab.status()})["Ready"]["status"] == "True", "the tree to be in force")
    lab.until_running("checked")
    lab.until_told("classed", "BadRequest")
    eventually(lambda: lab.standing(f"{pool}-a").get("held") == 6, "the old jobs to be charged")
    again = lab.fairtime("import", "--take-over", "-o", "json")
    assert json.loads(again.stdout)["queues"] == []
    assert [pod["metadata"]["uid"] for job in ("old", "old-classed") for pod in lab.running_pods(job)] == pods
    assert "waiter" not in lab.running()

    lab.delete("old")
    lab.until_running("waiter")
    assert lab.workload("waiter")["status"]["admission"]["clusterQueue"] == f"fairtime.{pool}.{pool}-a"
    assert lab.stops() == []


@pytest.mark.usefixtures("stock")
def test_deleting_a_local_queue_stops_no_job_and_its_namesake_gets_the_waiting_ones(lab):
    lab.until_running(lab.submit("running", "train", gpus=7))
    lab.workload(lab.submit("waiting", "train", gpus=8))

    lab.admin.call("DELETE", local_queue(lab, "train"))
    eventually(lambda: "doesn't exist" in json.dumps(conditions(lab.workload("waiting"))), "Kueue to miss the queue")
    spec = {"clusterQueue": f"stock.{lab.name}.spare"}
    create(lab, f"namespaces/{lab.name}/localqueues", "LocalQueue", "train", spec=spec)

    eventually(lambda: "doesn't exist" not in json.dumps(conditions(lab.workload("waiting"))), "Kueue to try it again")
    assert (lab.running(), lab.stops()) == ({"running"}, [])
    lab.delete("running")
    lab.until_running("waiting")
    assert lab.workload("waiting")["status"]["admission"]["clusterQueue"] == spec["clusterQueue"]
