"""The order in which waiting jobs get their chance.

These are generators on purpose: each job is ranked after the one before it has been dealt with, so the order follows
the GPUs that the pass itself hands out.
"""

import heapq
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fairtime.model.jobs import Job, Seniority
from fairtime.model.tree import ROOT, Rules
from fairtime.policy.standing import Standings
from fairtime.policy.urgency import is_debug, slack

Streams = Mapping[str, Iterator[Job]]
"""Each team's jobs, in the team's own order."""


def budgeted_order(streams: Streams, standings: Standings) -> Iterator[Job]:
    """A tournament down the tree: at each level, the sibling that is owed most sends its best job."""
    return _under(ROOT, {budget for team in streams for budget in standings.path(team)}, streams, standings)


def _under(budget: str, waiting: set[str], streams: Streams, standings: Standings) -> Iterator[Job]:
    children = standings.tree.children[budget]
    if not children:
        return streams[budget]
    below = {child: _under(child, waiting, streams, standings) for child in children if child in waiting}
    return below.popitem()[1] if len(below) == 1 else _merge(below, standings.rank)


def spare_order(streams: Streams, held: Mapping[str, int]) -> Iterator[Job]:
    """The team that holds the fewest spare GPUs goes first, so that one team's flood does not take them all."""
    return _merge(streams, lambda team, job: (held.get(team, 0), job.seniority))


def place_in_team(job: Job, rules: Rules, now: float) -> tuple[int, float, Seniority]:
    """Debug jobs, then the least slack, then the oldest."""
    if is_debug(job, rules):
        return 0, 0.0, job.seniority
    left = None if job.deadline is None else slack(job, now)
    return (2, 0.0, job.seniority) if left is None else (1, left, job.seniority)


def team_order(lanes: list[list[Job]], rules: Rules, now: float, served: Callable[[Job], bool]) -> Iterator[Job]:
    """A lane ends at its first job that was not served."""
    # Most teams of a large pool are asked for one job only, so the heap is built when a second is wanted.
    yield min([lane[0] for lane in lanes], key=lambda job: place_in_team(job, rules, now))
    heap = [(place_in_team(lane[0], rules, now), 0, lane) for lane in lanes]
    heapq.heapify(heap)
    while True:
        _, index, lane = heapq.heappop(heap)
        if index + 1 < len(lane) and served(lane[index]):
            heapq.heappush(heap, (place_in_team(lane[index + 1], rules, now), index + 1, lane))
        if not heap:
            return
        _, index, lane = heap[0]
        yield lane[index]


def _merge(streams: Streams, rank: Callable[[str, Job], Any]) -> Iterator[Job]:
    heap = [(rank(name, job), name, job) for name, stream in streams.items() if (job := next(stream, None))]
    heapq.heapify(heap)
    while heap:
        _, name, first = heapq.heappop(heap)
        yield first
        if job := next(streams[name], None):
            heapq.heappush(heap, (rank(name, job), name, job))
