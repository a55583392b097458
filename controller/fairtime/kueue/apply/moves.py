"""The steps of a job's life, each as the writes that take its Workload there. A step already taken writes nothing.

Each order of writes is safe to cut short: whichever replica makes the next pass picks it up from the Workload.
"""

import logging
import time
from collections import Counter
from itertools import groupby

from fairtime.kueue import names, pins
from fairtime.kueue.apply import notices
from fairtime.kueue.apply.events import Events
from fairtime.kueue.apply.handle import Handle, Pin
from fairtime.kueue.apply.writer import Writer
from fairtime.kueue.marks import MissMark, ReservationMark, StopMark, TurnMark
from fairtime.kueue.observe.cases import Case
from fairtime.model.jobs import Miss, Placement, Reservation
from fairtime.model.plan import Stop
from fairtime.model.reasons import Code, Reason
from fairtime.model.wording import format_time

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
        booked = reservation and ReservationMark(
            made_at=reservation.made_at, at=reservation.at, placements=reservation.placements
        )
        marks = handle.workload.marks.but(turn=None, stop=None, reservation=booked)
        if miss:
            missed = MissMark(at=miss.at, count=miss.count, hosts=tuple(sorted(miss.hosts)), refusal=miss.refusal[:500])
            marks = marks.but(miss=missed)
        priority = min(handle.workload.priority, LOW)
        if handle.workload.reserved:
            # Retry would free its quota too, but Kueue resets the check and may hand the quota straight back.
            handle.edit(marks.but(held=marks.held or handle.workload.active), priority, active=False)
            return
        if marks != handle.workload.marks:
            handle.edit(marks, priority)
        # Never Rejected: if Kueue then placed it from an old copy, it would deactivate it.
        self._answer("Retry", reason)
        if marks.held:
            handle.edit(marks.but(held=False), active=True)

    def choose(self, placements: tuple[Placement, ...], reason: Reason) -> None:
        handle, contract = self._handle, self._case.contract
        assert contract
        if not handle.at_gate("Pending") or (handle.workload.verdict and handle.workload.verdict.true):
            handle.answer("Pending", reason)
        workload, now = handle.workload, time.time()
        turn = TurnMark(
            at=now,
            window=contract.window,
            resumable=contract.resumable,
            notice=contract.notice,
            placements=placements,
            generation=workload.generation + 1,
        )
        marks = workload.marks.but(turn=turn, stop=None, held=False)
        handle.edit(marks, TOP, active=True, pin=self._pin(turn, 0))

    def follow_up(self, reason: Reason, timeout: float) -> None:
        """Kueue looks at a waiting job again only when its spec changes, so a chosen one is nudged for a while."""
        handle = self._handle
        turn = handle.workload.marks.turn
        assert turn
        if not handle.at_gate("Pending") or reason.code is Code.AWAITING_EXIT:
            self._answer("Pending", reason)
        if turn.delayed != (reason.code is Code.AWAITING_EXIT) and not handle.workload.reserved:
            turn = turn.model_copy(update={"delayed": not turn.delayed, "at": time.time()})
        nudges = 0 if turn.delayed else int(min(time.time() - turn.at, timeout - _NUDGE_SECONDS) // _NUDGE_SECONDS)
        handle.edit(handle.workload.marks.but(turn=turn), TOP, pin=self._pin(turn, max(0, nudges)))

    def start_outside(self) -> None:
        """For a job that has nothing left to run in the pool."""
        reason = Reason(Code.STARTING, "It needs no more GPUs, and starts outside the pool.")
        if not self._handle.workload.marks.turn:
            self.choose((), reason)
        elif self._handle.workload.reserved:
            self.open_gate()

    def open_gate(self) -> None:
        case, handle, now = self._case, self._handle, time.time()
        assert case.contract
        if handle.workload.priority != TOP:
            handle.edit(handle.workload.marks, TOP)
            return
        # Kueue fails a job whose pods have this annotation already, as a copy of an old pod would.
        terms = [*(owner.terms for owner in case.lineage), *(each.terms for each in handle.workload.pod_sets)]
        taken = any(names.PREFIX + name == names.PROTECTED_UNTIL for each in terms for name, _ in each)
        end = {names.PROTECTED_UNTIL: format_time(now + case.contract.window)}
        reason = notices.started(case, now)
        handle.answer("Ready", reason, end if case.contract.window and not taken else None, self._exact_hosts())
        self._events.tell(case, reason, warning=case.bare_pod)
        log.info("%s starts. %s", case.name, reason)

    def protect(self, news: Reason | None, stop_at: float | None) -> None:
        """Also adopts a job that was admitted without fairtime, and takes back a stop that is no longer needed."""
        case, handle = self._case, self._handle
        workload, contract = handle.workload, case.contract
        at, turn = workload.admitted_at or time.time(), workload.marks.turn
        if contract and not turn:
            turn = TurnMark(at=at, window=contract.window, resumable=contract.resumable, notice=contract.notice)
        handle.edit(workload.marks.but(turn=turn, stop=None, stop_at=stop_at), TOP)
        if contract:
            self._answer("Ready", news or notices.started(case, at))

    def let_go_of_hosts(self) -> None:
        """Repeats the last answer, without the hosts that went with it."""
        check, verdict = self._handle.workload.check, self._handle.workload.verdict
        assert check
        assert verdict
        self._handle.answer(check.state, Reason(Code(verdict.reason), verdict.message))

    def name_as_victim(self, stop: Stop) -> None:
        case, handle = self._case, self._handle
        marks, reason = handle.workload.marks, stop.reason
        successor = stop.successor.id if stop.successor else ""
        if not marks.stop or marks.stop.successor != successor:
            mark = StopMark(at=time.time(), code=reason.code, message=str(reason), successor=successor)
            stranded = reason.code is Code.PODS_DID_NOT_START
            handle.edit(marks.but(stop=mark, setback=case.setback if stranded else None), LOW)
            told = Reason(reason.code, str(reason), notices.fate(case, stranded))
            self._events.tell(case, told, warning=case.bare_pod or stranded)
            log.info("%s is to stop. %s", case.name, reason)
        elif stop.outright and handle.at_gate("Ready"):
            handle.answer("Retry", reason)  # This makes Kueue evict it.
        else:
            handle.edit(marks, LOW)  # When Kueue restarts, it sets the priority of a WorkloadPriorityClass again.

    def end_turn(self) -> None:
        """Records a stop. Left at the top priority, the job would come back and preempt in its own right."""
        case, handle, now = self._case, self._handle, time.time()
        workload, marks = handle.workload, handle.workload.marks
        assert marks.turn
        assert workload.verdict
        if marks.stop:
            stop = marks.stop.model_copy(update={"at": workload.eviction.since if workload.eviction else now})
        else:
            stop = notices.unplanned_stop(case, now)
        ran = marks.ran + max(0.0, stop.at - workload.verdict.since)
        ended = marks.but(
            turn=None,
            stop=None,
            stop_at=None,
            miss=None,
            reservation=None,
            last_stop=stop,
            ran=ran,
            stops=marks.stops + 1,
        )
        # A job whose pods did not start has lost nothing that it could not resume.
        unstarted = stop.code == Code.PODS_DID_NOT_START and marks.setback
        ended = ended.but(ran=marks.ran) if unstarted else ended.but(setback=None)
        handle.edit(ended, LOW, active=None if marks.turn.resumable or unstarted else False)
        self._stops[stop.code] += 1
        if not marks.stop:
            self._events.tell(case, Reason(Code(stop.code), stop.message), warning=stop.code == Code.WINDOW_BROKEN)

    def finish_eviction(self) -> None:
        """Where pods are queued themselves, Kueue does this for a pod of the job, so never for a job that has none."""
        self._handle.release_quota()

    def stand_aside(self, reason: Reason | None) -> None:
        """For a job that its owner has deactivated, or that is now in someone else's queue."""
        handle = self._handle
        workload = handle.workload
        if workload.marks.turn or workload.marks.held or workload.marks.reservation:
            marks = workload.marks.but(turn=None, stop=None, stop_at=None, reservation=None, held=False)
            handle.edit(marks, min(workload.priority, LOW), active=workload.marks.held or None)
        if reason and workload.verdict and not handle.says(reason):
            self._answer("Retry", reason)

    def _answer(self, state: str, reason: Reason) -> None:
        handle = self._handle
        news = not handle.says(reason)
        if news or not handle.at_gate(state) or handle.workload.needs_requeue:
            handle.answer(state, reason)
        if news and reason.code not in _FLEETING:
            self._events.tell(self._case, reason, warning=reason.code in _WARNINGS)

    def _pin(self, turn: TurnMark, nudges: int) -> Pin:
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
