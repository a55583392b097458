"""Kueue's configuration objects, ours and other people's."""

from dataclasses import dataclass

from fairtime.kube.api import FIELD_MANAGER
from fairtime.kube.kinds import (
    ADMISSION_CHECK,
    CLUSTER_QUEUE,
    COHORT,
    FLAVOR,
    LOCAL_QUEUE,
    TOPOLOGY,
    Object,
)
from fairtime.kueue.names import MANAGED_BY
from fairtime.kueue.observe.fields import conditions

KINDS = (TOPOLOGY, FLAVOR, ADMISSION_CHECK, COHORT, CLUSTER_QUEUE, LOCAL_QUEUE)
"""Each refers only to those before it."""


@dataclass(frozen=True)
class Configured:
    spec: Object
    ours: bool
    labelled: bool
    active: bool
    deleting: bool
    uid: str


def read_configured(obj: Object) -> Configured:
    metadata, active = obj["metadata"], conditions(obj).get("Active")
    labelled = MANAGED_BY.items() <= metadata.get("labels", {}).items()
    return Configured(
        spec=obj.get("spec", {}),
        ours=labelled or any(entry.get("manager") == FIELD_MANAGER for entry in metadata.get("managedFields", ())),
        labelled=labelled,
        active=bool(active and active.true),
        deleting="deletionTimestamp" in metadata,
        uid=metadata["uid"],
    )
