"""What is played: hosts, a budget tree, jobs and faults. Times are seconds from the start."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from random import Random
from typing import TypeVar

from fairtime.kueue.names import HOSTNAME
from fairtime.model.durations import DAY
from fairtime.model.errors import Problem
from fairtime.model.pools import Pool
from fairtime.model.tree import DatedReservation, Grant, Tree
from fairtime.model.wording import format_time

RACK_LABEL = "rack"
"""For a pool that has no `topology` of its own."""

SAMPLE_ONE_IN, LEAST_SAMPLE = 10, 200
"""An estimate takes as long as several cycles, so a large scenario does not get one for each job."""

_Dated = TypeVar("_Dated", Grant, DatedReservation)


class RackNeed(StrEnum):
    """Whether all of a job's pods must be in one rack, or only had better be."""

    REQUIRED = "required"
    PREFERRED = "preferred"


@dataclass(frozen=True)
class HostGroup:
    pool: str
    count: int
    gpus: int


@dataclass(frozen=True, slots=True)
class Submission:
    job: str
    team: str
    submit: float
    duration: float
    """How long it really needs. The policy never sees this."""
    pods: int = 1
    gpus_per_pod: int = 1
    window: float = 3600.0
    deadline: float | None = None
    expected: float | None = None
    pool: str | None = None
    """None is its team's default."""
    resumable: bool = True
    notice: float = 0.0
    """How long before a stop it must be told."""
    exit: float = 0.0
    """How long it keeps its GPUs after a stop, without making progress."""
    rack: RackNeed | None = None
    guaranteed: bool = False
    """It asks to run under its team's guarantee."""
    user: str = ""
    """A team's jobs that name nobody count as one user's."""
    priority: int = 0
    """Among its user's own jobs, the highest goes first."""
    real_start: float | None = None
    """When it first started on the cluster that it was recorded on. No policy sees this."""

    @property
    def gpus(self) -> int:
        return self.pods * self.gpus_per_pod


@dataclass(frozen=True)
class Fault:
    host: int
    sick: float
    back: float


