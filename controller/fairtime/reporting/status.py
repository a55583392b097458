"""`fairtime status` as text."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from fairtime.model.durations import format_duration
from fairtime.model.pools import format_cards
from fairtime.model.summary import BudgetSummary, PoolSummary, Summary
from fairtime.model.tree import HOUR, ROOT


def render_summary(summary: Summary) -> RenderableType:
    window = format_duration(summary.usage_window_seconds)
    parts: list[RenderableType] = []
    for pool in summary.pools:
        size = f"{format_cards(pool.gpus)} GPU{'' if pool.gpus == 1 else 's'}"
        parts += [Text(f"\nPool {pool.name}: {size}, {format_cards(pool.idle)} idle"), _table(pool, window)]
        parts += [_parked(team) for team in pool.teams if team.parked]
    parts.append(Text(f"\nPrometheus covers {summary.coverage:.0%} of the last {window}."))
    return Group(*parts)


def _parked(team: BudgetSummary) -> Text:
    idle, cost = format_cards(team.parked), format_cards(24 * team.parked)
    return Text(f"{team.name} leaves {idle} of its GPUs idle, which costs it {cost} GPU-hours a day.")


def _table(pool: PoolSummary, window: str) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column("BUDGET", no_wrap=True)
    for title in ("SHARE", f"USE ({window})", "GPU-HOURS", "HELD", "WAITING", "QUOTA", "SPARE"):
        table.add_column(title, justify="right")
    total = sum(budget.used_gpu_seconds for budget in pool.budgets if budget.parent == ROOT)
    depth = {ROOT: -1}
    for budget in pool.budgets:
        depth[budget.name] = depth[budget.parent] + 1
        table.add_row(
            Text("  " * depth[budget.name] + budget.name),
            f"{budget.share:.1%}",
            f"{budget.used_gpu_seconds / total:.1%}" if total else "-",
            f"{budget.used_gpu_seconds / HOUR:,.{1 if total > 100 * HOUR else 2}f}",
            *map(format_cards, (budget.held, budget.waiting, budget.quota, budget.spare)),
        )
    return table
