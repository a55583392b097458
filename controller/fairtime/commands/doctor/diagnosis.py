"""Every check, in the order in which they are reported."""

from collections.abc import Callable, Iterator, Mapping

from fairtime.commands.doctor.checks import (
    controller,
    exporter,
    kueue,
    mig,
    nodes,
    prices,
    priorities,
    prometheus,
    queues,
)
from fairtime.commands.doctor.facts import Facts, UnknownError
from fairtime.commands.doctor.findings import Finding, Result, unchecked

Check = Callable[[Facts], Iterator[Finding]]

_ON_THE_CLUSTER: dict[str, Check] = {
    "kueue-version": kueue.version,
    "kueue-settings": kueue.settings,
    "controller": controller.running,
    "rbac": controller.rights,
    "admission": controller.admission,
    "budget": controller.budget,
    "foreign-cohorts": queues.in_our_cohorts,
    "foreign-queues": queues.on_our_hosts,
    "priority-classes": priorities.classes,
    "foreign-pods": priorities.foreign_pods,
    "nodes": nodes.capacity,
    "prices": prices.agree_with_labels,
    "mig": mig.fragmentation,
}
ON_PROMETHEUS: dict[str, Check] = {
    "usage": prometheus.usage,
    "retention": prometheus.retention,
    "alert-rules": prometheus.alert_rules,
    "dcgm-hosts": exporter.hosts,
    "dcgm-pods": exporter.pods,
}
CHECKS = _ON_THE_CLUSTER | ON_PROMETHEUS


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
