"""`fairtime validate`: check a budget file, with no cluster."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from fairtime.commands.options import Format, Output
from fairtime.model.errors import InputError


def validate(
    file: Annotated[Path, typer.Argument(help="A YAML file that holds one BudgetTree.", readable=False)],
    output: Output = Format.TEXT,
) -> None:
    """Check a budget file and show what each budget comes to. Needs no cluster."""
    from fairtime.budget import load_tree, warnings_for
    from fairtime.commands.validate_text import as_json, as_text

    try:
        tree = load_tree(file)
    except InputError as error:
        if output is Format.TEXT:
            raise
        print(json.dumps({"valid": False, "problems": [asdict(problem) for problem in error.problems]}, indent=2))
        raise typer.Exit(2) from None

    warnings = [replace(warning, source=str(file)) for warning in warnings_for(tree)]
    if output is Format.JSON:
        verdict = {"valid": True, "problems": [], "warnings": [asdict(warning) for warning in warnings]}
        print(json.dumps(verdict | as_json(tree), indent=2))
        return
    print(as_text(tree))
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)
