"""The `fairtime` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import io
import sys

import typer

from fairtime.cli.drain import drain
from fairtime.cli.run import run
from fairtime.cli.simulate import simulate
from fairtime.cli.status import status
from fairtime.cli.validate import validate
from fairtime.model.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _fairtime() -> None:
    """Budgets of GPU time for teams on Kubernetes with Kueue."""


for command in (run, validate, status, drain, simulate):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show is no reason to fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="fairtime")
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
