"""What fairtime must remember about a job. It is kept on the Workload, so any replica can carry on from it."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from fairtime.kueue.names import PREFIX
from fairtime.model.jobs import Placement

ANNOTATION = f"{PREFIX}state"

Seconds = Annotated[float, Field(ge=0, le=1e10)]
"""A time or a duration. The bound keeps any sum of a few of them a date that can be written."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True, allow_inf_nan=False)


class TurnRecord(_Record):
    """From being chosen to being stopped. The terms are fixed here, so later edits to the job change nothing."""

    at: Seconds
    window: Seconds
    resumable: bool = True
    notice: Seconds = 0.0
    placements: tuple[Placement, ...] = Field(default=(), alias="spots")
    generation: int = 0
    """The Workload's generation once it had the top priority."""
    delayed: bool = False
    """It waits for a stopped job to exit, and its timeout starts only after that."""


class StopRecord(_Record):
    at: Seconds
    code: str
    message: str
    successor: str = ""
    """The uid of the Workload that it makes way for."""


class MissRecord(_Record):
    at: Seconds
    count: Annotated[int, Field(ge=1)]
    hosts: tuple[str, ...]
    refusal: str


class SetbackRecord(_Record):
    """Its pods were not made or not scheduled when it started."""

    at: Seconds
    count: Annotated[int, Field(ge=1)]
    hosts: tuple[str, ...]
    cause: str
    circumstances: str
    """A digest of what may have been the cause. The setback is over once that differs."""


class ReservationRecord(_Record):
    made_at: Seconds
    at: Seconds
    placements: tuple[Placement, ...] = Field(alias="spots")


class State(_Record):
    turn: TurnRecord | None = None
    stop: StopRecord | None = None
    """It has been named as a victim, and Kueue has yet to stop it. The shield looks for this key, and for `turn`."""
    stop_at: Seconds | None = None
    """When it has been told that it will stop."""
    last_stop: StopRecord | None = None
    miss: MissRecord | None = None
    setback: SetbackRecord | None = None
    reservation: ReservationRecord | None = Field(default=None, alias="booking")
    ran: Seconds = 0.0
    """The seconds of its earlier runs, which count against its expected runtime."""
    stops: int = 0
    deactivated: bool = Field(default=False, alias="held")
    """It is fairtime that set `spec.active` to false. No other deactivation is ever undone."""

    @staticmethod
    def read(text: str | None) -> "State":
        try:
            return State.model_validate_json(text) if text else BLANK
        except ValidationError:
            return BLANK

    def fitting(self, pod_sets: int) -> "State":
        """A turn for pod sets that the Workload does not have makes the state unreadable."""
        placements = self.turn.placements if self.turn else ()
        return (
            self if all(0 <= placement.pod_set < pod_sets and placement.pods > 0 for placement in placements) else BLANK
        )

    def write(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)

    def but(self, **changes: object) -> "State":
        return self.model_copy(update=changes)


BLANK = State()
