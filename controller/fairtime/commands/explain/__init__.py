"""`fairtime explain`: why a job waits, and until when.

`lookup` finds the object that a name stands for, `gather` reads all that is on record about it into `facts`, and
`causes` turns those into an `answer`. `manifests` does the work of the first two for a job that is
yet to be submitted. Only those three touch the cluster, and with the caller's own rights.
"""

import json
import shutil
import sys
from typing import Annotated

import typer

from fairtime.commands.options import (
    OWN_NAMESPACE,
    Context,
    ControllerNamespace,
    Format,
    Kubeconfig,
    Output,
    job_namespace,
)
from fairtime.model.errors import InputError, Problem

_NARROWEST, _WIDEST = 40, 120


def explain(
    job: Annotated[
        str | None, typer.Argument(help="NAME or KIND/NAME, of a job of any kind or of a pod.", metavar="JOB")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="The job's namespace. By default the kubeconfig's.")
    ] = None,
    controller_namespace: ControllerNamespace = OWN_NAMESPACE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.TEXT,
    filename: Annotated[
        str | None,
        typer.Option("--filename", "-f", help="In place of JOB: a manifest, or - for stdin. Nothing is submitted."),
    ] = None,
) -> None:
    """Say why a job waits or was stopped, when it starts, and what would help."""
    from fairtime.commands.display import say
    from fairtime.commands.explain.answer import render
    from fairtime.commands.explain.causes import explain_job
    from fairtime.commands.explain.gather import gather
    from fairtime.commands.explain.lookup import JobName
    from fairtime.commands.explain.manifests import foresee, read_manifests
    from fairtime.commands.outage import in_json, warn_of_outage
    from fairtime.kube.caller import Caller
    from fairtime.kueue.reader import advising

    if (job is None) == (filename is None):
        raise InputError([Problem("it takes either a job's name or a manifest", "write JOB, or -f FILE", "explain")])
    asked = read_manifests(filename) if filename is not None else JobName.parse(job or "")
    with advising():
        caller = Caller(kubeconfig, context)
        namespace = job_namespace(caller, namespace)
        outage = warn_of_outage(caller, controller_namespace)
        if isinstance(asked, JobName):
            explanations = [explain_job(gather(caller, namespace, asked, controller_namespace))]
        else:
            explanations = foresee(caller, asked, namespace, controller_namespace)
    if output is Format.JSON:
        items = [each.model_dump(by_alias=True, mode="json") for each in explanations]
        result = items[0] if filename is None else {"items": items}
        print(json.dumps(result | in_json(outage), indent=2, ensure_ascii=False))
    else:
        width = min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST) if sys.stdout.isatty() else None
        say(*"\n\n".join(render(each, width) for each in explanations).splitlines())
