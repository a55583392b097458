"""`fairtime uninstall` on real Kueue, with the controller dead."""

import json

from e2e.lab.history import conditions
from e2e.lab.lab import KUEUE, TREE
from e2e.stack.waiting import eventually
from tests.e2e.researcher import SNAPSHOT

TOP = 2_147_483_647
STATE = "fairtime.dev/state"
THEIRS = {"key": "example.com/repair", "effect": "PreferNoSchedule"}
RACK = "example.com/rack"
BUDGETS = [{"name": "a", "share": 3, "guaranteedGpus": 2}, {"name": "b", "share": 1}]


def versions(lab):
    collections = ("clusterqueues", "cohorts", "admissionchecks", f"namespaces/{lab.name}/workloads")
    items = [item for each in collections for item in lab.admin.call("GET", f"{KUEUE}/{each}")["items"]]
    return {item["metadata"]["uid"]: item["metadata"]["generation"] for item in items}


def taints(lab, host):
    return lab.admin.call("GET", f"/api/v1/nodes/{host}")["spec"].get("taints", [])


def lending_limits(lab):
    (group,) = lab.admin.call("GET", f"{KUEUE}/clusterqueues/fairtime.{lab.name}.a")["spec"]["resourceGroups"]
    return [each["lendingLimit"] for each in group["flavors"][0]["resources"] if "lendingLimit" in each]


def leave_mid_handover(lab, chosen, victim, host):
    """What a controller leaves if it dies just before it writes the quotas. The check keeps Kueue off meanwhile."""
    stop = {"at": 1, "code": "TurnOver", "message": "Its turn is over.", "successor": "gone"}
    state = json.dumps(lab.state(victim) | {"stop": stop})
    lab.patch_workload(victim, {"metadata": {"annotations": {STATE: state}}, "spec": {"priority": 2_000_001_001}})
    pin = [
        {"key": "fairtime.dev/pin", "operator": "NotIn", "values": ["1-0"]},
        {"key": "kubernetes.io/hostname", "operator": "In", "values": [host]},
    ]
    pod_sets = json.loads(json.dumps(lab.workload(chosen)["spec"]["podSets"]))
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": pin}]}}
    pod_sets[0]["template"]["spec"]["affinity"] = {"nodeAffinity": required}
    turn = json.dumps({"turn": {"at": 1, "window": 60, "spots": [[host, 0, 1]]}})
    lab.patch_workload(
        chosen, {"metadata": {"annotations": {STATE: turn}}, "spec": {"priority": TOP, "podSets": pod_sets}}
    )


def test_it_frees_every_job_stops_none_and_leaves_quotas_by_share(lab, replicas):
    pools = [lab.pool(topology=[RACK])]
    (busy,) = lab.add_hosts(1, labels={RACK: "r1"})
    lab.commit(BUDGETS, pools)
    lab.until_running(lab.submit("runner", "b", gpus=8, window="1h"))
    (sick,) = lab.add_hosts(1, labels={RACK: "r2"}, taints=[THEIRS])
    assert lab.fairtime("drain", sick, "--reason", "a fan").returncode == 0
    eventually(lambda: len(taints(lab, sick)) == 2, "the host to be tainted")
    for job in ("parked", "held", "chosen", "paused"):
        lab.submit(job, "a")
    # The admission policy refuses a bad window at once, so the tree makes this one bad afterwards.
    lab.submit("rejected", "a", window="8h")
    lab.commit(BUDGETS, pools, maxMinRuntime="2h")
    lab.until_told("rejected", "BadRequest")
    for job in ("parked", "held", "chosen", "paused"):
        eventually(lambda job=job: lab.verdict(job), f"{job} to be parked")

    refused = lab.fairtime("uninstall", "--namespace=default")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "kubectl --namespace fairtime-system scale deployment fairtime --replicas=0" in refused.stderr

    replicas.kill()
    lab.patch_workload("held", {"metadata": {"annotations": {STATE: '{"held":true}'}}, "spec": {"active": False}})
    lab.patch_workload("paused", {"spec": {"active": False}})
    leave_mid_handover(lab, "chosen", "runner", busy)
    kept = {"karpenter.sh/do-not-disrupt": "true", "fairtime.dev/kept": "karpenter.sh/do-not-disrupt"}
    lab.patch(f"/api/v1/nodes/{busy}", {"metadata": {"annotations": kept}})
    before = versions(lab)
    dry = lab.fairtime("uninstall", "--dry-run")
    assert dry.returncode == 0, dry.stderr
    assert f"Job {lab.name}/held: release its hold" in dry.stdout
    assert (versions(lab), len(taints(lab, sick))) == (before, 2)

    done = lab.fairtime("uninstall")

    assert done.returncode == 0, done.stderr
    assert f"Node {sick} takes jobs again, and was drained for: a fan" in done.stdout
    assert done.stdout.index("delete localqueues") < done.stdout.index("delete clusterqueues")
    assert lab.admin.request("GET", SNAPSHOT).status_code == 404
    racked = lab.submit("new", "a", pod_annotations={"kueue.x-k8s.io/podset-required-topology": RACK})
    lab.until_running("parked", "held", "chosen", "rejected", racked)
    assert lending_limits(lab) == ["10"]
    assert (lab.quota("a"), lab.quota("b"), lab.quota()) == (12, 4, 0)
    assert taints(lab, sick) == [THEIRS]
    assert not kept.keys() & lab.admin.call("GET", f"/api/v1/nodes/{busy}")["metadata"].get("annotations", {}).keys()
    assert lab.workload("paused")["spec"]["active"] is False
    chosen = lab.workload("chosen")
    assert (chosen["spec"]["priority"], lab.workload("runner")["spec"]["priority"]) == (0, TOP)
    assert "fairtime.dev" not in json.dumps([chosen["spec"], chosen["metadata"].get("annotations"), conditions(chosen)])
    eventually(lambda: not lab.admin.call("GET", f"{KUEUE}/admissionchecks")["items"], "the check to go")

    # Its team is within its quota and the runner's is over, so only the runner's priority keeps it running.
    lab.submit("owed", "a", gpus=7)
    eventually(lambda: conditions(lab.workload("owed")).get("QuotaReserved"), "Kueue to try the job")
    lab.admin.call("DELETE", TREE)
    again = lab.fairtime("uninstall", "-o", "json")
    assert (again.returncode, json.loads(again.stdout)["changes"]) == (0, [])
    assert lab.stops() == []

    replicas.usual()
    lab.commit(BUDGETS, pools)
    lab.until_told("owed", "StartReserved")
    assert lending_limits(lab) == []
    assert lab.stops() == []


def test_a_dry_run_names_the_hosts_of_jobs_from_before_a_change_to_their_pool(lab):
    (host,) = lab.add_hosts(1, labels={RACK: "r1"})
    lab.commit(BUDGETS)
    lab.until_running(lab.submit("old", "a", window="1h"))

    lab.commit(BUDGETS, [lab.pool(topology=[RACK])])

    assert f"before their pool was changed run on {host}." in lab.fairtime("uninstall", "--dry-run").stdout
