"""The last release hands a busy cluster over to this checkout, in the steps of docs/tasks/upgrade.md."""

import json
import subprocess

import pytest

from e2e.lab import Lab
from e2e.lab.lab import KUEUE
from e2e.stack.controller import FAIRTIME, install, remove, start_controller, wait_for_policies
from e2e.stack.tools import CHECKOUT
from e2e.stack.waiting import eventually
from tests.e2e.replicas import HASTE

RELEASE = "c0ddf73"
EAGER_TOTALS = "--totals-interval=1s"


@pytest.fixture
def release(tmp_path):
    """Its code and its manifests."""
    git = ["git", "-C", CHECKOUT, "archive", RELEASE, "controller", "manifests"]
    archive = subprocess.run(git, capture_output=True, check=False)
    if archive.returncode != 0:
        pytest.skip(f"THE UPGRADE IS NOT TESTED. It needs the commit {RELEASE}: run `git fetch --unshallow`.")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    return tmp_path


@pytest.fixture
def lab(release, stack, history, replicas):
    """With the release's manifests, and no controller."""
    replicas.stop()
    remove(stack)
    install(stack, release / "manifests")
    lab = Lab(stack, history)
    yield lab
    if old := stack.processes.get("release"):
        old.stop()
    lab.close()
    install(stack)
    wait_for_policies(stack)
    replicas.check_logs()


def totals(lab, program=FAIRTIME):
    """By pool and team. A pool's own are under the team ""."""
    report = subprocess.check_output([*program, "report", "--output=json", f"--kubeconfig={lab.stack.kubeconfig}"])
    pools = json.loads(report)["pools"]
    return {(pool["name"], row["name"]): row for pool in pools for row in (pool["total"], *pool["budgets"])}


def windows(lab, *jobs):
    pods = {job: lab.running_pods(job)[0]["metadata"] for job in jobs}
    return {job: (pod["uid"], pod["annotations"]["fairtime.dev/protected-until"]) for job, pod in pods.items()}


def shielded(lab, job):
    """Whether the API server would refuse Kueue's eviction of it."""
    path = f"{KUEUE}/namespaces/{lab.name}/workloads/{lab.workload(job)['metadata']['name']}"
    workload = lab.admin.call("GET", path)
    conditions = [each for each in workload["status"]["conditions"] if each["type"] != "Evicted"]
    eviction = conditions[0] | {"type": "Evicted", "status": "True", "reason": "Preempted"}
    workload["status"]["conditions"] = [*conditions, eviction]
    return "fairtime-shield" in lab.admin.request("PUT", f"{path}/status?dryRun=All", workload).json().get(
        "message", ""
    )


def test_no_window_reserved_start_usage_or_total_is_lost(lab, stack, replicas, release):
    released = ("env", f"PYTHONPATH={release / 'controller'}", *FAIRTIME)
    assert subprocess.run([*released, "--version"], capture_output=True, check=False).returncode == 2, "it is today's"
    old = start_controller(stack, "release", [*HASTE, EAGER_TOTALS], program=released).process
    main, side = lab.name, f"{lab.name}-side"
    lab.add_hosts(2)
    lab.add_hosts(1, pool=side)
    lab.commit({"heavy": 1, "light": 1}, [lab.pool(), lab.pool(side)], usageWindow="10m")
    lab.until_running(lab.submit("steady", "heavy", 8, "1h"), lab.submit("filler", f"spare.{side}", 8))
    lab.until_running(lab.submit("holder", "heavy", 4, "10m"), lab.submit("expired", "heavy", 2, "1s"))
    lab.until_told(lab.submit("big", "light", 8, "10m"), "StartReserved")
    reservation, protected = lab.state("big")["booking"], windows(lab, "steady", "holder")

    # The manifests go first. Until its pods are replaced, the release must go on working under them.
    assert not shielded(lab, "steady")
    install(stack)
    eventually(lambda: shielded(lab, "steady"), "the shield to cover the release's jobs")
    lab.until_running(lab.submit("midway", f"light.{side}", 8, "1h"))
    eventually(lambda: lab.standing("heavy").get("usedGpuSeconds", 0) > 150, "more usage than a start-up could add")
    used, before = lab.standing("heavy")["usedGpuSeconds"], totals(lab, released)
    assert (before[main, "heavy"]["starts"], before[side, ""]["stops"]) == (3, {"SpareGPUsNeeded": 1})

    # As in a rolling update, the new replica is ready before the old one goes.
    replicas.start(EAGER_TOTALS)
    eventually(lambda: replicas.metric("fairtime_usage_current"), "usage to be read")
    assert replicas.metric("fairtime_used_gpu_seconds", pool=main, budget="heavy") >= used
    old.stop()
    eventually(lambda: replicas.metric("fairtime_leader"), "the new replica to lead")

    lab.until_told(lab.submit("latecomer", "heavy", 2, "1h"), "HostsReserved")
    assert lab.state("big")["booking"] == reservation
    assert len({verdict.promised for verdict in lab.verdicts("big")} - {None}) == 1
    assert windows(lab, "steady", "holder") == protected
    assert {lab.verdict(job)["reason"] for job in ("steady", "holder", "midway")} == {"Protected"}

    lab.delete("holder")
    lab.running_pods("big")

    assert [stop.job for stop in lab.stops()] == ["filler", "expired"]
    after = eventually(lambda: (rows := totals(lab))[main, "light"]["starts"] and rows, "the new start to be counted")
    assert (after[main, "heavy"]["starts"], after[side, ""]["stops"]) == (3, {"SpareGPUsNeeded": 1})
    assert after[main, ""]["stops"] == {"TurnOver": 1}
    assert after[main, "heavy"]["deliveredGpuHours"] > before[main, "heavy"]["deliveredGpuHours"] > 0
    assert "Traceback" not in old.log.read_text()
