"""Carries out one cycle: each job's next transition and the queues' desired state, in the order that Kueue needs.

1. Jobs that have or have had a turn: notices, victims, gates, stops.
2. The queues and their quotas.
3. The newly chosen jobs. Their write wakes Kueue, which must then find victims and quotas in place.
4. Moves to other pools, the line, and the queues' weights.

Each step has a short time. It first makes all the writes for stops, their turns and debug jobs, then as many others as
there is time for. The next cycle decides the rest afresh, so an urgent job never waits behind a burst.

What each job is due is `lifecycle`'s to say. This module gives it the facts, makes its writes, and tells the owners.
"""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain

from fairtime.kube.kinds import CONFIG_MAP, POD, Key, Object
from fairtime.kueue import names
from fairtime.kueue.autoscaling import tend_autoscaled_hosts
from fairtime.kueue.desired import Desired, frozen
from fairtime.kueue.lifecycle import Answer, Decision, Step, Transition, decide, in_line, transition
from fairtime.kueue.mover import Mover
from fairtime.kueue.observe.cluster import LAST_GOOD, LAST_GOOD_KEY, ClusterSnapshot, Draft
from fairtime.kueue.observe.fields import Ref
from fairtime.kueue.observe.jobs import WorkloadInfo
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.services import guaranteed_replicas
from fairtime.kueue.observe.snapshot import Observation
from fairtime.kueue.status import StatusReporter
from fairtime.kueue.sync import QuotaPace, Sync
from fairtime.kueue.writer import Events, Handle, Task, Writer
from fairtime.model.durations import format_duration
from fairtime.model.jobs import Job, Phase
from fairtime.model.plan import Plan, Start
from fairtime.model.pools import Pool, format_cards
from fairtime.model.reasons import NEXT, Code, Reason
from fairtime.model.summary import Summary
from fairtime.model.wording import format_time
from fairtime.policy.order import is_debug

log = logging.getLogger(__name__)

_SECONDS_FOR_A_STEP = 0.4
_URGENT_DEBUG_JOBS = 2
_LINE_AT_ONCE = 4
"""Kueue looks at each Workload that is written, in turn, so the line must not get far ahead of it."""
_WARNINGS = (
    Code.BAD_REQUEST,
    Code.NO_SUCH_QUEUE,
    Code.NEVER_FITS,
    Code.KUEUE_REFUSED,
    Code.NOT_OFFERED,
    Code.NO_PODS,
    Code.NO_SUITABLE_HOST,
    Code.PODS_DID_NOT_START,
    Code.IDLE_GPUS,
    Code.DEADLINE_OUT_OF_REACH,
    Code.CLOUD_QUOTA,
    Code.CLOUD_CAPACITY,
    Code.AUTOSCALER_LIMIT,
    Code.NO_NEW_HOSTS,
)
_GUARANTEED = Reason(
    Code.GUARANTEED, "It is within its team's guarantee: it is charged, and is never stopped for another job."
)
_REPLICA_SET = "pod-template-hash"
"""The label by which a Deployment's ReplicaSets tell their pods apart. Services do not select by it."""
_UNPLANNED = Decision()
_FLEETING = (Code.NEXT, Code.STARTING)

Settled = dict[str, tuple[WorkloadInfo, str | None]]
"""The jobs that were found to need no write, by uid: each as it was then, and the gist of the plan's reason for it."""


