"""`fairtime validate`: check a budget file with no cluster, and print what each budget comes to."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.commands.display import say, table, warn
from fairtime.commands.options import Format, Output
from fairtime.model.durations import format_duration
from fairtime.model.errors import InputError
from fairtime.model.wording import abridged, format_time, plural


def validate(
    file: Annotated[Path, typer.Argument(help="A YAML file that holds one BudgetTree.", readable=False)],
    output: Output = Format.TEXT,
) -> None:
    """Check a budget file and show what each budget comes to. Needs no cluster."""
    from fairtime.budget.load import load_with_warnings

    try:
        tree, warnings = load_with_warnings(file, time.time())
    except InputError as error:
        if output is Format.TEXT:
            raise
        print(json.dumps({"valid": False, "problems": [asdict(problem) for problem in error.problems]}, indent=2))
        raise typer.Exit(2) from None

    if output is Format.JSON:
        verdict = {"valid": True, "problems": [], "warnings": [asdict(warning) for warning in warnings]}
        print(json.dumps(verdict | _as_json(tree), indent=2))
        return
    say(*_as_text(tree))
    for warning in warnings:
        warn(f"Warning: {warning}")


if TYPE_CHECKING:
    from fairtime.model.tree import Credit, DatedReservation, Grant, Tree


def _as_json(tree: "Tree") -> dict[str, object]:
    first_pool = tree.in_pool[tree.pools[0].name]
    return {
        "name": tree.name,
        "pools": [
            {
                "name": pool.name,
                "nodeLabels": pool.node_labels,
                "costs": {name: float(cost) for name, cost in pool.costs.items()},
                "topology": pool.topology,
                "maxMinRuntimeSeconds": pool.max_window,
                "costPerGpuHour": pool.price,
                "shared": pool.shared,
                "autoscaling": pool.autoscaling
                and {
                    "maxHosts": pool.autoscaling.max_hosts,
                    "hostResources": pool.autoscaling.quantities,
                    "hostLabels": pool.autoscaling.host_labels,
                },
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
                "poolMonthlyGpuHours": budget.pool_monthly_gpu_hours,
                "maxGpusPerUser": budget.max_gpus_per_user,
                "maxMinRuntimeSeconds": budget.max_window,
                "guaranteedGpus": budget.guaranteed_gpus,
                "poolGuaranteedGpus": budget.pool_guaranteed_gpus,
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
                "percentOfPool": round(100 * grant.fraction, 6) if grant.gpus is None else None,
                "gpus": grant.gpus,
                "start": format_time(grant.start),
                "end": format_time(grant.end),
                "reason": grant.reason,
                "pool": grant.pool,
            }
            for grant in tree.grants
        ],
        "reservations": [
            {
                "name": each.name,
                "for": each.holder,
                "gpus": each.gpus,
                "nodeLabels": each.node_labels,
                "nodes": each.nodes,
                "start": format_time(each.start),
                "end": format_time(each.end),
                "reason": each.reason,
                "pool": each.pool,
            }
            for each in tree.reservations
        ],
        "credits": [
            {
                "to": credit.team,
                "gpuHours": credit.gpu_hours,
                "date": format_time(credit.at),
                "reason": credit.reason,
                "pool": credit.pool,
            }
            for credit in tree.credits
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


def _as_text(tree: "Tree") -> list[str]:
    lines, caps = [f"BudgetTree {tree.name} is valid.", ""], [*_caps(tree)]
    for pool in tree.pools:
        offers = [name if cost == 1 else f"{name} ({cost} of a card)" for name, cost in pool.costs.items()]
        lines.append(f"Pool {pool.name}: {', '.join(offers) or 'no GPUs'} on nodes with {_selector(pool.node_labels)}")
        lines += [f"  Its levels, the widest first: {', '.join(pool.topology)}"] if pool.topology else []
        lines += [] if pool.price is None else [f"  A GPU-hour costs {pool.price:,.15g}."]
        lines += ["  It is shared: usage counts over all shared pools of the fleet."] if pool.shared else []
        if grows := pool.autoscaling:
            size = f"{plural(grows.max_hosts, 'host')}, or {pool.describe(pool.largest_size)}"
            lines.append(f"  It grows to {size}. A new host offers {_selector(grows.quantities)}.")
    lines.append(
        f"Usage counts for {format_duration(tree.rules.usage_window)}. "
        f"Jobs are protected for {format_duration(tree.rules.default_window)} by default, "
        f"and {format_duration(tree.rules.max_window)} at most{', but for the caps below' if caps else ''}."
    )
    lines += _share_tables(tree)
    dated = map(_grant, tree.grants), map(_reservation, tree.reservations), map(_credit, tree.credits)
    for block in map(list, (caps, _user_limits(tree), _monthly_limits(tree), _guarantees(tree), *dated)):
        lines += ["", *block] if block else []
    return lines


def _caps(tree: "Tree") -> Iterator[str]:
    """What each team's cap comes to, wherever that is not the policy's."""
    for pool in tree.pools:
        teams_with = defaultdict(list)
        for team in tree.teams:
            teams_with[tree.rules_for(pool.name, team).max_window].append(team)
        for cap, teams in teams_with.items():
            if cap != tree.rules.max_window:
                whose = "every team" if len(teams_with) == 1 else abridged(teams)
                yield f"In pool {pool.name}, the window cap of {whose} is {format_duration(cap)}."


def _user_limits(tree: "Tree") -> Iterator[str]:
    for name in tree.top_down:
        if (most := tree.by_name[name].max_gpus_per_user) is not None:
            yield f"Each user of {name} may hold {plural(most, 'GPU')} of a pool at once."


def _monthly_limits(tree: "Tree") -> Iterator[str]:
    for name in tree.top_down:
        for pool, hours in tree.by_name[name].pool_monthly_gpu_hours.items():
            price = tree.in_pool[pool].pools[0].price
            cost = f", which cost {hours * price:,.2f}" if price else ""
            yield f"{name} may use {hours:,.15g} GPU-hours of {pool} in a month{cost}."


def _guarantees(tree: "Tree") -> Iterator[str]:
    for pool in (pool for pool in tree.pools if pool.costs):
        for team, units in tree.in_pool[pool.name].guarantees.items():
            yield f"{team} is guaranteed {pool.describe(units)} of {pool.name}."


def _grant(grant: "Grant") -> str:
    amount = f"{grant.fraction:.1%}" if grant.gpus is None else plural(grant.gpus, "GPU")
    return f"{grant.giver} grants {grant.taker} {amount} of {grant.pool} {_period(grant)}: {grant.reason!r}"


def _reservation(reservation: "DatedReservation") -> str:
    hosts = abridged(reservation.nodes) or ("the hosts" if reservation.node_labels else "")
    hosts += f" with {_selector(reservation.node_labels)}" if reservation.node_labels else ""
    kept = " on ".join(filter(None, (plural(reservation.gpus, "GPU") if reservation.gpus else "", hosts)))
    kept += f" in pool {reservation.pool}" if reservation.pool else ""
    does = f"keeps {kept} for {reservation.holder}" if reservation.holder else f"empties {kept}"
    why = f": {reservation.reason!r}" if reservation.reason else "."
    return f"Reservation {reservation.name} {does} {_period(reservation)}{why}"


def _credit(credit: "Credit") -> str:
    amount = f"{credit.gpu_hours:,.15g} GPU-hour{'' if credit.gpu_hours == 1 else 's'} of {credit.pool}"
    return f"{credit.team} gets back {amount}, as of {format_time(credit.at)}: {credit.reason!r}"


def _period(dated: "Grant | DatedReservation") -> str:
    return f"from {format_time(dated.start)} until {format_time(dated.end)}"


def _selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())


def _share_tables(tree: "Tree") -> Iterator[str]:
    """Pools in which the shares are the same have one table between them."""
    pools_with = defaultdict(list)
    for pool, there in tree.in_pool.items():
        pools_with[tuple(_share_row(there, name) for name in tree.top_down)].append(pool)
    for rows, pools in pools_with.items():
        yield ""
        if len(pools_with) > 1:
            yield f"In {', '.join(pools)}:"
        yield from table(("BUDGET", "OF PARENT", "SHARE", "NAMESPACES"), rows, figures=(1, 2))


def _share_row(tree: "Tree", name: str) -> tuple[str, ...]:
    return (
        "  " * (len(tree.paths[name]) - 1) + name,
        f"{tree.sibling_share[name]:.1%}",
        f"{tree.pool_share[name]:.1%}",
        ", ".join(tree.by_name[name].namespaces),
    )
