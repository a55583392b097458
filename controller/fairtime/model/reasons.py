"""Why a job waits, starts or stops."""

from dataclasses import dataclass
from enum import StrEnum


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
    HOSTS_OUT_OF_SERVICE = "HostsOutOfService"
    OUTSIDE_JOBS = "OutsideJobsInTheWay"
    AT_MAX_GPUS = "AtMaxGpus"
    PAUSED = "Paused"
    NO_IDLE_GPUS = "NoIdleGPUs"
    KUEUE_REFUSED = "KueueRefused"
    NEXT = "NextInLine"
    # It is on its way, or there.
    STARTING = "Starting"
    AWAITING_EXIT = "AwaitingExit"
    PROTECTED = "Protected"
    SPARE = "Spare"
    IDLE_GPUS = "IdleGPUs"
    NOTICE_GIVEN = "NoticeGiven"
    NO_PODS = "NoPods"
    # It stops.
    SPARE_NEEDED = "SpareGPUsNeeded"
    TURN_OVER = "TurnOver"
    HOST_SICK = "HostSick"
    HOST_LOST = "HostLost"
    DRAINED_NOW = "DrainedNow"
    PODS_DID_NOT_START = "PodsDidNotStart"
    INTERRUPTED = "Interrupted"
    WINDOW_BROKEN = "WindowBroken"


@dataclass(frozen=True)
class Reason:
    code: Code
    summary: str
    """Changes only when the cause does."""
    figures: str = ""
    """Numbers that drift. They are recorded with the summary, but are not worth a write of their own."""

    def __str__(self) -> str:
        return f"{self.summary} {self.figures}".strip()


NEXT = Reason(Code.NEXT, "It is next in line, and gets its turn when a handover under way is done.")
