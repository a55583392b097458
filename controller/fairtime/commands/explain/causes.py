"""Follows a job's path from its label to its pods, and names the first thing that holds it up.

The path is: its queue, its Workload, the controller's recorded reason, and once it is admitted the scheduler, the
autoscaler and the kubelet. Each is quoted in its own words. This module adds only whether the job can start at all,
when, and what would help.
"""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from fairtime.commands.explain.answer import (
    Answer,
    Explanation,
    Finding,
    Layer,
    Outlook,
    PastStop,
    Start,
    Unread,
    found,
)
from fairtime.commands.explain.facts import JobFacts, PodRecord, Queue, Remark, WorkloadRecord, details_in, lacks_hosts
from fairtime.commands.line import Prospect
from fairtime.kueue.observe.autoscaler import TRYING, cause_of
from fairtime.model.durations import format_duration
from fairtime.model.health import HostState
from fairtime.model.pools import format_cards
from fairtime.model.reasons import Code, Details
from fairtime.model.summary import PoolSummary, Summary
from fairtime.model.tree import SPARE_QUEUE
from fairtime.model.wording import abridged, format_time, plural

_WORST_FIRST = list(Outlook)
_FOR_WANT_OF_PODS = ("NoReasonYet", Code.NOT_ADMISSIBLE, Code.PODS_DID_NOT_START)
"""The waits that a refusal of its pods can cause. To any other, an old refusal is beside the point."""
_NOTHING_IS_DECIDED = ("ControllerDown", "Bypassed", "PoolFailed")
_SPARE = 'With `min-runtime: "0"` it costs nothing and may use free GPUs, but can be stopped at any moment.'
_RESERVED_AWAY = "If it is resumable, it goes back in line by itself. `fairtime status` says when the reservation ends."
_WHILE_RUNNING = (
    Code.PROTECTED,
    Code.GUARANTEED,
    Code.SPARE,
    Code.IDLE_GPUS,
    Code.NOTICE_GIVEN,
    Code.EXTENDED,
    Code.NOT_EXTENDED,
)
_AMONG_ITS_OWN = "A higher `fairtime.dev/priority` or a near deadline moves it up, but only among its user's own jobs."
_AMONG_USERS = (
    "Ask for fewer GPUs, or end other jobs of its user. No priority or deadline moves it ahead of a teammate's job."
)
_MOST_LISTED = 12
_OUT_OF_SERVICE = (HostState.DRAINING, HostState.OVERDUE, HostState.DRAINED)
_MOST_HOSTS = 3
_IMAGE_FAULTS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable")
_NO_SNAPSHOT = found(
    Outlook.UNKNOWN, None, "NoSnapshot", "No fault was found in it, but only the controller's snapshot can tell more."
)


def explain_job(facts: JobFacts) -> Explanation:
    answers = [_workload(each, facts) for each in facts.workloads or ()]
    answers = answers or [_without_workload(facts).but(queue=facts.queue)]
    return Explanation(
        kind=facts.kind,
        namespace=facts.namespace,
        name=facts.name,
        at=facts.now,
        answers=tuple(sorted(answers, key=lambda answer: _WORST_FIRST.index(answer.outlook))),
        not_checked=tuple(Unread(what=gap.what, why=gap.why) for gap in facts.gaps),
    )


def explain_unsubmitted(facts: JobFacts, verdict: Answer | None, records: Sequence[WorkloadRecord]) -> list[Answer]:
    """`verdict` is whatever keeps it from getting `records`. A missing queue is told even then."""
    missing = missing_queue(facts, facts.queue) if facts.queue else _without_workload(facts)
    if missing and verdict and verdict.outlook is Outlook.NEVER:
        answers = [verdict.but(also=(*verdict.also, missing.reason), help=(*verdict.help, *missing.help))]
    elif first := missing or verdict:
        answers = [first]
    elif records:
        answers = [_would_wait(each, facts) for each in records]
    elif facts.tree:
        answers = [found(Outlook.NOT_QUEUED, None, "NoReplicas", "It is scaled to 0 replicas.")]
    else:
        answers = [_NO_SNAPSHOT]
    return sorted((each.but(queue=facts.queue) for each in answers), key=lambda each: _WORST_FIRST.index(each.outlook))


