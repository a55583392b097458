"""A job that has been let in: whether its pods run, and how long it may stay."""

from collections.abc import Sequence

from fairtime.commands.explain.answer import Answer, Finding, Layer, Outlook, Start, found
from fairtime.commands.explain.reading import quote
from fairtime.model.dossier import Dossier, PodRecord, WorkloadRecord
from fairtime.model.reasons import Code

_IMAGE_FAULTS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable")
_SCALING_UP = ("TriggeredScaleUp", "Nominated")


def explain_admitted(workload: WorkloadRecord, started_at: float, dossier: Dossier) -> Answer:
    if recorded := workload.stopping or workload.verdict:
        answer = Answer(outlook=Outlook.RUNNING, reason=quote(recorded))
    else:
        answer = found(Outlook.RUNNING, None, "Admitted", "Kueue has admitted it.")
    if trouble := _trouble(workload.pods, dossier):
        charged = ("It is charged while it holds its GPUs, so delete it if this lasts.",) if workload.window else ()
        answer = answer.overruled_by(trouble.but(help=(*trouble.help, *charged)))
    elif answer.reason.code == Code.NO_PODS and not any(pod.running for pod in workload.pods or ()):
        answer = answer.but(outlook=Outlook.STUCK, layer=Layer.PODS, help=("See `kubectl describe` on the job.",))
    elif workload.pods is not None and not any(pod.running for pod in workload.pods):
        starting = found(Outlook.NOT_YET, Layer.PODS, "PodsStarting", "It is admitted, and no pod of it runs yet.")
        answer = answer.overruled_by(starting)
    return answer.but(
        start=Start(at=started_at, basis="actual"),
        protected_until=started_at + workload.window if workload.window else None,
        stop_at=workload.stopping.at if workload.stopping else workload.stop_at,
    )


def _trouble(pods: Sequence[PodRecord] | None, dossier: Dossier) -> Answer | None:
    if pods is None:
        return None
    if unplaced := [pod for pod in pods if pod.unschedulable]:
        return _unschedulable(unplaced, len(pods), dossier)
    if stuck := [(pod, pod.stuck) for pod in pods if pod.stuck and not pod.running]:
        pod, fault = stuck[0]
        message = f"Pod {pod.name} cannot run{_of(len(stuck), len(pods))}: {fault.message}"
        image = "Check the image's name and tag, and its pull secret."
        advice = image if fault.code in _IMAGE_FAULTS else f"See `kubectl describe pod {pod.name}`, and its logs."
        return _stuck(Layer.PODS, Finding(code=fault.code, message=message, source="the kubelet"), advice)
    if not pods and dossier.failed_create:
        advice = "Mend what the refusal names, such as a ResourceQuota or a missing ServiceAccount."
        return _stuck(Layer.PODS, quote(dossier.failed_create, "Kubernetes"), advice)
    return None


def _unschedulable(pods: Sequence[PodRecord], total: int, dossier: Dossier) -> Answer:
    pod = max(pods, key=lambda pod: pod.autoscaler is not None)
    message = f"Pod {pod.name} cannot be placed{_of(len(pods), total)}: {pod.unschedulable}"
    finding = Finding(code="Unschedulable", message=message, source="the scheduler")
    answer = _stuck(Layer.SCHEDULER, finding, "Check its volumes, affinities and spread rules against that message.")
    if not pod.autoscaler:
        failure = dossier.failed_scale_up
        return answer.but(also=(quote(failure, "the autoscaler, of the whole cluster"),)) if failure else answer
    relayed = quote(pod.autoscaler, "the autoscaler")
    if relayed.code in _SCALING_UP:
        return answer.overruled_by(Answer(outlook=Outlook.NOT_YET, layer=Layer.CLOUD, reason=relayed))
    if relayed.code == "NotTriggerScaleUp" and not any(word in relayed.message for word in ("max ", "backoff")):
        return answer.but(also=(relayed,))  # A new node would not help, so the cloud is not the cause.
    advice = "Ask an operator about the cloud's quota and capacity, and the autoscaler's limits."
    return answer.overruled_by(_stuck(Layer.CLOUD, relayed, advice))


def _of(troubled: int, total: int) -> str:
    return f" ({troubled} of its {total} pods cannot)" if total > 1 else ""


def _stuck(layer: Layer, reason: Finding, advice: str) -> Answer:
    return Answer(outlook=Outlook.STUCK, layer=layer, reason=reason, help=(advice,))
