"""Turns picks into quotas under which Kueue will carry them out.

Kueue preempts for a queue that is within its quota, and only from queues that are over theirs, in departments that
are over theirs. So a waiter's GPUs are added to its team's quota, and a victim's are taken from its team's.
"""

from collections import defaultdict
from collections.abc import Callable

from fairtime.model.jobs import Job, Phase
from fairtime.model.plan import Quotas, Start
from fairtime.model.snapshot import Leaver
from fairtime.policy.draft import Draft


def issue_starts(draft: Draft) -> None:
    """Puts picks in the plan, but for those that must wait a moment for another handover to finish.

    A budget that gains and gives at once looks even to Kueue, which then takes nothing from it. And on one host,
    Kueue may give a job the GPUs meant for another queue's, which then has no right to the first one's victims.
    """
    gaining: set[str] = set()
    giving: set[str] = set()
    postponed_hosts: set[str] = set()
    issued: dict[str, list[Start]] = {}
    for start in [*draft.under_way, *draft.starts.values()]:
        gains, gives = _flows(draft, start)
        hosts = {placement.host for placement in start.placements}
        if start.job.phase is Phase.WAITING:
            rivals = [other for host in hosts for other in issued.get(host, ()) if other.job.queue != start.job.queue]
            contested = any(start.victims or other.victims for other in rivals)
            if gains & giving or gives & gaining or hosts & postponed_hosts or contested:
                postponed_hosts.update(hosts, *(victim.gpus_on for victim in start.victims))
                draft.plan.unfinished = True
                continue
            draft.plan.starts.append(start)
        gaining |= gains
        giving |= gives
        for host in hosts:
            issued.setdefault(host, []).append(start)


def _flows(draft: Draft, start: Start) -> tuple[set[str], set[str]]:
    paths = draft.tree.team_paths
    gains = set(paths.get(start.job.queue, ()))
    gives = {budget for victim in start.victims for budget in paths.get(victim.queue, ())} - gains
    # A job that keeps the placements Kueue gave it is already counted there, and leaves no quota unused.
    counted = start.job.phase is Phase.WAITING and start.placements == start.job.placements and not start.victims
    return (set() if counted else gains), gives


def _destination(draft: Draft, job: Job) -> str:
    """The queue that will admit the job. A team's former names lead to its present queue."""
    return draft.snapshot.tree.team_named.get(job.queue, job.queue)


def set_quotas(draft: Draft) -> None:
    state, plan = draft.state, draft.plan
    # Jobs on hosts that are out of use still count against quota, and must not block as many healthy GPUs.
    stranded = [tenants for host, tenants in state.tenants.items() if host not in state.free]
    total = state.capacity + sum([sum(tenants.values()) for tenants in stranded])
    quotas = _quotas(draft, defaultdict(int, state.queued), total, lambda job: job.gpus, lambda leaver: leaver.gpus)
    plan.quotas, plan.unassigned = quotas.teams, quotas.unassigned
    if state.pool.mixed:
        stranded_jobs = {job for tenants in stranded for job in tenants}
        plan.profile_quotas = {name: _profile_quotas(draft, name, stranded_jobs) for name in state.pool.costs}


def _profile_quotas(draft: Draft, profile: str, stranded: set[Job]) -> Quotas:
    state, queued = draft.state, defaultdict[str, int](int)
    for job in (*state.running.values(), *state.starting.values()):
        queued[job.queue] += job.needs(profile)
    total = state.offers(profile) + sum(job.needs(profile) for job in stranded)
    return _quotas(draft, queued, total, lambda job: job.needs(profile), lambda leaver: leaver.extras.get(profile, 0))


def _quotas(
    draft: Draft,
    quotas: defaultdict[str, int],
    total: int,
    of_job: Callable[[Job], int],
    of_leaver: Callable[[Leaver], int],
) -> Quotas:
    """`quotas` starts as what the chosen and running jobs of each queue have."""
    state, plan, turns = draft.state, draft.plan, draft.turns
    for job in (start.job for start in turns):
        if job.phase is not Phase.WAITING:
            quotas[job.queue] -= of_job(job)
        quotas[_destination(draft, job)] += of_job(job)
    # Quota that a stalled job cannot use would keep Kueue from preempting anywhere in its department.
    for job in (*(withdrawal.job for withdrawal in plan.withdrawals), *draft.stalled):
        quotas[job.queue] -= of_job(job)
    # Kueue counts a team's own outgoing jobs when it asks whether the team is within its quota.
    preempting = {_destination(draft, start.job) for start in turns if start.victims}
    outgoing = [victim for start in turns for victim in start.victims]
    outgoing += [stop.job for stop in plan.stops if not stop.successor]
    for victim in (victim for victim in outgoing if victim.queue not in preempting):
        quotas[victim.queue] -= of_job(victim)
    for leaver in (leaver for host in state.hosts.values() for leaver in host.leavers) if preempting else ():
        if leaver.queue in preempting:
            quotas[leaver.queue] += of_leaver(leaver)
    # A queue whose name has left the tree gets no quota: its jobs borrow what is unassigned until they end.
    teams = {team: quotas[team] for team in draft.tree.teams}
    return Quotas(teams, max(0, total - sum(teams.values())))
