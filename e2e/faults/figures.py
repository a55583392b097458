"""A trial in numbers, and in words."""

import statistics
from collections import Counter
from collections.abc import Iterator

from e2e.faults.evidence import Evidence
from e2e.faults.judge import blind_writes, breaches, takeover

_SHOWN = 5


def figures(evidence: Evidence) -> dict[str, object]:
    return {
        "jobs": len(evidence.windows),
        "runs": len(evidence.runs),
        "stops": sum(run.stopped for run in evidence.runs),
        "writes": len(evidence.writes),
        "kills": dict(Counter(kill.moment for kill in evidence.kills)),
        "takeover_s_by_lease": _takeovers(evidence),
        "recovery_s": _recoveries(evidence),
        "usage_error_pct": {team: 100 * charge.error for team, charge in evidence.charges.items()},
        "outage_gpu_seconds": [
            {team: each._asdict() for team, each in one.charges.items()} for one in evidence.outages
        ],
        "refilled_gpu_seconds": {team: each._asdict() for team, each in evidence.refills.items()},
        "oldest_view_written_from_s": _oldest_snapshot(evidence),
        "stall_noticed_s": evidence.stall_noticed,
        "breaches": breaches(evidence),
    }


def describe(evidence: Evidence) -> Iterator[str]:
    stops, kills = sum(run.stopped for run in evidence.runs), Counter(kill.moment for kill in evidence.kills)
    yield f"{len(evidence.windows)} jobs, {len(evidence.runs)} runs, {stops} stops, {len(evidence.writes)} writes."
    yield f"{kills.total()} kills of the leader: {', '.join(f'{count} {moment}' for moment, count in kills.items())}."
    for lease, times in _takeovers(evidence).items():
        median, longest = statistics.median(times), max(times)
        yield f"Takeovers with a Lease of {lease:g}s: {len(times)}, median {median:.1f}s, longest {longest:.1f}s."
    for team, charge in evidence.charges.items():
        yield f"{team} was charged {charge.charged:.0f} GPU-seconds and held {charge.true:.0f}: {charge.error:.1%} off."
    for outage in evidence.outages:
        charged, held = map(sum, zip(*outage.charges.values(), strict=True))
        yield f"For a bypassed outage, the teams were charged {charged:.0f} GPU-seconds and held {held:.0f}."
    if evidence.refills:
        stored, charged, held = map(sum, zip(*evidence.refills.values(), strict=True))
        yield f"From totals of {stored:.0f} GPU-seconds alone, usage read {charged:.0f}, of {held:.0f} that were held."
    yield f"The longest that a replica went on writing with a watch cut off: {_oldest_snapshot(evidence):.1f}s."
    if evidence.stall_noticed is not None:
        yield f"Liveness failed {evidence.stall_noticed:.0f}s after the loop hung."
    yield "\nFrom the end of each fault until a job started, at worst:"
    yield from (f"  {seconds:5.1f}s  {fault}" for fault, seconds in _recoveries(evidence).items())
    yield ""
    for title, found in breaches(evidence).items():
        yield f"{f'BREACHED ({len(found)})' if found else 'held':>13}  {title}"
        yield from (f"{'':17}{each}" for each in found[:_SHOWN])


def _takeovers(evidence: Evidence) -> dict[float, list[float]]:
    times: dict[float, list[float]] = {}
    for kill in evidence.kills:
        if (seconds := takeover(evidence, kill)) is not None:
            times.setdefault(kill.lease, []).append(seconds)
    return times


def _recoveries(evidence: Evidence) -> dict[str, float]:
    worst: dict[str, float] = {}
    for fault, seconds, _ in evidence.recoveries:
        if seconds is not None:
            worst[fault] = max(seconds, worst.get(fault, 0))
    return worst


def _oldest_snapshot(evidence: Evidence) -> float:
    return max((write.at - blackout.since for write, blackout in blind_writes(evidence)), default=0.0)
