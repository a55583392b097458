"""What fairtime calls the objects, labels and annotations that it puts in a cluster."""

import hashlib
import json

from fairtime.model.tree import ROOT, Pool, Tree

PREFIX = "fairtime.dev/"
PROTECTED_UNTIL = f"{PREFIX}protected-until"
CONDITION = f"{PREFIX}Turn"
GATE = "fairtime"
TOPOLOGY = "fairtime"
HOSTNAME = "kubernetes.io/hostname"
MANAGED_BY = {"app.kubernetes.io/managed-by": "fairtime"}


def node(pool: str, budget: str = ROOT) -> str:
    """The Cohort or ClusterQueue of a budget. No pool or budget has a dot in its name."""
    return f"fairtime.{pool}.{budget}".rstrip(".")


def split(name: str) -> tuple[str, str]:
    """The pool and budget that `node` was given."""
    _, pool, budget, *_ = [*name.split("."), ROOT, ROOT]
    return pool, budget


def flavor(pool: Pool) -> str:
    """A flavor's labels cannot be changed, so other labels make another flavor."""
    return f"fairtime.{pool.name}.{digest(dict(pool.node_labels))[:6]}"


def local_queues(tree: Tree, pool: Pool, queue: str) -> list[str]:
    return [f"{queue}.{pool.name}", *([queue] if pool is tree.pools[0] else [])]


def digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:10]
