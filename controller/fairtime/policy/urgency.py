"""What moves a job up its team's line: being a debug job, or having a deadline that it can still meet."""

from fairtime.model.jobs import Job, Phase
from fairtime.model.tree import Rules


def is_debug(job: Job, rules: Rules) -> bool:
    """One that had to be stopped was not short after all."""
    return 0 < job.window <= rules.debug_window and job.gpus <= rules.debug_gpus and not job.has_run


def slack(job: Job, now: float) -> float | None:
    """How long the job can wait and still meet its deadline. None if it has none, or cannot meet it."""
    if job.deadline is None:
        return None
    begins = job.started_at if job.phase is Phase.RUNNING else now
    left = job.deadline - max(now, begins + job.remaining)
    return left if left >= 0 else None
