"""An outage of the controller on real Kueue: what commands say, the bypass, and the watchdog."""

import json
import os
import signal
import sys
import time
from contextlib import contextmanager
from datetime import datetime

import pytest
from typer.testing import CliRunner

from e2e.faults.outages import LEASE
from e2e.lab.history import conditions
from e2e.lab.lab import KUEUE, TREE
from e2e.stack.controller import MANIFESTS, NAMESPACE
from e2e.stack.waiting import eventually
from fairtime.commands.app import app
from fairtime.kube.api import Api
from fairtime.kube.lease import LeaseState
from fairtime.model.totals import Totals, day_of
from fairtime.runtime.totals_store import TotalsStore
from tests.e2e.researcher import Researcher
from tests.e2e.test_manifests import may
from tests.e2e.test_uninstall import TOP, leave_mid_handover

WATCHDOG = "fairtime-watchdog"


@pytest.fixture(autouse=True)
def _no_bypass_is_left_on(lab):
    yield
    if lease(lab).bypass:
        lab.fairtime("bypass", "off")


def lease(lab):
    return LeaseState.read(lab.admin.call("GET", LEASE))


@contextmanager
def frozen(replicas):
    pid = replicas.started["controller"].process.pid
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def succeeds(lab, *args):
    done = lab.fairtime(*args, "-o", "json")
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def interrupt(lab, position, once):
    argv = [sys.executable, "-m", "fairtime", "bypass", position, f"--kubeconfig={lab.stack.kubeconfig}"]
    command = lab.stack.spawn(f"bypass-{position}", argv)
    eventually(once, f"`bypass {position}` to be under way")
    command.kill()


def ready(lab):
    return tuple(conditions(lab.admin.call("GET", TREE))["Ready"][key] for key in ("status", "reason"))


def gated(lab):
    return "admissionChecksStrategy" in lab.admin.call("GET", f"{KUEUE}/clusterqueues/fairtime.{lab.name}.a")["spec"]


def stored(lab):
    totals, store = Totals(), TotalsStore(Api(lab.stack.kubeconfig), NAMESPACE)
    for _, day in store.read(day_of(time.time() - 3600), day_of(time.time()), runs=True):
        totals.add(day)
    return totals


def evict(lab, job):
    """As Kueue would for a queue that reclaims from anyone."""
    eviction = {"type": "Evicted", "status": "True", "reason": "Preempted", "message": ""}
    value = eviction | {"lastTransitionTime": "2020-01-01T00:00:00Z"}
    url = f"{lab.admin.server}{KUEUE}/namespaces/{lab.name}/workloads/{lab.workload(job)['metadata']['name']}/status"
    patch = [{"op": "add", "path": "/status/conditions/-", "value": value}]
    return lab.admin.session.patch(url, json=patch, headers={"Content-Type": "application/json-patch+json"})


