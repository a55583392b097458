"""A Workload in memory, for the simulator and the policy's tests.

It takes the lifecycle's writes as the API server would, and follows them as Kueue's Workload controller would: it is
admitted when its gate opens, and evicted by Retry or by deactivation. Where it is placed, and who is preempted for it,
is left to whoever stands in for Kueue's scheduler.
"""

from dataclasses import dataclass
from typing import ClassVar

from fairtime.kueue.lifecycle import Answer, Decision, Edit, Step, Write, transition
from fairtime.kueue.state import Check, Condition, Observed
from fairtime.model.jobs import Placement

_GATES = {state: Check(state) for state in ("Pending", "Ready", "Retry")}
_HALF_WAY = (Step.NAME_VICTIM, Step.EVICT, Step.END_TURN, Step.DEACTIVATE)
"""The controller sees the result of these at once, and takes the next step of the same decision."""


@dataclass(slots=True, kw_only=True)
class MemoryWorkload(Observed):
    """It begins parked."""

    TIME_STEP: ClassVar[float] = 0.0

    check: Check | None = _GATES["Retry"]

    def write(self, write: Write, now: float) -> None:
        """No quota is ever left to release."""
        if isinstance(write, Edit):
            self._edit(write, now)
        elif isinstance(write, Answer):
            self._answer(write, now)

    def step(self, decision: Decision, now: float) -> Step | None:
        """Makes the writes of its next step. None if there are none."""
        step, _, writes = transition(self, decision, now)
        for write in writes:
            self.write(write, now)
        return step if writes else None

    def follow(self, decision: Decision, now: float) -> bool:
        """Takes the steps that a decision leads to until it is Kueue's move. Returns whether there were any."""
        first = step = self.step(decision, now)
        while step in _HALF_WAY:
            step = self.step(decision, now)
        return first is not None

    def reserve(self, queue: str, placements: tuple[Placement, ...]) -> None:
        self.cluster_queue, self.placements, self.eviction, self.answer = queue, placements, None, None

    def refuse(self, message: str, now: float) -> None:
        self.answer = Condition(False, "Pending", message, now, self.generation)

    def evict(self, reason: str, now: float) -> None:
        """Its quota is free at once, as a Job's is, however long its pods take to exit."""
        self.eviction, self.check = Condition(True, reason, reason, now, self.generation), _GATES["Pending"]
        self.cluster_queue, self.placements, self.admitted_at = None, (), None

    def _edit(self, edit: Edit, now: float) -> None:
        pin = self.pin if self.reserved else edit.pin or (self.pin if edit.state.turn else None)
        if (edit.priority, edit.active, pin) != (self.priority, self.active, self.pin):
            self.generation += 1
        self.state, self.priority, self.active, self.pin = edit.state, edit.priority, edit.active, pin
        if not edit.active and self.reserved:
            self.evict("Deactivated", now)

    def _answer(self, answer: Answer, now: float) -> None:
        self.verdict, self.check = self.verdict_after(answer.gate, answer.reason, now), _GATES[answer.gate]
        if self.cluster_queue is None:
            return
        if answer.gate == "Retry":
            self.evict("AdmissionCheck", now)
        elif answer.gate == "Ready" and self.admitted_at is None:
            self.admitted_at = now
            if self.state.turn and self.state.turn.placements:  # The write that opens the gate sets the exact hosts.
                self.placements = self.state.turn.placements
