"""The objects that people submit. Kueue does not copy their annotations to the Workload, so they are watched too."""

import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import NamedTuple

from fairtime.kube.api import Api
from fairtime.kube.kinds import POD, Key, Kind, Object
from fairtime.kube.mirror import Filter, Mirror
from fairtime.kueue.observe.contract import Terms, terms_on
from fairtime.kueue.observe.fields import Ref, owner

_FOLLOWED = {"ReplicaSet", "Deployment", "StatefulSet", "LeaderWorkerSet", "CronJob"}
"""Kueue queues the pods or the Jobs of these kinds, but people write the annotations further up."""


class Owner(NamedTuple):
    ref: Ref
    terms: Terms = ()
    templates: tuple[Terms, ...] = ()
    parent: Ref | None = None


class Owners:
    """Starts a watch on each kind when it first meets one, so it needs no list of the kinds that Kueue manages."""

    def __init__(self, api: Api, on_change: Callable[[], None], stopped: threading.Event) -> None:
        self._api, self._on_change, self._stopped = api, on_change, stopped
        self._mirrors: dict[Kind, Mirror[Owner]] = {}

    def lineage(self, namespace: str, ref: Ref | None) -> tuple[Owner, ...] | None:
        """Outermost first. None while one of them has yet to be seen: its annotations must not be taken as absent."""
        found: list[Owner] = []
        while ref and len(found) <= len(_FOLLOWED):
            mirror = self._mirror(ref.kind)
            known = mirror.get(Key(namespace, ref.name))
            if not known or known.ref.uid != ref.uid:
                unreadable = mirror.error and mirror.error.status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
                if not unreadable:
                    return None
                known = Owner(ref)
            # Each run of a CronJob is a job with a name of its own, and has its own copy of the templates.
            found.insert(0, Owner(found[0].ref, known.terms) if found and ref.kind.name == "CronJob" else known)
            ref = known.parent if known.parent and known.parent.kind.name in _FOLLOWED else None
        return tuple(found)

    def _mirror(self, kind: Kind) -> Mirror[Owner]:
        if kind not in self._mirrors:
            mirror = Mirror(
                self._api, kind, lambda obj: read_owner(kind, obj), self._on_change, only=owner_filter(kind)
            )
            mirror.start(self._stopped)
            self._mirrors[kind] = mirror
        return self._mirrors[kind]


def owner_filter(kind: Kind) -> Filter:
    """Few of a cluster's pods own a Workload."""
    return Filter(labels="kueue.x-k8s.io/managed=true" if kind == POD else "")


def read_owner(kind: Kind, obj: Object) -> Owner:
    ref = Ref(kind, obj["metadata"]["name"], obj["metadata"]["uid"])
    return Owner(ref, terms_on(obj), tuple(_templates(obj.get("spec"))), owner(obj))


def _templates(value: object) -> Iterator[Terms]:
    if isinstance(value, dict):
        if isinstance(value.get("metadata"), dict) and (terms := terms_on(value)):
            yield terms
        for key, inner in value.items():
            if key not in ("metadata", "containers", "initContainers", "volumes"):
                yield from _templates(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _templates(inner)
