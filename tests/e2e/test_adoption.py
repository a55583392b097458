"""From Kueue alone to fairtime, with jobs running throughout."""

import json
from itertools import product

import pytest
import yaml

from e2e.lab.history import conditions
from e2e.lab.lab import KUEUE
from e2e.lab.manifests import GPU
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


def add_local_queue(lab, name, cluster_queue):
    create(lab, f"namespaces/{lab.name}/localqueues", "LocalQueue", name, spec={"clusterQueue": cluster_queue})


@pytest.fixture
def tidy(lab):
    """Removes the test's own Kueue objects, whose names begin with `stock.<lab>`."""
    yield
    lab.clear()
    lab.admin.call("DELETE", local_queue(lab, "").rstrip("/"))
    for collection in COLLECTIONS:
        for item in lab.admin.call("GET", f"{KUEUE}/{collection}")["items"]:
            if item["metadata"]["name"].startswith(f"stock.{lab.name}"):
                lab.admin.call("DELETE", f"{KUEUE}/{collection}/{item['metadata']['name']}")


@pytest.fixture
def stock(lab, tidy):
    """Teams a and b on 8 GPUs of plain Kueue. Their jobs name the queues `train` and `eval`."""
    lab.add_hosts(1)
    tree = read_tree(lab.tree({"a": 3, "b": 1}))
    StockQueues(lab, tree, tree.pools[0]).create(8)
    for name, team in (("train", "a"), ("eval", "b")):
        lab.admin.call("DELETE", local_queue(lab, f"{team}.{lab.name}"))
        add_local_queue(lab, name, f"stock.{lab.name}.{team}")


def drafted(lab, note):
    """The draft, less whatever other tests have left on the shared stack."""
    result = lab.fairtime("import")
    assert result.returncode == 0, result.stderr
    assert note in result.stderr
    whole = yaml.safe_load(result.stdout)
    tree, spec = read_tree(whole), whole["spec"]
    pools = {pool["name"]: pool for pool in spec["pools"] if lab.name in pool["name"]}
    teams = [each for each in spec["budgets"] if each.get("namespaces") == [lab.name]]
    for team in teams:
        team["poolShares"] = {pool: tree.in_pool[pool].by_name[team["name"]].share for pool in pools}
        team["share"] = team["poolShares"][next(iter(pools))]
        team["poolMaxGpus"] = {pool: gpus for pool, gpus in team.get("poolMaxGpus", {}).items() if pool in pools}
        team["poolGuaranteedGpus"] = {pool: tree.in_pool[pool].guarantees.get(team["name"], 0) for pool in pools}
        team["defaultPool"] = tree.default_pool(team["name"])
        team.pop("parent", None)
    return lab.tree(teams, pools.values(), **spec.get("policy", {}))


def until_active(lab, tree):
    for pool, team in product(tree["spec"]["pools"], tree["spec"]["budgets"]):
        path = f"{KUEUE}/clusterqueues/fairtime.{pool['name']}.{team['name']}"
        eventually(
            lambda path=path: conditions(lab.admin.call("GET", path)).get("Active", {}).get("status") == "True", path
        )


