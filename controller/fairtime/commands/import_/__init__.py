"""`fairtime import`: from a cluster that runs Kueue alone to one that runs fairtime, in two steps.

First `draft` writes a BudgetTree: `stock` reads Kueue's objects, `pools` makes pools of the flavors, and `budgets`
makes teams of the queues. Once that tree is in force, `take_over` moves the LocalQueues, and their jobs with them.

With `--sacct`, `slurm` drafts a budget and a scenario from a Slurm export instead.
"""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.commands.display import say, shown, warn
from fairtime.commands.options import OWN_NAMESPACE, Context, Format, Kubeconfig, Namespace, Output, positive_duration
from fairtime.model.errors import InputError, Problem
from fairtime.model.wording import abridged

if TYPE_CHECKING:
    from fairtime.commands.import_.take_over import ClassedJob, RefusedJob, Takeover
    from fairtime.kube.api import Api

_slurm_option = partial(typer.Option, rich_help_panel="From Slurm")


def import_(
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Recreate as fairtime's the LocalQueues that the tree in force names.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="With --take-over: show it, and write nothing.")] = False,
    sacct: Annotated[
        Path | None,
        _slurm_option(
            metavar="FILE",
            help="Make a scenario and a budget of what `sacct --allusers --duplicates --parsable2` printed.",
            readable=False,
        ),
    ] = None,
    out: Annotated[Path | None, _slurm_option(metavar="DIR", help="The folder for them.", readable=False)] = None,
    overwrite: Annotated[bool, _slurm_option("--overwrite", help="Replace a scenario that is there.")] = False,
    hosts: Annotated[
        list[str] | None,
        _slurm_option(metavar="POOL=COUNTxGPUS", help="Such as a100=16x8, or 16x8 for one pool. May be repeated."),
    ] = None,
    max_min_runtime: Annotated[str | None, _slurm_option(help="The longest window. By default 8h.")] = None,
    spare: Annotated[
        list[str] | None, _slurm_option(metavar="NAME", help="A partition or QOS of spare jobs. May be repeated.")
    ] = None,
    equal_shares: Annotated[
        bool, _slurm_option("--equal-shares", help="Give all teams the same share, whatever they used.")
    ] = False,
    timezone: Annotated[str | None, _slurm_option(help="That of the export's times. By default UTC.")] = None,
    time_format: Annotated[str | None, _slurm_option(help="Their form for strftime, if not sacct's own.")] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = OWN_NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """Print a BudgetTree drafted from Kueue's queues, move their jobs to fairtime, or read a Slurm export."""
    if sacct:
        _refuse({"--take-over": take_over, "--dry-run": dry_run}, "it is for Kueue's queues", "leave it or --sacct out")
        if not out:
            raise InputError([Problem("the scenario needs a folder", "add --out DIR", "--sacct")])
        from fairtime.commands.import_.slurm import host_groups, import_sacct, time_zone
        from fairtime.commands.import_.slurm.cells import Times
        from fairtime.commands.import_.slurm.scenario import Choices

        cap = positive_duration(max_min_runtime, "--max-min-runtime") if max_min_runtime else None
        choices = Choices(host_groups(hosts or ()), cap, spare or (), equal_shares)
        times = Times(time_zone(timezone) if timezone else None, time_format)
        import_sacct(sacct, out, times, choices, overwrite, as_json=output is Format.JSON)
        return
    for_slurm = {
        "--out": out,
        "--overwrite": overwrite,
        "--hosts": hosts,
        "--max-min-runtime": max_min_runtime,
        "--spare": spare,
        "--equal-shares": equal_shares,
        "--timezone": timezone,
        "--time-format": time_format,
    }
    _refuse(for_slurm, "it is for a Slurm export", "add --sacct FILE, or leave it out")
    from fairtime.commands.outage import in_json, warn_of_outage
    from fairtime.kueue.reader import connected

    if dry_run and not take_over:
        raise InputError([Problem("a draft writes nothing anyway", "add --take-over, or leave it out", "--dry-run")])
    with connected(kubeconfig, context) as api:
        outage = in_json(warn_of_outage(api, namespace))
        if take_over:
            _take_over(api, namespace, dry_run, outage, output)
        else:
            _draft(api, outage, output)


def _refuse(flags: Mapping[str, object], cause: str, fix: str) -> None:
    if given := [flag for flag, value in flags.items() if value]:
        raise InputError(Problem(cause, fix, flag) for flag in given)


def _draft(api: "Api", outage: dict[str, object], output: Format) -> None:
    from fairtime.commands.import_.draft import draft_tree
    from fairtime.commands.import_.stock import read_stock

    draft = draft_tree(read_stock(api))
    if output is Format.JSON:
        print(json.dumps({"tree": draft.obj, "notCarriedOver": draft.notes} | outage, indent=2))
        return
    print(draft.text)
    if draft.notes:
        warn("Not carried over:", *(f"- {note}" for note in draft.notes))


def _take_over(api: "Api", namespace: str, dry_run: bool, outage: dict[str, object], output: Format) -> None:
    from fairtime.commands.import_.take_over import classed_jobs, take_over_queue, takeovers

    def tell(text: str) -> None:
        if output is Format.TEXT:
            say(*text.split("\n"))

    due = takeovers(api, namespace)
    classed = classed_jobs(due)
    refused = sorted(job for takeover in due for job in takeover.refused)
    tell(_describe_refused(refused) if due else "Every LocalQueue that the tree names is fairtime's already.")
    if classed:
        tell(_describe_classed(classed))
    for takeover in due:
        if not dry_run:
            take_over_queue(api, takeover)
        tell(_describe(takeover, dry_run))
    if output is Format.JSON:
        result = {
            "dryRun": dry_run,
            "refusedJobs": [job._asdict() for job in refused],
            "priorityClassJobs": [{"job": job, "class": name, "running": running} for job, name, running in classed],
            "queues": [*map(_as_json, due)],
        }
        print(json.dumps(result | outage, indent=2))


def _describe_refused(jobs: "list[RefusedJob]") -> str:
    if not jobs:
        return "fairtime accepts every job in these queues."
    fates = {True: "runs on, and will not start again as it is", False: "will not start as it is"}
    lines = [shown(f"  {job.job} {fates[job.running]}. {job.reason}") for job in jobs]
    return "\n".join(["fairtime will refuse these jobs:", *lines])


def _describe_classed(jobs: "list[ClassedJob]") -> str:
    names = abridged([f"{job.job} ({job.priority_class})" for job in jobs])
    return f"A WorkloadPriorityClass is accepted, and orders only one user's own jobs: {names}."


def _describe(takeover: "Takeover", dry_run: bool) -> str:
    line = f"LocalQueue {takeover.key} {'would lead' if dry_run else 'now leads'} to {takeover.new_queue}."
    if takeover.old_queue:
        line += f" Jobs that move: {takeover.waiting}. Jobs that run on in {takeover.old_queue}: {takeover.running}."
    if takeover.stopped:
        line += "\n  Warning: a stopPolicy keeps its jobs from starting today. The new queue admits them."
    if takeover.synced_by:
        line += f"\n  Warning: {takeover.synced_by} seems to manage it. Take it out there, or the two will fight."
    return line


def _as_json(takeover: "Takeover") -> dict[str, object]:
    return {
        "name": str(takeover.key),
        "from": takeover.old_queue,
        "to": takeover.new_queue,
        "running": takeover.running,
        "waiting": takeover.waiting,
        "syncedBy": takeover.synced_by,
        "stopped": takeover.stopped,
    }
