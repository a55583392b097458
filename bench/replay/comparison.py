"""The figures on which a live schedule and a simulated one are compared."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from fairtime.simulator.figures import assess
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Schedule

TOLERANCE = 5.0
"""In percentage points."""


@dataclass(frozen=True)
class Figures:
    gpu_time_pct: Mapping[str, float]
    """Each team's part of the GPU time that budgeted jobs held."""
    occupancy_pct: float
    spare_pct: float
    demand_over_capacity: float
    runs: int
    preemptions: int
    broken_windows: int
    large_wait_s: Mapping[str, float | None]
    """Submission to first start, in the scenario's time. A job that never starts waits until the end."""

    @classmethod
    def of(cls, scenario: Scenario, schedule: Schedule) -> Self:
        assessment = assess(scenario, schedule)
        figures, held = assessment.figures, {team: each.held for team, each in assessment.tally.accounts.items()}
        return cls(
            gpu_time_pct={team: round(100 * seconds / (sum(held.values()) or 1), 2) for team, seconds in held.items()},
            occupancy_pct=figures["occupancy_pct"] or 0.0,
            spare_pct=figures["spare_pct"] or 0.0,
            demand_over_capacity=figures["demand_over_capacity"],
            runs=len(schedule.runs),
            preemptions=figures["preemptions"],
            broken_windows=figures["violations"].get("broken window", {}).get("count", 0),
            large_wait_s=figures["wait_s"]["large"],
        )


@dataclass(frozen=True)
class Comparison:
    live: Figures
    simulated: Figures
    handover_wall_s: float
    load_average: float

    @property
    def largest_gap(self) -> float:
        """Over the teams' percentages and occupancy."""
        gaps = [percent - self.simulated.gpu_time_pct[team] for team, percent in self.live.gpu_time_pct.items()]
        return round(max(map(abs, [*gaps, self.live.occupancy_pct - self.simulated.occupancy_pct])), 2)

    @property
    def agrees(self) -> bool:
        return self.largest_gap <= TOLERANCE
