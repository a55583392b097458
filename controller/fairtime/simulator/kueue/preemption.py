"""Whom a workload preempts under fair sharing, with Kueue's default strategies and feature gates."""

from collections.abc import Iterator

from fairtime.simulator.kueue.cache import Cache, exposure
from fairtime.simulator.kueue.quotas import Cohort, Node, Preempt, sides
from fairtime.simulator.kueue.workloads import Workload

Candidates = dict[Node, list[Workload]]
"""By queue, with the first to be preempted last."""


def find_victims(cache: Cache, workload: Workload) -> list[Workload]:
    """Workloads without which this one would fit, or none if the rules allow no such set. Changes nothing."""
    if workload.queue.reclaim is Preempt.NEVER or not _has_a_claim(cache, workload):
        return []
    return _Search(cache, workload).run()


def _has_a_claim(cache: Cache, workload: Workload) -> bool:
    """Whether any rule could allow a first victim. In a full cluster, this spares most workloads the search."""
    queue = workload.queue
    if queue.usage + workload.gpus <= queue.quota or cache.below(queue, workload.priority):
        return True
    node: Node = queue
    while node.parent:
        share = node.share(workload.gpus)
        for sibling in node.parent.children:
            if sibling.share() > share:
                return True
        node = node.parent
    return False


class _Search:
    def __init__(self, cache: Cache, workload: Workload) -> None:
        self._cache, self._workload, self._queue = cache, workload, workload.queue
        self._victims: list[Workload] = []
        self._passed_over: Candidates = {}

    def run(self) -> list[Workload]:
        cache, victims = self._cache, self._victims
        fits = self._take(self._by_final_share()) or self._take(self._by_initial_share())
        if fits:
            self._fill_back()
        for victim in victims:
            cache.count(victim, +1)
        return victims if fits else []

    def _take(self, victims: Iterator[Workload]) -> bool:
        for victim in victims:
            self._cache.count(victim, -1)
            self._victims.append(victim)
            if self._cache.fits(self._workload):
                return True
        return False

    def _fill_back(self) -> None:
        for victim in reversed(self._victims[:-1]):
            self._cache.count(victim, +1)
            if self._cache.fits(self._workload):
                self._victims.remove(victim)
            else:
                self._cache.count(victim, -1)

    def _by_final_share(self) -> Iterator[Workload]:
        """`LessThanOrEqualToFinalShare`. A queue needs no such excuse within its nominal quota, or for its own."""
        candidates, gpus = self._candidates(), self._workload.gpus
        within_nominal = self._queue.usage + gpus <= self._queue.quota
        while queue := self._next_queue(self._cache.root, candidates):
            left = candidates[queue]
            if within_nominal or queue is self._queue:
                yield left.pop()
                continue
            mine, theirs = sides(self._queue, queue)
            share, passed_over = mine.share(gpus), self._passed_over.setdefault(queue, [])
            if share > theirs.share():
                passed_over[:0] = candidates.pop(queue)
                continue
            while left and share > theirs.share(-left[-1].gpus):
                passed_over.insert(0, left.pop())
            if left:
                yield left.pop()

    def _by_initial_share(self) -> Iterator[Workload]:
        """`LessThanInitialShare`, for at most one workload of each queue."""
        while queue := self._next_queue(self._cache.root, self._passed_over):
            first = self._passed_over.pop(queue)[-1]
            mine, theirs = sides(self._queue, queue)
            if mine.share(self._workload.gpus) < theirs.share():
                yield first

    def _candidates(self) -> Candidates:
        cache, priority, anyone = self._cache, self._workload.priority, self._queue.reclaim is Preempt.ANY
        candidates = {
            queue: holders.copy() if anyone else cache.below(queue, priority)
            for queue, holders in cache.holders.items()
            if queue.usage > queue.quota
        }
        candidates[self._queue] = cache.below(self._queue, priority)
        return candidates

    def _next_queue(self, cohort: Cohort, candidates: Candidates) -> Node | None:
        """Follows the highest share down the tree. Off the preemptor's own path, only borrowers are entered."""
        best: Node | None = None
        best_rank: tuple[float, bool, bool, tuple[int, int]] | None = None
        for child in cohort.children:
            on_path = child in self._queue.path
            if not on_path and child.usage <= child.quota:
                continue
            share = child.share(self._workload.gpus if on_path else 0)
            if best_rank and share < best_rank[0]:
                continue
            queue = self._next_queue(child, candidates) if isinstance(child, Cohort) else child
            if queue and (left := candidates.get(queue)):
                rank = share, queue is not child, queue is not self._queue, exposure(left[-1])
                if not best_rank or rank > best_rank:
                    best, best_rank = queue, rank
        return best
