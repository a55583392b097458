"""Free room on a pool's hosts, and where a job's pods would go in it.

fairtime places pods itself, since it must know that a job can run before it stops anyone for it. Room is counted in
GPUs and in *extras*: all else that a pod takes from a host, such as CPU, memory, a MIG profile or a port.
"""

import heapq
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

from fairtime.model.jobs import Job, Placement, PodSet, offered
from fairtime.model.snapshot import Domain, PoolState
from fairtime.policy.domains import Hosts, Layout, Pods, arrange, layouts

Closed = Callable[[str], bool]
"""Whether a host is closed to the job at hand."""


def all_open(host: str) -> bool:
    return False


class Fence(NamedTuple):
    host: str
    left: int
    """The GPUs that the job at hand may have there."""
    counts: Callable[[Job], bool]
    """Whether another job's GPUs come out of those."""


class _Extras(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return offered({}, name)


class FreeRoom:
    fences: Sequence[Fence] = ()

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

    def within(self, hosts: Iterable[str], fences: Iterable[Fence]) -> "FreeRoom":
        """A copy with no other hosts."""
        return _FencedRoom(self, {host: self.free[host] for host in hosts}, [*self.fences, *fences])

    def take(self, job: Job, placements: Iterable[Placement]) -> None:
        for host, index, pods in placements:
            self.use(host, job.pod_sets[index], pods, job)

    def release(self, job: Job) -> None:
        for host, index, pods in job.placements:
            self.use(host, job.pod_sets[index], -pods, job)

    def use(self, host: str, pod_set: PodSet, pods: int, job: Job | None = None) -> None:
        """The pods are those of the job at hand, unless another is given."""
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
        for host, index, pods in placements:
            self.use(host, pod_sets[index], pods)
        fits = all(self.free.get(host, -1) >= 0 and not self.overdrawn(host, pod_sets[i]) for host, i, _ in placements)
        for host, index, pods in placements:
            self.use(host, pod_sets[index], -pods)
        return fits

    def has_room_for(self, job: Job) -> bool:
        """Most jobs have one kind of pod, and need no look at more hosts than they would fill."""
        if len(job.pod_sets) > 1 or job.pod_sets[0].spread:
            return bool(self.fill(layouts(job.pod_sets, self.state.pool.topology)[-1]))
        (pod_set,) = job.pod_sets
        so_far = accumulate(self.pods(host, pod_set) for host in self.free)
        return pod_set.pods > 0 and any(pods >= pod_set.pods for pods in so_far)

    def place(self, job: Job, closed: Closed = all_open, compromise: bool = True) -> tuple[Placement, ...] | None:
        """In the most compact layout that fits. A job that Kueue has offered a place keeps it, if it is as good."""
        levels = self.state.pool.topology
        offer = job.placements and self.fits(job, job.placements) and not any(map(closed, job.gpus_on))
        if offer and not levels:
            return job.placements
        *tighter, loosest = layouts(job.pod_sets, levels, compromise)
        if not (found := self.fill(loosest, closed, job)):
            return None
        found = next(filter(None, (self.fill(layout, closed, job) for layout in tighter)), found)
        return job.placements if offer and self._racks(found) == self._racks(job.placements) else found

    def fill(self, layout: Layout, closed: Closed = all_open, job: Job | None = None) -> tuple[Placement, ...] | None:
        filling = _Filling(self, closed, job.gpus_on if job else {})
        if len(layout) == 1 and isinstance(only := layout[0], Pods):  # The usual case needs no copy of the room.
            return filling.choose(only, None)
        done = arrange(filling.copy(), layout, self.state)
        return done.placements if done else None

    def _racks(self, placements: Iterable[Placement]) -> set[Domain]:
        return {self.state.domain(self.state.pool.topology[-1], each.host) for each in placements}


class _FencedRoom(FreeRoom):
    """For a job that may have only so many GPUs on some hosts, however many are free."""

    def __init__(self, room: FreeRoom, free: dict[str, int], fences: Iterable[Fence]) -> None:
        super().__init__(room.state, free)
        self._tenants, self._extras = room._tenants, {host: _Extras(left) for host, left in room._extras.items()}
        self.fences: list[Fence] = list(fences)

    def copy(self) -> FreeRoom:
        return _FencedRoom(self, self.free, self.fences)

    def use(self, host: str, pod_set: PodSet, pods: int, job: Job | None = None) -> None:
        super().use(host, pod_set, pods)
        for number, fence in enumerate(self.fences):
            if fence.host == host and (not job or fence.counts(job)):
                self.fences[number] = fence._replace(left=fence.left - pods * pod_set.gpus)

    def pods(self, host: str, pod_set: PodSet) -> int:
        most = (max(0, each.left) // pod_set.gpus for each in self.fences if each.host == host and pod_set.gpus)
        pods = min([super().pods(host, pod_set), *most])
        return pods - pods % pod_set.step

    def overdrawn(self, host: str, pod_set: PodSet) -> bool:
        return super().overdrawn(host, pod_set) or any(each.host == host and each.left < 0 for each in self.fences)


class _Filling:
    """An `Attempt` on free room alone. It takes the domain that it leaves fullest, to keep others whole."""

    def __init__(self, room: FreeRoom, closed: Closed, own_offer: Mapping[str, int]) -> None:
        self._room, self._closed, self._own_offer = room, closed, own_offer
        self.placements: tuple[Placement, ...] = ()

    def copy(self) -> "_Filling":
        twin = _Filling(self._room.copy(), self._closed, self._own_offer)
        twin.placements = self.placements
        return twin

    def reach(self, hosts: Sequence[str]) -> int:
        return sum([gpus for host in hosts if (gpus := self._room.free.get(host, 0)) > 0])

    rank = reach

    def put(self, pods: Pods, hosts: Hosts) -> bool:
        chosen = self.choose(pods, hosts)
        for host, _, count in chosen or ():
            self._room.use(host, pods.shape, count)
        self.placements += chosen or ()
        return chosen is not None

    def choose(self, pods: Pods, hosts: Hosts) -> tuple[Placement, ...] | None:
        left, placements = pods.shape.pods, []
        for host in self._best_first(pods.shape, hosts):
            if not left:
                break
            if (count := min(left, self._room.pods(host, pods.shape))) and not self._closed(host):
                placements.append(Placement(host, pods.pod_set, count))
                left -= count
        return None if left else tuple(placements)

    def _best_first(self, pod_set: PodSet, hosts: Hosts) -> Iterator[str]:
        """Broken hosts, then those of broken racks. But a gang that spans racks takes the roomiest, and so fewest."""
        state, gpus, free = self._room.state, pod_set.gpus, self._room.free
        fitting = [host for host in (free if hosts is None else hosts) if free.get(host, -1) >= gpus]
        # Taking GPUs that Kueue has offered to a job at the gate would cost that job a requeue.
        offered, own = state.offered, self._own_offer
        heap: list[tuple[Any, ...]] = [
            (host in offered and free[host] - offered[host] + own.get(host, 0) < gpus, free[host], host)
            for host in fitting
        ]
        if len(heap) > 1 and state.pool.topology:
            spans = pod_set.pods > pod_set.step
            around = self._room_around(state.pool.topology if spans else state.pool.topology[::-1])
            if spans:
                heap = [(taken, [(-room, name) for room, name in around[host]], own, host) for taken, own, host in heap]
            else:
                heap = [(taken, own, around[host], host) for taken, own, host in heap]
        if state.unborn:
            heap = [(entry[-1] in state.unborn, *entry) for entry in heap]
        heapq.heapify(heap)
        while heap:
            yield heapq.heappop(heap)[-1]

    def _room_around(self, levels: Iterable[str]) -> dict[str, list[tuple[int, Domain]]]:
        """By host, the free GPUs of its domain of each level."""
        around = defaultdict(list)
        for level in levels:
            for name, hosts in self._room.state.domains(level).items():
                room = self.reach(hosts), name
                for host in hosts:
                    around[host].append(room)
        return around


def could_ever_fit(state: PoolState, job: Job) -> bool:
    """Whether the job fits the hosts in service, with no other job on them."""
    if (fits := state.memo.get(job.pod_sets)) is None:
        fits = state.memo[job.pod_sets] = FreeRoom.empty(state, state.free).has_room_for(job)
    return bool(fits)


def could_have_its_preference(state: PoolState, job: Job) -> bool:
    layout = layouts(job.pod_sets, state.pool.topology, compromise=False)[-1]
    if (fits := state.memo.get(layout)) is None:
        fits = state.memo[layout] = bool(FreeRoom.empty(state, state.free).fill(layout))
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
