"""The `fairtime` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import io
import sys
from typing import Annotated

import typer

from fairtime.cli.doctor import doctor
from fairtime.cli.drain import drain
from fairtime.cli.explain import explain
from fairtime.cli.import_ import import_
from fairtime.cli.pause import pause, resume
from fairtime.cli.plan import plan
from fairtime.cli.report import report
from fairtime.cli.run import run
from fairtime.cli.simulate import simulate
from fairtime.cli.status import status
from fairtime.cli.uninstall import uninstall
from fairtime.cli.validate import validate
from fairtime.model.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fairtime {version('fairtime')}")
        raise typer.Exit


@app.callback()
def _fairtime(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    """Budgets of GPU time for teams on Kubernetes with Kueue."""


_COMMANDS = {
    "Researchers": (explain, status),
    "Managers": (validate, plan, report, simulate),
    "Operators": (run, doctor, drain, pause, resume, import_, uninstall),
}
for audience, commands in _COMMANDS.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=audience)(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show is no reason to fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="fairtime")
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
