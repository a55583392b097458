"""The controller's loop on virtual time: it passes only when the policy could decide something new."""

import logging
from collections.abc import Iterable

from fairtime import policy
from fairtime.model.jobs import Job, Phase
from fairtime.model.plan import PoolPlan, Stop, Withdrawal
from fairtime.model.snapshot import Host, PoolState, Snapshot
from fairtime.policy.picking import LONGEST_PAUSE
from fairtime.simulator.cluster import Cluster, Meter
from fairtime.simulator.drivers.cases import Case
from fairtime.simulator.drivers.levers import Levers
from fairtime.simulator.drivers.moves import Moves
from fairtime.simulator.scenario import Submission
from fairtime.simulator.schedule import Outcome

log = logging.getLogger(__name__)

_TIMEOUT = Snapshot.handover_timeout
_SHORTEST_GAP = 0.01
"""Between a pass and one that it asks for, so that time moves on even when handovers take none."""


class Steered:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._clock, self._pool = cluster, cluster.clock, cluster.pool.name
        self._state = PoolState(cluster.pool, [Host(name, gpus) for name, gpus in cluster.gpus.items()])
        self._pools = {self._pool: self._state}
        self._levers, self._meter = Levers(cluster), Meter(cluster.tree, cluster.pool)
        self._moves = Moves(cluster, self._state, self._levers, self._meter)
        self._pass_due = False
        self._at_gate: list[Case] = []
        """Jobs whose handovers end in this instant."""
        self._handover_end: float | None = None
        self._clock.at(self._meter.step, self._read_meter, 1)

    def submit(self, submission: Submission) -> None:
        self._moves.arrive(submission)
        self._pass_due = True

    def host_changed(self, host: str) -> None:
        sick = host in self._cluster.sick
        self._levers.kueue.taint(host, sick)
        self._state.put_host(Host(host, self._cluster.gpus[host], usable=not sick, draining=sick))
        self._pass_due = True

    def react(self) -> None:
        moves = self._moves
        if self._at_gate and not self._pass_due:
            self._open_gates(policy.ready(self._snapshot(), self._pool))
            self._pass_due = any(case.phase is Phase.AT_GATE for case in self._at_gate)
        if self._pass_due and (moves.running < len(moves.cases) or moves.named or self._cluster.sick):
            self._carry_out(policy.plan(self._snapshot(), explain=False)[self._pool])
        self._pass_due = False
        self._at_gate.clear()

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._clock.now, self._cluster.tree, self._pools, self._meter.usage)

    def _carry_out(self, plan: PoolPlan) -> None:
        moves = self._moves
        self._handover_end = None
        if plan.reservations or moves.booked:
            self._book(plan)
        for withdrawal in plan.withdrawals:
            self._withdraw(withdrawal)
        if plan.stops or moves.named:
            self._name_victims(plan.stops)
        self._open_gates(plan.ready)
        for start in plan.starts:
            moves.choose(moves.cases[start.job.id], start.placements)
        if moves.chosen:
            self._levers.write_quotas(plan)
            self._let_kueue_place()
        if plan.stops or plan.withdrawals or plan.unfinished:
            self._clock.at(max(self._end_of_handover(), self._clock.now + _SHORTEST_GAP), self._wake)

    def _book(self, plan: PoolPlan) -> None:
        moves, starting = self._moves, {start.job.id for start in plan.starts}
        for job, case in list(moves.booked.items()):
            if job not in plan.reservations and job not in starting and case.phase is Phase.WAITING:
                moves.book(case, None)
        for job, reservation in plan.reservations.items():
            case = moves.cases[job]
            if reservation != case.reservation:
                if reservation.at > self._clock.now and not (
                    case.reservation and case.reservation.at == reservation.at
                ):
                    self._clock.at(reservation.at, self._reservation_due, case)
                moves.book(case, reservation)

    def _withdraw(self, withdrawal: Withdrawal) -> None:
        self._moves.withdraw(self._moves.cases[withdrawal.job.id], withdrawal.miss)
        for timeouts in range(1, int(LONGEST_PAUSE / _TIMEOUT) + 1) if withdrawal.miss else ():
            self._clock.at(self._clock.now + timeouts * _TIMEOUT, self._wake)

    def _name_victims(self, stops: list[Stop]) -> None:
        moves, standing = self._moves, {stop.job.id for stop in stops}
        for case in [case for job, case in moves.named.items() if job not in standing]:
            moves.protect(case)
        for stop in stops:
            case, successor = moves.cases[stop.job.id], stop.successor
            if successor and case.yields_to != successor.id:
                moves.name_as_victim(case, successor.id)
            elif stop.outright:
                self._levers.evict(case.workload)
                moves.end_turn(case, Outcome.PREEMPTED if successor else Outcome.DRAINED)

    def _let_kueue_place(self) -> None:
        moves, reserved = self._moves, []
        for workload, placement, victims in self._levers.kueue.schedule():
            for victim in victims:
                moves.end_turn(moves.cases[victim.name], Outcome.PREEMPTED)
            reserved.append(moves.cases[workload.name])
            moves.reserve(reserved[-1], placement, self._end_of_handover())
        if reserved:
            self._clock.at(self._end_of_handover(), self._at_gate.extend, reserved)
        for job, case in moves.chosen.items():
            if case.turn and not case.turn.refusal:
                log.debug("Kueue refuses %s at %.0f s", job, self._clock.now)
                moves.refuse(case)
                self._clock.at(self._clock.now + _TIMEOUT, self._wake)

    def _open_gates(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            case = self._moves.cases[job.id]
            if self._cluster.healthy(case.workload.placement):
                self._moves.start(case, self._finished)
                if job.window:
                    self._clock.at(case.started_at + job.window, self._window_over, case, case.started_at)

    def _end_of_handover(self) -> float:
        """The handovers of one pass end together."""
        if self._handover_end is None:
            self._handover_end = self._clock.now + self._cluster.handover()
        return self._handover_end

    def _wake(self) -> None:
        self._pass_due = True

    def _finished(self, job: str) -> None:
        self._moves.leave(self._moves.cases[job])
        self._pass_due = True

    def _window_over(self, case: Case, started_at: float) -> None:
        self._pass_due |= case.started_at == started_at and self._cluster.is_running(case.submission.job)

    def _reservation_due(self, case: Case) -> None:
        self._pass_due |= case.reservation is not None and case.reservation.at == self._clock.now

    def _read_meter(self, step: int) -> None:
        self._meter.read(self._clock.now)
        self._clock.at((step + 1) * self._meter.step, self._read_meter, step + 1)
        self._pass_due = True
