"""Looks one job up, with the caller's own rights: a name to a Dossier.

`fairtime explain`: why a job waits, and until when.
"""

import shutil
import sys
from typing import Annotated

import typer

from fairtime.commands.options import OWN_NAMESPACE, Context, Format, Kubeconfig, Output

_NARROWEST, _WIDEST = 40, 120


def explain(
    job: Annotated[str, typer.Argument(help="NAME or KIND/NAME, of a job of any kind or of a pod.", metavar="JOB")],
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="The job's namespace. By default the kubeconfig's.")
    ] = None,
    controller_namespace: Annotated[
        str, typer.Option(envvar="FAIRTIME_NAMESPACE", help="The namespace that fairtime is installed in.")
    ] = OWN_NAMESPACE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Output = Format.TEXT,
) -> None:
    """Say why a job waits or was stopped, when it starts, and what would help."""
    from fairtime.commands.explain.answer import render
    from fairtime.commands.explain.causes import explain_job
    from fairtime.commands.explain.gather import gather
    from fairtime.commands.explain.lookup import Caller, Wanted, checked_namespace
    from fairtime.kueue.reader import advising

    wanted = Wanted.parse(job)
    home = checked_namespace(controller_namespace, "--controller-namespace")
    with advising():
        caller = Caller(kubeconfig, context)
        namespace = checked_namespace(caller.default_namespace() if namespace is None else namespace, "--namespace")
        explanation = explain_job(gather(caller, namespace, wanted, home))
    if output is Format.JSON:
        print(explanation.model_dump_json(by_alias=True, indent=2))
    else:
        width = min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)
        print(render(explanation, width if sys.stdout.isatty() else None))