def _would_wait(record: WorkloadRecord, facts: JobFacts) -> Answer:
    answer = _workload(record, facts)
    if answer.reason.code == "NoReasonYet":
        return _NO_SNAPSHOT.but(owner=answer.owner, user=answer.user)
    if answer.reason.source == "fairtime":
        told = {"message": f"It would be told: {answer.reason.message}", "source": "fairtime, if it came now"}
        answer = answer.but(reason=answer.reason.model_copy(update=told), would_reserve=record.prospect.on_offer)
    return answer


def _workload(workload: WorkloadRecord, facts: JobFacts) -> Answer:
    if workload.finished and workload.finished.code == "OutOfSync":
        advice = "Kueue cannot follow a change to its size or its pods. Delete it, and create it again as it is now."
        answer = _stuck(Layer.KUEUE, quote(workload.finished, "Kueue"), advice)
    elif workload.finished:
        answer = Answer(outlook=Outlook.FINISHED, reason=quote(workload.finished, "Kueue"))
    elif workload.started_at is not None:
        answer = explain_admitted(workload, workload.started_at, facts)
        if outage := _outage(facts):
            answer = answer.but(also=(*answer.also, outage.reason))
    else:
        answer = _with_prospect(_waiting(workload, facts), workload.prospect)
        if answer.reason.code in _FOR_WANT_OF_PODS:
            answer = _with_refusal(answer, facts)
    stop = workload.last_stop if workload.started_at is not None else workload.stopping or workload.last_stop
    last_stop = PastStop(at=stop.at, code=stop.code, message=stop.message) if stop else None
    whose = {"owner": workload.owner, "queue": workload.queue, "user": workload.user or None}
    return answer.but(workload=workload.name or None, last_stop=last_stop, **whose)


def _with_prospect(answer: Answer, prospect: Prospect) -> Answer:
    """A recorded time says when the jobs in its way may be stopped. An estimate also allows for the line."""
    if answer.outlook not in (Outlook.NOT_YET, Outlook.UNKNOWN) or answer.reason.code in _NOTHING_IS_DECIDED:
        return answer
    if prospect.start is not None and not (answer.start and answer.start.basis == "reserved"):
        answer = answer.but(start=Start(at=prospect.start, basis="reserved" if prospect.reserved else "estimated"))
    if not (place := prospect.place) or answer.reason.code == Code.STARTING:
        return answer
    helps = [each for each in answer.help if each != _AMONG_ITS_OWN]
    if place.own_ahead:
        helps.append(_AMONG_ITS_OWN)
    elif answer.reason.code == Code.BEHIND_TEAMMATES:
        helps.append(_AMONG_USERS)
    return answer.but(place=place.position, line_length=place.of, likely_at=prospect.sooner, help=tuple(helps))


def _waiting(workload: WorkloadRecord, facts: JobFacts) -> Answer:
    verdict, queue = workload.verdict, known_queues(facts).get(workload.queue)
    if not workload.active and not (verdict and verdict.code == Code.BAD_REQUEST):
        return _deactivated(workload, facts.namespace)
    if not verdict and (missing := missing_queue(facts, workload.queue)):
        return _with_kueue(missing, workload.kueue_says)
    if queue and not queue.pool:
        message = f"Its queue {workload.queue} is not one of fairtime's, so Kueue alone decides."
        return _with_kueue(found(Outlook.UNKNOWN, Layer.KUEUE, "NotManaged", message), workload.kueue_says)
    if verdict and verdict.code in _OF_A_TURN:
        return _unless_down(_around_a_turn(workload), facts, queue)
    if verdict:
        return _unless_down(_recorded(verdict, workload.reserved_for, queue, facts), facts, queue)
    message = "The controller has recorded no reason yet. That takes a few seconds."
    silent = found(Outlook.UNKNOWN, Layer.CONTROLLER, "NoReasonYet", message, "If this lasts, tell an operator.")
    return _with_kueue(_outage(facts) or _failed_pool(facts, queue) or silent, workload.kueue_says)


