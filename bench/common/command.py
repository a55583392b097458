"""How a benchmark starts, keeps its figures and exits: 0 if it met its bounds, 1 if not, 2 if it could not tell."""

import json
import signal
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import typer

from bench.common.machine import describe_machine
from e2e.stack import StackError
from e2e.stack.tools import CHECKOUT
from fairtime.model.errors import InputError, Problem

RESULTS = CHECKOUT / ".local" / "bench"


def run(benchmark: Callable[..., None]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the stack is stopped.
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(benchmark)
    try:
        app()
    except (InputError, StackError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)


def prepare(folder: Path) -> None:
    """To be called before measuring, so that a bad folder does not cost the results."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        problem = Problem(f"it cannot be made a folder: {error.strerror}", "choose another --out", str(folder))
        raise InputError([problem]) from None


def keep(figures: Mapping[str, object], folder: Path) -> Path:
    path = folder / "figures.json"
    path.write_text(json.dumps({"machine": describe_machine(), **figures}, indent=2) + "\n")
    return path
