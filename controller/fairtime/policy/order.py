"""The line: who gets the next chance, among teams and within one.

Teams go by how little of their share they have used, and so do a team's `users`. Of one user's jobs, debug jobs go
first, then urgent jobs by their slack, then those that are just too late, then the rest. Within those classes the
highest priority goes first, and then the oldest.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator

from fairtime.model.jobs import Job, Phase, Seniority
from fairtime.model.tree import Rules
from fairtime.policy import tuning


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


def just_too_late(job: Job, rules: Rules, now: float) -> bool:
    """For a waiting job that had a chance, or nearly, when it joined the line. A delay must not send it to the back."""
    if job.deadline is None:
        return False
    latest, cap = job.deadline - job.remaining, rules.max_window
    return latest < now <= latest + cap and job.queued_at <= latest + tuning.OVERRUN * cap


def own_place(job: Job, rules: Rules, now: float) -> tuple[int, float, int, Seniority]:
    """Among its user's jobs."""
    if is_debug(job, rules):
        return 0, 0.0, -job.priority, job.seniority
    if job.deadline is not None and (left := urgency(job, rules, now)) is not None:
        return 1, left, -job.priority, job.seniority
    return 2 if just_too_late(job, rules, now) else 3, 0.0, -job.priority, job.seniority


def own_order(lanes: Iterable[list[Job]], rules: Rules, now: float, served: Callable[[Job], bool]) -> Iterator[Job]:
    """Merges lanes of jobs that are alike. A lane ends at its first job that is not served: the rest would fail too."""
    heap = [(own_place(lane[0], rules, now), number, 0, lane) for number, lane in enumerate(lanes)]
    heapq.heapify(heap)
    while heap:
        _, number, index, lane = heapq.heappop(heap)
        yield lane[index]
        if index + 1 < len(lane) and served(lane[index]):
            heapq.heappush(heap, (own_place(lane[index + 1], rules, now), number, index + 1, lane))


def same_user(job: Job, other: Job) -> bool:
    return job.user == other.user and job.team == other.team


def by_user(lanes: Iterable[list[Job]]) -> dict[str, list[list[Job]]]:
    found: dict[str, list[list[Job]]] = {}
    for lane in lanes:
        found.setdefault(lane[0].user, []).append(lane)
    return found


def spare_order(lines: Iterable[Iterator[Job]], held: Callable[[Job], int]) -> Iterator[Job]:
    """The team or user that holds the fewest spare GPUs at that moment goes first, so one flood does not take all."""
    heap = [(held(job), job.seniority, job, line) for line in lines if (job := next(line, None))]
    heapq.heapify(heap)
    while heap:
        *_, first, line = heapq.heappop(heap)
        yield first
        if job := next(line, None):
            heapq.heappush(heap, (held(job), job.seniority, job, line))
