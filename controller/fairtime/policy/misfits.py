"""Why a job would not fit the pool even with none of fairtime's jobs in it."""

from collections import Counter
from dataclasses import replace

from fairtime.model.jobs import Job, offered
from fairtime.model.pools import format_cards
from fairtime.model.reasons import Code, Reason
from fairtime.model.snapshot import Host, PoolState
from fairtime.model.wording import abridged, plural
from fairtime.policy.floor import Floor

_HOSTS_NAMED = 5


def misfit(job: Job, empty: Floor) -> Reason:
    state = empty.state
    vacated = PoolState(state.pool, map(_vacated, state.hosts.values()))
    in_service = Floor.empty(vacated, vacated.free)
    if not Floor.empty(vacated, vacated.hosts).has_room_for(job):
        return _never_fits(job, in_service)
    if in_service.has_room_for(job):
        return _kept_out(job, state, in_service)
    out = sorted(state.hosts.keys() - state.free.keys())
    hosts = ", ".join(f"{name} (sick)" if name in state.draining else name for name in out[:_HOSTS_NAMED])
    summary = f"It fits pool {state.pool.name} only with hosts that are out of service, and waits for them."
    return Reason(Code.HOSTS_OUT_OF_SERVICE, summary, f"{plural(len(out), 'host')} in all: {hosts}.")


def _vacated(host: Host) -> Host:
    """As it will be once the jobs outside fairtime have ended."""
    extras = Counter(host.extras)
    for outsider in host.outsiders:
        extras.update(outsider.extras)
    return replace(host, gpus=host.gpus + sum(each.gpus for each in host.outsiders), extras=extras, leavers=())


def _kept_out(job: Job, state: PoolState, vacated: Floor) -> Reason:
    useful = (name for name in vacated.free if any(vacated.room(name, group) for group in job.pod_sets if group.pods))
    hosts = [state.hosts[name] for name in useful if state.hosts[name].outsiders]
    outsiders = [outsider for host in hosts for outsider in host.outsiders]
    summary = (
        f"It fits pool {state.pool.name} once jobs outside fairtime's queues have ended, and waits for them. "
        "fairtime does not stop those."
    )
    held = f"{state.pool.describe(sum(each.gpus for each in outsiders))} on {plural(len(hosts), 'host')}"
    names = abridged(sorted({each.name for each in outsiders}))
    return Reason(Code.OUTSIDE_JOBS, summary, f"They hold {held} that it could use: {names}.")


def _never_fits(job: Job, empty: Floor) -> Reason:
    pool = empty.state.pool
    groups = [group for group in job.pod_sets if group.pods]
    if not groups:
        return Reason(Code.NEVER_FITS, "It asks for no pods, so there is nothing to start.")
    group = min(groups, key=lambda group: sum(empty.room(host, group) for host in empty.free) // group.pods)
    allowed = [host for host in empty.free if group.hosts is None or host in group.hosts]
    room = sum(empty.room(host, group) for host in allowed)
    largest = max((empty.free[host] for host in allowed), default=0)
    limit = f"the largest host has {format_cards(pool.cards(largest))}"
    if not empty.free:
        why = "the pool has no usable host"
    elif not allowed:
        why = "its node selector, affinity and tolerations allow none of the usable hosts"
    elif absent := [name for name in pool.costs if pool.mixed and job.needs(name) and not empty.state.offers(name)]:
        why = f"no host advertises {' or '.join(absent)}"
    elif group.gpus > largest:
        why = f"a pod needs {pool.describe(group.gpus)} on one host, and {limit}"
    elif group.together and group.pods * group.gpus > largest:
        why = f"its pods need {pool.describe(group.pods * group.gpus)} on one host, and {limit}"
    elif short := [
        resource
        for resource, amount in group.extras
        if all(offered(empty.state.hosts[host].extras, resource) < amount for host in allowed)
    ]:
        why = f"a pod asks for more {' and '.join(short)} than any host has"
    elif room < group.pods:
        each = " and ".join([pool.describe(group.gpus), *group.sole_uses])
        why = f"it has {plural(group.pods, 'pod')} of {each}, and the hosts have room for {room}"
    else:
        why = f"each kind of its pods fits alone, but not all {sum(each.pods for each in groups)} pods together"
    return Reason(Code.NEVER_FITS, f"It would not fit pool {pool.name} even with nothing else running: {why}.")
