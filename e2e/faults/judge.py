"""What must hold whatever the faults. Each check yields its breaches, in words."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from e2e.faults.evidence import Blackout, Evidence, Kill, Write
from e2e.lab.history import conditions, job_name, state_of

DEFAULT_LEASE = 15.0
LONGEST_TAKEOVER = 20.0
USAGE_TOLERANCE = 0.02
USAGE_GRAIN = 20.0
"""In GPU-seconds, about one scrape of the largest team. It matters only in a run too short to charge a team 1,000."""
GAP_GRAIN = 50.0
"""In GPU-seconds, about three seconds of the largest team. Kueue's times and the totals' own are whole seconds."""
SILENCE_TRUSTED = 15.0
"""A silent watch looks like a quiet one until it overstays its timeout."""
SILENCE_HEEDED = 5.0
"""Or until a write to its resource has shown that there should be news."""
ERROR_HEEDED = 2.0
"""Time for a replica to read an error, and for a write that is already on its way."""

_NEEDS_NO_VIEW = re.compile(r"/(events|configmaps|configmaps/fairtime-totals-[0-9-]+)$")
"""Events tell of what is done, and daily totals add what one replica alone has counted."""


def breaches(evidence: Evidence) -> dict[str, list[str]]:
    return {title: list(check(evidence)) for title, check in _CHECKS.items()}


def takeover(evidence: Evidence, kill: Kill) -> float | None:
    """Seconds until another replica held the Lease."""
    later = (claim.at for claim in evidence.claims if claim.at > kill.at and claim.replica != kill.replica)
    return min((at - kill.at for at in later), default=None)


def blind_writes(evidence: Evidence) -> Iterator[tuple[Write, Blackout]]:
    for write in filter(_rests_on_a_snapshot, evidence.writes):
        for blackout in evidence.blackouts:
            if blackout.replica == write.replica and blackout.since < write.at < blackout.until:
                yield write, blackout


def _broken_windows(evidence: Evidence) -> Iterator[str]:
    for run in evidence.runs:
        if run.stopped or run.outcome == "deleted":
            lasted, window = run.stated_length, evidence.windows[run.job]
            if lasted < window:
                yield f"{run.job} was stopped ({run.outcome}) {lasted:.0f}s into a window of {window:.0f}s"


def _lost_jobs(evidence: Evidence) -> Iterator[str]:
    jobs = {job["metadata"]["name"]: job for job in evidence.jobs}
    running = {run.job for run in evidence.runs if run.end is None}
    finished = {run.job for run in evidence.runs if run.outcome == "finished"}
    for name in evidence.windows:
        true = {kind for kind, each in conditions(jobs.get(name, {})).items() if each["status"] == "True"}
        if name not in jobs:
            yield f"{name} is gone"
        elif "Failed" in true or jobs[name].get("status", {}).get("failed"):
            yield f"{name} failed"
        elif name not in running | finished and "Complete" not in true:
            yield f"{name} still waits, with room for it"


def _held_jobs(evidence: Evidence) -> Iterator[str]:
    for workload in evidence.workloads:
        state = state_of(workload)
        if "Finished" not in conditions(workload) and (state.get("held") or not workload["spec"].get("active", True)):
            yield f"{job_name(workload)} is left held"


def _writes_without_the_lease(evidence: Evidence) -> Iterator[str]:
    """A replica can be frozen between checking its Lease and sending. Such a write must not land."""
    for write in filter(_rests_on_a_snapshot, evidence.writes):
        latest = max((claim for claim in evidence.claims if claim.at <= write.at), key=lambda c: c.at, default=None)
        holder = latest.replica if latest else "nobody"
        if holder != write.replica and not write.refused:
            yield f"{write.replica} wrote {write.path} while {holder} held the Lease"


def _stale_writes(evidence: Evidence) -> Iterator[str]:
    for write, blackout in blind_writes(evidence):
        if write.at > _noticed_by(evidence, blackout):
            age = write.at - blackout.since
            yield f"{write.replica} wrote {write.path} with no news of {blackout.resource} for {age:.1f}s"


def _noticed_by(evidence: Evidence, blackout: Blackout) -> float:
    if not blackout.silent:
        return blackout.since + ERROR_HEEDED
    telling = (
        write for write, dark in blind_writes(evidence) if dark is blackout and f"/{dark.resource}/" in write.path
    )
    return min([blackout.since + SILENCE_TRUSTED, *(write.at + SILENCE_HEEDED for write in telling)])


def _rests_on_a_snapshot(write: Write) -> bool:
    return not _NEEDS_NO_VIEW.search(write.path)


def _wrong_charges(evidence: Evidence) -> Iterator[str]:
    if not any(charge.true for charge in evidence.charges.values()):
        yield "no usage was measured"
    for team, charge in evidence.charges.items():
        if charge.error > USAGE_TOLERANCE and abs(charge.charged - charge.true) > USAGE_GRAIN:
            yield f"{team} was charged {charge.charged:.0f} GPU-seconds, and held {charge.true:.0f}"


def _untold_outages(evidence: Evidence) -> Iterator[str]:
    return (f"`fairtime {command}` did not" for outage in evidence.outages for command in outage.silent)


def _wrong_gaps(evidence: Evidence) -> Iterator[str]:
    if not evidence.outages:
        yield "no outage was measured"
    for team, charge in (each for outage in evidence.outages for each in outage.charges.items()):
        if abs(charge.charged - charge.true) > GAP_GRAIN:
            yield f"{team} was charged {charge.charged:.0f} GPU-seconds for an outage, and held {charge.true:.0f}"


def _wrong_refills(evidence: Evidence) -> Iterator[str]:
    """The totals lack the moments at which no replica led, so the truth is only a ceiling."""
    if not any(each.stored for each in evidence.refills.values()):
        yield "no usage was filled in"
    for team, (stored, charged, held) in evidence.refills.items():
        if not stored * (1 - USAGE_TOLERANCE) <= charged <= held * (1 + USAGE_TOLERANCE) + USAGE_GRAIN:
            yield f"{team} was charged {charged:.0f} GPU-seconds, with {stored:.0f} stored and {held:.0f} held"


def _slow_takeovers(evidence: Evidence) -> Iterator[str]:
    for kill in evidence.kills:
        if (seconds := takeover(evidence, kill)) is None:
            yield f"nobody took over from {kill.replica}"
        elif kill.lease == DEFAULT_LEASE and seconds > LONGEST_TAKEOVER:
            yield f"the takeover from {kill.replica} took {seconds:.1f}s"


def _failed_recoveries(evidence: Evidence) -> Iterator[str]:
    return (f"{each.fault}: {each.problem}" for each in evidence.recoveries if each.seconds is None)


def _tracebacks(evidence: Evidence) -> Iterator[str]:
    return (f"{cause} ({count} in all)" for cause, count in Counter(evidence.tracebacks).items())


def _unnoticed_stall(evidence: Evidence) -> Iterator[str]:
    if evidence.stall_noticed is None:
        yield "a replica whose loop hung still passed its liveness probe"


_CHECKS: dict[str, Callable[[Evidence], Iterator[str]]] = {
    "No window is broken": _broken_windows,
    "No job is lost or failed": _lost_jobs,
    "No job is left held": _held_jobs,
    "Only the Lease's holder writes": _writes_without_the_lease,
    "No write comes from a stale snapshot": _stale_writes,
    "Usage is within 2% of the truth": _wrong_charges,
    "Commands tell of an outage": _untold_outages,
    "A bypass is charged for": _wrong_gaps,
    "Lost usage is filled in": _wrong_refills,
    "A standby takes over in time": _slow_takeovers,
    "Jobs start after every fault": _failed_recoveries,
    "No replica logs a traceback": _tracebacks,
    "Liveness fails when the loop stalls": _unnoticed_stall,
}
