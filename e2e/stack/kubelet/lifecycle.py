"""What happens to a pod next, and when. No I/O and no clock."""

import math
import re
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from e2e.stack.access import Object

START = "stack.test/start"
EXIT_AFTER = "stack.test/exit-after"

_SLEEP = re.compile(r"(?:\S*/)?sleep (\d+(?:\.\d+)?)")


class Step(Enum):
    STALL = auto()
    START = auto()
    SUCCEED = auto()
    TERMINATE = auto()
    REMOVE = auto()


@dataclass
class Life:
    """A pod as last seen, with two times that the API server keeps only to the second."""

    pod: Object
    started: float | None = None
    deleted: float | None = None

    def observe(self, pod: Object, now: float) -> None:
        self.pod = pod
        if self.deleted is None and "deletionTimestamp" in pod["metadata"]:
            self.deleted = now
        if self.started is None and pod["status"]["phase"] == "Running":
            self.started = datetime.fromisoformat(pod["status"]["startTime"]).timestamp()

    def next_step(self) -> tuple[float, Step] | None:
        """The step and when it is due. A time of 0 means at once, and None that nothing is to come."""
        metadata, status = self.pod["metadata"], self.pod["status"]
        annotations = metadata.get("annotations", {})
        if status["phase"] in ("Succeeded", "Failed"):
            # With no grace left, only finalizers hold it, and deleting it again would loop.
            return (0, Step.REMOVE) if metadata.get("deletionGracePeriodSeconds") else None
        if self.started is None:
            if self.deleted is not None:
                return 0, Step.TERMINATE
            if annotations.get(START) == "never":
                return None if "containerStatuses" in status else (0, Step.STALL)
            return 0, Step.START
        ends = [(self.started + _runtime(self.pod), Step.SUCCEED)]
        if deadline := self.pod["spec"].get("activeDeadlineSeconds"):
            ends.append((self.started + deadline, Step.TERMINATE))
        if self.deleted is not None:
            delay = _exit_delay(annotations.get(EXIT_AFTER, "0"))
            ends = [*ends, (self.deleted + delay, Step.TERMINATE)] if math.isfinite(delay) else []
        return min((end for end in ends if math.isfinite(end[0])), key=lambda end: end[0], default=None)


def _runtime(pod: Object) -> float:
    container = pod["spec"]["containers"][0]
    found = _SLEEP.fullmatch(" ".join(container.get("command", []) + container.get("args", [])))
    return float(found[1]) if found else math.inf


def _exit_delay(text: str) -> float:
    try:
        return math.inf if text == "never" else float(text)
    except ValueError:
        raise ValueError(f"{EXIT_AFTER} is {text!r}: write a number of seconds, or never") from None
