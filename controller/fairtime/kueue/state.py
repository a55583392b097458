"""A job's state: what fairtime remembers about it, and what Kueue shows of it.

The memory is one annotation on the Workload, so any replica can carry on from any write. Its records are plain
dataclasses, since the simulator makes millions of them; pydantic is used only where they become text and back.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from pydantic.alias_generators import to_camel

from fairtime.kueue.names import PREFIX
from fairtime.model.jobs import Placement, Reservation
from fairtime.model.reasons import Reason

ANNOTATION = f"{PREFIX}state"

_LATEST = 1e10
"""Keeps any sum of a few times and durations a date that can be written."""
_RELEASED_KEYS = {"placements": "spots", "reservation": "booking", "deactivated": "held"}

Seconds = Annotated[float, Field(ge=0, le=_LATEST)]
Count = Annotated[int, Field(ge=1)]


@dataclass(frozen=True)
class TurnRecord:
    """From being chosen to being stopped. The terms are fixed here, so later edits to the job change nothing."""

    at: Seconds
    window: Seconds
    resumable: bool = True
    notice: Seconds = 0.0
    placements: tuple[Placement, ...] = ()
    generation: int = 0
    """The Workload's generation once it had the top priority."""
    delayed: bool = False
    """It waits for a stopped job to exit, and its timeout starts only after that."""
    guaranteed: bool = False
    """It was given under the team's guarantee."""
    extended: bool = False
    """Its window is longer than it began with."""


@dataclass(frozen=True)
class StopRecord:
    at: Seconds
    code: str
    message: str
    successor: str = ""
    """The uid of the Workload that it makes way for."""
    rule: str = ""
    """The `Rule` that allowed that."""

    @staticmethod
    def of(reason: Reason, at: float, successor: str = "", rule: str = "") -> "StopRecord":
        return StopRecord(at, reason.code, str(reason), successor, rule)


@dataclass(frozen=True)
class MissRecord:
    """Kueue did not place it when it had its turn."""

    at: Seconds
    count: Count
    hosts: tuple[str, ...]
    refusal: str


@dataclass(frozen=True)
class SetbackRecord:
    """Its pods were not made or not scheduled when it started."""

    at: Seconds
    count: Count
    hosts: tuple[str, ...]
    cause: str
    circumstances: str
    """A digest of what may have been the cause. The setback is over once that differs."""


@dataclass(frozen=True)
class PlaceRecord:
    """It was stopped because a host failed, and keeps the place in line from which it started."""

    hosts: tuple[str, ...]
    """Where it ran."""
    queued_at: Seconds | None = None
    """None is when it was submitted."""


@dataclass(frozen=True)
class ExtensionRecord:
    """The answer to its latest request for a longer window."""

    asked: float
    """The end that it asked for. Each is answered once."""
    granted: bool
    message: str


def _in_range(reservation: Reservation) -> Reservation:
    if not all(0 <= time <= _LATEST for time in (reservation.made_at, reservation.at)):
        raise ValueError("a time is out of range")
    return reservation


def _key(field: str) -> str:
    return _RELEASED_KEYS.get(field) or to_camel(field)


@with_config(ConfigDict(alias_generator=_key, allow_inf_nan=False))
@dataclass(frozen=True)
class State:
    """The annotation. Fields at their defaults are left out of it, and unknown ones are ignored."""

    turn: TurnRecord | None = None
    stop: StopRecord | None = None
    """It has been named as a victim, and Kueue has yet to stop it. The shield looks for this key, and for `turn`."""
    stop_at: Seconds | None = None
    """When it has been told that it will stop."""
    last_stop: StopRecord | None = None
    miss: MissRecord | None = None
    setback: SetbackRecord | None = None
    place: PlaceRecord | None = None
    extension: ExtensionRecord | None = None
    covered: bool = False
    """It runs within its team's guarantee, and no job that is marked later takes that from it."""
    reservation: Annotated[Reservation, AfterValidator(_in_range)] | None = None
    ran: Seconds = 0.0
    """The seconds of its earlier runs, which count against its expected runtime."""
    stops: int = 0
    deactivated: bool = False
    """It is fairtime that set `spec.active` to false. No other deactivation is ever undone."""

    @staticmethod
    def read(text: str | None) -> "State":
        try:
            return _JSON.validate_json(text) if text else BLANK
        except ValidationError:
            return BLANK

    def write(self) -> str:
        return _JSON.dump_json(self, by_alias=True, exclude_defaults=True).decode()

    def fitting(self, pod_sets: int) -> "State":
        """A turn for pod sets that the Workload does not have makes the state unreadable."""
        placements = self.turn.placements if self.turn else ()
        return self if all(0 <= each.pod_set < pod_sets and each.pods > 0 for each in placements) else BLANK

    def but(self, **changes: object) -> "State":
        """Like `dataclasses.replace`, in a fifth of its time. If nothing changes, it is the very same object."""
        fields = self.__dict__ | changes
        if fields == self.__dict__:
            return self
        changed = object.__new__(State)
        object.__setattr__(changed, "__dict__", fields)
        return changed