def _recorded(verdict: Remark, reserved_for: float | None, queue: Queue | None, facts: JobFacts) -> Answer:
    answer = read_wait(verdict, reserved_for, facts.now)
    if verdict.code == Code.NO_SUCH_QUEUE and known_queues(facts):
        return answer.but(help=(queue_advice(facts),))
    return with_pool(answer, verdict, queue, facts) if queue else answer


def _around_a_turn(workload: WorkloadRecord) -> Answer:
    """A turn's reason is recorded before Kueue admits the job, and stays until the stopped job is back in line."""
    if workload.window is not None and not (workload.stopping or workload.kueue_says):
        return found(Outlook.NOT_YET, None, Code.STARTING, "Its turn has come, and Kueue is about to admit it.")
    message = "It has been stopped, and goes back in line once Kueue has taken back its GPUs."
    return found(Outlook.NOT_YET, Layer.KUEUE, "Stopping", message)


def _deactivated(workload: WorkloadRecord, namespace: str) -> Answer:
    patch = f"""kubectl patch workload {workload.name} -n {namespace} --type=merge -p '{{"spec":{{"active":true}}}}'"""
    advice = f"Submit it again, or have an operator run: {patch}"
    answer = found(Outlook.STOPPED, Layer.JOB, Code.NOT_REQUEUED, "Its Workload is deactivated.", advice)
    verdict = workload.verdict
    return answer.but(reason=quote(verdict)) if verdict and verdict.code == Code.NOT_REQUEUED else answer


def _without_workload(facts: JobFacts) -> Answer:
    dormant, unread = facts.dormant, facts.workloads is None
    if dormant and dormant.code in ("Complete", "Succeeded", "Failed"):
        return Answer(outlook=Outlook.FINISHED, reason=quote(dormant, "Kubernetes"))
    if unread and facts.last_event:
        answer = read_event(facts.last_event, facts.now)
        return answer if answer.outlook is Outlook.RUNNING else _unless_down(answer, facts)
    if facts.queue and (missing := missing_queue(facts, facts.queue)):
        return missing
    if unread:
        message = "Its reason is kept on its Workload, which cannot be read, and no Event of fairtime's is left."
        return found(Outlook.UNKNOWN, None, "Unreadable", message, "Ask for the role `view` in this namespace.")
    if dormant:
        return found(Outlook.NOT_QUEUED, None, dormant.code, dormant.message)
    if not facts.queue:
        where = " in spec.jobTemplate.metadata" if facts.kind == "CronJob" else ""
        message = f"It has no label kueue.x-k8s.io/queue-name{where}, so neither Kueue nor fairtime handles it."
        return found(Outlook.NOT_QUEUED, Layer.QUEUE, "NoQueueLabel", message, queue_advice(facts))
    advice = "If this lasts, ask an operator whether Kueue is running, and manages this kind in this namespace."
    answer = found(Outlook.UNKNOWN, Layer.KUEUE, "NoWorkload", "Kueue has made no Workload for it.", advice)
    return _with_refusal(answer, facts)


def _unless_down(answer: Answer, facts: JobFacts, queue: Queue | None = None) -> Answer:
    """While nothing is decided, a reason to wait is out of date and its time void. A reason not to start stands."""
    if not (outage := _outage(facts) or _failed_pool(facts, queue)):
        return answer
    if answer.outlook in (Outlook.NEVER, Outlook.STOPPED):
        return answer.but(also=(*answer.also, outage.reason))
    return outage.but(also=(answer.reason.model_copy(update={"source": "fairtime, before it went down"}),))


