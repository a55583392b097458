"""The controller's informers, and the `ClusterSnapshot` that a cycle takes of them.

Informers change at any moment, so a cycle works on a copy. Besides nodes, pods and Workloads it holds Kueue's queues,
ours and other people's, and the BudgetTrees. The last good tree is kept in a ConfigMap, and stays in force while Git
has no better.
"""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from pydantic import ValidationError

from fairtime.budget import read_tree
from fairtime.kube.api import FIELD_MANAGER, Api
from fairtime.kube.informer import Filter, Informer
from fairtime.kube.kinds import (
    ADMISSION_CHECK,
    ADMISSION_POLICY,
    ADMISSION_POLICY_BINDING,
    BUDGET_TREE,
    CLUSTER_QUEUE,
    COHORT,
    CONFIG_MAP,
    EVENT,
    FLAVOR,
    LOCAL_QUEUE,
    NAMESPACE,
    NODE,
    POD,
    TOPOLOGY,
    WORKLOAD,
    Key,
    Kind,
    Object,
)
from fairtime.kueue.names import DAY_LABEL, MANAGED_BY, PAUSED, SHIELD, digest
from fairtime.kueue.observe.autoscaler import AutoscalerEvent, read_autoscaler_event
from fairtime.kueue.observe.devices import DEVICE_READERS, Devices
from fairtime.kueue.observe.environment import READERS, Environment
from fairtime.kueue.observe.fields import conditions
from fairtime.kueue.observe.nodes import Node, read_node
from fairtime.kueue.observe.owners import Owners
from fairtime.kueue.observe.pods import UNFINISHED, WARNINGS, Pod, RefusedPod, read_refused_pod, read_relevant_pod
from fairtime.kueue.observe.workloads import Workload, read_workload
from fairtime.model.errors import InputError, Problem
from fairtime.model.summary import Summary
from fairtime.model.tree import Tree

LAST_GOOD = "fairtime-last-good-tree"
LAST_GOOD_KEY = "tree.json"
QUEUE_KINDS = (TOPOLOGY, FLAVOR, ADMISSION_CHECK, COHORT, CLUSTER_QUEUE, LOCAL_QUEUE)
"""Each refers only to those before it."""

_NO_TOTALS = Filter(labels=f"!{DAY_LABEL}")
_THE_SHIELD = Filter(fields=f"metadata.name={SHIELD}")

K = TypeVar("K")


@dataclass(frozen=True)
class Draft:
    """One version of a tree, valid or not."""

    name: str
    text: str
    revision: str
    tree: Tree | None
    problems: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class TreeObject:
    draft: Draft
    created: str
    generation: int
    status: Object
    pause: str | None = None
    """Why an operator has paused fairtime."""
    uid: str = ""

    @property
    def summary(self) -> Summary | None:
        """The figures that the controller last reported."""
        try:
            return Summary.model_validate(self.status.get("summary"))
        except ValidationError:
            return None


def read_tree_object(obj: Object) -> TreeObject:
    metadata = obj["metadata"]
    text = json.dumps({"metadata": {"name": metadata["name"]}, "spec": obj.get("spec")}, separators=(",", ":"))
    status, pause = obj.get("status", {}), metadata.get("annotations", {}).get(PAUSED)
    created, generation = metadata["creationTimestamp"], metadata["generation"]
    return TreeObject(_read_draft(text), created, generation, status, pause, metadata["uid"])


def read_stored(text: str | None) -> Draft | None:
    try:
        return _read_draft(text) if text else None
    except (ValueError, LookupError, TypeError, AttributeError):  # Edited by hand. The next good tree replaces it.
        return None


@lru_cache(maxsize=8)
def _read_draft(text: str) -> Draft:
    obj = json.loads(text)
    name, revision = obj["metadata"]["name"], digest(obj["spec"])
    try:
        return Draft(name, text, revision, read_tree(obj))
    except InputError as error:
        return Draft(name, text, revision, None, error.problems)


def reported_on(trees: Iterable[Object]) -> TreeObject | None:
    """The tree that the controller follows, as far as someone who sees only the trees can tell."""
    return min(
        map(read_tree_object, trees), key=lambda each: ("summary" not in each.status, each.created), default=None
    )


@dataclass(frozen=True)
class Configured:
    spec: Object
    ours: bool
    labelled: bool
    active: bool
    deleting: bool
    uid: str
    satisfied: Object = field(default_factory=dict, compare=False)
    """The last desired spec that it was found to meet. Comparing with that is many times faster."""


