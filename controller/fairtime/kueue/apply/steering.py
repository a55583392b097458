"""Which move each job is due, and in what order they must reach Kueue."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from fairtime.kube.kinds import POD
from fairtime.kueue.apply import notices
from fairtime.kueue.apply.events import Events
from fairtime.kueue.apply.moves import Moves
from fairtime.kueue.apply.writer import Task, Writer
from fairtime.kueue.names import STOP_AT
from fairtime.kueue.observe.cases import Case
from fairtime.kueue.observe.scene import Scene
from fairtime.kueue.observe.workloads import Workload
from fairtime.model.jobs import Phase
from fairtime.model.plan import Plan, Start
from fairtime.model.reasons import NEXT, Code, Reason
from fairtime.model.wording import format_time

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
                    case.workload.marks.reservation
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

    def _loose_end(self, workload: Workload, moves: Moves) -> Task | None:
        """What would keep Kueue from ever taking the job's quota back."""
        view, eviction = self._scene.view, workload.eviction
        if workload.reassigned and (workload.admitted_at is not None or workload.leaving):
            return moves.let_go_of_hosts
        overdue = workload.reserved and eviction and self._scene.snapshot.now > eviction.since + _EVICTION_SECONDS
        podless = workload.of_pods and not (workload.key in view.pods_of or view.waiting_pods_of(workload))
        return moves.finish_eviction if overdue and podless else None

    def _running(self, case: Case, moves: Moves) -> Task:
        if stop := self._stops.get(case.workload.uid):
            return partial(moves.name_as_victim, stop)
        notice = self._notices.get(case.workload.uid)
        return partial(moves.protect, notice.reason if notice else self._trouble(case), notice.at if notice else None)

    def _trouble(self, case: Case) -> Reason | None:
        job, scene = case.job, self._scene
        if job and job.id in scene.podless:
            return notices.without_pods(case.workload.admitted_at or job.started_at, job.window)
        if job and job.idle_gpus and not job.spare:
            return notices.parked(job, scene.pools.by_name[case.pool], scene.snapshot.tree.rules.idle_after)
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
    return not (case.queue or case.obstacle) or not (workload.active or workload.marks.held)


def _idle(case: Case) -> bool:
    """It holds nothing and is in the middle of nothing."""
    workload = case.workload
    return not (workload.reserved or workload.marks.turn or workload.marks.held or _aside(case))
