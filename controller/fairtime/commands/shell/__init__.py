"""`fairtime shell`: a debug job, and a terminal in it for as long as the job and its `session` last."""

import shutil
from dataclasses import replace
from typing import Annotated

import typer

from fairtime.commands.display import warn
from fairtime.commands.options import (
    OWN_NAMESPACE,
    Context,
    ControllerNamespace,
    Kubeconfig,
    positive_duration,
)
from fairtime.commands.submit import flags
from fairtime.model.durations import format_duration
from fairtime.model.errors import InputError, Problem

_BEST_SHELL = ["sh", "-c", "if command -v bash >/dev/null; then exec bash; else exec sh; fi"]


def shell(
    command: Annotated[list[str] | None, typer.Argument(help="What to run. By default bash, or else sh.")] = None,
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
    min_runtime: Annotated[
        str | None, typer.Option(help="Its window. By default the longest that a debug job may have.")
    ] = None,
    linger: Annotated[str, typer.Option(help="How long the job outlives a client that is killed or cut off.")] = "2m",
    controller_namespace: ControllerNamespace = OWN_NAMESPACE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Open a terminal on a GPU, in a debug job that is deleted when you leave."""
    from fairtime.commands.line import LineReader
    from fairtime.commands.shell.session import adapt, debug_window, is_debug, run_session
    from fairtime.commands.submit.request import Mount, Request, environment, fresh_name
    from fairtime.commands.submit.submission import prepare, survey
    from fairtime.kube.caller import Caller
    from fairtime.kueue.reader import advising

    seconds = positive_duration(linger, "--linger")
    request = Request(
        name=fresh_name(["shell"]),
        command=["sleep", "infinity"],
        image=image,
        gpus=gpus,
        one_host=True,
        mig_profile=mig_profile,
        cpu=cpu,
        memory=memory,
        mounts=[*map(Mount.parse, volumes or ())],
        env=environment(env or ()),
        workdir=workdir,
    )
    if not (program := shutil.which("kubectl")):
        raise InputError([Problem("the terminal is kubectl's, and that is not on the PATH", "install kubectl")])
    kubectl = [
        program,
        *(f"--{flag}={value}" for flag, value in (("kubeconfig", kubeconfig), ("context", context)) if value),
    ]
    with advising():
        caller = Caller(kubeconfig, context)
        reader = LineReader(caller, controller_namespace)
        reader.warn_of_outage()
        site = survey(caller, reader, namespace, queue, pool, template)
        window = debug_window(site.where) if min_runtime is None else min_runtime
        # With no notice, and back in line after a stop: only a Job that runs can run out of time.
        terms = {"min-runtime": window, "notice": "0", "resumable": "true", "guaranteed": "false"}
        submission = prepare(caller, site, replace(request, terms=terms))
        if not is_debug(submission, window):
            rules = site.where.rules
            bounds = f"{site.where.pool.describe(rules.debug_gpus)} and {format_duration(rules.debug_window)}"
            warn(f"A debug job has a window, and at most {bounds}. This one waits like any other job.")
        adapt(submission.objects[0], seconds)
        raise typer.Exit(run_session(caller, submission, kubectl, command or _BEST_SHELL, seconds))
