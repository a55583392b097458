"""The facts of a cluster with nothing wrong, and ways to spoil them."""

from dataclasses import replace

from e2e.stack.hosts import ready_node
from fairtime.commands.doctor.diagnosis import examine
from fairtime.commands.doctor.facts import Deployment, Facts, Kueue, PriorityClass
from fairtime.commands.doctor.installation import POLICIES
from fairtime.kube.kinds import Key
from fairtime.kube.lease import LeaseState
from fairtime.kueue.observe.cluster import Configured, Draft, TreeObject
from fairtime.kueue.observe.nodes import read_node
from fairtime.kueue.observe.pods import Pod
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Tree
from fairtime.model.usage import Usage

NOW = 1_767_225_600.0  # 2026-01-01T00:00:00Z
DAY = 86_400
GPU = "nvidia.com/gpu"
XID, UTILISATION = "DCGM_FI_DEV_XID_ERRORS", "DCGM_FI_DEV_GPU_UTIL"
POOL = Pool("training", {"gpu-class": "training"})
WHOLE_CARDS = {f"{GPU}.product": "NVIDIA-H100-80GB-HBM3", f"{GPU}.replicas": "1"}


def tree(**pool):
    return Tree("lab", (replace(POOL, **pool),), (Budget("evals", 1),))


def followed(created="2025-01-01T00:00:00Z", problems=(), **status):
    draft = Draft("lab", "", "", None if problems else tree(), problems)
    return TreeObject(draft, created, 1, {"observedGeneration": 1} | status)


def node(name="gpu-1", offers=None, labels=WHOLE_CARDS):
    return read_node(ready_node(name, {**POOL.node_labels, **labels}, {GPU: 8} if offers is None else offers, ()))


def pod(name="nightly", requests=None, queue="fairtime.training.evals", on="gpu-1"):
    requests = {GPU: 2} if requests is None else requests
    return Pod(Key("evals", name), on, requests, True, None, queue, 30, None, protected_until="2030-01-01T00:00:00Z")


def configured(ours=False, **spec):
    return Configured(spec, ours, labelled=ours, active=True, deleting=False, uid="")


def kueue(image="registry.k8s.io/kueue/kueue:v0.17.8", ready=1, args=(), pod=None):
    return Kueue(Deployment(Key("kueue-system", "kueue"), 1, ready, pod or {}), image, args)


def dcgm(**labels):
    return [{"__name__": name, **labels} for name in (XID, UTILISATION)]


SOUND = Facts(
    now=NOW,
    namespace="fairtime-system",
    kueue_api=True,
    kueue=kueue(),
    kueue_settings={"apiVersion": "config.kueue.x-k8s.io/v1beta2", "fairSharing": {}},
    cluster_queues={"fairtime.training.evals": configured(ours=True, cohortName="fairtime.training")},
    cohorts={"fairtime.training": configured(ours=True)},
    flavors={},
    waiting={},
    without_requests=[],
    controller=Deployment(Key("fairtime-system", "fairtime"), 2, 2, {}),
    lease=LeaseState("one", NOW - 5, 15, NOW - 6, None),
    denied=[],
    policies=POLICIES,
    enforced_policies=POLICIES,
    followed=followed(),
    tree=tree(),
    nodes=[node()],
    pods=[pod()],
    priority_classes=[PriorityClass("system-node-critical", 2_000_001_000)],
    leaders=1,
    usage=Usage(coverage=1),
    retention=15 * DAY,
    alert_rules=frozenset({"FairtimeControllerDown", "GpuXidFatal", "GpuRowRemapFailed"}),
    gpu_series=dcgm(Hostname="gpu-1", namespace="evals", pod="nightly"),
)


def found(check, **changes):
    """What the check finds once the facts are changed, a line for each finding."""
    findings = examine(check, replace(SOUND, **changes)).findings
    return "\n".join(f"{each.severity}: {each.cause}. Fix: {each.fix}." for each in findings)


def assert_found(check, changes, expected):
    """`expected` is the severity and some of the words of the only finding, or None for no finding."""
    lines = found(check, **changes).splitlines()
    if expected is None:
        assert lines == []
    else:
        severity, words = expected.split(": ", 1)
        (line,) = lines
        assert line.startswith(severity)
        assert words in line