def _outage(facts: JobFacts) -> Answer | None:
    if not (outage := facts.outage):
        return None
    if outage.bypass:
        message = f"fairtime is bypassed, since {format_time(outage.bypass.since)}. Kueue starts jobs, and stops none."
        advice = "A job starts when GPUs are free and Kueue picks it. Its place in line counts again afterwards."
        return found(Outlook.NOT_YET, Layer.CONTROLLER, outage.code, message, advice)
    since = f" It was last seen at {format_time(outage.last_seen)}." if outage.last_seen else ""
    message = f"fairtime's controller is down.{since} Running jobs stay protected, and no job starts."
    advice = "Tell an operator. The job keeps its place in line."
    return found(Outlook.NOT_YET, Layer.CONTROLLER, outage.code, message, advice)


def _failed_pool(facts: JobFacts, queue: Queue | None) -> Answer | None:
    for pool in facts.summary.pools if facts.summary else ():
        if pool.failure and queue and pool.name == queue.pool:
            advice = "Tell an operator. The job keeps its place in line."
            return found(Outlook.NOT_YET, Layer.CONTROLLER, "PoolFailed", pool.describe_failure(), advice)
    return None


def _with_refusal(answer: Answer, facts: JobFacts) -> Answer:
    refusal = facts.failed_create
    return answer.but(also=(*answer.also, quote(refusal, "Kubernetes"))) if refusal else answer


def _with_kueue(answer: Answer, remark: Remark | None) -> Answer:
    return answer.but(also=(*answer.also, quote(remark, "Kueue"))) if remark else answer


class _Meaning(NamedTuple):
    outlook: Outlook
    layer: Layer | None
    help: str = ""


