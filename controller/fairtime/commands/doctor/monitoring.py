"""Checks of Prometheus: whether it measures usage, keeps it, has the alert rules, and can trace each GPU."""

from collections.abc import Iterator

from fairtime.commands.doctor.facts import Facts, Finding, UnknownError, error, known, some, unchecked, warning
from fairtime.health.signals import match_alerts
from fairtime.kueue.observe.fields import seconds
from fairtime.model.durations import format_duration
from fairtime.model.errors import Problem
from fairtime.model.health import Alert
from fairtime.model.pools import Pool
from fairtime.model.usage import Usage
from fairtime.usage.idle import UTILISATION_METRICS, pod_of
from fairtime.usage.reading import expected_coverage

_TOLERATED_GAP = 0.02
"""Of the usage window. The alert FairtimeUsageGap has the same figure."""
_OUR_RULES = "FairtimeControllerDown"


FAULT_METRIC = "DCGM_FI_DEV_XID_ERRORS"
METRICS = (FAULT_METRIC, *UTILISATION_METRICS)

_SCRAPE = "run dcgm-exporter on every GPU node, and have this Prometheus scrape it"


def usage(facts: Facts) -> Iterator[Finding]:
    if (leaders := known(facts.leaders)) is None:
        fix = "have it scrape the Service fairtime-metrics, and check --prometheus-selector"
        yield error("Prometheus scrapes no replica of the controller, so usage comes only from the daily totals", fix)
    elif leaders > 1:
        cause = f"Prometheus has {leaders} leaders, so the usage of several clusters may be mixed"
        yield error(cause, "pick one cluster with --prometheus-selector, here and for the controller")
    reading = known(facts.usage)
    if isinstance(reading, Problem):
        yield error(reading.cause, reading.fix)
        return
    if problem := facts.users_problem:
        yield warning(f"a team's users do not take turns by their usage, because {problem.cause}", problem.fix)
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


def dcgm_hosts(facts: Facts) -> Iterator[Finding]:
    """Whether dcgm-exporter's series can be traced to hosts, for drains."""
    series, watched = known(facts.gpu_series), _nvidia_hosts(facts)
    # As the alerts that come of them will be matched.
    matched = match_alerts((Alert("", labels) for labels in series), known(facts.nodes))
    if strays := [host or "(no label)" for _, host in matched.strays]:
        cause = f"dcgm-exporter names hosts that fit no one Node, so their faults drain nothing: {some(strays)}"
        yield warning(cause, "set NODE_NAME in its pods from spec.nodeName, or relabel the Node's name into `node`")
    if silent := watched.keys() - matched.symptoms.keys():
        yield warning(f"no series of dcgm-exporter names {some(silent)}, so their faults go unseen", _SCRAPE)
    if series and not any(labels["__name__"] == FAULT_METRIC for labels in series):
        yield warning(f"dcgm-exporter reports no {FAULT_METRIC}", "add it to the exporter's list of counters")


def dcgm_pods(facts: Facts) -> Iterator[Finding]:
    """Whether they can be traced to pods, for idle GPUs."""
    series = [labels for labels in known(facts.gpu_series) if labels["__name__"] in UTILISATION_METRICS]
    if not (watched := _nvidia_hosts(facts)):
        return
    if not series:
        yield warning(f"Prometheus has no {' or '.join(UTILISATION_METRICS)}, so idle GPUs go unseen", _SCRAPE)
        return
    running = (pod for pod in known(facts.pods) if pod.running and pod.node in watched)
    holders = {pod.key for pod in running if watched[pod.node].units_of(pod.requests)}
    if not holders:
        yield unchecked("no pod holds a GPU, so the labels that name pods cannot be tried", "ask again while one runs")
    elif holders.isdisjoint(map(pod_of, series)):
        cause = "neither `pod` nor `exported_pod` names a pod that holds a GPU, so idle GPUs go unseen"
        yield warning(cause, "set DCGM_EXPORTER_KUBERNETES=true, and keep its labels `namespace` and `pod`")


def _nvidia_hosts(facts: Facts) -> dict[str, Pool]:
    pools = facts.pools()
    nvidia = (
        pool
        for pool in pools.by_name.values()
        if any(pool.in_kueue(name).startswith("nvidia.com/") for name in pool.costs)
    )
    return {node.name: pool for pool in nvidia for node in pools.nodes[pool.name] if node.usable}
