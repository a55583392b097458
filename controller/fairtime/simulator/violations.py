"""What no schedule may do: the impossible, and breaking a promise."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from fairtime.simulator.scenario import Fault, Scenario, Submission
from fairtime.simulator.schedule import Outcome, Run, Schedule
from fairtime.simulator.timeline import STOPS, Career, Curve, Span, faults_by_host

GRACE = 60.0
"""How late a handover, a drain or a promised start may be."""

CLOCK_ERROR = 1e-3
WORK_ERROR = 1.0
"""For each run of a job."""


def violations(scenario: Scenario, schedule: Schedule, careers: Sequence[Career]) -> dict[str, dict[str, Any]]:
    """For each kind that occurs, its count and its first case."""
    found: dict[str, dict[str, Any]] = {}
    for kind, where in _cases(scenario, schedule, careers):
        found.setdefault(kind, {"count": 0, "first": where})["count"] += 1
    return found


def _cases(scenario: Scenario, schedule: Schedule, careers: Sequence[Career]) -> Iterator[tuple[str, str]]:
    faults = faults_by_host(scenario)
    for career in careers:
        job = career.job
        for index, run in enumerate(career.runs):
            under_pods = [fault for host in run.hosts for fault in faults.get(host, ())]
            kinds = (
                *_of_sequence(scenario, career, index),
                *_of_placement(scenario, job, run),
                *_of_promises(job, run, under_pods),
            )
            yield from ((kind, f"{job.job} at {run.start:.0f}") for kind in kinds)
        if not _work_adds_up(career, scenario.restart_seconds):
            yield "work done differs from duration", job.job
    yield from (("host overfull", where) for where in _overfull_hosts(scenario, careers))
    names = {job.job for job in scenario.jobs}
    yield from (("unknown job", run.job) for run in schedule.runs if run.job not in names)


def _of_sequence(scenario: Scenario, career: Career, index: int) -> Iterator[str]:
    run = career.runs[index]
    ready = career.runs[index - 1].end if index else career.job.submit
    if not ready <= run.start <= run.end <= scenario.end:
        yield "run out of order"
    if index and not career.job.resumable:
        yield "resumed a job that cannot be"
    is_last = index == len(career.runs) - 1
    if run.outcome not in STOPS and (not is_last or (run.outcome == Outcome.RUNNING and run.end != scenario.end)):
        yield "wrong outcome"


def _of_placement(scenario: Scenario, job: Submission, run: Run) -> Iterator[str]:
    if len(run.hosts) != job.pods:
        yield "partial gang"
    hosts, pool = scenario.hosts, scenario.pool_of(job)
    if any(0 <= host < len(hosts) and hosts[host].pool != pool for host in run.hosts):
        yield "wrong pool"


def _of_promises(job: Submission, run: Run, faults: Sequence[Fault]) -> Iterator[str]:
    protected_until = run.start + job.window
    if run.outcome in STOPS and run.end < protected_until - CLOCK_ERROR:
        yield "broken window"
    if run.outcome == Outcome.DRAINED and not any(fault.sick <= run.end <= fault.back + GRACE for fault in faults):
        yield "drained a healthy host"
    for fault in faults:
        if run.start <= fault.sick:
            if min(run.end, fault.back) > max(fault.sick, protected_until) + GRACE:
                yield "late drain"
        elif run.start < fault.back:
            yield "started on a sick host"


def _work_adds_up(career: Career, restart: float) -> bool:
    done = sum(max(0.0, run.end - run.start - (restart if index else 0)) for index, run in enumerate(career.runs))
    excess, allowed = done - career.job.duration, WORK_ERROR * max(1, len(career.runs))
    return excess <= allowed and (career.finished == math.inf or excess >= -allowed)


def _overfull_hosts(scenario: Scenario, careers: Sequence[Career]) -> Iterator[str]:
    pods: dict[int, list[Span]] = defaultdict(list)
    for career in careers:
        for run in career.runs:
            for host in run.hosts:
                pods[host].append((run.start, run.end, career.job.gpus_per_pod))
    sizes = {host: group.gpus for host, group in enumerate(scenario.hosts)}
    for host, spans in pods.items():
        load = Curve.of(spans)
        if over := [time for time, gpus in zip(load.times, load.levels, strict=True) if gpus > sizes.get(host, 0)]:
            yield f"host {host} at {over[0]:.0f}"
