"""Jobs in queues that are not fairtime's, on a cluster that is being adopted."""

from collections.abc import Iterator

from fairtime.kube.kinds import LOCAL_QUEUE, Key
from fairtime.kueue import names
from fairtime.kueue.observe.pools import Pools
from fairtime.kueue.observe.watches import View
from fairtime.kueue.observe.workloads import Workload
from fairtime.model.tree import Tree


def inherited(view: View, tree: Tree, pools: Pools) -> Iterator[tuple[str, str, int]]:
    """The pool, team and GPUs of each pod whose job finishes in its old ClusterQueue, after a take-over of its queue.

    The pool is that of the pod's node: the old queue may have had several flavors, and its name now leads to only one.
    Nothing is written to these jobs. Their pods count against their hosts, like any that fairtime did not start.
    """
    teams = {
        workload.key: team
        for workload in view.workloads.values()
        if workload.running and not view.is_ours(workload.cluster_queue or "")
        if (team := _heir(view, workload)) in tree.team_named
    }
    if not teams:
        return
    for pod in view.pods:
        if pod.workload in teams and (pool := pools.pool_of_node.get(pod.node)):
            yield pool.name, tree.team_named[teams[pod.workload]], pool.units_of(pod.requests)


def _heir(view: View, workload: Workload) -> str:
    """The team that the job's LocalQueue leads to now, if that is ours."""
    local = view.configured[LOCAL_QUEUE].get(Key(workload.key.namespace, workload.local_queue))
    return names.split(local.spec.get("clusterQueue", ""))[1] if local and local.ours else ""


class Rehearsal:
    """For a controller that only observes: each job as it would be once its queue had been taken over."""

    def __init__(self, view: View, tree: Tree, pools: Pools) -> None:
        self._queues = {
            Key(namespace, local): (pool.name, team.name)
            for team in (tree.by_name[name] for name in tree.teams)
            for pool in tree.pools
            for local in names.team_queues(tree, pool, team)
            for namespace in team.namespaces
        }
        self._runs_in = {pod.workload: pool.name for pod in view.pods if (pool := pools.pool_of_node.get(pod.node))}

    def queue_of(self, workload: Workload) -> str | None:
        """A running job stays in the pool where it runs, wherever its queue's name would lead."""
        if not (found := self._queues.get(Key(workload.key.namespace, workload.local_queue))):
            return None
        pool, team = found
        return names.node(self._runs_in.get(workload.key, pool) if workload.running else pool, team)
