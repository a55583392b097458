"""Pools fail apart, whether the error comes while one is read, planned, or put in Kueue's terms."""

import json
import sys

import pytest

from e2e.lab.history import conditions
from e2e.lab.lab import TREE
from e2e.stack.controller import start_controller
from e2e.stack.waiting import eventually
from e2e.stack.web import direct_session
from tests.e2e.replicas import HASTE

STOP_AT = "fairtime.dev/stop-at"
WITH_A_BUG = """
import pathlib, runpy, sys
from fairtime.kueue import desired
from fairtime.kueue.observe.hosts import HostReader
from fairtime.policy import cycle

bad, switches = sys.argv.pop(1), pathlib.Path(sys.argv.pop(1))

def spoil(stage, owner, name, pool_of):
    real = getattr(owner, name)

    def spoilt(*args):
        if pool_of(*args).name == bad and (switches / stage).exists():
            raise KeyError(f"a bug in {stage}")
        return real(*args)

    setattr(owner, name, spoilt)

spoil("reading", HostReader, "host", lambda reader, node, pool: pool)
spoil("planning", cycle, "_plan_pool", lambda snapshot, state, explain: state.pool)
spoil("applying", desired, "_by_resource", lambda pool, plan: pool)
runpy.run_module("fairtime", run_name="__main__")
"""


@pytest.fixture
def faulty(lab, replicas, tmp_path):
    """A controller that fails in the lab's own pool for as long as a file is named after a stage."""
    replicas.stop()
    program = [sys.executable, "-c", WITH_A_BUG, lab.name, str(tmp_path)]
    replicas.started["faulty"] = start_controller(lab.stack, "faulty", HASTE, program=program)
    yield replicas.started["faulty"]
    replicas.stop()


def test_a_failed_pool_is_named_charged_and_left_as_it_is_while_others_go_on(lab, replicas, faulty, tmp_path):
    bad, good = lab.name, f"{lab.name}-good"
    _, empty = *lab.add_hosts(1), *lab.add_hosts(1, gpus=1)
    lab.add_hosts(1, pool=good)
    lab.commit({"a": 1, "b": 1}, [lab.pool(), lab.pool(good)])
    lab.until_running(lab.submit("careful", f"a.{bad}", 8, "1s", terms={"notice": "10m"}))
    lab.submit("waiter", f"b.{bad}", 8, "10m")
    lab.until_told("careful", "NoticeGiven")
    lab.until_told("waiter", "StartReserved")
    eventually(lambda: STOP_AT in lab.running_pods("careful")[0]["metadata"]["annotations"], "its pod to be told")

    def pool():
        taints = lab.admin.call("GET", f"/api/v1/nodes/{empty}")["spec"].get("taints")
        return lab.state("careful"), lab.state("waiter"), lab.quota("a"), lab.quota("b"), lab.quota(), taints

    def working():
        return conditions(lab.admin.call("GET", TREE))["PoolsWorking"]

    def gauge(name, **labels):
        return replicas.metric(f"fairtime_{name}", "faulty", **labels)

    before = pool()
    for number, stage in enumerate(("applying", "planning", "reading"), 1):  # Each comes earlier than the last.
        (tmp_path / stage).touch()
        eventually(lambda stage=stage: f"a bug in {stage}" in working()["message"], "the status to say so")
        if number == 1:
            lab.submit("newcomer", f"b.{bad}", 1, "10m")
            assert lab.fairtime("drain", empty).returncode == 0
        lab.until_running(lab.submit(stage, f"b.{good}", 1, "10m"))
        eventually(lambda number=number: gauge("gpus_held", pool=good) == number, "the other pool to be charged")

        assert (working()["status"], working()["message"].split()[:2]) == ("False", ["Pool", bad])
        assert (gauge("pool_failed", pool=bad), gauge("pool_failed", pool=good)) == (1, 0)
        assert gauge("gpus_held", pool=bad, budget="a") == 8
        assert pool() == before
        assert STOP_AT in lab.pods("careful")[0]["metadata"]["annotations"]
        assert not lab.verdicts("newcomer")

    assert "a bug in reading" in lab.fairtime("status").stdout
    assert "a bug in reading" in direct_session().get(faulty.page, timeout=10).text
    answers = json.loads(lab.fairtime("explain", "waiter", f"--namespace={lab.name}", "--output=json").stdout)
    assert answers["answers"][0]["reason"]["code"] == "PoolFailed"

    for stage in ("applying", "planning", "reading"):
        (tmp_path / stage).unlink()
    eventually(lambda: lab.verdicts("newcomer") and pool()[-1], "a reason for the newcomer, and the drain to begin")
    eventually(lambda: working()["status"] == "True", "the status to say so")
    assert faulty.process.log.read_text().count("is left as it is") == 1
