"""Why a job would not fit the pool even with none of fairtime's jobs in it."""

from collections import Counter
from dataclasses import replace

from fairtime.model.jobs import Job, offered
from fairtime.model.pools import format_cards
from fairtime.model.reasons import Code, Reason
from fairtime.model.snapshot import Host, PoolState
from fairtime.model.wording import abridged, plural
from fairtime.policy.domains import Part, layouts
from fairtime.policy.placement import FreeRoom

_HOSTS_NAMED = 5


def misfit(job: Job, state: PoolState) -> Reason:
    vacated = PoolState(state.pool, map(_vacated, state.hosts.values()))
    in_service = FreeRoom.empty(vacated, vacated.free)
    if not FreeRoom.empty(vacated, vacated.hosts).has_room_for(job):
        return _never_fits(job, in_service)
    if in_service.has_room_for(job):
        return _kept_out(job, state, in_service)
    out = sorted(state.hosts.keys() - state.free.keys())
    hosts = ", ".join(f"{name} (draining)" if name in state.draining else name for name in out[:_HOSTS_NAMED])
    summary = f"It fits pool {state.pool.name} only with hosts that are out of service, and waits for them."
    return Reason(Code.HOSTS_OUT_OF_SERVICE, summary, f"{plural(len(out), 'host')} in all: {hosts}.")


def _vacated(host: Host) -> Host:
    """As it will be once the jobs outside fairtime have ended."""
    extras = Counter(host.extras)
    for outsider in host.outsiders:
        extras.update(outsider.extras)
    return replace(host, gpus=host.gpus + sum(each.gpus for each in host.outsiders), extras=extras, leavers=())


def _kept_out(job: Job, state: PoolState, vacated: FreeRoom) -> Reason:
    useful = (
        name for name in vacated.free if any(vacated.pods(name, pod_set) for pod_set in job.pod_sets if pod_set.pods)
    )
    hosts = [state.hosts[name] for name in useful if state.hosts[name].outsiders]
    outsiders = [outsider for host in hosts for outsider in host.outsiders]
    summary = (
        f"It fits pool {state.pool.name} once jobs outside fairtime's queues have ended, and waits for them. "
        "fairtime does not stop those."
    )
    held = f"{state.pool.describe(sum(each.gpus for each in outsiders))} on {plural(len(hosts), 'host')}"
    names = abridged(sorted({each.name for each in outsiders}))
    return Reason(Code.OUTSIDE_JOBS, summary, f"They hold {held} that it could use: {names}.")


def _never_fits(job: Job, empty: FreeRoom) -> Reason:
    pool = empty.state.pool
    pod_sets = [pod_set for pod_set in job.pod_sets if pod_set.pods]
    if not pod_sets:
        return Reason(Code.NEVER_FITS, "It asks for no pods, so there is nothing to start.")
    pod_set = min(pod_sets, key=lambda pod_set: sum(empty.pods(host, pod_set) for host in empty.free) // pod_set.pods)
    allowed = [host for host in empty.free if pod_set.hosts is None or host in pod_set.hosts]
    room = sum(empty.pods(host, pod_set) for host in allowed)
    largest = max((empty.free[host] for host in allowed), default=0)
    limit, fix = f"the largest host has {format_cards(pool.cards(largest))}", ""
    if not empty.free:
        why = "the pool has no usable host"
    elif not allowed:
        why = "its node selector, affinity and tolerations allow none of the usable hosts"
        fix = "if new hosts would suit it, ask for their labels to be put in hostLabels" if pool.autoscaling else ""
    elif absent := [name for name in pool.costs if pool.mixed and job.needs(name) and not empty.state.offers(name)]:
        why = f"no host advertises {' or '.join(absent)}"
    elif pod_set.gpus > largest:
        why = f"a pod needs {pool.describe(pod_set.gpus)} on one host, and {limit}"
    elif pod_set.together and pod_set.pods * pod_set.gpus > largest:
        why = f"its pods need {pool.describe(pod_set.pods * pod_set.gpus)} on one host, and {limit}"
    elif short := [
        resource
        for resource, amount in pod_set.extras
        if all(offered(empty.state.hosts[host].extras, resource) < amount for host in allowed)
    ]:
        why = f"a pod asks for more {' and '.join(short)} than any host has"
    elif room < pod_set.pods:
        each = " and ".join([pool.describe(pod_set.gpus), *pod_set.sole_uses])
        why = f"it has {plural(pod_set.pods, 'pod')} of {each}, and the hosts have room for {room}"
    elif domain := _no_domain(job, empty):
        why, fix = domain, "ask for fewer pods to a domain, or for a wider level, or make it a preference"
    else:
        why = f"each kind of its pods fits alone, but not all {sum(each.pods for each in pod_sets)} pods together"
    grown = f" at its largest, {plural(pool.autoscaling.max_hosts, 'host')}," if pool.autoscaling else ""
    summary = f"It would not fit pool {pool.name}{grown} even with nothing else running: {why}."
    return Reason(Code.NEVER_FITS, summary, fix=fix, too_big=largest > 0 and why.endswith(limit))


def _no_domain(job: Job, empty: FreeRoom) -> str | None:
    """For a job that the hosts have room for, but not within the domains that it asks for."""
    state = empty.state
    for part in layouts(job.pod_sets, state.pool.topology)[-1]:
        if isinstance(part, Part) and not empty.fill((part,)):
            return _too_large(part, empty)
    sliced = next((each for each in job.pod_sets if each.spread and each.spread.slices), None)
    if sliced and sliced.spread and empty.has_room_for(job.anywhere()):
        (level, size), *_ = sliced.spread.slices
        fit = sum(sum(empty.pods(host, sliced) for host in hosts) // size for hosts in state.domains(level).values())
        return f"it has {sliced.pods // size} slices of {plural(size, 'pod')} that each need one {level}, and {fit} fit"
    return None


def _too_large(part: Part, empty: FreeRoom) -> str:
    pool, domains = empty.state.pool, empty.state.domains(part.level)
    sizes = {name: [empty.free[host] for host in hosts if host in empty.free] for name, hosts in domains.items()}
    name = max(sizes, key=lambda name: sum(sizes[name]))
    largest = (
        f"the largest, {'/'.join(name)}, has {pool.describe(sum(sizes[name]))} on {plural(len(sizes[name]), 'host')}"
    )
    needs = f"it needs {pool.describe(part.gpus)} in one {part.level}"
    if sum(sizes[name]) < part.gpus:
        return f"{needs}, and {largest}"
    return f"{needs}, and none has enough hosts that suit its pods; {largest}"
