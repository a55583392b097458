"""Pools that grow: which hosts to ask for, and which must stay.

The cycle is first played on the pool as it would be at its largest size, and with no spare job. Whoever would start on
a host that is not there yet is next in line for one, so growth follows the same order and the same limits as any start,
and a gang gets all of its hosts or none. In the real cycle those jobs then wait for their hosts, rather than stop
others, for as long as the autoscaler seems to be bringing them.
"""

from itertools import chain

from fairtime.model.jobs import Job, Placement
from fairtime.model.plan import Growth
from fairtime.model.snapshot import HOSTS_TAKE
from fairtime.policy.draft import Draft
from fairtime.policy.placement import could_ever_fit

Hopes = dict[Job, tuple[Placement, ...]]
"""Waiting jobs, each with where it would run once the pool has grown."""


def hopes_in(trial: Draft, draft: Draft) -> Hopes:
    """Those that start in the trial, and some that reserve a start there.

    New hosts would stand idle until that start. So it counts only for a job that can never run without them, and only
    once it is near, or other jobs have kept it from coming near for a window cap.
    """
    hopes = {start.job: start.placements for start in trial.starts.values()}
    for job, reservation in trial.reservations.standing.items():
        if job in trial.stand_ins or (could_ever_fit(draft.state, job) and draft.guarantees.leave_room_for(job)):
            continue
        draft.wake_at(due := min(reservation.at - HOSTS_TAKE, job.queued_at + draft.rules.max_window))
        if due <= draft.now:
            hopes[job] = reservation.placements
    return {job: on for job, on in hopes.items() if any(each.host in trial.state.unborn for each in on)}


def await_hosts(draft: Draft, hopes: Hopes) -> None:
    """A gang's hosts come one by one. Meanwhile those behind it must take neither them nor its room under a limit."""
    refusing = draft.state.pool.name in draft.snapshot.refusing
    for job, placements in () if draft.state.supply.trouble else hopes.items():
        if refusing and len(job.pools) > 1:  # It neither comes nor stays for these hosts, so it takes turns.
            continue
        if job.id not in draft.starts and job not in draft.reservations.standing:
            draft.awaiting.add(job)
            draft.allowance.commit(job)
            draft.keep_room(job, placements)


def growth(draft: Draft, hopes: Hopes) -> Growth:
    new = {
        job.id: {each.host for each in placements} - draft.state.hosts.keys()
        for job, placements in hopes.items()
        if job.id not in draft.starts
    }
    return Growth(len(set().union(*new.values())), {uid: len(hosts) for uid, hosts in new.items()}, _kept(draft))


def _kept(draft: Draft) -> set[str]:
    """The hosts of jobs that may not be stopped now, and those that are promised to a job or a team.

    Those of a gang too: one where its pods are done looks empty, and losing it would stop the rest.
    """
    state, now = draft.state, draft.now
    running = (
        job
        for job in state.running.values()
        if job.stoppable_at(now) > now or job in draft.guarantees or len(job.gpus_on) > 1
    )
    jobs = (job.gpus_on for job in chain(running, draft.about_to_run()) if not job.spare)
    dated = (each.hosts for each in draft.dated.in_force() if each.reservation.holder)
    return {*chain(*jobs, *dated), *draft.reservations.on_host}


def unneeded_hosts(draft: Draft) -> set[str]:
    """Those that the autoscaler would remove but for spare jobs, which pay for nothing."""
    state = draft.state
    if not state.pool.autoscaling:
        return set()
    others = state.hosts.keys() - draft.plan.growth.kept
    return {
        host for host in others if not state.hosts[host].outsiders and all(job.spare for job in state.tenants[host])
    }
