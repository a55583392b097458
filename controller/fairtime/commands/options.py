"""Options that several commands share."""

import re
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fairtime.model.durations import parse_duration
from fairtime.model.errors import InputError, Problem

OWN_NAMESPACE = "fairtime-system"
_LONGEST_LINE = 200
_ADDRESS = re.compile(r"(\[(?P<ipv6>[^\[\]]*:[^\[\]]*)\]|(?P<host>[^:\[\]]*)):(?P<port>[0-9]{1,5})")


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
Kubeconfig = Annotated[
    Path | None, typer.Option(help="By default $KUBECONFIG, then ~/.kube/config, then the pod's service account.")
]
Context = Annotated[str | None, typer.Option(help="The kubeconfig context to use.")]
Namespace = Annotated[
    str, typer.Option(envvar="FAIRTIME_NAMESPACE", help="The namespace that fairtime is installed in.")
]


def positive_duration(text: str, flag: str) -> float:
    with suppress(ValueError):
        if seconds := parse_duration(text):
            return seconds
    raise InputError([Problem(f"{text!r} is not a time above zero", "write it like 2s, 30m or 1h30m", flag)])


def address(text: str, flag: str) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(text)
    if not (found and int(found["port"]) < 2**16):
        fix = "write HOST:PORT, [IPV6]:PORT, or :PORT for all hosts"
        raise InputError([Problem(f"{text!r} is not an address", fix, flag)])
    return found["ipv6"] or found["host"], int(found["port"])


def one_line(text: str, flag: str) -> str:
    if not (text.strip() and text.isprintable() and len(text) <= _LONGEST_LINE):
        fix = f"write one line of 1 to {_LONGEST_LINE} characters"
        raise InputError([Problem("it is empty, too long, or not printable", fix, flag)])
    return text
