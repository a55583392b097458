"""The cluster as the controller would see it, from one list of each kind. For commands, with the caller's rights."""

import threading
from collections.abc import Iterator
from http import HTTPStatus

from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import BUDGET_TREE, CONFIG_MAP, NAMESPACE, NODE, WORKLOAD, Key, Object
from fairtime.kueue.observe import queues, trees
from fairtime.kueue.observe.nodes import read_node
from fairtime.kueue.observe.owners import Owners
from fairtime.kueue.observe.pools import Pools
from fairtime.kueue.observe.scene import Scene, Timing, observe
from fairtime.kueue.observe.watches import View, open_namespace
from fairtime.kueue.observe.workloads import Workload, read_workload
from fairtime.kueue.reader import find, wait_for
from fairtime.model.snapshot import PoolState, Snapshot
from fairtime.model.tree import Tree
from fairtime.model.usage import Usage

_OWNERS_SECONDS = 5.0


def take_stock(api: Api, namespace: str) -> View:
    """It has no pods, so a host's GPUs count in full, whoever uses them."""
    return View(
        trees=[trees.read_tree_object(obj) for obj in _budget_trees(api)],
        last_good=_last_good(api, namespace),
        namespaces=frozenset(filter(None, map(open_namespace, api.items(NAMESPACE)))),
        nodes=[read_node(obj) for obj in api.items(NODE)],
        pods=[],
        workloads={workload.key: workload for workload in unfinished(api)},
        configured={
            kind: {Key.of(obj): queues.read_configured(obj) for obj in api.items(kind)} for kind in queues.KINDS
        },
    )


def imagined_scene(tree: Tree) -> Scene:
    """The tree on a cluster with nothing in it but the namespaces that it lists."""
    namespaces = frozenset(name for budget in tree.budgets for name in budget.namespaces)
    view = View([], None, namespaces, [], [], {}, {kind: {} for kind in queues.KINDS})
    snapshot = Snapshot(0, tree, {pool.name: PoolState(pool, (), ()) for pool in tree.pools}, Usage())
    return Scene(view, Pools(tree, ()), {}, snapshot, frozenset())


def unfinished(api: Api, namespace: str = "") -> Iterator[Workload]:
    return filter(None, map(read_workload, api.items(WORKLOAD, namespace)))


def scene_of(view: View, tree: Tree, owners: Owners, now: float) -> Scene:
    return observe(view, tree, owners, Usage(), {}, now, Timing(settle=0, handover_timeout=0))


def owners_in(api: Api, view: View) -> Owners:
    """Returns once the jobs behind the Workloads have been read, or it is plain that some are gone."""
    owners = Owners(api, lambda: None, threading.Event())
    workloads = view.workloads.values()
    wait_for(
        lambda: None not in [owners.lineage(each.key.namespace, each.owner) for each in workloads], _OWNERS_SECONDS
    )
    return owners


def _budget_trees(api: Api) -> list[Object]:
    try:
        return list(api.items(BUDGET_TREE))
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:  # The CRD is yet to be installed, or gone already.
            raise
        return []


def _last_good(api: Api, namespace: str) -> trees.Draft | None:
    try:
        store = find(api, CONFIG_MAP, Key(namespace, trees.LAST_GOOD)) or {}
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:  # It only matters while the BudgetTree is invalid or missing.
            raise
        return None
    return trees.read_stored(store.get("data", {}).get(trees.LAST_GOOD_KEY))
