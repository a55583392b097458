"""Why a job waits, starts or stops.

A reason is a sentence for people and a code for programs. Whatever a program needs from the sentence, such as a time,
is also a field, so that rewording a message breaks nothing. A reason is written once and read much later, so its
times are absolute: "must end by 14:00" stays true, and "3 hours would do" does not.
"""

import sys
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import cached_property
from operator import attrgetter

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from pydantic.alias_generators import to_camel


class Code(StrEnum):
    """These names appear in conditions and Events, and programs may rely on them."""

    # It will not start as it is.
    BAD_REQUEST = "BadRequest"
    NO_SUCH_QUEUE = "NoSuchQueue"
    NEVER_FITS = "NeverFits"
    NOT_OFFERED = "NotOffered"
    NOT_REQUEUED = "NotRequeued"
    # It is not in line until something else has happened.
    NOT_ADMISSIBLE = "NotAdmissible"
    VOLUME_NOT_READY = "VolumeNotReady"
    NO_SUITABLE_HOST = "NoSuitableHost"
    # It waits.
    BEHIND_TEAMMATES = "BehindTeammates"
    OTHERS_GO_FIRST = "OthersGoFirst"
    START_RESERVED = "StartReserved"
    HOSTS_RESERVED = "HostsReserved"
    DEADLINE_OUT_OF_REACH = "DeadlineOutOfReach"
    PROTECTED_JOBS = "ProtectedJobsInTheWay"
    GUARANTEED_JOBS = "GuaranteedJobsInTheWay"
    DATED_RESERVATION = "DatedReservationInTheWay"
    DISRUPTION_BUDGET = "DisruptionBudgetInTheWay"
    NO_WHOLE_DOMAIN = "NoWholeDomain"
    PREFERS_DOMAIN = "PrefersOneDomain"
    HOSTS_OUT_OF_SERVICE = "HostsOutOfService"
    OUTSIDE_JOBS = "OutsideJobsInTheWay"
    AT_MAX_GPUS = "AtMaxGpus"
    AT_MONTHLY_LIMIT = "AtMonthlyLimit"
    AWAITING_HOSTS = "AwaitingHosts"
    CLOUD_QUOTA = "CloudQuota"
    CLOUD_CAPACITY = "CloudCapacity"
    AUTOSCALER_LIMIT = "AutoscalerLimit"
    NO_NEW_HOSTS = "NoNewHosts"
    PAUSED = "Paused"
    NO_IDLE_GPUS = "NoIdleGPUs"
    KUEUE_REFUSED = "KueueRefused"
    NEXT = "NextInLine"
    # It is on its way, or there.
    STARTING = "Starting"
    AWAITING_EXIT = "AwaitingExit"
    PROTECTED = "Protected"
    GUARANTEED = "Guaranteed"
    SPARE = "Spare"
    IDLE_GPUS = "IdleGPUs"
    NOTICE_GIVEN = "NoticeGiven"
    NO_PODS = "NoPods"
    EXTENDED = "Extended"
    NOT_EXTENDED = "NotExtended"
    MOVED = "MovedToPool"
    NOT_MOVED = "NotMoved"
    # It stops.
    SPARE_NEEDED = "SpareGPUsNeeded"
    TURN_OVER = "TurnOver"
    RESERVATION_BEGINS = "ReservationBegins"
    MONTHLY_LIMIT_REACHED = "MonthlyLimitReached"
    HOST_RELEASED = "HostReleased"
    HOST_SICK = "HostSick"
    HOST_LOST = "HostLost"
    DRAINED_NOW = "DrainedNow"
    PODS_DID_NOT_START = "PodsDidNotStart"
    INTERRUPTED = "Interrupted"
    WINDOW_BROKEN = "WindowBroken"


@with_config(ConfigDict(alias_generator=to_camel, allow_inf_nan=False))
@dataclass(frozen=True, kw_only=True)
class Details:
    """A reason's fields for programs. They are stored beside its sentence as JSON, with times in Unix seconds."""

    fix: str = ""
    """What its owner can do, as a clause with no full stop. The message gives it after "Fix:"."""
    expected_at: float | None = None
    """When the jobs in its way lose their protection."""
    retry_at: float | None = None
    """It is not tried before this."""
    ends_by: float | None = None
    """It would start on the reserved hosts if its window ended by then."""
    scarce: tuple[str, ...] = ()
    """The resources other than GPUs of which other jobs leave too little."""
    over_max_gpus: bool = False
    """It alone is larger than a `maxGpus` or a `maxGpusPerUser`."""
    too_big: bool = False
    """It needs more GPUs on one host than the largest has, so more such hosts would not help."""

    @staticmethod
    def read(text: str | None) -> "Details | None":
        """None if there are none, as with a reason from fairtime 0.1. Unknown keys are ignored."""
        try:
            return _JSON.validate_json(text) if text else None
        except ValidationError:
            return None


_JSON = TypeAdapter(Details)
_values = attrgetter(*(field.name for field in fields(Details)))


@dataclass(frozen=True)
class Reason(Details):
    code: Code
    summary: str
    """Changes only when the cause does, and so do the details."""
    figures: str = ""
    """Numbers that drift. They are recorded with the summary, but are not worth a write of their own."""

    @cached_property
    def gist(self) -> str:
        """All that is worth a write. Reasons that agree in it have the very same object."""
        return sys.intern(repr((self.code.value, self.summary, _values(self))))

    def has(self, details: Details) -> bool:
        return bool(_values(self) == _values(details))

    def write_details(self) -> str:
        return _JSON.dump_json(self, by_alias=True, exclude_defaults=True).decode()

    def __str__(self) -> str:
        return " ".join(filter(None, (self.summary, self.fix and f"Fix: {self.fix}.", self.figures)))


NEXT = Reason(Code.NEXT, "It is next in line, and gets its turn when a handover under way is done.")
