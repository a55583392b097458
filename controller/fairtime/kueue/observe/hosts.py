"""What each host has to give: its Node's room, less the pods that are no running job of ours.

Pods of our own stopped jobs are *leavers*, whose room is about to come back. Those of anyone else's are *outsiders*.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from fairtime.kube.kinds import Key
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.fields import take
from fairtime.kueue.observe.jobs import WorkloadInfo, team_of
from fairtime.kueue.observe.nodes import Node
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.setbacks import Memory
from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host, Leaver, Outsider
from fairtime.model.tree import DatedReservation, Tree
from fairtime.model.wording import format_time

_SLACK = 30.0


class HostReader:
    def __init__(
        self,
        tree: Tree,
        infos: Iterable[WorkloadInfo],
        users: Mapping[Key, str],
        cluster: ClusterSnapshot,
        now: float,
        memory: Memory,
    ) -> None:
        self._tree, self._cluster, self._now, self._memory = tree, cluster, now, memory
        self._infos = {info.workload.key: info for info in infos if info.queue}
        self._pods, self._users = cluster.pods_on, users
        self._leaving: dict[str, list[WorkloadInfo]] = defaultdict(list)
        for info in self._infos.values():
            for host in {placement.host for placement in info.needs.placements} if info.workload.leaving else ():
                self._leaving[host].append(info)

    def host(self, node: Node, pool: Pool) -> Host:
        room = dict(node.allocatable)
        leavers = [self._stopping(info, node) for info in self._leaving.get(node.host, ())]
        outsiders = []
        for pod in self._pods.get(node.name, ()):
            info = self._infos.get(pod.workload) if pod.workload else None
            if info and info.pool != pool.name and info.pool in self._tree.in_pool:
                info = None  # The pod is a part of its job that runs outside that job's pool.
            if info and info.workload.accounts_for(pod.deleted_at):
                continue
            if info or self._orphaned(pod, pool):
                leavers.append(self._lingering(pod, info, pool))
            else:
                take(room, pod.requests)
                if pod.workload or pool.units_of(pod.requests):  # The rest, such as a DaemonSet's, stay for good.
                    outsiders.append(self._outsider(pod, pool))
        holding = tuple(leaver for leaver in leavers if leaver.gpus or not leaver.overdue)
        return Host(
            name=node.host,
            gpus=pool.units_of(room),
            extras=pool.extras_of(room),
            usable=node.usable,
            leavers=holding,
            draining=bool(node.drain),
            dead=bool(node.drain and node.drain.dead),
            outsiders=tuple(outsiders),
            labels=node.labels,
            node="" if node.name == node.host else node.name,
            draining_since=node.drain.since if node.drain else 0.0,
            maintenance=_maintenance(node),
            back_at=_back_at(node, self._tree),
            failed_gpus=pool.units_of(node.withheld),
        )

    def abandoned(self, node: Node, pool: Pool) -> list[Pod]:
        """Pods of a plain group that run on, past their window, after Kueue has taken the group for finished."""
        return [
            pod
            for pod in self._pods.get(node.name, ())
            if pod.own_until is not None and not pod.deleted_at and self._orphaned(pod, pool)
            if self._outstays(pod) and pod.own_until <= format_time(self._now)
        ]

    def _outsider(self, pod: Pod, pool: Pool) -> Outsider:
        workload = self._cluster.workloads.get(pod.workload) if pod.workload else None
        name = workload.job_name if workload else f"Pod {pod.key}"
        return Outsider(name, pool.units_of(pod.requests), pool.extras_of(pod.requests))

    def _orphaned(self, pod: Pod, pool: Pool) -> bool:
        """Its job was one of ours, and its Workload has gone."""
        gone = pod.workload is not None and pod.workload not in self._cluster.workloads
        return gone and self._cluster.queue_of(pod).startswith(f"{names.node(pool.name)}.")

    def _stopping(self, info: WorkloadInfo, node: Node) -> Leaver:
        """A job that has been told to stop, and whose quota Kueue has not released."""
        workload = info.workload
        gpus, extras = 0, Counter[str]()
        for _, group, pods in (placement for placement in info.needs.placements if placement.host == node.host):
            gpus += pods * info.needs.pod_sets[group].gpus
            extras.update({name: pods * amount for name, amount in info.needs.pod_sets[group].extras})
        since = workload.eviction.since if workload.eviction else self._now
        overdue = self._overdue(since, max(pod_set.grace for pod_set in workload.pod_sets))
        budgeted = any(pod.budgeted for pod in self._pods.get(node.name, ()) if pod.workload == workload.key)
        payer = self._payer(info.queue, workload.key.namespace, budgeted)
        return Leaver(info.name, gpus, info.queue, payer, overdue, extras, self._users.get(workload.key, ""))

    def _lingering(self, pod: Pod, info: WorkloadInfo | None, pool: Pool) -> Leaver:
        """A pod of a job that Kueue no longer counts."""
        overdue = self._outstays(pod)
        queue = info.queue if info else names.split(self._cluster.queue_of(pod))[1]
        # One that nothing has told to stop makes way for nobody, so it is spare no longer.
        payer = self._payer(queue, pod.key.namespace, pod.budgeted or (overdue and not pod.deleted_at))
        name = info.name if info else f"Pod {pod.key}"
        user = self._users.get(pod.workload, "") if pod.workload else ""
        return Leaver(name, pool.units_of(pod.requests), None, payer, overdue, pool.extras_of(pod.requests), user)

    def _outstays(self, pod: Pod) -> bool:
        """Its Workload may well go a moment before it is told to stop."""
        return self._overdue(pod.deleted_at or self._memory.since(("lingers", pod.key)), pod.grace)

    def _overdue(self, since: float, grace: float) -> bool:
        return self._memory.passed(since + min(grace, self._tree.rules.max_grace) + _SLACK)

    def _payer(self, queue: str, namespace: str, charged: bool) -> str | None:
        return team_of(self._tree, queue, namespace) if charged else None


def _maintenance(node: Node) -> DatedReservation | None:
    if not (planned := node.record.planned) or node.record.cancelled:
        return None
    name, end = f"drain of {node.name}", planned.end or math.inf
    return DatedReservation(name, planned.start, end, nodes=(node.name,), reason=planned.reason)


def _back_at(node: Node, tree: Tree) -> float:
    if not (drain := node.drain) or node.record.complaints:
        return math.inf
    ends = [each.end for each in tree.reservations if each.name == drain.reservation]
    return max(ends + ([drain.until or math.inf] if drain.manual else []), default=math.inf)
