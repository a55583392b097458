"""A job as the cluster still remembers it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PastJob:
    name: str
    team: str
    pool: str
    submitted_at: float
    pod_gpus: tuple[tuple[int, int], ...]
    """For each kind of pod, how many there are and the devices of each."""
    window: float
    resumable: bool
    ran: float
    """The seconds of all its runs so far."""
    finished: bool
    deadline: float | None = None
    expected: float | None = None
