"""Admitted jobs whose pods are not made or not scheduled, for any cause that placement did not foresee.

Such a job gives its GPUs back. If that happens as it starts, the next turn would end the same way, so it has a
*setback*: it is tried again only on free GPUs, and stops nobody until something that could be the cause has changed.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from fairtime.kube.kinds import Key
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.jobs import WorkloadInfo
from fairtime.kueue.observe.nodes import Pools
from fairtime.kueue.observe.pods import RefusedPod
from fairtime.kueue.state import SetbackRecord
from fairtime.model.durations import DAY, format_duration
from fairtime.model.jobs import Job, Miss, Phase
from fairtime.model.reasons import Code, Reason
from fairtime.model.wording import format_time

_LONGEST_CAUSE = 600
_TIMEOUTS_FOR_KUEUE = 10
"""Kueue resumes an admitted job only after it has queued all that were submitted before. A stop adds to that work."""
_PARTS = ("Job", "RayCluster", "StatefulSet")
"""What operators make to hold a job's pods."""
_WHOLE = ("Job", "Pod", "StatefulSet", "Deployment")


class Memory:
    def __init__(self, now: float = 0.0, earlier: "Memory | None" = None) -> None:
        self._now = now
        self.due_at = math.inf
        """The first time for which this cycle was too early."""
        self._before: dict[Hashable, float] = earlier._since if earlier else {}
        self._since: dict[Hashable, float] = {}
        setbacks = earlier.series_setbacks.items() if earlier else ()
        self.series_setbacks: dict[str, SetbackRecord] = {uid: mark for uid, mark in setbacks if mark.at > now - DAY}
        """By the uid of a Deployment or CronJob, each of whose replicas or runs is a new Workload."""

    def since(self, state: Hashable) -> float:
        """When a state that no object dates began: in the first of the cycles in a row that have asked."""
        self._since[state] = self._before.get(state, self._now)
        return self._since[state]

    def lately(self, state: Hashable, holds: bool, seconds: float) -> bool:
        """Whether it holds, or did so within that time."""
        last = self._now if holds else self._before.get(state, -math.inf)
        if recent := not self.passed(last + seconds):
            self._since[state] = last
        return recent

    def passed(self, at: float) -> bool:
        """No event announces a time, so whoever waits for one asks here, and a cycle is made then."""
        if self._now < at:
            self.due_at = min(self.due_at, at)
        return self._now >= at


class Trouble(NamedTuple):
    since: float
    cause: str
    host: str = ""
    may_pass: bool = False
    timeouts: int = 1
    """For how many it is borne."""


