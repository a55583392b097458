"""The order in which waiting jobs get their chance.

These are generators on purpose: each job is ranked after the one before it has been dealt with, so the order follows
the GPUs that the pass itself hands out.
"""

import heapq
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

from fairtime.model.jobs import Job
from fairtime.model.snapshot import Line, seniority
from fairtime.model.tree import ROOT
from fairtime.policy.standing import Standings


def budgeted_order(lines: Mapping[str, Line], standings: Standings, placed: Container[str]) -> Iterator[Job]:
    """A tournament down the tree: at each level, the sibling that is owed most sends its best job."""
    waiting = {budget for team in lines for budget in standings.path(team)}

    def under(budget: str) -> Iterator[Job]:
        children = standings.tree.children[budget]
        if not children:
            return team_order(lines[budget], placed)
        return _merge({child: under(child) for child in children if child in waiting}, standings.rank)

    return under(ROOT)


def spare_order(lines: Mapping[str, Line], held: Mapping[str, int], placed: Container[str]) -> Iterator[Job]:
    """The team that holds the fewest spare GPUs goes first, so that one team's flood does not take them all."""
    streams = {team: team_order(line, placed) for team, line in lines.items()}
    return _merge(streams, lambda team, job: (held[team], seniority(job)))


def team_order(line: Line, placed: Container[str]) -> Iterator[Job]:
    """Oldest first. A lane ends at its first job that was not placed."""
    heap = [(seniority(lane[0]), 0, lane) for lane in line.values()]
    heapq.heapify(heap)
    while heap:
        _, index, lane = heapq.heappop(heap)
        yield lane[index]
        if lane[index].id in placed and index + 1 < len(lane):
            heapq.heappush(heap, (seniority(lane[index + 1]), index + 1, lane))


def _merge(streams: Mapping[str, Iterator[Job]], rank: Callable[[str, Job], Any]) -> Iterator[Job]:
    heap = [(rank(name, job), name, job) for name, stream in streams.items() if (job := next(stream, None))]
    heapq.heapify(heap)
    while heap:
        _, name, first = heapq.heappop(heap)
        yield first
        if job := next(streams[name], None):
            heapq.heappush(heap, (rank(name, job), name, job))
