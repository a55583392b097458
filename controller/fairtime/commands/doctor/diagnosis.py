"""Every check, in the order in which they are reported, and their results as text and as JSON."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

from fairtime.commands.doctor import commitments, hosts, installation, monitoring
from fairtime.commands.doctor.facts import Facts, Finding, Severity, UnknownError, unchecked

Check = Callable[[Facts], Iterator[Finding]]

_ON_THE_CLUSTER: dict[str, Check] = {
    "kueue-version": installation.kueue_version,
    "kueue-settings": installation.kueue_settings,
    "controller": installation.controller,
    "rbac": installation.rights,
    "admission": installation.admission,
    "budget": installation.budget,
    "foreign-cohorts": installation.foreign_cohorts,
    "foreign-queues": installation.foreign_queues,
    "priority-classes": hosts.priority_classes,
    "foreign-pods": hosts.foreign_pods,
    "nodes": hosts.node_capacity,
    "autoscaling": hosts.autoscaling,
    "levels": hosts.levels,
    "prices": hosts.prices,
    "mig": hosts.mig_layouts,
    "guarantees": commitments.guarantees,
    "reservations": commitments.reservations,
}
ON_PROMETHEUS: dict[str, Check] = {
    "usage": monitoring.usage,
    "retention": monitoring.retention,
    "alert-rules": monitoring.alert_rules,
    "dcgm-hosts": monitoring.dcgm_hosts,
    "dcgm-pods": monitoring.dcgm_pods,
}
CHECKS = _ON_THE_CLUSTER | ON_PROMETHEUS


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


def diagnose(facts: Facts, skipped: Mapping[str, str]) -> list[Result]:
    """`skipped` says, for each check that is left out, why."""
    return [Result(name, skipped=skipped[name]) if name in skipped else examine(name, facts) for name in CHECKS]


def examine(name: str, facts: Facts) -> Result:
    """A check that comes to an unknown fact keeps what it has found so far."""
    findings: list[Finding] = []
    try:
        for finding in CHECKS[name](facts):
            findings.append(finding)
    except UnknownError as unknown:
        findings.append(unchecked(unknown.cause, unknown.fix))
    return Result(name, tuple(findings))


_INDENT = " " * 11


def as_json(results: Sequence[Result]) -> dict[str, object]:
    return {
        "clean": not any(result.findings for result in results),
        "checks": [{"check": result.check, "status": result.status} | asdict(result) for result in results],
    }


def as_text(results: Sequence[Result]) -> list[str]:
    lines = []
    for result in results:
        if not result.findings:
            lines.append(f"{result.status:<11}{result.check}" + (f": {result.skipped}" if result.skipped else ""))
        for finding in result.findings:
            lines += [f"{finding.severity:<11}{result.check}: {finding.cause}.", f"{_INDENT}Fix: {finding.fix}."]
    counts = Counter(result.status for result in results)
    tally = ", ".join(f"{counts[status]} {status}" for status in ("ok", *Severity, "skipped") if counts[status])
    return [*lines, "", f"{len(results)} checks: {tally}."]
