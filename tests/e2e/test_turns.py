"""On real Kueue: protection, charging, turn taking and reasons."""

import json
import re
from datetime import datetime

from e2e.lab.history import conditions
from e2e.lab.load import broken_windows
from e2e.stack.waiting import eventually

EQUAL = {"a": 1, "b": 1}
LONG = "10m"


def test_an_owed_job_waits_out_the_window_then_takes_its_turn_for_good(lab, replicas):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.until_running(lab.submit("old", "a", 8, "6s"))
    lab.submit("new", "b", 8, LONG)

    assert "Its start is reserved for" in lab.until_told("new", "StartReserved")
    lab.until_running("new")

    (stop,) = lab.stops()
    assert (stop.job, stop.outcome, stop.successor) == ("old", "Preempted", lab.runs("new")[0].uid)
    assert not broken_windows(lab)
    eventually(lambda: lab.verdict("old")["status"] == "False", "the stopped job to be back in line")
    replicas.after_cycles(3)
    assert lab.running() == {"new"}
    assert len(lab.runs()) == 2
    assert re.search(
        rf"TurnOver .* makes way for Job {lab.name}/new of team b, which needs 8 GPUs", lab.describe("old")
    )
    eventually(lambda: "StartReserved" in lab.describe("new"), "the Event")


def test_a_job_and_its_pods_show_until_when_they_are_protected(lab):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.until_running(lab.submit("job", "a", 1, "1h30m"))

    (pod,) = eventually(lambda: lab.pods("job"), "its pod")

    until = pod["metadata"]["annotations"]["fairtime.dev/protected-until"]
    assert 5390 < datetime.fromisoformat(until).timestamp() - lab.runs("job")[0].stated_start <= 5400
    eventually(lambda: f"protected for 1h30m, until {until}" in lab.describe("job"), "the Event")
    assert "affinity" not in pod["spec"]


def test_the_window_comes_from_the_job_then_its_template_then_the_policy(lab):
    lab.add_hosts(1)
    lab.commit(EQUAL, defaultMinRuntime="7m")
    template = {"fairtime.dev/min-runtime": "2m"}
    lab.submit("own", "a", 1, "3m", pod_annotations=template)
    lab.submit("template", "a", pod_annotations=template)
    lab.submit("set", "a", kind="StatefulSet", pod_annotations=template)
    lab.submit("silent", "a")

    windows = {job: re.search(r"for (\w+),", lab.until_told(job, "Protected"))[1] for job in lab.submitted}

    assert windows == {"own": "3m", "template": "2m", "set": "2m", "silent": "7m"}


def test_nothing_stops_unless_the_waiter_can_start_and_then_only_what_it_needs(lab, replicas):
    lab.add_hosts(1)
    lab.commit({"a": 1, "b": 9})
    lab.submit("protected", "a", 4, LONG)
    lab.until_running("protected", *(lab.submit(f"over-{number}", "a", 1, "1s") for number in range(4)))

    lab.submit("whole", "b", 8, LONG)
    lab.until_told("whole", "StartReserved")
    replicas.after_cycles(5)
    assert not lab.stops()

    lab.delete("whole")
    lab.until_running(lab.submit("one", "b", 1, LONG))
    assert [stop.job[:4] for stop in lab.stops()] == ["over"]


def test_spare_jobs_are_free_and_go_first(lab, replicas):
    lab.add_hosts(1, gpus=12)
    lab.commit(EQUAL)
    lab.submit("in-spare", "spare", 2)
    lab.submit("no-window", "a", 2, "0")
    lab.until_running("in-spare", "no-window", lab.submit("over", "a", 8, "1s"))
    replicas.after_cycles(1)
    assert replicas.metric("fairtime_gpus_held", pool=lab.name) == 8

    lab.until_running(lab.submit("budgeted", "b", 4, LONG))

    assert {stop.job for stop in lab.stops()} == {"in-spare", "no-window"}
    assert replicas.metric("fairtime_gpus_held", pool=lab.name, budget="a") == 8  # Charged after its window too.
    lab.until_told("in-spare", "NoIdleGPUs")
    lab.delete("budgeted")
    lab.until_running("in-spare", "no-window")


