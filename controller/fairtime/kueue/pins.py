"""Tells Kueue which hosts a job's turn is on.

Left to itself, Kueue picks hosts and victims by its own rules, and two handovers take each other's GPUs. A pin is a
node affinity added to the Workload's copy of the pod template. It never reaches the job or its pods.
"""

from collections.abc import Iterable
from typing import NamedTuple

from fairtime.kube.kinds import Object
from fairtime.kueue.names import HOSTNAME, PREFIX

_MARKER = f"{PREFIX}pin"
"""No node has this label. It shows where the job's own expressions end, and changing its value wakes Kueue."""
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Outside(NamedTuple):
    """Hosts in no pool of GPUs, and a label of the pool's that they lack, by which Kueue passes over its flavor."""

    hosts: tuple[str, ...]
    key: str
    value: str


def required_terms(affinity: Object) -> list[Object]:
    terms: list[Object] = affinity.get("nodeAffinity", {}).get(REQUIRED, {}).get("nodeSelectorTerms", [])
    return terms


def pin(affinity: Object, hosts: Iterable[str], nonce: str, outside: Outside | None = None) -> Object:
    """A pod set with no pods left has no hosts."""
    ours = [{"key": _MARKER, "operator": "NotIn", "values": [nonce]}]
    if names := sorted(set(outside.hosts if outside else hosts)):
        ours.append({"key": HOSTNAME, "operator": "In", "values": names})
    if outside:
        ours.append({"key": outside.key, "operator": "NotIn", "values": [outside.value]})
    terms = required_terms(affinity) or [{}]
    return _with_terms(
        affinity, [term | {"matchExpressions": term.get("matchExpressions", []) + ours} for term in terms]
    )


def unpin(affinity: Object) -> tuple[Object, str | None]:
    """The job's own affinity, and the nonce of the pin that was on it."""
    nonce, terms = None, []
    for term in required_terms(affinity):
        expressions = term.get("matchExpressions", [])
        markers = (index for index, each in enumerate(expressions) if each["key"] == _MARKER and each.get("values"))
        cut = next(markers, len(expressions))
        if cut < len(expressions):
            nonce = expressions[cut]["values"][0]
        if own := _pruned(term | {"matchExpressions": expressions[:cut]}):
            terms.append(own)
    return (affinity, None) if nonce is None else (_with_terms(affinity, terms), nonce)


def _with_terms(affinity: Object, terms: list[Object]) -> Object:
    nodes = affinity.get("nodeAffinity", {}) | {REQUIRED: {"nodeSelectorTerms": terms} if terms else None}
    return _pruned(affinity | {"nodeAffinity": _pruned(nodes)})


def _pruned(mapping: Object) -> Object:
    return {key: value for key, value in mapping.items() if value}
