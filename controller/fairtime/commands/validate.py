"""`fairtime validate`: check a budget file with no cluster, and print what each budget comes to."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.commands.options import Format, Output
from fairtime.model.durations import format_duration
from fairtime.model.errors import InputError
from fairtime.model.wording import format_time, table


def validate(
    file: Annotated[Path, typer.Argument(help="A YAML file that holds one BudgetTree.", readable=False)],
    output: Output = Format.TEXT,
) -> None:
    """Check a budget file and show what each budget comes to. Needs no cluster."""
    from fairtime.budget import load_tree, warnings_for

    try:
        tree = load_tree(file)
    except InputError as error:
        if output is Format.TEXT:
            raise
        print(json.dumps({"valid": False, "problems": [asdict(problem) for problem in error.problems]}, indent=2))
        raise typer.Exit(2) from None

    warnings = [replace(warning, source=str(file)) for warning in warnings_for(tree)]
    if output is Format.JSON:
        verdict = {"valid": True, "problems": [], "warnings": [asdict(warning) for warning in warnings]}
        print(json.dumps(verdict | _as_json(tree), indent=2))
        return
    print(_as_text(tree))
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)


if TYPE_CHECKING:
    from fairtime.model.tree import Tree


def _as_json(tree: "Tree") -> dict[str, object]:
    first_pool = tree.in_pool[tree.pools[0].name]
    return {
        "name": tree.name,
        "pools": [
            {
                "name": pool.name,
                "nodeLabels": pool.node_labels,
                "costs": {name: float(cost) for name, cost in pool.costs.items()},
            }
            for pool in tree.pools
        ],
        "budgets": [
            {
                "name": budget.name,
                "parent": budget.parent or None,
                "share": budget.share,
                "percentOfPool": round(100 * first_pool.pool_share[budget.name], 6),
                "poolShares": budget.pool_shares,
                "maxGpus": budget.max_gpus,
                "poolMaxGpus": budget.pool_max_gpus,
                "queueAliases": budget.queue_aliases,
                "defaultPool": budget.default_pool,
                "namespaces": budget.namespaces,
                "formerNames": budget.former_names,
            }
            for budget in (tree.by_name[name] for name in tree.top_down)
        ],
        "grants": [
            {
                "from": grant.giver,
                "to": grant.taker,
                "percentOfPool": round(100 * grant.fraction, 6),
                "start": format_time(grant.start),
                "end": format_time(grant.end),
                "reason": grant.reason,
                "pool": grant.pool,
            }
            for grant in tree.grants
        ],
        "policy": {
            "usageWindowSeconds": tree.rules.usage_window,
            "maxMinRuntimeSeconds": tree.rules.max_window,
            "defaultMinRuntimeSeconds": tree.rules.default_window,
            "debugMinRuntimeSeconds": tree.rules.debug_window,
            "debugGpus": tree.rules.debug_gpus,
            "idleAfterSeconds": tree.rules.idle_after,
            "maxGracePeriodSeconds": tree.rules.max_grace,
        },
    }


def _as_text(tree: "Tree") -> str:
    lines = [f"BudgetTree {tree.name} is valid.", ""]
    for pool in tree.pools:
        selector = ",".join(f"{key}={value}" for key, value in pool.node_labels.items())
        offers = [name if cost == 1 else f"{name} ({cost} of a card)" for name, cost in pool.costs.items()]
        lines.append(f"Pool {pool.name}: {', '.join(offers) or 'no GPUs'} on nodes with {selector}")
    lines.append(
        f"Usage counts for {format_duration(tree.rules.usage_window)}. "
        f"Jobs are protected for {format_duration(tree.rules.default_window)} by default, "
        f"and {format_duration(tree.rules.max_window)} at most."
    )
    lines += _share_tables(tree)
    lines += [""] if tree.grants else []
    for grant in tree.grants:
        period = f"from {format_time(grant.start)} until {format_time(grant.end)}"
        lines.append(
            f"{grant.giver} grants {grant.taker} {grant.fraction:.1%} of {grant.pool} {period}: {grant.reason!r}"
        )
    return "\n".join(lines)


def _share_tables(tree: "Tree") -> Iterator[str]:
    """Pools in which the shares are the same have one table between them."""
    pools_with = defaultdict(list)
    for pool, there in tree.in_pool.items():
        pools_with[tuple(_share_row(there, name) for name in tree.top_down)].append(pool)
    for rows, pools in pools_with.items():
        yield ""
        if len(pools_with) > 1:
            yield f"In {', '.join(pools)}:"
        yield from table(("BUDGET", "OF PARENT", "OF POOL", "NAMESPACES"), rows, figures=(1, 2))


def _share_row(tree: "Tree", name: str) -> tuple[str, ...]:
    return (
        "  " * (len(tree.paths[name]) - 1) + name,
        f"{tree.sibling_share[name]:.1%}",
        f"{tree.pool_share[name]:.1%}",
        ", ".join(tree.by_name[name].namespaces),
    )
