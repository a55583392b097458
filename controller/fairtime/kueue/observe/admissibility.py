"""A job that could not use a turn is kept out of the line. This is what its Workload alone says of that."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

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
    def __init__(self, code: Code, summary: str) -> None:
        super().__init__(summary)
        self.reason = Reason(code, summary)


def no_host(why: str) -> UnplaceableError:
    return UnplaceableError(Code.NO_SUITABLE_HOST, f"It waits for a host that could run it: {why}.")


class Withheld(NamedTuple):
    """Kueue will not place it."""

    why: str
    until: float = float("inf")


def withheld(obj: Object, conditions: Mapping[str, Condition]) -> Withheld | None:
    requeued, replacements = conditions.get("Requeued"), conditions.get("WaitingForReplacementPods")
    if on_hold(conditions):
        return Withheld("It is scaled to 0, and joins the line when it has replicas again.")
    if gates := obj["metadata"].get("annotations", {}).get(f"{_KUEUE}admission-gated-by"):
        return Withheld(f"It is held back by {gates[:200]}, until that is taken out of {_KUEUE}admission-gated-by.")
    if replacements and replacements.true:
        return Withheld("Some pods of its group are gone, and it joins the line when their replacements are there.")
    if requeued and not requeued.true and not requeued.reason.startswith(_REQUEUED_BY_KUEUE + _REQUEUED_BY_FAIRTIME):
        return Withheld(f"Kueue has not put it back in its queue ({requeued.reason}): {requeued.message[:500]}")
    if at := obj.get("status", {}).get("requeueState", {}).get("requeueAt"):
        return Withheld(f"Kueue keeps it out of its queue until {format_time(seconds(at))}.", seconds(at))
    return None


def on_hold(conditions: Mapping[str, Condition]) -> bool:
    return "QuotaReserved" in conditions and conditions["QuotaReserved"].reason == "OnHold"


def needs_requeue(conditions: Mapping[str, Condition]) -> bool:
    requeued = conditions.get("Requeued")
    return bool(requeued and not requeued.true and requeued.reason in _REQUEUED_BY_FAIRTIME)


def unsupported(obj: Object) -> str | None:
    """What it asks for that fairtime cannot give, with the fix."""
    pod_sets = obj["spec"]["podSets"]
    if level := next((level for each in pod_sets for level in _levels(each) if level != HOSTNAME), None):
        return (
            f"It asks for the topology level {level}, and fairtime's pools have only {HOSTNAME}. Fix: remove the "
            f"{_KUEUE}podset-…-topology annotations, and keep it to one rack with a nodeSelector or a pod affinity."
        )
    if obj["metadata"].get("annotations", {}).get(f"{_KUEUE}elastic-job") == "true":
        return (
            "It is an elastic job, which could grow without a turn. "
            f"Fix: remove the annotation {_KUEUE}elastic-job, and submit it at the size that it needs."
        )
    if any(each["template"]["spec"].get("resourceClaims") for each in pod_sets):
        return (
            "Its pods have resourceClaims, and fairtime cannot count devices that are claimed. "
            "Fix: remove them, and ask for GPUs under resources.limits."
        )
    return None


def _levels(pod_set: Object) -> Iterator[str]:
    request = pod_set.get("topologyRequest") or {}
    yield from filter(None, map(request.get, ("required", "preferred", "podSetSliceRequiredTopology")))
    yield from (each["topology"] for each in request.get("podsetSliceRequiredTopologyConstraints") or ())
