"""`status`, `report` and `submit` with `--fleet`, on two clusters, with a researcher's and a manager's rights."""

import csv
import json
import os
import signal
import time
from contextlib import contextmanager

import pytest
import yaml

from e2e.stack.controller import NAMESPACE
from e2e.stack.waiting import eventually
from fairtime.kube.api import Api
from fairtime.model.durations import DAY, HOUR
from fairtime.model.totals import PoolTotals, Tally, Totals, day_of, start_of
from fairtime.runtime.totals_store import TotalsStore
from tests.e2e.researcher import published
from tests.e2e.tenant import Editor

BILLED = day_of(time.time() - 300 * DAY)
EVEN = {"a": 1, "b": 1}
JOB = ("--image=x", "--queue=a", "--gpus=8")


@pytest.fixture
def me(fleet, tmp_path):
    """With the contexts `east` and `west`, and `alias`, which reaches east by another name. None is current."""
    config = {"clusters": [], "users": [], "contexts": []}
    for name, lab in fleet.labs.items():
        editor, role = Editor(lab), (lab.name, f"--namespace={NAMESPACE}")
        lab.stack.kubectl("create", "role", *role, "--verb=list", "--resource=configmaps")
        lab.stack.kubectl("create", "rolebinding", *role, f"--role={lab.name}", f"--serviceaccount={lab.name}:ada")
        own = yaml.safe_load(editor.kubeconfig.read_text())
        own["contexts"][0]["name"] = name
        config = {part: [*entries, *own[part]] for part, entries in config.items()}
    config["clusters"].append(config["clusters"][0] | {"name": "alias"})
    config["contexts"].append({"name": "alias", "context": config["contexts"][0]["context"] | {"cluster": "alias"}})
    editor.kubeconfig = tmp_path / "researcher"
    editor.kubeconfig.write_text(yaml.safe_dump(config))
    yield editor
    editor.leave()
    for lab in fleet.labs.values():
        lab.admin.request("DELETE", f"/api/v1/namespaces/{NAMESPACE}/configmaps/fairtime-totals-{BILLED}")


@contextmanager
def frozen(process):
    os.kill(process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process.pid, signal.SIGCONT)


def jobs(lab):
    return [each["metadata"]["name"] for each in lab.admin.call("GET", lab.path("Job"))["items"]]


def commit(lab, shares, **policy):
    tree = lab.tree(shares, [lab.pool(shared=True, costPerGpuHour=2)], **policy)
    tree["spec"]["credits"] = [{"to": "a", "gpuHours": 12, "date": str(BILLED), "reason": "Outage"}]
    assert lab.apply(tree)["status"] == "True"


def bill(lab, hours):
    budgets = {name: Tally(delivered=hours * HOUR) for name in ("", "a")}
    totals = Totals({lab.name: PoolTotals(DAY, budgets, price=2)}, start_of(BILLED) + DAY)
    TotalsStore(Api(lab.stack.kubeconfig), NAMESPACE).add(BILLED, totals, lab.name)


