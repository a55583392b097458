"""`fairtime report`: what each budget was owed and got, or recent jobs as a scenario."""

import json
import sys
import time
from contextlib import suppress
from datetime import date, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fairtime.commands.options import OWN_NAMESPACE, Context, Kubeconfig, Namespace
from fairtime.model.errors import InputError, Problem
from fairtime.model.wording import format_time, plural

_DEFAULT_DAYS = 30


class ReportFormat(StrEnum):
    TEXT = "text"
    CSV = "csv"
    JSON = "json"


def report(
    first: Annotated[
        str | None, typer.Option("--from", help="The first day, in UTC. By default 30 days in all.")
    ] = None,
    last: Annotated[str | None, typer.Option("--to", help="The last day, which is included. By default today.")] = None,
    scenario: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write these days' jobs there, for `fairtime simulate`.", readable=False),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = OWN_NAMESPACE,
    output: Annotated[
        ReportFormat, typer.Option("--output", "-o", help="How to print the result.")
    ] = ReportFormat.TEXT,
) -> None:
    """Show the GPU-hours that each budget was owed and got, with its waits and stops."""
    period = _period(first, last)
    if scenario:
        _export(scenario, period, kubeconfig, context, output)
    else:
        _show(period, kubeconfig, context, namespace, output)


def _show(
    period: tuple[date, date], kubeconfig: Path | None, context: str | None, namespace: str, output: ReportFormat
) -> None:
    from fairtime.commands.report.figures import build_report
    from fairtime.commands.report.formats import caveats, render_report, report_csv
    from fairtime.kueue.reader import connected
    from fairtime.runtime.accounting.store import TotalsStore

    with connected(kubeconfig, context) as api:
        result = build_report(TotalsStore(api, namespace).read(*period), *period, time.time())
    if output is ReportFormat.TEXT:
        print(render_report(result))
        return
    print(
        report_csv(result).rstrip("\n")
        if output is ReportFormat.CSV
        else result.model_dump_json(by_alias=True, indent=2)
    )
    for caveat in caveats(result):
        print(caveat, file=sys.stderr)


def _export(
    folder: Path, period: tuple[date, date], kubeconfig: Path | None, context: str | None, output: ReportFormat
) -> None:
    from fairtime.commands.report.past import PastReader, host_sizes
    from fairtime.kueue.reader import connected, followed_tree
    from fairtime.model.durations import DAY
    from fairtime.model.totals import start_of
    from fairtime.simulator.files import write_scenario
    from fairtime.simulator.recording import UNKNOWN, record

    if output is ReportFormat.CSV:
        raise InputError([Problem("a scenario is a folder of files", "leave out -o csv", "--scenario")])
    now, since, until = time.time(), start_of(period[0]), start_of(period[1]) + DAY
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError([Problem("it is not empty", "name a new folder", str(folder))])
        with connected(kubeconfig, context) as api:
            draft = followed_tree(api).draft
            if not (tree := draft.tree):
                raise InputError(draft.problems)
            made = record(tree, host_sizes(api, tree), PastReader(api, tree, now).jobs(), since, now, until)
        write_scenario(made.scenario, folder)
    except OSError as error:
        raise InputError(
            [Problem(f"cannot write there ({error.strerror})", "name a new folder", str(folder))]
        ) from None
    jobs, start = len(made.scenario.jobs), format_time(made.start)
    if output is ReportFormat.JSON:
        counts = {"jobs": jobs, "guessedDurations": made.guessed, "leftOut": made.left_out}
        print(json.dumps({"folder": str(folder), "start": start, **counts, "unknown": UNKNOWN}, indent=2))
        return
    print(
        f"Wrote {plural(jobs, 'job')} to {folder}, from {start} on. Unfinished, with a guessed length: {made.guessed}."
    )
    for cause, count in made.left_out.items():
        print(f"Left out: {plural(count, 'job')} {cause}.")
    print(f"The cluster cannot tell: {'; '.join(UNKNOWN)}.")


def _period(first: str | None, last: str | None) -> tuple[date, date]:
    from fairtime.model.totals import day_of

    end = day_of(time.time()) if last is None else _day(last, "--to")
    begin = end - timedelta(days=_DEFAULT_DAYS - 1) if first is None else _day(first, "--from")
    if begin > end:
        raise InputError([Problem(f"{begin} is after the last day, {end}", "name an earlier day", "--from")])
    return begin, end


def _day(text: str, flag: str) -> date:
    with suppress(ValueError):
        if (day := date.fromisoformat(text)).year >= 2000:
            return day
    raise InputError([Problem(f"{text!r} is not a day since the year 2000", "write it like 2030-01-31", flag)])