def test_a_frozen_controller_is_told_of_bypassed_and_takes_over_again(lab, replicas, tmp_path):
    (busy,) = lab.add_hosts(1)
    lab.commit({"a": 3, "b": 1})
    pushy = {"metadata": {"name": lab.name}, "value": TOP - 1, "kind": "WorkloadPriorityClass"}
    lab.admin.call("POST", f"{KUEUE}/workloadpriorityclasses", pushy | {"apiVersion": "kueue.x-k8s.io/v1beta2"})
    (pod,) = lab.running_pods(lab.submit("runner", "b", 8, "1h"))
    for job in ("parked", "held", "chosen"):
        lab.submit(job, "a", 1, "1h")
        eventually(lambda job=job: lab.verdict(job), f"{job} to be parked")
    me = Researcher(lab, "local", role="edit", budgets=False)
    assert succeeds(lab, "bypass", "off")["wasBypassed"] is False
    assert "outage" not in succeeds(lab, "resume")

    with frozen(replicas):
        froze_at = time.time()
        state = json.dumps(lab.state("held") | {"held": True})
        lab.patch_workload(
            "held", {"metadata": {"annotations": {"fairtime.dev/state": state}}, "spec": {"active": False}}
        )
        leave_mid_handover(lab, "chosen", "runner", busy)
        lab.add_hosts(1)
        eventually(lambda: not lease(lab).working(time.time()), "the Lease to lapse")

        extended = me.run("extend", "runner", "1h", "-o", "json")
        drained = lab.fairtime("drain", busy, "--now", "--namespace=default")
        succeeds(lab, "drain", busy, "--cancel")
        last_seen = json.loads(extended.stdout)["outage"]["lastSeen"]
        assert froze_at - 15 < datetime.fromisoformat(last_seen).timestamp() <= froze_at
        assert (extended.exit_code, json.loads(extended.stdout)["granted"]) == (1, False)
        assert "was last seen at" in extended.stderr
        reasons = {job["name"]: job["reason"] for job in succeeds(lab, "jobs", "-n", lab.name)["jobs"]}
        assert reasons["parked"] == "ControllerDown"
        (tree := tmp_path / "tree.yaml").write_text(json.dumps(lab.tree({"a": 1, "b": 1})))
        for command in (
            *([each] for each in ("status", "jobs", "report", "pause", "resume")),
            ["explain", "parked", "-n", lab.name],
            ["submit", "--name=sent", "--image=none", "--queue=a", "--gpus=1", "--min-runtime=1h", "-n", lab.name],
            ["plan", str(tree)],
            ["import", "--take-over", "--dry-run"],
        ):
            told = CliRunner().invoke(app, [*command, "-o", "json", f"--kubeconfig={lab.stack.kubeconfig}"])
            assert "was last seen at" in told.stderr, (command, told.exception)
            assert json.loads(told.stdout)["outage"]["lastSeen"] == last_seen
        lab.admin.call("DELETE", f"{lab.path('Job', 'sent')}?propagationPolicy=Background")
        assert "was last seen at" in drained.stderr
        assert "will be drained once the controller is back" in drained.stdout
        assert "stop now" not in drained.stdout
        assert lab.fairtime("bypass", "on", "--namespace=default").returncode == 2

        interrupt(lab, "on", once=lambda: lease(lab).bypass)
        first = succeeds(lab, "bypass", "on", "--reason=a bad release")
        lab.submit("brief", "a", 4, "1h", seconds=5, terms={"user": "ann"})
        lab.until_running("parked", "held", "chosen", "brief")
        assert (first["wasBypassed"], first["outage"]["bypass"]["reason"]) == (True, "a bad release")
        assert (lab.quota("a"), lab.quota("b"), ready(lab)) == (12, 4, ("False", "Bypassed"))
        # Kueue alone would stop its teammates for it, and the runner, whose team is over its quota.
        lab.submit("pushy", "a", 8, labels={"kueue.x-k8s.io/priority-class": lab.name})
        eventually(lambda: conditions(lab.workload("pushy")).get("QuotaReserved"), "Kueue to try the job")
        eventually(lambda: not lab.workload("runner")["status"].get("admissionChecks"), "the check to go")
        assert "has not named it as a victim" in evict(lab, "runner").text
        eventually(lambda: lab.runs("brief")[0].outcome == "finished", "the brief job to end")
        again = succeeds(lab, "bypass", "on")
        assert (again["wasBypassed"], again["changes"]) == (True, [])
        assert again["charged"]["since"] == first["charged"]["until"]

    eventually(lambda: lease(lab).working(time.time()), "the thawed replica to stand by")
    written = len(replicas.writes())
    lab.until_running(lab.submit("spare", "spare"), lab.submit("late", "b", 2, "1h"))
    replicas.after_cycles(1)
    assert [each for each in replicas.writes()[written:] if "/configmaps" not in each] == []
    assert (gated(lab), "although a controller stands by" in lab.fairtime("doctor").stdout) == (False, True)

    interrupt(lab, "off", once=lambda: gated(lab))
    off = succeeds(lab, "bypass", "off")

    totals = stored(lab)
    until = totals.through
    assert (off["bypassed"], "outage" in off, until > lab.runs("late")[0].start) == (False, False, True)
    for team in ("a", "b"):
        runs = [run for run in lab.runs() if run.queue == team]
        held, rounding = sum(run.gpu_seconds(0, until) for run in runs), 1.5 * sum(run.gpus for run in runs)
        assert totals.pools[lab.name].budgets[team].delivered == pytest.approx(held, abs=rounding)
    (brief,) = (job for job in totals.runs.jobs.values() if job.facts.name == f"Job {lab.name}/brief")
    assert (brief.facts.terms.user, brief.end.ending) == ("ann", "Succeeded")
    assert brief.charged == pytest.approx(lab.runs("brief")[0].gpu_seconds(0, until), abs=6)
    for job in ("runner", "parked", "held", "chosen", "late"):
        lab.until_told(job, "Protected")
        assert (lab.state(job)["turn"]["window"], lab.workload(job)["spec"]["priority"]) == (3600, TOP)
    lab.until_told("pushy", "StartReserved")
    eventually(lambda: ready(lab) == ("True", "InForce"), "the tree to be in force")
    assert (lab.stops(), lab.running_pods("runner")[0]["metadata"]["uid"]) == ([], pod["metadata"]["uid"])

    lab.until_running(lab.submit("owed", "a", 3, "1h"))
    assert [run.job for run in lab.stops()] == ["spare"]


