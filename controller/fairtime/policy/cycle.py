"""A cycle, step by step: from a snapshot of each pool to its plan.

answer a job that asks for a longer window
in a pool that grows, play the next steps on the pool at its largest, to see who needs new hosts
see the turns under way through, empty sick hosts and those of dated reservations, and keep to monthly limits
keep room for jobs that are restarting, and start guaranteed jobs
start the jobs whose reservations are due, and fill dated reservations with their holders' jobs
walk the line for jobs that a host has failed, for debug jobs, for owed jobs, then for the rest:
    if the search finds room now, start the job; if it finds room later, reserve that
give notice to the jobs that will have to go
fill what is left with spare jobs
send the jobs that still wait, and that list other pools, to one that would take them
"""

from functools import partial

from fairtime.model.errors import describe_failure
from fairtime.model.jobs import Job
from fairtime.model.plan import Plan, PoolPlan
from fairtime.model.snapshot import PoolState, Snapshot
from fairtime.policy.draft import Draft
from fairtime.policy.extensions import with_extension
from fairtime.policy.growth import Hopes, await_hosts, growth, hopes_in, unneeded_hosts
from fairtime.policy.handovers import follow_through, next_try
from fairtime.policy.line import Line
from fairtime.policy.moves import moves
from fairtime.policy.order import spare_order
from fairtime.policy.preemption import claim_of
from fairtime.policy.quotas import issue_starts, set_quotas
from fairtime.policy.reasons import explain_stops, explain_waits
from fairtime.policy.search import find_now, find_reserved, on_free_gpus
from fairtime.policy.stops import (
    clear_reserved_hosts,
    drain_sick_hosts,
    enforce_monthly_limits,
    give_notices,
    move_guaranteed_jobs,
    release_hosts,
    stop_stranded_jobs,
)
from fairtime.policy.users import LinesInOrder


def plan(snapshot: Snapshot, explain: bool = True) -> Plan:
    """The same snapshot always gives the same plan. No pool's starts depend on another pool, even if that fails.

    Without `explain`, the decisions are the same and waiting jobs get no reasons.
    """
    plans = {}
    for name, state in snapshot.pools.items():
        try:
            plans[name] = with_extension(snapshot, state, partial(_plan_pool, snapshot), explain)
        except Exception as error:
            plans[name] = PoolPlan(failure=describe_failure(error))
    try:
        for chooser, move in moves(snapshot, plans, partial(_plan_pool, snapshot, explain=False)):
            plans[chooser.pool].moves[chooser.id] = move
    except Exception as error:
        choosing = plans.keys() & {each.pool for each in snapshot.choosers}
        plans |= {name: PoolPlan(failure=describe_failure(error)) for name in choosing}
    return plans


def ready(snapshot: Snapshot, pool: str) -> list[Job]:
    """Only the first step of a cycle: the jobs for which the gate opens."""
    draft = Draft(snapshot, snapshot.pools[pool])
    follow_through(draft)
    return draft.plan.ready


def _plan_pool(snapshot: Snapshot, state: PoolState, explain: bool) -> PoolPlan:
    draft = Draft(snapshot, state)
    result, hopes = draft.plan, Hopes()
    if state.lines and state.hosts_to_add():
        _serve_budgeted_jobs(trial := Draft(snapshot, state.at_largest()), {})
        hopes = hopes_in(trial, draft)
    _serve_budgeted_jobs(draft, hopes)
    if state.pool.autoscaling:
        result.growth = growth(draft, hopes)
    unneeded = unneeded_hosts(draft)
    if not snapshot.paused:
        release_hosts(draft, unneeded)
    _start_spare_jobs(draft, unneeded)
    result.unfinished = draft.tired
    result.covered = draft.guarantees.covered.keys() & state.running.keys()
    issue_starts(draft)
    set_quotas(draft)
    _record_reservations(draft)
    result.stops += explain_stops(draft)
    if explain:
        result.lines = LinesInOrder(draft.users, state.lines)
        result.user_targets = {team: draft.users.targets(team) for team in draft.tree.teams if state.users.get(team)}
        result.reasons, result.targets = explain_waits(draft), draft.accounts.targets
    return result


def _serve_budgeted_jobs(draft: Draft, hopes: Hopes) -> None:
    line = Line(draft)
    follow_through(draft)
    if draft.snapshot.paused:
        stop_stranded_jobs(draft)
        line.keep_room_for_restarts()
        await_hosts(draft, hopes)
        line.serve_on_free_gpus()
        return
    drain_sick_hosts(draft)
    stop_stranded_jobs(draft)
    clear_reserved_hosts(draft)
    enforce_monthly_limits(draft)
    _keep_reservations(draft)
    line.keep_room_for_restarts()
    line.serve_guaranteed_jobs()
    _start_reserved_jobs(draft)
    move_guaranteed_jobs(draft)
    line.serve_holders()
    line.serve_interrupted_jobs()
    line.serve_debug_jobs()
    await_hosts(draft, hopes)
    line.serve_owed_jobs()
    line.serve_the_rest()
    give_notices(draft)


def _keep_reservations(draft: Draft) -> None:
    """One that can no longer be kept is dropped, and its job seeks another from its place in line."""
    reservations = draft.reservations
    for job in sorted(draft.state.reserving.values(), key=lambda job: job.seniority):
        if (
            (kept := job.reservation)
            and draft.accounts.can_run(job)
            and (not kept.guaranteed or draft.guarantees.would_cover(job))
            and reservations.can_be_kept(job, kept)
            and draft.dated.allow(job, kept.placements, max(kept.at, draft.now))
        ):
            draft.reserve(job, kept)


def _start_reserved_jobs(draft: Draft) -> None:
    reservations = draft.reservations
    for job, reservation in list(reservations.standing.items()):
        if reservation.at <= draft.now and job not in draft.stand_ins and next_try(draft, job) <= draft.now:
            opening = find_now(draft, claim_of(draft, job)) or find_reserved(
                draft, job, reservations.latest(reservation)
            )
            if not opening:
                draft.reserve(job, None)
            elif opening.at <= draft.now:
                draft.start(opening.start(job))


def _record_reservations(draft: Draft) -> None:
    """A start may yet be put off or fail, so a job keeps its reservation until it runs.

    A new one may count on a start that has been put off, so it is left to the next cycle then.
    """
    result = draft.plan
    jobs = [start.job for start in draft.starts.values()] + [back.job for back in result.withdrawals if not back.miss]
    result.reservations = {job.id: job.reservation for job in jobs if job.reservation}
    for job, reservation in draft.reservations.standing.items():
        if job in draft.stand_ins:
            continue
        if reservation is job.reservation or len(result.starts) == len(draft.starts):
            result.reservations[job.id] = reservation
            draft.wake_at(reservation.at)


def _start_spare_jobs(draft: Draft, unneeded: set[str]) -> None:
    widest = max(draft.room.free.values(), default=0)
    teams = [
        draft.users.spare_in_order(fitting, lambda job: job.id in draft.starts)
        for line in draft.state.spare_lines.values()
        if (fitting := [lane for lane in line.values() if lane[0].widest <= widest])
    ]
    # What a victim leaves over is not free until it has gone: a spare job sent there could be what evicts it.
    turns = [*draft.under_way, *draft.starts.values()]
    closed = unneeded | {host for start in turns for victim in start.victims for host in victim.gpus_on}
    for job in spare_order(teams, lambda job: draft.spare_held[job.team]):
        if draft.tired:
            return
        if next_try(draft, job) <= draft.now and (opening := on_free_gpus(draft, job, closed.__contains__)):
            draft.start(opening.start(job))