BLANK = State()
_JSON = TypeAdapter(State)


class Condition(NamedTuple):
    true: bool
    reason: str
    message: str
    since: float
    generation: int


class Check(NamedTuple):
    """fairtime's admission check, the gate."""

    state: str
    since: str = ""
    updates: list[dict[str, object]] | None = None


@dataclass(slots=True, kw_only=True)
class Observed:
    """All of a Workload that its next step depends on. The defaults are those of one that has just been made."""

    TIME_STEP: ClassVar[float] = 1.0
    """Conditions carry whole seconds."""

    state: State = BLANK
    generation: int = 1
    active: bool = True
    priority: int = 0
    pin: str | None = None
    """The nonce of the pin on its pod sets."""
    cluster_queue: str | None = None
    """Set while it holds quota."""
    placements: tuple[Placement, ...] = ()
    """Kueue keeps these until the whole job ends."""
    reassigned: bool = False
    """fairtime has written its hosts, and Kueue cannot clear its admission until fairtime lets go of that field."""
    answer: Condition | None = None
    """What Kueue last said when it tried to place it."""
    admitted_at: float | None = None
    eviction: Condition | None = None
    """Lasts until it holds quota again."""
    check: Check | None = None
    verdict: Condition | None = None
    """fairtime's own condition: the last reason given, and true from the opening of the gate."""
    on_hold: bool = False
    """Kueue's word for a StatefulSet that is scaled to 0."""
    needs_requeue: bool = False
    """It lost its quota before it had started, and Kueue will not queue it again by itself."""

    @property
    def reserved(self) -> bool:
        """Kueue has set quota and hosts aside for it."""
        return self.cluster_queue is not None

    @property
    def leaving(self) -> bool:
        """It has been stopped or deactivated, and still holds its quota."""
        return self.cluster_queue is not None and (self.eviction is not None or not self.active)

    @property
    def running(self) -> bool:
        """From the opening of the gate, since Kueue then starts it without asking again."""
        if self.cluster_queue is None or self.eviction is not None or not self.active:
            return False
        return self.admitted_at is not None or self.gate == "Ready"

    @property
    def interrupted(self) -> bool:
        """It ran and has been stopped, and its state does not say so yet."""
        return bool(self.state.turn and self.verdict and self.verdict.true and not self.running)

    @property
    def gate(self) -> str | None:
        return self.check.state if self.check else None

    @property
    def parked(self) -> bool:
        """Kueue neither places it nor preempts for it."""
        return self.gate not in (None, "Pending", "Ready") and not self.needs_requeue

    def started_by(self, now: float) -> float:
        """For one that is running: the latest time at which it can have started."""
        return now if self.admitted_at is None else self.admitted_at + self.TIME_STEP

    def says(self, reason: Reason) -> bool:
        verdict = self.verdict
        return bool(verdict and verdict.reason == reason.code and verdict.message.startswith(reason.summary))

    def verdict_after(self, gate: str, reason: Reason, now: float) -> Condition:
        """Its time is that of the gate's opening for as long as the job runs, even once it is asked to stop."""
        through, old = gate == "Ready" or self.running, self.verdict
        return Condition(through, reason.code, str(reason), old.since if old and old.true == through else now, 0)
