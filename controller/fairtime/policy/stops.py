"""Stops that make way for nobody, and the notice that comes before a stop.

A sick host is emptied as each window on it ends. A job that cannot use its GPUs gives them back at once. A job that
asked for notice is told the time of its stop, and a notice that a cycle does not give again is withdrawn.
"""

import math

from fairtime.model.jobs import Job
from fairtime.model.plan import Notice, Stop
from fairtime.model.reasons import Code, Reason
from fairtime.model.snapshot import Host
from fairtime.model.wording import format_time
from fairtime.policy import tuning
from fairtime.policy.draft import Draft
from fairtime.policy.search import find_reserved


def drain_sick_hosts(draft: Draft) -> None:
    """A gang leaves whole. Its GPUs on healthy hosts are handed on once it has gone."""
    for host in (draft.state.hosts[name] for name in sorted(draft.state.draining)):
        for job in sorted(draft.running_on([host.name]), key=lambda job: job.id):
            if host.dead or job.stoppable_at(draft.now) <= draft.now:
                _stop(draft, job, _leaves(job, host, draft.now))


def stop_stranded_jobs(draft: Draft) -> None:
    for job in draft.state.stranded.values():
        if job.stranded and job.id not in draft.leaving:
            _stop(draft, job, job.stranded)


def give_notices(draft: Draft) -> None:
    reservations = draft.reservations
    for waiter, reservation in reservations.standing.items() if draft.state.want_notice else ():
        opening = find_reserved(draft, waiter, reservations.latest(reservation))
        victims = [victim.job for victim in opening.victims] if opening else reservations.victims_of(waiter)
        for job in [each for each in victims if each.notice]:
            if job.stop_at or draft.now >= (due := max(job.protected_until, reservation.at - job.notice)):
                _tell(draft, job, _has_its_turn(waiter))
            else:
                draft.wake_at(due)
    for start in draft.starts.values():  # A start may yet be put off.
        for job in (victim for victim in start.victims if victim.stop_at):
            _tell(draft, job, _has_its_turn(start.job))
    for host in sorted(draft.state.draining):
        for job in draft.running_on([host]):
            _tell(draft, job, f"host {host} is being emptied for repair")


def _stop(draft: Draft, job: Job, reason: Reason) -> None:
    draft.plan.stops.append(Stop(job, None, reason))
    draft.leaving.add(job.id)


def _leaves(job: Job, host: Host, now: float) -> Reason:
    end = format_time(job.protected_until)
    if host.lost:
        return Reason(Code.HOST_LOST, f"Its host {host.name} has left the cluster.")
    if job.protected_until > now:
        return Reason(
            Code.DRAINED_NOW, f"It was protected until {end}, but an operator emptied host {host.name} at once."
        )
    why = "It is a spare job" if job.spare else f"Its window ended at {end}"
    return Reason(Code.HOST_SICK, f"{why}, and host {host.name} is being emptied for repair.")


def _has_its_turn(waiter: Job) -> str:
    return f"{waiter.name} of team {waiter.team} has its turn"


def _tell(draft: Draft, job: Job, why: str) -> None:
    earliest = draft.now + job.notice + tuning.NOTICE_DELIVERY if job.notice else draft.now
    at = job.stop_at or math.ceil(max(job.protected_until, earliest))
    reason = Reason(Code.NOTICE_GIVEN, f"It will be stopped at {format_time(at)}, because {why}.")
    draft.plan.notices.setdefault(job.id, Notice(at, reason))
    draft.wake_at(at)
