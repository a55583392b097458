"""`fairtime status`: the tree, and how each budget stands.

It prints what the controller has put in the BudgetTree's status, so it needs neither Prometheus nor the right to read
other teams' jobs. That goes for a fleet's usage too: each controller reports it as it counts it for its turns.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

import typer

from fairtime.commands.display import say, table, warn
from fairtime.commands.options import (
    FLEET_TIMEOUT,
    OWN_NAMESPACE,
    Context,
    ControllerNamespace,
    FleetContexts,
    FleetTimeout,
    Format,
    Kubeconfig,
    Output,
)
from fairtime.model.durations import HOUR, format_duration
from fairtime.model.health import HostState
from fairtime.model.pools import format_cards
from fairtime.model.wording import format_time, plural

if TYPE_CHECKING:
    from fairtime.commands.fleet import Reply, Roll
    from fairtime.commands.outage import Outage
    from fairtime.kueue.observe.cluster import TreeObject
    from fairtime.model.summary import (
        BudgetSummary,
        FleetBudgetSummary,
        FleetSummary,
        GuaranteeSummary,
        HostSummary,
        MonthlyLimitSummary,
        PlannedDrainSummary,
        PoolSummary,
        ReservationSummary,
        Summary,
    )

    Budgets = Sequence[BudgetSummary | FleetBudgetSummary]
    Trees = Mapping[str, Reply[TreeObject]]
    """By context."""

_MOST_USERS = 10
_OUTLOOKS = {
    HostState.SUSPECT: "kept in service by the brake",
    HostState.DISMISSED: "returned to service by an operator",
    HostState.DRAINING: "empty by {}",
    HostState.OVERDUE: "was to be empty by {}",
    HostState.DRAINED: "empty since {}",
}


def status(
    controller_namespace: ControllerNamespace = OWN_NAMESPACE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    fleet: FleetContexts = None,
    fleet_timeout: FleetTimeout = FLEET_TIMEOUT,
    output: Output = Format.TEXT,
) -> None:
    """Show each budget's share, use, target and GPUs, and the grants, guarantees, reservations and drains."""
    from fairtime.commands.fleet import Fleet, identify
    from fairtime.commands.outage import find_outage, warn_of_outage
    from fairtime.kueue.reader import connected, followed_tree

    if fleet is None:
        with connected(kubeconfig, context) as api:
            outage, tree = warn_of_outage(api, controller_namespace), followed_tree(api)
        if output is Format.JSON:
            print(json.dumps(_as_json(tree, outage), indent=2))
        else:
            say(*_cluster_lines(tree, outage), *_shared_pools(tree.summary))
        return
    clusters = Fleet.named(fleet, fleet_timeout, kubeconfig, context)
    trees, roll = clusters.ask(lambda caller: identify(caller, find_outage(caller, controller_namespace)))
    if output is Format.JSON:
        print(json.dumps(fleet_json(trees, roll), indent=2))
        for remark in _remarks(trees, roll):
            warn(remark)
    else:
        say(*fleet_lines(trees, roll))
    raise typer.Exit(roll.exit_code)


def _as_json(tree: "TreeObject", outage: "Outage | None") -> dict[str, object]:
    from fairtime.commands.outage import as_far_as_known, in_json

    figures = summary.model_dump(by_alias=True) if (summary := tree.summary) else {"pools": []}
    revision, conditions = tree.status.get("revision"), as_far_as_known(tree.status.get("conditions", []), outage)
    return {"name": tree.draft.name, "revision": revision, "conditions": conditions} | figures | in_json(outage)


def _cluster_lines(tree: "TreeObject", outage: "Outage | None") -> Iterator[str]:
    revision = tree.status.get("revision")
    yield f"BudgetTree {tree.draft.name}" + (f", revision {revision}" if revision else "")
    if outage:
        yield f"The controller is {outage.state}. These are its last figures."
    if tree.status.get("observedGeneration") != tree.generation:
        advice = "" if outage else " If this lasts, check that it is running."
        yield f"The controller has not seen this version yet.{advice}"
    for condition in tree.status.get("conditions", ()):
        if condition["status"] != "True":
            yield f"{condition['reason']}: {condition['message']}"
    if summary := tree.summary:
        yield from summary_lines(summary)


def fleet_json(trees: "Trees", roll: "Roll") -> dict[str, object]:
    shared = None
    if best := _best_informed(trees):
        context, _, fleet = best
        shared = {"countedBy": context} | fleet.model_dump(by_alias=True)
    clusters = [{"context": context} | _as_json(each.value, each.outage) for context, each in trees.items()]
    return {"fleet": roll.model_dump(by_alias=True), "clusters": clusters, "sharedPools": shared}


