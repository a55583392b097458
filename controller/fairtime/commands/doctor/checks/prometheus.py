"""Whether Prometheus measures usage, keeps it, and watches over the rest."""

from collections.abc import Iterator

from fairtime.commands.doctor.facts import Facts, UnknownError, known
from fairtime.commands.doctor.findings import Finding, error, some, warning
from fairtime.kueue.observe.fields import seconds
from fairtime.model.durations import format_duration
from fairtime.model.errors import Problem
from fairtime.model.usage import Usage
from fairtime.usage.reading import expected_coverage

_TOLERATED_GAP = 0.02
"""Of the usage window. The alert FairtimeUsageGap has the same figure."""
_OUR_RULES = "FairtimeControllerDown"


def usage(facts: Facts) -> Iterator[Finding]:
    if (leaders := known(facts.leaders)) is None:
        fix = "have it scrape the Service fairtime-metrics, and check --prometheus-selector"
        yield error("Prometheus scrapes no replica of the controller, so nobody is charged", fix)
    elif leaders > 1:
        cause = f"Prometheus has {leaders} leaders, so the usage of several clusters may be mixed"
        yield error(cause, "pick one cluster with --prometheus-selector, here and for the controller")
    reading = known(facts.usage)
    if isinstance(reading, Problem):
        yield error(reading.cause, reading.fix)
        return
    window, covered = known(facts.tree).rules.usage_window, reading.coverage if reading else 0.0
    followed = known(facts.followed)
    expected = expected_coverage(window, seconds(followed.created), facts.now) if followed else 0.0
    if covered < expected - _TOLERATED_GAP:
        cause = f"Prometheus covers {covered:.0%} of the last {format_duration(window)}, and should {expected:.0%}"
        yield warning(cause, "give it persistent storage and enough retention; a past outage leaves with the window")


def retention(facts: Facts) -> Iterator[Finding]:
    whole = isinstance(facts.usage, Usage) and facts.usage.coverage > 1 - _TOLERATED_GAP
    if whole and isinstance(facts.retention, UnknownError):  # The store does not say, but has shown it.
        return
    kept, window = known(facts.retention), known(facts.tree).rules.usage_window
    if kept < window:
        cause = f"Prometheus keeps {format_duration(kept)}, and the usage window is {format_duration(window)}"
        yield error(cause, "raise its retention, or shorten usageWindow")


def alert_rules(facts: Facts) -> Iterator[Finding]:
    loaded = known(facts.alert_rules)
    if _OUR_RULES not in loaded:
        yield warning("Prometheus lacks fairtime's alert rules", "load manifests/monitoring/fairtime.rules.yaml")
    if missing := set(known(facts.tree).health.alerts) - loaded:
        fix = "load manifests/monitoring/gpu-faults.rules.yaml, or correct health.alerts in the BudgetTree"
        yield warning(f"Prometheus has no rule {some(missing)}, so no host is drained for it", fix)
