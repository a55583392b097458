"""One pool as it will be once a cycle's decisions so far are carried out.

The snapshot is never changed. Each start, stop and reservation is entered here, so the next job in line is judged
against the room and the holdings that those before it have left.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from fairtime.model.jobs import Job, Phase, Placement, Reservation
from fairtime.model.plan import PoolPlan, Start
from fairtime.model.snapshot import PoolState, Snapshot
from fairtime.model.tree import Limit
from fairtime.policy import tuning
from fairtime.policy.allowance import Allowance
from fairtime.policy.dated import DatedReservations
from fairtime.policy.placement import FreeRoom
from fairtime.policy.reservations import Reservations
from fairtime.policy.targets import Accounts
from fairtime.policy.users import Users

_MOST_TRIAL_STARTS = 5 * tuning.MOST_STARTS
"""On a pool at its largest. None is carried out, and the jobs behind them wait minutes for the next round of hosts."""


class Suspects(NamedTuple):
    """The running jobs that one kind of claim might stop."""

    jobs: dict[Job, bool]
    """Each with whether its GPUs are counted in full."""
    reach: dict[str, int]
    """The GPUs that each host would have without them."""
    total: float
    """And the pool."""
    by_team: bool
    """Whether a search among them can succeed for one team and fail for another."""
    failures: dict[Hashable, list[tuple[tuple[str, int], ...]]]
    """The extras of the jobs that have found no room among them, by all else that those asked for."""


class Draft:
    def __init__(self, snapshot: Snapshot, state: PoolState) -> None:
        self.snapshot, self.state, self.now = snapshot, state, snapshot.now
        self.tree = snapshot.tree_in(state.pool.name)
        self.rules = self.tree.rules
        self.room = FreeRoom(state)
        self.allowance = Allowance(snapshot, self.tree, state)
        self.accounts = Accounts(self.tree, state, snapshot.usage, self.may_start)
        self.reservations = Reservations(snapshot, state, self.accounts)
        self.users = Users(self.tree, state, snapshot, self.accounts, self.reservations)
        self.guarantees = self.accounts.guarantees
        self.dated = DatedReservations(self.tree, state, self.now, self.reservations)
        for allotment in self.dated.in_force():
            self.accounts.set_aside(allotment)
        self.plan = PoolPlan(standings=self.accounts.ledger.standings, allotments=self.dated.allotments)
        self.spare_held = defaultdict(int, state.spare_held)
        self.under_way: list[Start] = []
        """Turns from earlier cycles that Kueue has yet to carry out."""
        self.stalled: list[Job] = []
        """Chosen jobs that Kueue cannot place until a stopped one which is past its grace period has gone."""
        self.starts: dict[str, Start] = {}
        """The waiting jobs that this cycle has found room for, in order."""
        self.leaving: set[str] = set()
        self.displaced: dict[str, Job] = {}
        """By the id of a job that has lost its reservation, the more urgent teammate that took it."""
        self.stand_ins: set[Job] = set()
        """They keep room for jobs that are not in line yet, and are no part of the plan."""
        self.awaiting: set[Job] = set()
        """New hosts are on their way for these, so they stop nobody."""
        self.holding_out: dict[str, float] = {}
        """By the id of a job that could start now but for the domain that it prefers, until when it waits for that."""
        self.suspects: dict[Hashable, Suspects] = {}
        """By kind of claim, as found since the draft last changed."""
        self.looks = 0
        """At running jobs and hosts. Work is counted so, not in time, so that a snapshot always gives the same plan."""
        self._moves = 0

    @property
    def tired(self) -> bool:
        """The cycle has done enough. It always makes some progress first, so no job is hidden for ever."""
        most = _MOST_TRIAL_STARTS if self.state.unborn else tuning.MOST_STARTS
        return self._moves >= (1 if self.looks > tuning.MOST_LOOKS else most)

    @property
    def turns(self) -> list[Start]:
        """Those that Kueue is to carry out, once the starts are issued."""
        return [*self.under_way, *self.plan.starts]

    def wake_at(self, at: float) -> None:
        if at > self.now and (self.plan.wake_at is None or at < self.plan.wake_at):
            self.plan.wake_at = at

    def may_start(self, job: Job) -> bool:
        """Within its monthly limits, and in the trial of a pool at its largest, only if the pool may grow for it."""
        return not self.allowance.exceeded_by(job) and (not self.state.unborn or self.may_grow_for(job))

    def may_grow_for(self, job: Job) -> bool:
        """Only for one that pays for its GPUs."""
        return not job.spare and job.gpus > 0 and self.now >= self.grows_from(job)

    def grows_from(self, job: Job) -> float:
        pool, supply = self.state.pool, self.state.supply
        if not pool.autoscaling:
            return math.inf
        return supply.hosts_from if job.gpus <= pool.units_of(pool.autoscaling.host_resources) else supply.gangs_from

    def start(self, start: Start) -> None:
        self.allowance.commit(start.job)
        self._moves += start.placements != start.job.placements  # Kueue has placed the others already.
        self.release(start.victims)
        self.room.take(start.job, start.placements)
        self._count(start.job, start.job.gpus)
        self.starts[start.job.id] = replace(start, guaranteed=True) if self.guarantees.admit(start.job) else start
        self.reservations.note(start)

    def release(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self.room.release(job)
            self._count(job, -job.gpus)
            self.leaving.add(job.id)
            self.reservations.forget(job)

    def keep(self, jobs: Iterable[Job]) -> None:
        """Undoes `release`."""
        for job in jobs:
            self.room.take(job, job.placements)
            self._count(job, job.gpus)
            self.leaving.discard(job.id)

    def keep_room(self, job: Job, placements: Iterable[Placement]) -> None:
        """For a job that is about to be in line. Nobody is stopped for it yet, so a host may be overdrawn."""
        self.room.take(job, placements)
        self.suspects.clear()

    def reserve(self, job: Job, reservation: Reservation | None) -> None:
        self.reservations.cancel(job)
        if reservation:
            if self.guarantees.admit(job) and not reservation.guaranteed:
                reservation = replace(reservation, guaranteed=True)
            self.reservations.add(job, reservation)
            self.allowance.commit(job)
            for victim in self.reservations.victims_of(job) if self.leaving else ():
                if victim.id in self.leaving:
                    self.reservations.forget(victim)
        self.suspects.clear()

    def is_owed(self, job: Job, gone: int = 0) -> bool:
        """For a waiting or a running job, once `gone` GPUs of its teammates have been stopped.

        This says what counts as beside the job. `Accounts.is_owed` has the test.
        """
        accounts, reservations = self.accounts, self.reservations
        others = accounts.held[job.team] + accounts.promised[job.team]
        if job.phase is not Phase.WAITING:
            # A waiting job may not count on what is forfeit, which can run for hours yet.
            others += accounts.unused[job.team]
            others -= accounts.forfeit[job.team] + gone + (0 if job.id in reservations.named else job.gpus)
            return accounts.is_owed(job, others, alone=others <= 0)
        if job in reservations.standing:
            others += sum([each.gpus for each in reservations.victims_of(job) if each.team == job.team]) - job.gpus
        if accounts.is_owed(job, max(0, others - gone), alone=others <= 0):
            return True
        # Smaller teammates could fill the target for ever, so in time a job is judged as if its team held nothing.
        overdue = job.queued_at + self.rules.max_window <= self.now and accounts.has_credit(job.team)
        return (overdue or accounts.can_afford(job)) and self.is_largest(job) and accounts.is_owed(job, 0, alone=True)

    def over_limit(self, job: Job, victims: Sequence[Job] = ()) -> Limit | None:
        """The limit that would keep the job from starting, even without those. What is promised comes first."""
        reservations = self.reservations
        for limit in self.limits_on(job):
            gone = self.under(limit, [each for each in victims if reservations.named.get(each.id, job) is job])
            promised = sum(
                max(0, self.under(limit, [other]) - self.under(limit, reservations.victims_of(other)))
                for other in reservations.standing
                if other is not job
            )
            promised += self.under(limit, self.awaiting - {job}) if self.awaiting else 0
            if self.accounts.held_under(limit) + promised + job.gpus - gone > limit.gpus:
                return limit
        return None

    def limits_on(self, job: Job) -> list[Limit]:
        return self.tree.limits_on(job.team, job.user) if job.gpus and not job.spare else []

    def would_disrupt(self, job: Job, others: Iterable[Job] = ()) -> bool:
        """Whether a PodDisruptionBudget forbids its stop, on top of this cycle's and those of `others`."""
        if not job.disrupts:
            return False
        running = self.state.running
        going = {job, *others, *(running[name] for name in self.leaving if name in running)}
        return any(
            sum(dict(each.disrupts).get(budget, 0) for each in going) > self.state.disruptions[budget]
            for budget, pods in job.disrupts
            if pods
        )

    def running_on(self, hosts: Iterable[str]) -> list[Job]:
        tenants = dict.fromkeys(job for host in hosts for job in self.state.tenants[host])
        return [job for job in tenants if job.phase is Phase.RUNNING and job.id not in self.leaving]

    def about_to_run(self) -> list[Job]:
        jobs = [replace(start.job, phase=Phase.CHOSEN, placements=start.placements) for start in self.starts.values()]
        return jobs + [job for job in self.state.starting.values() if job.id not in self.leaving]

    def is_largest(self, job: Job) -> bool:
        """Whether a waiting job is larger than each that its team runs or has reserved."""
        if job.gpus <= self.largest_running(job.team):
            return False
        coming = (*self.reservations.standing, *(start.job for start in self.starts.values()))
        return not any(other.team == job.team and other.gpus >= job.gpus and other is not job for other in coming)

    def largest_running(self, team: str) -> int:
        return max(self.state.sizes.get(team) or (0,))

    def under(self, limit: Limit, jobs: Iterable[Job]) -> int:
        """Those of their GPUs that count against it."""
        return sum([job.gpus for job in jobs if limit in self.limits_on(job)])

    def _count(self, job: Job, gpus: int) -> None:
        (self.spare_held if job.spare else self.accounts.held)[job.team] += gpus
        if not job.spare:
            self.accounts.user_held[job.team, job.user] += gpus
        self.suspects.clear()
