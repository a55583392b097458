"""A budget tree as one would set it up on Kueue alone: quotas fixed at the shares, lent out and reclaimed at will."""

from e2e.lab.history import conditions
from e2e.lab.lab import KUEUE, Lab
from e2e.stack.access import Object
from e2e.stack.waiting import eventually
from fairtime.model.pools import Pool
from fairtime.model.tree import ROOT, SPARE_QUEUE, Tree

_RECLAIMING = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}


class StockQueues:
    """One pool's. Its LocalQueues are named `<team>.<pool>` and `spare.<pool>`, as fairtime's are."""

    def __init__(self, lab: Lab, tree: Tree, pool: Pool) -> None:
        self._lab, self._tree, self._pool = lab, tree, pool

    def create(self, capacity: int) -> None:
        """Returns once they admit jobs. GPUs that rounding leaves over go to the root Cohort."""
        tree, root = self._tree, self._name(ROOT)
        quotas = {team: int(round(tree.pool_share[team] * capacity, 9)) for team in tree.teams}
        self._add("Topology", "topologies", root, {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]})
        flavor = {"nodeLabels": dict(self._pool.node_labels), "topologyName": root}
        self._add("ResourceFlavor", "resourceflavors", root, flavor)
        self._add("Cohort", "cohorts", root, self._quota(capacity - sum(quotas.values())))
        for name in tree.top_down:
            parent = self._name(tree.by_name[name].parent)
            sharing = {"fairSharing": {"weight": f"{max(1, round(1000 * tree.sibling_share[name]))}m"}}
            if name in quotas:
                self._add_queue(name, parent, quotas[name], sharing | {"preemption": _RECLAIMING})
            else:
                self._add("Cohort", "cohorts", self._name(name), sharing | {"parentName": parent})
        self._add_queue(SPARE_QUEUE, root, 0, {"fairSharing": {"weight": 0}})

    def _add_queue(self, name: str, cohort: str, gpus: int, more: Object) -> None:
        spec = {"cohortName": cohort, "namespaceSelector": {}, **self._quota(gpus), **more}
        self._add("ClusterQueue", "clusterqueues", self._name(name), spec)
        collection, local = f"namespaces/{self._lab.name}/localqueues", f"{name}.{self._pool.name}"
        self._add("LocalQueue", collection, local, {"clusterQueue": self._name(name)})
        eventually(lambda: self._is_active(f"{KUEUE}/{collection}/{local}"), f"the queue {local} to be active")

    def _is_active(self, path: str) -> bool:
        return bool(conditions(self._lab.admin.call("GET", path)).get("Active", {}).get("status") == "True")

    def _quota(self, gpus: int) -> Object:
        (resource,) = self._pool.costs
        flavor = {"name": self._name(ROOT), "resources": [{"name": resource, "nominalQuota": gpus}]}
        return {"resourceGroups": [{"coveredResources": [resource], "flavors": [flavor]}]}

    def _add(self, kind: str, collection: str, name: str, spec: Object) -> None:
        body = {"apiVersion": KUEUE.removeprefix("/apis/"), "kind": kind, "metadata": {"name": name}, "spec": spec}
        self._lab.admin.call("POST", f"{KUEUE}/{collection}", body)

    def _name(self, budget: str) -> str:
        return ".".join(filter(None, ("stock", self._pool.name, budget)))
