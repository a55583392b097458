"""A comparison, for the terminal."""

from rich import box
from rich.console import Group
from rich.table import Table

from bench.replay.comparison import TOLERANCE, Comparison
from fairtime.model.durations import HOUR
from fairtime.simulator.figures import LARGE_GPUS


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
