"""Every watch that the controller keeps, and a still picture of them for one pass."""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fairtime.cluster.client.api import Api
from fairtime.cluster.client.kinds import (
    BUDGET_TREE,
    CLUSTER_QUEUE,
    CONFIG_MAP,
    LOCAL_QUEUE,
    NAMESPACE,
    NODE,
    POD,
    WORKLOAD,
    Key,
    Kind,
    Object,
)
from fairtime.cluster.client.mirror import Mirror
from fairtime.cluster.observe import queues, trees
from fairtime.cluster.observe.nodes import Node, read_node
from fairtime.cluster.observe.owners import Owners
from fairtime.cluster.observe.pods import ON_A_NODE, Pod, read_unfinished_pod
from fairtime.cluster.observe.queues import Configured, read_configured
from fairtime.cluster.observe.trees import Draft, TreeObject, read_tree_object
from fairtime.cluster.observe.workloads import Workload, read_workload
from fairtime.cluster.totals.store import DAY_LABEL

_NO_TOTALS = {"labelSelector": f"!{DAY_LABEL}"}


@dataclass(frozen=True)
class View:
    trees: list[TreeObject]
    last_good: Draft | None
    namespaces: frozenset[str]
    nodes: list[Node]
    pods: list[Pod]
    workloads: Mapping[Key, Workload]
    configured: Mapping[Kind, Mapping[Key, Configured]]

    @property
    def followed(self) -> TreeObject | None:
        """A second BudgetTree never displaces the first, however it is named."""
        name = self.last_good.name if self.last_good else None
        return min(self.trees, key=lambda each: (each.draft.name != name, each.created, each.draft.name), default=None)

    def is_ours(self, cluster_queue: str) -> bool:
        queue = self.configured[CLUSTER_QUEUE].get(Key("", cluster_queue))
        return bool(queue and queue.ours)

    def queue_of(self, pod: Pod) -> str:
        """The ClusterQueue that the pod's LocalQueue leads to, or nothing."""
        local = self.configured[LOCAL_QUEUE].get(Key(pod.key.namespace, pod.local_queue))
        return str(local.spec.get("clusterQueue", "")) if local else ""

    @property
    def in_force(self) -> Draft | None:
        drafts = (self.followed.draft if self.followed else None, self.last_good)
        return next((draft for draft in drafts if draft and draft.tree), None)


class Watches:
    def __init__(
        self, api: Api, namespace: str, on_change: Callable[[], None], stopped: threading.Event, installed: bool = True
    ) -> None:
        """Unless `installed`, fairtime's own objects are not watched, and need not exist."""
        self.namespace = namespace
        self.owners = Owners(api, on_change, stopped)
        own: list[Mirror[Any]] = [
            Mirror(api, BUDGET_TREE, read_tree_object, on_change),
            Mirror(api, CONFIG_MAP, lambda obj: obj.get("data", {}), on_change, namespace, _NO_TOTALS),
        ]
        self.mirrors: dict[Kind, Mirror[Any]] = {
            mirror.kind: mirror
            for mirror in (
                *(own if installed else ()),
                Mirror(api, NAMESPACE, open_namespace, on_change),
                Mirror(api, NODE, read_node, on_change),
                Mirror(api, POD, read_unfinished_pod, on_change, query=ON_A_NODE),
                Mirror(api, WORKLOAD, read_workload, on_change),
                *(Mirror(api, kind, read_configured, on_change) for kind in queues.KINDS),
            )
        }
        for mirror in self.mirrors.values():
            mirror.start(stopped)

    def behind(self) -> list[str]:
        """The kinds that may be out of date. Nothing is written until there is none."""
        return [kind.plural for kind, mirror in self.mirrors.items() if not mirror.freshness.current]

    def outrun(self) -> bool:
        """Whether this replica is known to be missing news that others can have."""
        return any(mirror.freshness.outrun for mirror in self.mirrors.values())

    def view(self) -> View:
        items = defaultdict(dict, {kind: mirror.items() for kind, mirror in self.mirrors.items()})
        stored = items[CONFIG_MAP].get(Key(self.namespace, trees.LAST_GOOD), {}).get(trees.LAST_GOOD_KEY)
        return View(
            trees=list(items[BUDGET_TREE].values()),
            last_good=trees.read_stored(stored),
            namespaces=frozenset(items[NAMESPACE].values()),
            nodes=list(items[NODE].values()),
            pods=list(items[POD].values()),
            workloads=items[WORKLOAD],
            configured={kind: items[kind] for kind in queues.KINDS},
        )


def open_namespace(obj: Object) -> str | None:
    return None if "deletionTimestamp" in obj["metadata"] else obj["metadata"]["name"]