def test_a_fleet_is_shown_billed_and_submitted_to_through_outages(fleet, me, replicas):
    east, west = fleet.labs.values()
    for lab, hours in ((east, 10), (west, 5)):
        lab.add_hosts(1)
        commit(lab, EVEN)
        bill(lab, hours)
    east.until_running(east.submit("holder", "b", 8, "4h"))
    eventually(lambda: published(east).entries and published(west).pools.get(west.name, None), "the snapshots")
    eventually(lambda: all(published(lab).pools[lab.name].hosts for lab in (east, west)), "the hosts")

    # The job goes where it starts first, is followed there, and is not made twice.
    dry = me.call("submit", "--fleet=east,west", *JOB, "--dry-run")
    assert (yaml.safe_load(dry.stdout)["kind"], jobs(west)) == ("Job", []), dry.stderr
    short = me.call("submit", "--fleet=east,west,alias", *JOB, "--name=short", "--wait", "-o=json", "sleep", "0.2")
    receipt = json.loads(short.stdout)
    assert (short.returncode, receipt["context"], receipt["outcome"]) == (0, "west", "Complete")
    assert short.stderr.startswith("Chose west, where it would start first.\n  west would start now.\n  east would")
    assert [(each["context"], each["waitSeconds"] > 3 * HOUR) for each in receipt["offers"]] == [
        ("west", False),
        ("east", True),
    ]
    again = me.call("submit", "--fleet=east,west", *JOB, "--name=short")
    assert (again.returncode, f"west has a Job {west.name}/short" in again.stderr) == (2, True), again.stderr
    huge = me.call("submit", "--fleet=east,west", *JOB, "--gpus=16", "--gpus-per-host=16")
    assert (huge.returncode, huge.stderr.count(": it would never start.")) == (2, 2), huge.stderr
    long = me.call("submit", "--fleet=east,west", *JOB, "--name=long", "--min-runtime=8h")
    advice = long.stdout.splitlines()[-1].partition(": fairtime ")[2].split()
    assert advice == ["explain", "long", "-n", west.name, "--context", "west"]
    west.until_running("long")
    assert f"Job {west.name}/long is" in me.call(*advice).stdout
    later = me.call("submit", "--fleet=west,east", *JOB, "--name=later", "--queue=b")
    assert (jobs(east), jobs(west)) == (["holder", "later"], ["long", "short"]), later.stderr

    # Each cluster counts once, and so does the credit that both have.
    for lab in (east, west):
        commit(lab, EVEN, usageWindow="10m")  # Usage is then read each second.

    def all_have_used():
        status = json.loads(me.call("status", "--fleet=east,alias,west", "-o=json").stdout)
        return status if all(each["use"] for each in status["sharedPools"]["budgets"]) else None

    status = eventually(all_have_used, "a's use in west and b's in east to be counted together", timeout=90)
    assert [each["state"] for each in status["fleet"]["clusters"]] == ["answered", "duplicate", "answered"]
    assert (status["fleet"]["complete"], status["fleet"]["revisionsDiffer"]) == (True, False)
    assert [(each["context"], each["pools"][0]["gpus"]) for each in status["clusters"]] == [("east", 8), ("west", 8)]
    assert "All shared pools" in me.call("status", "--context=east").stdout
    days = (f"--from={BILLED}", f"--to={BILLED}")
    report = me.call("report", "--fleet=east,alias,west", *days, "-o=csv")
    rows = [row for row in csv.DictReader(report.stdout.splitlines()) if row["budget"] == "a"]
    assert [(row["cluster"], float(row["cost"])) for row in rows] == [("east", 0), ("west", 6)]
    assert (report.returncode, report.stderr) == (0, "alias is the same cluster as east, and counts once.\n")

    commit(west, {"a": 1, "b": 2}, usageWindow="10m")
    replicas.stop()
    text = me.call("status", "--fleet=east,west")
    assert (text.returncode, "The budgets' revisions differ" in text.stdout) == (0, True), text.stdout
    assert "\neast: The controller was last seen at " in text.stdout
    assert "west: The controller" not in text.stdout
    down = me.call("submit", "--fleet=east,west", "--image=x", "--queue=a", "--dry-run")
    assert down.stderr.startswith("Chose west"), down.stderr

    # A real process must also exit while a thread still waits for the frozen server.
    with frozen(west.stack.processes["apiserver"]):
        flags = ("--fleet=west,east", "--fleet-timeout=8s", "-o=json")
        commands = ("status", *flags), ("report", *flags, *days), ("submit", *flags, "--image=x", "--queue=a")
        clients = [me.start(*each) for each in commands]
        results = [json.loads(each.stdout.read()) for each in clients]
    assert [each.wait() for each in clients] == [1, 1, 0]
    for result in results:
        missing, answered = result["fleet"]["clusters"]
        assert (missing["state"], missing["problem"].startswith("no answer")) == ("missing", True)
        assert (result["fleet"]["complete"], "last seen" in answered["outage"]["message"]) == (False, True)
    assert results[1]["allPools"]["total"]["deliveredGpuHours"] == 10
    assert (results[2]["name"] in jobs(east), jobs(west)) == (True, ["long", "short"])
