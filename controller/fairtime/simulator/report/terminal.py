"""The printed summary."""

from collections.abc import Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from fairtime.simulator.figures import Assessment
from fairtime.simulator.report import scorecard
from fairtime.simulator.scenario import Scenario


def render_text(scenario: Scenario, seed: int, assessments: Mapping[str, Assessment]) -> RenderableType:
    by_policy = {policy: assessment.figures for policy, assessment in assessments.items()}
    columns = list(by_policy.values())
    overall = _table("FIGURE", list(by_policy), columns)
    counts = map(scorecard.violation_count, columns)
    overall.add_row("Violations", *(Text(f"{count:,}", "red") if count else "none" for count in counts))
    parts: list[RenderableType] = [Text(f"{scenario.name}: {scorecard.describe(scenario, seed)}\n"), overall]
    for pool in columns[0].get("pools", ()):
        parts += ["", _table(f"POOL {pool}", list(by_policy), [figures["pools"][pool] for figures in columns])]
    if notes := list(scorecard.violation_notes(by_policy)):
        parts += ["", *map(Text, notes)]
    return Group(*parts)


def _table(title: str, policies: Sequence[str], columns: Sequence[scorecard.Figures]) -> Table:
    table = Table(title, box=None, pad_edge=False)
    for policy in policies:
        table.add_column(policy, justify="right")
    for row in scorecard.rows(columns):
        table.add_row(row.label, *(Text(cell.text, "green" if cell.is_best else "") for cell in row.cells))
    return table
