"""When the reason on a waiting Workload is worth a write."""

from dataclasses import replace

import pytest

from fairtime.kueue import names
from fairtime.kueue.lifecycle import Decision, transition
from fairtime.kueue.observe.workloads import read_workload
from fairtime.model.reasons import Code, Reason
from tests.unit.kueue.support import START, Cluster, condition

TOLD = Reason(Code.HOSTS_RESERVED, "The free GPUs are reserved.", "3 are free.", ends_by=START + 60.5)


def writes(reason, with_details=True):
    cluster = Cluster()
    stored = {names.CONDITION: str(TOLD)} | ({names.DETAILS: TOLD.write_details()} if with_details else {})
    cluster.submit("job", conditions=[condition(kind, False, TOLD.code, text) for kind, text in stored.items()])
    obj = cluster.workloads["job"]
    obj["status"]["admissionChecks"] = [{"name": names.GATE, "state": "Retry", "lastTransitionTime": ""}]
    return len(transition(read_workload(obj), Decision(reason=reason), START).writes)


@pytest.mark.parametrize(
    ("change", "count"),
    [({}, 0), ({"figures": "4 are free."}, 0), ({"ends_by": START + 90}, 1), ({"fix": "ask for fewer"}, 1)],
)
def test_a_change_in_its_details_is_and_one_in_its_figures_is_not(change, count):
    assert writes(replace(TOLD, **change)) == count


def test_an_upgrade_does_not_rewrite_a_reason_only_to_add_its_details():
    assert writes(TOLD, with_details=False) == 0
