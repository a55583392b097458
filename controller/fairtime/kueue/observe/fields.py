"""Fields that objects of every kind have."""

from datetime import datetime
from typing import NamedTuple

from fairtime.kube.kinds import Kind, Object
from fairtime.kueue.state import Condition


def seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def conditions(obj: Object) -> dict[str, Condition]:
    return {
        each["type"]: Condition(
            each["status"] == "True",
            each.get("reason", ""),
            each.get("message", ""),
            seconds(each["lastTransitionTime"]) if each.get("lastTransitionTime") else 0.0,
            each.get("observedGeneration", 0),
        )
        for each in obj.get("status", {}).get("conditions") or ()
    }


class Ref(NamedTuple):
    kind: Kind
    name: str
    uid: str


def owners(obj: Object) -> list[Ref]:
    """The controlling one first, and pods last."""
    refs = obj["metadata"].get("ownerReferences") or ()
    ordered = sorted(refs, key=lambda ref: (not ref.get("controller"), ref["kind"] == "Pod"))
    return [Ref(Kind(ref["apiVersion"], ref["kind"]), ref["name"], ref["uid"]) for ref in ordered]


def owner(obj: Object) -> Ref | None:
    """A group of pods has no controlling owner, and its first pod stands for it."""
    return next(iter(owners(obj)), None)
