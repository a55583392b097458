"""The reserved starts that stand in a pass, and the hosts that they close to other jobs."""

from collections import Counter
from dataclasses import dataclass

from fairtime.model.jobs import Job, Phase, Reservation
from fairtime.model.plan import Start
from fairtime.model.snapshot import PoolState, Snapshot

_NONE: frozenset[str] = frozenset()


@dataclass
class Hold:
    job: Job
    at: float
    spare_room: int
    """GPUs of the host that the job leaves to others, less those that others keep past `at` already."""


class Calendar:
    """No host is in two reservations, so keeping one never breaks another."""

    def __init__(self, snapshot: Snapshot, state: PoolState) -> None:
        self._state, self._now = state, snapshot.now
        # A window begins a handover after the pick. Caps of seconds are for trials, which have short handovers too.
        self._handover = min(snapshot.handover_timeout, snapshot.tree.rules.max_window / 30)
        self.tolerance = 3 * self._handover
        """How late a reserved start may run before other hosts are sought for it."""
        self.reservations: dict[str, Reservation] = {}
        self.holds: dict[str, Hold] = {}
        """By host."""
        self.gpus: Counter[str] = Counter()
        """By team."""
        self._picked: dict[str, list[tuple[Job, int]]] = {}
        self._closed: dict[tuple[float, int], frozenset[str]] = {}

    def enter(self, job: Job, reservation: Reservation) -> None:
        self.reservations[job.id] = reservation
        self.gpus[job.team] += job.gpus
        self._closed.clear()
        for host, group, pods in reservation.placements:
            if host not in self.holds:
                tenants = [*self._state.tenants[host].items(), *self._picked.get(host, ())]
                staying = sum([gpus for other, gpus in tenants if self.ends(other) > reservation.at])
                # Only GPUs are counted here, so a job that needs more than GPUs keeps the whole host.
                room = 0 if job.pod_sets[group].extras else self._state.hosts[host].gpus - staying
                self.holds[host] = Hold(job, reservation.at, room)
            self.holds[host].spare_room -= pods * job.pod_sets[group].gpus

    def strike(self, job: Job) -> None:
        if reservation := self.reservations.pop(job.id, None):
            self.gpus[job.team] -= job.gpus
            self._closed.clear()
            for host in reservation.hosts:
                self.holds.pop(host, None)

    def note(self, start: Start) -> None:
        """Counts a pick against the holds that it outlasts."""
        for host, group, pods in start.placements:
            self._picked.setdefault(host, []).append((start.job, pods * start.job.pod_sets[group].gpus))
            if (hold := self.holds.get(host)) and self.ends(start.job) > hold.at:
                hold.spare_room -= pods * start.job.pod_sets[group].gpus
                self._closed.clear()

    def ends(self, job: Job) -> float:
        """When the job can be stopped, if it is running or starts now."""
        if job.phase is Phase.RUNNING or job.spare:
            return job.stoppable_at(self._now)
        return self._now + job.window + job.notice

    def longest_window_before(self, at: float) -> float:
        """In whole minutes, unless that comes to none."""
        seconds = max(0.0, at - self._now - self._handover)
        return seconds // 60 * 60 or seconds // 1

    def closed_to(self, job: Job) -> frozenset[str]:
        """The hosts where the job would still be protected when another job's reserved start needs its GPUs."""
        if job.spare or not self.holds:
            return _NONE
        key = job.window + job.notice, job.gpus
        if key not in self._closed:
            end, gpus = self._now + self._handover + key[0], max(1, job.gpus)
            holds = self.holds.items()
            self._closed[key] = frozenset([host for host, hold in holds if hold.at < end and hold.spare_room < gpus])
        if own := self.reservations.get(job.id):
            return self._closed[key].difference(own.hosts)
        return self._closed[key]
