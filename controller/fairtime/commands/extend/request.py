"""A request is an annotation on the job, and its answer is in the state of each of the job's Workloads.

The request is taken off again, whatever happens. Left there, it would be answered when nobody is listening, and
would be found by the job's next run and its new replicas. That is also why it goes on the object that Kueue has queued,
which for a Deployment is each pod: Kubernetes copies a Deployment's annotations to its ReplicaSet, and leaves them.
"""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from http import HTTPStatus
from typing import NamedTuple

from fairtime.commands.explain.gather import ref_to, workloads_of
from fairtime.commands.explain.lookup import JobName, find_subject
from fairtime.commands.outage import Outage
from fairtime.commands.signals import exit_on_signals
from fairtime.kube.api import Api, ApiError
from fairtime.kube.caller import Caller
from fairtime.kube.kinds import POD, WORKLOAD, Key, Kind
from fairtime.kueue import names
from fairtime.kueue.observe.fields import Ref, owner, seconds
from fairtime.kueue.observe.workloads import Workload, read_workload
from fairtime.kueue.reader import find, followed_tree, wait_for
from fairtime.model.durations import format_duration
from fairtime.model.errors import InputError, Problem
from fairtime.model.summary import Record
from fairtime.model.wording import format_time

_STOPPED = "Its window is not extended. It has stopped or finished meanwhile."
_SILENCE = "Its window is not extended. The controller did not answer, so the request is taken back: is it running?"


class Running(NamedTuple):
    kind: Kind
    key: Key
    workloads: Sequence[Workload]


class Answer(Record):
    workload: str
    answered: bool
    granted: bool
    protected_until: str | None
    message: str


class Result(Record):
    job: str
    granted: bool
    """To all of its running Workloads."""
    answers: list[Answer]


def find_running(caller: Caller, namespace: str, asked: JobName) -> Running:
    everyones, pods = [*caller.items(WORKLOAD, namespace)], [*caller.items(POD, namespace)]
    subject = find_subject(caller, namespace, asked, everyones)
    found = workloads_of(caller, subject, everyones, pods)
    # A part of a job, such as one of its pods, stands for the object that Kueue has queued.
    is_part = subject["kind"] in (POD.name, WORKLOAD.name) or owner(subject)
    if is_part and len(owners := set(map(owner, found))) == 1 and (queued := owners.pop()):
        subject = caller.get(queued.kind, Key(namespace, queued.name))
        found = workloads_of(caller, subject, everyones, pods)
    ref, key = ref_to(subject), Key.of(subject)
    if not (workloads := [each for each in map(read_workload, found) if each and each.owner and each.running]):
        fix = f"see `fairtime explain {asked.name} -n {namespace}`; if it waits, edit its {names.PREFIX}min-runtime"
        raise InputError([Problem(f"{ref.kind.name} {key} is not running", fix, "JOB")])
    return Running(ref.kind, key, workloads)


def ask(api: Api, job: Running, more: float, patience: float) -> Result:
    _check_cap(api, job.workloads, more)
    ends = defaultdict[Ref | None, list[float]](list)
    for workload in job.workloads:
        ends[workload.owner].append(_window_end(workload) or 0)
    requests = {ref: request_time(own, more, time.time()) for ref, own in ends.items()}
    settled: dict[Key, Answer] = {}

    def look() -> bool:
        for each in job.workloads:
            if each.key not in settled and (answer := _answer(api, each.key, seconds(requests[each.owner]))):
                settled[each.key] = answer
        return len(settled) == len(job.workloads)

    with exit_on_signals(), ExitStack() as afterwards:
        for ref, until in requests.items():
            assert ref
            key = Key(job.key.namespace, ref.name)
            afterwards.callback(_take_back, api, ref.kind, key, until)
            api.patch(ref.kind, key, {"metadata": {"uid": ref.uid, "annotations": {names.EXTEND_UNTIL: until}}})
        wait_for(look, patience)
    look()
    answers = [
        settled.get(each.key) or _answered(each.key, _window_end(each), _SILENCE, None) for each in job.workloads
    ]
    return Result(job=f"{job.kind.name} {job.key}", granted=all(each.granted for each in answers), answers=answers)


def unasked(job: Running, outage: Outage) -> Result:
    message = f"Its window is not extended: only the controller can do that. Ask again {outage.when_over}."
    answers = [_answered(each.key, _window_end(each), message, None) for each in job.workloads]
    return Result(job=f"{job.kind.name} {job.key}", granted=False, answers=answers)


def request_time(window_ends: Sequence[float], more: float, now: float) -> str:
    """It has the microseconds of `now`, since the controller answers each time only once."""
    until = math.floor(max(*window_ends, now) + more) + now % 1
    return datetime.fromtimestamp(until, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _window_end(workload: Workload) -> float | None:
    """None unless it runs on a turn."""
    turn = workload.state.turn
    return workload.admitted_at + turn.window if turn and workload.running and workload.admitted_at else None


def _check_cap(api: Api, workloads: Sequence[Workload], more: float) -> None:
    """While the tree is invalid, the controller alone knows the cap, and keeps to it."""
    if tree := followed_tree(api).draft.tree:
        cap = min(tree.rules_for(*names.split(each.cluster_queue or "")).max_window for each in workloads)
        if more > cap:
            cause = f"{format_duration(more)} is over the window cap of {format_duration(cap)}"
            raise InputError([Problem(cause, f"ask for {format_duration(cap)} or less, and again later", "DURATION")])


def _answer(api: Api, key: Key, asked: float) -> Answer | None:
    workload = read_workload(obj) if (obj := find(api, WORKLOAD, key)) else None
    if not workload or not (end := _window_end(workload)):
        return _answered(key, None, _STOPPED, False)
    if (record := workload.state.extension) and record.asked == asked:
        return _answered(key, end, record.message, record.granted)
    return None


def _answered(key: Key, end: float | None, message: str, granted: bool | None) -> Answer:
    until = format_time(end) if end else None
    return Answer(
        workload=key.name, answered=granted is not None, granted=bool(granted), protected_until=until, message=message
    )


def _take_back(api: Api, kind: Kind, key: Key, until: str) -> None:
    """Only if it is still this request."""
    path = "/metadata/annotations/" + names.EXTEND_UNTIL.replace("/", "~1")
    try:
        api.patch(kind, key, [{"op": "test", "path": path, "value": until}, {"op": "remove", "path": path}])
    except ApiError as error:
        if error.status not in (HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.NOT_FOUND):
            raise
