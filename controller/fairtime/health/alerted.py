"""Which Node an alert is about, however its labels spell the host."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from fairtime.kueue.observe.nodes import Node
from fairtime.model.health import Alert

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
