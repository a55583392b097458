"""One-off reads for the command line, with the caller's own rights."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import BUDGET_TREE, Key, Kind, Object
from fairtime.kueue.observe.fields import seconds
from fairtime.kueue.observe.trees import TreeObject, read_tree_object, reported_on
from fairtime.model.errors import InputError, Problem

T = TypeVar("T")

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
    found = reported_on(map(read_tree_object, api.items(BUDGET_TREE)))
    if not found:
        raise InputError([Problem("the cluster has no BudgetTree", "apply one, such as policies/minimal.yaml")])
    return found


def held_until(lease: Object) -> float | None:
    """When a Lease runs out unless it is renewed. None if nobody holds it."""
    spec = lease.get("spec", {})
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return None
    return seconds(spec["renewTime"]) + int(spec.get("leaseDurationSeconds", 0))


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
