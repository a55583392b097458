"""GPU time as Prometheus measured it: the totals that the policy weighs, and the timeline that the web page draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fairtime.model.tree import ROOT, Tree

READINGS_PER_WINDOW = 2016
"""One every 5 minutes for 7 days."""

ByTeam = Mapping[str, Mapping[str, float]]
"""By pool, then by team."""
ByUser = Mapping[str, Mapping[str, Mapping[str, float]]]


@dataclass(frozen=True)
class Fleet:
    """The usage of shared pools, in every cluster."""

    name: str = ""
    """This cluster's. It has none unless it reads the others."""
    clusters: Mapping[str, "Usage"] = field(default_factory=dict)
    """Less refunds, and before credits, which count once for the whole fleet. A reading has only the other clusters."""
    problem: str | None = None
    """Why some may be missing."""
    gpu_seconds: ByTeam = field(default_factory=dict)
    """All of them together, less credits."""
    selector: str = ""
    """The one with which the others were found. Another may leave some out."""


@dataclass(frozen=True)
class Elsewhere:
    """What counts in a shared pool beside its own usage, in GPU-seconds at its own price."""

    gpu_seconds: Mapping[str, float] = field(default_factory=dict)
    """By team, divided by the team's share of the pool where it was used."""
    offered: float = 0.0
    coverage: float = 0.0


@dataclass(frozen=True)
class Usage:
    """What each team has used over the usage window."""

    gpu_seconds: ByTeam = field(default_factory=dict)
    """Under the name that the team had when it was measured."""

    coverage: float = 0.0
    """The fraction of the window that these figures account for. The rest is unknown, not zero."""

    measured_at: float | None = None
    """When the figures were read, as Unix time. None before the first good reading."""

    problem: str | None = None
    """Why the figures are old or partly remembered, in words for an operator. None when all is well."""

    by_user: ByUser = field(default_factory=dict)
    """GPU-seconds by pool, then by team as above, then by user."""

    users_problem: str | None = None
    """Why those are old or partly remembered, if the teams' figures are not."""

    offered: Mapping[str, float] = field(default_factory=dict)
    """By pool, its size at each moment, added up over the time that is covered. Empty if that is not known."""

    filled: float = 0.0
    """The part of `coverage` that comes from the daily totals. Users have no figures for it."""

    fleet: Fleet = field(default_factory=Fleet)

    elsewhere: Mapping[str, Elsewhere] = field(default_factory=dict)
    """By shared pool."""

    def __hash__(self) -> int:
        return hash((self.measured_at, self.coverage))


def used_by_budget(tree: Tree, by_team: Mapping[str, float]) -> dict[str, float]:
    """Sums up the tree, as far as `ROOT`, what was measured under any of the teams' names."""
    sums = dict.fromkeys(tree.children, 0.0)
    for name, seconds in by_team.items():
        for above in (ROOT, *tree.team_paths[name]) if name in tree.team_paths else ():
            sums[above] += seconds
    return sums


@dataclass
class Step:
    """Mean GPUs in one pool over one step. All are zero where nothing was measured."""

    held: dict[str, float] = field(default_factory=dict)
    """By team, under the name that it had then."""
    spare: float = 0.0
    gpus: float = 0.0


@dataclass(frozen=True)
class Timeline:
    """Who held each pool's GPUs over a stretch of time."""

    start: float = 0.0
    step: float = 0.0
    steps: Sequence[Mapping[str, Step]] = ()
    """Each by pool."""
    problem: str | None = None