class Reconciler:
    def __init__(self, writer: Writer, namespace: str) -> None:
        self._writer, self._namespace = writer, namespace
        self._events = Events(writer)
        self._status = StatusReporter(writer)
        self._mover, self._pace = Mover(writer, self._events), QuotaPace()
        self.stops: Counter[str] = Counter()
        """By reason."""
        self.cut_short = False
        """The last cycle had no time for all of its writes."""
        self._settled: Settled = {}

    def carry_out(self, observation: Observation, plan: Plan, desired: Sequence[Desired]) -> list[str]:
        """Returns what stands in the way of the queues being as planned."""
        failed = {name for name, pool in plan.items() if pool.failure}
        jobs = _Jobs(observation, plan, self._writer, self._events, self.stops, self._settled)
        jobs.before_quotas()
        wanted = frozen(desired, observation.cluster) if self._pace.holds(observation, plan) else desired
        queues = Sync(observation, wanted, self._writer, untouched_pools=failed)
        problems = queues.run()
        jobs.after_quotas()
        problems += tend_autoscaled_hosts(observation, plan, self._writer, self._namespace)
        moves = self._mover.tasks(observation, plan)
        rest = chain(moves.values(), jobs.line(moving=moves), queues.reweighings)
        self.cut_short = not self._writer.run_for(_SECONDS_FOR_A_STEP, rest, _LINE_AT_ONCE) or jobs.cut_short
        self._events.give_way(self.cut_short)
        problems += [f"The queues of pool {name} are left as they are" for name in failed]
        return problems + [
            f"Node {name} has the labels of two pools: remove one" for name in observation.pools.contested
        ]

    def report(
        self, cluster: ClusterSnapshot, draft: Draft | None, summary: Summary | None, problems: list[str]
    ) -> None:
        tasks: list[Task] = []
        if draft and draft != cluster.last_good:
            store = CONFIG_MAP.envelope(Key(self._namespace, LAST_GOOD), labels=names.MANAGED_BY)
            tasks.append(partial(self._writer.apply, CONFIG_MAP, store | {"data": {LAST_GOOD_KEY: draft.text}}))
        if followed := cluster.followed:
            tasks.append(partial(self._status.report, followed, draft, summary, problems))
            tasks += [
                partial(self._status.report_ignored, obj, followed) for obj in cluster.trees if obj is not followed
            ]
        self._writer.run(tasks)

    @property
    def unfinished(self) -> bool:
        return self.cut_short or self._status.behind or self._pace.behind


