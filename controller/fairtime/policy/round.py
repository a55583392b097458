"""One pass over one pool: what has been decided so far, and the room and standings that result."""

from collections.abc import Hashable, Iterable
from functools import cached_property

from fairtime.model.jobs import Job, Phase, Placement, PodSet
from fairtime.model.plan import PoolPlan, Start
from fairtime.model.snapshot import PoolState, Snapshot
from fairtime.policy.calendar import Calendar
from fairtime.policy.effort import Effort
from fairtime.policy.floor import Floor
from fairtime.policy.refusals import Refusals
from fairtime.policy.standing import Standings


class Round:
    def __init__(self, snapshot: Snapshot, state: PoolState) -> None:
        self.snapshot, self.state, self.now = snapshot, state, snapshot.now
        self.tree = snapshot.tree.at(state.pool.name, snapshot.now)
        self.rules = self.tree.rules
        self.floor = Floor(state)
        self.standings = Standings(self.tree, state, snapshot.usage)
        self.plan = PoolPlan(standings=self.standings.ledger.standings)
        self.calendar = Calendar(snapshot, state)
        self.effort = Effort(state)
        self.spare_held = dict(state.spare_held)
        self.under_way: list[Start] = []
        """Turns from earlier passes that Kueue has yet to carry out."""
        self.stalled: list[Job] = []
        """Chosen jobs that Kueue cannot place until a stopped one which is past its grace period has gone."""
        self.awaiting_notice: list[Start] = []
        """Swaps under a `maxGpus` that will be picked once their victims have had their notice."""
        self.picks: dict[str, Start] = {}
        """The waiting jobs that this pass has found room for, in order."""
        self.leaving: set[str] = set()
        self.departed = [team for team in state.by_end if team not in snapshot.tree.team_paths]
        """Teams that have left the tree and still have jobs running."""
        self.over_ceiling = list[str]()
        """Teams that hold more than a `maxGpus` which has been lowered."""
        self.spare_gpus = sum(self.spare_held.values())
        self.no_room: set[Hashable] = set()
        """The searches made since the room last changed, which one that succeeded would have done."""
        self.candidates: dict[Hashable, list[Job]] = {}
        """Whom each kind of claim may stop, as found since then."""
        self._idle: int | None = None
        self._places: dict[Hashable, tuple[Placement, ...] | None] = {}
        self._refusals = Refusals()
        self._fits: dict[tuple[PodSet, ...], bool] = {}

    @cached_property
    def empty_floor(self) -> Floor:
        return Floor.empty(self.state, self.state.free)

    def could_ever_fit(self, job: Job) -> bool:
        if (fits := self._fits.get(job.pod_sets)) is None:
            fits = self._fits[job.pod_sets] = self.empty_floor.has_room_for(job)
        return fits

    @property
    def turns(self) -> list[Start]:
        """Those that Kueue is to carry out, once the starts are issued."""
        return [*self.under_way, *self.plan.starts]

    @property
    def idle(self) -> int:
        if self._idle is None:
            self._idle = sum([gpus for gpus in self.floor.free.values() if gpus > 0])
        return self._idle

    def place(self, job: Job, avoid: frozenset[str] = frozenset()) -> tuple[Placement, ...] | None:
        """Spots on idle GPUs."""
        if job.gpus > self.idle:
            return None
        if (key := (job.pod_sets, job.placements, avoid)) not in self._places:
            if self._refusals.cover(job, avoid):
                return None
            self._places[key] = self.floor.place(job, avoid)
            if not self._places[key]:
                self._refusals.add(job, avoid)
        return self._places[key]

    def pick(self, start: Start) -> None:
        if (
            start.placements != start.job.placements
        ):  # A job that Kueue has placed already would only have to give that up.
            self.effort.pick()
        self.release(start.victims)
        self.floor.take(start.job, start.placements)
        self._count(start.job, start.job.gpus)
        self.picks[start.job.id] = start
        self.calendar.strike(start.job)
        self.calendar.note(start)

    def release(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self.floor.release(job)
            self._count(job, -job.gpus)
            self.leaving.add(job.id)

    def keep(self, jobs: Iterable[Job]) -> None:
        """Undoes `release`."""
        for job in jobs:
            self.floor.take(job, job.placements)
            self._count(job, job.gpus)
            self.leaving.discard(job.id)

    def find_excess(self) -> None:
        """Once the victims of earlier passes no longer count."""
        if self.tree.ceilings:
            self.over_ceiling = [team for team in self.state.by_end if self.standings.over_ceiling(team)]

    def capped(self, job: Job) -> str | None:
        """The budget whose `maxGpus` keeps the job from starting. The reserved starts under it come first."""
        if not self.tree.ceilings or not job.gpus or job.spare:
            return None
        return self.standings.over_ceiling(job.team, job.gpus, booked=None if job.reservation else self.calendar.gpus)

    def spare_jobs(self) -> list[Job]:
        return [job for job in self.state.spare.values() if job.id not in self.leaving]

    def running_on(self, hosts: Iterable[str]) -> list[Job]:
        tenants = dict.fromkeys(job for host in hosts for job in self.state.tenants[host])
        return [job for job in tenants if job.phase is Phase.RUNNING and job.id not in self.leaving]

    def stoppable(self, teams: Iterable[str], by: float) -> list[Job]:
        """The teams' running budgeted jobs that can be stopped by the given time.

        A job with no GPUs is left out: Kueue preempts across queues only for a resource that is being borrowed.
        """
        jobs: list[Job] = []
        for team in teams:
            jobs += self.state.past_window(team, by)
        if self.state.want_notice:
            jobs = [job for job in jobs if job.stoppable_at(self.now) <= by]
        return [job for job in jobs if job.id not in self.leaving] if self.leaving else jobs

    def _count(self, job: Job, gpus: int) -> None:
        self._idle = None
        self._places.clear()
        self._refusals = Refusals()
        self.no_room.clear()
        self.candidates.clear()
        if job.spare:
            self.spare_gpus += gpus
            self.spare_held[job.team] = self.spare_held.get(job.team, 0) + gpus
        else:
            self.standings.add(job.team, gpus)
