"""`fairtime import`: draft a budget from a cluster's queues, and later take those queues over."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.cli.options import OWN_NAMESPACE, Context, Format, Kubeconfig, Namespace, Output
from fairtime.model.errors import InputError, Problem

if TYPE_CHECKING:
    from fairtime.cluster.adoption.take_over import ClassedJob, Handover
    from fairtime.cluster.client.api import Api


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
    from fairtime.cluster.reader import connected

    if dry_run and not take_over:
        raise InputError([Problem("a draft writes nothing anyway", "add --take-over, or leave it out", "--dry-run")])
    with connected(kubeconfig, context) as api:
        if take_over:
            _take_over(api, namespace, dry_run, output)
        else:
            _draft(api, output)


def _draft(api: "Api", output: Format) -> None:
    from fairtime.cluster.adoption.draft import draft_tree
    from fairtime.cluster.adoption.stock import read_stock

    draft = draft_tree(read_stock(api))
    if output is Format.JSON:
        print(json.dumps({"tree": draft.obj, "notCarriedOver": draft.notes}, indent=2))
        return
    print(draft.text)
    if draft.notes:
        typer.echo("\n- ".join(["Not carried over:", *draft.notes]), err=True)


def _take_over(api: "Api", namespace: str, dry_run: bool, output: Format) -> None:
    from fairtime.cluster.adoption.take_over import classed_jobs, hand_over, handovers

    def say(line: str) -> None:
        if output is Format.TEXT:
            print(line, flush=True)

    due = handovers(api, namespace)
    classed = classed_jobs(due)
    say(_describe_classed(classed) if due else "Every LocalQueue that the tree names is fairtime's already.")
    for handover in due:
        if not dry_run:
            hand_over(api, handover)
        say(_describe(handover, dry_run))
    if output is Format.JSON:
        jobs = [{"job": job, "class": name, "running": running} for job, name, running in classed]
        print(json.dumps({"dryRun": dry_run, "priorityClassJobs": jobs, "queues": [*map(_as_json, due)]}, indent=2))


def _describe_classed(jobs: "list[ClassedJob]") -> str:
    if not jobs:
        return "No job in these queues uses a WorkloadPriorityClass."
    fates = {True: "runs on, and is not restarted if it stops", False: "will not start"}
    lines = [f"  {job.job} ({job.priority_class}) {fates[job.running]}" for job in jobs]
    fix = "Fix: submit them without the label kueue.x-k8s.io/priority-class."
    return "\n".join(["These jobs use a WorkloadPriorityClass, which fairtime refuses:", *lines, fix])


def _describe(handover: "Handover", dry_run: bool) -> str:
    line = f"LocalQueue {handover.key} {'would lead' if dry_run else 'now leads'} to {handover.new_queue}."
    if handover.old_queue:
        line += f" Jobs that move: {handover.waiting}. Jobs that run on in {handover.old_queue}: {handover.running}."
    if handover.synced_by:
        line += f"\n  Warning: {handover.synced_by} seems to manage it. Take it out there, or the two will fight."
    return line


def _as_json(handover: "Handover") -> dict[str, object]:
    return {
        "name": str(handover.key),
        "from": handover.old_queue,
        "to": handover.new_queue,
        "running": handover.running,
        "waiting": handover.waiting,
        "syncedBy": handover.synced_by,
    }