class _Jobs:
    """One cycle's writes to Workloads and pods. Those of a pool that could not be planned get none."""

    def __init__(
        self,
        observation: Observation,
        plan: Plan,
        writer: Writer,
        events: Events,
        stops: Counter[str],
        settled: Settled,
    ) -> None:
        self._observation, self._writer, self._events, self._stops = observation, writer, events, stops
        self._failed_pools = {name for name, pool in plan.items() if pool.failure}
        self._infos, self._settled = observation.workloads, settled
        self._awake = {uid: info for uid, info in observation.awake.items() if info.pool not in self._failed_pools}
        self._starts = {start.job.id: start for start in self._takeable(plan)}
        self._reasons: dict[str, Reason] = {}
        self._planned: dict[str, Decision] = {}
        for pool in plan.values():
            self._reasons |= pool.reasons
            self._planned |= decide(replace(pool, starts=[each for each in pool.starts if each.job.id in self._starts]))
        self._decisions: dict[str, Decision] = {}
        self._due = self._unsettled()
        self._in_line: list[str] = []
        self._unwritten: set[str] = set()
        self._replacing = {uid for pool in plan.values() for uid in pool.replacing}
        self.cut_short = False

    def before_quotas(self) -> None:
        self._writer.run([*self._tell_pods(), *self._end_abandoned_pods(), *self._ask_for_replacements()])
        under_way = []
        for uid in (uid for uid in self._due if uid not in self._starts):
            if (uid in self._awake or uid in self._planned) and not self._only_waits(uid):
                under_way += [uid] if self._has_writes(uid) else []
            else:
                self._in_line.append(uid)
        # A gate that opens starts a job. The rest take quota back, which is no use without a next job.
        self._advance_all(sorted(under_way, key=lambda uid: not self._decision(uid).ready))

    def after_quotas(self) -> None:
        starts = self._starts.items()
        self._advance_all([uid for uid, start in starts if self._unwritten.isdisjoint(v.id for v in start.victims)])

    def line(self, moving: Container[str]) -> Iterator[Task]:
        """Jobs that Kueue could still place come before those whose reason has changed."""
        for parked in (False, True):
            for uid in self._in_line:
                if self._infos[uid].workload.parked is parked and uid not in moving and self._has_writes(uid):
                    yield partial(self._advance, uid)

    def _unsettled(self) -> list[str]:
        settled, reasons, always = self._settled, self._reasons, self._planned.keys() | self._observation.podless
        for uid in always | (settled.keys() - self._infos.keys()):
            settled.pop(uid, None)
        return [
            uid
            for uid, info in self._infos.items()
            if (last := settled.get(uid)) is None
            or last[0] is not info
            or last[1] is not ((reason := reasons.get(uid)) and reason.gist)
            if info.pool not in self._failed_pools
        ]

    def _only_waits(self, uid: str) -> bool:
        workload, decision = self._infos[uid].workload, self._decision(uid)
        return in_line(workload, decision) and decision.reservation == workload.state.reservation

    def _has_writes(self, uid: str) -> bool:
        info, reason = self._infos[uid], self._reasons.get(uid)
        if self._transition(uid, self._observation.snapshot.now).writes:
            return True
        if uid not in self._planned and uid not in self._observation.podless:
            self._settled[uid] = info, reason.gist if reason else None
        return False

    def _advance_all(self, uids: list[str]) -> None:
        urgent, others = list[str](), list[str]()
        for uid in uids:
            (urgent if self._is_urgent(uid) else others).append(uid)
        errors = self._writer.run(partial(self._advance, uid) for uid in urgent)
        self._unwritten |= {uid for uid, error in zip(urgent, errors, strict=True) if error}
        rest = (partial(self._advance, uid) for uid in others)
        self.cut_short |= not self._writer.run_for(_SECONDS_FOR_A_STEP, rest)

    def _is_urgent(self, uid: str) -> bool:
        info, decision, start = self._infos[uid], self._decision(uid), self._starts.get(uid)
        if decision.stop or decision.notice or decision.reservation or (start and start.victims):
            return True
        job = info.job
        if not job or not (start or decision.ready):
            return False
        return job.guaranteed or bool(job.reservation) or uid in self._debugging

    @cached_property
    def _debugging(self) -> set[str]:
        """A few debug jobs of each user's, so that a sweep of them is no more urgent than any other."""
        tree, by_user = self._observation.snapshot.tree, defaultdict(list)
        for uid, decision in self._planned.items():
            info = self._infos[uid]
            if (decision.ready or decision.start) and info.job and is_debug(info.job, tree.in_pool[info.pool].rules):
                by_user[info.job.team, info.job.user].append(uid)
        return {uid for uids in by_user.values() for uid in uids[:_URGENT_DEBUG_JOBS]}

    def _takeable(self, plan: Plan) -> Iterator[Start]:
        """Two jobs that contend may rule each other out. The second waits a cycle, and then sees the first."""
        contended = False
        for start in filter(self._can_take, (start for pool in plan.values() for start in pool.starts)):
            contends = self._infos[start.job.id].needs.contends
            if not (contended and contends and start.victims):
                contended |= contends
                yield start

    def _can_take(self, start: Start) -> bool:
        """A job that holds quota elsewhere must give it up first. It is picked again then."""
        info = self._infos[start.job.id]
        workload = info.workload
        misplaced = any(not workload.pod_sets[each].outside for each in info.needs.outside)
        return not workload.reserved or not (workload.leaving or misplaced or start.placements != start.job.placements)

    def _decision(self, uid: str) -> Decision:
        if uid not in self._decisions:
            planned = self._planned.get(uid) or Decision()
            self._decisions[uid] = self._completed(planned, self._infos[uid], self._reasons.get(uid))
        return self._decisions[uid]

    def _completed(self, decision: Decision, info: WorkloadInfo, reason: Reason | None) -> Decision:
        workload, cluster, job = info.workload, self._observation.cluster, info.job
        waits = job and job.phase is Phase.WAITING and decision.start is None
        decision.reason = info.obstacle or (NEXT if waits and reason and reason.code is Code.STARTING else reason)
        decision.contract, decision.setback = info.contract, info.setback
        decision.timeout = self._observation.snapshot.handover_timeout
        decision.planned, decision.only_outside = job is not None, info.only_outside
        decision.foreign = not (info.queue or info.obstacle)
        if decision.stop and workload.flavors:
            decision.old_flavor = names.flavor(self._observation.pools.by_name[info.pool]) not in workload.flavors
        if workload.eviction and workload.reserved and workload.of_pods:
            decision.podless = not (workload.key in cluster.pods_of or cluster.waiting_pods_of(workload))
        return decision

    def _advance(self, uid: str) -> None:
        """Reads the clock only now, since a window or a timeout runs from its write."""
        self._make(self._infos[uid], self._transition(uid, time.time()))

    def _transition(self, uid: str, now: float) -> Transition:
        info, decision = self._infos[uid], self._decision(uid)
        if info.contract and info.workload.running:
            usual = _GUARANTEED if decision.covered else _started(info, info.workload.admitted_at or now)
            decision.reason = self._trouble(info) or usual
        elif info.contract and (decision.ready or info.only_outside):
            decision.reason = _started(info, now)
        return transition(info.workload, decision, now)

    def _make(self, info: WorkloadInfo, move: Transition) -> None:
        handle = Handle(self._writer, info)
        for write in move.writes:
            handle.write(write, starts=move.step is Step.OPEN_GATE)
            if isinstance(write, Answer) and move.step is Step.OPEN_GATE:
                self._events.tell(info, write.reason, warning=info.bare_pod)
                log.info("%s starts. %s", info.name, write.reason)
            elif isinstance(write, Answer) and write.news and write.reason.code not in _FLEETING:
                self._events.tell(info, write.reason, warning=write.reason.code in _WARNINGS)
        if move.step is Step.PROTECT and (extension := self._decisions[info.workload.uid].extension):
            self._events.tell(info, extension.reason, warning=not extension.window)
        elif move.step is Step.NAME_VICTIM and (stop := self._decisions[info.workload.uid].stop):
            stranded = stop.reason.code is Code.PODS_DID_NOT_START
            told = replace(stop.reason, summary=str(stop.reason), figures=_fate(info, stranded))
            self._events.tell(info, told, warning=info.bare_pod or stranded)
            log.info("%s is to stop. %s", info.name, stop.reason)
        elif move.step is Step.END_TURN and (ended := move.state.last_stop):
            self._stops[ended.code] += 1
            if not info.workload.state.stop:  # A named victim has been told.
                self._events.tell(info, Reason(Code(ended.code), ended.message), ended.code == Code.WINDOW_BROKEN)

    def _trouble(self, info: WorkloadInfo) -> Reason | None:
        job, observation = info.job, self._observation
        if job and job.id in observation.podless:
            return _without_pods(info.workload.admitted_at or job.started_at, job.window)
        if job and job.idle_gpus and not job.spare:
            return _idle_gpus(job, observation.pools.by_name[info.pool], observation.snapshot.tree.rules.idle_after)
        return None

    def _tell_pods(self) -> Iterator[Task]:
        """A pod reads the time of its stop, and the end of an extended window, from its own annotations."""
        running = {info.workload.key: info.workload for info in self._awake.values() if info.workload.running}
        for pod in self._observation.cluster.pods:
            if not (workload := pod.workload and running.get(pod.workload)):
                continue
            if not (decision := self._planned.get(workload.uid, _UNPLANNED)).stop:
                notice, turn = decision.notice, workload.state.turn
                news = {}
                if pod.stop_at != (at := format_time(notice.at) if notice else None):
                    news[names.STOP_AT] = at
                if turn and turn.extended and workload.admitted_at:
                    end = format_time(workload.admitted_at + turn.window)
                    news |= {} if pod.protected_until == end else {names.PROTECTED_UNTIL: end}
                if news:
                    yield self._patch_pod(pod, {"metadata": {"annotations": news}})

    def _ask_for_replacements(self) -> Iterator[Task]:
        """A pod that loses its ReplicaSet's label serves on, while the ReplicaSet makes another. One at a time does.

        It keeps that owner, no longer as its controller, so it is still read as a replica and goes with its Deployment.
        """
        for replicas in guaranteed_replicas(self._awake.values(), self._observation.cluster):
            leaving = [each for each in replicas if each.job.id in self._replacing]
            detached = [each for each in replicas if each.replaced_since is not None]
            changed = [each for each in detached if each not in leaving] if detached else leaving[:1]
            for replica in changed:
                if replica.pod:
                    change = _membership(replica.info.lineage[1].ref, member=bool(detached))
                    yield self._patch_pod(replica.pod, change)

    def _end_abandoned_pods(self) -> Iterator[Task]:
        """With no Workload and no owner, nothing else ever would. The kubelet ends a pod that is past its deadline."""
        for pod in () if self._observation.snapshot.paused else self._observation.abandoned:
            if names.split(self._observation.cluster.queue_of(pod))[0] not in self._failed_pools:
                yield self._patch_pod(pod, {"spec": {"activeDeadlineSeconds": 1}})

    def _patch_pod(self, pod: Pod, change: Object) -> Task:
        """With the uid, it fails on a pod that has since taken the name, as those of groups and StatefulSets do."""
        metadata = change.get("metadata", {}) | {"uid": pod.uid}
        return partial(self._writer.patch, POD, pod.key, change | {"metadata": metadata})