def read_configured(obj: Object) -> Configured:
    metadata, active = obj["metadata"], conditions(obj).get("Active")
    labelled = MANAGED_BY.items() <= metadata.get("labels", {}).items()
    return Configured(
        spec=obj.get("spec", {}),
        ours=labelled or any(entry.get("manager") == FIELD_MANAGER for entry in metadata.get("managedFields", ())),
        labelled=labelled,
        active=bool(active and active.true),
        deleting="deletionTimestamp" in metadata,
        uid=metadata["uid"],
    )


@dataclass(frozen=True)
class ClusterSnapshot:
    trees: list[TreeObject]
    last_good: Draft | None
    namespaces: frozenset[str]
    nodes: list[Node]
    pods: list[Pod]
    """Those on a node."""
    workloads: Mapping[Key, Workload]
    configured: Mapping[Kind, Mapping[Key, Configured]]
    environment: Environment | None = None
    """Only the controller reads this, and what follows."""
    waiting_pods: list[Pod] = field(default_factory=list)
    refused_pods: Mapping[Key, RefusedPod] = field(default_factory=dict)
    shielded: bool = False
    """The admission policy that refuses Kueue's late evictions is in force."""
    devices: Devices = field(default_factory=Devices)
    """Commands read these too. `nodes` and `pods` include theirs already."""
    placeholders: list[Pod] = field(default_factory=list)
    """They are not among the other pods."""
    autoscaler_events: list[AutoscalerEvent] = field(default_factory=list)

    @cached_property
    def node_named(self) -> Mapping[str, Node]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def holders(self) -> list[Workload]:
        """The Workloads that have quota or a turn. In a long line they are few."""
        return [each for each in self.workloads.values() if each.cluster_queue or each.state.turn]

    @cached_property
    def pods_on(self) -> Mapping[str, list[Pod]]:
        """By the Node's name."""
        return _grouped(self.pods, lambda pod: pod.node)

    @cached_property
    def pods_of(self) -> Mapping[Key | None, list[Pod]]:
        """Those on a node, by Workload."""
        return _grouped(self.pods, lambda pod: pod.workload)

    def waiting_pods_of(self, workload: Workload) -> list[Pod]:
        """Until it is admitted, a pod names only its group, and a single one is named by its Workload."""
        alone = Key(workload.key.namespace, workload.owner.name) if workload.of_pods and workload.owner else None
        return self._waiting_pods.get(workload.key) or self._waiting_pods.get(alone, [])

    @cached_property
    def _waiting_pods(self) -> Mapping[Key | None, list[Pod]]:
        return _grouped(
            self.waiting_pods, lambda pod: pod.workload or Key(pod.key.namespace, pod.group or pod.key.name)
        )

    @property
    def followed(self) -> TreeObject | None:
        """A second BudgetTree never displaces the first, however it is named."""
        name = self.last_good.name if self.last_good else None
        return min(self.trees, key=lambda each: (each.draft.name != name, each.created, each.draft.name), default=None)

    def is_ours(self, cluster_queue: str) -> bool:
        queue = self.configured[CLUSTER_QUEUE].get(Key("", cluster_queue))
        return bool(queue and queue.ours)

    def route(self, workload: Workload) -> tuple[str, bool]:
        """The ClusterQueue in which it holds quota or would get it, or nothing, and whether that is ours."""
        local = self.configured[LOCAL_QUEUE].get(Key(workload.key.namespace, workload.local_queue))
        name = workload.cluster_queue or (local.spec.get("clusterQueue", "") if local else "")
        return name, self.is_ours(name)

    def queue_of(self, pod: Pod) -> str:
        """The ClusterQueue that the pod's LocalQueue leads to, or nothing."""
        local = self.configured[LOCAL_QUEUE].get(Key(pod.key.namespace, pod.local_queue))
        return str(local.spec.get("clusterQueue", "")) if local else ""

    @property
    def in_force(self) -> Draft | None:
        drafts = (self.followed.draft if self.followed else None, self.last_good)
        return next((draft for draft in drafts if draft and draft.tree), None)