class Setbacks:
    def __init__(
        self, cluster: ClusterSnapshot, pools: Pools, now: float, timeout: float, longest_pause: float, memory: Memory
    ) -> None:
        self._cluster, self._pools, self._now = cluster, pools, now
        self._timeout, self._longest_pause, self._memory = timeout, longest_pause, memory
        self._refused: dict[str, list[RefusedPod]] = defaultdict(list)
        for key, event in cluster.refused_pods.items():
            self._refused[key.namespace].append(event)

    def judge(self, info: WorkloadInfo) -> WorkloadInfo:
        job = info.job
        if job and job.phase is Phase.RUNNING and (found := self._of_running(info, job)):
            return replace(info, job=replace(job, stranded=found[0]), setback=found[1])
        if job and job.phase is not Phase.RUNNING and (miss := self._of_waiting(info, job)):
            return replace(
                info, job=replace(job, miss=miss, reservation=None), needs=replace(info.needs, lasting=False)
            )
        return info

    def _of_running(self, info: WorkloadInfo, job: Job) -> tuple[Reason, SetbackRecord | None] | None:
        """Why it must give its GPUs back now, if it must."""
        # Kubernetes evicts the pods of a host that stays down, and they can then never finish exiting.
        for pod in self._cluster.pods_of.get(info.workload.key, ()):
            node = self._cluster.node_named.get(pod.node)
            if node and not node.ready and pod.deleted_at and info.workload.accounts_for(pod.deleted_at):
                return Reason(Code.HOST_LOST, f"Its host {node.host} is down, and its pod there was evicted."), None
        if not (troubles := [each for each in self._troubles(info, job) if self._memory.passed(self._due(each, job))]):
            return None
        trouble = min(troubles)
        cause = trouble.cause[:_LONGEST_CAUSE].rstrip(".")
        limit = format_duration(trouble.timeouts * self._timeout)
        reason = Reason(Code.PODS_DID_NOT_START, f"It gives its GPUs back, because for {limit} {cause}.")
        # A job that has run, or whose host has since been closed to it, would not fail the same way again.
        open_to_it = all(
            host in self._pools.usable(info.pool, job.pod_sets[group].hosts) for host, group, _ in job.placements
        )
        if not self._at_start(trouble, job) or not open_to_it:
            return reason, None
        before = self._mark(info)
        if before and before.at > job.started_at:  # This turn has been counted.
            return reason, before
        hosts = tuple(sorted({each.host for each in troubles if each.host}.union(before.hosts if before else ())))
        count, digest = before.count + 1 if before else 1, self._circumstances(info)
        mark = SetbackRecord(at=self._now, count=count, hosts=hosts, cause=cause, circumstances=digest)
        if info.series:
            self._memory.series_setbacks[info.series] = mark
        return reason, mark

    def _of_waiting(self, info: WorkloadInfo, job: Job) -> Miss | None:
        """While its setback lasts."""
        if not (mark := self._mark(info)):
            return None
        # The first pause lets the job that was stopped for it have the GPUs back.
        retry = mark.at + min(self._timeout * 2 ** min(mark.count - 1, 20), max(self._timeout, self._longest_pause))
        told = (
            f"In its last turn {mark.cause}. It stops no other job until its spec, its fairtime.dev/ annotations or "
            f"its namespace's rules change, and is tried on idle GPUs from {format_time(retry)}. "
            "Fix: mend that cause; if it lies elsewhere, then submit the job again."
        )
        missed = job.miss or Miss(1, retry, frozenset(), "")
        return Miss(missed.count, max(retry, missed.at), missed.hosts.union(mark.hosts), told, idle_only=True)

    def _mark(self, info: WorkloadInfo) -> SetbackRecord | None:
        of_series = self._memory.series_setbacks
        mark = info.workload.state.setback or (of_series and of_series.get(info.series or ""))
        return mark if mark and mark.circumstances == self._circumstances(info) else None

    def _troubles(self, info: WorkloadInfo, job: Job) -> Iterator[Trouble]:
        workload, pods = info.workload, self._cluster.pods_of.get(info.workload.key, [])
        bound = [pod for pod in pods if pod.deleted_at is None]
        if workload.admitted_at is None or len(bound) >= (expected := sum(each.pods for each in workload.pod_sets)):
            return
        unbound = [pod for pod in self._cluster.waiting_pods_of(workload) if pod.deleted_at is None]
        made_at = max([workload.admitted_at, *(pod.created_at for pod in (*bound, *unbound))])
        refusals = self._refusals(info, made_at) if len(bound) + len(unbound) < expected else []
        refused = f"its pods were refused: {max(refusals, key=attrgetter('last')).message}" if refusals else None
        if not (bound or unbound or refused) and info.lineage and info.lineage[-1].suspended:
            since = self._memory.since(("suspended", workload.uid))
            yield Trouble(since, "Kueue did not resume it", timeouts=_TIMEOUTS_FOR_KUEUE)
        elif not bound and not unbound:
            yield Trouble(self._memory.since(("no pods", workload.uid)), refused or "none of its pods was made")
        elif refused:
            yield Trouble(max(made_at, min(each.first for each in refusals)), f"some of {refused}", may_pass=True)
        # A pod that is being replaced may still hold the room that its successor waits for.
        exited = max([job.started_at, *(pod.deleted_at + pod.grace for pod in pods if pod.deleted_at is not None)])
        for pod in unbound:
            gated = f"it has the scheduling gate {', '.join(pod.gates)}" if pod.gates else None
            if (why := pod.unschedulable or gated) or not pod.claims:  # The scheduler is silent while a volume is made.
                cause = f"pod {pod.key.name} was not scheduled: {why or 'no scheduler has looked at it'}"
                yield Trouble(max(exited, pod.created_at), cause, pod.host, may_pass=not pod.unschedulable)

    def _due(self, trouble: Trouble, job: Job) -> float:
        """A job that did start keeps its window through what may pass, such as an outage of the scheduler."""
        keeps_window = trouble.may_pass and not self._at_start(trouble, job)
        return max(trouble.since + trouble.timeouts * self._timeout, job.protected_until if keeps_window else 0)

    def _at_start(self, trouble: Trouble, job: Job) -> bool:
        return trouble.since <= job.started_at + self._timeout

    def _refusals(self, info: WorkloadInfo, since: float) -> list[RefusedPod]:
        namespace, uids = info.workload.key.namespace, {owner.ref.uid for owner in info.lineage}
        events = (each for each in self._refused[namespace] if each.last >= since)
        return [each for each in events if each.owner_uid in uids or self._named_after(each, info)]

    def _named_after(self, event: RefusedPod, info: WorkloadInfo) -> bool:
        """Operators name the parts of a job after it. So `train-2-workers` is not `train`'s if there is a `train-2`."""
        name, namespace = info.subject.name, info.workload.key.namespace
        if event.owner_kind not in _PARTS or info.subject.kind.name in _WHOLE or not event.owner.startswith(f"{name}-"):
            return False
        others = (
            each.owner.name
            for key, each in self._cluster.workloads.items()
            if each.owner and key.namespace == namespace
        )
        return not any(len(other) > len(name) and f"{event.owner}-".startswith(f"{other}-") for other in others)

    def _circumstances(self, info: WorkloadInfo) -> str:
        """Changes with what is known to decide whether a pod is made and scheduled."""
        namespace, environment = info.workload.key.namespace, self._cluster.environment
        assert environment
        pod_sets = [(each.sizing, each.rules, each.runtime_class, each.claims) for each in info.workload.pod_sets]
        claims = [environment.claim(Key(namespace, name)) for each in info.workload.pod_sets for name in each.claims]
        templates = (Key(namespace, name) for each in info.workload.pod_sets for name in each.templates)
        rules = environment.namespaces.get(namespace), environment.limits(namespace), environment.quotas(namespace)
        return names.digest(
            [
                pod_sets,
                [*claims, *map(self._cluster.devices.template, templates)],
                rules,
                [owner.terms for owner in info.lineage],
            ]
        )
