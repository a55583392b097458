"""What the page shows: the outcome of one pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fairtime.model.plan import Plan
from fairtime.model.reasons import Reason
from fairtime.model.snapshot import Snapshot
from fairtime.model.summary import Summary


class Sidelined(NamedTuple):
    """A job that is not in line, and will not be as it is."""

    name: str
    team: str
    pool: str
    since: float
    reason: Reason


@dataclass(frozen=True)
class Picture:
    snapshot: Snapshot
    plan: Plan
    summary: Summary
    sidelined: Sequence[Sidelined] = ()
    warnings: Sequence[str] = ()