class Informers:
    def __init__(
        self, api: Api, namespace: str, on_change: Callable[[], None], stopped: threading.Event, installed: bool = True
    ) -> None:
        """Unless `installed`, fairtime's own objects are not watched, and need not exist."""
        self.namespace = namespace
        self.owners = Owners(api, on_change, stopped)
        own: list[Informer[Any]] = [
            Informer(api, BUDGET_TREE, read_tree_object, on_change),
            Informer(api, CONFIG_MAP, lambda obj: obj.get("data", {}), on_change, namespace, _NO_TOTALS),
            Informer(api, ADMISSION_POLICY, lambda _: True, on_change, only=_THE_SHIELD),
            Informer(api, ADMISSION_POLICY_BINDING, _denies, on_change, only=_THE_SHIELD),
        ]
        self.by_kind: dict[Kind, Informer[Any]] = {
            informer.kind: informer
            for informer in (
                *(own if installed else ()),
                Informer(api, NAMESPACE, _namespace_labels, on_change),
                Informer(api, NODE, read_node, on_change),
                Informer(api, POD, read_relevant_pod, on_change, only=UNFINISHED),
                Informer(api, EVENT, _read_warning, on_change, only=WARNINGS),
                *(Informer(api, kind, read, on_change) for kind, read in READERS.items()),
                *(Informer(api, kind, read, on_change, optional=True) for kind, read in DEVICE_READERS.items()),
                Informer(api, WORKLOAD, self.owners.endings.noting(read_workload), on_change),
                *(Informer(api, kind, read_configured, on_change) for kind in QUEUE_KINDS),
            )
        }
        # What placeholders are told only explains a wait, so nothing waits for this one to be synced.
        self._own_events = Informer(api, EVENT, read_autoscaler_event, on_change, namespace)
        for informer in (*self.by_kind.values(), self._own_events):
            informer.start(stopped)

    def unsynced(self) -> list[str]:
        """The kinds that may be out of date. Nothing is written until there is none."""
        return [kind.name for kind, informer in self.by_kind.items() if not informer.sync.synced]

    def outrun(self) -> bool:
        """Whether this replica is known to be missing news that others can have."""
        return any(informer.sync.outrun for informer in self.by_kind.values())

    def snapshot(self) -> ClusterSnapshot:
        items = defaultdict(dict, {kind: informer.items() for kind, informer in self.by_kind.items()})
        stored = items[CONFIG_MAP].get(Key(self.namespace, LAST_GOOD), {}).get(LAST_GOOD_KEY)
        namespaces = {key.name: labels for key, labels in items[NAMESPACE].items()}
        asking = [key for key, pod in items[POD].items() if pod.placeholder and key.namespace == self.namespace]
        placeholders, pods = [items[POD].pop(key) for key in asking], items[POD].values()
        failures = [each for each in items[EVENT].values() if isinstance(each, AutoscalerEvent)]
        devices = Devices({kind: items[kind] for kind in DEVICE_READERS})
        return ClusterSnapshot(
            trees=list(items[BUDGET_TREE].values()),
            last_good=read_stored(stored),
            namespaces=frozenset(namespaces),
            nodes=devices.on_nodes(items[NODE].values()),
            pods=devices.in_pods(pod for pod in pods if pod.node),
            workloads=items[WORKLOAD],
            configured={kind: items[kind] for kind in QUEUE_KINDS},
            environment=Environment(namespaces, {kind: items[kind] for kind in READERS}),
            waiting_pods=[pod for pod in pods if not pod.node],
            refused_pods={key: each for key, each in items[EVENT].items() if isinstance(each, RefusedPod)},
            shielded=bool(items[ADMISSION_POLICY]) and any(items[ADMISSION_POLICY_BINDING].values()),
            devices=devices,
            placeholders=placeholders,
            autoscaler_events=[*failures, *self._own_events.items().values()],
        )


def _read_warning(event: Object) -> RefusedPod | AutoscalerEvent | None:
    return read_refused_pod(event) or read_autoscaler_event(event)


def open_namespace(obj: Object) -> str | None:
    return None if "deletionTimestamp" in obj["metadata"] else obj["metadata"]["name"]


def _namespace_labels(obj: Object) -> Object | None:
    return obj["metadata"].get("labels", {}) if open_namespace(obj) else None


def _denies(binding: Object) -> bool:
    return binding["spec"].get("policyName") == SHIELD and "Deny" in binding["spec"].get("validationActions", ())


def _grouped(pods: list[Pod], key: Callable[[Pod], K]) -> dict[K, list[Pod]]:
    groups: dict[K, list[Pod]] = {}
    for pod in pods:
        groups.setdefault(key(pod), []).append(pod)
    return groups
