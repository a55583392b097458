"""Promise 4: the cheapest set of stops after which a job fits, or none at all."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fairtime.model.jobs import Job, Placement, PodSet
from fairtime.model.plan import Start
from fairtime.policy.floor import Floor, hardest_first

Cost = tuple[Any, ...]
Price = Callable[[Sequence[Job]], Cost]
"""What it costs to stop these jobs; lower is better."""
Allowed = Callable[[Sequence[Job], Job], bool]
"""Whether one more job may be stopped on top of these."""


class _Option(NamedTuple):
    cost: Cost
    free_after: int
    host: str
    victims: Sequence[Job] = ()


def anyone(stopped: Sequence[Job], job: Job) -> bool:
    return True


def make_room(
    floor: Floor, job: Job, candidates: Iterable[Job], allowed: Allowed, price: Price, avoid: frozenset[str]
) -> Start | None:
    """Clears hosts greedily, cheapest first, until every pod has a placement."""
    on_host: dict[str, list[Job]] = {}
    reach = {host: gpus for host, gpus in floor.free.items() if gpus > 0}
    for candidate in (each for each in candidates if each.id not in job.anchors) if job.anchors else candidates:
        for host, gpus in candidate.gpus_on.items():
            if host in on_host:
                on_host[host].append(candidate)
                reach[host] += gpus
            elif host in floor.free:
                on_host[host] = [candidate]
                reach[host] = floor.free[host] + gpus
    for group in job.pod_sets:
        if group.gpus and sum([gpus // group.gpus for host, gpus in reach.items() if host not in avoid]) < group.pods:
            return None
    start = _Search(floor.copy(), on_host, reach, allowed, price).run(job, avoid)
    if start and len(start.victims) > 1:
        return without_needless_stops(floor, start, price, avoid)
    return start


def without_needless_stops(
    floor: Floor, start: Start, price: Price, avoid: frozenset[str], enough: Callable[[list[Job]], bool] | None = None
) -> Start:
    """A later, bigger stop can leave room for the pods that an earlier one was for.

    `enough` says whether a set of stops will do in other respects than room.
    """
    floor = floor.copy()
    for victim in start.victims:
        floor.release(victim)
    placements, needed = start.placements, list[Job]()
    untried = sorted(start.victims, key=lambda victim: (price([victim]), victim.id))
    while untried:
        victim = untried.pop()
        floor.take(victim, victim.placements)
        dispensable = not enough or enough(needed + untried)
        if dispensable and (elsewhere := floor.place(replace(start.job, placements=placements), avoid)):
            placements = elsewhere
        else:
            floor.release(victim)
            needed.append(victim)
    return Start(start.job, placements, tuple(needed))


class _Search:
    """Best first: a host is looked at closely only once its cheapest job alone is the best offer left."""

    def __init__(
        self, floor: Floor, candidates: dict[str, list[Job]], reach: dict[str, int], allowed: Allowed, price: Price
    ) -> None:
        self._floor, self._candidates, self._reach = floor, candidates, reach
        self._allowed, self._price = allowed, price
        self._victims: list[Job] = []

    def run(self, job: Job, avoid: frozenset[str]) -> Start | None:
        placements: Counter[tuple[str, int]] = Counter()
        for index, group in hardest_first(job):
            hosts = (
                [host for host, gpus in self._reach.items() if gpus >= group.gpus] if group.gpus else self._floor.free
            )
            heap = [option for host in hosts if host not in avoid and (option := self._bound(host, group))]
            heapq.heapify(heap)
            left = group.pods
            while left:
                if not heap:
                    return None
                offer = heapq.heappop(heap)
                if not (best := self._option(offer.host, group)):  # earlier stops may have used up what is allowed
                    continue
                if heap and heap[0][:3] < best[:3]:
                    heapq.heappush(heap, best._replace(victims=()))
                    continue
                touched = self._stop(best.victims) | {best.host}
                pods = min(left, self._floor.room(best.host, group))
                self._floor.use(best.host, group, pods)
                placements[best.host, index] += pods
                left -= pods
                for host in sorted(touched - avoid) if left else ():
                    if option := self._bound(host, group):
                        heapq.heappush(heap, option)
        placed = tuple(Placement(host, index, pods) for (host, index), pods in placements.items())
        return Start(job, placed, tuple(self._victims))

    def _bound(self, host: str, group: PodSet) -> _Option | None:
        if self._floor.room(host, group):
            return _Option(self._price([]), self._floor.free[host], host)
        prices = [self._price([job]) for job in self._candidates.get(host, ())]
        return _Option(min(prices), 0, host) if prices else None

    def _option(self, host: str, group: PodSet) -> _Option | None:
        """The cheapest way to fit one more pod on the host."""
        floor = self._floor
        here = [job for job in self._candidates.get(host, ()) if job not in self._victims]
        if host not in floor.free or floor.free[host] + sum(job.gpus_on[host] for job in here) < group.gpus:
            return None
        here.sort(key=lambda job: (self._price([job]), job.id))
        # Small stops can use up what is allowed, or add up to more, where one large stop would have done.
        largest_first = sorted(here, key=lambda job: (not job.spare, -job.gpus_on[host]))
        orders = [here] if here == largest_first else [here, largest_first]
        options = [option for order in orders if (option := self._clear(host, group, order))]
        return min(options, key=lambda option: option.cost, default=None)

    def _clear(self, host: str, group: PodSet, order: list[Job]) -> _Option | None:
        floor = self._floor
        chosen: list[Job] = []
        for job in order:
            if floor.room(host, group):
                break
            if self._allowed([*self._victims, *chosen], job):
                chosen.append(job)
                floor.release(job)
        fits = floor.room(host, group) > 0
        for job in chosen[::-1] if fits else ():
            floor.take(job, job.placements)
            if floor.room(host, group):
                chosen.remove(job)
            else:
                floor.release(job)
        free_after = floor.free[host]
        for job in chosen:
            floor.take(job, job.placements)
        return _Option(self._price(chosen), free_after, host, chosen) if fits else None

    def _stop(self, jobs: Sequence[Job]) -> set[str]:
        for job in jobs:
            self._floor.release(job)
        self._victims += jobs
        return {host for job in jobs for host in job.gpus_on}
