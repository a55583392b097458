"""What a trial leaves for the judge. Times are Unix seconds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from e2e.lab.history import Run
from e2e.stack.access import Object

BYPASS = "bypass"
"""The Lease's holder while one is on."""


@dataclass
class Write:
    """A replica's request to change something other than the Lease."""

    replica: str
    at: float
    path: str
    refused: bool = False


class Claim(NamedTuple):
    """A replica took or renewed the Lease."""

    replica: str
    at: float


@dataclass
class Blackout:
    """From the proxy's first interference with a watch until the replica has listed that resource again."""

    replica: str
    resource: str
    silent: bool
    """Otherwise the replica was given an error."""
    since: float
    until: float = float("inf")


class Kill(NamedTuple):
    replica: str
    at: float
    moment: str
    """`mid-stop`, `mid-hold` or `random`."""
    lease: float


class Recovery(NamedTuple):
    fault: str
    seconds: float | None
    """Until a job started. None if none did, or if the controller did not react as it should."""
    problem: str = ""


class Charge(NamedTuple):
    """One team's GPU-seconds."""

    charged: float
    true: float

    @property
    def error(self) -> float:
        return abs(self.charged - self.true) / max(self.true, 1.0)


class Outage(NamedTuple):
    """Of all replicas, with a bypass."""

    silent: Sequence[str]
    """The commands that did not say when the controller was last seen."""
    charges: Mapping[str, Charge]
    """What the daily totals gained over it."""


class Refill(NamedTuple):
    """One team's GPU-seconds, once nothing is left of its usage but the daily totals."""

    stored: float
    charged: float
    held: float


@dataclass(frozen=True)
class Evidence:
    windows: Mapping[str, float]
    """Of every job that the load submitted."""
    runs: Sequence[Run]
    jobs: Sequence[Object]
    workloads: Sequence[Object]
    """Like `jobs`, as they stood once there had been room for all."""
    writes: Sequence[Write]
    claims: Sequence[Claim]
    blackouts: Sequence[Blackout]
    kills: Sequence[Kill]
    recoveries: Sequence[Recovery]
    charges: Mapping[str, Charge]
    outages: Sequence[Outage]
    refills: Mapping[str, Refill]
    tracebacks: Sequence[str]
    """The last line of each, from the replicas' logs."""
    stall_noticed: float | None
    """Seconds from hanging a replica's loop until its liveness probe failed."""
