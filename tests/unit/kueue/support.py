"""Objects as the API server sends them, read and planned for as the controller would."""

import json
from dataclasses import replace
from functools import cache

from fairtime import policy
from fairtime.kube import kinds
from fairtime.kube.kinds import Key, Kind
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import QUEUE_KINDS, ClusterSnapshot, Configured
from fairtime.kueue.observe.devices import DEVICE_READERS, Devices
from fairtime.kueue.observe.environment import READERS, Environment
from fairtime.kueue.observe.fields import Ref
from fairtime.kueue.observe.nodes import read_node
from fairtime.kueue.observe.owners import Owner
from fairtime.kueue.observe.pods import read_pod, read_refused_pod
from fairtime.kueue.observe.snapshot import Timing, observe
from fairtime.kueue.observe.workloads import read_workload
from fairtime.kueue.state import ANNOTATION
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Tree
from fairtime.model.usage import Usage
from fairtime.model.wording import format_time

GPU = "nvidia.com/gpu"
START = 1_900_000_000
TIMEOUT = 60
TREE = Tree(
    "lab",
    (Pool("gpu", {"class": "gpu"}),),
    (Budget("a", 1, namespaces=("lab",)), Budget("b", 1, namespaces=("lab", "other"))),
)


def pod_spec(gpus=1, **more):
    return {"containers": [{"name": "main", "resources": {"limits": {GPU: gpus} if gpus else {"cpu": "1"}}}], **more}


def pod_set(name="main", pods=1, gpus=1, labels=None, **spec):
    return {"name": name, "count": pods, "template": {"metadata": {"labels": labels}, "spec": pod_spec(gpus, **spec)}}


def condition(kind, true=True, reason="", message="", at=START):
    stamp = format_time(at)
    fields = {"reason": reason, "message": message, "lastTransitionTime": stamp, "observedGeneration": 1}
    return {"type": kind, "status": str(true), **fields}


@cache
def _read_once(text):
    """A watch keeps the same record for as long as the object is unchanged."""
    return read_workload(json.loads(text))


class _Owners:
    """A Job named `nightly.1` is a run of the CronJob `nightly`. One named `suspended` is so."""

    def known(self):
        return {}

    def lineage(self, namespace, ref):
        series, run, _ = ref.name.partition(".")
        parent = Ref(Kind("batch/v1", "CronJob"), series, series) if run else None
        return (Owner(ref, parent=parent, suspended=ref.name == "suspended"),)


