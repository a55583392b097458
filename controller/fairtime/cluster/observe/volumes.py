"""Where a pod's volumes let it run. Kueue does not look at them, and would send it elsewhere."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fairtime.cluster.client.kinds import STORAGE_CLASS, VOLUME, VOLUME_CLAIM, Key, Kind, Object
from fairtime.cluster.observe.admissibility import UnplaceableError, no_host
from fairtime.cluster.observe.nodes import Node, meets
from fairtime.model.reasons import Code

_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


class Claim(NamedTuple):
    volume: str
    """Empty until it is bound."""
    storage_class: str
    node: str
    """The Node for which a volume is being made."""


class Reach(NamedTuple):
    """The nodes that a volume can be used on. Volumes that are alike are equal, so a zone is worked out once."""

    terms: str = "[]"
    """Node selector terms, as JSON."""
    zones: tuple[tuple[str, str, str], ...] = ()
    """Older volumes say so in labels: each one's key, its present name, and its values."""

    def covers(self, node: Node) -> bool:
        terms = json.loads(self.terms)
        if terms and not any(meets(node, term) for term in terms):
            return False
        if not _ZONE_LABELS.keys() & node.labels.keys():
            return True
        return all(node.labels.get(old, node.labels.get(new)) in zones.split("__") for old, new, zones in self.zones)


def claims_of(spec: Object) -> tuple[str, ...]:
    volumes = spec.get("volumes") or ()
    return tuple(each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each)


def read_claim(obj: Object) -> Claim | None:
    """None once it is being deleted, since no new pod may use it."""
    metadata, spec = obj["metadata"], obj["spec"]
    annotations = metadata.get("annotations", {})
    bound = "pv.kubernetes.io/bind-completed" in annotations  # The scheduler goes by this, and not by the phase.
    node = annotations.get("volume.kubernetes.io/selected-node", "")
    claim = Claim(spec.get("volumeName", "") if bound else "", spec.get("storageClassName", ""), node)
    return None if "deletionTimestamp" in metadata else claim


def read_volume(obj: Object) -> Reach:
    terms = obj["spec"].get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", [])
    labels = obj["metadata"].get("labels", {})
    return Reach(
        json.dumps(terms), tuple((old, new, labels[old]) for old, new in _ZONE_LABELS.items() if old in labels)
    )


def read_storage_class(obj: Object) -> Reach | None:
    """Where it can make a volume for a pod that waits for one. None if it binds claims without waiting for a pod."""
    terms = [
        {"matchExpressions": [each | {"operator": "In"} for each in term.get("matchLabelExpressions", ())]}
        for term in obj.get("allowedTopologies") or ()
    ]
    return Reach(json.dumps(terms)) if obj.get("volumeBindingMode") == "WaitForFirstConsumer" else None


class Volumes:
    def __init__(self, objects: Mapping[Kind, Mapping[Key, Any]], nodes: Sequence[Node]) -> None:
        self._objects, self._nodes = objects, nodes
        self._covered: dict[Reach, frozenset[str]] = {}

    def hosts(self, namespace: str, claims: Iterable[str], among: frozenset[str], made_later: bool) -> frozenset[str]:
        """Those from which a pod can use all of its claims. Raises `UnplaceableError` if there is none."""
        for name in claims:
            claim = self._objects[VOLUME_CLAIM].get(Key(namespace, name))
            if not claim and made_later:
                continue
            if not claim or not (reach := self._reach(claim)):
                state = "is not bound to a volume yet" if claim else "does not exist"
                raise UnplaceableError(Code.VOLUME_NOT_READY, f"Its PersistentVolumeClaim {name} {state}.")
            if reach not in self._covered:
                self._covered[reach] = frozenset(node.host for node in self._nodes if reach.covers(node))
            if not among <= self._covered[reach] and not (among := among & self._covered[reach]):
                raise no_host(f"the volume of its claim {name} cannot be used from any that is open to it")
        return among

    def _reach(self, claim: Claim) -> Reach | None:
        if claim.volume:
            return self._objects[VOLUME].get(Key("", claim.volume))
        if claim.node:
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [claim.node]}]}
            return Reach(json.dumps([term]))
        return self._objects[STORAGE_CLASS].get(Key("", claim.storage_class))
