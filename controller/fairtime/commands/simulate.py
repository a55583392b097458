"""`fairtime simulate`: play a scenario on virtual time, and report how each policy did."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from fairtime.commands.display import say, shown, warn
from fairtime.commands.options import Format, Output
from fairtime.model.errors import InputError, Problem

_ALL = "all"


def simulate(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="SCENARIO", help="A scenario's folder, or a .py file that sets `scenario`.", readable=False
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the runs, the summary and the report.", readable=False)],
    policy: Annotated[
        list[str] | None,
        typer.Option(help="fairtime (the default), kueue, priority, or all. Repeat it to compare several."),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = 0,
    output: Output = Format.TEXT,
) -> None:
    """Play weeks of jobs against a model of Kueue, and report what each team got. Needs no cluster."""
    from rich.console import Console

    from fairtime.simulator.engine import POLICIES, play
    from fairtime.simulator.figures import assess
    from fairtime.simulator.files import is_script, load_scenario, load_script
    from fairtime.simulator.report import render_text
    from fairtime.simulator.results import Results, summary_json
    from fairtime.simulator.scenario import never_played, without_effect
    from fairtime.simulator.teams import team_figures

    results = Results(out, _chosen(policy or POLICIES[:1], POLICIES))
    with redirect_stdout(sys.stderr):  # What a script prints must not spoil the JSON.
        scenario = load_script(source) if is_script(source) else load_scenario(source)
    results.prepare()
    for warning in (*without_effect(scenario), *never_played(scenario.tree)):
        warn(f"Warning: {replace(warning, source=str(source))}")
    if is_script(source):
        results.keep_scenario(scenario)

    assessments = {}
    for name in results.policies:
        with progress_bar(name, scenario.end) as progress:
            schedule = play(scenario, name, seed, progress)
            results.keep_schedule(name, schedule)
            found = assess(scenario, schedule)
            assessments[name] = replace(found, figures=found.figures | team_figures(scenario, found))
    results.keep_assessments(scenario, seed, assessments)

    if output is Format.JSON:
        print(summary_json(assessments))
    else:
        Console().print(render_text(scenario, seed, assessments, shown))
        say("", f"The report is in {results.report}")


def _chosen(asked: Sequence[str], known: Sequence[str]) -> list[str]:
    fix = f"choose from {', '.join(known)} and {_ALL}, with one --policy for each"
    if unknown := [name for name in asked if name not in (*known, _ALL)]:
        raise InputError(Problem(f"there is no policy {name!r}", fix, "--policy") for name in unknown)
    return list(dict.fromkeys(policy for name in asked for policy in (known if name == _ALL else [name])))


@contextmanager
def progress_bar(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Drawn on standard error, and only if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)
