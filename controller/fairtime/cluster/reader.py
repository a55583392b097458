"""One-off reads for the command line, with the caller's own rights."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from fairtime.cluster.client.api import Api, ApiError
from fairtime.cluster.client.kinds import BUDGET_TREE
from fairtime.cluster.observe.trees import TreeObject, read_tree_object, reported_on
from fairtime.model.errors import InputError, Problem

_FIXES = {
    0: "check the kubeconfig and its context, and that the cluster is up",
    HTTPStatus.UNAUTHORIZED: "log in to the cluster again",
    HTTPStatus.FORBIDDEN: "ask an operator for that right",
    HTTPStatus.NOT_FOUND: "install Kueue, then fairtime with `kubectl apply -k manifests`",
}


@contextmanager
def connected(kubeconfig: Path | None, context: str | None) -> Iterator[Api]:
    """Turns the cluster's refusals into errors that say what to do."""
    try:
        yield Api(kubeconfig, context)
    except ApiError as error:
        raise InputError([Problem(str(error).rstrip("."), _FIXES.get(error.status, "try again"))]) from None


def followed_tree(api: Api) -> TreeObject:
    """The BudgetTree on which the controller reports."""
    found = reported_on(map(read_tree_object, api.items(BUDGET_TREE)))
    if not found:
        raise InputError([Problem("the cluster has no BudgetTree", "apply one, such as policies/minimal.yaml")])
    return found
