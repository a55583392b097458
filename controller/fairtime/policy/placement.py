"""Free room on a pool's hosts, and where a job's pods would go in it.

fairtime places pods itself, since it must know that a job can run before it stops anyone for it. Room is counted in
GPUs and in *extras*: all else that a pod takes from a host, such as CPU, memory, a MIG profile or a port.
"""

import heapq
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import accumulate, chain

from fairtime.model.jobs import Job, Placement, PodSet, offered
from fairtime.model.snapshot import PoolState

Closed = Callable[[str], bool]
"""Whether a host is closed to the job at hand."""


def all_open(host: str) -> bool:
    return False


class _Extras(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return offered({}, name)


class FreeRoom:
    def __init__(self, state: PoolState, free: dict[str, int] | None = None) -> None:
        self.state = state
        self.free = dict(state.free if free is None else free)
        """GPUs by usable host."""
        self._tenants: Mapping[str, Iterable[Job]] = state.tenants
        self._extras: dict[str, _Extras] = {}

    @staticmethod
    def empty(state: PoolState, hosts: Iterable[str]) -> "FreeRoom":
        """Those hosts with no job on them."""
        room = FreeRoom(state, {host: state.hosts[host].gpus for host in hosts})
        room._tenants = {}
        return room

    def copy(self) -> "FreeRoom":
        twin = FreeRoom(self.state, self.free)
        twin._tenants = self._tenants
        twin._extras = {host: _Extras(extras) for host, extras in self._extras.items()}
        return twin

    def take(self, job: Job, placements: Iterable[Placement]) -> None:
        for host, index, pods in placements:
            self.use(host, job.pod_sets[index], pods)

    def release(self, job: Job) -> None:
        for host, index, pods in job.placements:
            self.use(host, job.pod_sets[index], -pods)

    def use(self, host: str, pod_set: PodSet, pods: int) -> None:
        if host in self.free:
            self.free[host] -= pods * pod_set.gpus
            for resource, amount in pod_set.extras:
                self.extras(host)[resource] -= pods * amount

    def extras(self, host: str) -> dict[str, int]:
        """What is left of each. It is worked out only for the hosts that a cycle looks at."""
        if host not in self._extras:
            left = self._extras[host] = _Extras(self.state.hosts[host].extras)
            for job in self._tenants.get(host, ()):
                for each in job.placements:
                    for resource, amount in job.pod_sets[each.pod_set].extras if each.host == host else ():
                        left[resource] -= each.pods * amount
        return self._extras[host]

    def pods(self, host: str, pod_set: PodSet) -> int:
        """How many of these pods the host can still take."""
        if host not in self.free or (pod_set.hosts is not None and host not in pod_set.hosts):
            return 0
        pods = self.free[host] // pod_set.gpus if pod_set.gpus else sys.maxsize
        for resource, amount in pod_set.extras:
            if amount and pods > 0:
                pods = min(pods, self.extras(host)[resource] // amount)
        return pods - pods % pod_set.step if pods > 0 else 0

    def overdrawn(self, host: str, pod_set: PodSet) -> bool:
        """Whether the host is promised more than it has of an extra that these pods need."""
        return any(amount and self.extras(host)[resource] < 0 for resource, amount in pod_set.extras)

    def fits(self, job: Job, placements: tuple[Placement, ...]) -> bool:
        pod_sets = job.pod_sets
        if any(pods % pod_sets[i].step or not pod_sets[i].may_use(host) for host, i, pods in placements):
            return False
        self.take(job, placements)
        fits = all(self.free.get(host, -1) >= 0 and not self.overdrawn(host, pod_sets[i]) for host, i, _ in placements)
        for host, index, pods in placements:
            self.use(host, pod_sets[index], -pods)
        return fits

    def has_room_for(self, job: Job) -> bool:
        """Most jobs have one kind of pod, and need no look at more hosts than they would fill."""
        if len(job.pod_sets) > 1:
            return bool(self.place(replace(job, placements=())))
        (pod_set,) = job.pod_sets
        so_far = accumulate(self.pods(host, pod_set) for host in self.free)
        return pod_set.pods > 0 and any(pods >= pod_set.pods for pods in so_far)

    def place(self, job: Job, closed: Closed = all_open) -> tuple[Placement, ...] | None:
        """Fills broken hosts first, to keep others whole. A job that Kueue has offered a place keeps it if it can."""
        if job.placements and self.fits(job, job.placements) and not any(map(closed, job.gpus_on)):
            return job.placements
        trial = self.copy() if len(job.pod_sets) > 1 else self
        placements = []
        for index, pod_set in hardest_first(job):
            left = pod_set.pods
            for host in trial._fullest_first(pod_set):
                if not left:
                    break
                if (pods := min(left, trial.pods(host, pod_set))) and not closed(host):
                    placements.append(Placement(host, index, pods))
                    left -= pods
                    if trial is not self:
                        trial.use(host, pod_set, pods)
            if left:
                return None
        return tuple(placements)

    def _fullest_first(self, pod_set: PodSet) -> Iterator[str]:
        # Taking GPUs that Kueue has offered to a job at the gate would cost that job a requeue.
        offered, gpus = self.state.offered, pod_set.gpus
        heap = [
            (host in offered and free - offered[host] < gpus, free, host)
            for host, free in self.free.items()
            if free >= gpus
        ]
        heapq.heapify(heap)
        while heap:
            yield heapq.heappop(heap)[2]


def hardest_first(job: Job) -> list[tuple[int, PodSet]]:
    """The pod sets with the fewest hosts to choose from, then those that need most on one host."""

    def ease(pod_set: PodSet) -> tuple[int, int]:
        choice = sys.maxsize if pod_set.hosts is None else len(pod_set.hosts)
        return choice, -pod_set.gpus * (pod_set.pods if pod_set.together else 1)

    if len(job.pod_sets) == 1:
        return [(0, job.pod_sets[0])]
    return sorted(enumerate(job.pod_sets), key=lambda item: ease(item[1]))


def could_ever_fit(state: PoolState, job: Job) -> bool:
    """Whether the job fits the hosts in service, with no other job on them."""
    if (fits := state.memo.get(job.pod_sets)) is None:
        fits = state.memo[job.pod_sets] = FreeRoom.empty(state, state.free).has_room_for(job)
    return bool(fits)


def capacity_in_demand(state: PoolState, waiting: list[list[Job]]) -> int:
    """Hosts and MIG profiles that no job can use are left out, or one team's target could be all that others need."""
    if state.pool.mixed:
        jobs = [job for job in chain(state.running.values(), state.starting.values(), *waiting) if not job.spare]
        asked = {name: min(state.offers(name), sum(job.needs(name) for job in jobs)) for name in state.pool.units}
        return state.pool.units_of(asked)
    asked_for = [each for lane in waiting for each in lane[0].pod_sets if each.gpus and each.pods]
    if (wanted := frozenset([*state.pod_sets, *asked_for])) not in state.memo:
        empty = FreeRoom.empty(state, state.free)
        useful = [gpus for host, gpus in empty.free.items() if any(empty.pods(host, each) for each in wanted)]
        state.memo[wanted] = sum(useful)
    return state.memo[wanted]
