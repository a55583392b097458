"""What each host has to give, once pods that are no running job of ours are counted."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from fairtime.kueue import names
from fairtime.kueue.observe.cases import Case, team_of
from fairtime.kueue.observe.memory import Memory
from fairtime.kueue.observe.nodes import Node
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.resources import take
from fairtime.kueue.observe.watches import View
from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host, Leaver, Outsider
from fairtime.model.tree import Tree
from fairtime.model.wording import format_time

_SLACK = 30.0


class HostReader:
    def __init__(self, tree: Tree, cases: Iterable[Case], view: View, now: float, memory: Memory) -> None:
        self._tree, self._view, self._now, self._memory = tree, view, now, memory
        self._cases = {case.workload.key: case for case in cases if case.queue}
        self._pods = view.pods_on
        self._leaving: dict[str, list[Case]] = defaultdict(list)
        for case in self._cases.values():
            for host in {placement.host for placement in case.needs.placements} if case.workload.leaving else ():
                self._leaving[host].append(case)

    def host(self, node: Node, pool: Pool) -> Host:
        room = dict(node.allocatable)
        leavers = [self._stopping(case, node) for case in self._leaving.get(node.host, ())]
        outsiders = []
        for pod in self._pods.get(node.name, ()):
            case = self._cases.get(pod.workload) if pod.workload else None
            if case and case.pool != pool.name and case.pool in self._tree.in_pool:
                case = None  # The pod is a part of its job that runs outside that job's pool.
            if case and case.workload.accounts_for(pod.deleted_at):
                continue
            if case or self._orphaned(pod, pool):
                leavers.append(self._lingering(pod, case, pool))
            else:
                take(room, pod.requests)
                if pod.workload or pool.units_of(pod.requests):  # The rest, such as a DaemonSet's, stay for good.
                    outsiders.append(self._outsider(pod, pool))
        holding = tuple(leaver for leaver in leavers if leaver.gpus or not leaver.overdue)
        draining, dead = bool(node.drain), bool(node.drain and node.drain.dead)
        gpus, extras = pool.units_of(room), pool.extras_of(room)
        return Host(node.host, gpus, extras, node.usable, holding, draining, dead, outsiders=tuple(outsiders))

    def abandoned(self, node: Node, pool: Pool) -> list[Pod]:
        """Pods of a plain group that run on, past their window, after Kueue has taken the group for finished."""
        return [
            pod
            for pod in self._pods.get(node.name, ())
            if pod.own_until is not None and not pod.deleted_at and self._orphaned(pod, pool)
            if self._outstays(pod) and pod.own_until <= format_time(self._now)
        ]

    def _outsider(self, pod: Pod, pool: Pool) -> Outsider:
        workload = self._view.workloads.get(pod.workload) if pod.workload else None
        name = workload.job_name if workload else f"Pod {pod.key}"
        return Outsider(name, pool.units_of(pod.requests), pool.extras_of(pod.requests))

    def _orphaned(self, pod: Pod, pool: Pool) -> bool:
        """Its job was one of ours, and its Workload has gone."""
        gone = pod.workload is not None and pod.workload not in self._view.workloads
        return gone and self._view.queue_of(pod).startswith(f"{names.node(pool.name)}.")

    def _stopping(self, case: Case, node: Node) -> Leaver:
        """A job that has been told to stop, and whose quota Kueue has not released."""
        workload = case.workload
        gpus, extras = 0, Counter[str]()
        for _, group, pods in (placement for placement in case.needs.placements if placement.host == node.host):
            gpus += pods * case.needs.pod_sets[group].gpus
            extras.update({name: pods * amount for name, amount in case.needs.pod_sets[group].extras})
        since = workload.eviction.since if workload.eviction else self._now
        overdue = self._overdue(since, max(pod_set.grace for pod_set in workload.pod_sets))
        budgeted = any(pod.budgeted for pod in self._pods.get(node.name, ()) if pod.workload == workload.key)
        payer = self._payer(case.queue, workload.key.namespace, budgeted)
        return Leaver(case.name, gpus, case.queue, payer, overdue, extras)

    def _lingering(self, pod: Pod, case: Case | None, pool: Pool) -> Leaver:
        """A pod of a job that Kueue no longer counts."""
        overdue = self._outstays(pod)
        queue = case.queue if case else names.split(self._view.queue_of(pod))[1]
        # One that nothing has told to stop makes way for nobody, so it is spare no longer.
        payer = self._payer(queue, pod.key.namespace, pod.budgeted or (overdue and not pod.deleted_at))
        name = case.name if case else f"Pod {pod.key}"
        return Leaver(name, pool.units_of(pod.requests), None, payer, overdue, pool.extras_of(pod.requests))

    def _outstays(self, pod: Pod) -> bool:
        """Its Workload may well go a moment before it is told to stop."""
        return self._overdue(pod.deleted_at or self._memory.since(("lingers", pod.key)), pod.grace)

    def _overdue(self, since: float, grace: float) -> bool:
        return self._now > since + min(grace, self._tree.rules.max_grace) + _SLACK

    def _payer(self, queue: str, namespace: str, charged: bool) -> str | None:
        return team_of(self._tree, queue, namespace) if charged else None
