"""`fairtime submit`: a job from flags, with no YAML to write.

A `request` and a `template` become `manifests` for a `destination`, and `submission` creates those. In a fleet, the
`choice` of a cluster comes first. With `--wait`, `watch` and `logs` then tell how the job fares, up to its `outcome`.
"""

import json
import time
from typing import TYPE_CHECKING, Annotated

import typer

from fairtime.commands.display import say, warn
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
    future_time,
)
from fairtime.commands.signals import exit_on_signals
from fairtime.commands.submit import flags
from fairtime.model.errors import InputError, Problem
from fairtime.model.wording import format_time

if TYPE_CHECKING:
    from fairtime.commands.outage import Outage
    from fairtime.commands.submit.outcome import Outcome
    from fairtime.commands.submit.submission import Submission
    from fairtime.kube.api import Api

_TURNS = "Its turns"


def submit(
    command: Annotated[
        list[str] | None, typer.Argument(help="What to run. By default the template's or the image's.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The Job's name. By default a new one, after the script.")] = None,
    image: flags.Image = None,
    gpus: flags.Gpus = None,
    mig_profile: flags.MigProfile = None,
    cpu: flags.Cpu = None,
    memory: flags.Memory = None,
    volumes: flags.Volumes = None,
    env: flags.Env = None,
    workdir: flags.Workdir = None,
    template: flags.TemplateName = None,
    namespace: flags.JobNamespace = None,
    queue: flags.Queue = None,
    pool: flags.Pools = None,
    gpus_per_host: flags.GpusPerHost = None,
    rack: flags.Rack = None,
    rack_level: flags.RackLevel = None,
    min_runtime: Annotated[
        str | None, typer.Option(help="Its window, such as 4h, or 0 for a spare job.", rich_help_panel=_TURNS)
    ] = None,
    expected_runtime: Annotated[
        str | None, typer.Option(help="How long it runs in all.", rich_help_panel=_TURNS)
    ] = None,
    deadline: Annotated[
        str | None,
        typer.Option(help="An RFC 3339 time, a date in UTC, or a time from now such as 36h.", rich_help_panel=_TURNS),
    ] = None,
    priority: Annotated[
        int | None, typer.Option(help="Among your own jobs, the highest goes first.", rich_help_panel=_TURNS)
    ] = None,
    notice: Annotated[
        str | None, typer.Option(help="How long before a stop it must be told.", rich_help_panel=_TURNS)
    ] = None,
    retries: Annotated[
        int, typer.Option(min=0, max=1000, help="How often it may crash. A stop uses none.", rich_help_panel=_TURNS)
    ] = 0,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check it and print its YAML, and submit nothing.")
    ] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Say how it fares until it ends, and exit as it did.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="As --wait, and print its logs.")] = False,
    controller_namespace: ControllerNamespace = OWN_NAMESPACE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    fleet: FleetContexts = None,
    fleet_timeout: FleetTimeout = FLEET_TIMEOUT,
    output: Output = Format.TEXT,
) -> None:
    """Run a command on GPUs: as a plain Job, or on several hosts with all that torchrun needs."""
    from fairtime.commands.line import LineReader
    from fairtime.commands.outage import in_json
    from fairtime.commands.submit.request import Mount, Request, environment, fresh_name
    from fairtime.commands.submit.submission import prepare, survey
    from fairtime.kube.caller import Caller
    from fairtime.kueue.reader import advising

    if follow and output is Format.JSON and not dry_run:
        raise InputError([Problem("the logs would be mixed with the JSON", "give --wait in its place", "--follow")])
    due = None if deadline is None else format_time(future_time(deadline, "--deadline", time.time(), end_of_day=True))
    terms = {"min-runtime": min_runtime, "expected-runtime": expected_runtime, "deadline": due}
    request = Request(
        name=fresh_name(command or ()) if name is None else name,
        command=command or (),
        image=image,
        gpus=gpus,
        gpus_per_host=gpus_per_host,
        mig_profile=mig_profile,
        cpu=cpu,
        memory=memory,
        mounts=[*map(Mount.parse, volumes or ())],
        env=environment(env or ()),
        workdir=workdir,
        rack=rack,
        rack_level=rack_level,
        retries=retries,
        terms={
            term: str(value)
            for term, value in (*terms.items(), ("priority", priority), ("notice", notice))
            if value is not None
        },
    )

    def draft(caller: Caller, reader: LineReader) -> "Submission":
        return prepare(caller, survey(caller, reader, namespace, queue, pool, template), request)

    with advising(), exit_on_signals():
        if fleet is None:
            caller = Caller(kubeconfig, context)
            reader = LineReader(caller, controller_namespace)
            outage, submission, chosen = reader.warn_of_outage(), draft(caller, reader), {}
        else:
            from fairtime.commands.fleet import Fleet
            from fairtime.commands.submit.choice import choose_cluster

            clusters = Fleet.named(fleet, fleet_timeout, kubeconfig, context)
            caller, submission, outage, choice = choose_cluster(
                clusters, draft, namespace, request.name, controller_namespace
            )
            warn(*choice.lines())
            chosen = choice.model_dump(by_alias=True, mode="json")
        receipt = _receipt(submission) | chosen | in_json(outage)
        if dry_run:
            submission.check(caller)
            _print_objects(submission, output)
        elif wait or follow:
            outcome = _submit_and_wait(caller, submission, follow)
            if output is Format.JSON:
                print(json.dumps(receipt | {"outcome": outcome.ending, "exitCode": outcome.exit_code}, indent=2))
            raise typer.Exit(outcome.exit_code)
        else:
            submission.create(caller)
            if output is Format.JSON:
                print(json.dumps(receipt, indent=2))
            else:
                say(f"Submitted {submission.describe()}.", _what_next(submission, outage))


def _print_objects(submission: "Submission", output: Format) -> None:
    from fairtime.budget.write import to_yaml

    if output is Format.JSON:
        print(json.dumps({"apiVersion": "v1", "kind": "List", "items": submission.objects}, indent=2))
    else:
        print(*map(to_yaml, submission.objects), sep="---\n", end="")


def _what_next(submission: "Submission", outage: "Outage | None") -> str:
    if not outage:
        return f"To see when it starts: fairtime explain {submission.address()}"
    return "Kueue starts it when its quota has room." if outage.bypass else f"It can start only {outage.when_over}."


def _receipt(submission: "Submission") -> dict[str, object]:
    (namespace, name), site, shape = submission.key, submission.site, submission.shape
    whose = {"user": site.user, "team": site.where.team, "queue": site.where.queue, "pool": site.where.pool.name}
    pools = {"pools": [each.pool.name for each in site.where.choices]} if site.where.fallbacks else {}
    return {"namespace": namespace, "name": name, **whose, **pools, "pods": shape.pods, "gpusPerPod": shape.gpus}


def _submit_and_wait(api: "Api", submission: "Submission", follow: bool) -> "Outcome":
    from fairtime.commands.submit.outcome import wait_for_end

    job = submission.create(api)
    try:
        warn(f"Submitted {submission.describe()}.")
        outcome = wait_for_end(api, job, submission.address(), follow)
    except BaseException:
        warn(f"The job goes on. To end it: kubectl delete job {submission.address()}")
        raise
    warn(outcome.sentence)
    return outcome