def test_a_gang_that_needs_cpu_and_memory_takes_whole_hosts_from_another_department(lab):
    lab.add_hosts(3)
    departments = [{"name": "north", "share": 1}, {"name": "south", "share": 3}]
    lab.commit(
        [*departments, {"name": "a", "parent": "north", "share": 1}, {"name": "b", "parent": "south", "share": 1}]
    )
    lab.until_running(*(lab.submit(f"small-{number}", "a", 4, "2s") for number in range(6)))

    lab.until_running(lab.submit("gang", "b", 8, LONG, pods=2, requests={"cpu": "48", "memory": "200Gi"}))

    eventually(lambda: [pod["status"]["phase"] for pod in lab.pods("gang")] == ["Running"] * 2, "both pods to run")
    assert len({pod["spec"]["nodeName"] for pod in lab.pods("gang")}) == 2
    assert len(lab.stops()) == 4
    assert not broken_windows(lab)


def test_a_job_with_no_retries_finishes_after_three_stops(lab):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.submit("fragile", "spare", 8, seconds=6)
    for number in range(3):
        lab.until_running("fragile")
        lab.until_running(lab.submit(f"visitor-{number}", "b", 8, LONG, seconds=0.2))

    eventually(lambda: lab.get("fragile")["status"].get("succeeded"), "it to finish")

    assert [run.outcome for run in lab.runs("fragile")][:3] == ["Preempted"] * 3
    assert not lab.get("fragile")["status"].get("failed")


def test_a_job_that_is_not_resumable_stays_out_until_its_owner_says_otherwise(lab, replicas):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.until_running(lab.submit("once", "a", 8, "1s", terms={"resumable": "false"}))
    lab.until_running(lab.submit("visitor", "b", 8, LONG))
    lab.delete("visitor")

    assert "makes way for" in lab.until_told("once", "NotRequeued")
    replicas.after_cycles(5)
    assert len(lab.runs("once")) == 1

    lab.patch_workload("once", {"spec": {"active": True}})
    lab.until_running("once")


def test_a_bare_pod_is_warned_at_its_start_and_reported_as_deleted(lab):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.until_running(lab.submit("bare", "a", 8, "3s", kind="Pod"))
    eventually(lambda: re.search(r"Warning +Protected .* deleted, not requeued", lab.describe("bare")), "the warning")

    lab.until_running(lab.submit("visitor", "b", 8, LONG))

    assert not broken_windows(lab)
    eventually(lambda: lab.admin.request("GET", lab.path("Pod", "bare")).status_code == 404, "the pod to go")
    events = lab.admin.call("GET", f"/api/v1/namespaces/{lab.name}/events?fieldSelector=reason=TurnOver")["items"]
    assert [("deleted, not requeued" in each["message"], each["involvedObject"]["name"]) for each in events] == [
        (True, "bare")
    ]


def test_a_stateful_set_takes_turns_and_comes_back(lab):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.until_running(lab.submit("notebook", "a", 4, "3s", kind="StatefulSet", pods=2))

    lab.until_running(lab.submit("visitor", "b", 8, LONG, seconds=1))
    lab.until_running("notebook")

    eventually(lambda: lab.get("notebook")["status"].get("readyReplicas") == 2, "its pods to be back")
    assert [run.outcome for run in lab.runs("notebook")] == ["Preempted", "running"]
    assert not broken_windows(lab)


def test_the_highest_priority_class_gains_nothing(lab, replicas):
    lab.add_hosts(1)
    lab.add_hosts(1, gpus=1)
    lab.commit({"a": 9, "b": 1})
    lab.until_running(lab.submit("first", "a", 8, "1s"))
    lab.until_running(lab.submit("its-share", "b", 1, LONG))  # A rested team that holds nothing is owed any one job.
    lab.submit("plain", "b", 8, LONG)
    lab.until_told("plain", "OthersGoFirst")
    created = datetime.fromisoformat(lab.workload("plain")["metadata"]["creationTimestamp"])
    eventually(lambda: (datetime.now(created.tzinfo) - created).seconds >= 1, "a later second")

    lab.submit("pushy", "b", 8, LONG, pod_spec={"priorityClassName": "system-node-critical"})
    lab.until_told("pushy", "OthersGoFirst")
    replicas.after_cycles(3)
    assert not lab.stops()

    lab.delete("first")
    lab.until_running("plain")
    assert not lab.runs("pushy")


