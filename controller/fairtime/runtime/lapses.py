"""Measures of promises that are not being kept, for the alerts."""

from collections import Counter
from collections.abc import Iterable

from fairtime.kueue.observe.cases import Case
from fairtime.model.durations import HOUR
from fairtime.model.plan import PoolPlan
from fairtime.model.reasons import Code
from fairtime.model.snapshot import PoolState, Snapshot

_NO_TURN_HELPS = {Code.NEVER_FITS, Code.HOSTS_OUT_OF_SERVICE, Code.OUTSIDE_JOBS, Code.AT_MAX_GPUS}


def owed_gpus(snapshot: Snapshot, pool: str, plan: PoolPlan) -> dict[str, float]:
    """By team, the cards that it waits for and its share has room for.

    None are owed while the team, or a department above it, has used more than its share: then it waits by design.
    """
    tree, state = snapshot.tree.at(pool, snapshot.now), snapshot.pools[pool]
    wanted = Counter(state.asked)
    for job in (job for line in state.lines.values() for lane in line.values() for job in lane):
        if (reason := plan.reasons.get(job.id)) and reason.code in _NO_TURN_HELPS and not job.idle_only:
            wanted[job.team] -= job.gpus
    owed = dict.fromkeys(tree.teams, 0.0)
    for team in tree.teams:
        if wanted[team] and all(plan.standings[budget].of_share <= 1 for budget in tree.paths[team]):
            room = tree.pool_share[team] * state.capacity - state.held[team]
            owed[team] = max(0, min(wanted[team], room)) * float(state.pool.unit)
    return owed


def late_starts(state: PoolState, now: float) -> dict[str, float]:
    """By the job's name, the seconds since a reserved start that has not happened."""
    jobs = (*state.booked.values(), *state.starting.values())
    return _largest(
        (job.name, now - job.reservation.at) for job in jobs if job.reservation and job.reservation.at < now
    )


def recent_stops(cases: Iterable[Case], now: float) -> dict[str, float]:
    """By name, all the stops of each budgeted job that has had one in the last hour. Spare jobs expect them."""
    budgeted = ((case.name, case.workload.state) for case in cases if case.job and not case.job.spare)
    return _largest((name, mark.stops) for name, mark in budgeted if mark.last_stop and mark.last_stop.at > now - HOUR)


def _largest(figures: Iterable[tuple[str, float]]) -> dict[str, float]:
    """The replicas of a Deployment share its name, and a scrape must not repeat a series."""
    return dict(sorted(figures))
