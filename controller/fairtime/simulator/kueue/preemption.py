"""Whom a workload preempts under fair sharing, with Kueue's default strategies and feature gates."""

from collections.abc import Iterator

from fairtime.simulator.kueue.cache import Cache, Cohort, Node, Preempt, Workload, exposure, sides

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
        for queue in self._targets(candidates):
            left = candidates[queue]
            if within_nominal or queue is self._queue:
                yield left.pop()
                continue
            mine, theirs = sides(self._queue, queue)
            share = mine.share(gpus)
            if share > theirs.share():
                for other in [other for other in candidates if theirs in other.path]:
                    self._passed_over.setdefault(other, [])[:0] = candidates.pop(other)
                continue
            while left and share > theirs.share(-left[-1].gpus):
                self._passed_over.setdefault(queue, []).insert(0, left.pop())
            if left:
                yield left.pop()

    def _by_initial_share(self) -> Iterator[Workload]:
        """`LessThanInitialShare`, for at most one workload of each queue."""
        if not any(map(self._is_richer, self._passed_over)):
            return
        for queue in self._targets(self._passed_over):
            first = self._passed_over.pop(queue)[-1]
            if self._is_richer(queue):
                yield first

    def _is_richer(self, queue: Node) -> bool:
        mine, theirs = sides(self._queue, queue)
        return mine.share(self._workload.gpus) < theirs.share()

    def _candidates(self) -> Candidates:
        cache, priority, anyone = self._cache, self._workload.priority, self._queue.reclaim is Preempt.ANY
        candidates = {
            queue: holders.copy() if anyone else cache.below(queue, priority)
            for queue, holders in cache.holders.items()
            if queue.usage > queue.quota
        }
        candidates[self._queue] = cache.below(self._queue, priority)
        return candidates

    def _targets(self, candidates: Candidates) -> Iterator[Node]:
        """The queue to take from next, for as long as the caller uses candidates up."""
        spent: set[Node] = set()
        while queue := self._richest(self._cache.root, candidates, spent):
            yield queue

    def _richest(self, cohort: Cohort, candidates: Candidates, spent: set[Node]) -> Node | None:
        """Follows the highest share down the tree. Off the preemptor's own path, only borrowers are entered."""
        path, gpus = self._queue.path, self._workload.gpus
        while True:
            best, best_share = None, -1.0
            for child in cohort.children:
                if child in spent:
                    continue
                share = child.share(gpus) if child in path else child.share()
                if not (share or child in path) or not (isinstance(child, Cohort) or candidates.get(child)):
                    spent.add(child)
                elif share > best_share or (share == best_share and best and self._wins_tie(child, best, candidates)):
                    best, best_share = child, share
            if not isinstance(best, Cohort):
                return best
            if queue := self._richest(best, candidates, spent):
                return queue
            spent.add(best)

    def _wins_tie(self, node: Node, other: Node, candidates: Candidates) -> bool:
        """Cohorts come before queues, and the preemptor's own queue last."""
        if isinstance(node, Cohort) or isinstance(other, Cohort):
            return isinstance(node, Cohort)
        if self._queue in (node, other):
            return other is self._queue
        return exposure(candidates[node][-1]) > exposure(candidates[other][-1])
