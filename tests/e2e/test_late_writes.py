"""A write that is under way while its object is deleted must not land on a new object of the same name."""

import sys
from contextlib import contextmanager

import pytest

from e2e.lab.lab import TREE
from e2e.stack.controller import start_controller
from e2e.stack.waiting import eventually
from tests.e2e.replicas import HASTE

WITH_A_SLOW_WRITE = """
import os, pathlib, runpy, sys, time
from fairtime.kube.api import Api, ApiError

switches, patch = pathlib.Path(sys.argv.pop(1)), Api.patch

def slow(api, kind, *args):
    if not (switches / kind.name).exists():
        return patch(api, kind, *args)
    (switches / "under-way").touch()
    while (switches / kind.name).exists():
        time.sleep(0.05)
    try:
        patch(api, kind, *args)
    except ApiError as error:
        (switches / f"refused-{error.status}").touch()
    finally:
        os._exit(0)

Api.patch = slow
runpy.run_module("fairtime", run_name="__main__")
"""


@pytest.fixture
def late_write(lab, replicas, tmp_path):
    """Holds up the patch to a kind that `cause` leads to. The controller ends once it is sent, and so mends nothing."""
    replicas.stop()
    program = [sys.executable, "-c", WITH_A_SLOW_WRITE, str(tmp_path)]
    slow = replicas.started["slow"] = start_controller(lab.stack, "slow", HASTE, program=program)

    @contextmanager
    def late_write(kind, cause):
        (tmp_path / kind).touch()
        cause()
        eventually((tmp_path / "under-way").exists, "the write to be under way")
        yield
        (tmp_path / kind).unlink()
        eventually(lambda: not slow.process.alive, "the write to be sent")
        assert [path.name for path in tmp_path.glob("refused-*")] == ["refused-422"]

    yield late_write
    replicas.stop()


def test_a_new_tree_is_not_called_ready_for_the_one_before_it(lab, late_write):
    lab.commit({"a": 1})

    with late_write("BudgetTree", lambda: lab.add_hosts(1)):
        lab.admin.call("DELETE", TREE)
        lab.admin.call("POST", TREE.rpartition("/")[0], lab.tree([{"name": "b", "parent": "nobody", "share": 1}]))

    assert "conditions" not in lab.status()


def test_a_new_pod_is_not_told_of_the_stop_of_the_one_before_it(lab, late_write):
    lab.add_hosts(1)
    lab.commit({"a": 1, "b": 1})
    (old,) = lab.running_pods(lab.submit("careful", "a", 8, "1s", kind="StatefulSet", terms={"notice": "10m"}))
    path = lab.path("Pod", old["metadata"]["name"])

    def successor():
        return [pod for pod in lab.pods("careful") if pod["metadata"]["uid"] != old["metadata"]["uid"]]

    with late_write("Pod", lambda: lab.submit("waiter", "b", 8, "10m")):
        lab.admin.call("DELETE", path)
        eventually(successor, "the StatefulSet to make the pod again")

    assert "fairtime.dev/stop-at" not in lab.admin.call("GET", path)["metadata"]["annotations"]
