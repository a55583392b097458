"""Sick hosts in words: rows for the summary, and news for a Node's Events."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fairtime.model.health import BrokenWindow, Drain, HostState, Review, Verdict
from fairtime.model.summary import BrakeSummary, HealthSummary, HostSummary, StrayAlert
from fairtime.model.wording import format_time, plural

_MOST_STRAYS = 20
"""A store that several clusters share may hold any number."""


class News(NamedTuple):
    reason: str
    message: str
    warning: bool = False


def summarize_health(review: Review, strays: Sequence[tuple[str, str]], problem: str | None) -> HealthSummary:
    sick = (_row(verdict) for verdict in review.verdicts if verdict.state is not HostState.HEALTHY)
    brakes = sorted(review.brakes.items())
    return HealthSummary(
        hosts=tuple(sorted(sick, key=lambda row: (row.pool, row.name))),
        brakes=tuple(BrakeSummary(pool=pool, sick=brake.sick, limit=brake.limit) for pool, brake in brakes if brake.on),
        unknown_hosts=tuple(StrayAlert(alert=alert, host=host) for alert, host in strays[:_MOST_STRAYS]),
        alerts_problem=problem,
    )


def news(verdict: Verdict) -> Iterator[News]:
    """What this verdict changes."""
    before, after = verdict.checkup.record, verdict.record
    if after.drain:
        if not before.drain or before.drain.due is None:
            yield _begun(after.drain)
        if after.drain.emptied_at is not None and not (before.drain and before.drain.emptied_at is not None):
            yield News("HostDrained", "It is empty, and may be repaired.")
    elif before.drain:
        why = "an operator cancelled the drain" if before.cancelled else "it has stayed healthy"
        yield News("HostReturned", f"It is back in service: {why}.")
    elif after.complaints and not before.complaints:
        faults = "; ".join(after.complaints)
        yield News("DrainHeldBack", f"It stays in service, since too many hosts look sick. It shows {faults}.", True)


def describe_broken(windows: Sequence[BrokenWindow]) -> str:
    if not windows:
        return "That breaks no window."
    jobs = "; ".join(f"{each.job}, protected until {format_time(each.protected_until)}" for each in windows)
    return f"That breaks {plural(len(windows), 'window')}: {jobs}."


def _begun(drain: Drain) -> News:
    opening = f"It takes no new job: {drain.reason.rstrip('.')}."
    if drain.dead:
        return News("DrainedNow", f"{opening} Its jobs stop now. {describe_broken(drain.broken)}", True)
    by = format_time(drain.due or drain.since)
    return News("HostDraining", f"{opening} Its jobs stop as their windows end, by {by}.", True)


def _row(verdict: Verdict) -> HostSummary:
    record, drain = verdict.record, verdict.record.drain
    return HostSummary(
        name=verdict.checkup.node,
        pool=verdict.checkup.pool,
        state=verdict.state,
        reason=drain.reason if drain else "; ".join(record.complaints or [fault.name for fault in record.faults]),
        manual=bool(drain and drain.manual),
        empty_by=(drain.emptied_at or drain.due) if drain else None,
    )