_MEANINGS: dict[str, _Meaning] = {
    Code.BAD_REQUEST: _Meaning(Outlook.NEVER, Layer.JOB),
    Code.NO_SUCH_QUEUE: _Meaning(Outlook.NEVER, Layer.QUEUE),
    Code.NEVER_FITS: _Meaning(Outlook.NEVER, Layer.HOSTS, "Change what its pods ask for, or use another pool."),
    Code.NOT_OFFERED: _Meaning(Outlook.NEVER, Layer.POOL),
    Code.NOT_REQUEUED: _Meaning(Outlook.STOPPED, Layer.JOB),
    Code.NOT_ADMISSIBLE: _Meaning(Outlook.NOT_YET, Layer.KUEUE),
    Code.VOLUME_NOT_READY: _Meaning(Outlook.NEVER, Layer.JOB, "See `kubectl describe pvc` on that claim."),
    Code.NO_SUITABLE_HOST: _Meaning(
        Outlook.NOT_YET, Layer.HOSTS, "If this lasts, check its volumes, affinities and node selectors."
    ),
    Code.PODS_DID_NOT_START: _Meaning(
        Outlook.NOT_YET, Layer.PODS, "Mend that cause; if it lies elsewhere, then submit the job again."
    ),
    Code.BEHIND_TEAMMATES: _Meaning(Outlook.NOT_YET, Layer.BUDGET, _AMONG_ITS_OWN),
    Code.OTHERS_GO_FIRST: _Meaning(
        Outlook.NOT_YET, Layer.BUDGET, "Ask for fewer GPUs, end other jobs of the team, or ask for a grant."
    ),
    Code.AT_MAX_GPUS: _Meaning(
        Outlook.NOT_YET, Layer.BUDGET, f"Ask for a higher `maxGpus` or `maxGpusPerUser`, whichever it is. {_SPARE}"
    ),
    Code.AT_MONTHLY_LIMIT: _Meaning(
        Outlook.NOT_YET,
        Layer.BUDGET,
        "Ask for a shorter `min-runtime` or fewer GPUs, use another pool, or ask for a higher `poolMonthlyGpuHours`.",
    ),
    Code.AWAITING_HOSTS: _Meaning(Outlook.NOT_YET, Layer.CLOUD, "It need only wait: a new host takes some minutes."),
    Code.CLOUD_QUOTA: _Meaning(
        Outlook.NOT_YET, Layer.CLOUD, "Ask an operator to have the cloud raise that quota, or use another pool."
    ),
    Code.CLOUD_CAPACITY: _Meaning(
        Outlook.NOT_YET, Layer.CLOUD, "A higher quota would not help. Wait, ask for fewer GPUs, or use another pool."
    ),
    Code.AUTOSCALER_LIMIT: _Meaning(
        Outlook.NOT_YET, Layer.CLOUD, "Ask an operator to raise the autoscaler's limit, or use another pool."
    ),
    Code.NO_NEW_HOSTS: _Meaning(
        Outlook.NOT_YET, Layer.CLOUD, "Ask an operator whether the autoscaler runs, and can make the pool's hosts."
    ),
    Code.HOSTS_OUT_OF_SERVICE: _Meaning(
        Outlook.NOT_YET,
        Layer.HOSTS,
        "With no time given, ask an operator when the hosts return. Or ask for fewer GPUs.",
    ),
    Code.OUTSIDE_JOBS: _Meaning(
        Outlook.NOT_YET, Layer.HOSTS, "Ask the owners of those jobs when they will end, or ask for fewer GPUs."
    ),
    Code.START_RESERVED: _Meaning(Outlook.NOT_YET, Layer.POOL),
    Code.HOSTS_RESERVED: _Meaning(Outlook.NOT_YET, Layer.POOL),
    Code.DEADLINE_OUT_OF_REACH: _Meaning(
        Outlook.NOT_YET, Layer.POOL, "With a deadline that it can meet, it moves up among its user's jobs again."
    ),
    Code.PROTECTED_JOBS: _Meaning(Outlook.NOT_YET, Layer.POOL, "With fewer GPUs it may find room sooner."),
    Code.GUARANTEED_JOBS: _Meaning(Outlook.NEVER, Layer.POOL),
    Code.DATED_RESERVATION: _Meaning(
        Outlook.NOT_YET, Layer.POOL, "`fairtime status` lists the pool's reservations, with their hosts and times."
    ),
    Code.DISRUPTION_BUDGET: _Meaning(
        Outlook.NOT_YET, Layer.POOL, "It need only wait: a PodDisruptionBudget can put off a stop, and not prevent it."
    ),
    Code.NO_WHOLE_DOMAIN: _Meaning(
        Outlook.NOT_YET,
        Layer.POOL,
        "If it can run spread out, ask for a wider level, or use `kueue.x-k8s.io/podset-preferred-topology`.",
    ),
    Code.PREFERS_DOMAIN: _Meaning(
        Outlook.NOT_YET, Layer.JOB, "Without `kueue.x-k8s.io/podset-preferred-topology` it takes the first free GPUs."
    ),
    Code.NO_IDLE_GPUS: _Meaning(
        Outlook.NOT_YET, Layer.POOL, "In the team's queue and with a `min-runtime` above 0, it gets turns, and pays."
    ),
    Code.KUEUE_REFUSED: _Meaning(Outlook.NOT_YET, Layer.KUEUE, "If this repeats, show an operator what Kueue said."),
    Code.PAUSED: _Meaning(Outlook.NOT_YET, Layer.CONTROLLER, "An operator ends the pause with `fairtime resume`."),
    Code.NEXT: _Meaning(Outlook.NOT_YET, None),
    Code.STARTING: _Meaning(Outlook.NOT_YET, None),
    Code.AWAITING_EXIT: _Meaning(Outlook.NOT_YET, Layer.POOL),
}
_OF_A_TURN = frozenset(Code) - _MEANINGS.keys()
"""The codes of a job that runs or stops, which are no reason to wait."""


