"""Sees chosen jobs through to their start, or back into line.

A start takes several cycles: its victims must go, Kueue must place it, and stopped pods must exit. Meanwhile a host can
be lost or a victim stay, so each cycle checks that every turn under way can still be carried out.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from fairtime.model.jobs import Job, Miss, Phase, offered
from fairtime.model.plan import Start, Withdrawal
from fairtime.model.snapshot import Leaver, Snapshot, seniority
from fairtime.model.tree import Limit
from fairtime.policy import tuning
from fairtime.policy.draft import Draft


def follow_through(draft: Draft) -> None:
    victims = _release_victims(draft)
    # When two turns clash, the one that Kueue has not acted on gives way, the younger first.
    jobs = sorted(draft.state.starting.values(), key=lambda job: (job.phase is Phase.CHOSEN, job.seniority))
    # Each withdrawal keeps its victims, whose GPUs a turn that was already looked at may have counted on.
    while withdrawal := next(filter(None, (_withdrawal(draft, job) for job in reversed(jobs))), None):
        jobs.remove(withdrawal.job)
        draft.plan.withdrawals.append(withdrawal)
        draft.release([withdrawal.job])
        draft.keep(victims[withdrawal.job.id])
    for withdrawal in draft.plan.withdrawals:
        # It is back in line only on the next cycle. If others took the free GPUs now, it would stop someone then.
        if not withdrawal.miss and (placements := draft.room.place(replace(withdrawal.job, placements=()))):
            draft.room.take(withdrawal.job, placements)
    outgoing = [victim for job in jobs for victim in victims[job.id]]
    for job in jobs:
        if job.phase is Phase.CHOSEN and not victims[job.id] and _behind_a_stuck_job(draft, job):
            draft.stalled.append(job)
        elif job.phase is Phase.CHOSEN or victims[job.id]:
            draft.under_way.append(Start(job, job.placements, tuple(victims[job.id])))
        elif _may_start(draft, job) and not _limits_passed(draft, job, outgoing):
            draft.plan.ready.append(job)


def next_try(draft: Draft, job: Job) -> float:
    return retry_at(job.miss, draft.snapshot) if job.miss else 0.0


def retry_at(miss: Miss, snapshot: Snapshot) -> float:
    """A job that Kueue keeps refusing would leave GPUs unused with each turn, so its turns grow further apart."""
    timeouts = (1 << min(miss.count - 1, 32)) - 1
    return miss.at + min(tuning.LONGEST_PAUSE, timeouts * snapshot.handover_timeout)


def _release_victims(draft: Draft) -> dict[str, list[Job]]:
    """The victims that must still go, by successor."""
    victims: dict[str, list[Job]] = defaultdict(list)
    for job in sorted(draft.state.yielding.values(), key=seniority):
        successor = draft.state.starting.get(job.yields_to or "")
        if not successor or job.protected_until > draft.now or job in draft.guarantees or draft.snapshot.paused:
            continue
        under_a_limit = any(draft.under(limit, [job]) for limit in _limits_passed(draft, successor))
        if successor.phase is Phase.CHOSEN or _clashes(draft, successor) or under_a_limit:
            victims[successor.id].append(job)
            draft.release([job])
    return victims


def _limits_passed(draft: Draft, job: Job, still_running: Iterable[Job] = ()) -> list[Limit]:
    """Kueue knows nothing of `maxGpus`. It places a job even if the stops that the job counted on are not made."""
    held = draft.accounts.held_under
    return [limit for limit in draft.limits_on(job) if held(limit) + draft.under(limit, still_running) > limit.gpus]


def _withdrawal(draft: Draft, job: Job) -> Withdrawal | None:
    room, hosts = draft.room, draft.state.hosts
    for host, pod_set, _ in job.placements:
        if (
            host not in room.free
            or room.free[host] + hosts[host].stuck_gpus < 0
            or room.overdrawn(host, job.pod_sets[pod_set])
            or not job.pod_sets[pod_set].may_use(host)
        ):
            return Withdrawal(job)
    if _limits_passed(draft, job) or not draft.dated.allow(job, job.placements, draft.now):
        return Withdrawal(job)
    if _behind_a_stuck_job(draft, job):
        # Stopping yet another job because the first will not go could empty the cluster. Only free GPUs will do.
        free = room.copy()
        free.release(job)
        return Withdrawal(job) if free.has_room_for(job) else None
    if job.phase is Phase.CHOSEN and job.turn and not leavers_in_the_way(draft, job):
        timeout = draft.snapshot.handover_timeout * (1 if job.turn.refusal else tuning.SILENT_TIMEOUTS)
        if draft.now >= job.turn.chosen_at + timeout:
            count, tried = (job.miss.count, job.miss.hosts) if job.miss else (0, frozenset[str]())
            return Withdrawal(job, Miss(count + 1, draft.now, tried.union(job.gpus_on), job.turn.refusal or "nothing"))
    return None


def _behind_a_stuck_job(draft: Draft, job: Job) -> bool:
    return any(draft.room.free[host] < 0 for host in job.gpus_on)


def _may_start(draft: Draft, job: Job) -> bool:
    settled = job.turn is not None and job.turn.settled_at <= draft.now
    return settled and not _clashes(draft, job) and not leavers_in_the_way(draft, job)


def _clashes(draft: Draft, job: Job) -> bool:
    """Kueue can reserve room that is in use: it knows of no host port, and counts some pods too small."""
    extras = {extra for pod_set in job.pod_sets for extra, amount in pod_set.extras if amount}
    return any(
        _shortfall(draft, host) > 0 or any(_lacks(draft, host, extra) for extra in extras)
        for host in job.gpus_on
        if host in draft.state.free
    )


def leavers_in_the_way(draft: Draft, job: Job) -> list[Leaver]:
    """Stopped jobs whose GPUs, CPU or memory this one needs.

    Starting before they are gone would burn its window on pending pods, and would let kube-scheduler make room for a
    pod of high priority by evicting a protected neighbour.
    """
    found: list[Leaver] = []
    for host in job.gpus_on:
        if not (leavers := draft.state.hosts[host].leavers):
            continue
        if job.phase is Phase.CHOSEN:
            left = draft.room.free[host] + draft.state.hosts[host].stuck_gpus
        else:
            left = -_shortfall(draft, host)
        if left < sum(leaver.gpus for leaver in leavers):
            found += [leaver for leaver in leavers if leaver.gpus]
        # Only for GPUs is there a way round a job that never exits, so for the rest the wait ends with its grace.
        prompt = [leaver for leaver in leavers if not leaver.overdue]
        for extra in {extra for pod_set in job.pod_sets for extra, amount in pod_set.extras if amount}:
            holders = [leaver for leaver in prompt if leaver.extras.get(extra)]
            if draft.room.extras(host)[extra] < sum(leaver.extras[extra] for leaver in holders):
                found += holders
    return found


def _shortfall(draft: Draft, host: str) -> int:
    """How far the running and reserved jobs on a host exceed it."""
    tenants = draft.state.tenants[host]
    return sum(gpus for job, gpus in tenants.items() if job.phase is not Phase.CHOSEN) - draft.state.hosts[host].gpus


def _lacks(draft: Draft, host: str, extra: str) -> bool:
    """The same for something other than GPUs."""
    jobs = (job for job in draft.state.tenants[host] if job.phase is not Phase.CHOSEN)
    return sum(job.needs(extra, on=host) for job in jobs) > offered(draft.state.hosts[host].extras, extra)
