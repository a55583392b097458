"""`fairtime plan`: what a new budget file would change. It writes nothing.

`trees` compares two trees, `commitments` their guarantees and reservations, and `jobs` what they mean for each job.
`change` puts that together with what follows for Kueue's objects, and `text` prints it all. `replay` plays
the recorded jobs under both trees.
"""

import json
import re
import time
import traceback
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.commands.display import say
from fairtime.commands.options import OWN_NAMESPACE, Context, Kubeconfig, Namespace, positive_duration
from fairtime.model.errors import InputError, Problem

if TYPE_CHECKING:
    from fairtime.commands.outage import Outage
    from fairtime.commands.plan.change import Change
    from fairtime.commands.plan.replay import Replay


class PlanFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def plan(
    file: Annotated[Path, typer.Argument(help="The new BudgetTree.", metavar="NEW.yaml", readable=False)],
    against: Annotated[
        Path | None,
        typer.Option(
            help="Compare with this file. Only --replay then needs a cluster.", metavar="OLD.yaml", readable=False
        ),
    ] = None,
    gpus: Annotated[
        list[str] | None, typer.Option(help="A pool's size, for GPU-hours. Repeat it for each pool.", metavar="POOL=N")
    ] = None,
    replay: Annotated[
        str | None,
        typer.Option(help="Play the cluster's jobs of this long, such as 30d, under both budgets.", metavar="DURATION"),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = OWN_NAMESPACE,
    output: Annotated[PlanFormat, typer.Option("--output", "-o", help="How to print the result.")] = PlanFormat.TEXT,
) -> None:
    """Show who gains and loses by a new budget file. Exits 0 for no change, 1 for changes and 2 for errors."""
    try:
        seconds = None if replay is None else positive_duration(replay, "--replay")
        change, replayed, outage = _compare(file, against, _sizes(gpus or []), seconds, kubeconfig, context, namespace)
        text = _render(change, replayed, outage, output)
    except InputError:
        raise
    except Exception:  # Python would exit 1, which a pipeline takes for a plan with changes.
        traceback.print_exc()
        raise typer.Exit(2) from None
    if output is PlanFormat.TEXT:
        say(*text.split("\n"))
    else:
        print(text)
    raise typer.Exit(1 if change.edits else 0)


def _compare(
    file: Path,
    against: Path | None,
    gpus: dict[str, float],
    replay: float | None,
    kubeconfig: Path | None,
    context: str | None,
    home: str,
) -> tuple["Change", "Replay | None", "Outage | None"]:
    from fairtime.budget import load_tree
    from fairtime.commands.outage import warn_of_outage
    from fairtime.commands.plan.change import against_cluster, against_tree
    from fairtime.kueue.reader import connected

    new, old, now = load_tree(file), load_tree(against) if against else None, time.time()
    if old and not replay:
        return against_tree(old, new, gpus, now), None, None
    with connected(kubeconfig, context) as api:
        outage = warn_of_outage(api, home)
        change = against_tree(old, new, gpus, now) if old else against_cluster(api, home, new, gpus, now)
        if not replay:
            return change, None, outage
        from fairtime.commands.plan.replay import replay_cluster

        return change, replay_cluster(api, home, old, new, max(0.0, now - replay), now), outage


def _render(change: "Change", replay: "Replay | None", outage: "Outage | None", output: PlanFormat) -> str:
    from fairtime.commands.outage import in_json
    from fairtime.commands.plan.text import as_json, as_markdown, as_text

    if output is PlanFormat.JSON:
        return json.dumps(as_json(change, replay) | in_json(outage), indent=2)
    return as_markdown(change, replay) if output is PlanFormat.MARKDOWN else as_text(change, replay)


def _sizes(texts: list[str]) -> dict[str, float]:
    sizes: dict[str, float] = {}
    for text in texts:
        if not (match := re.fullmatch(r"([^=]+)=([0-9]{1,9}(\.[0-9]{1,9})?)", text)):
            raise InputError([Problem(f"{text!r} is not a pool and its size", "write it like training=512", "--gpus")])
        if match[1] in sizes:
            raise InputError([Problem(f"pool {match[1]!r} is given twice", "give each pool once", "--gpus")])
        sizes[match[1]] = float(match[2])
    return sizes
