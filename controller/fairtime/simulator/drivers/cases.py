"""What the controller would know about each job, and the PoolState that shows it to the policy."""

from dataclasses import dataclass, field

from fairtime.model.jobs import Job, Miss, Phase, Placement, PodSet, Reservation, Turn
from fairtime.model.snapshot import PoolState
from fairtime.simulator.kueue import Workload
from fairtime.simulator.scenario import Submission


@dataclass(slots=True, eq=False)
class Case:
    submission: Submission
    workload: Workload
    queued_at: float
    phase: Phase = Phase.WAITING
    placements: tuple[Placement, ...] = ()
    turn: Turn | None = None
    miss: Miss | None = None
    reservation: Reservation | None = None
    started_at: float = 0.0
    yields_to: str | None = None
    has_run: bool = False
    held_for: float = 0.0
    """How long its earlier runs held GPUs."""
    shown: Job | None = field(default=None, init=False)

    def show(self, state: PoolState) -> None:
        """Brings the policy's view of the job up to date."""
        self.hide(state)
        job = self.submission
        self.shown = Job(
            id=job.job,
            name=job.job,
            team=job.team,
            queue=job.team,
            pod_sets=(PodSet(job.pods, job.gpus_per_pod),),
            window=job.window,
            queued_at=self.queued_at,
            has_run=self.has_run,
            phase=self.phase,
            placements=self.placements,
            turn=self.turn,
            miss=self.miss,
            started_at=self.started_at,
            yields_to=self.yields_to,
            deadline=job.deadline,
            remaining=max(0.0, (job.window if job.expected is None else job.expected) - self.held_for),
            reservation=self.reservation,
        )
        state.add(self.shown)

    def hide(self, state: PoolState) -> None:
        if self.shown:
            state.remove(self.shown)
            self.shown = None
