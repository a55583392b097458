"""Reserved starts, so that smaller jobs cannot keep a blocked one waiting.

A reservation names its hosts, its time and its victims. At that time it may stop those, and whoever has started on
its hosts since. Until then the hosts take only jobs that will be out of the way: spare ones, those whose windows end in
time, and those that fit in what the reserved job leaves over. No host is in two reservations, so keeping one never
breaks another.
"""

import math
from collections import Counter
from dataclasses import replace

from fairtime.model.jobs import Job, Phase, Placement, Reservation
from fairtime.model.plan import Start
from fairtime.model.snapshot import PoolState, Snapshot
from fairtime.policy import tuning
from fairtime.policy.order import same_user
from fairtime.policy.placement import Closed, FreeRoom, all_open
from fairtime.policy.targets import Accounts


class Reservations:
    """Those that stand in one cycle."""

    def __init__(self, snapshot: Snapshot, state: PoolState, accounts: Accounts) -> None:
        self._state, self._now, self._accounts = state, snapshot.now, accounts
        self._guarantees = accounts.guarantees
        rules = snapshot.tree.in_pool[state.pool.name].rules
        self.handover = min(snapshot.handover_timeout, tuning.HANDOVER_OF_CAP * rules.max_window)
        """How long after a job is chosen its window may begin."""
        self.standing: dict[Job, Reservation] = {}
        self.on_host: dict[str, Job] = {}
        self.named: dict[str, Job] = {}
        """By a running victim's id, the job that it is to make way for."""
        self.newcomers: list[Start] = []
        """This cycle's starts, which the pool's state does not show yet."""
        self._leftovers: dict[str, FreeRoom] = {}
        self._user_gains: Counter[tuple[str, str]] = Counter()
        self._user_loses: Counter[tuple[str, str, bool]] = Counter()
        """By team, user, and whether it is to a job of their own."""

    def add(self, job: Job, reservation: Reservation) -> None:
        self.standing[job] = reservation
        self._accounts.promised[job.team] += job.gpus
        self._user_gains[job.team, job.user] += job.gpus
        for placement in reservation.placements:
            self.on_host[placement.host] = job
        for name in reservation.victims:
            if (victim := self._state.running.get(name)) and not (victim.spare or name in self.named):
                self.named[name] = job
                self._count(victim, job, +1)

    def cancel(self, job: Job) -> None:
        if reservation := self.standing.pop(job, None):
            self._accounts.promised[job.team] -= job.gpus
            self._user_gains[job.team, job.user] -= job.gpus
            for host in reservation.hosts:
                del self.on_host[host]
                self._leftovers.pop(host, None)
            for name in reservation.victims:
                if self.named.get(name) is job:
                    self.forget(self._state.running[name])

    def forget(self, victim: Job) -> None:
        """It no longer makes way for a reserved start, or has been stopped for another."""
        if successor := self.named.pop(victim.id, None):
            self._count(victim, successor, -1)

    def note(self, start: Start) -> None:
        self.cancel(start.job)
        self.newcomers.append(start)
        self._leftovers.clear()

    def net_for_user(self, job: Job) -> int:
        """The GPUs that its user gains by the reserved starts. A waiting job cannot count on others' starts."""
        team, user, loses = job.team, job.user, self._user_loses
        to_others = 0 if job.phase is Phase.WAITING else loses.get((team, user, False), 0)
        return self._user_gains.get((team, user), 0) - loses.get((team, user, True), 0) - to_others

    def victims_of(self, job: Job) -> list[Job]:
        return [self._state.running[name] for name in self.standing[job].victims if self.named.get(name) is job]

    def has_room_for(self, job: Job) -> bool:
        """The first may be of any size."""
        state = self._state
        if not self.standing:
            return True
        reserved = sum([state.hosts[host].gpus for host in self.on_host])
        within = reserved + job.gpus <= tuning.RESERVED_OF_POOL * state.capacity
        if not within or len(self.standing) >= tuning.MOST_RESERVATIONS:
            return False
        return FreeRoom.empty(state, [host for host in state.free if host not in self.on_host]).has_room_for(job)

    def is_guaranteed(self, job: Job) -> bool:
        """Now, or once it starts."""
        guarantees = self._guarantees
        return job.guaranteed and (job in guarantees or (job.phase is Phase.WAITING and guarantees.would_cover(job)))

    def tenants(self, host: str) -> list[tuple[Job, int]]:
        """With their GPUs there, after this cycle's starts."""
        tenants = dict(self._state.tenants[host])
        for start in self.newcomers:
            pod_sets = start.job.pod_sets
            tenants[start.job] = sum(pods * pod_sets[index].gpus for on, index, pods in start.placements if on == host)
            tenants.update(dict.fromkeys(start.victims, 0))
        return list(tenants.items())

    def ends(self, job: Job) -> float:
        """When the job can be stopped, if it is running or starts now."""
        if job.guaranteed and self.is_guaranteed(job):
            return math.inf
        if job.phase is Phase.RUNNING:
            return job.stoppable_at(self._now)
        return self._now + max(self.handover, job.window + job.notice)

    def latest(self, reservation: Reservation) -> float:
        """The time by which its hosts must be clear, or it counts as broken."""
        return max(reservation.at, self._now) + tuning.LATE_HANDOVERS * self.handover

    def makes_way(self, other: Job, reservation: Reservation) -> bool:
        """For a job that is named or on its hosts. Only one stored by 0.1 names nobody, and it may stop anyone."""
        since = other.phase is not Phase.RUNNING or other.started_at >= reservation.made_at
        bound = since or other.spare or other.id in reservation.victims or not reservation.victims
        return bound and self.ends(other) <= self.latest(reservation)

    def can_be_kept(self, job: Job, reservation: Reservation) -> bool:
        """A host may have been lost, or have shrunk, since the reservation was made."""
        for host, index, _ in reservation.placements:
            if host not in self._state.free or host in self.on_host or not job.pod_sets[index].may_use(host):
                return False
        room = self._leftover(job, reservation, reservation.hosts)
        return min(room.free.values()) >= 0 and not any(
            room.overdrawn(host, job.pod_sets[index]) for host, index, _ in reservation.placements
        )

    def closed_to(self, job: Job) -> Closed:
        """The hosts where the job would still be protected when another's reserved start needs its room."""
        end = math.inf if self.is_guaranteed(job) else self._now + self.handover + job.window + job.notice

        def closed(host: str) -> bool:
            holder = self.on_host.get(host, job)
            if holder is job or end <= (reservation := self.standing[holder]).at:
                return False
            if job.id in reservation.victims and job.queued_at < reservation.made_at:  # Its start was put off.
                return False
            whole = tuple([Placement(host, index, each.pods) for index, each in enumerate(job.pod_sets)])
            if host not in self._leftovers:
                self._leftovers[host] = self._leftover(holder, reservation, [host])
            return not self._leftovers[host].fits(job, whole)

        return closed if self.standing else all_open

    def _count(self, victim: Job, successor: Job, sign: int) -> None:
        self._user_loses[victim.team, victim.user, same_user(victim, successor)] += sign * victim.gpus
        if victim.team == successor.team:
            self._accounts.promised[victim.team] -= sign * victim.gpus
        else:
            self._accounts.forfeit[victim.team] += sign * victim.gpus

    def _leftover(self, holder: Job, reservation: Reservation, hosts: list[str]) -> FreeRoom:
        """On those hosts, once everyone who makes way has gone and the reserved job has come."""
        state, room = self._state, FreeRoom.empty(self._state, hosts)
        room.take(holder, reservation.placements)
        tenants = {job: job.placements for host in hosts for job in state.tenants[host]}
        for start in self.newcomers:
            tenants[start.job] = start.placements
            tenants.update(dict.fromkeys(start.victims, ()))
        for job, placements in tenants.items():
            if not self.makes_way(job, reservation):
                room.take(job, placements)
        for host in hosts:
            room.free[host] -= state.hosts[host].stuck_gpus
        return room


def as_reserved(job: Job, reservation: Reservation) -> Job:
    """With each of its pod sets kept to the hosts reserved for that set. A greedy search can miss that arrangement."""
    pod_sets = (
        pod_set._replace(hosts=frozenset(each.host for each in reservation.placements if each.pod_set == index))
        for index, pod_set in enumerate(job.pod_sets)
    )
    return replace(job, pod_sets=tuple(pod_sets))
