"""Pools of slices, time shares and other makers' cards, and pools that lose hosts or have no GPUs."""

from dataclasses import replace

import pytest

from e2e.lab.load import broken_windows
from e2e.lab.manifests import QUEUE, Work
from e2e.stack.controller import NAMESPACE, SERVICE_ACCOUNT
from e2e.stack.waiting import eventually
from tests.e2e.researcher import Researcher, published

EQUAL = {"a": 1, "b": 1}
LONG = "10m"
SMALL, LARGE = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
PROFILES = ["1g.10gb", "3g.40gb"]
FIXED_LABELS = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: {name}}}
spec:
  matchConstraints:
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}
    resourceRules: [{{operations: [UPDATE], apiVersions: [v1], apiGroups: [batch], resources: [jobs]}}]
  validations: [{{expression: object.metadata.labels == oldObject.metadata.labels, message: labels are fixed here}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: {name}}}
spec: {{policyName: {name}, validationActions: [Deny]}}
"""


def until_charged(lab, team, cards):
    held = f'fairtime_gpus_held{{pool="{lab.name}",budget="{team}"}}'
    eventually(
        lambda: lab.stack.prometheus_says(held) == [pytest.approx(cards, abs=1e-5)], f"{team} to hold {cards} cards"
    )


def hosts_of(lab, job, pods=1):
    return {pod["spec"]["nodeName"] for pod in lab.running_pods(job, pods)}


def test_seven_slices_cost_one_gpu_for_as_long_as_they_are_held(lab, replicas):
    lab.add_hosts(1, gpus=14, resource=SMALL, extra={LARGE: 2})
    lab.commit(EQUAL, [lab.pool(migProfiles=PROFILES)], usageWindow="6s")

    lab.until_running(lab.submit("slices", "a", 1, LONG, pods=7, resource=SMALL))

    held = f'fairtime_gpus_held{{pool="{lab.name}",budget="a"}}[6s]'
    eventually(lambda: lab.stack.prometheus_says(f"min_over_time({held})") == [1], "a whole usage window of it")
    assert lab.stack.prometheus_says(f"max_over_time({held})") == [1]
    eventually(lambda: replicas.metric("fairtime_used_gpu_seconds", pool=lab.name, budget="a") == 6, "6 GPU-seconds")
    assert f"Pool {lab.name}: 3 GPUs, 2 free" in lab.fairtime("status").stdout


@pytest.mark.parametrize(
    ("resource", "per_card", "cards"),
    [("nvidia.com/gpu.shared", 4, 0.75), ("nvidia.com/gpu", 7, 3 / 7), ("amd.com/gpu", 1, 3)],
)
def test_a_device_costs_its_part_of_a_card_and_is_taken_in_turns(lab, resource, per_card, cards):
    lab.add_hosts(1, gpus=4, resource=resource)
    lab.commit(EQUAL, [lab.pool(resource=resource, perCard=per_card)])
    lab.until_running(lab.submit("old", "a", 4, "1s", resource=resource))

    lab.until_running(lab.submit("new", "b", 3, LONG, resource=resource))

    until_charged(lab, "b", cards)
    assert [(stop.job, stop.outcome) for stop in lab.stops()] == [("old", "Preempted")]


def test_quota_is_by_profile_and_only_the_profile_that_is_needed_changes_hands(lab):
    lab.add_hosts(1, gpus=7, resource=SMALL, extra={LARGE: 2})
    lab.commit(EQUAL, [lab.pool(migProfiles=PROFILES)])
    lab.submit("small", "a", 5, "1s", resource=SMALL)
    lab.until_running("small", *(lab.submit(f"large-{number}", "a", 1, "1s", resource=LARGE) for number in range(2)))

    lab.until_running(lab.submit("new", "b", 1, LONG, resource=LARGE))

    (stop,) = lab.stops()
    assert (stop.job[:5], stop.successor) == ("large", lab.runs("new")[0].uid)
    quotas = {"a": [5, 1], "b": [0, 1], "": [2, 0]}
    eventually(lambda: {team: [lab.quota(team, SMALL), lab.quota(team, LARGE)] for team in quotas} == quotas, "quotas")
    until_charged(lab, "a", 5 / 7 + 1 / 2)
    assert not broken_windows(lab)


def test_a_full_training_pool_delays_no_mig_job_and_no_job_strays(lab, replicas):
    mig = f"{lab.name}-mig"
    lab.add_hosts(1)
    sliced = lab.add_hosts(1, gpus=8, pool=mig, extra={SMALL: 7, LARGE: 2, "nvidia.com/mig-2g.20gb": 3})
    lab.commit(EQUAL, [lab.pool(), lab.pool(mig, migProfiles=PROFILES)])
    lab.until_running(lab.submit("holder", "a", 8, LONG))
    lab.until_told(lab.submit("next", "b", 4, LONG), "StartReserved")

    lab.until_running(lab.submit("slice", f"b.{mig}", 1, LONG, resource=SMALL))
    lab.submit("wrong-queue", "b", 1, LONG, resource=SMALL)
    lab.submit("unpriced", f"b.{mig}", 1, LONG, resource="nvidia.com/mig-2g.20gb")
    lab.submit("whole", f"b.{mig}", 1, LONG)

    assert hosts_of(lab, "slice") == set(sliced)
    assert f"Fix: submit it to the queue b.{mig}." in lab.until_told("wrong-queue", "NotOffered")
    assert f"pool {mig} offers {SMALL} and {LARGE}" in lab.until_told("unpriced", "NotOffered")
    assert f"Fix: submit it to the queue b.{lab.name}." in lab.until_told("whole", "NotOffered")
    replicas.after_cycles(3)
    assert {run.job for run in lab.runs()} == {"holder", "slice"}


def test_a_pool_gives_its_pods_the_tolerations_for_its_taints(lab):
    tainted = lab.add_hosts(1, taints=[{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}])
    lab.commit(EQUAL)
    assert "tolerations" in lab.until_told(lab.submit("job", "a", 8, LONG), "NeverFits")

    lab.commit(EQUAL, [lab.pool(tolerations=[{"key": "dedicated", "value": "gpu"}])])

    assert hosts_of(lab, "job") == set(tainted)


def test_a_share_can_differ_by_pool(lab):
    pools = [lab.name, f"{lab.name}-b"]
    budgets = [{"name": "a", "share": 3, "poolShares": {pools[1]: 0}}, {"name": "b", "share": 1}]
    for pool in pools:
        lab.add_hosts(1, gpus=4, pool=pool)
    lab.commit(budgets, list(map(lab.pool, pools)), debugMinRuntime="0")
    lab.until_running(*(lab.submit(f"old-{index}", f"b.{pool}", 4, "1s") for index, pool in enumerate(pools)))

    for index, pool in enumerate(pools):
        lab.submit(f"new-{index}", f"a.{pool}", 2, LONG)

    lab.until_running("new-0")
    lab.until_told("new-1", "OthersGoFirst")
    assert [stop.job for stop in lab.stops()] == ["old-0"]
    assert [lab.standing("a", index).get("share", 0) for index in range(2)] == [0.75, 0]


def test_the_replicas_of_a_deployment_take_turns_one_by_one(lab):
    lab.add_hosts(1, gpus=3, resource=SMALL, extra={LARGE: 1})
    lab.commit(EQUAL, [lab.pool(migProfiles=PROFILES)])
    lab.submit("server", "a", 1, "2s", kind="Deployment", pods=3, resource=SMALL)
    before = {pod["metadata"]["name"] for pod in lab.running_pods("server", 3)}

    lab.until_running(lab.submit("visitor", "b", 1, LONG, resource=SMALL))

    assert {pod["metadata"]["name"] for pod in lab.running_pods("server", 2)} < before
    (stop,) = lab.stops()
    assert stop.stated_end - stop.stated_start >= 2
    lab.delete("visitor")
    lab.running_pods("server", 3)


def test_a_host_that_vanishes_mid_window_requeues_its_jobs(lab):
    lost, kept = lab.add_hosts(2)
    lab.commit(EQUAL)
    lab.submit("gang", "a", 8, LONG, pods=2)
    lab.running_pods("gang", 2)

    lab.stack.remove_host(lost)

    lab.until_told("gang", "NeverFits")
    assert lab.state("gang")["lastStop"]["code"] == "HostLost"
    eventually(lambda: f"Its host {lost} has left the cluster" in lab.describe("gang"), "the Event")
    (new,) = lab.add_hosts(1)
    eventually(lambda: len(lab.runs("gang")) == 2, "it to start again")
    assert hosts_of(lab, "gang", 2) == {kept, new}
    assert not lab.get("gang")["status"].get("failed")


def test_a_pool_with_no_gpus_neither_charges_nor_stops(lab, replicas):
    lab.add_hosts(1, gpus=0)
    lab.commit({"a": 1, "b": 9}, [lab.pool(resource="none")])
    most = {"requests": {"cpu": "48"}}
    lab.until_running(lab.submit("first", "a", 0, "1s", **most))
    lab.submit("second", "b", 0, LONG, **most)

    assert "offers no GPUs" in lab.until_told(lab.submit("gpu", "b", 1, LONG), "NotOffered")
    replicas.after_cycles(8)

    assert (lab.running(), lab.stops()) == ({"first"}, [])
    assert replicas.metric("fairtime_gpus_held", pool=lab.name) == 0
    lab.delete("first")
    lab.until_running("second")


def test_a_job_with_no_gpu_on_a_gpu_host_is_free_and_yields_to_a_reserved_start(lab, replicas):
    lab.add_hosts(1)
    lab.commit(EQUAL)
    most = {"requests": {"cpu": "48"}}
    lab.until_running(lab.submit("prep", "a", 0, "4s", **most))
    replicas.after_cycles(1)
    assert replicas.metric("fairtime_gpus_held", pool=lab.name) == 0

    lab.until_running(lab.submit("training", "b", 8, LONG, **most))

    assert [stop.job for stop in lab.stops()] == ["prep"]
    assert "StartReserved" in {verdict.reason for verdict in lab.verdicts("training")}
    assert not broken_windows(lab)


def test_a_job_that_lists_pools_runs_in_the_first_with_room_also_after_a_stop(lab):
    second = f"{lab.name}-second"
    (own,), (other,) = lab.add_hosts(1), lab.add_hosts(1, pool=second)
    lab.commit({"a": 1, "b": 99}, [lab.pool(), lab.pool(second)])
    listed = {"pools": f"{lab.name},{second}"}
    lab.until_running(lab.submit("first", "a", 8, LONG, terms=listed))
    lab.until_running(lab.submit("overflow", "a", 8, "1s", terms=listed))
    assert (hosts_of(lab, "first"), hosts_of(lab, "overflow")) == ({own}, {other})
    until_charged(lab, "a", 8)
    eventually(lambda: f"It moves to pool {second}, where it can start now" in lab.describe("overflow"), "the Event")

    lab.until_running(lab.submit("owed", f"b.{second}", 8, LONG))
    eventually(lambda: lab.workload("overflow")["spec"]["queueName"] == f"a.{lab.name}", "it to wait in its first pool")
    lab.delete("first")

    lab.until_running("overflow")
    assert hosts_of(lab, "overflow") == {own}
    assert lab.get("overflow")["metadata"]["labels"][QUEUE] == f"a.{lab.name}"


def test_a_manifest_that_lists_pools_is_foreseen_where_it_would_be_sent(lab):
    second = f"{lab.name}-second"
    lab.add_hosts(1)
    lab.add_hosts(2, pool=second)
    lab.commit(EQUAL, [lab.pool(), lab.pool(second)])
    me, gang = Researcher(lab, "local", role="edit"), Work("gang", "a", 8, LONG, pods=2)
    eventually(lambda: (ground := published(lab).pools.get(second)) and len(ground.hosts) == 2, "the snapshot")

    alone, listing = me.foresees(gang.manifest(), replace(gang, terms={"pools": f"{lab.name},{second}"}).manifest())

    assert [each["answers"][0]["reason"]["code"] for each in (alone, listing)] == ["NeverFits", "Starting"]
    assert f"It moves to pool {second}" in str(listing["answers"][0]["also"])


def test_a_job_that_may_not_be_moved_is_told_and_takes_its_turn_where_it_is(lab):
    second = f"{lab.name}-second"
    lab.add_hosts(1)
    lab.add_hosts(1, pool=second)
    lab.commit(EQUAL, [lab.pool(), lab.pool(second)])
    lab.until_running(lab.submit("first", "a", 8, LONG))
    lab.stack.kubectl("apply", "--filename=-", input=FIXED_LABELS.format(name=lab.name))
    label = "label", "job", "first", f"--namespace={lab.name}", "more=yes", "--dry-run=server"
    eventually(lambda: lab.stack.kubectl(*label, check=False).returncode, "the lab's own policy to be in force")

    lab.submit("stuck", "b", 8, LONG, terms={"pools": f"{lab.name},{second}"})

    eventually(lambda: "labels are fixed here" in lab.describe("stuck"), "the Event")
    lab.until_told("stuck", "StartReserved")
    lab.stack.kubectl("delete", "--filename=-", input=FIXED_LABELS.format(name=lab.name))


@pytest.mark.parametrize(
    "change",
    [
        {"spec": {"activeDeadlineSeconds": 1}},
        {"metadata": {"labels": {"more": "yes"}}},
        {"metadata": {"labels": {QUEUE: None}}},
        {"metadata": {"annotations": {"more": "yes"}}},
    ],
)
def test_the_controller_can_change_nothing_of_a_job_but_its_queue(lab, change):
    def patch(change):
        account = f"system:serviceaccount:{NAMESPACE}:{SERVICE_ACCOUNT}"
        headers = {"Content-Type": "application/merge-patch+json", "Impersonate-User": account}
        return lab.admin.session.patch(lab.admin.server + lab.path("Job", "job"), json=change, headers=headers)

    lab.submit("job", "nowhere")

    assert patch({"metadata": {"labels": {QUEUE: "elsewhere"}}}).ok
    assert "may change nothing of a job but its queue" in patch(change).text
