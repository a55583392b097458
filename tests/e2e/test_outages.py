"""What holds while the controller, Kueue or Prometheus is away."""

import json
import socket
import time

from e2e.lab.history import conditions
from e2e.lab.lab import TREE
from e2e.lab.load import broken_windows
from e2e.lab.manifests import RESTART_SAFE
from e2e.stack.waiting import eventually

LONG = "10m"


def answered(lab, job):
    return eventually(lambda: conditions(lab.workload(job)).get("QuotaReserved"), f"Kueue to look at {job}")


def until_reserved(lab, job):
    """Kueue's first answer may be that the queue is missing or inactive, if either of the two is new."""
    eventually(lambda: answered(lab, job)["status"] == "True", f"Kueue to reserve quota for {job}")


def test_nothing_protected_stops_with_the_controller_killed_and_kueue_restarted(lab, replicas):
    lab.add_hosts(2)
    lab.commit({"a": 1, "b": 9})
    lab.until_running(lab.submit("protected", "a", 8, LONG, requests=RESTART_SAFE))

    replicas.kill()
    lab.stack.restart("kueue")
    critical = {"pod_spec": {"priorityClassName": "system-node-critical"}}
    until_reserved(lab, lab.submit("fits", "b", 8, LONG, **critical))
    time.sleep(1)  # Ages are kept to the second.
    assert answered(lab, lab.submit("does-not", "b", 8, LONG, **critical))["status"] == "False"
    assert (lab.running(), lab.stops()) == ({"protected"}, [])

    replicas.usual()
    lab.until_running("fits")
    lab.until_told("does-not", "StartReserved")
    assert not lab.stops()


def test_a_hold_is_released_after_a_crash_and_an_owners_deactivation_never(lab, replicas):
    lab.add_hosts(1)
    lab.commit({"a": 1})
    replicas.stop()
    for job in ("held", "own"):
        answered(lab, lab.submit(job, "a"))
    mark = {"annotations": {"fairtime.dev/state": json.dumps({"held": True})}}
    lab.patch_workload("held", {"metadata": mark, "spec": {"active": False}})
    lab.patch_workload("own", {"spec": {"active": False}})

    replicas.usual()

    lab.until_running("held")
    assert lab.workload("own")["spec"]["active"] is False


def test_a_job_that_kueue_let_in_out_of_turn_gives_way(lab, replicas):
    lab.add_hosts(1)
    lab.commit({"heavy": 1, "owed": 9})
    replicas.stop()
    until_reserved(lab, lab.submit("early", "heavy", 8, LONG))
    answered(lab, lab.submit("owed", "owed", 7, LONG))

    replicas.usual()

    lab.until_running("owed")
    eventually(lambda: lab.verdict("early") and lab.workload("early")["spec"]["active"], "it to be back in line")
    assert not lab.runs("early")


def test_the_standby_takes_over_and_two_replicas_charge_once(lab, replicas):
    lab.add_hosts(1)
    lab.commit({"a": 1, "b": 1}, usageWindow="5s")
    replicas.start(name="standby")
    lab.until_running(lab.submit("old", "a", 8, "3s"))
    eventually(lambda: lab.standing("a").get("usedGpuSeconds") == 8 * 5, "a whole window to be measured")
    assert [replicas.metric("fairtime_leader", replica) for replica in ("controller", "standby")] == [1, 0]
    assert replicas.metric("fairtime_gpus_held", "standby", pool=lab.name) == 8
    assert replicas.metric("fairtime_writes_total", "standby") is None

    replicas.kill()

    lab.until_running(lab.submit("new", "b", 8, LONG))
    assert not broken_windows(lab)


def test_a_prometheus_that_never_answers_delays_nothing_and_the_last_figures_stay(lab, replicas):
    lab.add_hosts(1)
    lab.commit({"a": 1, "b": 1}, usageWindow="10m")
    lab.until_running(lab.submit("old", "a", 8, "1s"))
    used = eventually(lambda: lab.standing("a").get("usedGpuSeconds"), "usage")

    with socket.create_server(("127.0.0.1", 0)) as mute:
        replicas.only("--prometheus-url", f"http://127.0.0.1:{mute.getsockname()[1]}", "--prometheus-timeout", "2s")

        lab.until_running(lab.submit("new", "b", 8, "10s"))  # So short a usage window would not pay for more.
        eventually(lambda: conditions(lab.admin.call("GET", TREE))["UsageCurrent"]["reason"] == "Stale", "a warning")

    assert lab.standing("a")["usedGpuSeconds"] >= used
    assert (replicas.metric("fairtime_leader"), replicas.metric("fairtime_usage_current")) == (1, 0)