@pytest.mark.usefixtures("stock")
def test_a_cluster_is_taken_over_and_no_job_restarts(lab):
    pool, urgent = f"stock-{lab.name}", f"stock.{lab.name}"
    create(lab, "workloadpriorityclasses", "WorkloadPriorityClass", urgent, value=0)
    classed = {"kueue.x-k8s.io/priority-class": urgent}
    lab.until_running(lab.submit("old", "train", gpus=4), lab.submit("old-classed", "train", gpus=2, labels=classed))
    pods = [pod["metadata"]["uid"] for job in ("old", "old-classed") for pod in lab.running_pods(job)]
    lab.submit("classed", "train", gpus=4, labels=classed)
    racked = {"kueue.x-k8s.io/podset-preferred-topology": "example.com/rack"}
    claims = {"resourceClaims": [{"name": "link", "resourceClaimName": "link"}]}
    lab.workload(lab.submit("claiming", "train", gpus=4, pod_spec=claims))
    lab.workload(lab.submit("racked", "train", gpus=4, pod_annotations=racked))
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

    tree = drafted(lab, "Preemption policies")
    assert {(each["name"], each["share"], *each["queueAliases"]) for each in tree["spec"]["budgets"]} == {
        (f"{pool}-a", 6, "train"),
        (f"{pool}-b", 2, "eval"),
        (f"{pool}-spare", 0, f"spare.{lab.name}"),
    }
    assert f"LocalQueue {lab.name}/train" in lab.apply(tree)["message"]
    until_active(lab, tree)

    dry = lab.fairtime("import", "--take-over", "--dry-run")
    assert dry.returncode == 0, dry.stderr
    _, claim, rack, accepted, *_ = dry.stdout.splitlines()
    assert claim.startswith(f"  Job {lab.name}/claiming will not start as it is. Its pods have resourceClaims")
    assert rack.startswith(f"  Job {lab.name}/racked will not start as it is. It asks for the topology level")
    assert accepted.endswith(f"own jobs: Job {lab.name}/classed ({urgent}), Job {lab.name}/old-classed ({urgent}).")
    assert target(lab, "train") == f"stock.{lab.name}.a"

    lab.admin.call("DELETE", local_queue(lab, f"spare.{lab.name}"))  # As a run that was cut short would leave it.
    done = lab.fairtime("import", "--take-over")

    assert done.returncode == 0, done.stderr
    assert [target(lab, name) for name in ("train", "eval")] == [f"fairtime.{pool}.{pool}-{team}" for team in "ab"]
    eventually(lambda: conditions({"status": lab.status()})["Ready"]["status"] == "True", "the tree to be in force")
    lab.until_running("checked")
    assert "example.com/rack" in lab.until_told("racked", "BadRequest")
    eventually(lambda: lab.standing(f"{pool}-a").get("held") == 6, "the old jobs to be charged")
    again = lab.fairtime("import", "--take-over", "-o", "json")
    assert json.loads(again.stdout)["queues"] == []
    assert [pod["metadata"]["uid"] for job in ("old", "old-classed") for pod in lab.running_pods(job)] == pods
    assert "classed" not in lab.running()

    lab.delete("old")
    lab.until_running("classed")
    assert lab.workload("classed")["status"]["admission"]["clusterQueue"] == f"fairtime.{pool}.{pool}-a"
    assert lab.stops() == []
    assert [each for each in lab.verdicts() if each.reason == "NotRequeued"] == []


@pytest.mark.usefixtures("tidy")
def test_flavors_told_apart_by_taints_keep_their_hosts_their_queue_names_and_their_jobs(lab):
    stem, prefix, hosts = f"stock.{lab.name}", f"stock-{lab.name}", {}
    for card, count in (("t4", 2), ("l4", 1)):
        taint = {"key": "card", "value": card, "effect": "NoSchedule"}
        hosts[card] = lab.add_hosts(count, taints=[taint], labels={"card": card})
        spec = {"nodeLabels": {"gpu-class": lab.name}, "tolerations": [taint]}
        create(lab, "resourceflavors", "ResourceFlavor", f"{stem}.{card}", spec=spec)
    for team, local, quotas in (("a", "tune", {"l4": 2, "t4": 5000}), ("b", "train", {"t4": 16})):
        flavors = [
            {"name": f"{stem}.{card}", "resources": [{"name": GPU, "nominalQuota": gpus}]}
            for card, gpus in quotas.items()
        ]
        spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}]}
        create(lab, "clusterqueues", "ClusterQueue", f"{stem}.{team}", spec=spec)
        add_local_queue(lab, local, f"{stem}.{team}")
    # It is too big for its queue's first flavor, and picks the hosts of the second.
    lab.running_pods(lab.submit("old", "tune", gpus=5, pod_spec={"nodeSelector": {"card": "t4"}}))
    lab.workload(lab.submit("slow", "train", gpus=8, pods=3, pod_spec={"terminationGracePeriodSeconds": 420}))

    tree = drafted(lab, f"Jobs for other hosts must name {prefix}-a.{prefix}-t4, or list pools")
    assert tree["spec"]["policy"].pop("maxGracePeriod") == "7m"
    lab.apply(tree)
    until_active(lab, tree)
    done = lab.fairtime("import", "--take-over", "--output=json")

    assert done.returncode == 0, done.stderr
    old, slow = json.loads(done.stdout)["refusedJobs"]
    assert (old["job"], old["running"], slow["running"]) == (f"Job {lab.name}/old", True, False)
    assert f"lead to pool {prefix}-l4 alone" in old["reason"]
    assert "is 420, and the most allowed is 300" in slow["reason"]
    lab.delete("slow")
    order = [pool["name"].removeprefix(f"{prefix}-") for pool in tree["spec"]["pools"]]

    def held():
        return {card: lab.standing(f"{prefix}-a", at).get("held", 0) for at, card in enumerate(order)}

    eventually(lambda: held() == {"t4": 5, "l4": 0}, "the old job to be charged where it runs")

    (pod,) = lab.running_pods(lab.submit("new", "tune", gpus=8))
    assert [pod["spec"]["nodeName"]] == hosts["l4"]
    lab.submit("barred", f"{prefix}-b.{prefix}-l4")
    assert "may hold at most 0 GPUs" in lab.until_told("barred", "NeverFits")
    lab.submit("gang", "train", gpus=8, pods=2)
    assert f"5 GPUs on 1 host that it could use: Job {lab.name}/old." in lab.until_told("gang", "OutsideJobsInTheWay")

    lab.delete("old")
    assert sorted(pod["spec"]["nodeName"] for pod in lab.running_pods("gang", 2)) == hosts["t4"]


