"""Turns picks into quotas under which Kueue will carry them out.

Kueue preempts for a queue that is within its quota, and only from queues that are over theirs, in departments that
are over theirs. So a waiter's GPUs are added to its team's quota, and a victim's are taken from its team's.
"""

from fairtime.model.jobs import Job, Phase
from fairtime.model.plan import Start
from fairtime.policy.round import Round


def issue_starts(round_: Round) -> None:
    """Puts picks in the plan, but for those that must wait a moment for another handover to finish.

    A budget that gains and gives at once looks even to Kueue, which then takes nothing from it.
    """
    gaining: set[str] = set()
    giving: set[str] = set()
    postponed_hosts: set[str] = set()
    for start in [*round_.under_way, *round_.picks.values()]:
        gains, gives = _flows(round_, start)
        hosts = {spot.host for spot in start.spots}
        if start.job.phase is Phase.WAITING:
            if gains & giving or gives & gaining or hosts & postponed_hosts:
                postponed_hosts.update(hosts, *(victim.gpus_on for victim in start.victims))
                round_.plan.unfinished = True
                continue
            round_.plan.starts.append(start)
        gaining |= gains
        giving |= gives


def _flows(round_: Round, start: Start) -> tuple[set[str], set[str]]:
    path = round_.standings.path
    gains = set(path(start.job.queue))
    gives = {budget for victim in start.victims for budget in path(victim.queue)} - gains
    # A job that keeps the spots Kueue gave it is already counted there, and leaves no quota unused.
    counted = start.job.phase is Phase.WAITING and start.spots == start.job.spots and not start.victims
    return (set() if counted else gains), gives


def _destination(round_: Round, job: Job) -> str:
    """The queue that will admit the job. A team's former names lead to its present queue."""
    return round_.snapshot.tree.team_named.get(job.queue, job.queue)


def set_quotas(round_: Round) -> None:
    state, plan = round_.state, round_.plan
    quotas = state.queued.copy()
    turns = [*round_.under_way, *plan.starts]
    for job in (start.job for start in turns):
        if job.phase is not Phase.WAITING:
            quotas[job.queue] -= job.gpus
        quotas[_destination(round_, job)] += job.gpus
    for withdrawal in plan.withdrawals:
        quotas[withdrawal.job.queue] -= withdrawal.job.gpus
    # Kueue counts a team's own outgoing jobs when it asks whether the team is within its quota.
    preempting = {_destination(round_, start.job) for start in turns if start.victims}
    for victim in (victim for start in turns for victim in start.victims if victim.queue not in preempting):
        quotas[victim.queue] -= victim.gpus
    for leaver in (leaver for host in state.hosts.values() for leaver in host.leavers) if preempting else ():
        if leaver.queue in preempting:
            quotas[leaver.queue] += leaver.gpus
    # A queue whose name has left the tree gets no quota: its jobs borrow what is unassigned until they end.
    plan.quotas = {team: quotas[team] for team in round_.snapshot.tree.teams}
    # Jobs on hosts that are out of use still count against quota, and must not block as many healthy GPUs.
    stranded = sum(sum(tenants.values()) for host, tenants in state.tenants.items() if host not in state.free)
    plan.unassigned = max(0, state.capacity + stranded - sum(plan.quotas.values()))
