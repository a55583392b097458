"""Carries out one cycle: each job's next transition and the queues' desired state, in the order that Kueue needs.

1. Jobs that have or have had a turn: notices, victims, gates, stops.
2. The queues and their quotas.
3. The newly chosen jobs. Their write wakes Kueue, which must then find victims and quotas in place.
4. The line, a bounded part of it, so that a long one never delays a handover.

What each job is due is `lifecycle`'s to say. This module gives it the facts, makes its writes, and tells the owners.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from fairtime.kube.kinds import CONFIG_MAP, POD, Key
from fairtime.kueue import names
from fairtime.kueue.desired import Desired, frozen
from fairtime.kueue.lifecycle import Answer, Decision, Step, Transition, decide, in_line, transition
from fairtime.kueue.observe import cluster
from fairtime.kueue.observe.cluster import Draft, View
from fairtime.kueue.observe.jobs import Case
from fairtime.kueue.observe.snapshot import Scene
from fairtime.kueue.status import StatusReporter
from fairtime.kueue.sync import Sync
from fairtime.kueue.writer import Events, Handle, Task, Writer
from fairtime.model.durations import format_duration
from fairtime.model.jobs import Job, Phase
from fairtime.model.plan import Plan, Start
from fairtime.model.pools import Pool, format_cards
from fairtime.model.reasons import NEXT, Code, Reason
from fairtime.model.summary import Summary
from fairtime.model.wording import format_time

log = logging.getLogger(__name__)

_MOST_IN_A_CYCLE = {Step.RESERVE: None, Step.PARK: 200, Step.REWORD: 50}
"""The steps of jobs in line, the most pressing first."""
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
)
_FLEETING = (Code.NEXT, Code.STARTING)


class Reconciler:
    def __init__(self, writer: Writer, namespace: str) -> None:
        self._writer, self._namespace = writer, namespace
        self._events = Events(writer)
        self._status = StatusReporter(writer)
        self.stops: Counter[str] = Counter()
        """By reason."""

    def carry_out(self, scene: Scene, plan: Plan, desired: Iterable[Desired]) -> list[str]:
        """Returns what stands in the way of the queues being as planned."""
        failed = {name for name, pool in plan.items() if pool.failure}
        jobs = _Jobs(scene, plan, self._writer, self._events, self.stops)
        jobs.before_quotas()
        desired = frozen(desired, scene.view) if scene.snapshot.paused else desired
        problems = Sync(scene, desired, self._writer, untouched_pools=failed).run()
        jobs.after_quotas()
        problems += [f"The queues of pool {name} are left as they are" for name in failed]
        return problems + [f"Node {name} has the labels of two pools: remove one" for name in scene.pools.contested]

    def report(self, view: View, draft: Draft | None, summary: Summary | None, problems: list[str]) -> None:
        tasks: list[Task] = []
        if draft and draft != view.last_good:
            store = CONFIG_MAP.envelope(Key(self._namespace, cluster.LAST_GOOD), labels=names.MANAGED_BY)
            tasks.append(partial(self._writer.apply, CONFIG_MAP, store | {"data": {cluster.LAST_GOOD_KEY: draft.text}}))
        if followed := view.followed:
            tasks.append(partial(self._status.report, followed, draft, summary, problems))
            tasks += [partial(self._status.report_ignored, obj, followed) for obj in view.trees if obj is not followed]
        self._writer.run(tasks)


class _Jobs:
    """One cycle's writes to Workloads and pods. Those of a pool that could not be planned get none."""

    def __init__(self, scene: Scene, plan: Plan, writer: Writer, events: Events, stops: Counter[str]) -> None:
        self._scene, self._writer, self._events, self._stops = scene, writer, events, stops
        self._failed_pools = {name for name, pool in plan.items() if pool.failure}
        self._cases = {uid: case for uid, case in scene.cases.items() if case.pool not in self._failed_pools}
        self._starts = {start.job.id: start for start in self._takeable(plan)}
        reasons: dict[str, Reason] = {}
        planned: dict[str, Decision] = {}
        for pool in plan.values():
            reasons |= pool.reasons
            planned |= decide(replace(pool, starts=[each for each in pool.starts if each.job.id in self._starts]))
        self._decisions = {
            uid: self._completed(planned.get(uid) or Decision(), case, reasons.get(uid))
            for uid, case in self._cases.items()
        }
        self._in_line = {uid for uid, case in self._cases.items() if in_line(case.workload, self._decisions[uid])}
        self._unwritten: set[str] = set()

    def before_quotas(self) -> None:
        self._writer.run([*self._tell_pods(), *self._end_abandoned_pods()])
        due = [uid for uid in self._cases if uid not in self._starts and uid not in self._in_line]
        errors = self._writer.run(partial(self._advance, uid) for uid in due)
        self._unwritten = {uid for uid, error in zip(due, errors, strict=True) if error}

    def after_quotas(self) -> None:
        self._writer.run(
            partial(self._advance, uid)
            for uid, start in self._starts.items()
            if not any(victim.id in self._unwritten for victim in start.victims)
        )
        due: dict[Step, list[Task]] = {step: [] for step in _MOST_IN_A_CYCLE}
        for uid, case in self._cases.items():
            if uid in self._in_line and uid not in self._starts:
                move = transition(case.workload, self._decisions[uid], self._scene.snapshot.now)
                if move.writes:
                    due[move.step].append(partial(self._make, case, move))
        self._writer.run(task for step, most in _MOST_IN_A_CYCLE.items() for task in due[step][:most])

    def _takeable(self, plan: Plan) -> Iterator[Start]:
        """Two jobs that contend may rule each other out. The second waits a cycle, and then sees the first."""
        contended = False
        for start in filter(self._can_take, (start for pool in plan.values() for start in pool.starts)):
            contends = self._cases[start.job.id].needs.contends
            if not (contended and contends and start.victims):
                contended |= contends
                yield start

    def _can_take(self, start: Start) -> bool:
        """A job that holds quota elsewhere must give it up first. It is picked again then."""
        case = self._cases[start.job.id]
        workload = case.workload
        misplaced = any(not workload.pod_sets[each].outside for each in case.needs.outside)
        return not workload.reserved or not (workload.leaving or misplaced or start.placements != start.job.placements)

    def _completed(self, decision: Decision, case: Case, reason: Reason | None) -> Decision:
        workload, view, job = case.workload, self._scene.view, case.job
        waits = job and job.phase is Phase.WAITING and decision.start is None
        decision.reason = case.obstacle or (NEXT if waits and reason and reason.code is Code.STARTING else reason)
        decision.contract, decision.setback = case.contract, case.setback
        decision.timeout = self._scene.snapshot.handover_timeout
        decision.planned, decision.only_outside = job is not None, case.only_outside
        decision.foreign = not (case.queue or case.obstacle)
        if workload.eviction and workload.reserved and workload.of_pods:
            decision.podless = not (workload.key in view.pods_of or view.waiting_pods_of(workload))
        return decision

    def _advance(self, uid: str) -> None:
        """Reads the clock only now, since a window or a timeout runs from its write."""
        case, decision, now = self._cases[uid], self._decisions[uid], time.time()
        if case.contract and case.workload.running:
            decision.reason = self._trouble(case) or _started(case, case.workload.admitted_at or now)
        elif case.contract and (decision.ready or case.only_outside):
            decision.reason = _started(case, now)
        self._make(case, transition(case.workload, decision, now))

    def _make(self, case: Case, move: Transition) -> None:
        handle = Handle(self._writer, case)
        for write in move.writes:
            handle.write(write, starts=move.step is Step.OPEN_GATE)
            if isinstance(write, Answer) and move.step is Step.OPEN_GATE:
                self._events.tell(case, write.reason, warning=case.bare_pod)
                log.info("%s starts. %s", case.name, write.reason)
            elif isinstance(write, Answer) and write.news and write.reason.code not in _FLEETING:
                self._events.tell(case, write.reason, warning=write.reason.code in _WARNINGS)
        if move.step is Step.NAME_VICTIM and (stop := self._decisions[case.workload.uid].stop):
            stranded = stop.reason.code is Code.PODS_DID_NOT_START
            told = replace(stop.reason, summary=str(stop.reason), figures=_fate(case, stranded))
            self._events.tell(case, told, warning=case.bare_pod or stranded)
            log.info("%s is to stop. %s", case.name, stop.reason)
        elif move.step is Step.END_TURN and (ended := move.state.last_stop):
            self._stops[ended.code] += 1
            if not case.workload.state.stop:  # A named victim has been told.
                self._events.tell(case, Reason(Code(ended.code), ended.message), ended.code == Code.WINDOW_BROKEN)

    def _trouble(self, case: Case) -> Reason | None:
        job, scene = case.job, self._scene
        if job and job.id in scene.podless:
            return _without_pods(case.workload.admitted_at or job.started_at, job.window)
        if job and job.idle_gpus and not job.spare:
            return _idle_gpus(job, scene.pools.by_name[case.pool], scene.snapshot.tree.rules.idle_after)
        return None

    def _tell_pods(self) -> Iterator[Task]:
        """A pod reads the time of its stop from its own annotations."""
        running = {
            case.workload.key: self._decisions[uid] for uid, case in self._cases.items() if case.workload.running
        }
        for pod in self._scene.view.pods:
            if pod.workload and (decision := running.get(pod.workload)) and not decision.stop:
                at = format_time(decision.notice.at) if decision.notice else None
                if pod.stop_at != at:
                    yield partial(self._writer.patch, POD, pod.key, {"metadata": {"annotations": {names.STOP_AT: at}}})

    def _end_abandoned_pods(self) -> Iterator[Task]:
        """With no Workload and no owner, nothing else ever would. The kubelet ends a pod that is past its deadline."""
        for pod in () if self._scene.snapshot.paused else self._scene.abandoned:
            if names.split(self._scene.view.queue_of(pod))[0] not in self._failed_pools:
                yield partial(self._writer.patch, POD, pod.key, {"spec": {"activeDeadlineSeconds": 1}})