@pytest.mark.usefixtures("tidy")
def test_racks_and_quota_that_was_not_lent_are_taken_over(lab):
    name, rack, team = f"stock.{lab.name}", "example.com/rack", f"stock-{lab.name}"
    lab.add_hosts(1, labels={rack: "small"})
    big = lab.add_hosts(2, labels={rack: "big"})
    levels = [{"nodeLabel": rack}, {"nodeLabel": "kubernetes.io/hostname"}]
    create(lab, "topologies", "Topology", name, spec={"levels": levels})
    flavor = {"nodeLabels": {"gpu-class": lab.name}, "topologyName": name}
    create(lab, "resourceflavors", "ResourceFlavor", name, spec=flavor)
    quota = {"name": name, "resources": [{"name": GPU, "nominalQuota": 24, "lendingLimit": 20}]}
    groups = [{"coveredResources": [GPU], "flavors": [quota]}]
    spec = {"cohortName": name, "namespaceSelector": {}, "resourceGroups": groups}
    create(lab, "clusterqueues", "ClusterQueue", name, spec=spec)
    add_local_queue(lab, "train", name)

    def submit(job):
        return lab.submit(job, "train", 8, pods=2, pod_annotations={"kueue.x-k8s.io/podset-required-topology": rack})

    def hosts(job):
        return sorted(pod["spec"]["nodeName"] for pod in lab.running_pods(job, 2))

    assert hosts(submit("old")) == big
    lab.workload(submit("waiting"))
    tree = drafted(lab, "fairtime.dev/guaranteed")
    assert tree["spec"]["budgets"][0]["poolGuaranteedGpus"] == {team: 4}
    lab.apply(tree)
    until_active(lab, tree)

    done = lab.fairtime("import", "--take-over", "--output=json")

    assert (done.returncode, json.loads(done.stdout)["refusedJobs"]) == (0, []), done.stderr
    lab.until_told("waiting", "OutsideJobsInTheWay")
    lab.delete("old")
    assert hosts("waiting") == big
    assert lab.workload("waiting")["status"]["admission"]["clusterQueue"] == f"fairtime.{team}.{team}"


@pytest.mark.usefixtures("stock")
def test_deleting_a_local_queue_stops_no_job_and_its_namesake_gets_the_waiting_ones(lab):
    lab.until_running(lab.submit("running", "train", gpus=7))
    lab.workload(lab.submit("waiting", "train", gpus=8))

    lab.admin.call("DELETE", local_queue(lab, "train"))
    eventually(lambda: "doesn't exist" in json.dumps(conditions(lab.workload("waiting"))), "Kueue to miss the queue")
    add_local_queue(lab, "train", f"stock.{lab.name}.spare")

    eventually(lambda: "doesn't exist" not in json.dumps(conditions(lab.workload("waiting"))), "Kueue to try it again")
    assert (lab.running(), lab.stops()) == ({"running"}, [])
    lab.delete("running")
    lab.until_running("waiting")
    assert lab.workload("waiting")["status"]["admission"]["clusterQueue"] == f"stock.{lab.name}.spare"