def _membership(replica_set: Ref, member: bool) -> Object:
    """A pod that is put back makes the ReplicaSet drop the replacement."""
    kind, name, uid = replica_set
    labels = {
        _REPLICA_SET: name.rpartition("-")[2] if member else None,
        names.REPLACED_SINCE: None if member else str(int(1000 * time.time())),
    }
    owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid, "controller": member}
    return {"metadata": {"labels": labels, "ownerReferences": [owner]}}


def _started(info: WorkloadInfo, at: float) -> Reason:
    assert info.contract
    window = info.contract.window
    if not window:
        summary = "It runs as a spare job: free of charge, and stopped whenever a budgeted job needs its GPUs."
        return Reason(Code.SPARE, summary, _fate(info))
    summary = f"It is protected for {format_duration(window)},"
    after = "After that it runs on until someone is owed its GPUs."
    if info.job and info.job.guaranteed and info.job.gpus and info.workload.running:
        after += " Its team's guarantee has no room for it now."
    return Reason(Code.PROTECTED, summary, f"until {format_time(at + window)}. {after} {_fate(info)}")


def _without_pods(at: float, window: float) -> Reason:
    end = f" It is charged, and its protection ends at {format_time(at + window)} all the same." if window else ""
    return Reason(Code.NO_PODS, f"It was admitted at {format_time(at)}, but none of its pods is running.{end}")


def _idle_gpus(job: Job, pool: Pool, period: float) -> Reason:
    idle = f"Of its {pool.describe(job.gpus)}, {format_cards(pool.cards(job.idle_gpus))} did nothing"
    cost = f" That costs team {job.team} {format_cards(24 * pool.cards(job.idle_gpus))} GPU-hours a day."
    after = f"Its window runs to {format_time(job.protected_until)}. After that, a wholly idle job is the first to go."
    return Reason(Code.IDLE_GPUS, f"{idle} in the last {format_duration(period)}.{cost}", "" if job.covered else after)


def _fate(info: WorkloadInfo, unstarted: bool = False) -> str:
    if info.bare_pod:
        return "A bare Pod that is stopped is deleted, not requeued; a Job would come back."
    if info.workload.members:
        return "A stop deletes its pods, and it is back in line once their replacements are there."
    if info.contract and not info.contract.resumable and not (unstarted and info.setback):
        return "It is not resumable, so a stop is final."
    return "A stop puts it back in line, and costs none of its retries."
