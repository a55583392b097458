"""The checks on nodes, prices and MIG."""

from dataclasses import replace
from fractions import Fraction
from types import SimpleNamespace

import pytest

from fairtime.commands.doctor.facts import PriorityClass
from fairtime.kube.kinds import Key
from fairtime.model.pools import Autoscaling, Pool, Toleration
from fairtime.model.tree import Budget, Tree
from tests.unit.commands.doctor.support import GPU, POOL, SOUND, assert_found, node, pod, tree

SMALL, BIG = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"
MIXED = {SMALL: Fraction(1, 7), BIG: Fraction(1, 2)}
SINGLE = {"product": "NVIDIA-H100-80GB-HBM3-MIG-1g.10gb"}

IN_A_FLEET = Tree(
    "lab",
    (POOL, Pool("west", {"gpu-class": "west"}, shared=True)),
    (Budget("evals", 1, pool_guaranteed_gpus={"west": 8}),),
)


def priced(cost, resource=GPU, more=None, **labels):
    labels = {f"{resource.removesuffix('.shared')}.{name}": value for name, value in labels.items()} | (more or {})
    return {"tree": tree(costs={resource: Fraction(cost)}), "nodes": [node(offers={resource: 8}, labels=labels)]}


def named(name, host):
    return replace(node(host), name=name)


def tainted(*tolerations, **taint):
    taints = ({"key": "model", "value": "new", "effect": "NoSchedule"} | taint,)
    return {"tree": tree(tolerations=tolerations), "nodes": [replace(node(), foreign_taints=taints)]}


def growing(cpus=60, **changes):
    """Its nodes have 64 CPUs."""
    classes = [PriorityClass("fairtime-placeholder", -1, preempts=False)]
    grows = tree(autoscaling=Autoscaling(4, {GPU: 8, "cpu": 1000 * cpus}))
    return {"tree": grows, "priority_classes": classes, "pods": []} | changes


def placeholder(namespace):
    return replace(pod(requests={GPU: 8}, queue=""), key=Key(namespace, "one"), placeholder="training")


def mig(small_held, big_held=1, queue="fairtime.training.evals"):
    """A job waits for the big profile, of which the host has one, beside seven small ones."""
    job = SimpleNamespace(pod_sets=[SimpleNamespace(pods=1, requests=[(BIG, 1), ("cpu", 1)])])
    return {
        "tree": tree(costs=MIXED),
        "nodes": [node(offers={SMALL: 7, BIG: 1})],
        "pods": [pod(requests={SMALL: small_held, BIG: big_held})],
        "waiting": {queue: [job]},
    }


@pytest.mark.parametrize(
    ("check", "changes", "expected"),
    [
        ("nodes", {"nodes": []}, "warning: label some gpu-class=training"),
        ("nodes", {"nodes": [node(), node("gpu-2", {GPU: 0})]}, "error: advertise no GPUs: gpu-2."),
        ("nodes", {"nodes": [node(f"gpu-{n}", {}) for n in range(9)]}, "error: gpu-4 and 4 more"),
        ("nodes", {"nodes": [replace(node(offers={}), cordoned=True)]}, None),
        ("nodes", {"nodes": [node(offers={})], "tree": tree(costs={})}, None),
        ("nodes", {"nodes": [node(offers={GPU: 0, SMALL: 7})]}, f"warning: no price for {SMALL}"),
        ("nodes", {"nodes": [replace(node(), labels=POOL.node_labels)]}, "warning: kubernetes.io/hostname: gpu-1"),
        ("nodes", {"nodes": [named("ip-1.internal", "ip-1"), named("ip-2.internal", "ip-2")]}, None),
        ("nodes", {"nodes": [named("new", "ip-1"), named("old", "ip-1")]}, "error: one host: ip-1 (new, old)."),
        ("nodes", tainted(), "warning: does not tolerate model=new:NoSchedule, so only jobs that do can run on gpu-1"),
        ("nodes", tainted(Toleration("model", "old")), "warning: does not tolerate"),
        ("nodes", tainted(Toleration("model", effect="NoExecute")), "warning: does not tolerate"),
        ("nodes", tainted(Toleration("model")), None),
        ("nodes", tainted(effect="PreferNoSchedule"), None),
        ("nodes", tainted(key="node.kubernetes.io/disk-pressure"), None),
        ("nodes", growing(nodes=[]), None),
        ("nodes", {"tree": IN_A_FLEET}, None),
        ("guarantees", {"tree": IN_A_FLEET}, None),
        ("nodes", {"tree": tree(shared=True), "nodes": []}, "warning: label some gpu-class=training"),
        ("autoscaling", growing(pods=[placeholder("fairtime-system")]), None),
        ("autoscaling", growing(priority_classes=[]), "error: fairtime-placeholder is missing"),
        ("autoscaling", growing(pods=[pod(requests={"cpu": 5000}, queue="")]), "warning: has as much cpu left"),
        ("autoscaling", growing(nodes=tainted()["nodes"]), "warning: and take no job: gpu-1"),
        ("foreign-pods", growing(pods=[placeholder("fairtime-system")]), None),
        ("foreign-pods", growing(pods=[placeholder("evals")]), "warning: for free: evals/one"),
        ("prices", priced(1, replicas="4"), "error: perCard: 4"),
        ("prices", priced("1/4", replicas="4"), None),
        ("prices", priced("1/2", f"{GPU}.shared", replicas="4"), "error: charges 1/2 of a card"),
        ("prices", priced("1/4", replicas="1"), "error: perCard: 1"),
        ("prices", priced("1/4", replicas="1", more={"nvidia.com/vgpu.present": "true"}), None),
        ("prices", priced(1, replicas="many"), None),
        ("prices", priced(1, **SINGLE), "error: perCard: 7"),
        ("prices", priced("1/7", **SINGLE), None),
        ("prices", priced("1/4", product="NVIDIA-A30-MIG-1g.6gb"), None),
        ("prices", priced("1/7", product=f"{SINGLE['product']}-SHARED", replicas="2"), "error: perCard: 14"),
        ("prices", priced("2/7", "nvidia.com/mig-2g.20gb", replicas="1"), None),
        ("prices", priced("1/7", SMALL, replicas="2"), "error: perCard: 14"),
        ("prices", priced(1), "unchecked: no label says"),
        ("prices", priced(1, "amd.com/gpu"), None),
        ("mig", mig(small_held=0), f"warning: wait for {BIG} in pool training, while other profiles worth 1 GPU"),
        ("mig", mig(small_held=4), None),
        ("mig", mig(small_held=0, big_held=0), None),
        ("mig", mig(small_held=0, queue="fairtime.training-2.evals"), None),
    ],
)
def test_a_check(check, changes, expected):
    assert_found(check, changes, expected)


def test_a_node_in_two_pools():
    second = Pool("serving", {"zone": "a"})
    nodes = [
        node(labels={"zone": "a"}),
        replace(node("gpu-2"), labels={"zone": "a", "kubernetes.io/hostname": "gpu-2"}),
    ]

    changes = {"tree": replace(SOUND.tree, pools=(POOL, second)), "nodes": nodes}

    assert_found("nodes", changes, "error: several pools: gpu-1.")
