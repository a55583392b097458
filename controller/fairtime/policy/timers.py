"""When a pool's plan may next change although nothing happens in the cluster.

What is promised to the second has a timer: the end of a window, a notice, a reserved start, a date in the budget. The
policy's patience, such as how long a job waits before it stops a teammate, is a good part of the window cap, and it is
enough to look again after a small part of that.
"""

from collections.abc import Iterator

from fairtime.model.plan import PoolPlan
from fairtime.model.snapshot import PoolState, Snapshot
from fairtime.policy import tuning
from fairtime.policy.handovers import retry_at


def next_change(snapshot: Snapshot, state: PoolState, plan: PoolPlan) -> float:
    """`snapshot.now` while a handover is under way, whose steps are timed in seconds."""
    if state.starting or state.returning or plan.stops or plan.withdrawals or plan.unfinished:
        return snapshot.now
    return min(at for at in _timers(snapshot, state, plan) if at and at > snapshot.now)


def _timers(snapshot: Snapshot, state: PoolState, plan: PoolPlan) -> Iterator[float | None]:
    now, tree = snapshot.now, snapshot.tree.in_pool[state.pool.name]
    yield now + max(tuning.SHORTEST_REST, tuning.LOOK_AGAIN * tree.rules.max_window)
    yield plan.wake_at
    for team, jobs in state.by_end.items():
        if (over := len(state.past_window(team, now))) < len(jobs):
            yield jobs[over].protected_until
    for line in (*state.lines.values(), *state.spare_lines.values()):
        for job in (lane[0] for lane in line.values()):
            if job.miss:
                yield retry_at(job.miss, snapshot)
            if reason := plan.reasons.get(job.id):
                yield from (reason.expected_at, reason.ends_by)
    yield from (at for each in snapshot.tree.grants for at in (each.start, each.end))
    yield from (at for each in snapshot.tree.reservations for at in (each.start, each.end))
