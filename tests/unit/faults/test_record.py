"""The record of the truth, and the moments at which kills are aimed."""

import pytest

from e2e.faults.kills import MID_CYCLE, MID_HOLD, MID_STOP, moment_of
from e2e.faults.record import GaplessHistory, Holdings

STATE = "/metadata/annotations/fairtime.dev~1state"


def workload(*true, since="2030-01-01T00:00:00Z", gate="Ready"):
    status = {
        "conditions": [{"type": each, "status": "True", "lastTransitionTime": since} for each in true],
        "admission": {"podSetAssignments": []},
        "admissionChecks": [{"state": gate}],
    }
    spec = {"queueName": "a", "podSets": [{"template": {}}]}
    return {"metadata": {"name": "job", "namespace": "lab", "uid": "1"}, "spec": spec, "status": status}


def pod(phase):
    return {"metadata": {"uid": "2", "labels": {"app": "job"}}, "spec": {"nodeName": "a"}, "status": {"phase": phase}}


def test_a_list_after_an_outage_repeats_no_run_and_hides_no_stop():
    history = GaplessHistory()
    history.see(workload("Admitted"), False, 0)
    history.see(workload("Admitted"), False, 1)
    history.see(workload("Admitted", since="2030-01-01T00:00:03Z"), False, 9)

    first, second = history.runs
    assert (first.stopped, first.stated_end - first.stated_start, second.outcome) == (True, 3, "running")


def test_a_job_holds_its_gpus_from_its_gate_until_its_pod_is_gone():
    holdings = Holdings()
    holdings.see_workload(workload("QuotaReserved", gate="Pending"), False, 0)
    holdings.see_workload(workload("QuotaReserved"), False, 10)
    holdings.see_pod(pod("Running"), False, 11)
    holdings.see_workload(workload("QuotaReserved", "Evicted"), False, 20)
    holdings.see_pod(pod("Failed"), False, 22)
    holdings.see_workload(workload("QuotaReserved"), False, 30)

    assert [holdings.seconds("job", until) for until in (5, 15, 25, 35)] == [0, 5, 12, 17]


@pytest.mark.parametrize(
    ("changes", "moment"),
    [
        ({STATE: '{"held":true}', "/spec/active": False}, MID_HOLD),
        ({"/metadata/annotations": {"fairtime.dev/state": '{"held":true}'}, "/spec/active": False}, MID_HOLD),
        ({STATE: '{"turn":{},"stop":{}}'}, MID_STOP),
        ({STATE: '{"lastStop":{}}', "/spec/active": False}, MID_CYCLE),
        ({"/spec/priority": 1}, MID_CYCLE),
    ],
)
def test_a_patch_shows_what_the_leader_is_in_the_middle_of(changes, moment):
    assert moment_of([{"op": "add", "path": path, "value": value} for path, value in changes.items()]) == moment
