"""The line: who gets the next chance, among teams and within one.

Teams go by how little of their share they have used. Within a team debug jobs go first, then urgent jobs by their
slack, then the oldest. A cycle walks the line three times: for debug jobs, for owed jobs, and for the rest.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping

from fairtime.model.jobs import Job, Phase, Seniority
from fairtime.model.tree import Rules


def is_debug(job: Job, rules: Rules) -> bool:
    """Notice protects a job as its window does. And one that had to be stopped was not short after all."""
    return 0 < job.window + job.notice <= rules.debug_window and job.gpus <= rules.debug_gpus and not job.has_run


def slack(job: Job, now: float) -> float | None:
    """How long the job can wait and still meet its deadline. None if it has none, or cannot meet it."""
    if job.deadline is None:
        return None
    begins = job.started_at if job.phase is Phase.RUNNING else now
    left = job.deadline - max(now, begins + job.remaining)
    return left if left >= 0 else None


def urgency(job: Job, rules: Rules, now: float) -> float | None:
    """The slack of an *urgent* job: one that cannot sit out a teammate's window. A far deadline buys nothing."""
    left = slack(job, now)
    return left if left is not None and left < rules.max_window else None


def place_in_team(job: Job, rules: Rules, now: float) -> tuple[int, float, Seniority]:
    if is_debug(job, rules):
        return 0, 0.0, job.seniority
    left = None if job.deadline is None else urgency(job, rules, now)
    return (2, 0.0, job.seniority) if left is None else (1, left, job.seniority)


def team_order(lanes: Iterable[list[Job]], rules: Rules, now: float, served: Callable[[Job], bool]) -> Iterator[Job]:
    """Merges lanes of jobs that are alike. A lane ends at its first job that is not served: the rest would fail too."""
    heap = [(place_in_team(lane[0], rules, now), number, 0, lane) for number, lane in enumerate(lanes)]
    heapq.heapify(heap)
    while heap:
        _, number, index, lane = heapq.heappop(heap)
        yield lane[index]
        if index + 1 < len(lane) and served(lane[index]):
            heapq.heappush(heap, (place_in_team(lane[index + 1], rules, now), number, index + 1, lane))


def spare_order(teams: Mapping[str, Iterator[Job]], held: Mapping[str, int]) -> Iterator[Job]:
    """The team that holds the fewest spare GPUs at that moment goes first, so one team's flood does not take all."""
    heap = [(held[team], job.seniority, job) for team, jobs in teams.items() if (job := next(jobs, None))]
    heapq.heapify(heap)
    while heap:
        first = heapq.heappop(heap)[-1]
        yield first
        if job := next(teams[first.team], None):
            heapq.heappush(heap, (held[job.team], job.seniority, job))