def quote(remark: Remark, source: str = "fairtime") -> Finding:
    return Finding(code=remark.code, message=remark.message, source=source)


def read_wait(verdict: Remark, reserved_for: float | None, now: float) -> Answer:
    """A code from a newer controller is quoted all the same, with no claim about what follows from it."""
    outlook, layer, usual = _MEANINGS.get(verdict.code, _Meaning(Outlook.UNKNOWN, None))
    details, helps = details_in(verdict), [usual] if usual else []
    if details.scarce:
        layer, helps = Layer.POOL, [f"Ask for less {' or '.join(details.scarce)}."]
    if details.over_max_gpus:
        layer = Layer.BUDGET
    if details.fix and verdict.code == Code.NOT_ADMISSIBLE:
        outlook, layer = Outlook.NEVER, Layer.JOB
    if details.fix:
        helps = [f"{details.fix[0].upper()}{details.fix[1:]}."]
    if details.ends_by is not None and (left := details.ends_by - now) >= 1:
        helps.insert(0, _shorter_window(left, details.ends_by))
    start = _start(details, reserved_for) if outlook in (Outlook.NOT_YET, Outlook.UNKNOWN) else None
    return Answer(
        outlook=outlook, layer=layer, reason=quote(verdict), start=start, ends_by=details.ends_by, help=tuple(helps)
    )


def read_event(event: Remark, now: float) -> Answer:
    """An Event tells how things stood, and the next one may have been dropped."""
    told = quote(event, "fairtime, in an Event")
    if event.code in _WHILE_RUNNING:
        return Answer(outlook=Outlook.RUNNING, reason=told)
    return read_wait(event, None, now).but(reason=told)


