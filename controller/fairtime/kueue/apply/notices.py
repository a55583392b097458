"""What a job is told when it starts and when it stops."""

from fairtime.kueue.marks import StopMark
from fairtime.kueue.observe.cases import Case
from fairtime.model.durations import format_duration
from fairtime.model.jobs import Job
from fairtime.model.pools import Pool, format_cards
from fairtime.model.reasons import Code, Reason
from fairtime.model.wording import format_time

_EXCUSED = ("Deactivated", "NodeFailures")
"""Evictions that the promise of protection does not cover: by the job's owner, and for a lost host."""


def started(case: Case, at: float) -> Reason:
    assert case.contract
    window = case.contract.window
    if not window:
        summary = "It runs as a spare job: free of charge, and stopped whenever a budgeted job needs its GPUs."
        return Reason(Code.SPARE, summary, fate(case))
    summary = f"It is protected for {format_duration(window)},"
    after = "After that it runs on until someone is owed its GPUs."
    return Reason(Code.PROTECTED, summary, f"until {format_time(at + window)}. {after} {fate(case)}")


def without_pods(at: float, window: float) -> Reason:
    end = f" It is charged, and its protection ends at {format_time(at + window)} all the same." if window else ""
    return Reason(Code.NO_PODS, f"It was admitted at {format_time(at)}, but none of its pods is running.{end}")


def parked(job: Job, pool: Pool, period: float) -> Reason:
    idle = f"Of its {pool.describe(job.gpus)}, {format_cards(pool.cards(job.idle_gpus))} did nothing"
    cost = f" That costs team {job.team} {format_cards(24 * pool.cards(job.idle_gpus))} GPU-hours a day."
    after = f"Its window runs to {format_time(job.protected_until)}. After that, a wholly idle job is the first to go."
    return Reason(Code.IDLE_GPUS, f"{idle} in the last {format_duration(period)}.{cost}", after)


def fate(case: Case, unstarted: bool = False) -> str:
    if case.bare_pod:
        return "A bare Pod that is stopped is deleted, not requeued; a Job would come back."
    if case.workload.members:
        return "A stop deletes its pods, and it is back in line once their replacements are there."
    if case.contract and not case.contract.resumable and not (unstarted and case.setback):
        return "It is not resumable, so a stop is final."
    return "A stop puts it back in line, and costs none of its retries."


def unplanned_stop(case: Case, now: float) -> StopMark:
    """For a job that was stopped although fairtime had not named it."""
    eviction, turn, verdict = case.workload.eviction, case.workload.marks.turn, case.workload.verdict
    assert turn
    assert verdict
    if case.workload.on_hold:
        return StopMark(at=now, code=Code.INTERRUPTED, message="It was scaled to 0.")
    # Kueue clears the record of an eviction as soon as it gives the job quota again.
    at, why = (eviction.since, eviction.message) if eviction else (now, "its reason is no longer on record")
    end = verdict.since + turn.window
    if at < end and not (eviction and eviction.reason.startswith(_EXCUSED)):
        message = f"It was protected until {format_time(end)}, but Kueue stopped it: {why}"
        return StopMark(at=at, code=Code.WINDOW_BROKEN, message=message)
    return StopMark(at=at, code=Code.INTERRUPTED, message=f"Kueue stopped it: {why}")
