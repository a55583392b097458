"""A job that could not use a turn is kept out of the line. This is what its Workload alone says of that."""

from collections.abc import Iterator, Mapping

from fairtime.kube.kinds import Object
from fairtime.kueue.names import HOSTNAME
from fairtime.kueue.observe.fields import seconds
from fairtime.kueue.state import Condition
from fairtime.model.reasons import Code, Reason
from fairtime.model.wording import format_time

_KUEUE = "kueue.x-k8s.io/"
_REQUEUED_BY_KUEUE = ("Deactivated", "AdmissionCheck", "PodsReadyTimeout")
"""After these evictions `Requeued` is false only until the job is active and any backoff is over."""
_REQUEUED_BY_FAIRTIME = ("Preempted", "NodeFailures")
"""From 0.19, Kueue never requeues a single Pod after these, not even one that was still waiting at the gate."""


class UnplaceableError(Exception):
    def __init__(self, reason: Reason) -> None:
        super().__init__(str(reason))
        self.reason = reason


def no_host(why: str) -> UnplaceableError:
    return UnplaceableError(Reason(Code.NO_SUITABLE_HOST, f"It waits for a host that could run it: {why}."))


def withheld(obj: Object, conditions: Mapping[str, Condition]) -> Reason | None:
    """Why Kueue will not place it."""
    requeued, replacements, until = conditions.get("Requeued"), conditions.get("WaitingForReplacementPods"), None
    if on_hold(conditions):
        why = "It is scaled to 0, and joins the line when it has replicas again."
    elif gates := obj["metadata"].get("annotations", {}).get(f"{_KUEUE}admission-gated-by"):
        why = f"It is held back by {gates[:200]}, until that is taken out of {_KUEUE}admission-gated-by."
    elif replacements and replacements.true:
        why = "Some pods of its group are gone, and it joins the line when their replacements are there."
    elif requeued and not requeued.true and not requeued.reason.startswith(_REQUEUED_BY_KUEUE + _REQUEUED_BY_FAIRTIME):
        why = f"Kueue has not put it back in its queue ({requeued.reason}): {requeued.message[:500]}"
    elif at := obj.get("status", {}).get("requeueState", {}).get("requeueAt"):
        until = seconds(at)
        why = f"Kueue keeps it out of its queue until {format_time(until)}."
    else:
        return None
    return Reason(Code.NOT_ADMISSIBLE, why, retry_at=until)


def on_hold(conditions: Mapping[str, Condition]) -> bool:
    return "QuotaReserved" in conditions and conditions["QuotaReserved"].reason == "OnHold"


def needs_requeue(conditions: Mapping[str, Condition]) -> bool:
    requeued = conditions.get("Requeued")
    return bool(requeued and not requeued.true and requeued.reason in _REQUEUED_BY_FAIRTIME)


def unsupported(obj: Object) -> Reason | None:
    """What it asks for that fairtime cannot give."""
    pod_sets = obj["spec"]["podSets"]
    if level := next((level for each in pod_sets for level in _levels(each) if level != HOSTNAME), None):
        why = f"It asks for the topology level {level}, and fairtime's pools have only {HOSTNAME}."
        fix = (
            f"remove the {_KUEUE}podset-…-topology annotations, "
            "and keep it to one rack with a nodeSelector or a pod affinity"
        )
    elif obj["metadata"].get("annotations", {}).get(f"{_KUEUE}elastic-job") == "true":
        why = "It is an elastic job, which could grow without a turn."
        fix = f"remove the annotation {_KUEUE}elastic-job, and submit it at the size that it needs"
    elif any(each["template"]["spec"].get("resourceClaims") for each in pod_sets):
        why = "Its pods have resourceClaims, and fairtime cannot count devices that are claimed."
        fix = "remove them, and ask for GPUs under resources.limits"
    else:
        return None
    return Reason(Code.BAD_REQUEST, why, fix=fix)


def _levels(pod_set: Object) -> Iterator[str]:
    request = pod_set.get("topologyRequest") or {}
    yield from filter(None, map(request.get, ("required", "preferred", "podSetSliceRequiredTopology")))
    yield from (each["topology"] for each in request.get("podsetSliceRequiredTopologyConstraints") or ())
