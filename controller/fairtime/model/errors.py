"""Bad input, described so that its author can mend it.

Every complaint has a cause and a fix. A validator raises `RefusedError` for a value, which becomes a `Fault` at a
field's path, and then a `Problem` at a file's line. `InputError` carries all the problems, so one run shows them all.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from traceback import extract_tb

FieldPath = tuple[str | int, ...]

_LONGEST_QUOTE = 70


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


@dataclass(frozen=True)
class Fault:
    """What is wrong with one field, before it is known which file and line that field came from."""

    path: FieldPath
    cause: str
    fix: str


class RefusedError(ValueError):
    """Raised by a field's validator, so that its own cause and fix pass through pydantic."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause)
        self.cause, self.fix = cause, fix


def describe_failure(error: Exception) -> str:
    """An error that nobody expected, in one line for a bug report."""
    where = extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {str(error)[:200]} (in {where.name}, line {where.lineno})"


def shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def show(value: object) -> str:
    """A user's value, made fit for a message: one short line with no control characters."""
    match value:
        case dict():
            return "a mapping"
        case list():
            return "a list"
        case None:
            return "an empty value"
        case bool():
            return str(value).lower()
        case str():
            return repr(shorten(value))
    return repr(value)


def closest(word: str, known: Iterable[str]) -> str | None:
    """What `word` is most likely a misspelling of, if anything."""
    by_lower_case = {name.lower(): name for name in known}
    matches = get_close_matches(word[:_LONGEST_QUOTE].lower(), by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None
