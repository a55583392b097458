"""The flags that `submit` and `shell` share."""

from typing import Annotated

import typer

_POD, _WHERE = "The pod", "Where it runs"

Image = Annotated[str | None, typer.Option(help="By default the template's.", rich_help_panel=_POD)]
Gpus = Annotated[
    int | None, typer.Option(min=0, help="How many of the pool's devices in all. By default 1.", rich_help_panel=_POD)
]
MigProfile = Annotated[str | None, typer.Option(help="In a pool with several, such as 1g.10gb.", rich_help_panel=_POD)]
Cpu = Annotated[str | None, typer.Option(help="Cores for each pod, such as 16.", rich_help_panel=_POD)]
Memory = Annotated[str | None, typer.Option(help="Memory for each pod, such as 64Gi.", rich_help_panel=_POD)]
Volumes = Annotated[
    list[str] | None,
    typer.Option(
        "--volume",
        "-v",
        help="CLAIM:/PATH, CLAIM:/PATH:ro, secret/NAME:/PATH or configmap/NAME:/PATH; may be repeated.",
        rich_help_panel=_POD,
    ),
]
Env = Annotated[
    list[str] | None,
    typer.Option("--env", "-e", help="NAME=VALUE, or NAME to pass yours on; may be repeated.", rich_help_panel=_POD),
]
Workdir = Annotated[str | None, typer.Option(help="The folder that the command starts in.", rich_help_panel=_POD)]
TemplateName = Annotated[
    str | None,
    typer.Option(
        "--template",
        help="A pod template: its name in the cluster, a file, or none. By default your team's, if it has one.",
        rich_help_panel=_POD,
    ),
]

JobNamespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="By default the kubeconfig's.", rich_help_panel=_WHERE)
]
Queue = Annotated[
    str | None,
    typer.Option(help="A team's queue, or spare. By default the namespace's one team.", rich_help_panel=_WHERE),
]
Pools = Annotated[
    str | None,
    typer.Option(
        "--pool",
        help="One, or several such as a,b in order of preference. By default the queue's.",
        rich_help_panel=_WHERE,
    ),
]
GpusPerHost = Annotated[
    int | None, typer.Option(min=1, help="GPUs for each pod. By default as many as a host has.", rich_help_panel=_WHERE)
]
Rack = Annotated[
    str | None,
    typer.Option(help="Keep it in one rack: any, prefer (if that is soon), or a rack's name.", rich_help_panel=_WHERE),
]
RackLevel = Annotated[
    str | None,
    typer.Option(help="The node label that --rack means. By default the pool's narrowest.", rich_help_panel=_WHERE),
]
