"""Room on a pool's hosts, as it will be once the pass's decisions so far are carried out."""

import heapq
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate

from fairtime.model.jobs import Job, Placement, PodSet, offered
from fairtime.model.snapshot import PoolState


class _Extras(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return offered({}, name)


class Floor:
    def __init__(self, state: PoolState, free: dict[str, int] | None = None) -> None:
        self.state = state
        self.free = (state.free if free is None else free).copy()
        self._offered = state.offered
        self._tenants: Mapping[str, Iterable[Job]] = state.tenants
        self._extras: dict[str, _Extras] = {}

    @staticmethod
    def empty(state: PoolState, hosts: Iterable[str]) -> "Floor":
        """Those hosts with no job on them."""
        floor = Floor(state, {host: state.hosts[host].gpus for host in hosts})
        floor._tenants = {}
        return floor

    def copy(self) -> "Floor":
        twin = Floor(self.state, self.free)
        twin._tenants = self._tenants
        twin._extras = {host: _Extras(extras) for host, extras in self._extras.items()}
        return twin

    def take(self, job: Job, placements: Iterable[Placement]) -> None:
        for host, group, pods in placements:
            self.use(host, job.pod_sets[group], pods)

    def release(self, job: Job) -> None:
        for host, group, pods in job.placements:
            self.use(host, job.pod_sets[group], -pods)

    def use(self, host: str, group: PodSet, pods: int) -> None:
        if host in self.free:
            self.free[host] -= pods * group.gpus
            for resource, amount in group.extras:
                self._extras_on(host)[resource] -= pods * amount

    def room(self, host: str, group: PodSet) -> int:
        """How many of the group's pods the host can still take."""
        if host not in self.free or (group.hosts is not None and host not in group.hosts):
            return 0
        pods = self.free[host] // group.gpus if group.gpus else sys.maxsize
        for resource, amount in group.extras:
            if amount and pods > 0:
                pods = min(pods, self._extras_on(host)[resource] // amount)
        return pods - pods % group.step if pods > 0 else 0

    def overdrawn(self, host: str, group: PodSet) -> bool:
        """Whether the host is promised more than it has of something other than GPUs that the group needs."""
        return any(amount and self._extras_on(host)[resource] < 0 for resource, amount in group.extras)

    def fits(self, job: Job, placements: tuple[Placement, ...]) -> bool:
        if any(pods % job.pod_sets[i].step or not job.pod_sets[i].may_use(host) for host, i, pods in placements):
            return False
        self.take(job, placements)
        fits = all(
            self.free.get(host, -1) >= 0 and not self.overdrawn(host, job.pod_sets[i]) for host, i, _ in placements
        )
        for host, group, pods in placements:
            self.use(host, job.pod_sets[group], -pods)
        return fits

    def has_room_for(self, job: Job) -> bool:
        """Most jobs have one kind of pod, and need no look at more hosts than they would fill."""
        if len(job.pod_sets) > 1:
            return bool(self.place(replace(job, placements=())))
        (group,) = job.pod_sets
        so_far = accumulate(self.room(host, group) for host in self.free)
        return group.pods > 0 and any(room >= group.pods for room in so_far)

    def left(self, host: str, extra: str) -> int:
        return self._extras_on(host)[extra]

    def place(self, job: Job, avoid: frozenset[str] = frozenset()) -> tuple[Placement, ...] | None:
        """Spots for all of the job's pods on what is free, or None. Fills broken hosts first, to keep others whole."""
        if job.placements and self.fits(job, job.placements) and avoid.isdisjoint(job.gpus_on):
            return job.placements
        trial = self.copy() if len(job.pod_sets) > 1 else self
        placements = []
        for index, group in hardest_first(job):
            left = group.pods
            for host in trial._fullest_first(group, avoid):
                if not left:
                    break
                if pods := min(left, trial.room(host, group)):
                    placements.append(Placement(host, index, pods))
                    left -= pods
                    if trial is not self:
                        trial.use(host, group, pods)
            if left:
                return None
        return tuple(placements)

    def _fullest_first(self, group: PodSet, avoid: frozenset[str]) -> Iterator[str]:
        # Taking GPUs that Kueue has offered to a job at the gate would cost that job a requeue.
        offered, gpus = self._offered, group.gpus
        heap = [
            (host in offered and free - offered[host] < gpus, free, host)
            for host, free in self.free.items()
            if free >= gpus and host not in avoid
        ]
        heapq.heapify(heap)
        while heap:
            yield heapq.heappop(heap)[2]

    def _extras_on(self, host: str) -> dict[str, int]:
        if host not in self._extras:
            left = self._extras[host] = _Extras(self.state.hosts[host].extras)
            for job in self._tenants.get(host, ()):
                for placement in job.placements:
                    for resource, amount in job.pod_sets[placement.pod_set].extras if placement.host == host else ():
                        left[resource] -= placement.pods * amount
        return self._extras[host]


def hardest_first(job: Job) -> list[tuple[int, PodSet]]:
    """The groups with the fewest hosts to choose from, then those that need most on one host."""

    def ease(group: PodSet) -> tuple[int, int]:
        choice = sys.maxsize if group.hosts is None else len(group.hosts)
        return choice, -group.gpus * (group.pods if group.together else 1)

    if len(job.pod_sets) == 1:
        return [(0, job.pod_sets[0])]
    return sorted(enumerate(job.pod_sets), key=lambda item: ease(item[1]))
