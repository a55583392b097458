"""What the end-to-end tests read from a Workload's conditions."""

import json

import pytest

from e2e.lab import History


def workload(state, **messages):
    since = {"status": "True", "reason": "", "lastTransitionTime": "2030-01-01T00:00:00Z"}
    conditions = [{"type": kind, "message": message} | since for kind, message in ({"Admitted": ""} | messages).items()]
    annotations = {"fairtime.dev/state": json.dumps(state)}
    return {
        "metadata": {"uid": "victim", "name": "job", "namespace": "lab", "annotations": annotations},
        "spec": {"queueName": "evals", "podSets": [{"template": {}}]},
        "status": {"conditions": conditions, "admission": {"podSetAssignments": []}},
    }


@pytest.mark.parametrize(
    ("named", "eviction", "successor"),
    [
        ({"successor": "aa"}, "Preempted to accommodate a workload (UID: bb)", "bb"),
        ({"successor": "aa"}, "Evicted due to AdmissionCheck in Retry state", "aa"),
        ({}, "Evicted due to AdmissionCheck in Retry state", None),
    ],
)
def test_a_stop_is_for_the_job_that_kueue_names_or_else_for_the_one_on_record(named, eviction, successor):
    history = History()

    for now, seen in enumerate([workload({}), workload({"stop": named}), workload({}, Evicted=eviction)]):
        history.see(seen, False, now)

    assert [run.successor for run in history.runs] == [successor]
