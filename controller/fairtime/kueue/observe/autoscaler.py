"""Why an autoscaler brings no hosts, from its Events.

Both autoscalers tell a pod what they will try for it, and name a NodeClaim or a node group there. A cloud's refusal
comes later, on an object of their own, and names only that. So the first Event leads to the second. Neither has a
field for the cause: Karpenter reports a quota as `InsufficientCapacityError` too, and only the cloud's words tell.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fairtime.kube.kinds import Object
from fairtime.kueue.observe.pods import Pod, last_seen
from fairtime.model.reasons import Code

AUTOSCALERS = ("cluster-autoscaler", "karpenter")
TRYING = ("Nominated", "TriggeredScaleUp")
GROUP_FAILURES = ("ScaleUpFailed", "FailedToScaleUpGroup", "ScaleUpTimedOut")

_FAILURES = (*GROUP_FAILURES, "InsufficientCapacityError", "NodeClassNotReady")
_REFUSALS = ("FailedScheduling", "NotTriggerScaleUp")
_GROUP = re.compile(r"nodeclaim/(\S+)-[a-z0-9]+\b|NodeClaim (\S+)-[a-z0-9]+ event|\{(\S+) \d+->|group (\S+?):?(?: |$)")
"""A NodeClaim is named after its NodePool."""
_CAUSES = {
    Code.AUTOSCALER_LIMIT: re.compile(
        r"limits (for nodepool|have been exhausted)|max (node group size|total nodes|cluster)|exceeded quota: "
    ),
    Code.CLOUD_QUOTA: re.compile(r"(?i)quota|(Vcpu|Instance)LimitExceeded|Max(SpotInstance|Fleet)CountExceeded"),
    Code.CLOUD_CAPACITY: re.compile(
        r"(?i)InsufficientInstanceCapacity|UnfulfillableCapacity|ReservationCapacityExceeded|RESOURCE_POOL_EXHAUSTED"
        r"|AllocationFail|unable to allocate resources"
    ),
}
"""The first that matches counts: cluster-autoscaler calls its own limits quotas."""
_LONGEST_QUOTE = 400


class AutoscalerEvent(NamedTuple):
    about: str
    """The name of a pod, or of an object of the autoscaler's."""
    reason: str
    message: str
    at: float

    @property
    def groups(self) -> set[str]:
        """The NodePools or node groups that it names."""
        return {"".join(found) for found in _GROUP.findall(self.message)}

    @property
    def cause(self) -> Code:
        return cause_of(self.message)


def cause_of(message: str) -> Code:
    return next((code for code, words in _CAUSES.items() if words.search(message)), Code.NO_NEW_HOSTS)


def source_of(event: Object) -> str:
    return str(event.get("source", {}).get("component") or event.get("reportingComponent"))


def read_autoscaler_event(event: Object) -> AutoscalerEvent | None:
    if source_of(event) not in AUTOSCALERS or event.get("reason") not in (*TRYING, *_REFUSALS, *_FAILURES):
        return None
    about, message = event["involvedObject"].get("name", ""), event.get("message", "")[:_LONGEST_QUOTE]
    return AutoscalerEvent(about, event["reason"], message, last_seen(event))


def refusal(pending: Sequence[Pod], events: Iterable[AutoscalerEvent]) -> AutoscalerEvent | None:
    """The latest that says why these pods have no hosts.

    After a cloud's refusal an autoscaler says only that it backs off, or tries again, so a known cause goes first.
    """
    events, names = sorted(events, key=lambda each: each.at), {pod.key.name for pod in pending}
    own = [each for each in events if each.about in names]
    groups = {group for each in own if each.reason in TRYING for group in each.groups}
    since = min([pod.created_at for pod in pending], default=0.0)
    found = [each for each in {each.about: each for each in own}.values() if each.reason in _REFUSALS]
    found += [each for each in events if each.reason in _FAILURES and each.at >= since and each.groups & groups]
    return max(found, key=lambda each: (each.cause is not Code.NO_NEW_HOSTS, each.at), default=None)
