"""Whether dcgm-exporter's series can be traced to hosts, for drains, and to pods, for idle GPUs."""

from collections.abc import Iterator

from fairtime.commands.doctor.facts import Facts, known
from fairtime.commands.doctor.findings import Finding, some, unchecked, warning
from fairtime.health.alerted import match_alerts
from fairtime.model.health import Alert
from fairtime.model.pools import Pool
from fairtime.usage.idle import UTILISATION_METRICS, pod_of

FAULT_METRIC = "DCGM_FI_DEV_XID_ERRORS"
METRICS = (FAULT_METRIC, *UTILISATION_METRICS)

_SCRAPE = "run dcgm-exporter on every GPU node, and have this Prometheus scrape it"


def hosts(facts: Facts) -> Iterator[Finding]:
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


def pods(facts: Facts) -> Iterator[Finding]:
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
    nvidia = (pool for pool in pools.by_name.values() if any(name.startswith("nvidia.com/") for name in pool.costs))
    return {node.name: pool for pool in nvidia for node in pools.nodes[pool.name] if node.usable}
