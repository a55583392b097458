import csv
import json
import random
import subprocess
import sys
import time
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

import pytest

from e2e.lab.manifests import Work
from e2e.stack.controller import NAMESPACE
from e2e.stack.waiting import eventually
from fairtime.kube.api import Api
from fairtime.model.totals import PoolTotals, Totals, start_of
from fairtime.model.wording import format_time
from fairtime.runtime import totals_store
from fairtime.runtime.totals_store import KEPT_DAYS, TotalsStore
from fairtime.simulator.files import load_scenario
from tests.unit.runtime.test_runs_format import by_user, finished, log_of

LONG = "1h"
FOR_SCENARIOS = "budgettrees.fairtime.dev,workloads.kueue.x-k8s.io,nodes"
ANN = '=oidc:"ann"@lab'


@pytest.fixture(scope="module")
def manager(stack, tmp_path_factory):
    """Runs `fairtime report` with the rights that docs/tasks/reports.md gives, and for a scenario only its own."""
    here, configs = f"--namespace={NAMESPACE}", {}
    stack.kubectl("create", "role", "fairtime-reports", "--verb=list", "--resource=configmaps", here)
    stack.kubectl("create", "clusterrole", "fairtime-scenarios", "--verb=list", f"--resource={FOR_SCENARIOS}")
    for name in ("manager", "planner"):
        stack.kubectl("create", "serviceaccount", name, here)
        stack.kubectl(
            "create", "rolebinding", name, "--role=fairtime-reports", f"--serviceaccount={NAMESPACE}:{name}", here
        )
        configs[name] = tmp_path_factory.mktemp(name) / "kubeconfig"
        replace(stack.admin, token=stack.kubectl("create", "token", name, here).stdout.strip()).write(configs[name])
    planner = f"--serviceaccount={NAMESPACE}:planner"
    stack.kubectl("create", "clusterrolebinding", "planner", "--clusterrole=fairtime-scenarios", planner)

    def report(*args):
        config = configs["planner" if "--scenario" in args else "manager"]
        argv = [sys.executable, "-m", "fairtime", "report", *args, f"--kubeconfig={config}"]
        result = subprocess.run(argv, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return report


def by_job(manager, lab):
    rows = json.loads(manager("--by", "job", "-o", "json"))["rows"]
    return {
        row["job"]["name"].split("/")[1] if row["job"] else row["kind"]: row for row in rows if row["pool"] == lab.name
    }


def reported(lab):
    result = lab.fairtime("report", "-o", "json")
    assert result.returncode == 0, result.stderr
    pools = [pool for pool in json.loads(result.stdout)["pools"] if pool["name"] == lab.name]
    return {row["name"]: row for pool in pools for row in (pool["total"], *pool["budgets"])}


def test_totals_count_each_second_start_and_stop_once_across_a_change_of_leader(lab, replicas, manager):
    began = time.time()
    lab.add_hosts(1)
    lab.commit({"a": 1, "b": 1})
    replicas.start("--totals-interval", "1s", name="second")
    lab.until_running(lab.submit("filler", "spare", 8))
    lab.until_running(lab.submit("train", "a", 8, LONG))
    replicas.after_cycles(4)
    handed_over = time.time()

    replicas.started["controller"].process.stop()

    assert reported(lab)["a"]["starts"] == 1, "the old leader writes its totals as it stops"
    (run,) = lab.runs("train")
    eventually(lambda: reported(lab)["a"]["deliveredGpuHours"] * 3600 > 8 * (handed_over - run.start + 2), "more")
    replicas.stop()
    ended, rows = time.time(), reported(lab)
    a, whole = rows["a"], rows[""]
    assert a["deliveredGpuHours"] * 3600 <= 8 * (ended - run.start + 1)
    assert whole["shareGpuHours"] * 3600 <= 8 * (ended - began)
    assert 0 < a["owedGpuHours"] <= a["shareGpuHours"] == pytest.approx(whole["shareGpuHours"] / 2, abs=0.002)
    assert (a["starts"], whole["stops"], rows["b"]["owedGpuHours"]) == (1, {"SpareGPUsNeeded": 1}, 0)
    assert whole["spareGpuHours"] > 0
    sheet = csv.DictReader(lab.fairtime("report", "-o", "csv").stdout.splitlines())
    assert [row["starts"] for row in sheet if row["pool"] == lab.name] == ["1", "1", "0"]
    assert "1 SpareGPUsNeeded" in lab.fairtime("report").stdout
    jobs = by_job(manager, lab)
    assert [len(jobs["train"]["job"]["runs"]), jobs["filler"]["job"]["outcome"]] == [1, "SpareGPUsNeeded"]
    assert jobs["train"]["deliveredGpuHours"] == pytest.approx(a["deliveredGpuHours"], abs=0.002)


def test_a_batch_sent_twice_counts_once_and_old_days_expire(stack):
    store = TotalsStore(Api(stack.kubeconfig_for(NAMESPACE, "fairtime")), NAMESPACE)
    first, second = date(2001, 1, 31), date(2001, 2, 1)

    def stored(since=first):
        return {day: totals.pools["p"].covered for day, totals in store.read(since, second)}

    for day, batch in ((first, "x"), (second, "y"), (second, "z"), (second, "y")):
        store.add(day, Totals({"p": PoolTotals(10)}), batch)

    assert stored() == {first: 10, second: 20}
    assert stored(since=second) == {second: 20}
    store.expire(first + timedelta(KEPT_DAYS))
    assert stored() == {second: 20}


def test_the_runs_of_days_that_have_no_room_are_folded_and_their_totals_stay(stack, monkeypatch):
    store, day = TotalsStore(Api(stack.kubeconfig_for(NAMESPACE, "fairtime")), NAMESPACE), date(2002, 1, 1)
    dice = random.Random(0)
    runs = log_of(finished(dice, "ann", start_of(day), 10) for _ in range(2000))
    store.add(day, Totals({"p": PoolTotals(10)}, runs=runs), "x")
    monkeypatch.setattr(totals_store, "KEPT_RUNS_BYTES", 50_000)

    store.expire(day)

    ((_, totals),) = store.read(day, day, runs=True)
    assert (totals.pools["p"].covered, by_user(totals.runs)) == (10, {"ann": 20_000})
    assert 0 < len(totals.runs.jobs) < 1000


@pytest.mark.flags("--totals-interval=1s")
def test_jobs_that_are_gone_are_in_the_books_and_in_a_scenario(lab, manager, tmp_path):
    lab.add_hosts(1)
    lab.commit({"a": 1}, [lab.pool(costPerGpuHour=3600)])
    brief = Work("brief", "a", 4, "20m", seconds=2, terms={"user": ANN}).manifest()
    brief["spec"]["ttlSecondsAfterFinished"] = 0
    lab.admin.call("POST", lab.path("Job"), brief)
    lab.until_running(lab.submit("on", "a", 2, LONG, terms={"user": "bob"}))
    lab.submit("withdrawn", "a", 8, LONG, terms={"user": "cy"})
    eventually(lambda: lab.verdict("withdrawn"), "it to be in line")
    lab.delete("withdrawn")
    eventually(lambda: len(lab.workloads()) == 1, "the other Workloads to go")

    def both_ended():
        jobs = by_job(manager, lab)
        return jobs if sum(bool(row["job"] and row["job"]["endedAt"]) for row in jobs.values()) == 2 else None

    jobs = eventually(both_ended, "the record")
    manager("--scenario", str(tmp_path))

    assert {name: (row["user"], row["job"]["outcome"]) for name, row in jobs.items() if row["job"]} == {
        "brief": (ANN, "Succeeded"),
        "on": ("bob", "Running"),
        "withdrawn": ("cy", "Deleted"),
    }
    (run,) = lab.runs("brief")
    assert jobs["brief"]["cost"] == pytest.approx(4 * (run.end - run.start), abs=6)
    scenario = load_scenario(tmp_path)
    played = {job.user: job for job in scenario.jobs if job.pool == lab.name}
    assert (played.keys(), played[ANN].gpus_per_pod, played[ANN].window) == ({ANN, "bob"}, 4, 1200)
    assert scenario.start + played[ANN].real_start == pytest.approx(run.start, abs=2)
    sheet = csv.DictReader(manager("--month", "this", "--by", "user", "-o", "csv").splitlines())
    assert {row["user"] for row in sheet if row["pool"] == lab.name} >= {f"'{ANN}", "bob", "cy"}


def test_a_drain_now_is_refunded_once_and_a_credit_moves_the_standing(lab, replicas, manager):
    cut, _ = lab.add_hosts(2)
    tree = lab.tree({"a": 1, "b": 1}, usageWindow="10m")
    lab.apply(tree)
    on_that_host = {"nodeSelector": {"kubernetes.io/hostname": cut}}
    lab.until_running(lab.submit("cut", "a", 8, "5m", terms={"user": ANN}, pod_spec=on_that_host))
    lab.until_running(lab.submit("whole", "b", 8, "5m"))
    replicas.start(name="second")
    eventually(lambda: lab.standing("a").get("usedGpuSeconds", 0) >= 24, "some usage")

    assert lab.fairtime("drain", cut, "--now", "--reason", "smoke").returncode == 0

    eventually(lambda: "team a gets back" in lab.describe("cut"), "its owner to be told")
    replicas.started["controller"].process.stop()
    (run,) = lab.runs("cut")
    row = by_job(manager, lab)["cut"]
    assert (row["user"], row["job"]["outcome"]) == (ANN, "DrainedNow")
    assert row["refundedGpuHours"] * 3600 == pytest.approx(8 * (run.end - run.start), abs=16)
    replicas.start()
    tree["spec"]["credits"] = [{"to": "b", "gpuHours": 500, "date": format_time(time.time()), "reason": "An outage"}]
    before = lab.standing("b")
    lab.apply(tree)
    eventually(lambda: lab.standing("b").get("creditedGpuSeconds"), "the credit to count")
    a, b = lab.standing("a"), lab.standing("b")
    assert (before["standing"] > 1, b.get("standing", 0), b.get("usedGpuSeconds", 0)) == (True, 0, 0)
    assert a["creditedGpuSeconds"] == pytest.approx(row["refundedGpuHours"] * 3600, abs=24)
    assert a.get("usedGpuSeconds", 0) <= 24
    for replica in ("controller", "second"):
        used = partial(replicas.metric, "fairtime_used_gpu_seconds", replica, pool=lab.name)
        # The status is the leader's. A standby comes to the credit in a cycle of its own.
        eventually(lambda used=used: used(budget="b") == 0, f"replica {replica} to count the credit")
        assert used(budget="a") == pytest.approx(a.get("usedGpuSeconds", 0), abs=8)
    assert lab.describe("cut").count("gets back") == 1
    (pool,) = (each for each in json.loads(manager("-o", "json"))["pools"] if each["name"] == lab.name)
    assert [each["chargedGpuHours"] for each in pool["budgets"]] == [pytest.approx(0, abs=0.005), 0]


def test_a_run_whose_node_is_deleted_is_refunded(lab, manager):
    (host,) = lab.add_hosts(1)
    lab.commit({"a": 1})
    lab.running_pods(lab.submit("lost", "a", 8, LONG))

    lab.admin.call("DELETE", f"/api/v1/nodes/{host}")

    eventually(lambda: "its host was lost" in lab.describe("lost"), "its owner to be told", timeout=30)
    row = eventually(lambda: by_job(manager, lab).get("lost"), "the record", timeout=15)
    assert [run["outcome"] for run in row["job"]["runs"]] == ["HostLost"]
    assert row["refundedGpuHours"] > 0
    assert row["chargedGpuHours"] == pytest.approx(0, abs=0.003)


def test_recent_jobs_become_a_scenario(lab, tmp_path):
    lab.add_hosts(1, labels={"rack": "r1"})
    lab.commit(
        [{"name": "a", "share": 1}, {"name": "b", "share": 1, "guaranteedGpus": 8}], [lab.pool(topology=["rack"])]
    )
    in_one_rack = {"kueue.x-k8s.io/podset-required-topology": "rack"}
    lab.submit("done", "a", 2, "20m", seconds=2, pods=2, pod_annotations=in_one_rack)
    eventually(lambda: any(run.end for run in lab.runs("done")), "the job to finish")
    lab.until_running(lab.submit("running", "b", 8, LONG, terms={"guaranteed": "true"}))
    lab.submit("waiting", "a", 4, "2h", terms={"expected-runtime": "5h"})
    lab.workload("waiting")

    result = lab.fairtime("report", "--scenario", str(tmp_path))

    assert "The cluster cannot tell" in result.stdout, result.stderr
    jobs = {job.job.split("-")[-2]: job for job in load_scenario(tmp_path).jobs if job.pool == lab.name}
    assert {name: (job.team, job.pods, job.gpus_per_pod, job.window) for name, job in jobs.items()} == {
        "done": ("a", 2, 2, 1200),
        "running": ("b", 1, 8, 3600),
        "waiting": ("a", 1, 4, 7200),
    }
    assert [(job.rack, job.guaranteed) for job in map(jobs.get, ("done", "running"))] == [
        ("required", False),
        (None, True),
    ]
    (run,) = lab.runs("done")
    assert jobs["done"].duration == pytest.approx(run.end - run.start, abs=2)
    assert jobs["waiting"].duration == 5 * 3600
