"""Carries out one cycle."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

from fairtime.kube.kinds import CONFIG_MAP, POD, Key
from fairtime.kueue import names, pins
from fairtime.kueue.desired import as_kueue_counts, desired_state, frozen
from fairtime.kueue.names import STOP_AT
from fairtime.kueue.observe import trees
from fairtime.kueue.observe.cases import Case
from fairtime.kueue.observe.scene import Scene
from fairtime.kueue.observe.trees import Draft
from fairtime.kueue.observe.watches import View
from fairtime.kueue.observe.workloads import Workload
from fairtime.kueue.state import MissRecord, ReservationRecord, StopRecord, TurnRecord
from fairtime.kueue.status import StatusReporter
from fairtime.kueue.sync import Sync
from fairtime.kueue.writer import Events, Handle, Pin, Task, Writer
from fairtime.model.durations import format_duration
from fairtime.model.jobs import Job, Miss, Phase, Placement, Reservation
from fairtime.model.plan import Plan, Start, Stop
from fairtime.model.pools import Pool, format_cards
from fairtime.model.reasons import NEXT, Code, Reason
from fairtime.model.summary import Summary
from fairtime.model.wording import format_time


class Reconciler:
    def __init__(self, writer: Writer, namespace: str) -> None:
        self._writer, self._namespace = writer, namespace
        self._events = Events(writer)
        self._status = StatusReporter(writer)
        self.stops: Counter[str] = Counter()
        """By reason."""

    def carry_out(self, scene: Scene, plan: Plan) -> list[str]:
        """Returns what stands in the way of the queues being as planned."""
        steering = Steering(scene, plan, self._writer, self._events, self.stops)
        steering.before_quotas()
        desired = desired_state(scene, as_kueue_counts(scene, plan))
        problems = Sync(scene, frozen(desired, scene.view) if scene.snapshot.paused else desired, self._writer).run()
        steering.after_quotas()
        return problems + [f"Node {name} has the labels of two pools: remove one" for name in scene.pools.contested]

    def report(self, view: View, draft: Draft | None, summary: Summary | None, problems: list[str]) -> None:
        tasks: list[Task] = []
        if draft and draft != view.last_good:
            store = CONFIG_MAP.envelope(Key(self._namespace, trees.LAST_GOOD), labels=names.MANAGED_BY)
            tasks.append(partial(self._writer.apply, CONFIG_MAP, store | {"data": {trees.LAST_GOOD_KEY: draft.text}}))
        if followed := view.followed:
            tasks.append(partial(self._status.report, followed, draft, summary, problems))
            tasks += [partial(self._status.report_ignored, obj, followed) for obj in view.trees if obj is not followed]
        self._writer.run(tasks)


_REWORDINGS = 50
"""The most parked jobs that get a new reason in one pass, so that a long line never delays a handover."""
_PARKINGS = 200
_EVICTION_SECONDS = 3.0
"""How long Kueue gets to finish an eviction by itself."""


class Steering:
    def __init__(self, scene: Scene, plan: Plan, writer: Writer, events: Events, stops: Counter[str]) -> None:
        self._scene, self._writer = scene, writer
        self._moves: Callable[[Case], Moves] = lambda case: Moves(case, writer, events, stops)
        pools = plan.values()
        self._reasons = {uid: reason for pool in pools for uid, reason in pool.reasons.items()}
        self._ready = {job.id for pool in pools for job in pool.ready}
        self._reservations = {uid: reservation for pool in pools for uid, reservation in pool.reservations.items()}
        self._notices = {uid: notice for pool in pools for uid, notice in pool.notices.items()}
        self._withdrawn = {each.job.id: each.miss for pool in pools for each in pool.withdrawals}
        self._starts = {start.job.id: start for start in self._takeable(plan)}
        self._stops = {
            stop.job.id: stop
            for pool in pools
            for stop in pool.stops
            if not stop.successor or stop.successor.phase is not Phase.WAITING or stop.successor.id in self._starts
        }
        self._failed: set[str] = set()

    def before_quotas(self) -> None:
        """Names the victims, and sees to every job that has or has had a turn."""
        self._writer.run([*self._tell_pods(), *self._end_abandoned_pods()])
        cases = [case for uid, case in self._scene.cases.items() if uid not in self._starts]
        tasks = {case.workload.uid: task for case in cases if (task := self._urgent(case))}
        errors = self._writer.run(tasks.values())
        self._failed = {uid for uid, error in zip(tasks, errors, strict=True) if error}

    def after_quotas(self) -> None:
        """Raises the chosen jobs last: that write wakes Kueue, which must then find victims and quotas in place."""
        self._writer.run(
            partial(self._moves(self._scene.cases[uid]).choose, start.placements, self._reasons[uid])
            for uid, start in self._starts.items()
            if not any(victim.id in self._failed for victim in start.victims)
        )
        reservations: list[Task] = []
        parkings: list[Task] = []
        rewordings: list[Task] = []
        for uid, case in self._scene.cases.items():
            if uid not in self._starts and _idle(case) and (reason := self._why(case)):
                check, verdict = case.workload.check, case.workload.verdict
                reservation = self._reservations.get(uid)
                if reservation != (case.job and case.job.reservation) or bool(reservation) != bool(
                    case.workload.state.reservation
                ):
                    reservations.append(partial(self._moves(case).wait, reason, reservation))
                elif not check or check.state in ("Pending", "Ready") or case.workload.needs_requeue:
                    parkings.append(partial(self._moves(case).wait, reason, reservation))
                elif not verdict or not verdict.message.startswith(reason.summary):
                    rewordings.append(partial(self._moves(case).wait, reason, reservation))
        self._writer.run(reservations + parkings[:_PARKINGS] + rewordings[:_REWORDINGS])

    def _takeable(self, plan: Plan) -> Iterator[Start]:
        """Two jobs that contend may rule each other out. The second waits a cycle, and then sees the first."""
        contended = False
        for start in filter(self._can_take, (start for pool in plan.values() for start in pool.starts)):
            contends = self._scene.cases[start.job.id].needs.contends
            if not (contended and contends and start.victims):
                contended |= contends
                yield start

    def _can_take(self, start: Start) -> bool:
        """A job that holds quota elsewhere must give it up first. It is picked again then."""
        case = self._scene.cases[start.job.id]
        workload, misplaced = (
            case.workload,
            any(not case.workload.pod_sets[each].outside for each in case.needs.outside),
        )
        return not workload.reserved or not (workload.leaving or misplaced or start.placements != start.job.placements)

    def _urgent(self, case: Case) -> Task | None:
        if _idle(case) and not case.only_outside:
            return None
        workload, moves = case.workload, self._moves(case)
        if workload.interrupted:
            return moves.end_turn
        if task := self._loose_end(workload, moves):
            return task
        if _aside(case):
            return partial(moves.stand_aside, case.obstacle)
        if workload.running:
            return self._running(case, moves)
        if case.only_outside:
            return moves.start_outside
        if workload.uid in self._ready:
            return moves.open_gate
        if not (reason := self._why(case)):
            return None
        if case.job and case.job.phase is not Phase.WAITING and workload.uid not in self._withdrawn:
            return partial(moves.follow_up, reason, self._scene.snapshot.handover_timeout)
        return partial(moves.wait, reason, self._reservations.get(workload.uid), self._withdrawn.get(workload.uid))

    def _loose_end(self, workload: Workload, moves: "Moves") -> Task | None:
        """What would keep Kueue from ever taking the job's quota back."""
        view, eviction = self._scene.view, workload.eviction
        if workload.reassigned and (workload.admitted_at is not None or workload.leaving):
            return moves.let_go_of_hosts
        overdue = workload.reserved and eviction and self._scene.snapshot.now > eviction.since + _EVICTION_SECONDS
        podless = workload.of_pods and not (workload.key in view.pods_of or view.waiting_pods_of(workload))
        return moves.finish_eviction if overdue and podless else None

    def _running(self, case: Case, moves: "Moves") -> Task:
        if stop := self._stops.get(case.workload.uid):
            return partial(moves.name_as_victim, stop)
        notice = self._notices.get(case.workload.uid)
        return partial(moves.protect, notice.reason if notice else self._trouble(case), notice.at if notice else None)

    def _trouble(self, case: Case) -> Reason | None:
        job, scene = case.job, self._scene
        if job and job.id in scene.podless:
            return without_pods(case.workload.admitted_at or job.started_at, job.window)
        if job and job.idle_gpus and not job.spare:
            return parked(job, scene.pools.by_name[case.pool], scene.snapshot.tree.rules.idle_after)
        return None

    def _tell_pods(self) -> list[Task]:
        """A pod reads the time of its stop from its own annotations."""
        tasks: list[Task] = []
        running = {case.workload.key: uid for uid, case in self._scene.cases.items() if case.workload.running}
        for pod in self._scene.view.pods:
            uid = running.get(pod.workload) if pod.workload else None
            at = format_time(self._notices[uid].at) if uid in self._notices else None
            if uid and uid not in self._stops and pod.stop_at != at:
                tasks.append(partial(self._writer.patch, POD, pod.key, {"metadata": {"annotations": {STOP_AT: at}}}))
        return tasks

    def _end_abandoned_pods(self) -> Iterator[Task]:
        """With no Workload and no owner, nothing else ever would. The kubelet ends a pod that is past its deadline."""
        for pod in () if self._scene.snapshot.paused else self._scene.abandoned:
            yield partial(self._writer.patch, POD, pod.key, {"spec": {"activeDeadlineSeconds": 1}})

    def _why(self, case: Case) -> Reason | None:
        reason = case.obstacle or self._reasons.get(case.workload.uid)
        put_off = reason and reason.code is Code.STARTING and case.job and case.job.phase is Phase.WAITING
        return NEXT if put_off else reason


