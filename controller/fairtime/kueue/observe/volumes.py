"""Where a pod's volumes let it run.

A bound volume may be in one zone or on one host, and a storage class may make new ones only in some. Kueue does not
look at either, and would send the pod elsewhere.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fairtime.kube.kinds import STORAGE_CLASS, VOLUME, VOLUME_CLAIM, Key, Kind, Object
from fairtime.kueue.observe.nodes import Node, UnplaceableError, meets, no_host
from fairtime.model.reasons import Code, Reason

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
        if not node.unborn and not _ZONE_LABELS.keys() & node.labels.keys():
            return True
        return all(node.labels.get(old, node.labels.get(new)) in zones.split("__") for old, new, zones in self.zones)


class Volume(NamedTuple):
    reach: Reach
    free_in: str | None
    """Its storage class, until it is claimed."""


class StorageClass(NamedTuple):
    """One that binds a claim only when a pod needs it."""

    reach: Reach
    provisions: bool
    """Otherwise it hands out volumes that are there already, such as local disks."""


def ephemeral_of(spec: Object) -> dict[str, str]:
    """By volume, the storage class of the claim that is made with the pod."""
    templates = ((each["name"], each["ephemeral"]) for each in spec.get("volumes") or () if "ephemeral" in each)
    return {
        name: each.get("volumeClaimTemplate", {}).get("spec", {}).get("storageClassName", "")
        for name, each in templates
    }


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


def read_volume(obj: Object) -> Volume:
    spec, labels = obj["spec"], obj["metadata"].get("labels", {})
    terms = spec.get("nodeAffinity", {}).get("required", {}).get("nodeSelectorTerms", [])
    zones = tuple((old, new, labels[old]) for old, new in _ZONE_LABELS.items() if old in labels)
    return Volume(Reach(json.dumps(terms), zones), None if "claimRef" in spec else spec.get("storageClassName", ""))


def read_storage_class(obj: Object) -> StorageClass | None:
    if obj.get("volumeBindingMode") != "WaitForFirstConsumer":
        return None
    terms = [
        {"matchExpressions": [each | {"operator": "In"} for each in term.get("matchLabelExpressions", ())]}
        for term in obj.get("allowedTopologies") or ()
    ]
    return StorageClass(Reach(json.dumps(terms)), obj.get("provisioner") != "kubernetes.io/no-provisioner")


class Volumes:
    def __init__(self, objects: Mapping[Kind, Mapping[Key, Any]], nodes: Sequence[Node]) -> None:
        self._objects, self._nodes = objects, nodes
        self._covered: dict[Reach, frozenset[str]] = {}
        self._of_class: dict[str, frozenset[str] | None] = {}

    def hosts(self, namespace: str, claims: Iterable[str], among: frozenset[str], made_later: bool) -> frozenset[str]:
        """Those from which a pod can use all of its claims. Raises `UnplaceableError` if there is none."""
        for name in claims:
            claim = self._objects[VOLUME_CLAIM].get(Key(namespace, name))
            if not claim and made_later:
                continue
            if not claim or (hosts := self._hosts_of(claim)) is None:
                state = "is not bound to a volume yet" if claim else "does not exist"
                raise UnplaceableError(Reason(Code.VOLUME_NOT_READY, f"Its PersistentVolumeClaim {name} {state}."))
            among = _within(among, hosts, f"its claim {name}")
        return among

    def hosts_by_class(self, classes: Iterable[str], among: frozenset[str]) -> frozenset[str]:
        """The same for claims that are yet to be made."""
        for name in classes:
            if (hosts := self._hosts_of_class(name)) is not None:
                among = _within(among, hosts, f"the storage class {name}")
        return among

    def state(self, claim: Key) -> object:
        """All that `hosts` goes by for this claim."""
        found = self._objects[VOLUME_CLAIM].get(claim)
        return found and self._hosts_of(found)

    def _hosts_of(self, claim: Claim) -> frozenset[str] | None:
        if claim.volume:
            volume = self._objects[VOLUME].get(Key("", claim.volume))
            return self._within_reach(volume.reach) if volume else None
        if claim.node:
            return frozenset(node.host for node in self._nodes if node.name == claim.node)
        return self._hosts_of_class(claim.storage_class)

    def _hosts_of_class(self, name: str) -> frozenset[str] | None:
        if name not in self._of_class:
            found = self._objects[STORAGE_CLASS].get(Key("", name))
            reaches = [each.reach for each in self._objects[VOLUME].values() if each.free_in == name]
            reaches += [found.reach] if found and found.provisions else []
            self._of_class[name] = frozenset[str]().union(*map(self._within_reach, reaches)) if found else None
        return self._of_class[name]

    def _within_reach(self, reach: Reach) -> frozenset[str]:
        if reach not in self._covered:
            self._covered[reach] = frozenset(node.host for node in self._nodes if reach.covers(node))
        return self._covered[reach]


def _within(among: frozenset[str], hosts: frozenset[str], what: str) -> frozenset[str]:
    if among.isdisjoint(hosts):
        raise no_host(f"{what} has no volume that can be used from any that is open to it")
    return among if among <= hosts else among & hosts
