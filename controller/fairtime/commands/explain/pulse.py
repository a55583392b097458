"""Whether a controller is running, going by its Lease."""

import time

from fairtime.commands.explain.caller import Caller
from fairtime.kube.kinds import LEASE, Key
from fairtime.kueue.names import LEASE_NAME
from fairtime.kueue.observe.fields import seconds
from fairtime.kueue.reader import held_until
from fairtime.model.dossier import Outage

_LONGEST_WAIT = 5.0


def find_outage(caller: Caller, namespace: str) -> Outage | None:
    key = Key(namespace, LEASE_NAME)
    with caller.optional(f"the Lease {key}, which tells whether the controller is running"):
        lease = caller.get(LEASE, key)
        if time.time() < (held_until(lease) or 0):
            return None
        spec = lease.get("spec", {})
        renewed, term = spec.get("renewTime"), spec.get("leaseDurationSeconds", 0)
        # This machine's clock may be off, or a standby may be taking over. Either shows in two renewals' time.
        time.sleep(min(term / 5, _LONGEST_WAIT))
        if caller.get(LEASE, key).get("spec", {}) == spec:
            return Outage(seconds(renewed) if renewed else None)
    return None
