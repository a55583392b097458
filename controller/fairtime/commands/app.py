"""The `fairtime` command: lists the subcommands, and turns bad input into a message and the exit code 2."""

import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from fairtime.commands.bypass import bypass, watchdog
from fairtime.commands.display import warn
from fairtime.commands.doctor import doctor
from fairtime.commands.drain import drain
from fairtime.commands.explain import explain
from fairtime.commands.extend import extend
from fairtime.commands.import_ import import_
from fairtime.commands.jobs import jobs
from fairtime.commands.pause import pause, resume
from fairtime.commands.plan import plan
from fairtime.commands.report import report
from fairtime.commands.run import run
from fairtime.commands.shell import shell
from fairtime.commands.simulate import simulate
from fairtime.commands.status import status
from fairtime.commands.submit import submit
from fairtime.commands.uninstall import uninstall
from fairtime.commands.validate import validate
from fairtime.model.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


class _Command(TyperCommand):
    def make_parser(self, ctx: Any) -> Any:
        """It takes `-o=json` as kubectl does. Only a long flag is parted from its value at a `=`, so all are long."""
        parser = super().make_parser(ctx)
        parser._long_opt |= parser._short_opt
        return parser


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
    "Researchers": (submit, shell, jobs, explain, extend, status),
    "Managers": (validate, plan, report, simulate),
    "Operators": (run, doctor, drain, pause, resume, bypass, watchdog, import_, uninstall),
}
for audience, commands in _COMMANDS.items():
    for command in commands:
        # As with srun, all that follows the name of the program to run is that program's.
        settings = {"allow_interspersed_args": command not in (submit, shell)}
        name = command.__name__.rstrip("_")
        app.command(name, cls=_Command, rich_help_panel=audience, context_settings=settings)(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show is no reason to fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="fairtime")
    except InputError as error:
        warn(*str(error).split("\n"))
        sys.exit(2)
