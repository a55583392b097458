"""Which jobs suit a host that is not there yet, what the autoscaler's Events mean, and the placeholders' lives."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from fairtime import policy
from fairtime.kube import kinds
from fairtime.kube.api import ApiError
from fairtime.kube.kinds import Key
from fairtime.kueue import names
from fairtime.kueue.autoscaling import placeholder, tend_autoscaled_hosts
from fairtime.kueue.observe.autoscaler import read_autoscaler_event, refusal
from fairtime.kueue.observe.nodes import Pools, read_node
from fairtime.kueue.observe.pods import read_pod
from fairtime.kueue.observe.setbacks import Memory
from fairtime.kueue.observe.supply import read_supply
from fairtime.model.pools import Autoscaling
from fairtime.model.reasons import Code
from fairtime.model.snapshot import PoolState, Supply
from fairtime.model.wording import format_time
from tests.unit.kueue.support import GPU, START, Cluster, pod_set

ZONE = "topology.kubernetes.io/zone"
GROWS = Autoscaling(4, {GPU: 8, "cpu": 8000, "memory": 2**30}, {ZONE: "a"})


@pytest.fixture
def cluster():
    return Cluster(autoscaling=GROWS)


def asking(cluster, name, on="", at=START):
    """A placeholder."""
    obj = placeholder(cluster.tree.pools[0], "system")
    obj["metadata"] |= {
        "name": obj["metadata"]["generateName"] + name,
        "uid": name,
        "creationTimestamp": format_time(at),
    }
    obj["spec"] |= {"nodeName": on} if on else {}
    return read_pod(obj)


def requires(key, operator, *values):
    terms = [{"matchExpressions": [{"key": key, "operator": operator, "values": values}]}]
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}
    }


@pytest.mark.parametrize(
    ("spec", "hosts"),
    [
        ({}, 2),
        ({"nodeSelector": {ZONE: "a", "class": "gpu", "kubernetes.io/os": "linux"}}, 2),
        ({"nodeSelector": {ZONE: "b"}}, 0),
        ({"nodeSelector": {names.HOSTNAME: "gone"}}, 0),
        (requires(names.HOSTNAME, "NotIn", "bad"), 2),
        (requires("capacity-type", "NotIn", "spot"), 0),
    ],
)
@pytest.mark.parametrize("beside_an_unsuited_host", [False, True])
def test_a_pool_grows_only_for_a_job_that_is_sure_to_suit_its_new_hosts(cluster, spec, hosts, beside_an_unsuited_host):
    if beside_an_unsuited_host:
        cluster.host("bad", gpus=1, **{ZONE: "c"})
    cluster.submit("job", pod_set(pods=2, gpus=8, **spec))

    assert cluster.plan().growth.hosts == hosts


@pytest.mark.parametrize(("zone", "hosts"), [("a", 1), ("b", 0), (None, 0)])
def test_nor_for_one_whose_volume_is_elsewhere_or_missing(cluster, zone, hosts):
    if zone:
        terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]
        cluster.add(kinds.VOLUME, "disk", "", spec={"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}})
        bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        cluster.add(kinds.VOLUME_CLAIM, "data", metadata=bound, spec={"volumeName": "disk"})
    cluster.submit("job", pod_set(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))

    assert cluster.plan().growth.hosts == hosts


@pytest.mark.parametrize("taint", ["karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler", "example.com/booting"])
def test_a_host_on_its_way_in_or_out_gets_no_job_even_one_that_tolerates_all(cluster, taint):
    cluster.host("h")
    cluster.nodes[0]["spec"] = {"taints": [{"key": taint, "effect": "NoSchedule"}]}
    cluster.submit("job", pod_set(pods=4, gpus=8, tolerations=[{"operator": "Exists"}]))

    plan = cluster.plan()

    assert (plan.starts, plan.growth.hosts) == ([], 4)


def event(source, about, reason, message, at=START):
    fields = {"reason": reason, "message": message, "lastTimestamp": format_time(at)}
    return read_autoscaler_event({"source": {"component": source}, "involvedObject": {"name": about}, **fields})


def from_karpenter(pod, error, node_pool="gpu-rented"):
    failure = f"NodeClaim {node_pool}-x7k2p event: creating instance, insufficient capacity, {error}"
    return [
        event("karpenter", pod, "Nominated", "Pod should schedule on: nodeclaim/gpu-rented-b9dfq"),
        event("karpenter", f"{node_pool}-x7k2p", "InsufficientCapacityError", failure, START + 1),
        event("karpenter", pod, "FailedScheduling", "no instance type has the required offering", START + 2),
    ]


def from_cluster_autoscaler(pod, error, group="https://cloud.test/groups/gpu-1"):
    source, failure = "cluster-autoscaler", f"Failed adding 2 nodes to group {group} due to {error}; source errors: no"
    return [
        event(
            source, pod, "TriggeredScaleUp", "pod triggered scale-up: [{https://cloud.test/groups/gpu-1 0->2 (max: 4)}]"
        ),
        event(source, "cluster-autoscaler-status", "ScaleUpFailed", failure, START + 1),
        event(source, pod, "NotTriggerScaleUp", "1 in backoff after failed scale-up", START + 2),
    ]


@pytest.mark.parametrize(
    ("events", "error", "cause"),
    [
        (from_karpenter, "with fleet error(s), VcpuLimitExceeded: more vCPU capacity than", Code.CLOUD_QUOTA),
        (from_karpenter, "with fleet error(s), MaxSpotInstanceCountExceeded: Max spot", Code.CLOUD_QUOTA),
        (from_karpenter, "subscription level on-demand vCPU quota for ND96 has been reached", Code.CLOUD_QUOTA),
        (from_karpenter, "with fleet error(s), InsufficientInstanceCapacity: not in this zone", Code.CLOUD_CAPACITY),
        (from_karpenter, "unable to allocate resources in the selected zone (1)", Code.CLOUD_CAPACITY),
        (from_karpenter, "with fleet error(s), InsufficientFreeAddressesInSubnet: full", Code.NO_NEW_HOSTS),
        (from_cluster_autoscaler, "OutOfResource.QUOTA_EXCEEDED", Code.CLOUD_QUOTA),
        (from_cluster_autoscaler, "OutOfResource.RESOURCE_POOL_EXHAUSTED", Code.CLOUD_CAPACITY),
        (from_cluster_autoscaler, "OutOfResource.placeholder-cannot-be-fulfilled", Code.NO_NEW_HOSTS),
    ],
)
def test_the_cloud_s_words_tell_quota_from_capacity_for_the_pool_s_own_group(cluster, events, error, cause):
    pod = asking(cluster, "one")

    assert refusal([pod], events(pod.key.name, error)).cause is cause
    assert refusal([pod], events(pod.key.name, error, "gpu")).cause is Code.NO_NEW_HOSTS
    assert refusal([replace(pod, created_at=START + 60)], events(pod.key.name, error)[:2]) is None


@pytest.mark.parametrize(
    ("source", "reason", "words"),
    [
        ("karpenter", "FailedScheduling", "all available instance types exceed limits for nodepool (NodePool=gpu)"),
        ("karpenter", "FailedScheduling", "node limits have been exhausted for nodepool (NodePool=gpu)"),
        ("cluster-autoscaler", "NotTriggerScaleUp", "1 max node group size reached"),
        ("cluster-autoscaler", "NotTriggerScaleUp", '1 exceeded quota: "cluster-wide", resources: cpu'),
    ],
)
def test_an_autoscaler_s_own_limit_is_not_the_cloud_s_and_ends_with_its_next_try(cluster, source, reason, words):
    pod = asking(cluster, "one")
    told = [event(source, pod.key.name, reason, words)]

    assert refusal([pod], told).cause is Code.AUTOSCALER_LIMIT
    assert refusal([pod], [*told, event(source, pod.key.name, "Nominated", "", START + 1)]) is None
    assert event("default-scheduler", pod.key.name, reason, words) is None


@pytest.mark.parametrize(("gpus", "hosts_from"), [(8, 0), (0, START + 90 * 60)])
def test_hosts_are_overdue_after_15_minutes_and_let_go_after_30_idle_or_out_of_service(cluster, gpus, hosts_from):
    cluster.host("h", gpus, **{"class": "gpu"})
    pools, state = Pools(cluster.tree, map(read_node, cluster.nodes)), PoolState(cluster.tree.pools[0])
    both, memory, seen = [asking(cluster, "one", "h"), asking(cluster, "two")], None, []
    for minutes, pods in ((0, both), (15, both), (30, both), (31, []), (90, [])):
        memory = Memory(START + 60 * minutes, memory)
        state.supply = read_supply(SimpleNamespace(placeholders=pods, autoscaler_events=[]), pools, state, memory)
        seen.append(state.supply)

    resting = Supply(Code.NO_NEW_HOSTS, "", START + 90 * 60, hosts_from)
    assert seen == [Supply(), Supply(Code.NO_NEW_HOSTS), resting, resting, Supply()]


class Writes:
    """Those of one cycle. No placeholder that it makes is seen by the next."""

    def __init__(self, cluster, *placeholders, after=0, refusal=None, month_known=True):
        self.created, self.deleted, self.patched, self._refusal = 0, set(), {}, refusal
        observation = cluster.look(after)
        observation = replace(observation, cluster=replace(observation.cluster, placeholders=list(placeholders)))
        observation.snapshot.pools["gpu"].spent = {} if month_known else None
        plan = policy.plan(observation.snapshot)
        self.reasons, self.problems = plan["gpu"].reasons, tend_autoscaled_hosts(observation, plan, self, "system")

    def run(self, tasks):
        return [task() for task in tasks]

    def create(self, kind, obj):
        self.created += 1
        return self._refusal

    def delete(self, kind, key, uid):
        self.deleted.add(uid)

    def patch(self, kind, key, change):
        self.patched[key] = change["metadata"]["annotations"]


def test_a_placeholder_that_is_refused_is_told_to_the_job_and_the_operator(cluster):
    cluster.submit("gang", pod_set(pods=3, gpus=8))

    first, second = (Writes(cluster, refusal=ApiError(403, "exceeded quota: pods")) for _ in range(2))

    assert (first.created, "exceeded quota: pods" in first.problems[0]) == (1, True)
    assert (second.reasons["gang"].code, "exceeded quota" in second.reasons["gang"].figures) == (
        Code.NO_NEW_HOSTS,
        True,
    )


def test_hosts_are_overdue_even_if_no_placeholder_lasts_until_one_comes(cluster):
    cluster.submit("gang", pod_set(pods=3, gpus=8))
    told = [Writes(cluster, after=seconds).reasons["gang"].code for seconds in (0, 1, 899, 1)]
    assert told == [Code.AWAITING_HOSTS] * 3 + [Code.NO_NEW_HOSTS]

    cluster.host("first")

    assert Writes(cluster).reasons["gang"].code is Code.AWAITING_HOSTS


def test_placeholders_stay_while_the_month_is_not_known(cluster):
    limited = replace(cluster.tree.budgets[0], pool_monthly_gpu_hours={"gpu": 1000})
    cluster.tree = replace(cluster.tree, budgets=(limited,))
    cluster.host("first")
    cluster.submit("gang", pod_set(pods=2, gpus=8))

    writes = Writes(cluster, asking(cluster, "held", "first"), asking(cluster, "waits"), month_known=False)

    assert (writes.reasons["gang"].code, writes.deleted) == (Code.AT_MONTHLY_LIMIT, set())


def test_there_is_one_waiting_placeholder_for_each_missing_host(cluster):
    cluster.submit("gang", pod_set(pods=3, gpus=8))
    assert Writes(cluster).created == 3

    cluster.host("first")
    pods = [asking(cluster, "held", "first"), asking(cluster, "booting", "unknown"), asking(cluster, "old")]
    writes = Writes(cluster, *pods, asking(cluster, "extra", at=START + 1))
    assert (writes.created, writes.deleted) == (0, {"extra"})

    cluster.tree = Cluster(autoscaling=replace(GROWS, host_labels={})).tree
    writes = Writes(cluster, *pods)
    assert (writes.created, writes.deleted) == (2, {"held", "booting", "old"})


def test_a_placeholder_leaves_its_host_only_when_a_job_s_pod_is_there_to_take_it(cluster):
    cluster.host("h")
    cluster.admit("job", ["h"])
    cluster.submit("next", pod_set(gpus=8))
    pods = asking(cluster, "held", "h"), asking(cluster, "waits")
    assert Writes(cluster, *pods).deleted == set()

    cluster.pod("job-0", of="job", nodeSelector={names.HOSTNAME: "h"})

    assert Writes(cluster, *pods).deleted == {"held"}


def test_only_fairtime_s_own_annotations_come_off_a_host(cluster):
    theirs, ours = names.KEEPING
    cluster.host("h")
    metadata = cluster.nodes[0]["metadata"]
    metadata["annotations"] = {theirs: "true"}
    cluster.admit("job", ["h"])
    metadata["annotations"] |= Writes(cluster).patched[Key("", "h")]
    assert (metadata["annotations"][ours], Writes(cluster).patched) == ("true", {})

    del cluster.workloads["job"]

    assert Writes(cluster).patched == {Key("", "h"): {ours: None, names.KEPT: None}}
