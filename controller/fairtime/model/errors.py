"""Bad input, described so that its author can mend it."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    cause: str
    fix: str
    source: str = ""
    """The file, flag or object that holds the input."""
    line: int | None = None

    def __str__(self) -> str:
        where = self.source + (f":{self.line}" if self.line else "")
        return f"{where}{': ' if where else ''}{self.cause}. Fix: {self.fix}."


class InputError(Exception):
    """Carries every problem found. The command line prints them and exits 2."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))
