"""Who held each pool's GPUs over a stretch of time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass
class Step:
    """Mean GPUs in one pool over one step. All are zero where nothing was measured."""

    held: dict[str, float] = field(default_factory=dict)
    """By team, under the name that it had then."""
    spare: float = 0.0
    gpus: float = 0.0


@dataclass(frozen=True)
class Timeline:
    start: float = 0.0
    step: float = 0.0
    steps: Sequence[Mapping[str, Step]] = ()
    """Each by pool."""
    problem: str | None = None