def test_a_big_job_that_waits_for_one_pool_does_not_delay_another(lab):
    other = f"{lab.name}-b"
    lab.add_hosts(1)
    (host,) = lab.add_hosts(1, pool=other)
    lab.commit(EQUAL, pools=[{"name": name, "nodeLabels": {"gpu-class": name}} for name in (lab.name, other)])
    lab.until_running(lab.submit("holder", "a", 8, LONG))
    lab.until_told(lab.submit("big", "b", 8, LONG), "StartReserved")

    lab.until_running(lab.submit("elsewhere", f"b.{other}", 8, LONG))

    eventually(lambda: [pod["spec"].get("nodeName") for pod in lab.pods("elsewhere")] == [host], "its pod to land")
    assert not lab.runs("big")


def test_a_victim_that_does_not_exit_costs_no_other_job_its_turn(lab, replicas):
    lab.add_hosts(2)
    lab.commit(EQUAL)
    stubborn = {"pod_annotations": {"stack.test/exit-after": "never"}, "pod_spec": {"terminationGracePeriodSeconds": 1}}
    lab.until_running(*(lab.submit(f"stubborn-{number}", "a", 8, "1s", **stubborn) for number in range(2)))
    lab.submit("waiter", "b", 8, LONG)

    (stop,) = eventually(lab.stops, "a stop")
    eventually(lambda: replicas.metric("fairtime_stop_overdue", name=f"Job {lab.name}/{stop.job}"), "it to be named")

    assert stop.job in lab.until_told("waiter", "AwaitingExit")
    assert replicas.metric("fairtime_gpus_held", pool=lab.name, budget="a") == 16
    assert (lab.stops(), lab.runs("waiter")) == ([stop], [])
    (pod,) = lab.pods(stop.job)
    lab.patch(lab.path("Pod", pod["metadata"]["name"]), {"metadata": {"annotations": {"stack.test/exit-after": "0"}}})
    lab.until_running("waiter")


def test_a_job_whose_pods_never_start_is_named_and_loses_protection_on_time(lab, replicas):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.submit("no-image", "a", 8, "2s", pod_annotations={"stack.test/start": "never"})

    lab.until_told("no-image", "NoPods")

    assert replicas.metric("fairtime_admitted_without_pods", name=f"Job {lab.name}/no-image") == 1
    lab.until_running(lab.submit("waiter", "b", 8, LONG))


def test_a_job_that_can_never_fit_is_told_why_and_starts_when_it_can(lab):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.submit("wide", "a", 16, LONG)
    lab.submit("picky", "a", 1, LONG, pod_spec={"nodeSelector": {"disk": "fast"}})

    assert "the largest host has 8" in lab.until_told("wide", "NeverFits")
    assert "node selector" in lab.until_told("picky", "NeverFits")

    lab.add_hosts(1, gpus=17, labels={"disk": "fast"})
    lab.until_running("wide", "picky")


def test_editing_a_running_jobs_window_changes_nothing(lab):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.until_running(lab.submit("job", "a", 8, "2s"))

    lab.patch(lab.path("Job", "job"), {"metadata": {"annotations": {"fairtime.dev/min-runtime": "8h"}}})

    lab.until_running(lab.submit("waiter", "b", 8, LONG))
    eventually(lambda: "lastStop" in lab.workload("job")["metadata"]["annotations"]["fairtime.dev/state"], "a record")
    record = json.loads(lab.workload("job")["metadata"]["annotations"]["fairtime.dev/state"])["lastStop"]
    assert record["code"] == "TurnOver"
    assert conditions(lab.workload("job"))["Evicted"]["reason"] == "Preempted"


def test_a_deleted_jobs_pods_are_charged_until_they_are_gone(lab):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    lab.until_running(lab.submit("slow", "a", 8, LONG, pod_annotations={"stack.test/exit-after": "never"}))
    eventually(lambda: [pod["status"].get("phase") for pod in lab.pods("slow")] == ["Running"], "its pod to run")
    eventually(lambda: lab.standing("a").get("quota") == 8, "the status to show it")

    lab.delete("slow")
    eventually(lambda: not lab.workloads(), "its Workload to go")
    eventually(lambda: not lab.standing("a").get("quota"), "the status to follow")
    assert lab.standing("a")["held"] == 8
