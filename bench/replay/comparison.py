"""The figures on which a live schedule and a simulated one are compared, and their table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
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
STOPS_TOLERANCE = 15.0
"""In percent of the live stops."""


@dataclass(frozen=True)
class Figures:
    gpu_time_pct: Mapping[str, float]
    """Each team's part of the GPU time that budgeted jobs held."""
    occupancy_pct: float
    spare_pct: float
    demand_over_capacity: float
    runs: int
    preemptions: int
    """Of admitted jobs, whether or not their pods had started: a live run begins with its admission."""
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
            preemptions=figures["preemptions"] + sum(at >= scenario.begin for at in schedule.false_starts),
            broken_windows=figures["violations"].get("broken window", {}).get("count", 0),
            large_wait_s=figures["wait_s"]["large"],
        )


@dataclass(frozen=True)
class Comparison:
    live: Figures
    simulated: Figures
    """Of the model's runs, the one with the median number of stops."""
    simulated_stops: Sequence[int] = ()
    """Those of each of its runs."""
    delays_wall_s: Mapping[str, float] = field(default_factory=dict)
    load_average: float = 0.0

    @property
    def largest_gap(self) -> float:
        """Over the teams' percentages and occupancy."""
        gaps = [percent - self.simulated.gpu_time_pct[team] for team, percent in self.live.gpu_time_pct.items()]
        return round(max(map(abs, [*gaps, self.live.occupancy_pct - self.simulated.occupancy_pct])), 2)

    @property
    def stops_gap_pct(self) -> float:
        """Above zero if the model makes more."""
        return round(100 * (self.simulated.preemptions - self.live.preemptions) / max(1, self.live.preemptions), 1)

    @property
    def agrees(self) -> bool:
        return self.largest_gap <= TOLERANCE and abs(self.stops_gap_pct) <= STOPS_TOLERANCE


def render(policy: str, comparison: Comparison) -> Group:
    live, simulated = comparison.live, comparison.simulated
    table = Table(policy, box=box.SIMPLE_HEAD)
    for title in ("Live", "Simulated", "Gap"):
        table.add_column(title, justify="right")

    def judged(label: str, one: float, other: float) -> None:
        style = "red" if abs(one - other) > TOLERANCE else None
        table.add_row(label, f"{one:.1f}", f"{other:.1f}", f"{other - one:+.1f}", style=style)

    for team, percent in live.gpu_time_pct.items():
        judged(f"{team}, % of GPU time", percent, simulated.gpu_time_pct[team])
    judged("Occupancy, %", live.occupancy_pct, simulated.occupancy_pct)
    both, stops_gap = (live, simulated), comparison.stops_gap_pct
    style = "red" if abs(stops_gap) > STOPS_TOLERANCE else None
    table.add_row("Stops", *(str(each.preemptions) for each in both), f"{stops_gap:+.0f}%", style=style)
    table.add_section()
    table.add_row("Held by spare jobs, %", *(f"{each.spare_pct:.1f}" for each in both))
    table.add_row("Demand over capacity", *(f"{each.demand_over_capacity:.2f}" for each in both))
    table.add_row("Broken windows", *(str(each.broken_windows) for each in both))
    for rank, label in (("p50", "Median"), ("max", "Longest")):
        table.add_row(f"{label} wait for {LARGE_GPUS}+ GPUs, h", *(_hours(each.large_wait_s[rank]) for each in both))

    delays = ", ".join(f"{stage} {seconds:.2f}s" for stage, seconds in comparison.delays_wall_s.items())
    return Group(
        table,
        f"The real cluster took, at a load average of {comparison.load_average:.1f}: {delays}.",
        f"With different seeds, the model's stops were {', '.join(map(str, comparison.simulated_stops))}.",
        f"The largest gap is {comparison.largest_gap:.1f} points: {_verdict(comparison.largest_gap, TOLERANCE)}.",
        f"The stops differ by {abs(stops_gap):.1f}%: {_verdict(abs(stops_gap), STOPS_TOLERANCE)}.\n",
    )


def _verdict(gap: float, allowed: float) -> str:
    return f"{'within' if gap <= allowed else 'MORE THAN'} the {allowed:g} allowed"


def _hours(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds / HOUR:.1f}"
