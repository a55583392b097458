"""One pass over one pool: what has been decided so far, and the room and standings that result."""

from collections.abc import Iterable

from fairtime.model.jobs import Job
from fairtime.model.plan import PoolPlan, Start
from fairtime.model.snapshot import PoolState, Snapshot
from fairtime.policy.floor import Floor
from fairtime.policy.standing import Standings


class Round:
    def __init__(self, snapshot: Snapshot, state: PoolState) -> None:
        self.snapshot, self.state, self.now = snapshot, state, snapshot.now
        self.plan = PoolPlan()
        self.floor = Floor(state)
        self.standings = Standings(snapshot.tree, state, snapshot.usage.gpu_seconds.get(state.pool.name, {}))
        self.spare_held = state.spare_held.copy()
        self.under_way: list[Start] = []
        """Turns from earlier passes that Kueue has yet to carry out."""
        self.picks: dict[str, Start] = {}
        """The waiting jobs that this pass has found room for, in order."""
        self.leaving: set[str] = set()

    def pick(self, start: Start) -> None:
        self.release(start.victims)
        self.floor.take(start.job, start.spots)
        self._count(start.job, start.job.gpus)
        self.picks[start.job.id] = start

    def release(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self.floor.release(job)
            self._count(job, -job.gpus)
            self.leaving.add(job.id)

    def keep(self, jobs: Iterable[Job]) -> None:
        """Undoes `release`."""
        for job in jobs:
            self.floor.take(job, job.spots)
            self._count(job, job.gpus)
            self.leaving.discard(job.id)

    def stoppable(self, by: float) -> list[Job]:
        """Running jobs whose windows end by the given time.

        A job with no GPUs is left out: Kueue preempts across queues only for a resource that is being borrowed.
        """
        jobs = self.state.running.values()
        return [job for job in jobs if job.protected_until <= by and job.gpus and job.id not in self.leaving]

    def _count(self, job: Job, gpus: int) -> None:
        if job.spare:
            self.spare_held[job.team] += gpus
        else:
            self.standings.add(job.team, gpus)
