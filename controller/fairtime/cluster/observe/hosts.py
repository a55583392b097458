"""What each host has to give, once pods that are no running job of ours are counted."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from fairtime.cluster import names
from fairtime.cluster.observe.cases import Case
from fairtime.cluster.observe.nodes import Node
from fairtime.cluster.observe.pods import Pod
from fairtime.cluster.observe.watches import View
from fairtime.cluster.observe.workloads import Workload
from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host, Leaver, Outsider
from fairtime.model.tree import Tree

_SLACK = 30.0


class HostReader:
    def __init__(self, tree: Tree, cases: Iterable[Case], view: View, now: float) -> None:
        self._tree, self._view, self._now = tree, view, now
        self._cases = {case.workload.key: case for case in cases if case.queue}
        self._pods: dict[str, list[Pod]] = defaultdict(list)
        for pod in view.pods:
            self._pods[pod.node].append(pod)
        self._leaving: dict[str, list[Case]] = defaultdict(list)
        for case in self._cases.values():
            for host in {spot.host for spot in case.workload.spots} if case.workload.leaving else ():
                self._leaving[host].append(case)

    def host(self, node: Node, pool: Pool) -> Host:
        room = Counter(node.allocatable)
        leavers = [self._stopping(case, node, pool) for case in self._leaving.get(node.host, ())]
        outsiders = []
        for pod in self._pods.get(node.name, ()):
            case = self._cases.get(pod.workload) if pod.workload else None
            if case and _accounts_for(case.workload, pod):
                continue
            if case or self._orphaned(pod, pool):
                leavers.append(self._lingering(pod, case, pool))
            else:
                room.subtract(pod.requests)
                if pod.workload or pool.units_of(pod.requests):  # The rest, such as a DaemonSet's, stay for good.
                    outsiders.append(self._outsider(pod, pool))
        holding = tuple(leaver for leaver in leavers if leaver.gpus or not leaver.overdue)
        draining, dead = bool(node.drain), bool(node.drain and node.drain.dead)
        gpus, extras = pool.units_of(room), pool.extras_of(room)
        return Host(node.host, gpus, extras, node.usable, holding, draining, dead, outsiders=tuple(outsiders))

    def _outsider(self, pod: Pod, pool: Pool) -> Outsider:
        workload = self._view.workloads.get(pod.workload) if pod.workload else None
        name = workload.job_name if workload else f"Pod {pod.key}"
        return Outsider(name, pool.units_of(pod.requests), pool.extras_of(pod.requests))

    def _orphaned(self, pod: Pod, pool: Pool) -> bool:
        """Its job was one of ours, and its Workload has gone."""
        gone = pod.workload is not None and pod.workload not in self._view.workloads
        return gone and self._view.queue_of(pod).startswith(f"{names.node(pool.name)}.")

    def _stopping(self, case: Case, node: Node, pool: Pool) -> Leaver:
        """A job that has been told to stop, and whose quota Kueue has not released."""
        workload = case.workload
        held: Counter[str] = Counter()
        for _, group, pods in (spot for spot in workload.spots if spot.host == node.host):
            held.update({name: pods * amount for name, amount in workload.pod_sets[group].requests})
        since = workload.eviction.since if workload.eviction else self._now
        overdue = self._overdue(since, max(pod_set.grace for pod_set in workload.pod_sets))
        budgeted = any(pod.budgeted for pod in self._pods.get(node.name, ()) if pod.workload == workload.key)
        payer = self._payer(case.queue, budgeted)
        return Leaver(case.name, pool.units_of(held), case.queue, payer, overdue, pool.extras_of(held))

    def _lingering(self, pod: Pod, case: Case | None, pool: Pool) -> Leaver:
        """A pod of a job that Kueue no longer counts."""
        overdue = pod.deleted_at is None or self._overdue(pod.deleted_at, pod.grace)
        payer = self._payer(case.queue if case else names.split(self._view.queue_of(pod))[1], pod.budgeted)
        name = case.name if case else f"Pod {pod.key}"
        return Leaver(name, pool.units_of(pod.requests), None, payer, overdue, pool.extras_of(pod.requests))

    def _overdue(self, since: float, grace: float) -> bool:
        return self._now > since + min(grace, self._tree.rules.max_grace) + _SLACK

    def _payer(self, queue: str, budgeted: bool) -> str | None:
        return self._tree.team_named.get(queue, queue) if budgeted else None


def _accounts_for(workload: Workload, pod: Pod) -> bool:
    """Whether the pod's GPUs are counted through its Workload. A pod from an earlier run is not."""
    if workload.leaving:
        return True
    return workload.running and not (pod.deleted_at and pod.deleted_at < (workload.admitted_at or float("inf")))