def _shorter_window(left: float, ends_by: float) -> str:
    """In whole minutes, unless that comes to none."""
    most = format_duration(left // 60 * 60 or left // 1)
    return (
        f"Set `fairtime.dev/min-runtime` so that its window ends before that reservation: {most} at most if you do it "
        f"now. It must end by {format_time(ends_by)}."
    )


def _start(details: Details, reserved_for: float | None) -> Start | None:
    if reserved_for is not None:
        return Start(at=reserved_for, basis="reserved")
    estimate = details.expected_at or details.retry_at
    return Start(at=estimate, basis="estimated") if estimate else None


def known_queues(facts: JobFacts) -> dict[str, Queue]:
    """The namespace's LocalQueues, or for a caller who may not read them, those that the budget gives it."""
    if facts.queues is not None or not (tree := facts.tree):
        return dict(facts.queues or {})
    teams = [team for team in tree.teams if facts.namespace in tree.by_name[team].namespaces]
    teams += [SPARE_QUEUE] if teams else []
    short = {team: Queue(tree.default_pool(team), team) for team in teams}
    return short | {f"{team}.{pool.name}": Queue(pool.name, team) for team in teams for pool in tree.pools}


def missing_queue(facts: JobFacts, name: str) -> Answer | None:
    if name in known_queues(facts) or (facts.queues is None and not facts.tree):
        return None
    if facts.queues is None:  # It may be someone else's, or go by a former name.
        outlook, cause = Outlook.UNKNOWN, f"The budget gives namespace {facts.namespace} no queue {name}."
    else:
        outlook, cause = Outlook.NEVER, f"Namespace {facts.namespace} has no queue {name}."
    return found(outlook, Layer.QUEUE, "NoSuchQueue", cause, queue_advice(facts, name))


def queue_advice(facts: JobFacts, tried: str = "") -> str:
    names = sorted(
        (name for name, queue in known_queues(facts).items() if queue.pool), key=lambda name: ("." in name, name)
    )
    if not names:
        return f"Ask for namespace {facts.namespace} to be listed under your team in the BudgetTree."
    listed = abridged(names, _MOST_LISTED)
    nearest = "".join(f" The nearest is {name}." for name in get_close_matches(tried, names, 1))
    return f"Submit it with the label kueue.x-k8s.io/queue-name set to one of: {listed}.{nearest}"


def with_pool(answer: Answer, verdict: Remark, queue: Queue, facts: JobFacts) -> Answer:
    summary = facts.summary
    pool = next((each for each in summary.pools if each.name == queue.pool), None) if summary else None
    if not (summary and pool) or pool.failure:
        return answer
    sick = _sick_hosts(summary, pool.name)
    if lacks_hosts(verdict):
        answer = answer if sick else _unless_bare(answer, pool, facts)
        failure = facts.failed_scale_up
        also = [quote(failure, "the autoscaler, of the whole cluster") if failure else None]
    elif answer.outlook is Outlook.NOT_YET and answer.layer in (Layer.BUDGET, Layer.POOL, Layer.HOSTS):
        also = [None if answer.layer is Layer.HOSTS else _standing(summary, pool, queue.team), sick]
    else:
        return answer
    return answer.but(also=(*answer.also, *filter(None, also)))


def _unless_bare(answer: Answer, pool: PoolSummary, facts: JobFacts) -> Answer:
    stated = next((each for each in facts.tree.pools if each.name == pool.name), None) if facts.tree else None
    costs = stated.costs if stated else None
    if pool.gpus or costs == {} or (stated and stated.autoscaling):
        return answer
    message = (
        f"Pool {pool.name} has no GPUs: no ready, uncordoned node in it advertises {' or '.join(costs or ['any'])}, "
        "or pods outside fairtime hold them all."
    )
    ask = "Ask an operator to check the pool's nodes and their device plugin. The job stays in line."
    return answer.overruled_by(found(Outlook.NEVER, Layer.HOSTS, "NoGPUsAdvertised", message, ask))


def _sick_hosts(summary: Summary, pool: str) -> Finding | None:
    hosts = [host for host in summary.health.hosts if host.pool == pool and host.state in _OUT_OF_SERVICE]
    listed = abridged([f"{host.name} ({host.reason})" for host in hosts], _MOST_HOSTS, "; ")
    message = f"Pool {pool} has {plural(len(hosts), 'sick host')} out of service: {listed}."
    return _finding("HostsSick", message) if hosts else None


def _standing(summary: Summary, pool: PoolSummary, team: str) -> Finding | None:
    """Each level from the top down, since a team that is under its share can lose with its department."""
    rows, levels = {budget.name: budget for budget in pool.budgets}, list[str]()
    while budget := rows.pop(team, None):
        used = f"used {budget.standing:.0%} of its share" if summary.measured_at else "has no measured use"
        levels.insert(0, f"{budget.name} {used} and holds {format_cards(budget.held)}")
        team = budget.parent
    window = format_duration(summary.usage_window_seconds)
    message = f"Of the pool's {format_cards(pool.gpus)} GPUs, over the last {window}: {'; within it, '.join(levels)}."
    return _finding("Standing", message) if levels else None


def _finding(code: str, message: str) -> Finding:
    return Finding(code=code, message=message, source="the BudgetTree's status")


def explain_admitted(workload: WorkloadRecord, started_at: float, facts: JobFacts) -> Answer:
    if recorded := workload.stopping or workload.verdict:
        helps = (_RESERVED_AWAY,) if recorded.code == Code.RESERVATION_BEGINS else ()
        answer = Answer(outlook=Outlook.RUNNING, reason=quote(recorded), help=helps)
    else:
        answer = found(Outlook.RUNNING, None, "Admitted", "Kueue has admitted it.")
    if trouble := _pod_trouble(workload.pods, facts):
        charged = ("It is charged while it holds its GPUs, so delete it if this lasts.",) if workload.window else ()
        answer = answer.overruled_by(trouble.but(help=(*trouble.help, *charged)))
    elif answer.reason.code == Code.NO_PODS and not any(pod.running for pod in workload.pods or ()):
        answer = answer.but(outlook=Outlook.STUCK, layer=Layer.PODS, help=("See `kubectl describe` on the job.",))
    elif workload.pods is not None and not any(pod.running for pod in workload.pods):
        starting = found(Outlook.NOT_YET, Layer.PODS, "PodsStarting", "It is admitted, and no pod of it runs yet.")
        answer = answer.overruled_by(starting)
    if (asked := workload.extension) and asked.asked > facts.now:
        told = Remark(Code.EXTENDED if asked.granted else Code.NOT_EXTENDED, asked.message)
        answer = answer.but(also=(*answer.also, quote(told)))
    return answer.but(
        coming_stops=() if workload.stopping else workload.coming_stops,
        start=Start(at=started_at, basis="actual"),
        protected_until=started_at + workload.window if workload.window else None,
        stop_at=workload.stopping.at if workload.stopping else workload.stop_at,
    )


def _pod_trouble(pods: Sequence[PodRecord] | None, facts: JobFacts) -> Answer | None:
    if pods is None:
        return None
    if unplaced := [pod for pod in pods if pod.unschedulable]:
        return _unschedulable(unplaced, len(pods), facts)
    if stuck := [(pod, pod.stuck) for pod in pods if pod.stuck and not pod.running]:
        pod, fault = stuck[0]
        message = f"Pod {pod.name} cannot run{_of(len(stuck), len(pods))}: {fault.message}"
        image = "Check the image's name and tag, and its pull secret."
        advice = image if fault.code in _IMAGE_FAULTS else f"See `kubectl describe pod {pod.name}`, and its logs."
        return _stuck(Layer.PODS, Finding(code=fault.code, message=message, source="the kubelet"), advice)
    if not pods and facts.failed_create:
        advice = "Mend what the refusal names, such as a ResourceQuota or a missing ServiceAccount."
        return _stuck(Layer.PODS, quote(facts.failed_create, "Kubernetes"), advice)
    return None


def _unschedulable(pods: Sequence[PodRecord], total: int, facts: JobFacts) -> Answer:
    pod = max(pods, key=lambda pod: pod.autoscaler is not None)
    message = f"Pod {pod.name} cannot be placed{_of(len(pods), total)}: {pod.unschedulable}"
    finding = Finding(code="Unschedulable", message=message, source="the scheduler")
    answer = _stuck(Layer.SCHEDULER, finding, "Check its volumes, affinities and spread rules against that message.")
    if not pod.autoscaler:
        failure = facts.failed_scale_up
        return answer.but(also=(quote(failure, "the autoscaler, of the whole cluster"),)) if failure else answer
    relayed = quote(pod.autoscaler, "the autoscaler")
    if relayed.code in TRYING:
        return answer.overruled_by(Answer(outlook=Outlook.NOT_YET, layer=Layer.CLOUD, reason=relayed))
    if (cause := cause_of(relayed.message)) is not Code.NO_NEW_HOSTS:
        return answer.overruled_by(_stuck(Layer.CLOUD, relayed, _MEANINGS[cause].help))
    if relayed.code == "NotTriggerScaleUp" and "backoff" not in relayed.message:
        return answer.but(also=(relayed,))  # A new node would not help, so the cloud is not the cause.
    advice = "Ask an operator about the cloud's quota and capacity, and the autoscaler's limits."
    return answer.overruled_by(_stuck(Layer.CLOUD, relayed, advice))


def _of(troubled: int, total: int) -> str:
    return f" ({troubled} of its {total} pods cannot)" if total > 1 else ""


def _stuck(layer: Layer, reason: Finding, advice: str) -> Answer:
    return Answer(outlook=Outlook.STUCK, layer=layer, reason=reason, help=(advice,))
