"""Sees chosen jobs through to their start, or back into line."""

from collections import defaultdict
from dataclasses import replace

from fairtime.model.jobs import Job, Miss, Phase
from fairtime.model.plan import Start, Withdrawal
from fairtime.model.reasons import Code, Reason
from fairtime.model.snapshot import Leaver, seniority
from fairtime.model.wording import plural
from fairtime.policy.round import Round

_SILENCE = 10
"""A Kueue that does not answer is probably restarting. It gets this many timeouts before the turn passes on."""


def follow_through(round_: Round) -> None:
    victims = _release_victims(round_)
    # When two turns clash, the one that Kueue has not acted on gives way, the younger first.
    jobs = sorted(round_.state.starting.values(), key=lambda job: (job.phase is Phase.CHOSEN, job.seniority))
    # Each withdrawal keeps its victims, whose GPUs a turn that was already looked at may have counted on.
    while withdrawal := next(filter(None, (_withdrawal(round_, job) for job in reversed(jobs))), None):
        jobs.remove(withdrawal.job)
        round_.plan.withdrawals.append(withdrawal)
        round_.release([withdrawal.job])
        round_.keep(victims[withdrawal.job.id])
    for withdrawal in round_.plan.withdrawals:
        # It is back in line only on the next pass. If others took the idle GPUs now, it would stop someone then.
        if not withdrawal.miss and (spots := round_.floor.place(replace(withdrawal.job, spots=()))):
            round_.floor.take(withdrawal.job, spots)
    for job in jobs:
        if job.phase is Phase.CHOSEN or victims[job.id]:
            round_.under_way.append(Start(job, job.spots, tuple(victims[job.id])))
        elif _may_start(round_, job):
            round_.plan.ready.append(job)


def _release_victims(round_: Round) -> dict[str, list[Job]]:
    """The victims that must still go, by successor."""
    victims: dict[str, list[Job]] = defaultdict(list)
    for job in sorted(round_.state.yielding.values(), key=seniority):
        successor = round_.state.starting.get(job.yields_to or "")
        if not successor or job.protected_until > round_.now or round_.snapshot.paused:
            continue
        over = round_.standings.over_ceiling(successor.team)
        if successor.phase is Phase.CHOSEN or _clashes(round_, successor) or over in round_.standings.path(job.team):
            victims[successor.id].append(job)
            round_.release([job])
    return victims


def _withdrawal(round_: Round, job: Job) -> Withdrawal | None:
    floor, hosts = round_.floor, round_.state.hosts
    for host, group, _ in job.spots:
        if (
            host not in floor.free
            or floor.free[host] + hosts[host].stuck_gpus < 0
            or floor.overdrawn(host, job.groups[group])
            or not job.groups[group].may_use(host)
        ):
            return Withdrawal(job)
    if any(floor.free[host] < 0 for host in job.gpus_on):
        # Stopping yet another job because the first will not go could empty the cluster. Only idle GPUs will do.
        idle = floor.copy()
        idle.release(job)
        return Withdrawal(job) if idle.place(replace(job, spots=())) else None
    if job.phase is Phase.CHOSEN and job.turn and not leavers_in_the_way(round_, job):
        timeout = round_.snapshot.handover_timeout * (1 if job.turn.refusal else _SILENCE)
        if round_.now >= job.turn.chosen_at + timeout:
            count, tried = (job.miss.count, job.miss.hosts) if job.miss else (0, frozenset[str]())
            return Withdrawal(job, Miss(count + 1, round_.now, tried.union(job.gpus_on), job.turn.refusal or "nothing"))
    return None


def _may_start(round_: Round, job: Job) -> bool:
    settled = job.turn is not None and job.turn.settled_at <= round_.now
    return settled and not _clashes(round_, job) and not leavers_in_the_way(round_, job)


def _clashes(round_: Round, job: Job) -> bool:
    """Kueue can reserve GPUs that are in use, as after a change to the pool's labels."""
    return any(host in round_.state.free and _shortfall(round_, host) > 0 for host in job.gpus_on)


def leavers_in_the_way(round_: Round, job: Job) -> list[Leaver]:
    """Stopped jobs whose GPUs this one needs.

    Starting before they are gone would burn its window on pending pods, and would let kube-scheduler make room for a
    pod of high priority by evicting a protected neighbour.
    """
    found: list[Leaver] = []
    for host in job.gpus_on:
        leavers = round_.state.hosts[host].leavers
        if job.phase is Phase.CHOSEN:
            left = round_.floor.free[host] + round_.state.hosts[host].stuck_gpus
        else:
            left = -_shortfall(round_, host)
        if left < sum(leaver.gpus for leaver in leavers):
            found += leavers
    return found


def _shortfall(round_: Round, host: str) -> int:
    """How far the running and reserved jobs on a host exceed it."""
    tenants = round_.state.tenants[host]
    return sum(gpus for job, gpus in tenants.items() if job.phase is not Phase.CHOSEN) - round_.state.hosts[host].gpus


def starting_reason(round_: Round, start: Start) -> Reason:
    job = start.job
    if job.phase is not Phase.WAITING and (leavers := leavers_in_the_way(round_, job)):
        names = ", ".join(sorted({leaver.name for leaver in leavers})[:3])
        late = " It is past its grace period." if any(leaver.overdue for leaver in leavers) else ""
        return Reason(Code.AWAITING_EXIT, f"It is this job's turn; it starts when {names} has exited.{late}")
    hosts = len({spot.host for spot in start.spots})
    stops = f", after stopping {plural(len(start.victims), 'job')}" if start.victims else ""
    gets = f"It gets {round_.state.pool.describe(job.gpus)} on {plural(hosts, 'host')}{stops}."
    return Reason(Code.STARTING, "It is this job's turn.", gets)
