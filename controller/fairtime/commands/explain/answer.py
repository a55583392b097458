"""The answer to "why is my job waiting, and until when?". Its JSON is an interface."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import PlainSerializer

from fairtime.model.summary import Record
from fairtime.model.wording import format_time

Time = Annotated[float, PlainSerializer(format_time, when_used="json")]


class Outlook(StrEnum):
    NEVER = "never"
    NOT_YET = "notYet"
    STUCK = "stuck"
    STOPPED = "stopped"
    UNKNOWN = "unknown"
    RUNNING = "running"
    NOT_QUEUED = "notQueued"
    FINISHED = "finished"


class Layer(StrEnum):
    """Where the job is held up."""

    JOB = "job"
    QUEUE = "queue"
    BUDGET = "budget"
    POOL = "pool"
    HOSTS = "hosts"
    CONTROLLER = "controller"
    KUEUE = "kueue"
    SCHEDULER = "scheduler"
    CLOUD = "cloud"
    PODS = "pods"


class Finding(Record):
    code: str
    message: str
    source: str
    """Who says so. `explain` stands for what this command found by itself."""


class Start(Record):
    at: Time
    basis: Literal["reserved", "estimated", "actual"]


class PastStop(Record):
    at: Time
    code: str
    message: str


class Answer(Record):
    workload: str | None = None
    owner: str | None = None
    queue: str | None = None
    outlook: Outlook
    layer: Layer | None = None
    reason: Finding
    also: tuple[Finding, ...] = ()
    start: Start | None = None
    ends_by: Time | None = None
    """It would start on reserved hosts if its window ended by then."""
    protected_until: Time | None = None
    stop_at: Time | None = None
    last_stop: PastStop | None = None
    help: tuple[str, ...] = ()

    def but(self, **changes: object) -> "Answer":
        return self.model_copy(update=changes)

    def overruled_by(self, cause: "Answer") -> "Answer":
        """Puts another cause first, and keeps this one on show."""
        return cause.but(also=(*cause.also, self.reason, *self.also))


class Unread(Record):
    what: str
    why: str


class Explanation(Record):
    kind: str
    namespace: str
    name: str
    at: Time
    answers: tuple[Answer, ...]
    """One for each of its Workloads, the worst first, or one for the job if it has none."""
    not_checked: tuple[Unread, ...] = ()


def found(outlook: Outlook, layer: Layer | None, code: str, message: str, *helps: str) -> Answer:
    """A cause that nobody has recorded."""
    return Answer(
        outlook=outlook, layer=layer, reason=Finding(code=code, message=message, source="explain"), help=helps
    )
