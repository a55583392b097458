"""The steps of a job's life under fairtime: each pulls its levers, and shows the policy the result."""

from collections.abc import Callable

from fairtime.model.jobs import Miss, Phase, Placement, Reservation, Turn
from fairtime.model.snapshot import PoolState
from fairtime.simulator.cluster import Cluster, Meter
from fairtime.simulator.drivers.cases import Case
from fairtime.simulator.drivers.levers import Levers
from fairtime.simulator.kueue import Placement as Assignment
from fairtime.simulator.scenario import Submission
from fairtime.simulator.schedule import Outcome
from fairtime.simulator.schedule import Reservation as Promise

_REFUSAL = "couldn't assign flavors to pod set main"


class Moves:
    def __init__(self, cluster: Cluster, state: PoolState, levers: Levers, meter: Meter) -> None:
        self._cluster, self._clock, self._state = cluster, cluster.clock, state
        self._levers, self._meter = levers, meter
        self.cases: dict[str, Case] = {}
        self.chosen: dict[str, Case] = {}
        """Jobs whose turn it is, and that Kueue has not placed."""
        self.named: dict[str, Case] = {}
        """Victims that are still running."""
        self.booked: dict[str, Case] = {}
        self.running = 0

    def arrive(self, job: Submission) -> None:
        case = self.cases[job.job] = Case(job, self._levers.submit_parked(job), self._clock.now)
        case.show(self._state)

    def book(self, case: Case, reservation: Reservation | None) -> None:
        job = case.submission.job
        if reservation:
            self.booked[job] = case
            if not case.reservation or case.reservation.at != reservation.at:
                self._cluster.schedule.reservations.append(Promise(job, self._clock.now, reservation.at))
        else:
            del self.booked[job]
        case.reservation = reservation
        case.show(self._state)

    def choose(self, case: Case, placements: tuple[Placement, ...]) -> None:
        """Kueue's answer follows in the same instant, as `reserve` or `refuse`."""
        self._levers.choose(case.workload, placements)
        case.phase, case.placements, case.turn = Phase.CHOSEN, placements, Turn(self._clock.now)
        self.chosen[case.submission.job] = case

    def reserve(self, case: Case, assignment: Assignment, settled_at: float) -> None:
        assert case.turn
        del self.chosen[case.submission.job]
        case.phase, case.turn = Phase.AT_GATE, Turn(case.turn.chosen_at, settled_at)
        case.placements = tuple([Placement(host, 0, pods) for host, pods in assignment])
        case.show(self._state)

    def refuse(self, case: Case) -> None:
        assert case.turn
        case.turn = Turn(case.turn.chosen_at, refusal=_REFUSAL)
        case.show(self._state)

    def withdraw(self, case: Case, miss: Miss | None) -> None:
        self.chosen.pop(case.submission.job, None)
        case.miss = miss or case.miss
        self._wait(case)

    def start(self, case: Case, finished: Callable[[str], None]) -> None:
        self._levers.open_gate(case.workload)
        self._cluster.start(case.submission, case.workload.placement, finished)
        self.booked.pop(case.submission.job, None)
        case.phase, case.turn, case.reservation, case.started_at = Phase.RUNNING, None, None, self._clock.now
        case.show(self._state)
        self._count(case, +1)

    def name_as_victim(self, case: Case, successor: str) -> None:
        self._levers.expose(case.workload)
        self.named[case.submission.job] = case
        case.yields_to = successor
        case.show(self._state)

    def protect(self, case: Case) -> None:
        self._levers.protect(case.workload)
        del self.named[case.submission.job]
        case.yields_to = None
        case.show(self._state)

    def end_turn(self, case: Case, outcome: Outcome) -> None:
        """Kueue has evicted it."""
        self._cluster.stop(case.submission.job, outcome)
        if not case.submission.resumable:
            self.leave(case)
            return
        self._count(case, -1)
        self.named.pop(case.submission.job, None)
        case.held_for += self._clock.now - case.started_at
        case.queued_at, case.has_run = self._clock.now, True
        case.started_at, case.miss, case.yields_to = 0.0, None, None
        self._wait(case)

    def leave(self, case: Case) -> None:
        """It has run for the last time."""
        self._count(case, -1)
        self._levers.kueue.delete(case.workload)
        self.named.pop(case.submission.job, None)
        del self.cases[case.submission.job]
        case.hide(self._state)

    def _wait(self, case: Case) -> None:
        self._levers.park(case.workload)
        case.phase, case.placements, case.turn = Phase.WAITING, (), None
        case.show(self._state)

    def _count(self, case: Case, sign: int) -> None:
        self.running += sign
        if case.submission.window:
            self._meter.hold(case.submission.team, sign * case.workload.gpus, self._clock.now)
