"""What the engine asks of a way to run a pool."""

from typing import Protocol

from fairtime.simulator.scenario import Submission


class Driver(Protocol):
    def submit(self, submission: Submission) -> None: ...

    def host_changed(self, host: str) -> None:
        """It has fallen sick, or is back."""

    def react(self) -> None:
        """Acts once on all that happened in this instant."""