class Cluster:
    """One namespace, and the teams a and b."""

    def __init__(self, **pool):
        self.tree = replace(TREE, pools=(replace(TREE.pools[0], **pool),))
        self.now, self.shielded, self.namespace_labels = START, True, {}
        self.nodes, self.pods, self.workloads, self.events = [], {}, {}, {}
        self.objects = {kind: {} for kind in READERS | DEVICE_READERS}
        self.queues = {kind: {} for kind in QUEUE_KINDS}
        for team in ("a", "b", "spare"):
            self.route(team, team)
            self.queues[kinds.CLUSTER_QUEUE][Key("", names.node("gpu", team))] = Configured(
                {}, True, True, True, False, ""
            )
        self._observation = None

    def route(self, local_queue, team):
        ours = Configured({"clusterQueue": names.node("gpu", team)}, True, True, True, False, "")
        self.queues[kinds.LOCAL_QUEUE][Key("lab", local_queue)] = ours

    def host(self, name, gpus=8, **labels):
        labels = {names.HOSTNAME: name, **names.OUTSIDE_LABELS, **({"class": "gpu"} if gpus else {}), **labels}
        status = {"allocatable": {GPU: gpus, "cpu": 8, "pods": 110}, "conditions": [condition("Ready")]}
        self.nodes.append({"metadata": {"name": name, "labels": labels}, "status": status})

    def add(self, kind, name, namespace="lab", **fields):
        obj = {"metadata": {"name": name, **fields.pop("metadata", {})}, **fields}
        if (item := (READERS | DEVICE_READERS)[kind](obj)) is not None:
            self.objects[kind][Key(namespace, name)] = item

    def submit(self, name, *pod_sets, team="a", kind="Job", annotations=None, conditions=(), **state):
        owner = {"apiVersion": "v1", "kind": kind, "name": name.split("#")[0], "uid": f"uid-{name.split('#')[0]}"}
        metadata = {"name": name, "namespace": "lab", "uid": name, "resourceVersion": "1", "generation": 1}
        metadata |= {"creationTimestamp": format_time(START - 100), "ownerReferences": [owner]}
        metadata["annotations"] = {ANNOTATION: json.dumps(state, default=vars), **(annotations or {})}
        spec = {"queueName": team, "podSets": list(pod_sets) or [pod_set()]}
        self.workloads[name] = {"metadata": metadata, "spec": spec, "status": {"conditions": list(conditions)}}
        return name

    def reserve(self, name, hosts, **more):
        """A job of one pod set, with a pod for each of `hosts`."""
        self.submit(name, pod_set(pods=len(hosts)), turn={"at": START, "window": 3600, "generation": 2}, **more)
        part = {"domainCount": len(hosts), "podCounts": {"universal": 1}}
        part["valuesPerLevel"] = [{"individual": {"roots": hosts}}]
        assignment = {"name": "main", "topologyAssignment": {"levels": [names.HOSTNAME], "slices": [part]}}
        status = self.workloads[name]["status"]
        status["admission"] = {"clusterQueue": names.node("gpu", "a"), "podSetAssignments": [assignment]}
        status["conditions"].append(condition("QuotaReserved"))
        status["admissionChecks"] = [{"name": names.GATE, "state": "Pending", "lastTransitionTime": ""}]
        return name

    def admit(self, name, hosts, **more):
        self.workloads[self.reserve(name, hosts, **more)]["status"]["conditions"].append(condition("Admitted"))
        return name

    def ask(self, job, **terms):
        """Annotates the job's first pod template."""
        annotations = {names.PREFIX + term.replace("_", "-"): value for term, value in terms.items()}
        self.workloads[job]["spec"]["podSets"][0]["template"]["metadata"]["annotations"] = annotations

    def pod(self, name, on=None, of=None, labels=None, unschedulable=None, gpus=1, **spec):
        metadata = {
            "name": name,
            "namespace": "lab",
            "uid": f"uid-{name}",
            "creationTimestamp": format_time(self.now),
            "labels": labels or {},
        }
        metadata["annotations"] = {"kueue.x-k8s.io/workload": of} if of else {}
        refused = [condition("PodScheduled", False, "Unschedulable", unschedulable)] if unschedulable else []
        spec = pod_spec(gpus, **spec) | ({"nodeName": on} if on else {})
        self.pods[name] = {"metadata": metadata, "spec": spec, "status": {"conditions": refused}}
        return self.pods[name]

    def refuse_a_pod_of(self, owner, message):
        event = {"reason": "FailedCreate", "message": message, "firstTimestamp": format_time(self.now)}
        event["involvedObject"] = {"kind": "Job", "name": owner, "uid": f"uid-{owner}"}
        self.events[Key("lab", str(len(self.events)))] = read_refused_pod(event)

    def look(self, after=0):
        """The observation of the next cycle."""
        self.now += after
        self._observation = self.observe(self._observation)
        return self._observation

    def observe(self, earlier):
        pods = [read_pod(obj) for obj in self.pods.values()]
        devices = Devices({kind: dict(self.objects[kind]) for kind in DEVICE_READERS})
        cluster = ClusterSnapshot(
            trees=[],
            last_good=None,
            namespaces=frozenset({"lab"}),
            nodes=devices.on_nodes(map(read_node, self.nodes)),
            pods=devices.in_pods(pod for pod in pods if pod.node),
            workloads={Key.of(obj): _read_once(json.dumps(obj)) for obj in self.workloads.values()},
            configured={kind: dict(each) for kind, each in self.queues.items()},
            environment=Environment(
                {"lab": dict(self.namespace_labels)}, {kind: dict(self.objects[kind]) for kind in READERS}
            ),
            waiting_pods=[pod for pod in pods if not pod.node],
            refused_pods=self.events,
            shielded=self.shielded,
            devices=devices,
        )
        return observe(cluster, self.tree, _Owners(), Usage(), {}, self.now, Timing(2, 15, TIMEOUT), earlier=earlier)

    def plan(self, after=0):
        return policy.plan(self.look(after).snapshot)["gpu"]

    def placed(self, job):
        """For each of the job's pod sets, a host for each pod, if it is given a turn now."""
        placements = next((start.placements for start in self.plan().starts if start.job.id == job), ())
        groups = sorted({placement.pod_set for placement in placements})
        return [
            sorted(
                placement.host for placement in placements if placement.pod_set == each for _ in range(placement.pods)
            )
            for each in groups
        ]

    def told(self, job):
        plan = self.plan()
        reason = self._observation.workloads[job].obstacle or plan.reasons[job]
        return f"{reason.code}: {reason}"
