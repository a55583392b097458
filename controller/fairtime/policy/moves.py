"""Jobs that list several pools: which of them should wait in another.

Such a job stands in one pool's line at a time. It goes to the first on its list that would start it now, or would ask
for hosts for it. To learn that, the other pool's cycle is played with the job in its line, so it gets there just what a
job submitted there would. If no pool would, it waits in the first that can hold it, where a start can be reserved.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from fairtime.model.plan import Move, Plan, PoolPlan
from fairtime.model.reasons import Code, Reason
from fairtime.model.snapshot import HOSTS_TAKE, Chooser, PoolState, Snapshot
from fairtime.policy.draft import Draft


def moves(snapshot: Snapshot, plan: Plan, cycle: Callable[[PoolState], PoolPlan]) -> Iterator[tuple[Chooser, Move]]:
    """First choices are settled first, so a job that one of them takes displaces nobody in the trial of a second."""
    starting = {start.job.id for each in plan.values() for start in each.starts}
    working = {pool for pool, each in plan.items() if not each.failure}
    undecided = [
        replace(each, as_in={pool: job for pool, job in each.as_in.items() if pool in working})
        for each in snapshot.choosers
        if each.id not in starting and each.pool in working
    ]
    homeless: list[Chooser] = []
    for rank in range(len(plan) + 1):
        by_pool: dict[str, list[Chooser]] = defaultdict(list)
        for chooser in undecided:
            (by_pool[list(chooser.as_in)[rank]] if rank < len(chooser.as_in) else homeless).append(chooser)
        undecided = []
        for pool, choosers in by_pool.items():
            visitors = [each.as_in[pool] for each in choosers if each.pool != pool]
            trial = cycle(snapshot.pools[pool].with_waiting(visitors)) if visitors else plan[pool]
            for chooser in choosers:
                answer = plan[pool] if chooser.pool == pool else trial
                if not (offer := _offer(snapshot, plan, chooser, pool, answer)):
                    undecided += [] if answer.unfinished else [chooser]  # The next cycle may yet start it there.
                elif pool != chooser.pool:
                    yield chooser, Move(pool, Reason(Code.MOVED, f"It moves to pool {pool}, {offer}."))
    yield from _back_home(snapshot, [each for each in homeless if not _holds_on(snapshot, plan, each)])


def _offer(snapshot: Snapshot, plan: Plan, chooser: Chooser, pool: str, answer: PoolPlan) -> str | None:
    if any(start.job.id == chooser.id for start in answer.starts):
        return "where it can start now"
    grows = chooser.id in answer.growth.jobs and pool not in snapshot.refusing
    stays = pool != chooser.pool and _holds_on(snapshot, plan, chooser)
    return "which can grow for it" if grows and not stays else None


def _holds_on(snapshot: Snapshot, plan: Plan, chooser: Chooser) -> bool:
    """A move costs a job its reserved start, which it keeps if that is near, or if new hosts once failed it."""
    reserved = plan[chooser.pool].reservations.get(chooser.id)
    return bool(reserved and (chooser.let_down or reserved.at <= snapshot.now + HOSTS_TAKE))


def _back_home(snapshot: Snapshot, choosers: Sequence[Chooser]) -> Iterator[tuple[Chooser, Move]]:
    accounts = cache(lambda pool: Draft(snapshot, snapshot.pools[pool]).accounts)
    for chooser in choosers:
        home = next((pool for pool, job in chooser.as_in.items() if accounts(pool).can_run(job)), chooser.pool)
        if home != chooser.pool:
            said = snapshot.pools[chooser.pool].supply.said
            summary = f"None of its pools can start it now, so it waits in pool {home}."
            yield chooser, Move(home, Reason(Code.MOVED, summary, said))
