"""`fairtime extend`: ask for a longer window for a running job, and print the controller's answer."""

import json
from typing import Annotated

import typer

from fairtime.commands.display import say
from fairtime.commands.options import (
    OWN_NAMESPACE,
    Context,
    ControllerNamespace,
    Format,
    Kubeconfig,
    Output,
    job_namespace,
    positive_duration,
)


def extend(
    job: Annotated[str, typer.Argument(help="NAME or KIND/NAME, of a job of any kind or of a pod.", metavar="JOB")],
    duration: Annotated[
        str, typer.Argument(help="How much to add to its window, or from now if that is over.", metavar="DURATION")
    ],
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="The job's namespace. By default the kubeconfig's.")
    ] = None,
    timeout: Annotated[str, typer.Option(help="How long to wait for the answer.")] = "30s",
    controller_namespace: ControllerNamespace = OWN_NAMESPACE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.TEXT,
) -> None:
    """Lengthen a running job's window, if it would win that turn anew. Exit 1 if it is refused."""
    from fairtime.commands.explain.lookup import JobName
    from fairtime.commands.extend.request import ask, find_running, unasked
    from fairtime.commands.outage import in_json, warn_of_outage
    from fairtime.kube.caller import Caller
    from fairtime.kueue.reader import advising

    asked, more = JobName.parse(job), positive_duration(duration, "DURATION")
    patience = positive_duration(timeout, "--timeout")
    with advising():
        caller = Caller(kubeconfig, context)
        namespace = job_namespace(caller, namespace)
        outage = warn_of_outage(caller, controller_namespace)
        running = find_running(caller, namespace, asked)
        result = unasked(running, outage) if outage else ask(caller, running, more, patience)
    if output is Format.JSON:
        print(json.dumps(result.model_dump(by_alias=True) | in_json(outage), indent=2))
    elif len(result.answers) == 1:
        say(f"{result.job}: {result.answers[0].message}")
    else:
        say(f"{result.job}:", *(f"  {each.workload}: {each.message}" for each in result.answers))
    if not result.granted:
        raise typer.Exit(1)
