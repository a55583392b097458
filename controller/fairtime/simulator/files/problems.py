"""How the readers say what is wrong."""

from collections.abc import Collection, Iterator
from pathlib import Path

from fairtime.model.errors import InputError, Problem, closest, show

Flaws = Iterator[tuple[str, str]]
"""Causes, each with its fix."""


def refusal(path: Path, cause: str, fix: str, line: int | None = None) -> InputError:
    """For a problem after which nothing more of the file can be read."""
    return InputError([Problem(cause, fix, str(path), line)])


def unknown(name: str, noun: str, known: Collection[str]) -> tuple[str, str]:
    """The cause and the fix for a field `noun` that names something that budget.yaml lacks."""
    meant = closest(name, known)
    hint = f" (did you mean {meant!r}?)" if meant else ""
    return f"{noun}: no {noun} is named {show(name)}{hint}", f"name a {noun} in budget.yaml, or add it there"
