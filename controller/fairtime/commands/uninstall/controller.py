"""Whether a controller is running, or could come back."""

import time

from fairtime.kube.api import Api
from fairtime.kube.kinds import DEPLOYMENT, LEASE, Key
from fairtime.kueue.reader import held_until, wait_for

_NAMED = {"fieldSelector": "metadata.name=fairtime"}
_MARGIN = 0.25
"""In terms of the Lease. A leader renews it, and a standby claims a free one, ten times in each."""


def live_in(api: Api) -> str | None:
    """The namespace of a running controller. All are searched, so that a wrong --namespace cannot hide one."""
    leases = list(api.items(LEASE, query=_NAMED))
    versions = {(Key.of(lease), lease["metadata"]["resourceVersion"]) for lease in leases}
    patience = 0.0
    for lease in leases:
        term = lease.get("spec", {}).get("leaseDurationSeconds", 0)
        ends = held_until(lease) or 0  # A standby waits out the term of a leader that died.
        patience = max(patience, min(term, max(0, ends - time.time())) + _MARGIN * term)

    def renewed() -> str | None:
        now = {(Key.of(lease), lease["metadata"]["resourceVersion"]) for lease in api.items(LEASE, query=_NAMED)}
        return next((key.namespace for key, _ in now - versions), None)

    return wait_for(renewed, patience)


def deployed_in(api: Api) -> list[str]:
    """The namespaces in which a Deployment still asks for replicas."""
    return [Key.of(obj).namespace for obj in api.items(DEPLOYMENT, query=_NAMED) if obj["spec"].get("replicas")]


def stop_command(namespace: str) -> str:
    return f"kubectl --namespace {namespace} scale deployment fairtime --replicas=0"
