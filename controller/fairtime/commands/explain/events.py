"""What the controller, the autoscaler and Kubernetes have said in Events."""

from collections.abc import Collection, Iterable

from fairtime.commands.explain.caller import Caller
from fairtime.kube.kinds import EVENT, Object
from fairtime.kueue import names
from fairtime.kueue.observe.fields import seconds
from fairtime.model.dossier import Remark
from fairtime.model.reasons import Details

_AUTOSCALERS = ("cluster-autoscaler", "karpenter")
_AUTOSCALER_NAMESPACE = "kube-system"
_FAILED_CREATE = ("FailedCreate", "JobCreationFailed", "FailedToCreateHeadPod", "FailedToCreateWorkerPod")
"""As Kubernetes, JobSet and KubeRay call it."""


def about_name(caller: Caller, namespace: str, name: str) -> list[Object]:
    return caller.listing(EVENT, namespace, {"fieldSelector": f"involvedObject.name={name}"}) or []


def about_uid(caller: Caller, namespace: str, uid: str) -> list[Object]:
    return caller.listing(EVENT, namespace, {"fieldSelector": f"involvedObject.uid={uid}"}) or []


def by_controller(events: Iterable[Object]) -> Remark | None:
    return _latest(event for event in events if _source(event) == "fairtime")


def by_autoscaler(events: Iterable[Object]) -> Remark | None:
    return _latest(event for event in events if _source(event) in _AUTOSCALERS)


def with_reason(events: Iterable[Object], *reasons: str) -> Remark | None:
    return _latest(event for event in events if event.get("reason") in reasons)


def failed_create(caller: Caller, namespace: str, family: Collection[str]) -> Remark | None:
    """A refusal is told on the object that makes the pods, which may be far below the job."""
    warnings = caller.listing(EVENT, namespace, {"fieldSelector": "type=Warning"}) or ()
    return with_reason((event for event in warnings if event["involvedObject"].get("uid") in family), *_FAILED_CREATE)


def failed_scale_up(caller: Caller) -> Remark | None:
    """The Cluster Autoscaler reports a cloud's refusal on a ConfigMap of its own, and names no pod."""
    failures = caller.listing(EVENT, _AUTOSCALER_NAMESPACE, {"fieldSelector": "source=cluster-autoscaler"})
    return with_reason(failures or (), "ScaleUpFailed", "FailedToScaleUpGroup", "ScaleUpTimedOut")


def _source(event: Object) -> str:
    return str(event.get("source", {}).get("component") or event.get("reportingComponent"))


def _latest(events: Iterable[Object]) -> Remark | None:
    return max(map(_remark, reversed([*events])), key=lambda remark: remark.at, default=None)


def _remark(event: Object) -> Remark:
    details = Details.read(event["metadata"].get("annotations", {}).get(names.DETAILS))
    return Remark(event.get("reason", ""), event.get("message", ""), _time(event), details)


def _time(event: Object) -> float:
    repeated = (event.get("series") or {}).get("lastObservedTime") or event.get("lastTimestamp")
    return seconds(repeated or event.get("eventTime") or event["metadata"]["creationTimestamp"])
