"""What fairtime calls the objects, labels and annotations that it puts in a cluster."""

import hashlib
import json
from functools import lru_cache

from fairtime.model.pools import Pool
from fairtime.model.tree import ROOT, Budget, Tree

PREFIX = "fairtime.dev/"
PROTECTED_UNTIL = f"{PREFIX}protected-until"
STOP_AT = f"{PREFIX}stop-at"
USER = f"{PREFIX}user"
EXTEND_UNTIL = f"{PREFIX}extend-until"
REPLACED_SINCE = f"{PREFIX}replaced-since"
"""A label on a replica that has been taken out of its ReplicaSet, with the Unix time of that in milliseconds."""
PAUSED = f"{PREFIX}paused"
CONDITION = f"{PREFIX}Turn"
DETAILS = f"{PREFIX}Details"
"""A condition on a Workload, and an annotation on an Event."""
HEALTH = f"{PREFIX}health"
"""The annotation with a Node's record."""
DRAINING = f"{PREFIX}draining"
"""A taint."""
DRAINED = f"{PREFIX}drained"
"""A label, for repair automation to watch."""
PLACEHOLDER = f"{PREFIX}placeholder"
"""A label on a pod that asks for a host, with the pool's name."""
PLACEHOLDER_PRIORITY = "fairtime-placeholder"
KEEPING = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")
"""The annotations that keep an autoscaler from removing a Node."""
LASTING = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
"""Those that do so from a pod on it."""
KEPT = f"{PREFIX}kept"
"""The annotation that lists those of `KEEPING` that fairtime has set."""
DAY_LABEL = f"{PREFIX}totals-day"
"""On a day's totals, such as 20300131. It is a number, so that the API server can select a range."""
KUEUE = "kueue.x-k8s.io/"
"""The prefix of its labels and annotations."""
QUEUE_LABEL = f"{KUEUE}queue-name"
LEASE_NAME = "fairtime"
GATE = "fairtime"
SNAPSHOT = "fairtime-snapshot"
"""The ConfigMap with the published snapshot."""
AUTHOR = "author"
"""Its key that names the replica which wrote it."""
SHIELD = "fairtime-shield"
"""The admission policy that refuses Kueue's eviction of a protected job."""
TOPOLOGY = "fairtime"
HOSTNAME = "kubernetes.io/hostname"
OUTSIDE_FLAVOR = "fairtime.outside"
OUTSIDE_LABELS = {"kubernetes.io/os": "linux"}
"""A flavor with a topology must name a node label, and every kubelet sets this one."""
MANAGED_BY = {"app.kubernetes.io/managed-by": "fairtime"}


def node(pool: str, budget: str = ROOT) -> str:
    """The Cohort or ClusterQueue of a budget. No pool or budget has a dot in its name."""
    return f"fairtime.{pool}.{budget}".rstrip(".")


@lru_cache(maxsize=16_384)
def split(name: str) -> tuple[str, str]:
    """The pool and budget that `node` was given."""
    _, pool, budget, *_ = [*name.split("."), ROOT, ROOT]
    return pool, budget


def topology(pool: Pool) -> str:
    """A Topology's levels cannot be changed, so others make another one. Pools with only hosts share theirs."""
    return f"fairtime.{pool.name}.{digest(pool.topology)[:6]}" if pool.topology else TOPOLOGY


def flavor(pool: Pool) -> str:
    """Likewise for a flavor's labels, tolerations and Topology."""
    fixed = [dict(pool.node_labels), pool.tolerations] if pool.tolerations else dict(pool.node_labels)
    return f"fairtime.{pool.name}.{digest([fixed, topology(pool)] if pool.topology else fixed)[:6]}"


def local_queues(tree: Tree, pool: Pool, queue: str) -> list[str]:
    return [f"{queue}.{pool.name}", *([queue] if pool.name == tree.default_pool(queue) else [])]


def team_queues(tree: Tree, pool: Pool, team: Budget) -> list[str]:
    """The names of a team's LocalQueues to one pool."""
    queues = [queue for name in (team.name, *team.former_names) for queue in local_queues(tree, pool, name)]
    return [*queues, *(team.queue_aliases if pool.name == tree.default_pool(team.name) else ())]


def digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:10]
