"""`fairtime import`: from a cluster that runs Kueue alone to one that runs fairtime, in two steps.

First `draft` writes a BudgetTree: `stock` reads Kueue's objects, `pools` makes pools of the flavors, and `budgets`
makes teams of the queues. Once that tree is in force, `take_over` moves the LocalQueues, and their jobs with them.
"""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.commands.options import OWN_NAMESPACE, Context, Format, Kubeconfig, Namespace, Output
from fairtime.model.errors import InputError, Problem
from fairtime.model.wording import abridged, printable

if TYPE_CHECKING:
    from fairtime.commands.import_.take_over import ClassedJob, RefusedJob, Takeover
    from fairtime.kube.api import Api


def import_(
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Recreate as fairtime's the LocalQueues that the tree in force names.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="With --take-over: show it, and write nothing.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespace = OWN_NAMESPACE,
    output: Output = Format.TEXT,
) -> None:
    """Print a BudgetTree drafted from Kueue's queues. With --take-over, move their jobs to fairtime."""
    from fairtime.kueue.reader import connected

    if dry_run and not take_over:
        raise InputError([Problem("a draft writes nothing anyway", "add --take-over, or leave it out", "--dry-run")])
    with connected(kubeconfig, context) as api:
        if take_over:
            _take_over(api, namespace, dry_run, output)
        else:
            _draft(api, output)


def _draft(api: "Api", output: Format) -> None:
    from fairtime.commands.import_.draft import draft_tree
    from fairtime.commands.import_.stock import read_stock

    draft = draft_tree(read_stock(api))
    if output is Format.JSON:
        print(json.dumps({"tree": draft.obj, "notCarriedOver": draft.notes}, indent=2))
        return
    print(draft.text)
    if draft.notes:
        typer.echo("\n- ".join(["Not carried over:", *draft.notes]), err=True)


def _take_over(api: "Api", namespace: str, dry_run: bool, output: Format) -> None:
    from fairtime.commands.import_.take_over import classed_jobs, take_over_queue, takeovers

    def say(line: str) -> None:
        if output is Format.TEXT:
            print(line, flush=True)

    due = takeovers(api, namespace)
    classed = classed_jobs(due)
    refused = sorted(job for takeover in due for job in takeover.refused)
    say(_describe_refused(refused) if due else "Every LocalQueue that the tree names is fairtime's already.")
    if classed:
        say(_describe_classed(classed))
    for takeover in due:
        if not dry_run:
            take_over_queue(api, takeover)
        say(_describe(takeover, dry_run))
    if output is Format.JSON:
        result = {
            "dryRun": dry_run,
            "refusedJobs": [job._asdict() for job in refused],
            "priorityClassJobs": [{"job": job, "class": name, "running": running} for job, name, running in classed],
            "queues": [*map(_as_json, due)],
        }
        print(json.dumps(result, indent=2))


def _describe_refused(jobs: "list[RefusedJob]") -> str:
    if not jobs:
        return "fairtime accepts every job in these queues."
    fates = {True: "runs on, and will not start again as it is", False: "will not start as it is"}
    lines = [printable(f"  {job.job} {fates[job.running]}. {job.reason}") for job in jobs]
    return "\n".join(["fairtime will refuse these jobs:", *lines])


def _describe_classed(jobs: "list[ClassedJob]") -> str:
    names = abridged([f"{job.job} ({job.priority_class})" for job in jobs])
    return f"A WorkloadPriorityClass is accepted, and buys nothing: {names}."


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
