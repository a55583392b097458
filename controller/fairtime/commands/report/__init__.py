"""`fairtime report`: a `period` by budget (`totals`), by user or job (`breakdown`), or as a `scenario`."""

import calendar
import json
import time
from contextlib import suppress
from datetime import date, timedelta
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.commands.options import OWN_NAMESPACE, Context, FleetContexts, FleetTimeout, Kubeconfig, Namespace
from fairtime.model.errors import InputError, Problem

if TYPE_CHECKING:
    from fairtime.commands.fleet import Roll
    from fairtime.commands.report.period import Period

_DEFAULT_DAYS = 30
_FLEET_TIMEOUT = "1m"
"""A year of runs takes a while to read."""


class ReportFormat(StrEnum):
    TEXT = "text"
    CSV = "csv"
    JSON = "json"


class Grouping(StrEnum):
    BUDGET = "budget"
    USER = "user"
    JOB = "job"


def report(
    first: Annotated[
        str | None, typer.Option("--from", help="The first day, in UTC. By default 30 days in all.")
    ] = None,
    last: Annotated[str | None, typer.Option("--to", help="The last day, which is included. By default today.")] = None,
    month: Annotated[
        str | None, typer.Option(metavar="YYYY-MM", help="A month, in place of --from and --to. Or `last`, or `this`.")
    ] = None,
    by: Annotated[Grouping, typer.Option(help="What has a row.")] = Grouping.BUDGET,
    sum_pools: Annotated[bool, typer.Option("--sum-pools", help="Show only the sum of all pools.")] = False,
    scenario: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write these days' jobs there, for `fairtime simulate`.", readable=False),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    fleet: FleetContexts = None,
    fleet_timeout: FleetTimeout = _FLEET_TIMEOUT,
    namespace: Namespace = OWN_NAMESPACE,
    output: Annotated[
        ReportFormat, typer.Option("--output", "-o", help="How to print the result.")
    ] = ReportFormat.TEXT,
) -> None:
    """Show the GPU-hours that each budget was owed and got, who used them, and what they cost."""
    days = _period(first, last, month)
    if scenario:
        misfits = {"-o csv": output is ReportFormat.CSV, "--by": by is not Grouping.BUDGET, "--sum-pools": sum_pools}
        if flags := [flag for flag, given in misfits.items() if given]:
            fix = f"leave out {' and '.join(flags)}"
            raise InputError([Problem("a scenario is a folder of files", fix, "--scenario")])
        if fleet is not None:
            raise InputError(
                [Problem("a scenario is of one cluster", "give --context in place of --fleet", "--scenario")]
            )
        from fairtime.commands.report.scenario import export

        export(scenario, days, kubeconfig, context, namespace, as_json=output is ReportFormat.JSON)
        return
    from fairtime.commands.fleet import Fleet
    from fairtime.commands.outage import find_outage, in_json, warn_of_outage
    from fairtime.commands.report.period import of_fleet, read_period
    from fairtime.kueue.reader import connected

    read = partial(read_period, namespace=namespace, days=days, now=time.time(), runs=by is not Grouping.BUDGET)
    if fleet is None:
        with connected(kubeconfig, context) as api:
            outage, period = warn_of_outage(api, namespace), read(api).value
        _show([period], None, by, sum_pools, output, in_json(outage))
        return
    clusters = Fleet.named(fleet, fleet_timeout, kubeconfig, context)
    replies, roll = clusters.ask(lambda api: read(api)._replace(outage=find_outage(api, namespace)))
    _show(of_fleet({name: reply.value for name, reply in replies.items()}), roll, by, sum_pools, output, {})
    raise typer.Exit(roll.exit_code)


def _show(
    periods: list["Period"],
    roll: "Roll | None",
    by: Grouping,
    sum_pools: bool,
    output: ReportFormat,
    more: dict[str, object],
) -> None:
    from fairtime.commands.display import say, warn
    from fairtime.commands.report.breakdown import Breakdown, breakdown_csv, build_breakdown, render_breakdown
    from fairtime.commands.report.totals import build_report, render_report, report_csv

    result = (
        build_report(*periods, sum_pools=sum_pools, fleet=roll)
        if by is Grouping.BUDGET
        else build_breakdown(*periods, by="user" if by is Grouping.USER else "job", sum_pools=sum_pools, fleet=roll)
    )
    if output is ReportFormat.TEXT:
        say(*(render_breakdown(result) if isinstance(result, Breakdown) else render_report(result)))
        return
    if output is ReportFormat.CSV:
        print(breakdown_csv(result) if isinstance(result, Breakdown) else report_csv(result), end="")
    else:
        print(json.dumps(result.model_dump(by_alias=True, mode="json") | more, indent=2, ensure_ascii=False))
    for caveat in result.caveats():
        warn(caveat)


def _period(first: str | None, last: str | None, month: str | None) -> tuple[date, date]:
    from fairtime.model.totals import day_of

    today = day_of(time.time())
    if month is not None:
        if first is not None or last is not None:
            raise InputError([Problem("it names the days already", "leave out --from and --to", "--month")])
        return days_of_month(month, today)
    end = today if last is None else _day(last, "--to")
    begin = end - timedelta(days=_DEFAULT_DAYS - 1) if first is None else _day(first, "--from")
    if begin > end:
        raise InputError([Problem(f"{begin} is after the last day, {end}", "name an earlier day", "--from")])
    return begin, end


def days_of_month(text: str, today: date) -> tuple[date, date]:
    """The first and the last."""
    day = {"this": today, "last": today - timedelta(today.day)}.get(text)
    with suppress(ValueError):
        if (day := day or date.fromisoformat(f"{text}-01")).year >= 2000:
            return day.replace(day=1), day.replace(day=calendar.monthrange(day.year, day.month)[1])
    fix = "write it like 2030-01, or write last or this"
    raise InputError([Problem(f"{text!r} is not a month since the year 2000", fix, "--month")])


def _day(text: str, flag: str) -> date:
    with suppress(ValueError):
        if (day := date.fromisoformat(text)).year >= 2000:
            return day
    raise InputError([Problem(f"{text!r} is not a day since the year 2000", "write it like 2030-01-31", flag)])