@dataclass(frozen=True)
class Scenario:
    name: str
    tree: Tree
    host_groups: Sequence[HostGroup]
    jobs: Sequence[Submission]
    days: float
    warmup_days: float = 0.0
    """Played, but left out of the figures."""
    restart_seconds: float = 120.0
    """Each run but a job's first holds its GPUs this long before it makes progress."""
    handover_seconds: float = 1.0
    """The mean time from a job being chosen to its start."""
    faults: Sequence[Fault] = ()
    hosts_per_rack: int | None = None
    """Each so many hosts in turn are a rack, whatever their pools."""
    start: float = 0.0
    """The date of time 0, in seconds since 1970. The tree's grants, reservations and credits are read against it."""

    @cached_property
    def hosts(self) -> tuple[HostGroup, ...]:
        """Each host's group, by host number."""
        return tuple(group for group in self.host_groups for _ in range(group.count))

    @cached_property
    def played_tree(self) -> Tree:
        """With its dates on the scenario's clock. Racks are its only level, and stand for a pool's narrowest.

        No pool grows, and no budget has a monthly limit.
        """
        return replace(
            self.tree,
            pools=tuple(replace(pool, topology=self._levels(pool), autoscaling=None) for pool in self.tree.pools),
            budgets=tuple(replace(budget, pool_monthly_gpu_hours={}) for budget in self.tree.budgets),
            grants=tuple(map(self._on_the_clock, self.tree.grants)),
            reservations=tuple(map(self._on_the_clock, self.tree.reservations)),
            credits=tuple(replace(credit, at=credit.at - self.start) for credit in self.tree.credits),
        )

    @cached_property
    def named_hosts(self) -> dict[DatedReservation, frozenset[int]]:
        """Each dated reservation of `played_tree`, with the hosts that it takes, or takes its GPUs from."""
        reservations = self.played_tree.reservations
        labels = [self.host_labels(host) for host in range(len(self.hosts))] if reservations else []
        return {
            reservation: frozenset(
                host
                for host, own in enumerate(labels)
                if reservation.pool in (None, self.hosts[host].pool) and reservation.names(own[HOSTNAME], own)
            )
            for reservation in reservations
        }

    @cached_property
    def maintenance(self) -> Sequence[Fault]:
        """As the faults that would put the same hosts out of service."""
        return [
            Fault(host, max(0.0, reservation.start), reservation.end)
            for reservation, hosts in self.named_hosts.items()
            if not reservation.holder and reservation.end > 0
            for host in sorted(hosts)
        ]

    @cached_property
    def has_users(self) -> bool:
        return any(job.user for job in self.jobs)

    @cached_property
    def sample(self) -> frozenset[str]:
        """The jobs whose estimated starts are scored: a fixed draw from the budgeted ones after the warm-up."""
        names = sorted(job.job for job in self.jobs if job.window and self.begin <= job.submit < self.end)
        size = min(len(names), max(LEAST_SAMPLE, len(names) // SAMPLE_ONE_IN))
        return frozenset(Random(0).sample(names, size))

    @property
    def begin(self) -> float:
        return self.warmup_days * DAY

    @property
    def end(self) -> float:
        return self.days * DAY

    def pool_of(self, job: Submission) -> str:
        return job.pool or self.tree.default_pool(job.team)

    def rack_of(self, host: int) -> int:
        return host // self.hosts_per_rack if self.hosts_per_rack else 0

    def in_one_rack(self, hosts: Iterable[int]) -> bool:
        return len(set(map(self.rack_of, hosts))) <= 1

    def host_name(self, host: int) -> str:
        """Names sort as the numbers do."""
        return f"gpu-{host:0{len(str(len(self.hosts)))}}"

    def host_labels(self, host: int) -> dict[str, str]:
        (pool,) = self.played_tree.in_pool[self.hosts[host].pool].pools
        rack = dict.fromkeys(pool.topology, f"rack-{self.rack_of(host)}")
        return {**pool.node_labels, **rack, HOSTNAME: self.host_name(host)}

    def _levels(self, pool: Pool) -> tuple[str, ...]:
        return (pool.topology[-1:] or (RACK_LABEL,)) if self.hosts_per_rack else ()

    def _on_the_clock(self, dated: _Dated) -> _Dated:
        return replace(dated, start=dated.start - self.start, end=dated.end - self.start)


def room_for(groups: Iterable[HostGroup], pool: str, gpus_per_pod: int) -> int:
    """How many such pods the pool takes when it is empty."""
    return sum(group.count * (group.gpus // gpus_per_pod) for group in groups if group.pool == pool)


def room_in_a_rack(groups: Iterable[HostGroup], hosts_per_rack: int, pool: str, gpus_per_pod: int) -> int:
    """The same, for the pool's roomiest rack."""
    room: Counter[int] = Counter()
    for host, group in enumerate(each for each in groups for _ in range(each.count)):
        if group.pool == pool:
            room[host // hosts_per_rack] += group.gpus // gpus_per_pod
    return max(room.values(), default=0)


def without_effect(scenario: Scenario) -> Iterator[Problem]:
    """What the budget says that will change nothing, which is seldom what was meant."""
    tree, span = scenario.played_tree, f"{format_time(scenario.start)} to {format_time(scenario.start + scenario.end)}"

    def outside(label: str, at: float) -> Problem:
        fix = f"to play it, set the scenario's 'start' near its own, {format_time(scenario.start + at)}"
        return Problem(f"{label} lies outside the scenario, which runs from {span}", fix)

    dated: list[tuple[str, Grant | DatedReservation]] = [
        *((f"the grant from {grant.giver!r} to {grant.taker!r}", grant) for grant in tree.grants),
        *((f"the reservation {reservation.name!r}", reservation) for reservation in tree.reservations),
    ]
    for label, each in dated:
        if each.end <= 0 or each.start >= scenario.end:
            yield outside(label, each.start)
        elif isinstance(each, DatedReservation) and not scenario.named_hosts[each]:
            labels = ", ".join(f"{key}: {value}" for key, value in scenario.host_labels(0).items())
            fix = f"name them as the simulator does: the first is {scenario.host_name(0)}, with the labels {{{labels}}}"
            yield Problem(f"{label} names none of the scenario's hosts", fix)
    for credit in tree.credits:
        if not -tree.rules.usage_window < credit.at < scenario.end:
            yield outside(f"the credit to {credit.team!r}", credit.at)


def never_played(tree: Tree) -> Iterator[Problem]:
    """What the simulator leaves out, whatever the scenario's dates and hosts."""
    for name, there in tree.in_pool.items():
        if there.pools[0].shared:
            cause = f"pool {name!r} is played as if it were not shared"
            yield Problem(cause, "expect a team that uses other shared pools to get less of this one")
        if there.pools[0].autoscaling:
            cause = f"pool {name!r} neither grows nor shrinks here: it has the scenario's hosts throughout"
            yield Problem(cause, "give it maxHosts of them, to see its turns at its largest")
        if there.monthly_limits:
            cause = f"the monthly limits in pool {name!r} are not played"
            yield Problem(cause, "compare them with the hours that the report gives each team")


def unplayable(pool: Pool) -> Problem | None:
    """Why the pool can have no hosts in a scenario, where a job's size is a count of one kind of device."""
    if pool.mixed:
        cause = f"{pool.name!r} has several migProfiles, and a trace cannot say which one a job asks for"
        return Problem(cause, "give it no hosts, or play each profile as a pool with its own 'resource'")
    return None if pool.costs else Problem(f"{pool.name!r} has no GPUs to share out", "give it no hosts")