def fleet_lines(trees: "Trees", roll: "Roll") -> list[str]:
    lines = [f"Fleet of {roll.describe()}"]
    for context, each in trees.items():
        title, *rest = _cluster_lines(each.value, each.outage)
        lines += ["", f"Cluster {context}: {title}", *rest]
    if best := _best_informed(trees):
        lines += _shared_pools(best[1], f", as {best[0]} counts them")
    remarks = [*_remarks(trees, roll)]
    return [*lines, "", *remarks] if remarks else lines


def _with_shared_pools(trees: "Trees") -> list[tuple[str, "Summary", "FleetSummary"]]:
    summaries = ((context, each.value.summary) for context, each in trees.items())
    return [(context, summary, summary.fleet) for context, summary in summaries if summary and summary.fleet]


def _best_informed(trees: "Trees") -> tuple[str, "Summary", "FleetSummary"] | None:
    """The cluster that knows of the most others, and has read them last: a controller that is down reads none."""
    views = _with_shared_pools(trees)
    return max(views, key=lambda view: (len(view[2].clusters), view[1].measured_at or 0), default=None)


def _remarks(trees: "Trees", roll: "Roll") -> Iterator[str]:
    yield from roll.remarks()
    for context, _, fleet in _with_shared_pools(trees) if len(trees) > 1 else ():
        if not any(cluster.name for cluster in fleet.clusters):
            yield f"{context} counts no other cluster's usage. Fix: give its controller --fleet-label."


def _shared_pools(summary: "Summary | None", whose: str = "") -> Iterator[str]:
    if not (summary and (fleet := summary.fleet)):
        return
    window, total = format_duration(summary.usage_window_seconds), _used_by_all(fleet.budgets)
    rows = [
        (name, f"{budget.share:.1%}", f"{budget.use:.1%}" if total else "-", _hours(budget.used_gpu_seconds, total))
        for name, budget in zip(_indented(fleet.budgets), fleet.budgets, strict=True)
    ]
    yield from ("", f"All shared pools, weighted by price{whose}")
    yield from table(("BUDGET", "SHARE", f"USE ({window})", "GPU-HOURS"), rows, figures=range(1, 4))
    for cluster in (each for each in fleet.clusters if each.name):
        old = f" They are not current: {cluster.problem}" if cluster.problem else ""
        yield f"The figures of {cluster.name} cover {cluster.coverage:.0%} of the last {window}.{old}"
    if fleet.problem:
        yield f"Clusters may be missing: {fleet.problem}"


def summary_lines(summary: "Summary") -> list[str]:
    window = format_duration(summary.usage_window_seconds)
    lines = []
    for pool in summary.pools:
        size = pool.describe_size()
        wanted = f", {plural(pool.hosts_wanted, 'more host')} asked for" if pool.hosts_wanted else ""
        lines += ["", f"Pool {pool.name}: {size}, {format_cards(pool.free)} free{wanted}", *_table(pool, window)]
        lines += [_idle(team) for team in pool.teams if team.idle]
        lines += [*_users(pool), *_commitments(pool)]
    if hosts := summary.health.hosts:
        lines += ["", "Sick hosts", *chain.from_iterable(map(_host, hosts))]
    if plans := summary.health.planned:
        lines += ["", "Planned drains", *chain.from_iterable(map(_plan, plans))]
    filled = f", and the daily totals another {summary.filled:.0%}" if round(summary.filled, 2) else ""
    lines += ["", f"Prometheus covers {max(0, summary.coverage - summary.filled):.0%} of the last {window}{filled}."]
    return lines + ([f"The users' GPU-hours are not current: {summary.users_problem}"] if summary.users_problem else [])


def _host(host: "HostSummary") -> tuple[str, str]:
    outlook = _OUTLOOKS[host.state].format(format_time(host.empty_by or 0))
    if host.until and host.state is HostState.DRAINING and (host.empty_by or 0) > host.until:
        outlook = "may not be empty before it returns"
    until = f", out until {format_time(host.until)}" if host.until else ""
    return f"{host.name}: {host.state}, {outlook}{until}", f"  {host.reason}"


def _plan(plan: "PlannedDrainSummary") -> tuple[str, str]:
    late = f", but empty only by {format_time(plan.empty_by)}" if plan.empty_by > plan.start else ""
    late = ", but may not be empty before that is over" if plan.end and plan.empty_by > plan.end else late
    return f"{plan.hosts}: {plan.describe_times()}{late}", f"  {plan.reason}"


