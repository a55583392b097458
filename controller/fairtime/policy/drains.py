"""Promise 6: sick hosts empty themselves, as each window on them ends."""

from fairtime.model.jobs import Job, Phase
from fairtime.policy.round import Round


def drain_sick_hosts(round_: Round) -> None:
    """A gang leaves whole. Its GPUs on healthy hosts are handed on once it has gone."""
    state = round_.state
    due: dict[Job, str] = {}
    for host in sorted(state.draining):
        for job in state.tenants[host]:
            if job.phase is Phase.RUNNING and job.protected_until <= round_.now and job.id not in round_.leaving:
                due.setdefault(job, host)
    round_.drained = due
    round_.leaving.update(job.id for job in due)
