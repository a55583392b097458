"""How each host is: its faults, and what still runs or is about to run there.

A fault is a firing alert or a node condition that the tree names. Exporters spell a host in many ways, so an alert
counts only if it fits exactly one Node: draining the wrong host is worse than reporting a stray alert.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from fairtime.health.review import Caps, NodeHealth, Stay
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.nodes import Node
from fairtime.kueue.observe.snapshot import Observation
from fairtime.model.health import Alert, HostRecord
from fairtime.model.jobs import Job, Phase
from fairtime.model.tree import DatedReservation

_HOST_LABELS = ("Hostname", "hostname")
"""dcgm-exporter's own. Unless it is told its Node, they hold the name of its pod."""
_NODE_LABELS = ("exported_node", "node", "kubernetes_node", "instance")
"""Only the first that is present counts: the later ones may name where the exporter runs, which is another host."""
_DETAILS = ("gpu", "xid")


@dataclass(frozen=True)
class Alerted:
    symptoms: Mapping[str, frozenset[str]]
    """By the Node's name."""
    strays: tuple[tuple[str, str], ...]
    """Each an alert's name, and the host that it names, which is no Node or more than one."""


def match_alerts(alerts: Iterable[Alert], nodes: Iterable[Node]) -> Alerted:
    directory = _Directory(nodes)
    symptoms: dict[str, frozenset[str]] = defaultdict(frozenset)
    strays = set()
    for alert in alerts:
        hosts = _values(alert, _HOST_LABELS) + _values(alert, _NODE_LABELS)[:1]
        if node := next(filter(None, map(directory.find, hosts)), None):
            symptoms[node] |= {_fault_name(alert)}
        else:
            strays.add((alert.name, hosts[0] if hosts else ""))
    return Alerted(dict(symptoms), tuple(sorted(strays)))


class _Directory:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self._names: dict[str, set[str]] = {}
        self._aliases: dict[str, set[str]] = defaultdict(set)
        self._short: dict[str, set[str]] = defaultdict(set)
        for node in nodes:
            self._names[node.name] = {node.name}
            for alias in map(str.lower, (node.name, node.host, *node.addresses)):
                self._aliases[alias].add(node.name)
                self._short[_without_domain(alias)].add(node.name)

    def find(self, text: str) -> str | None:
        host = _without_port(text).lower()
        found = (
            self._names.get(host)
            or self._aliases.get(host)
            or self._short.get(host)
            or self._aliases.get(_without_domain(host), set())
        )
        return next(iter(found)) if len(found) == 1 else None


def _values(alert: Alert, labels: Iterable[str]) -> list[str]:
    return [alert.labels[label] for label in labels if alert.labels.get(label)]


def _without_port(text: str) -> str:
    if text.startswith("["):
        return text[1:].partition("]")[0]
    return text.partition(":")[0] if text.count(":") == 1 else text


def _without_domain(host: str) -> str:
    """An IP address has none."""
    return host if host.replace(".", "").isdecimal() else host.partition(".")[0]


def _fault_name(alert: Alert) -> str:
    """It leaves out labels such as `pod`, which change while the fault stays the same."""
    details = ", ".join(f"{label} {alert.labels[label]}" for label in _DETAILS if label in alert.labels)
    return f"{alert.name} ({details})" if details else alert.name


def read_health(observation: Observation, alerted: Alerted, alerts_known: bool) -> Iterator[NodeHealth]:
    """For the hosts of each pool, and for those that left their pool with fairtime's marks on them."""
    cluster, tree, now = observation.cluster, observation.snapshot.tree, observation.snapshot.now
    maintenance = [each for each in tree.reservations if not each.holder and each.holds(now)]
    pool_of = {node.name: pool for pool, nodes in observation.pools.nodes.items() for node in nodes}
    starting, busy = _starting(cluster), _busy(observation)
    for node in cluster.nodes:
        pool = pool_of.get(node.name, "")
        if not pool and not _marked(node):
            continue
        jobs = observation.snapshot.pools[pool].tenants.get(node.host, {}) if pool else {}
        held = {f"{kind}={status}" for kind, status in tree.health.conditions if node.conditions.get(kind) == status}
        yield NodeHealth(
            node=node.name,
            pool=pool,
            record=node.record,
            symptoms=alerted.symptoms.get(node.name, frozenset()) | held,
            observed=alerts_known and node.ready,
            tainted=node.tainted,
            starting=node.host in starting,
            occupied=bool(jobs) or node.name in busy,
            stays=tuple(_stay(job) for job in jobs if job.phase is Phase.RUNNING),
            caps=Caps.of(tree, pool),
            maintenance=_last_to_end(maintenance, node, pool),
        )


def _marked(node: Node) -> bool:
    return node.record != HostRecord() or node.tainted or node.drained


def _stay(job: Job) -> Stay:
    """A job that was promised notice may stay beyond its window. A replacement borrows its forerunner's guarantee."""
    return Stay(max(job.protected_until, job.stop_at or 0), job.covered or bool(job.replaces), bool(job.disrupts))


def _last_to_end(maintenance: Iterable[DatedReservation], node: Node, pool: str) -> DatedReservation | None:
    own = (each for each in maintenance if each.pool in (None, pool) and each.names(node.name, node.labels))
    return max(own, key=lambda each: each.end, default=None)


def _starting(cluster: ClusterSnapshot) -> set[str]:
    """The hosts on which Kueue has placed a pod that is not bound yet."""
    host_of = {node.name: node.host for node in cluster.nodes}
    pods = [pod for pod in cluster.pods if pod.workload and pod.deleted_at is None]
    bound = Counter(pod.workload for pod in pods)
    bound_on = Counter((pod.workload, host_of.get(pod.node)) for pod in pods)
    hosts = set()
    for workload in cluster.holders:
        if workload.placements and bound[key := workload.key] < sum(pod_set.pods for pod_set in workload.pod_sets):
            placed: Counter[str] = Counter()
            for placement in workload.placements:
                placed[placement.host] += placement.pods
            hosts |= {host for host, count in placed.items() if bound_on[key, host] < count}
    return hosts


def _busy(observation: Observation) -> set[str]:
    """The Nodes with a pod that a repair would harm: one of fairtime's jobs, or anyone's that holds a GPU."""
    gpus = {resource for pool in observation.snapshot.tree.pools for resource in pool.costs}
    ours = f"{names.node('')}."
    pods = observation.cluster.pods
    return {
        pod.node
        for pod in pods
        if observation.cluster.queue_of(pod).startswith(ours) or any(map(pod.requests.get, gpus))
    }