def _started(case: Case, at: float) -> Reason:
    assert case.contract
    window = case.contract.window
    if not window:
        summary = "It runs as a spare job: free of charge, and stopped whenever a budgeted job needs its GPUs."
        return Reason(Code.SPARE, summary, _fate(case))
    summary = f"It is protected for {format_duration(window)},"
    after = "After that it runs on until someone is owed its GPUs."
    return Reason(Code.PROTECTED, summary, f"until {format_time(at + window)}. {after} {_fate(case)}")


def _without_pods(at: float, window: float) -> Reason:
    end = f" It is charged, and its protection ends at {format_time(at + window)} all the same." if window else ""
    return Reason(Code.NO_PODS, f"It was admitted at {format_time(at)}, but none of its pods is running.{end}")


def _idle_gpus(job: Job, pool: Pool, period: float) -> Reason:
    idle = f"Of its {pool.describe(job.gpus)}, {format_cards(pool.cards(job.idle_gpus))} did nothing"
    cost = f" That costs team {job.team} {format_cards(24 * pool.cards(job.idle_gpus))} GPU-hours a day."
    after = f"Its window runs to {format_time(job.protected_until)}. After that, a wholly idle job is the first to go."
    return Reason(Code.IDLE_GPUS, f"{idle} in the last {format_duration(period)}.{cost}", after)


def _fate(case: Case, unstarted: bool = False) -> str:
    if case.bare_pod:
        return "A bare Pod that is stopped is deleted, not requeued; a Job would come back."
    if case.workload.members:
        return "A stop deletes its pods, and it is back in line once their replacements are there."
    if case.contract and not case.contract.resumable and not (unstarted and case.setback):
        return "It is not resumable, so a stop is final."
    return "A stop puts it back in line, and costs none of its retries."
