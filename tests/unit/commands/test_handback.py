"""What an uninstall or a bypass decides for each object."""

import json
from fractions import Fraction

import pytest

from fairtime.commands.handback.steps import host_step, job_step, must_leave_first, with_guarantees
from fairtime.kube.kinds import CLUSTER_QUEUE, Key
from fairtime.kueue import pins
from fairtime.kueue.desired import Desired, apportion
from fairtime.kueue.lifecycle import LOW, TOP
from fairtime.kueue.observe.workloads import read_workload
from fairtime.model.pools import Pool, class_resource
from fairtime.model.tree import Budget, Tree

STATE = "fairtime.dev/state"
TURN = {"at": 1, "window": 60}
OWN = 100
THEN = "2030-01-01T00:00:00Z"


def workload(state=None, true=(), check="Pending", affinity=None, **spec):
    pod_set = {"name": "main", "count": 1, "template": {"spec": {"affinity": affinity} if affinity else {}}}
    metadata = {"name": "w", "namespace": "n", "uid": "u", "resourceVersion": "7", "generation": 1}
    return {
        "metadata": metadata | {"creationTimestamp": THEN, "annotations": {STATE: json.dumps(state)} if state else {}},
        "spec": {"podSets": [pod_set], **spec},
        "status": {
            "admission": {"clusterQueue": "q"},
            "conditions": [{"type": name, "status": "True"} for name in true],
            "admissionChecks": [{"name": "fairtime", "state": check, "lastTransitionTime": THEN}, {"name": "theirs"}],
        },
    }


def changes(obj, for_good=True):
    step = job_step(obj, read_workload(obj), lambda _: OWN, for_good)
    return [patch.change for patch in step.patches] if step else []


def test_a_running_job_is_not_written_to():
    assert changes(workload({"turn": TURN}, ["QuotaReserved", "Admitted"], "Ready", priority=TOP)) == []


def test_a_chosen_job_gets_its_own_priority_and_affinity_back_in_one_write():
    own = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1}]}}

    [change] = changes(workload({"turn": TURN}, affinity=pins.pin(own, ["host"], "1"), priority=TOP))

    assert (change["spec"]["priority"], change["metadata"]) == (OWN, {"annotations": {STATE: None}})
    assert change["spec"]["podSets"][0]["template"]["spec"] == {"affinity": own}


def test_a_priority_or_a_deactivation_that_is_not_ours_stays():
    assert changes(workload(priority=TOP, active=False)) == []


def test_only_our_check_is_cleared():
    [change] = changes(workload(check="Rejected"))

    assert change["status"]["admissionChecks"] == [{"name": "theirs"}]


def test_a_hold_stays_until_the_quota_is_back():
    held = workload({"held": True}, ["QuotaReserved"], priority=LOW, active=False)

    assert must_leave_first(read_workload(held))
    assert changes(held) == [{"spec": {"priority": OWN}}]


def test_a_stopped_job_that_is_not_resumable_is_not_requeued():
    spec, _ = changes(workload({"turn": TURN | {"resumable": False}}, ["Evicted", "fairtime.dev/Turn"], priority=LOW))

    assert spec["spec"] == {"priority": OWN, "active": False}


def test_only_our_taint_is_removed():
    theirs = {"key": "example.com/draining", "effect": "NoSchedule"}
    ours = {"key": "fairtime.dev/draining", "effect": "NoSchedule"}

    assert host_step({"metadata": {"name": "n"}, "spec": {"taints": [theirs]}}) is None
    [patch] = host_step({"metadata": {"name": "n"}, "spec": {"taints": [ours, theirs]}}).patches
    assert patch.change["spec"] == {"taints": [theirs]}


@pytest.mark.parametrize(
    ("costs", "quotas", "guarantee", "lent"),
    [
        ({"gpu": 1}, {"gpu": 12}, 4, {"gpu": "8"}),
        ({"gpu": 1}, {"gpu": 12}, 16, {"gpu": "0"}),
        ({"gpu": 1}, {"gpu": 12}, 0, {}),
        ({class_resource("gpu.nvidia.com"): 1}, {"mapped": 12}, 4, {"mapped": "8"}),
        ({"gpu": 1}, {"gpu": 0}, 4, {}),
        ({"gpu": Fraction(1, 4)}, {"gpu": 12}, 1, {"gpu": "8"}),
        ({"small": Fraction(1, 7), "big": Fraction(1, 2)}, {"small": 14, "big": 4}, 2, {"small": "7", "big": "2"}),
    ],
)
def test_a_guarantee_is_left_as_quota_that_is_not_lent(costs, quotas, guarantee, lent):
    pool = Pool("main", costs=costs, mapped_to="mapped" if "mapped" in quotas else None)
    tree = Tree("lab", (pool,), (Budget("a", 1, guaranteed_gpus=guarantee),))
    key = CLUSTER_QUEUE, Key("", "fairtime.main.a")
    entries = [{"name": name, "nominalQuota": str(amount)} for name, amount in (quotas | {"cpu": "1G"}).items()]
    desired = {key: Desired(*key, {"resourceGroups": [{"flavors": [{"resources": entries}]}]})}

    left = with_guarantees(desired, tree)[key].spec["resourceGroups"][0]["flavors"][0]["resources"]

    assert {each["name"]: each["lendingLimit"] for each in left if "lendingLimit" in each} == lent


def test_static_quotas_add_up_to_the_pool():
    assert apportion(8, dict.fromkeys("abc", 1 / 3)) == {"a": 3, "b": 3, "c": 2}
    assert apportion(10, {"none": 0, "a": 0.26, "b": 0.74}) == {"none": 0, "a": 3, "b": 7}


def test_a_bypass_takes_back_a_turn_and_keeps_the_history():
    history = {"lastStop": {"at": 1.0, "code": "TurnOver", "message": ""}, "ran": 60.0, "stops": 1}

    [change] = changes(workload(history | {"turn": TURN, "held": True}, priority=TOP, active=False), for_good=False)

    assert json.loads(change["metadata"]["annotations"][STATE]) == history
    assert change["spec"] == {"priority": OWN, "active": True}
    assert changes(workload(history, priority=OWN), for_good=False) == []


def test_a_bypass_records_a_stop_that_the_controller_did_not_live_to_see():
    stop = {"at": 1, "code": "TurnOver", "message": ""}
    stopped = workload({"turn": TURN, "stop": stop}, ["Evicted", "fairtime.dev/Turn"], priority=LOW)

    state = json.loads(changes(stopped, for_good=False)[0]["metadata"]["annotations"][STATE])

    assert (state["lastStop"]["code"], state["stops"], state.keys() & {"turn", "stop"}) == ("TurnOver", 1, set())
