"""The kinds that need no operator, submitted by a tenant: CronJobs and plain pod groups."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from e2e.lab.history import TURN, conditions
from e2e.lab.manifests import Work
from e2e.stack.tools import CHECKOUT
from e2e.stack.waiting import eventually
from tests.e2e.tenant import Tenant

WINDOW = 4


def example(name):
    """As it is shipped, but for a window of seconds."""
    text = (CHECKOUT / "examples" / "kinds" / name).read_text()
    return list(yaml.safe_load_all(text.replace("min-runtime: 1h", f"min-runtime: {WINDOW}s")))


@pytest.fixture
def tenant(lab):
    """Of two hosts, the job `blocker` holds one. The team `owed` gets both as soon as windows allow."""
    lab.add_hosts(2)
    lab.commit({"research": 1, "owed": 99})
    tenant = Tenant(lab)
    lab.until_running(tenant.submit("blocker", "research", 8, "1h"))
    return tenant


def workload_of(lab, name):
    """A group's Workload has the group's name, and a Job's has the Job's within its own."""
    found = eventually(lambda: [each for each in lab.workloads() if name in each["metadata"]["name"]], "a Workload")
    return found[0]


def until_told(lab, name, reason):
    eventually(lambda: conditions(workload_of(lab, name)).get(TURN, {}).get("reason") == reason, f"{name}: {reason}")


def window_of(lab, name):
    return json.loads(workload_of(lab, name)["metadata"]["annotations"]["fairtime.dev/state"])["turn"]["window"]


def takes_a_turn(tenant, name):
    """Waits for both hosts, runs for its window, and is stopped for the job `rival`."""
    lab = tenant.lab
    until_told(lab, name, "StartReserved")
    result = lab.fairtime("explain", name, f"--namespace={lab.name}", "--output=json")
    assert result.returncode == 0, result.stderr
    assert [answer["reason"]["code"] for answer in json.loads(result.stdout)["answers"]] == ["StartReserved"]
    assert not any(pod["spec"].get("nodeName") for pod in lab.pods(name))

    lab.delete("blocker")
    assert {pod["spec"]["nodeName"] for pod in lab.running_pods(name, 2)} == set(lab.hosts)
    assert window_of(lab, name) == WINDOW

    lab.running_pods(tenant.submit("rival", "owed", 8, "1h", pods=2), 2)
    (run,) = lab.stops()
    assert (run.uid, run.gpus, run.outcome) == (workload_of(lab, name)["metadata"]["uid"], 16, "Preempted")
    assert run.stated_end - run.stated_start >= WINDOW
    return run


def test_a_cronjobs_job_takes_turns_on_the_terms_of_the_cronjob(lab, tenant):
    (cronjob,) = example("cronjob.yaml")
    path = f"/apis/batch/v1/namespaces/{lab.name}/cronjobs"
    assert tenant.write("POST", path, cronjob) == ""
    last = datetime.now(UTC) - timedelta(days=2)  # It has missed a night, so the controller makes a Job at once.
    lab.patch(f"{path}/nightly/status", {"status": {"lastScheduleTime": f"{last:%Y-%m-%dT%H:%M:%SZ}"}})

    stopped = takes_a_turn(tenant, "nightly")
    lab.delete("rival")

    lab.running_pods("nightly", 2)
    assert [run.uid for run in lab.runs("nightly")] == [stopped.uid] * 2
    assert tenant.write("DELETE", f"{path}/nightly") == ""
    eventually(lambda: not lab.pods("nightly"), "its pods to go")


def test_a_pod_group_takes_turns_and_comes_back_with_new_pods(lab, tenant):
    def submit():
        assert [tenant.write("POST", lab.path("Pod"), pod) for pod in example("pod-group.yaml")] == ["", ""]

    submit()
    stopped = takes_a_turn(tenant, "pair")
    lab.delete("rival")

    until_told(lab, "pair", "NotAdmissible")
    lab.until_running(tenant.submit("filler", "research", 8, "1h", pods=2))
    submit()
    lab.delete("filler")

    lab.running_pods("pair", 2)
    eventually(lambda: len(lab.pods("pair")) == 2, "the stopped pods to go")
    assert [run.gpus for run in lab.runs() if run.uid == stopped.uid] == [16, 16]
    assert window_of(lab, "pair") == WINDOW


def test_a_group_as_skypilot_makes_it_runs_and_recovers_under_the_same_names(lab, tenant):
    """It gives up on a group whose pods have ended, and clears their names by force to make them again."""
    labels = {"app": "sky", "kueue.x-k8s.io/pod-group-name": "sky-2ea485ea"}
    marks = {"kueue.x-k8s.io/pod-group-total-count": "2", "kueue.x-k8s.io/retriable-in-group": "false"}
    head, worker = (
        Work(name, "research", 4, kind="Pod", labels=labels, pod_annotations=marks).manifest()
        for name in ("sky-2ea485ea-head", "sky-2ea485ea-worker1")
    )
    assert [tenant.write("POST", lab.path("Pod"), pod) for pod in (head, worker)] == ["", ""]
    lab.running_pods("sky", 2)

    assert tenant.write("DELETE", lab.path("Pod", "sky-2ea485ea-worker1"), {"gracePeriodSeconds": 0}) == ""
    assert tenant.edit(worker, "Pod", metadata={"finalizers": None}) == ""
    assert tenant.write("POST", lab.path("Pod"), worker) == ""

    lab.running_pods("sky", 2)
    assert [(run.gpus, run.outcome) for run in lab.runs() if run.job != "blocker"] == [(8, "running")]
