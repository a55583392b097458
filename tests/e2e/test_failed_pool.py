"""A pool for which the policy fails."""

import sys

from e2e.lab.history import conditions
from e2e.lab.lab import TREE
from e2e.stack.controller import start_controller
from e2e.stack.waiting import eventually
from tests.e2e.replicas import HASTE

FAILS_WHILE_A_FILE_EXISTS = """
import pathlib, runpy
from fairtime import policy
from fairtime.model.plan import PoolPlan

def plan(snapshot, real=policy.plan):
    return dict(real(snapshot)) | ({{{pool!r}: PoolPlan(failure="a bug")}} if pathlib.Path({file!r}).exists() else {{}})

policy.plan = plan
runpy.run_module("fairtime", run_name="__main__")
"""


def test_it_is_left_as_it_is_while_other_pools_go_on(lab, replicas, tmp_path):
    bad, good, fault = lab.name, f"{lab.name}-good", tmp_path / "fault"
    program = [sys.executable, "-c", FAILS_WHILE_A_FILE_EXISTS.format(pool=bad, file=str(fault))]
    replicas.stop()
    replicas.started["faulty"] = start_controller(lab.stack, "faulty", HASTE, program=program)
    lab.add_hosts(1)
    lab.add_hosts(1, pool=good)
    lab.commit({"a": 1, "b": 1}, [lab.pool(), lab.pool(good)])
    lab.submit("careful", f"a.{bad}", 8, "1s", terms={"notice": "10m"})
    lab.until_running("careful")
    lab.submit("waiter", f"b.{bad}", 8, "10m")
    lab.until_told("careful", "NoticeGiven")
    eventually(lambda: "booking" in lab.state("waiter"), "the waiter's reservation")
    before = lab.state("careful"), lab.state("waiter"), lab.quota("a"), lab.quota("b")

    fault.touch()
    eventually(lambda: "a bug" in conditions(lab.admin.call("GET", TREE))["Ready"]["message"], "the status to say so")
    lab.submit("newcomer", f"b.{bad}", 1, "10m")
    lab.submit("elsewhere", f"b.{good}", 8, "10m")
    lab.until_running("elsewhere")

    assert (lab.state("careful"), lab.state("waiter"), lab.quota("a"), lab.quota("b")) == before
    assert "fairtime.dev/stop-at" in lab.pods("careful")[0]["metadata"]["annotations"]
    assert not lab.verdicts("newcomer")

    fault.unlink()
    eventually(lambda: lab.verdicts("newcomer"), "the newcomer to be given a reason")
