"""The figures on which a live schedule and a simulated one are compared, and their table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from rich import box
from rich.console import Group
from rich.table import Table

from fairtime.model.durations import HOUR
from fairtime.simulator.figures import LARGE_GPUS, assess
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


def render(policy: str, comparison: Comparison) -> Group:
    live, simulated = comparison.live, comparison.simulated
    table = Table(policy, box=box.SIMPLE_HEAD)
    for title in ("Live", "Simulated", "Gap"):
        table.add_column(title, justify="right")

    def judged(label: str, one: float, other: float) -> None:
        style = "red" if abs(one - other) > TOLERANCE else None
        table.add_row(label, f"{one:.1f}", f"{other:.1f}", f"{one - other:+.1f}", style=style)

    for team, percent in live.gpu_time_pct.items():
        judged(f"{team}, % of GPU time", percent, simulated.gpu_time_pct[team])
    judged("Occupancy, %", live.occupancy_pct, simulated.occupancy_pct)
    table.add_section()
    both = (live, simulated)
    table.add_row("Held by spare jobs, %", *(f"{each.spare_pct:.1f}" for each in both))
    table.add_row("Demand over capacity", *(f"{each.demand_over_capacity:.2f}" for each in both))
    table.add_row("Preemptions", *(str(each.preemptions) for each in both))
    table.add_row("Broken windows", *(str(each.broken_windows) for each in both))
    for rank, label in (("p50", "Median"), ("max", "Longest")):
        table.add_row(f"{label} wait for {LARGE_GPUS}+ GPUs, h", *(_hours(each.large_wait_s[rank]) for each in both))

    return Group(
        table,
        f"A handover took {comparison.handover_wall_s:.2f}s, at a load average of {comparison.load_average:.1f}.",
        f"The largest gap is {comparison.largest_gap:.1f} points: "
        f"{'within' if comparison.agrees else 'MORE THAN'} the {TOLERANCE:g} allowed.\n",
    )


def _hours(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds / HOUR:.1f}"
