"""One-off reads for the commands, with the caller's own rights.

A command has no informers. It lists each kind once, and gives the result to the same `observe` as the controller, so
the two cannot disagree. Whatever the cluster refuses becomes an error that says what to do.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import BUDGET_TREE, CONFIG_MAP, LEASE, NAMESPACE, NODE, WORKLOAD, Key, Kind, Object
from fairtime.kueue.names import LEASE_NAME
from fairtime.kueue.observe.cluster import (
    LAST_GOOD,
    LAST_GOOD_KEY,
    QUEUE_KINDS,
    ClusterSnapshot,
    Draft,
    TreeObject,
    open_namespace,
    read_configured,
    read_stored,
    read_tree_object,
    reported_on,
)
from fairtime.kueue.observe.devices import DEVICE_READERS, Devices
from fairtime.kueue.observe.nodes import Pools, read_node
from fairtime.kueue.observe.owners import Owners
from fairtime.kueue.observe.snapshot import Observation, Timing, observe
from fairtime.kueue.observe.workloads import Workload, read_workload
from fairtime.model.errors import InputError, Problem
from fairtime.model.snapshot import PoolState, Snapshot
from fairtime.model.tree import Tree
from fairtime.model.usage import Usage

INSTALL = (
    "install Kueue, then fairtime with `helm install` or `kubectl apply -k`, as docs/getting-started/install.md says"
)

_POLL_SECONDS = 0.2
_FIXES = {
    0: "check the kubeconfig and its context, and that the cluster is up",
    HTTPStatus.UNAUTHORIZED: "log in to the cluster again",
    HTTPStatus.FORBIDDEN: "ask an operator for that right",
    HTTPStatus.NOT_FOUND: INSTALL,
}
_OWNERS_SECONDS = 5.0

T = TypeVar("T")


@contextmanager
def connected(kubeconfig: Path | None, context: str | None) -> Iterator[Api]:
    with advising():
        yield Api(kubeconfig, context)


@contextmanager
def advising() -> Iterator[None]:
    """Turns the cluster's refusals into errors that say what to do."""
    try:
        yield
    except ApiError as error:
        raise InputError([Problem(str(error).rstrip("."), _FIXES.get(error.status, "try again"))]) from None


def followed_tree(api: Api) -> TreeObject:
    """The BudgetTree on which the controller reports."""
    found = reported_on(api.items(BUDGET_TREE))
    if not found:
        raise InputError([Problem("the cluster has no BudgetTree", "apply one, such as policies/minimal.yaml")])
    return found


def leases(api: Api) -> list[Object]:
    """The controller's, in whichever namespaces."""
    return list(api.items(LEASE, query={"fieldSelector": f"metadata.name={LEASE_NAME}"}))


def find(api: Api, kind: Kind, key: Key) -> Object | None:
    try:
        return api.get(kind, key)
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return None


def wait_for(look: Callable[[], T], seconds: float) -> T:
    """The first answer that is true, or else the last one."""
    deadline = time.monotonic() + seconds
    while not (answer := look()) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return answer


def list_cluster(api: Api, namespace: str) -> ClusterSnapshot:
    """It has no pods, so a host's GPUs count in full, whoever uses them."""
    devices = list_devices(api)
    return ClusterSnapshot(
        trees=[read_tree_object(obj) for obj in _budget_trees(api)],
        last_good=_last_good(api, namespace),
        namespaces=frozenset(filter(None, map(open_namespace, api.items(NAMESPACE)))),
        nodes=devices.on_nodes(map(read_node, api.items(NODE))),
        pods=[],
        workloads={workload.key: workload for workload in unfinished(api)},
        configured={kind: {Key.of(obj): read_configured(obj) for obj in api.items(kind)} for kind in QUEUE_KINDS},
        devices=devices,
    )


def list_devices(api: Api) -> Devices:
    """None at all if the cluster has no DRA, or the caller may not read them: most trees need none."""
    try:
        listed = {kind: {Key.of(obj): read(obj) for obj in api.items(kind)} for kind, read in DEVICE_READERS.items()}
    except ApiError as error:
        if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            raise
        return Devices(forbidden=str(error) if error.status == HTTPStatus.FORBIDDEN else "")
    return Devices(
        {kind: {key: item for key, item in items.items() if item is not None} for kind, items in listed.items()}
    )


def empty_observation(tree: Tree) -> Observation:
    """The tree on a cluster with nothing in it but the namespaces that it lists."""
    namespaces = frozenset(name for budget in tree.budgets for name in budget.namespaces)
    cluster = ClusterSnapshot([], None, namespaces, [], [], {}, {kind: {} for kind in QUEUE_KINDS})
    snapshot = Snapshot(0, tree, {pool.name: PoolState(pool, (), ()) for pool in tree.pools}, Usage())
    return Observation(cluster, Pools(tree, ()), {}, snapshot, frozenset())


def unfinished(api: Api, namespace: str = "") -> Iterator[Workload]:
    return filter(None, map(read_workload, api.items(WORKLOAD, namespace)))


def observe_once(
    cluster: ClusterSnapshot, tree: Tree, owners: Owners, now: float, observing: bool = False
) -> Observation:
    if cluster.devices.forbidden and any(pool.device_class for pool in tree.pools):
        raise ApiError(HTTPStatus.FORBIDDEN, cluster.devices.forbidden)
    return observe(cluster, tree, owners, Usage(), {}, now, Timing(settle=0, handover_timeout=0), observing)


def owners_in(api: Api, cluster: ClusterSnapshot) -> Owners:
    """Returns once the jobs behind the Workloads have been read, or it is plain that some are gone."""
    owners = Owners(api, lambda: None, threading.Event())
    workloads = cluster.workloads.values()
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


def _last_good(api: Api, namespace: str) -> Draft | None:
    try:
        store = find(api, CONFIG_MAP, Key(namespace, LAST_GOOD)) or {}
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:  # It only matters while the BudgetTree is invalid or missing.
            raise
        return None
    return read_stored(store.get("data", {}).get(LAST_GOOD_KEY))
