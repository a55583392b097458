"""`fairtime explain` on real Kueue, for a researcher who has `view` in one namespace and `fairtime-view`."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

from e2e.lab import Lab
from e2e.lab.lab import KUEUE
from e2e.lab.manifests import QUEUE, Work
from e2e.stack.waiting import eventually
from fairtime.commands.app import app
from fairtime.model.durations import format_duration, parse_duration
from fairtime.model.wording import format_time
from tests.e2e.researcher import Researcher

LONG = "10m"
POOLS = ("shares", "owed", "big", "sick", "bare", "mig", "pods", "turns", "exits")
BUDGETS = [
    {"name": "language", "share": 1},
    {"name": "pretraining", "parent": "language", "share": 1},
    {"name": "evals", "parent": "language", "share": 1},
    {"name": "robotics", "share": 1},
]


@pytest.fixture(scope="module")
def lab(stack, history, replicas):
    """One for the whole file. Each story has a pool of its own, so they do not meet."""
    replicas.usual()
    lab = Lab(stack, history)
    for pool in POOLS:
        lab.add_hosts(2 if pool in ("big", "sick") else 1, 0 if pool == "bare" else 8, f"{lab.name}-{pool}")
    fields = {"mig": {"migProfiles": ["1g.10gb"]}}
    lab.commit(BUDGETS, [lab.pool(f"{lab.name}-{pool}", **fields.get(pool, {})) for pool in POOLS], usageWindow="2m")
    yield lab
    for binding in stack.kubectl("get", "clusterrolebindings", "-o", "name").stdout.split():
        if lab.name in binding:
            stack.kubectl("delete", binding)
    lab.close()
    replicas.check_logs()


@pytest.fixture(scope="module")
def me(lab):
    return Researcher(lab, "researcher")


@pytest.fixture(scope="module")
def full(lab):
    """The first pool, held half by each department, and two jobs of `language` that want all of it."""
    lab.until_running(lab.submit("holder", "pretraining", 3, LONG), lab.submit("minor", "evals", 1, LONG))
    lab.until_running(lab.submit("rival", "robotics", 4, LONG))
    lab.running_pods("holder")
    lab.submit("modest", "evals", 8, LONG)
    lab.until_told(lab.submit("teammate", "pretraining", 8, LONG), "OthersGoFirst")


def queue(lab, pool, team="evals"):
    return f"{team}.{lab.name}-{pool}"


def gist(answer):
    return answer["outlook"], answer["layer"]


def also(answer):
    return {finding["code"]: finding["message"] for finding in answer["also"]}


def create(lab, manifest):
    return json.loads(
        lab.stack.kubectl("create", "-n", lab.name, "-f-", "-ojson", input=json.dumps(manifest)).stdout,
    )


def autoscaler_says(lab, about, reason, message):
    """No autoscaler runs here, so the test leaves the Event that one would."""
    event = {"involvedObject": about, "reason": reason, "message": message, "type": "Warning"}
    event |= {"metadata": {"generateName": "autoscaler-"}, "source": {"component": "cluster-autoscaler"}}
    return lab.admin.call("POST", f"/api/v1/namespaces/{about['namespace']}/events", event)


@contextmanager
def stopped(replicas):
    replicas.stop()
    try:
        yield
    finally:
        replicas.usual()


def test_a_running_job_is_found_by_each_of_its_names(lab, me, full):
    workload, pod = lab.workload("holder")["metadata"]["name"], lab.pods("holder")[0]["metadata"]["name"]

    for name in ("holder", "Job/holder", "jobs.batch/holder", pod, f"po/{pod}", workload):
        result = me.asks(name)
        (answer,) = result["answers"]
        assert (answer["workload"], answer["outlook"], answer["reason"]["code"]) == (workload, "running", "Protected")
        assert result["notChecked"] == []


def test_it_runs_as_a_kubectl_plugin(lab, me, full):
    env = os.environ | {"PATH": str(Path(sys.executable).parent), "KUBECONFIG": str(me.kubeconfig)}
    argv = [lab.stack.kubectl("version", "--client").args[0], "fairtime", "explain", "holder", "-n", lab.name]

    result = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)

    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith(f"Job {lab.name}/holder is running.")


def test_a_team_over_its_share_gets_the_recorded_reason_and_an_estimate(lab, me, full):
    answer = me.until("teammate", "OthersGoFirst")

    assert gist(answer) == ("notYet", "budget")
    assert answer["reason"]["message"] == lab.verdict("teammate")["message"]
    assert (answer["start"]["basis"], answer["place"]) == ("estimated", 1)
    assert answer["start"]["at"] >= me.asks("holder")["answers"][0]["protectedUntil"]


def test_protected_jobs_in_the_way_give_a_reserved_start_and_then_estimates(lab, me):
    lab.until_running(lab.submit("occupant", queue(lab, "owed"), 8, LONG))
    lab.until_told(lab.submit("first", queue(lab, "owed", "robotics"), 2, "1h"), "StartReserved")
    lab.submit("second", queue(lab, "owed", "robotics"), 1, "1h")

    first, second = me.until("first", "StartReserved"), me.until("second", "ProtectedJobsInTheWay")

    assert first["start"] == {"at": format_time(lab.state("first")["booking"]["at"]), "basis": "reserved"}
    assert gist(second) == ("notYet", "pool")
    assert second["start"]["basis"] == "estimated"
    assert second["start"]["at"] >= re.findall(r"protected until (\S+Z)", second["reason"]["message"])[0]


def test_a_team_loses_with_its_department(lab, me, full):
    answer = me.until("modest", "OthersGoFirst")

    assert gist(answer) == ("notYet", "budget")
    assert "language used" in answer["reason"]["message"]
    assert "within it, evals" in also(answer)["Standing"]


def test_hosts_held_for_a_big_job_name_the_window_that_starts_it_now(lab, me):
    small, other = queue(lab, "big"), queue(lab, "big", "robotics")
    lab.until_running(lab.submit("neighbour", small, 8, "1h"), lab.submit("tenant", small, 4, LONG))
    lab.until_told(lab.submit("big", other, 8, LONG), "StartReserved")
    lab.submit("latecomer", small, 4, "1h")

    answer = me.until("latecomer", "HostsReserved")

    assert gist(answer) == ("notYet", "pool")
    assert "/big" in answer["reason"]["message"]
    assert answer["help"][0].startswith("Set `fairtime.dev/min-runtime`")
    assert answer["endsBy"] < format_time(lab.state("big")["booking"]["at"])
    told = lab.stack.kubectl("get", "events", "-n", lab.name, "--field-selector=reason=HostsReserved", "-o=json")
    details = json.loads(json.loads(told.stdout)["items"][-1]["metadata"]["annotations"]["fairtime.dev/Details"])
    assert format_time(details["endsBy"]) == answer["endsBy"]

    (window,) = re.findall(r"(\w+) at most", answer["help"][0])
    shorter = format_duration(parse_duration(window) - 60)  # The advice holds at the moment when it is given.
    lab.patch(lab.path("Job", "latecomer"), {"metadata": {"annotations": {"fairtime.dev/min-runtime": shorter}}})
    lab.until_running("latecomer")


def test_requests_that_can_never_start(lab, me):
    lab.submit("misspelt", "evalz")
    lab.submit("huge", "evals", 16, LONG)
    lab.submit("slice", queue(lab, "mig"), 1, LONG, resource="nvidia.com/mig-3g.40gb")

    misspelt, huge = me.until("misspelt", "NoSuchQueue"), me.until("huge", "NeverFits")
    profile = me.until("slice", "NotOffered")

    assert [gist(each) for each in (misspelt, huge, profile)] == [
        ("never", each) for each in ("queue", "hosts", "pool")
    ]
    assert "one of: evals, pretraining, robotics, spare," in misspelt["help"][0]
    assert misspelt["help"][0].endswith("The nearest is evals.")
    assert me.asks("huge")["notChecked"] == []
    assert "offers nvidia.com/mig-1g.10gb" in profile["reason"]["message"]


def test_no_node_advertises_the_gpu_and_the_cloud_has_none(lab, me):
    status = {"kind": "ConfigMap", "namespace": "kube-system", "name": "cluster-autoscaler-status"}
    event = autoscaler_says(lab, status, "ScaleUpFailed", "Failed adding 1 nodes to group gpu due to OutOfResource")
    lab.submit("driverless", queue(lab, "bare"), 1, LONG)

    answer = me.until("driverless", "NoGPUsAdvertised")
    as_operator = CliRunner().invoke(
        app, ["explain", "driverless", "-n", lab.name, f"--kubeconfig={lab.stack.kubeconfig}"]
    )

    lab.admin.call("DELETE", f"/api/v1/namespaces/kube-system/events/{event['metadata']['name']}")
    assert gist(answer) == ("never", "hosts")
    assert "advertises nvidia.com/gpu" in answer["reason"]["message"]
    assert "Events in namespace kube-system: you lack the right" in me.text("driverless")
    assert "due to OutOfResource" in as_operator.stdout


def test_a_sick_host_is_not_called_never(lab, me):
    host = lab.hosts[4]
    assert lab.fairtime("drain", host, "--reason", "a fan has failed").returncode == 0
    eventually(lambda: lab.status()["summary"].get("health", {}).get("hosts"), "the host to be reported")
    lab.submit("wide", queue(lab, "sick"), 8, LONG, pods=2)

    answer = me.until("wide", "HostsOutOfService")

    assert gist(answer) == ("notYet", "hosts")
    assert f"{host} (a fan has failed)" in also(answer)["HostsSick"]


def test_admitted_with_an_image_that_fails(lab, me):
    lab.submit("imageless", queue(lab, "pods"), 1, LONG, pod_annotations={"stack.test/start": "never"})

    answer = me.until("imageless", "ImagePullBackOff")

    assert gist(answer) == ("stuck", "pods")
    assert "image none" in answer["reason"]["message"]


def test_admitted_and_unschedulable_and_then_refused_by_the_cloud(lab, me):
    spread = [{"topologyKey": "example.com/absent", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    lab.submit("homeless", queue(lab, "pods"), 1, LONG, pod_spec={"topologySpreadConstraints": spread})

    before = me.until("homeless", "Unschedulable")
    pod = {key: lab.pods("homeless")[0]["metadata"][key] for key in ("namespace", "name", "uid")}
    autoscaler_says(lab, pod | {"kind": "Pod"}, "FailedScaleUp", "Node scale up failed: GCE quota exceeded.")
    after = me.until("homeless", "FailedScaleUp")

    assert (gist(before), gist(after)) == (("stuck", "scheduler"), ("stuck", "cloud"))
    assert "topology spread constraints" in also(after)["Unschedulable"]
    assert "quota exceeded" in after["reason"]["message"]


def test_admitted_and_its_pods_refused(lab, me):
    lab.submit("refused", queue(lab, "pods"), 1, LONG, pod_spec={"runtimeClassName": "absent"})

    answer = me.until("refused", "FailedCreate")

    assert gist(answer) == ("stuck", "pods")
    assert 'RuntimeClass "absent" not found' in answer["reason"]["message"]


def test_a_stop_is_explained_after_its_events_are_gone(lab, me):
    lab.until_running(lab.submit("victim", queue(lab, "turns"), 8, "1s", terms={"resumable": "false"}))
    lab.until_running(lab.submit("successor", queue(lab, "turns", "robotics"), 4, LONG))
    lab.until_told("victim", "NotRequeued")
    lab.admin.call("DELETE", f"/api/v1/namespaces/{lab.name}/events?fieldSelector=involvedObject.name=victim")

    answer = me.until("victim", "NotRequeued")

    assert answer["outlook"] == "stopped"
    assert answer["lastStop"]["at"] == format_time(lab.state("victim")["lastStop"]["at"])
    assert answer["lastStop"]["code"] == "TurnOver"
    assert f"Job {lab.name}/successor of team robotics" in answer["lastStop"]["message"]


def test_a_stopped_job_that_is_slow_to_exit_is_not_said_to_be_protected(lab, me):
    slow = {"pod_annotations": {"stack.test/exit-after": "never"}, "pod_spec": {"terminationGracePeriodSeconds": 30}}
    (pod,) = lab.running_pods(lab.submit("slow", queue(lab, "exits"), 8, "1s", kind="StatefulSet", **slow))
    lab.submit("next", queue(lab, "exits", "robotics"), 4, LONG)
    lab.until_told("next", "AwaitingExit")

    answer = me.until("slow", "Stopping")

    assert (gist(answer), answer["lastStop"]["code"]) == (("notYet", "kueue"), "TurnOver")
    lab.patch(lab.path("Pod", pod["metadata"]["name"]), {"metadata": {"annotations": {"stack.test/exit-after": "0"}}})
    lab.until_running("next")


def test_a_deployment_has_an_answer_for_each_pod(lab, me):
    lab.submit("server", queue(lab, "pods"), 1, LONG, kind="Deployment", pods=2)
    pod = lab.running_pods("server", 2)[0]["metadata"]["name"]

    assert [answer["outlook"] for answer in me.asks("deploy/server")["answers"]] == ["running"] * 2
    assert [answer["owner"] for answer in me.asks(pod)["answers"]] == [f"Pod {pod}"]


def test_a_cron_job_is_explained_by_its_job_and_a_namesake_needs_a_kind(lab, me):
    job = Work("nightly", "evals", 16).manifest()
    template = {"metadata": {"labels": job["metadata"]["labels"]}, "spec": job["spec"]}
    spec = {"schedule": "0 3 * * *", "jobTemplate": template}
    create(lab, {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec})
    assert me.until("nightly", "NoJob")["outlook"] == "notQueued"

    lab.stack.kubectl("create", "job", "nightly-1", "--from=cronjob/nightly", "-n", lab.name)
    assert me.until("nightly", "NeverFits")["owner"] == "Job nightly-1"

    create(lab, job)
    assert "Fix: write job/nightly or cronjob/nightly" in me.refusal("nightly")


def test_jobs_outside_the_line(lab, me):
    unlabelled = Work("unlabelled", "", 0).manifest()
    del unlabelled["metadata"]["labels"][QUEUE]
    create(lab, unlabelled)
    foreign = {"metadata": {"name": "theirs"}, "spec": {"clusterQueue": "theirs"}}
    create(lab, {"apiVersion": KUEUE.removeprefix("/apis/"), "kind": "LocalQueue"} | foreign)
    lab.submit("foreign", "theirs")
    lab.submit("brief", queue(lab, "pods"), 1, LONG, seconds=0.1)
    empty = Work("scaled-down", "evals", kind="Deployment", pods=0).manifest()
    create(lab, empty)
    create(lab, Work("podless", "evals", kind="Deployment", pod_spec={"runtimeClassName": "absent"}).manifest())

    assert gist(me.until("unlabelled", "NoQueueLabel")) == ("notQueued", "queue")
    assert gist(me.until("foreign", "NotManaged")) == ("unknown", "kueue")
    assert gist(me.until("scaled-down", "NoReplicas")) == ("notQueued", None)
    assert gist(me.until("podless", "NoWorkload")) == ("unknown", "kueue")
    assert me.until("brief", "Succeeded")["outlook"] == "finished"


def test_a_name_that_is_not_found_gets_a_hint(lab, me, full):
    assert f"namespace {lab.name} has no job named holdr. Fix: try job/holder" in me.refusal("holdr")
    assert "write `holder -n evals`" in me.refusal("evals/holder")
    assert "nodes are not jobs" in me.refusal("node/holder")
    assert "you may not list jobs," in me.refusal("holder", "-n", "kube-system")


def test_missing_rights_are_named_and_the_rest_is_still_told(lab, full):
    kubectl = lab.stack.kubectl
    kubectl("create", "clusterrole", lab.name, "--verb=get,list", "--resource=jobs,events")
    no_budgets, no_workloads = Researcher(lab, "local", budgets=False), Researcher(lab, "narrow", role=lab.name)

    first, second = no_budgets.until("holder", "Protected"), no_workloads.until("holder", "Protected")
    unread = [[gap["what"] for gap in each.asks("holder")["notChecked"]] for each in (no_budgets, no_workloads)]

    kubectl("delete", "clusterrole", lab.name)
    assert (first["reason"]["source"], second["reason"]["source"]) == ("fairtime", "fairtime, in an Event")
    assert [what.split(",")[0] for what in unread[0]] == ["BudgetTrees", "the controller's snapshot"]
    assert unread[1] == [f"{kind} in namespace {lab.name}" for kind in ("Workloads", "Pods", "LocalQueues")]


def test_the_shipped_role_shows_no_other_namespaces_workloads(lab, me):
    whose = f"--as=system:serviceaccount:{lab.name}:researcher"

    assert lab.stack.kubectl("auth", "can-i", "list", "workloads", "-A", whose, check=False).stdout.strip() == "no"


def test_the_controller_is_down(lab, me, full, replicas):
    with stopped(replicas):
        lab.workload(lab.submit("unseen", "evals", 1, LONG))
        unseen, waiting = (me.asks(job)["answers"][0] for job in ("unseen", "teammate"))

    assert unseen["reason"]["code"] == waiting["reason"]["code"] == "ControllerDown"
    assert gist(waiting) == ("notYet", "controller")
    assert "OthersGoFirst" in also(waiting)