def test_the_watchdog_does_both_with_its_own_rights_and_leaves_an_operators_bypass(lab, replicas, request):
    stack, who = lab.stack, f"system:serviceaccount:{NAMESPACE}:{WATCHDOG}"
    stack.kubectl("apply", "--filename", str(MANIFESTS / "watchdog" / "rbac.yaml"))
    request.addfinalizer(lambda: stack.kubectl("delete", "--filename", str(MANIFESTS / "watchdog" / "rbac.yaml")))
    lab.add_hosts(1)
    lab.commit({"a": 1})
    flags = ["--after=15s", "--steady=1s", f"--kubeconfig={stack.kubeconfig_for(NAMESPACE, WATCHDOG)}"]
    dog = stack.spawn("watchdog", [sys.executable, "-m", "fairtime", "watchdog", *flags])
    request.addfinalizer(dog.stop)

    replicas.kill()
    placeholder = f"/api/v1/namespaces/{NAMESPACE}/pods/placeholder"
    pod = stack.admin.call("GET", f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/fairtime")["spec"]["template"][
        "spec"
    ]
    metadata = {"name": "placeholder", "labels": {"fairtime.dev/placeholder": lab.name}}
    stack.admin.call(
        "POST", placeholder.rpartition("/")[0], {"metadata": metadata, "spec": pod | {"nodeSelector": {"no": "host"}}}
    )
    lab.until_running(lab.submit("job", "a", 8, "1h", terms={"user": "ann"}))
    assert lease(lab).bypass.by_watchdog
    replicas.usual()
    lab.until_told("job", "Protected")

    assert (lease(lab).bypass, gated(lab), lab.stops()) == (None, True, [])
    (job,) = (job for job in stored(lab).runs.jobs.values() if job.facts.name == f"Job {lab.name}/job")
    assert (job.facts.terms.user, job.charged > 0) == ("ann", True)
    assert stack.admin.request("GET", placeholder).status_code == 404
    assert "forbidden" not in dog.log.read_text()
    for verb, resource in (("patch", "nodes"), ("delete", "pods"), ("patch", "jobs.batch"), ("list", "secrets")):
        assert not may(stack, verb, resource, user=who)

    lab.patch(LEASE, {"metadata": {"annotations": {"fairtime.dev/last-cycle": "2999-01-01T00:00:00Z"}}})
    eventually(lambda: lease(lab).cycled_at < time.time(), "the leader to replace a cycle from a fast clock")

    succeeds(lab, "bypass", "on")
    seen = set()
    eventually(lambda: seen.add(lease(lab).cycled_at) or max(seen) - min(seen) > 3, "steady cycles")
    assert not lease(lab).bypass.by_watchdog
    assert lab.fairtime("uninstall").returncode == 2

    replicas.stop()
    day = f"configmap/fairtime-totals-{day_of(time.time())}"
    stack.kubectl("patch", day, "-n", NAMESPACE, "--patch", '{"immutable": true}')
    uncharged = lab.fairtime("bypass", "off")
    stack.kubectl("delete", day, "-n", NAMESPACE)
    assert (uncharged.returncode, "could not be charged" in uncharged.stdout, lease(lab).bypass) == (1, True, None)

    succeeds(lab, "bypass", "on")
    lab.add_hosts(1)
    lab.delete("job")
    lab.until_running(lab.submit("newcomer", "a", 1, "1h"))
    time.sleep(2)  # Kueue's times are in whole seconds.
    succeeds(lab, "uninstall")
    eventually(lambda: lab.workload("newcomer")["spec"]["priority"] == TOP, "the watch to bring its new priority")
    assert f"Job {lab.name}/newcomer" in [job.facts.name for job in stored(lab).runs.jobs.values() if job.charged]
    queue = lab.admin.call("GET", f"{KUEUE}/clusterqueues/fairtime.{lab.name}.a")["spec"]
    assert (lease(lab).bypass, queue["preemption"]["withinClusterQueue"]) == (None, "LowerPriority")
    eventually(lambda: not lab.admin.call("GET", f"{KUEUE}/admissionchecks")["items"], "the check to go")
    assert "has no admission check" in lab.fairtime("bypass", "on").stderr
