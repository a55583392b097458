"""Follows a job's path from its label to its pods, and names the first thing that holds it up."""

from fairtime.commands.explain.admitted import explain_admitted
from fairtime.commands.explain.answer import Answer, Explanation, Layer, Outlook, PastStop, Unread, found
from fairtime.commands.explain.pools import with_pool
from fairtime.commands.explain.queues import known_queues, missing_queue, queue_advice
from fairtime.commands.explain.reading import quote, read_event, read_wait
from fairtime.model.dossier import Dossier, Queue, Remark, WorkloadRecord
from fairtime.model.reasons import Code
from fairtime.model.wording import format_time

_WORST_FIRST = list(Outlook)
_FOR_WANT_OF_PODS = ("NoReasonYet", Code.NOT_ADMISSIBLE, Code.PODS_DID_NOT_START)
"""The waits that a refusal of its pods can cause. To any other, an old refusal is beside the point."""


def explain_job(dossier: Dossier) -> Explanation:
    answers = [_workload(each, dossier) for each in dossier.workloads or ()]
    answers = answers or [_without_workload(dossier).but(queue=dossier.queue)]
    return Explanation(
        kind=dossier.kind,
        namespace=dossier.namespace,
        name=dossier.name,
        at=dossier.now,
        answers=tuple(sorted(answers, key=lambda answer: _WORST_FIRST.index(answer.outlook))),
        not_checked=tuple(Unread(what=gap.what, why=gap.why) for gap in dossier.gaps),
    )


def _workload(workload: WorkloadRecord, dossier: Dossier) -> Answer:
    if workload.finished:
        answer = Answer(outlook=Outlook.FINISHED, reason=quote(workload.finished, "Kueue"))
    elif workload.started_at is not None:
        answer = explain_admitted(workload, workload.started_at, dossier)
        if outage := _outage(dossier):
            answer = answer.but(also=(*answer.also, outage.reason))
    else:
        answer = _waiting(workload, dossier)
        if answer.reason.code in _FOR_WANT_OF_PODS:
            answer = _with_refusal(answer, dossier)
    stop = workload.last_stop if workload.started_at is not None else workload.stopping or workload.last_stop
    last_stop = PastStop(at=stop.at, code=stop.code, message=stop.message) if stop else None
    return answer.but(workload=workload.name, owner=workload.owner, queue=workload.queue, last_stop=last_stop)


def _waiting(workload: WorkloadRecord, dossier: Dossier) -> Answer:
    verdict, queue = workload.verdict, known_queues(dossier).get(workload.queue)
    if not workload.active and not (verdict and verdict.code == Code.BAD_REQUEST):
        return _deactivated(workload, dossier.namespace)
    if not verdict and (missing := missing_queue(dossier, workload.queue)):
        return _with_kueue(missing, workload.kueue_says)
    if queue and not queue.pool:
        message = f"Its queue {workload.queue} is not one of fairtime's, so Kueue alone decides."
        return _with_kueue(found(Outlook.UNKNOWN, Layer.KUEUE, "NotManaged", message), workload.kueue_says)
    if verdict:
        return _unless_down(_recorded(verdict, workload.reserved_for, queue, dossier), dossier, queue)
    message = "The controller has recorded no reason yet. That takes a few seconds."
    silent = found(Outlook.UNKNOWN, Layer.CONTROLLER, "NoReasonYet", message, "If this lasts, tell an operator.")
    return _with_kueue(_outage(dossier) or _failed_pool(dossier, queue) or silent, workload.kueue_says)


def _recorded(verdict: Remark, reserved_for: float | None, queue: Queue | None, dossier: Dossier) -> Answer:
    answer = read_wait(verdict, reserved_for, dossier.now)
    if verdict.code == Code.NO_SUCH_QUEUE and known_queues(dossier):
        return answer.but(help=(queue_advice(dossier),))
    return with_pool(answer, verdict, queue, dossier) if queue else answer


def _deactivated(workload: WorkloadRecord, namespace: str) -> Answer:
    patch = f"""kubectl patch workload {workload.name} -n {namespace} --type=merge -p '{{"spec":{{"active":true}}}}'"""
    advice = f"Submit it again, or have an operator run: {patch}"
    answer = found(Outlook.STOPPED, Layer.JOB, Code.NOT_REQUEUED, "Its Workload is deactivated.", advice)
    verdict = workload.verdict
    return answer.but(reason=quote(verdict)) if verdict and verdict.code == Code.NOT_REQUEUED else answer


def _without_workload(dossier: Dossier) -> Answer:
    dormant, unread = dossier.dormant, dossier.workloads is None
    if dormant and dormant.code in ("Complete", "Succeeded", "Failed"):
        return Answer(outlook=Outlook.FINISHED, reason=quote(dormant, "Kubernetes"))
    if unread and dossier.last_event:
        answer = read_event(dossier.last_event, dossier.now)
        return answer if answer.outlook is Outlook.RUNNING else _unless_down(answer, dossier)
    if dossier.queue and (missing := missing_queue(dossier, dossier.queue)):
        return missing
    if unread:
        message = "Its reason is kept on its Workload, which cannot be read, and no Event of fairtime's is left."
        return found(Outlook.UNKNOWN, None, "Unreadable", message, "Ask for the role `view` in this namespace.")
    if dormant:
        return found(Outlook.NOT_QUEUED, None, dormant.code, dormant.message)
    if not dossier.queue:
        message = "It has no label kueue.x-k8s.io/queue-name, so neither Kueue nor fairtime handles it."
        return found(Outlook.NOT_QUEUED, Layer.QUEUE, "NoQueueLabel", message, queue_advice(dossier))
    advice = "If this lasts, ask an operator whether Kueue is running, and manages this kind in this namespace."
    answer = found(Outlook.UNKNOWN, Layer.KUEUE, "NoWorkload", "Kueue has made no Workload for it.", advice)
    return _with_refusal(answer, dossier)


def _unless_down(answer: Answer, dossier: Dossier, queue: Queue | None = None) -> Answer:
    """While nothing is decided, a reason to wait is out of date and its time void. A reason not to start stands."""
    if not (outage := _outage(dossier) or _failed_pool(dossier, queue)):
        return answer
    if answer.outlook in (Outlook.NEVER, Outlook.STOPPED):
        return answer.but(also=(*answer.also, outage.reason))
    return outage.but(also=(answer.reason.model_copy(update={"source": "fairtime, before it went down"}),))


def _outage(dossier: Dossier) -> Answer | None:
    if not (outage := dossier.outage):
        return None
    since = f" It was last seen at {format_time(outage.last_seen)}." if outage.last_seen else ""
    message = f"fairtime's controller is down.{since} Running jobs stay protected, and no job starts."
    advice = "Tell an operator. The job keeps its place in line."
    return found(Outlook.NOT_YET, Layer.CONTROLLER, "ControllerDown", message, advice)


def _failed_pool(dossier: Dossier, queue: Queue | None) -> Answer | None:
    for pool in dossier.summary.pools if dossier.summary else ():
        if pool.failure and queue and pool.name == queue.pool:
            advice = "Tell an operator. The job keeps its place in line."
            return found(Outlook.NOT_YET, Layer.CONTROLLER, "PoolFailed", pool.describe_failure(), advice)
    return None


def _with_refusal(answer: Answer, dossier: Dossier) -> Answer:
    refusal = dossier.failed_create
    return answer.but(also=(*answer.also, quote(refusal, "Kubernetes"))) if refusal else answer


def _with_kueue(answer: Answer, remark: Remark | None) -> Answer:
    return answer.but(also=(*answer.also, quote(remark, "Kueue"))) if remark else answer
