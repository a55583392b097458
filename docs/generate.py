"""Rewrites the plot, and the CLI reference from the commands, so that it cannot say what `--help` does not."""

from collections.abc import Iterator
from enum import Enum
from pathlib import Path

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption
from typer.main import get_group

from docs.plot import PLOT, plot
from fairtime.commands.app import app

COMMAND = "python -m docs.generate"
PAGE = Path(__file__).parent / "reference" / "cli.md"

_INTRODUCTION = f"""\
<!-- Generated from the commands. Do not edit; run: {COMMAND} -->

# Commands

`fairtime --version` prints the version, and every command takes `--help`. `kubectl fairtime` is the same program.
Bad input exits 2, with its cause and its fix on standard error.

| Command | For | What it does |
|---|---|---|
"""


def cli_reference() -> str:
    group = get_group(app)
    commands = {name: command for name, command in group.commands.items() if isinstance(command, TyperCommand)}
    overview = "".join(
        _row(f"[`{name}`](#fairtime-{name})", command.rich_help_panel or "", command.get_short_help_str(limit=200))
        for name, command in commands.items()
    )
    sections = ("".join(_section(group, name, command)) for name, command in commands.items())
    return _INTRODUCTION + overview + "".join(sections)


def _section(group: TyperGroup, name: str, command: TyperCommand) -> Iterator[str]:
    context = group.context_class(command)
    yield f"\n## fairtime {name}\n\n{command.help}\n\n| Argument or flag | Meaning | Default |\n|---|---|---|\n"
    for each in command.params:
        if isinstance(each, TyperArgument):
            yield _row(f"`{each.metavar or each.opts[0].upper()}`", each.help or "", _default(each))
        elif isinstance(each, TyperOption):
            value = "" if each.is_flag else f" {each.metavar or each.display_type(context)}"
            yield _row(f"`{', '.join(each.opts)}{value}`", each.help or "", _default(each))


def _default(parameter: TyperArgument | TyperOption) -> str:
    if parameter.required:
        return "required"
    value = parameter.default.value if isinstance(parameter.default, Enum) else parameter.default
    sources = [f"`${parameter.envvar}`"] if parameter.envvar else []
    if value is not False and value not in (None, ""):
        sources.append(f"`{value}`")
    return ", then ".join(sources)


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


if __name__ == "__main__":
    PAGE.write_text(cli_reference())
    PLOT.write_text(plot())
