"""`fairtime status`: the tree, and how each budget stands.

It prints what the controller has put in the BudgetTree's status, so it needs neither Prometheus nor the right to read
other teams' jobs.
"""

import json
from typing import TYPE_CHECKING

from fairtime.commands.options import Context, Format, Kubeconfig, Output
from fairtime.model.durations import HOUR, format_duration
from fairtime.model.health import HostState
from fairtime.model.pools import format_cards
from fairtime.model.wording import format_time, printable, table

if TYPE_CHECKING:
    from fairtime.model.summary import BudgetSummary, HostSummary, PoolSummary, Summary

_OUTLOOKS = {
    HostState.SUSPECT: "kept in service by the brake",
    HostState.DISMISSED: "returned to service by an operator",
    HostState.DRAINING: "empty by {}",
    HostState.OVERDUE: "was to be empty by {}",
    HostState.DRAINED: "empty since {}",
}


def status(kubeconfig: Kubeconfig = None, context: Context = None, output: Output = Format.TEXT) -> None:
    """Show each budget's share, use and target, and the GPUs it holds, waits for and has quota for."""
    from fairtime.kueue.reader import connected, followed_tree

    with connected(kubeconfig, context) as api:
        tree = followed_tree(api)
    summary, revision, conditions = tree.summary, tree.status.get("revision"), tree.status.get("conditions", [])
    if output is Format.JSON:
        figures = summary.model_dump(by_alias=True) if summary else {"pools": []}
        print(json.dumps({"name": tree.draft.name, "revision": revision, "conditions": conditions} | figures, indent=2))
        return
    print(f"BudgetTree {tree.draft.name}" + (f", revision {revision}" if revision else ""))
    if tree.status.get("observedGeneration") != tree.generation:
        print("The controller has not seen this version yet. If this lasts, check that it is running.")
    for condition in conditions:
        if condition["status"] != "True":
            print(printable(f"{condition['reason']}: {condition['message']}"))
    if summary:
        print(render_summary(summary))


def render_summary(summary: "Summary") -> str:
    window = format_duration(summary.usage_window_seconds)
    lines = []
    for pool in summary.pools:
        size = f"{format_cards(pool.gpus)} GPU{'' if pool.gpus == 1 else 's'}"
        lines += ["", f"Pool {pool.name}: {size}, {format_cards(pool.free)} free", *_table(pool, window)]
        lines += [_idle(team) for team in pool.teams if team.idle]
    if hosts := summary.health.hosts:
        lines += ["", "Sick hosts", *map(_host, hosts)]
    return "\n".join([*lines, "", f"Prometheus covers {summary.coverage:.0%} of the last {window}."])


def _host(host: "HostSummary") -> str:
    outlook = _OUTLOOKS[host.state].format(format_time(host.empty_by or 0))
    return f"{host.name}: {host.state}, {outlook}\n  {printable(host.reason)}"


def _idle(team: "BudgetSummary") -> str:
    idle, cost = format_cards(team.idle), format_cards(24 * team.idle)
    return f"{team.name} leaves {idle} of its GPUs idle, which costs it {cost} GPU-hours a day."


def _table(pool: "PoolSummary", window: str) -> list[str]:
    from fairtime.model.tree import ROOT

    header = ("BUDGET", "SHARE", f"USE ({window})", "GPU-HOURS", "TARGET", "HELD", "WAITING", "QUOTA", "SPARE")
    total = sum(budget.used_gpu_seconds for budget in pool.budgets if budget.parent == ROOT)
    depth, rows = {ROOT: -1}, []
    for budget in pool.budgets:
        depth[budget.name] = depth[budget.parent] + 1
        rows.append(
            (
                "  " * depth[budget.name] + budget.name,
                f"{budget.share:.1%}",
                f"{budget.used_gpu_seconds / total:.1%}" if total else "-",
                f"{budget.used_gpu_seconds / HOUR:,.{1 if total > 100 * HOUR else 2}f}",
                "-" if budget.target is None else format_cards(round(budget.target, 1) or budget.target),
                *map(format_cards, (budget.held, budget.waiting)),
                "-" if pool.failure else format_cards(budget.quota),
                format_cards(budget.spare),
            )
        )
    return table(header, rows, figures=range(1, len(header)))
