"""Everything that the policy may know at one moment."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TypeVar

from fairtime.model.jobs import Job, Phase, PodSet, Seniority
from fairtime.model.pools import Pool
from fairtime.model.reasons import Code
from fairtime.model.tree import DatedReservation, Tree
from fairtime.model.usage import Usage

Key = TypeVar("Key")

HOSTS_TAKE = 900.0
"""In seconds: the longest that a new host should take to come. Both autoscalers give up on a node after as long."""

seniority: Callable[[Job], Seniority] = attrgetter("seniority")
_protected_until = attrgetter("protected_until")


@dataclass(frozen=True)
class Leaver:
    """What is still in the hands of a job that has been told to stop."""

    name: str
    gpus: int
    queue: str | None = None
    charged_to: str | None = None
    overdue: bool = False
    """It is past its grace period, so nobody should count on it going."""
    extras: Mapping[str, int] = field(default_factory=dict)
    """All else that it holds on the host, as in `Host`."""
    user: str = ""


@dataclass(frozen=True)
class Outsider:
    """What a job in none of fairtime's queues holds on a host. It will end some day, and cannot be stopped."""

    name: str
    gpus: int
    extras: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Host:
    name: str
    gpus: int
    """What the node offers, less what pods outside fairtime hold. Likewise `extras`."""
    extras: Mapping[str, int] = field(default_factory=dict)
    usable: bool = True
    leavers: tuple[Leaver, ...] = ()
    draining: bool = False
    """It is sick, so its jobs leave as their windows end. Such a host is not usable."""
    dead: bool = False
    """It is draining, and its jobs leave at once."""
    lost: bool = False
    """It is dead because its Node has gone."""
    outsiders: tuple[Outsider, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    """Its Node's. In a pool with a topology, a usable host has one for each level."""
    node: str = ""
    """Its Node's name, where that differs."""
    draining_since: float = 0.0
    maintenance: DatedReservation | None = None
    """A drain that an operator has set for later."""
    back_at: float = math.inf
    """When it returns, if it is out for a set time and is not sick."""
    failed_gpus: int = 0
    """Those that its Node has, and no longer offers."""

    @property
    def stuck_gpus(self) -> int:
        return sum([leaver.gpus for leaver in self.leavers if leaver.overdue]) if self.leavers else 0


@dataclass(frozen=True)
class Supply:
    """How a pool's requests for new hosts are faring."""

    trouble: Code | None = None
    """Why they are not met, once the autoscaler has refused them or they are overdue."""
    said: str = ""
    """A sentence that quotes the refusal."""
    gangs_from: float = 0.0
    """Part of a gang's hosts came and stood idle for too long, so no gang asks again before this time."""
    hosts_from: float = 0.0
    """Likewise for any job, after a host came and was never fit for service. It is no later than `gangs_from`."""


Domain = tuple[str, ...]
"""Such as a rack: the values of its level's label and of those above. Two blocks may each have a rack `r1`."""

Line = dict[Hashable, list[Job]]
"""A team's waiting jobs, oldest first, in lanes of jobs that are alike: if the first cannot start, none can."""


class PoolState:
    """A pool's hosts and jobs, indexed so that a cycle need not walk every job.

    The controller builds one for each cycle from the line of the last, and the simulator keeps its own current. The
    policy only reads it.
    """

    def __init__(self, pool: Pool, hosts: Iterable[Host] = (), jobs: Iterable[Job] = ()) -> None:
        self.pool = pool
        self.hosts: dict[str, Host] = {}
        self.capacity = 0
        """GPUs on usable hosts."""
        self.free: dict[str, int] = {}
        """GPUs that no chosen or running job counts on, by usable host."""
        self.draining: set[str] = set()
        self.maintenance: dict[str, DatedReservation] = {}
        """By host."""
        self.tenants: dict[str, dict[Job, int]] = defaultdict(dict)
        """Chosen and running jobs, with their GPUs, by host."""
        self.offered: Counter[str] = Counter()
        """GPUs that Kueue has offered to jobs that are not chosen, by host."""
        self.lines: dict[str, Line] = {}
        self.spare_lines: dict[str, Line] = {}
        self.due: dict[str, list[Job]] = defaultdict(list)
        """Each team's waiting budgeted jobs that have a deadline, by the latest start that meets it."""
        self.starting: dict[str, Job] = {}
        self.running: dict[str, Job] = {}
        self.by_end: dict[str, list[Job]] = {}
        """Each team's running budgeted jobs, in the order in which their windows end."""
        self.spare: dict[str, Job] = {}
        """Running spare jobs."""
        self.yielding: dict[str, Job] = {}
        self.stranded: dict[str, Job] = {}
        self.extending: dict[str, Job] = {}
        """Running jobs that ask for a longer window."""
        self.want_notice = 0
        """How many running jobs must be told before a stop."""
        self.prioritized = 0
        """How many have a priority."""
        self.reserving: dict[str, Job] = {}
        """Waiting jobs with a reserved start."""
        self.asked: Counter[str] = Counter()
        """GPUs of waiting budgeted jobs that may claim them, by team."""
        self.held: Counter[str] = Counter()
        """GPUs of chosen and running budgeted jobs, by team."""
        self.users: dict[str, dict[str, int]] = defaultdict(dict)
        """How many budgeted jobs each user has, waiting ones too, by team."""
        self.user_held: Counter[tuple[str, str]] = Counter()
        """`held`, by team and user."""
        self.idle_held: Counter[str] = Counter()
        """The part of `held` that is idle."""
        self.sizes: dict[str, dict[int, int]] = defaultdict(dict)
        """How many of those jobs have each number of GPUs, by team."""
        self.pod_sets: dict[PodSet, int] = {}
        """How many of them have each pod set with GPUs."""
        self.inherited: Counter[str] = Counter()
        """GPUs of jobs from before adoption, by team. They are charged, and are no part of `capacity`."""
        self.spare_held: Counter[str] = Counter()
        self.queued: Counter[str] = Counter()
        """GPUs of all chosen and running jobs, by queue."""
        self.guaranteed: dict[str, Job] = {}
        """Chosen and running jobs that ask to run under their team's guarantee."""
        self.returning: list[Job] = []
        """Jobs that a failed host or a restart has taken off their GPUs, and that are not back in line yet."""
        self.disruptions: dict[str, int] = {}
        """How many more pods each PodDisruptionBudget lets go."""
        self.spent: Mapping[str, float] | None = {}
        """Card-seconds charged in this calendar month, by budget, under the name that it had. None if unknown."""
        self.supply = Supply()
        self.host_request: str | None = None
        """Set once hosts have been asked for in this cycle: the error if that failed, and otherwise empty."""
        self.unborn: frozenset[str] = frozenset()
        """The hosts that are not there yet. Only a state that `at_largest` has made has any."""
        self._domains: dict[str, dict[Domain, list[str]]] = {}
        self.memo: dict[Hashable, int] = {}
        """What the policy has worked out from the hosts alone, since they last changed."""
        for host in hosts:
            self.put_host(host)
        for job in jobs:
            self.add(job)

    def take_line(self, other: "PoolState") -> None:
        """Adds the waiting jobs of another to one that has no jobs yet, without walking them."""
        self.lines, self.spare_lines = (
            {team: {key: lane.copy() for key, lane in line.items()} for team, line in lines.items()}
            for lines in (other.lines, other.spare_lines)
        )
        self.due.update({team: jobs.copy() for team, jobs in other.due.items()})
        self.users.update({team: users.copy() for team, users in other.users.items()})
        self.reserving, self.asked, self.offered = other.reserving.copy(), +other.asked, +other.offered
        for job in (*other.running.values(), *other.starting.values()):
            if not job.spare:
                _tally(self.users[job.team], job.user, -1)

    def put_host(self, host: Host) -> None:
        if self.free.pop(host.name, None) is not None:
            self.capacity -= self.hosts[host.name].gpus
        self.hosts[host.name] = host
        self.memo.clear()
        self._domains.clear()
        (self.draining.add if host.draining else self.draining.discard)(host.name)
        self.maintenance.pop(host.name, None)
        if host.maintenance:
            self.maintenance[host.name] = host.maintenance
        tenants = self.tenants[host.name]
        if host.usable:
            self.capacity += host.gpus
            self.free[host.name] = host.gpus - host.stuck_gpus - sum(tenants.values())

    def add(self, job: Job) -> None:
        self._index(job)
        self._count(job, +1)

    def remove(self, job: Job) -> None:
        self._unindex(job)
        self._count(job, -1)

    def advance(self, old: Job, new: Job) -> None:
        """For a job that has only moved on in its life. While it keeps the same GPUs, no sum changes."""
        self._unindex(old)
        self._index(new)
        if not old.placements or old.placements != new.placements or Phase.WAITING in (old.phase, new.phase):
            self._count(old, -1)
            self._count(new, +1)

    def _index(self, job: Job) -> None:
        if job.phase is Phase.WAITING:
            line = (self.spare_lines if job.spare else self.lines).setdefault(job.team, {})
            insort(line.setdefault(_lane(job), []), job, key=seniority)
            if job.deadline is not None and not job.spare:
                insort(self.due[job.team], job, key=_latest_start)
            if job.reservation:
                self.reserving[job.id] = job
        else:
            (self.running if job.phase is Phase.RUNNING else self.starting)[job.id] = job
            for index, belongs in self._special(job):
                if belongs:
                    index[job.id] = job
            for host, gpus in job.gpus_on.items():
                self.tenants[host][job] = gpus
        if job.phase is Phase.RUNNING:
            if job.spare:
                self.spare[job.id] = job
            else:
                insort(self.by_end.setdefault(job.team, []), job, key=_window_end)

    def _unindex(self, job: Job) -> None:
        if job.phase is Phase.WAITING:
            lines = self.spare_lines if job.spare else self.lines
            lane = lines[job.team][_lane(job)]
            del lane[bisect_left(lane, job.seniority, key=seniority)]
            if not lane:
                del lines[job.team][_lane(job)]
            if not lines[job.team]:
                del lines[job.team]
            if job.deadline is not None and not job.spare:
                self.due[job.team].remove(job)
            self.reserving.pop(job.id, None)
        else:
            del (self.running if job.phase is Phase.RUNNING else self.starting)[job.id]
            for index, _ in self._special(job):
                index.pop(job.id, None)
            for host in job.gpus_on:
                del self.tenants[host][job]
        if job.phase is Phase.RUNNING:
            if job.spare:
                del self.spare[job.id]
            else:
                self.by_end[job.team].remove(job)
                if not self.by_end[job.team]:
                    del self.by_end[job.team]

    def _special(self, job: Job) -> tuple[tuple[dict[str, Job], object], ...]:
        return (
            (self.yielding, job.yields_to),
            (self.stranded, job.stranded),
            (self.guaranteed, job.guaranteed),
            (self.extending, job.extend_to),
        )

    def past_window(self, team: str, by: float) -> list[Job]:
        """The team's running budgeted jobs whose windows end by the given time."""
        jobs = self.by_end.get(team, [])
        return jobs[: bisect_right(jobs, by, key=_protected_until)]

    def due_near(self, team: str, now: float, within: float) -> list[Job]:
        """The team's waiting jobs whose latest start that meets their deadline is so near, before or after now."""
        if not (jobs := self.due.get(team)):
            return []
        first, last = (bisect_left(jobs, at, key=_latest_start) for at in (now - within, now + within))
        return jobs[first:last]

    def domain(self, level: str, host: str) -> Domain:
        levels, labels = self.pool.topology, self.hosts[host].labels
        return tuple([labels.get(each, "") for each in levels[: levels.index(level) + 1]])

    def domains(self, level: str) -> Mapping[Domain, list[str]]:
        """The hosts of each domain of a level, in service or not. One that lacks a level's label is in none."""
        if level not in self._domains:
            found = self._domains[level] = {}
            for host in sorted(self.hosts):
                if all(each in self.hosts[host].labels for each in self.pool.topology):
                    found.setdefault(self.domain(level, host), []).append(host)
        return self._domains[level]

    def most_charged(self) -> float:
        """In cards: the GPUs that teams could be paying for, also on hosts that are out of service."""
        return self.pool.cards(sum([host.gpus for host in self.hosts.values()]) + self.inherited.total())

    def offers(self, extra: str) -> int:
        return sum(self.hosts[host].extras.get(extra, 0) for host in self.free)

    def jobs(self) -> Iterator[Job]:
        yield from self.running.values()
        yield from self.starting.values()
        for line in (*self.lines.values(), *self.spare_lines.values()):
            for lane in line.values():
                yield from lane

    def with_jobs(self, *jobs: Job, without: Container[Job] = ()) -> "PoolState":
        """A copy in which each of those is added, or takes the place of the one with its id."""
        by_id = {each.id: each for each in (*self.jobs(), *jobs) if each not in without}
        return self._twin(self.hosts.values(), by_id.values())

    def with_waiting(self, jobs: Iterable[Job]) -> "PoolState":
        """A copy with more jobs in line."""
        return self._twin_with_line(self.hosts.values(), (*self.running.values(), *self.starting.values(), *jobs))

    def hosts_to_add(self) -> list[Host]:
        """Up to the pool's largest size. A node on its way in or out, with no job and nothing to offer, is no host.

        Where nothing says in which domain a new host will be, each is taken to have one of its own.
        """
        pool = self.pool
        if not pool.autoscaling:
            return []
        there = sum(
            bool(host.draining or self.tenants[name] or host.outsiders or (host.usable and host.gpus))
            for name, host in self.hosts.items()
        )
        offer, labels = pool.autoscaling.allocatable, pool.new_host_labels
        gpus, extras = pool.units_of(offer), pool.extras_of(offer)
        return [
            Host(name, gpus, extras, labels=dict.fromkeys(pool.topology, name) | labels)
            for name in pool.new_hosts[there:]
        ]

    def at_largest(self) -> "PoolState":
        """A copy with all the hosts that the pool could add, and with no spare job."""
        new = self.hosts_to_add()
        budgeted = (job for job in (*self.running.values(), *self.starting.values()) if not job.spare)
        twin = self._twin_with_line([*self.hosts.values(), *new], budgeted)
        twin.spare_lines, twin.unborn = {}, frozenset(host.name for host in new)
        return twin

    def _twin_with_line(self, hosts: Iterable[Host], jobs: Iterable[Job]) -> "PoolState":
        twin = self._twin(hosts, ())
        twin.take_line(self)
        for job in jobs:
            twin.add(job)
        return twin

    def _twin(self, hosts: Iterable[Host], jobs: Iterable[Job]) -> "PoolState":
        twin = PoolState(self.pool, hosts, jobs)
        twin.inherited, twin.returning, twin.disruptions = self.inherited, self.returning, self.disruptions
        twin.spent, twin.supply = self.spent, self.supply
        return twin

    def _count(self, job: Job, sign: int) -> None:
        if not job.spare:
            _tally(self.users[job.team], job.user, sign)
        if job.phase is Phase.WAITING:
            for host, gpus in job.gpus_on.items():
                self.offered[host] += sign * gpus
            if not job.spare and not job.idle_only:
                self.asked[job.team] += sign * job.gpus
            return
        (self.spare_held if job.spare else self.held)[job.team] += sign * job.gpus
        self.queued[job.queue] += sign * job.gpus
        if not job.spare:
            self.user_held[job.team, job.user] += sign * job.gpus
            self.idle_held[job.team] += sign * job.idle_gpus
            _tally(self.sizes[job.team], job.gpus, sign)
            for pod_set in job.pod_sets:
                if pod_set.gpus and pod_set.pods:
                    _tally(self.pod_sets, pod_set, sign)
        self.want_notice += sign * bool(job.notice)
        self.prioritized += sign * bool(job.priority)
        for host, gpus in job.gpus_on.items():
            if host in self.free:
                self.free[host] -= sign * gpus


def _lane(job: Job) -> Hashable:
    alone = job.placements or job.miss or job.reservation or job.anchors or job.last_hosts or job.replaces
    terms = job.window, job.notice, job.grace, job.guaranteed, job.user, job.priority, job.pools
    return job.id if alone else (job.pod_sets, terms, job.has_run, job.was_stopped)


def _tally(counts: dict[Key, int], key: Key, change: int) -> None:
    if count := counts.get(key, 0) + change:
        counts[key] = count
    else:
        del counts[key]


def _latest_start(job: Job) -> float:
    assert job.deadline is not None
    return job.deadline - job.remaining


def _window_end(job: Job) -> tuple[float, str]:
    return job.protected_until, job.id


@dataclass(frozen=True)
class Chooser:
    """A waiting job that lists pools."""

    id: str
    pool: str
    """Where it waits now."""
    as_in: Mapping[str, Job]
    """What it would be in each pool that could queue it, the best first."""
    let_down: bool = False
    """It has waited in a pool whose hosts did not come."""


@dataclass(frozen=True)
class Snapshot:
    now: float
    tree: Tree
    pools: Mapping[str, PoolState]
    usage: Usage
    handover_timeout: float = 15.0
    """How long Kueue gets to place a chosen job before its turn passes on."""
    paused: bool = False
    """An operator has stopped all stops. Jobs start only on free GPUs."""
    choosers: Sequence[Chooser] = ()
    """The first few of each lane."""
    refusing: Container[str] = ()
    """The pools whose requests for hosts have lately not been met."""

    def tree_in(self, pool: str) -> Tree:
        """As it holds there now."""
        state = self.pools[pool]
        return self.tree.at(pool, self.now, state.pool.cards(state.capacity + state.inherited.total()))
