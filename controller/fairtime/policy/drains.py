"""Stops that make way for nobody: on sick hosts as each window ends (promise 6), and of jobs that cannot run."""

from fairtime.model.jobs import Job, Phase
from fairtime.model.plan import Stop
from fairtime.model.reasons import Code, Reason
from fairtime.model.snapshot import Host
from fairtime.model.wording import format_time
from fairtime.policy.round import Round


def drain_sick_hosts(round_: Round) -> None:
    """A gang leaves whole. Its GPUs on healthy hosts are handed on once it has gone."""
    state, now = round_.state, round_.now
    for host in (state.hosts[name] for name in sorted(state.draining)):
        for job in sorted(state.tenants[host.name], key=lambda job: job.id):
            due = host.dead or job.stoppable_at(now) <= now
            if due and job.phase is Phase.RUNNING and job.id not in round_.leaving:
                round_.plan.stops.append(Stop(job, None, _reason(job, host, now)))
                round_.leaving.add(job.id)


def stop_stranded_jobs(round_: Round) -> None:
    for job in round_.state.stranded.values():
        if job.stranded and job.id not in round_.leaving:
            round_.plan.stops.append(Stop(job, None, job.stranded))
            round_.leaving.add(job.id)


def _reason(job: Job, host: Host, now: float) -> Reason:
    end = format_time(job.protected_until)
    if host.lost:
        return Reason(Code.HOST_LOST, f"Its host {host.name} has left the cluster.")
    if job.protected_until > now:
        return Reason(
            Code.DRAINED_NOW, f"It was protected until {end}, but an operator emptied host {host.name} at once."
        )
    why = "It is a spare job" if job.spare else f"Its window ended at {end}"
    return Reason(Code.HOST_SICK, f"{why}, and host {host.name} is being emptied for repair.")