def _aside(case: Case) -> bool:
    workload = case.workload
    return not (case.queue or case.obstacle) or not (workload.active or workload.state.deactivated)


def _idle(case: Case) -> bool:
    """It holds nothing and is in the middle of nothing."""
    workload = case.workload
    return not (workload.reserved or workload.state.turn or workload.state.deactivated or _aside(case))


log = logging.getLogger(__name__)

TOP = 2_147_483_647
"""Every chosen and running job. Our queues preempt only lower priorities, so Kueue does not try to stop it."""
LOW = 2_000_001_001
"""Named victims. It lies above any pod PriorityClass, so a newcomer seldom stops one before the chosen job does."""

_NUDGE_SECONDS = 3.0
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


class Moves:
    def __init__(self, case: Case, writer: Writer, events: Events, stops: Counter[str]) -> None:
        self._case, self._events, self._stops = case, events, stops
        self._handle = Handle(writer, case.workload)

    def wait(self, reason: Reason, reservation: Reservation | None, miss: Miss | None = None) -> None:
        """Parks it: with its check at Retry, Kueue neither places a job nor preempts for it."""
        handle = self._handle
        booked = reservation and ReservationRecord(
            made_at=reservation.made_at, at=reservation.at, placements=reservation.placements
        )
        state = handle.workload.state.but(turn=None, stop=None, reservation=booked)
        if miss:
            missed = MissRecord(
                at=miss.at, count=miss.count, hosts=tuple(sorted(miss.hosts)), refusal=miss.refusal[:500]
            )
            state = state.but(miss=missed)
        priority = min(handle.workload.priority, LOW)
        if handle.workload.reserved:
            # Retry would free its quota too, but Kueue resets the check and may hand the quota straight back.
            handle.edit(state.but(deactivated=state.deactivated or handle.workload.active), priority, active=False)
            return
        if state != handle.workload.state:
            handle.edit(state, priority)
        # Never Rejected: if Kueue then placed it from an old copy, it would deactivate it.
        self._answer("Retry", reason)
        if state.deactivated:
            handle.edit(state.but(deactivated=False), active=True)

    def choose(self, placements: tuple[Placement, ...], reason: Reason) -> None:
        handle, contract = self._handle, self._case.contract
        assert contract
        if not handle.at_gate("Pending") or (handle.workload.verdict and handle.workload.verdict.true):
            handle.answer("Pending", reason)
        workload, now = handle.workload, time.time()
        turn = TurnRecord(
            at=now,
            window=contract.window,
            resumable=contract.resumable,
            notice=contract.notice,
            placements=placements,
            generation=workload.generation + 1,
        )
        state = workload.state.but(turn=turn, stop=None, deactivated=False)
        handle.edit(state, TOP, active=True, pin=self._pin(turn, 0))

    def follow_up(self, reason: Reason, timeout: float) -> None:
        """Kueue looks at a waiting job again only when its spec changes, so a chosen one is nudged for a while."""
        handle = self._handle
        turn = handle.workload.state.turn
        assert turn
        if not handle.at_gate("Pending") or reason.code is Code.AWAITING_EXIT:
            self._answer("Pending", reason)
        if turn.delayed != (reason.code is Code.AWAITING_EXIT) and not handle.workload.reserved:
            turn = turn.model_copy(update={"delayed": not turn.delayed, "at": time.time()})
        nudges = 0 if turn.delayed else int(min(time.time() - turn.at, timeout - _NUDGE_SECONDS) // _NUDGE_SECONDS)
        handle.edit(handle.workload.state.but(turn=turn), TOP, pin=self._pin(turn, max(0, nudges)))

    def start_outside(self) -> None:
        """For a job that has nothing left to run in the pool."""
        reason = Reason(Code.STARTING, "It needs no more GPUs, and starts outside the pool.")
        if not self._handle.workload.state.turn:
            self.choose((), reason)
        elif self._handle.workload.reserved:
            self.open_gate()

    def open_gate(self) -> None:
        case, handle, now = self._case, self._handle, time.time()
        assert case.contract
        if handle.workload.priority != TOP:
            handle.edit(handle.workload.state, TOP)
            return
        # Kueue fails a job whose pods have this annotation already, as a copy of an old pod would.
        terms = [*(owner.terms for owner in case.lineage), *(each.terms for each in handle.workload.pod_sets)]
        taken = any(names.PREFIX + name == names.PROTECTED_UNTIL for each in terms for name, _ in each)
        end = {names.PROTECTED_UNTIL: format_time(now + case.contract.window)}
        reason = started(case, now)
        handle.answer("Ready", reason, end if case.contract.window and not taken else None, self._exact_hosts())
        self._events.tell(case, reason, warning=case.bare_pod)
        log.info("%s starts. %s", case.name, reason)

    def protect(self, news: Reason | None, stop_at: float | None) -> None:
        """Also adopts a job that was admitted without fairtime, and takes back a stop that is no longer needed."""
        case, handle = self._case, self._handle
        workload, contract = handle.workload, case.contract
        at, turn = workload.admitted_at or time.time(), workload.state.turn
        if contract and not turn:
            turn = TurnRecord(at=at, window=contract.window, resumable=contract.resumable, notice=contract.notice)
        handle.edit(workload.state.but(turn=turn, stop=None, stop_at=stop_at), TOP)
        if contract:
            self._answer("Ready", news or started(case, at))

    def let_go_of_hosts(self) -> None:
        """Repeats the last answer, without the hosts that went with it."""
        check, verdict = self._handle.workload.check, self._handle.workload.verdict
        assert check
        assert verdict
        self._handle.answer(check.state, Reason(Code(verdict.reason), verdict.message))

    def name_as_victim(self, stop: Stop) -> None:
        case, handle = self._case, self._handle
        state, reason = handle.workload.state, stop.reason
        successor = stop.successor.id if stop.successor else ""
        if not state.stop or state.stop.successor != successor:
            mark = StopRecord(at=time.time(), code=reason.code, message=str(reason), successor=successor)
            stranded = reason.code is Code.PODS_DID_NOT_START
            handle.edit(state.but(stop=mark, setback=case.setback if stranded else None), LOW)
            told = Reason(reason.code, str(reason), fate(case, stranded))
            self._events.tell(case, told, warning=case.bare_pod or stranded)
            log.info("%s is to stop. %s", case.name, reason)
        elif stop.outright and handle.at_gate("Ready"):
            handle.answer("Retry", reason)  # This makes Kueue evict it.
        else:
            handle.edit(state, LOW)  # When Kueue restarts, it sets the priority of a WorkloadPriorityClass again.

    def end_turn(self) -> None:
        """Records a stop. Left at the top priority, the job would come back and preempt in its own right."""
        case, handle, now = self._case, self._handle, time.time()
        workload, state = handle.workload, handle.workload.state
        assert state.turn
        assert workload.verdict
        if state.stop:
            stop = state.stop.model_copy(update={"at": workload.eviction.since if workload.eviction else now})
        else:
            stop = unplanned_stop(case, now)
        ran = state.ran + max(0.0, stop.at - workload.verdict.since)
        ended = state.but(
            turn=None,
            stop=None,
            stop_at=None,
            miss=None,
            reservation=None,
            last_stop=stop,
            ran=ran,
            stops=state.stops + 1,
        )
        # A job whose pods did not start has lost nothing that it could not resume.
        unstarted = stop.code == Code.PODS_DID_NOT_START and state.setback
        ended = ended.but(ran=state.ran) if unstarted else ended.but(setback=None)
        handle.edit(ended, LOW, active=None if state.turn.resumable or unstarted else False)
        self._stops[stop.code] += 1
        if not state.stop:
            self._events.tell(case, Reason(Code(stop.code), stop.message), warning=stop.code == Code.WINDOW_BROKEN)

    def finish_eviction(self) -> None:
        """Where pods are queued themselves, Kueue does this for a pod of the job, so never for a job that has none."""
        self._handle.release_quota()

    def stand_aside(self, reason: Reason | None) -> None:
        """For a job that its owner has deactivated, or that is now in someone else's queue."""
        handle = self._handle
        workload = handle.workload
        if workload.state.turn or workload.state.deactivated or workload.state.reservation:
            state = workload.state.but(turn=None, stop=None, stop_at=None, reservation=None, deactivated=False)
            handle.edit(state, min(workload.priority, LOW), active=workload.state.deactivated or None)
        if reason and workload.verdict and not handle.says(reason):
            self._answer("Retry", reason)

    def _answer(self, state: str, reason: Reason) -> None:
        handle = self._handle
        news = not handle.says(reason)
        if news or not handle.at_gate(state) or handle.workload.needs_requeue:
            handle.answer(state, reason)
        if news and reason.code not in _FLEETING:
            self._events.tell(self._case, reason, warning=reason.code in _WARNINGS)

    def _pin(self, turn: TurnRecord, nudges: int) -> Pin:
        """No two jobs share a nonce, or Kueue would take them for alike and try only one."""
        pod_sets, nonce = self._handle.workload.pod_sets, f"{turn.at:.6f}-{nudges}"
        affinities = []
        for index, pod_set in enumerate(pod_sets):
            shared = {
                other
                for other, each in enumerate(pod_sets)
                if each.placed_with and each.placed_with == pod_set.placed_with
            }
            hosts = (
                placement.host
                for placement in turn.placements
                if placement.pod_set == index or placement.pod_set in shared
            )
            affinities.append(pins.pin(pod_set.affinity, hosts, nonce, self._case.needs.outside.get(index)))
        return Pin(nonce, affinities)

    def _exact_hosts(self) -> dict[int, list[tuple[str, int]]]:
        """The turn's, for the pod sets that Kueue has packed onto the pinned hosts in another way or order."""
        job, needs, workload = self._case.job, self._case.needs, self._handle.workload
        hosts, placements = {}, job.placements if job else ()
        for index in {placement.pod_set for placement in placements}:
            planned, assigned = (
                [(host, pods) for host, group, pods in each if group == index]
                for each in (placements, workload.placements)
            )
            if ranks := needs.ranks.get(index):
                planned = [(host, len(list(pods))) for host, pods in groupby(ranks)]
            if planned != assigned and (ranks or sorted(planned) != sorted(assigned)):
                hosts[index] = planned
        return hosts


_EXCUSED = ("Deactivated", "NodeFailures")
"""Evictions that the promise of protection does not cover: by the job's owner, and for a lost host."""


def started(case: Case, at: float) -> Reason:
    assert case.contract
    window = case.contract.window
    if not window:
        summary = "It runs as a spare job: free of charge, and stopped whenever a budgeted job needs its GPUs."
        return Reason(Code.SPARE, summary, fate(case))
    summary = f"It is protected for {format_duration(window)},"
    after = "After that it runs on until someone is owed its GPUs."
    return Reason(Code.PROTECTED, summary, f"until {format_time(at + window)}. {after} {fate(case)}")


def without_pods(at: float, window: float) -> Reason:
    end = f" It is charged, and its protection ends at {format_time(at + window)} all the same." if window else ""
    return Reason(Code.NO_PODS, f"It was admitted at {format_time(at)}, but none of its pods is running.{end}")


def parked(job: Job, pool: Pool, period: float) -> Reason:
    idle = f"Of its {pool.describe(job.gpus)}, {format_cards(pool.cards(job.idle_gpus))} did nothing"
    cost = f" That costs team {job.team} {format_cards(24 * pool.cards(job.idle_gpus))} GPU-hours a day."
    after = f"Its window runs to {format_time(job.protected_until)}. After that, a wholly idle job is the first to go."
    return Reason(Code.IDLE_GPUS, f"{idle} in the last {format_duration(period)}.{cost}", after)


def fate(case: Case, unstarted: bool = False) -> str:
    if case.bare_pod:
        return "A bare Pod that is stopped is deleted, not requeued; a Job would come back."
    if case.workload.members:
        return "A stop deletes its pods, and it is back in line once their replacements are there."
    if case.contract and not case.contract.resumable and not (unstarted and case.setback):
        return "It is not resumable, so a stop is final."
    return "A stop puts it back in line, and costs none of its retries."


def unplanned_stop(case: Case, now: float) -> StopRecord:
    """For a job that was stopped although fairtime had not named it."""
    eviction, turn, verdict = case.workload.eviction, case.workload.state.turn, case.workload.verdict
    assert turn
    assert verdict
    if case.workload.on_hold:
        return StopRecord(at=now, code=Code.INTERRUPTED, message="It was scaled to 0.")
    # Kueue clears the record of an eviction as soon as it gives the job quota again.
    at, why = (eviction.since, eviction.message) if eviction else (now, "its reason is no longer on record")
    end = verdict.since + turn.window
    if at < end and not (eviction and eviction.reason.startswith(_EXCUSED)):
        message = f"It was protected until {format_time(end)}, but Kueue stopped it: {why}"
        return StopRecord(at=at, code=Code.WINDOW_BROKEN, message=message)
    return StopRecord(at=at, code=Code.INTERRUPTED, message=f"Kueue stopped it: {why}")
