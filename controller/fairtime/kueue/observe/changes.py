"""The starts and stops that happened between two passes."""

from collections.abc import Iterator
from typing import NamedTuple

from fairtime.kueue.observe.scene import Scene
from fairtime.model.jobs import Phase


class Started(NamedTuple):
    pool: str
    team: str
    waited: float


class Stopped(NamedTuple):
    pool: str
    team: str
    cause: str


def starts(before: Scene, after: Scene) -> Iterator[Started]:
    """Of budgeted jobs. One that was already running when it was first seen has no known wait."""
    for uid, case in after.cases.items():
        job, earlier = case.job, before.cases.get(uid)
        if job and job.phase is Phase.RUNNING and not job.spare and earlier and not earlier.workload.running:
            yield Started(case.pool, job.team, max(0.0, min(job.started_at, after.snapshot.now) - job.queued_at))


def stops(before: Scene, after: Scene) -> Iterator[Stopped]:
    for uid, case in after.cases.items():
        stop, earlier = case.workload.state.last_stop, before.cases.get(uid)
        if stop and earlier and earlier.pool and stop != earlier.workload.state.last_stop:
            yield Stopped(earlier.pool, earlier.team(after.snapshot.tree), stop.code)
