"""Why a job would not fit even an empty pool."""

from fairtime.model.jobs import Job
from fairtime.model.pools import format_cards
from fairtime.model.reasons import Code, Reason
from fairtime.model.wording import plural
from fairtime.policy.floor import Floor

_HOSTS_NAMED = 5


def misfit(job: Job, empty: Floor) -> Reason:
    state = empty.state
    if not Floor.empty(state, state.hosts).has_room_for(job):
        return _never_fits(job, empty)
    out = sorted(state.hosts.keys() - state.free.keys())
    hosts = ", ".join(f"{name} (sick)" if name in state.draining else name for name in out[:_HOSTS_NAMED])
    summary = f"It fits pool {state.pool.name} only with hosts that are out of service, and waits for them."
    return Reason(Code.HOSTS_OUT_OF_SERVICE, summary, f"{plural(len(out), 'host')} in all: {hosts}.")


def _never_fits(job: Job, empty: Floor) -> Reason:
    pool = empty.state.pool
    groups = [group for group in job.groups if group.pods]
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
        if all(empty.state.hosts[host].extras.get(resource, 0) < amount for host in allowed)
    ]:
        why = f"a pod asks for more {' and '.join(short)} than any host has"
    elif room < group.pods:
        why = f"it has {plural(group.pods, 'pod')} of {pool.describe(group.gpus)}, and the hosts have room for {room}"
    else:
        why = f"each kind of its pods fits alone, but not all {sum(each.pods for each in groups)} pods together"
    return Reason(Code.NEVER_FITS, f"It would not fit pool {pool.name} even with nothing else running: {why}.")
