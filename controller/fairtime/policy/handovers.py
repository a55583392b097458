"""Sees chosen jobs through to their start, or back into line."""

from collections import defaultdict
from dataclasses import replace

from fairtime.model.jobs import Job, Miss, Phase, offered
from fairtime.model.plan import Start, Withdrawal
from fairtime.model.snapshot import Leaver, seniority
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
        if not withdrawal.miss and (placements := round_.floor.place(replace(withdrawal.job, placements=()))):
            round_.floor.take(withdrawal.job, placements)
    for job in jobs:
        if job.phase is Phase.CHOSEN and not victims[job.id] and _behind_a_stuck_job(round_, job):
            round_.stalled.append(job)
        elif job.phase is Phase.CHOSEN or victims[job.id]:
            round_.under_way.append(Start(job, job.placements, tuple(victims[job.id])))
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
    for host, group, _ in job.placements:
        if (
            host not in floor.free
            or floor.free[host] + hosts[host].stuck_gpus < 0
            or floor.overdrawn(host, job.pod_sets[group])
            or not job.pod_sets[group].may_use(host)
        ):
            return Withdrawal(job)
    if _behind_a_stuck_job(round_, job):
        # Stopping yet another job because the first will not go could empty the cluster. Only idle GPUs will do.
        idle = floor.copy()
        idle.release(job)
        return Withdrawal(job) if idle.has_room_for(job) else None
    if job.phase is Phase.CHOSEN and job.turn and not leavers_in_the_way(round_, job):
        timeout = round_.snapshot.handover_timeout * (1 if job.turn.refusal else _SILENCE)
        if round_.now >= job.turn.chosen_at + timeout:
            count, tried = (job.miss.count, job.miss.hosts) if job.miss else (0, frozenset[str]())
            return Withdrawal(job, Miss(count + 1, round_.now, tried.union(job.gpus_on), job.turn.refusal or "nothing"))
    return None


def _behind_a_stuck_job(round_: Round, job: Job) -> bool:
    return any(round_.floor.free[host] < 0 for host in job.gpus_on)


def _may_start(round_: Round, job: Job) -> bool:
    settled = job.turn is not None and job.turn.settled_at <= round_.now
    return settled and not _clashes(round_, job) and not leavers_in_the_way(round_, job)


def _clashes(round_: Round, job: Job) -> bool:
    """Kueue can reserve room that is in use: it knows of no host port, and counts some pods too small."""
    extras = {extra for group in job.pod_sets for extra, amount in group.extras if amount}
    return any(
        _shortfall(round_, host) > 0 or any(_lacks(round_, host, extra) for extra in extras)
        for host in job.gpus_on
        if host in round_.state.free
    )


def leavers_in_the_way(round_: Round, job: Job) -> list[Leaver]:
    """Stopped jobs whose GPUs, CPU or memory this one needs.

    Starting before they are gone would burn its window on pending pods, and would let kube-scheduler make room for a
    pod of high priority by evicting a protected neighbour.
    """
    found: list[Leaver] = []
    for host in job.gpus_on:
        if not (leavers := round_.state.hosts[host].leavers):
            continue
        if job.phase is Phase.CHOSEN:
            left = round_.floor.free[host] + round_.state.hosts[host].stuck_gpus
        else:
            left = -_shortfall(round_, host)
        if left < sum(leaver.gpus for leaver in leavers):
            found += [leaver for leaver in leavers if leaver.gpus]
        # Only for GPUs is there a way round a job that never exits, so for the rest the wait ends with its grace.
        prompt = [leaver for leaver in leavers if not leaver.overdue]
        for extra in {extra for group in job.pod_sets for extra, amount in group.extras if amount}:
            holders = [leaver for leaver in prompt if leaver.extras.get(extra)]
            if round_.floor.left(host, extra) < sum(leaver.extras[extra] for leaver in holders):
                found += holders
    return found


def _shortfall(round_: Round, host: str) -> int:
    """How far the running and reserved jobs on a host exceed it."""
    tenants = round_.state.tenants[host]
    return sum(gpus for job, gpus in tenants.items() if job.phase is not Phase.CHOSEN) - round_.state.hosts[host].gpus


def _lacks(round_: Round, host: str, extra: str) -> bool:
    """The same for something other than GPUs."""
    jobs = (job for job in round_.state.tenants[host] if job.phase is not Phase.CHOSEN)
    return sum(job.needs(extra, on=host) for job in jobs) > offered(round_.state.hosts[host].extras, extra)
