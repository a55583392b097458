"""What the checks have to say."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from fairtime.model.wording import abridged


class Severity(StrEnum):
    """The gravest first."""

    ERROR = "error"
    """A promise is broken, or jobs cannot start."""
    WARNING = "warning"
    """That may happen, or GPUs go to waste."""
    UNCHECKED = "unchecked"
    """The check could not run, or not to its end."""


@dataclass(frozen=True)
class Finding:
    severity: Severity
    cause: str
    fix: str


@dataclass(frozen=True)
class Result:
    check: str
    findings: tuple[Finding, ...] = ()
    skipped: str | None = None
    """How the caller left it out."""

    @property
    def status(self) -> str:
        found = {finding.severity for finding in self.findings}
        return next((str(each) for each in Severity if each in found), "skipped" if self.skipped else "ok")


def error(cause: str, fix: str) -> Finding:
    return Finding(Severity.ERROR, cause, fix)


def warning(cause: str, fix: str) -> Finding:
    return Finding(Severity.WARNING, cause, fix)


def unchecked(cause: str, fix: str) -> Finding:
    return Finding(Severity.UNCHECKED, cause, fix)


def some(names: Iterable[object]) -> str:
    return abridged(sorted({str(name) for name in names}))
