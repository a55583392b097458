"""Sees chosen jobs through to their start, or back into line."""

from collections import defaultdict
from dataclasses import replace

from fairtime.model.jobs import Job, Miss, Phase
from fairtime.model.plan import Start, Withdrawal
from fairtime.model.reasons import Code, Reason, plural
from fairtime.model.snapshot import Leaver, seniority
from fairtime.policy.round import Round

_SILENCE = 10
"""A Kueue that does not answer is probably restarting. It gets this many timeouts before the turn passes on."""


def follow_through(round_: Round) -> None:
    state = round_.state
    victims: dict[str | None, list[Job]] = defaultdict(list)
    for job in state.yielding.values():
        if job.yields_to in state.starting and job.protected_until <= round_.now:
            victims[job.yields_to].append(job)
            round_.release([job])
    # When two turns clash, the one that Kueue has not acted on gives way, the younger first.
    for job in sorted(state.starting.values(), key=lambda job: (job.phase is Phase.CHOSEN, seniority(job)))[::-1]:
        if withdrawal := _withdrawal(round_, job):
            round_.plan.withdrawals.append(withdrawal)
            round_.release([job])
            round_.keep(victims[job.id])
        elif job.phase is Phase.CHOSEN:
            round_.under_way.append(Start(job, job.spots, tuple(victims[job.id])))
        else:
            _at_the_gate(round_, job, victims[job.id])


def _withdrawal(round_: Round, job: Job) -> Withdrawal | None:
    floor, hosts = round_.floor, round_.state.hosts
    if any(host not in floor.free or floor.free[host] + hosts[host].stuck_gpus < 0 for host in job.gpus_on):
        return Withdrawal(job)
    if leavers := leavers_in_the_way(round_, job):
        # Stopping yet another job because the first will not go could empty the cluster. Only idle GPUs will do.
        stuck = any(leaver.overdue for leaver in leavers)
        return Withdrawal(job) if stuck and floor.place(replace(job, spots=())) else None
    if job.phase is Phase.CHOSEN and job.turn:
        timeout = round_.snapshot.handover_timeout * (1 if job.turn.refusal else _SILENCE)
        if round_.now >= job.turn.chosen_at + timeout:
            count, tried = (job.miss.count, job.miss.hosts) if job.miss else (0, frozenset[str]())
            return Withdrawal(job, Miss(count + 1, round_.now, tried.union(job.gpus_on), job.turn.refusal or "nothing"))
    return None


def _at_the_gate(round_: Round, job: Job, victims: list[Job]) -> None:
    if victims and any(_shortfall(round_, host) > 0 for host in job.gpus_on):
        # Kueue sees no clash where there is one, as after a change to the pool's labels. The victims must still go.
        round_.under_way.append(Start(job, job.spots, tuple(victims)))
        return
    round_.keep(victims)
    if job.turn and job.turn.settled_at <= round_.now and not leavers_in_the_way(round_, job):
        round_.plan.ready.append(job)


def leavers_in_the_way(round_: Round, job: Job) -> list[Leaver]:
    """Stopped jobs whose GPUs this one needs.

    Starting before they are gone would burn its window on pending pods, and would let kube-scheduler make room for a
    pod of high priority by evicting a protected neighbour.
    """
    found: list[Leaver] = []
    for host in job.gpus_on:
        leavers = round_.state.hosts[host].leavers
        coming = job.gpus_on[host] if job.phase is Phase.CHOSEN else 0
        if leavers and _shortfall(round_, host) + coming + sum(leaver.gpus for leaver in leavers) > 0:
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
    return Reason(
        Code.STARTING, "It is this job's turn.", f"It gets {plural(job.gpus, 'GPU')} on {plural(hosts, 'host')}{stops}."
    )