def _users(pool: "PoolSummary") -> Iterator[str]:
    rows = [
        (
            user.name or "(nobody)",
            user.team,
            f"{user.used_gpu_seconds / HOUR:,.2f}",
            _target(user.target),
            *map(format_cards, (user.held, user.waiting)),
        )
        for user in pool.users[:_MOST_USERS]
    ]
    if rows:
        yield from ("", *table(("USER", "TEAM", "GPU-HOURS", "TARGET", "HELD", "WAITING"), rows, figures=range(2, 6)))
    if more := len(pool.users) - len(rows) + pool.more_users:
        yield f"And {plural(more, 'more user')}. See `fairtime report --by user`."


def _target(cards: float | None) -> str:
    return "-" if cards is None else format_cards(round(cards, 1) or cards)


def _commitments(pool: "PoolSummary") -> Iterator[str]:
    if pool.grants:
        yield from ("", "Grants")
    for grant in pool.grants:
        yield f"{grant.giver} to {grant.taker}: {grant.describe_size()}, until {format_time(grant.end)}"
        yield f"  {grant.reason}"
    if pool.guarantees:
        yield from ("", "Guarantees", *map(_guarantee, pool.guarantees))
    if pool.monthly_limits:
        yield from ("", "Monthly limits", *map(_monthly_limit, pool.monthly_limits))
    if pool.reservations:
        yield from ("", "Dated reservations")
    for reservation in pool.reservations:
        yield from _reservation(reservation)
    if pool.later_reservations:
        yield f"The tree has {plural(pool.later_reservations, 'later reservation')}."


def _guarantee(guarantee: "GuaranteeSummary") -> str:
    over = f". {guarantee.describe_trouble()}" if guarantee.over_share else ""
    return f"{guarantee.team}: {guarantee.describe_size()}, {format_cards(guarantee.in_use)} in use{over}"


def _monthly_limit(each: "MonthlyLimitSummary") -> str:
    limit = f"{format_cards(each.limit_gpu_seconds / HOUR)} GPU-hours"
    if each.used_gpu_seconds is None:
        return f"{each.budget}: {limit}. Its use is not known yet."
    return f"{each.budget}: {limit}, {format_cards(each.used_gpu_seconds / HOUR)} used"


def _reservation(each: "ReservationSummary") -> Iterator[str]:
    yield f"{each.name}: {each.describe_size()} for {each.holder or 'maintenance'}, {each.describe_times()}"
    if each.reason:
        yield f"  {each.reason}"
    if each.hosts.count:
        yield f"  Hosts: {each.hosts}"
    if each.unused:
        yield f"  {each.holder} leaves {format_cards(each.unused)} of them unused, and is charged for those too."
    if not each.whole:
        yield f"  {each.describe_trouble()}"


def _idle(team: "BudgetSummary") -> str:
    idle, cost = format_cards(team.idle), format_cards(24 * team.idle)
    return f"{team.name} leaves {idle} of its GPUs idle, which costs it {cost} GPU-hours a day."


def _table(pool: "PoolSummary", window: str) -> list[str]:
    header = ("BUDGET", "SHARE", f"USE ({window})", "GPU-HOURS", "TARGET", "HELD", "WAITING", "QUOTA", "SPARE")
    total = _used_by_all(pool.budgets)
    rows = [
        (
            name,
            f"{budget.share:.1%}",
            f"{budget.used_gpu_seconds / total:.1%}" if total else "-",
            _hours(budget.used_gpu_seconds, total),
            _target(budget.target),
            *map(format_cards, (budget.held, budget.waiting)),
            "-" if pool.failure else format_cards(budget.quota),
            format_cards(budget.spare),
        )
        for name, budget in zip(_indented(pool.budgets), pool.budgets, strict=True)
    ]
    return table(header, rows, figures=range(1, len(header)))


def _indented(budgets: "Budgets") -> Iterator[str]:
    depth: dict[str, int] = {}
    for budget in budgets:
        depth[budget.name] = depth.get(budget.parent, -1) + 1
        yield "  " * depth[budget.name] + budget.name


def _used_by_all(budgets: "Budgets") -> int:
    return sum(budget.used_gpu_seconds for budget in budgets if not budget.parent)


def _hours(gpu_seconds: int, total: int) -> str:
    return f"{gpu_seconds / HOUR:,.{1 if total > 100 * HOUR else 2}f}"
