"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
Kubeconfig = Annotated[
    Path | None, typer.Option(help="By default $KUBECONFIG, then ~/.kube/config, then the pod's service account.")
]
Context = Annotated[str | None, typer.Option(help="The kubeconfig context to use.")]
