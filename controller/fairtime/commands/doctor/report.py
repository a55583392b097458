"""The results, as text and as JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from fairtime.commands.doctor.findings import Result, Severity
from fairtime.model.wording import printable

_INDENT = " " * 11


def as_json(results: Sequence[Result]) -> dict[str, object]:
    return {
        "clean": not any(result.findings for result in results),
        "checks": [{"check": result.check, "status": result.status} | asdict(result) for result in results],
    }


def as_text(results: Sequence[Result]) -> str:
    lines = []
    for result in results:
        if not result.findings:
            lines.append(f"{result.status:<11}{result.check}" + (f": {result.skipped}" if result.skipped else ""))
        for finding in result.findings:
            lines += [f"{finding.severity:<11}{result.check}: {finding.cause}.", f"{_INDENT}Fix: {finding.fix}."]
    counts = Counter(result.status for result in results)
    tally = ", ".join(f"{counts[status]} {status}" for status in ("ok", *Severity, "skipped") if counts[status])
    return "\n".join(map(printable, [*lines, "", f"{len(results)} checks: {tally}."]))
