"""Jobs in queues that are not fairtime's, on a cluster that is being adopted."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from fairtime.cluster import names
from fairtime.cluster.client.kinds import LOCAL_QUEUE, Key
from fairtime.cluster.observe.watches import View
from fairtime.cluster.observe.workloads import Workload
from fairtime.model.jobs import Spot
from fairtime.model.tree import Tree


def inherited(view: View, tree: Tree) -> Iterator[tuple[str, str, int]]:
    """The pool, team and GPUs of each job that finishes in its old ClusterQueue, after its LocalQueue was taken over.

    Nothing is written to these. Their pods already count against their hosts, like any that fairtime did not start.
    """
    pools = {pool.name: pool for pool in tree.pools}
    for workload in view.workloads.values():
        if not workload.running or view.is_ours(workload.cluster_queue or ""):
            continue
        local = view.configured[LOCAL_QUEUE].get(Key(workload.key.namespace, workload.local_queue))
        pool, team = names.split(local.spec.get("clusterQueue", "")) if local and local.ours else ("", "")
        if pool in pools and team in tree.team_named:
            yield pool, team, sum(each.pods * pools[pool].units_of(dict(each.requests)) for each in workload.pod_sets)


class Rehearsal:
    """For a controller that only observes: each job as it would be once its queue had been taken over."""

    def __init__(self, view: View, tree: Tree) -> None:
        self._queues = {
            Key(namespace, local): names.node(pool.name, team.name)
            for team in (tree.by_name[name] for name in tree.teams)
            for pool in tree.pools
            for local in names.team_queues(tree, pool, team)
            for namespace in team.namespaces
        }
        hosts = {node.name: node.host for node in view.nodes}
        self._pods: dict[Key | None, Counter[str]] = defaultdict(Counter)
        for pod in view.pods:
            self._pods[pod.workload][hosts.get(pod.node, pod.node)] += 1

    def queue_of(self, workload: Workload) -> str | None:
        return self._queues.get(Key(workload.key.namespace, workload.local_queue))

    def placed(self, workload: Workload) -> Workload:
        """Without a topology, Kueue does not say where a job runs. Its pods do."""
        if workload.spots or not workload.running:
            return workload
        return replace(workload, spots=tuple(Spot(host, 0, pods) for host, pods in self._pods[workload.key].items()))
