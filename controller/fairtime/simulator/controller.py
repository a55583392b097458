"""fairtime's controller on virtual time.

The policy and the lifecycle are the real ones. This module is only their surroundings: it keeps each job's Workload in
memory, passes what is written on to the model of Kueue, starts and stops the jobs' runs, and keeps the snapshot
current. Unlike the real loop, it runs a cycle only when the policy could decide something new.
"""

import logging
from collections import Counter
from dataclasses import dataclass

from fairtime import policy
from fairtime.kueue.lifecycle import Contract, Decision, Request, as_job, decide
from fairtime.model.jobs import Job, Placement, PodSet, Reservation, Spread
from fairtime.model.plan import PoolPlan, Start
from fairtime.model.reasons import NEXT, Code
from fairtime.model.snapshot import Host, Leaver, PoolState, Snapshot
from fairtime.policy.estimates import estimate_starts
from fairtime.simulator.cluster import Cluster, Meter, Queues
from fairtime.simulator.kueue import Check, Kueue, Preempt, Workload
from fairtime.simulator.scenario import RackNeed, Submission
from fairtime.simulator.schedule import Outcome
from fairtime.simulator.schedule import Reservation as Promise
from fairtime.simulator.workloads import MemoryWorkload

log = logging.getLogger(__name__)

_RETRIES = 20
"""After a miss the policy lets a job pause for some timeouts. So many are each followed by a cycle."""
_SHORTEST_GAP = 0.01
"""Between a cycle and one that it asks for, so that time moves on even when handovers take none."""
_REFUSAL = "couldn't assign flavors to pod set main"
_CHECKS = {"Pending": Check.PENDING, "Ready": Check.READY, "Retry": Check.RETRY, None: None}


@dataclass(slots=True, eq=False)
class _Job:
    submission: Submission
    request: Request
    workload: MemoryWorkload
    in_kueue: Workload
    shown: Job | None = None
    """As the snapshot has it."""
    running: bool = False
    heard_at: float = 0.0
    """When Kueue acts on its having been chosen."""
    admitting: float = 0.0
    settle: float = 0.0
    """From its being chosen to the end of its handover. The lifecycle keeps the gate shut that long."""


class Controller:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._clock, self._pool = cluster, cluster.clock, cluster.pool.name
        self._state = PoolState(cluster.pool, map(self._host, cluster.gpus))
        self._pools = {self._pool: self._state}
        self._queues = Queues(cluster.pool_tree, Preempt.LOWER_PRIORITY)
        self._budgets = self._queues.departments | self._queues.teams
        self._kueue, self._meter = Kueue(self._queues.root, cluster.gpus), Meter(cluster.tree, cluster.pool)
        self._meter.resize(self._state.capacity, self._clock.now)
        self._jobs: dict[str, _Job] = {}
        self._outdated: dict[str, _Job] = {}
        """In the snapshot."""
        self._unsettled: dict[str, _Job] = {}
        """Jobs on their way to a start or a stop, or within a guarantee. A plan that leaves one out ends that."""
        self._reserved: dict[str, Reservation] = {}
        self._chosen: dict[str, _Job] = {}
        """Jobs whose turn Kueue has heard of, and that it has not placed."""
        self._at_gate: list[_Job] = []
        """Jobs whose handovers end in this instant."""
        self._to_estimate: list[str] = []
        """Jobs of the sample that have come since the last cycle."""
        self._budgeted_waiting = self._spare_waiting = 0
        self._cycle_due = False
        self._asked = bool(cluster.pool_tree.reservations)
        """The policy has something to do by the clock, even if nobody waits."""
        self._plan = PoolPlan()
        self._unused: Counter[str] = Counter()
        """The GPUs of dated reservations that each holder is being charged for, beside its jobs."""
        self._timeout = max(Snapshot.handover_timeout, cluster.mean_handover)
        """As an operator would set it, where handovers are slow."""
        self._tick_at: float | None = None
        """Where cycles take time, the start of the latest. Whatever happens after it waits for the next."""
        self._clock.at(self._meter.step, self._read_meter, 1)
        if self._asked:
            self._clock.at(0, self._wake)
        self._tick()

    def submit(self, submission: Submission) -> None:
        if delay := self._cluster.draw(self._cluster.delays.arrivals):
            self._clock.at(self._clock.now + delay, self._arrive, submission)
        else:
            self._arrive(submission)

    def host_changed(self, host: str) -> None:
        self._kueue.taint(host, host in self._cluster.sick)
        self._show_host(host)
        self._cycle_due = True

    def react(self) -> None:
        may_cycle = self._tick_at in (None, self._clock.now)
        if self._at_gate:
            if not (self._cycle_due and may_cycle):
                for ready in policy.ready(self._snapshot(), self._pool):
                    self._follow(self._jobs[ready.id], Decision(ready=True))
                self._cycle_due |= not all(job.running for job in self._at_gate)
            self._at_gate.clear()
        if self._cycle_due and may_cycle:
            self._cycle_due = False
            if self._asked or self._spare_waiting or self._contested():
                self._cycle()
        if self._chosen:
            self._let_kueue_place()

    def _contested(self) -> bool:
        """Whether anyone could be stopped. If not, neither the end of a window nor new usage can change anything."""
        if self._budgeted_waiting or self._unsettled or self._committed():
            return True
        return any(map(self._cluster.busy.get, self._cluster.sick))

    def _committed(self) -> bool:
        """Whether a guarantee or a dated reservation is in play. Any start or end may change what those cover."""
        return bool(self._plan.allotments or self._state.guaranteed)

    def _snapshot(self) -> Snapshot:
        state, now = self._state, self._clock.now
        for job in self._outdated.values():
            old, job.shown = job.shown, as_job(job.workload, job.request, job.workload.placements, now, job.settle)
            if old:
                state.advance(old, job.shown)
            else:
                state.add(job.shown)
        self._outdated.clear()
        return Snapshot(now, self._cluster.tree, self._pools, self._meter.usage, self._timeout)

    def _cycle(self) -> None:
        now, wake_at, self._asked = self._clock.now, self._plan.wake_at, False
        plan = self._plan = policy.plan(self._snapshot(), explain=False)[self._pool]
        if plan.failure:
            raise RuntimeError(f"the policy failed in pool {self._pool} at {now:.0f} s: {plan.failure}")
        if self._to_estimate:
            self._estimate(plan)
        decisions = decide(plan, self._reserved)
        for name in self._unsettled:
            if name not in decisions:
                decisions[name] = Decision()
        if plan.starts and self._cluster.delays.preemptions:
            self._hand_over([start for start in plan.starts if start.victims], preempts=True)
            self._hand_over([start for start in plan.starts if not start.victims])
        elif plan.starts:
            self._hand_over(plan.starts)
        for name, decision in decisions.items():
            decision.reason = plan.reasons.get(name)
            self._follow(self._jobs[name], decision)
        self._set_timers(plan, wake_at)
        if plan.allotments or self._unused:
            self._charge_holders(plan)

    def _estimate(self, plan: PoolPlan) -> None:
        """Reasons are slow to find, and only the estimate of a job that must wait reads them."""
        snapshot, names, self._to_estimate = self._snapshot(), self._to_estimate, []
        if not {start.job.id for start in plan.starts}.issuperset(names):
            plan = policy.plan(snapshot, explain=True)[self._pool]
        starts = estimate_starts(snapshot, self._pool, plan, only=names)
        self._cluster.schedule.estimates |= {name: starts.get(name) for name in names}

    def _charge_holders(self, plan: PoolPlan) -> None:
        before, self._unused = self._unused, Counter()
        for allotment in plan.allotments:
            if holder := allotment.reservation.holder:
                self._unused[holder] += allotment.unused
        for holder in before | self._unused:
            self._meter.hold(holder, self._unused[holder] - before[holder], self._clock.now)

    def _hand_over(self, starts: list[Start], preempts: bool = False) -> None:
        """Handovers that begin together end together."""
        placing, admitting = self._cluster.handover(preempts)
        jobs, heard_at = [self._jobs[start.job.id] for start in starts], self._clock.now + placing
        for job in jobs:
            job.heard_at, job.admitting = heard_at, admitting
        self._clock.at(heard_at, self._reach_kueue, jobs)

    def _set_timers(self, plan: PoolPlan, set_already: float | None) -> None:
        now = self._clock.now
        if plan.wake_at is not None and plan.wake_at != set_already:
            self._clock.at(max(plan.wake_at, now + _SHORTEST_GAP), self._falls_due, plan.wake_at)
        if missed := [each.job.id for each in plan.withdrawals if each.miss]:
            log.debug("Kueue has not placed %s by %.0f s", ", ".join(missed), now)
            for timeouts in range(1, _RETRIES + 1):
                self._clock.at(now + timeouts * self._timeout, self._wake)
        if (plan.stops or plan.withdrawals or plan.unfinished) and not plan.starts:
            self._clock.at(now + max(sum(self._cluster.handover()), _SHORTEST_GAP), self._wake)

    def _follow(self, job: _Job, decision: Decision) -> None:
        """Waiting jobs get no reasons here, and any one will do for the lifecycle."""
        workload, now, before = job.workload, self._clock.now, job.workload.state
        decision.reason, decision.contract = decision.reason or NEXT, job.request.contract
        decision.timeout = self._timeout
        if not workload.follow(decision, now):
            return
        name, state = job.request.id, workload.state
        reservation = state.reservation
        if reservation and not (before.reservation and before.reservation.at == reservation.at):
            self._cluster.schedule.reservations.append(Promise(name, now, reservation.at))
        self._outdated[name] = job
        self._reserved.pop(name, None)
        self._unsettled.pop(name, None)
        running = workload.running
        if (state.stop or state.stop_at or state.covered) if running else state.turn:
            self._unsettled[name] = job
        elif reservation and not running:
            self._reserved[name] = reservation
        if not state.turn:
            self._chosen.pop(name, None)
        if running or not state.turn or name in self._chosen:
            self._tell_kueue(job)
        if running and not job.running:
            self._start(job)
        elif job.running and not running:
            self._stop(job, before.covered)

    def _tell_kueue(self, job: _Job) -> None:
        kueue, workload, copy = self._kueue, job.workload, job.in_kueue
        turn, check = workload.state.turn, _CHECKS[workload.gate]
        if copy.placement and workload.cluster_queue is None:
            kueue.answer(copy, Check.RETRY)  # It has been evicted, and not by Kueue's scheduler.
        if copy.placement:
            if workload.priority != copy.priority:
                kueue.edit(copy, workload.priority)
        elif turn:
            kueue.edit(copy, workload.priority, tuple({each.host: 0 for each in turn.placements}))
        if check and check is not copy.check:
            kueue.answer(copy, check)

    def _reach_kueue(self, jobs: list[_Job]) -> None:
        for job in jobs:
            if job.workload.state.turn and job.heard_at == self._clock.now and not job.workload.reserved:
                self._chosen[job.request.id] = job
                self._tell_kueue(job)

    def _let_kueue_place(self) -> None:
        now, plan = self._clock.now, self._plan
        self._write_quotas(plan)
        for copy, placement, victims in self._kueue.schedule():
            for victim in victims:
                self._jobs[victim.name].workload.evict("Preempted", now)
                self._follow(self._jobs[victim.name], Decision())
            job = self._outdated[copy.name] = self._chosen.pop(copy.name)
            job.workload.reserve(copy.queue.name, tuple([Placement(host, 0, pods) for host, pods in placement]))
            turn = job.workload.state.turn
            assert turn
            job.settle = now + job.admitting - turn.at
            self._clock.at(turn.at + job.settle, self._at_gate.append, job)
            if victims or plan.stops or plan.withdrawals or plan.unfinished:
                self._clock.at(max(turn.at + job.settle, now + _SHORTEST_GAP), self._wake)
        for name, job in self._chosen.items():
            workload, turn = job.workload, job.workload.state.turn
            if turn and not (workload.answer and workload.answer.generation == workload.generation):
                workload.refuse(_REFUSAL, now)
                self._outdated[name] = job
                self._clock.at(max(turn.at + self._timeout, now + _SHORTEST_GAP), self._wake)

    def _write_quotas(self, plan: PoolPlan) -> None:
        set_quota, quotas, standings = self._kueue.set_quota, plan.quotas, plan.standings
        if not plan.stops and plan.unassigned + sum(quotas.values()) == self._queues.root.quota:
            return  # With nobody to preempt, only their sum binds.
        set_quota(self._queues.root, plan.unassigned, 1.0)
        for name, node in self._budgets.items():
            nominal, weight = quotas.get(name, 0), standings[name].weight
            if nominal != node.nominal or weight != node.weight:
                set_quota(node, nominal, weight)

    def _arrive(self, job: Submission) -> None:
        pod_sets = (PodSet(job.pods, job.gpus_per_pod, spread=self._spread(job.rack) if job.rack else None),)
        contract = Contract(job.window, job.resumable, job.notice)
        terms = pod_sets, contract, job.submit, job.deadline, job.expected
        request = Request(job.job, job.job, job.team, job.team, *terms, grace=job.exit, guaranteed=job.guaranteed)
        request = request._replace(user=job.user, priority=job.priority)
        copy = Workload(job.job, self._queues.teams[job.team], job.pods, job.gpus_per_pod, check=Check.RETRY)
        self._kueue.submit(copy)
        self._jobs[job.job] = self._outdated[job.job] = _Job(job, request, MemoryWorkload(), copy)
        self._count_waiting(job, +1)
        if job.job in self._cluster.sample:
            self._to_estimate.append(job.job)
        self._cycle_due = True

    def _spread(self, need: RackNeed) -> Spread:
        (level,) = self._cluster.pool.topology
        return Spread(required=level) if need == RackNeed.REQUIRED else Spread(preferred=level)

    def _start(self, job: _Job) -> None:
        submission, now = job.submission, self._clock.now
        placement = tuple([(host, pods) for host, _, pods in job.workload.placements])
        if placement != job.in_kueue.placement:
            self._kueue.reassign(job.in_kueue, placement)
        job.running = True
        self._count_waiting(submission, -1)
        if self._committed():
            self._clock.at(now, self._wake)
        done_at = self._cluster.start(submission, placement, self._finished)
        if submission.window:
            self._meter.hold(submission.team, submission.gpus, now, submission.user)
            if now + submission.window < done_at:
                self._clock.at(now + submission.window, self._window_over, job, now)

    def _stop(self, job: _Job, covered: bool) -> None:
        """Until its pods have exited it is no job of the policy's, but something in the way on its hosts."""
        job.running, name, state = False, job.request.id, job.workload.state
        if self._cluster.finish_if_done(name, self._finished):
            return
        self._hide(job)
        if job.workload.active and (state.place or covered):
            self._state.returning.append(as_job(job.workload, job.request, (), self._clock.now, job.settle))
        made_way = (stop := state.last_stop) and (stop.successor or stop.code == Code.RESERVATION_BEGINS)
        for host in self._cluster.stop(name, Outcome.PREEMPTED if made_way else Outcome.DRAINED, self._exited):
            self._show_host(host)

    def _exited(self, name: str, hosts: list[str]) -> None:
        job = self._jobs[name]
        if self._state.returning:
            self._state.returning = [each for each in self._state.returning if each.id != name]
        self._end_charge(job.submission)
        if job.workload.active:
            self._outdated[name] = job
            self._count_waiting(job.submission, +1)
        else:
            self._kueue.delete(self._jobs.pop(name).in_kueue)
        for host in hosts:
            self._show_host(host)
            self._cycle_due = True

    def _finished(self, name: str) -> None:
        job = self._jobs.pop(name)
        self._kueue.delete(job.in_kueue)
        self._unsettled.pop(name, None)
        self._hide(job)
        self._end_charge(job.submission)
        self._cycle_due = True

    def _end_charge(self, job: Submission) -> None:
        if job.window:
            self._meter.hold(job.team, -job.gpus, self._clock.now, job.user)

    def _count_waiting(self, job: Submission, change: int) -> None:
        if job.window:
            self._budgeted_waiting += change
        else:
            self._spare_waiting += change

    def _hide(self, job: _Job) -> None:
        self._outdated.pop(job.request.id, None)
        if job.shown:
            self._state.remove(job.shown)
            job.shown = None

    def _show_host(self, host: str) -> None:
        self._state.put_host(self._host(host))
        self._meter.resize(self._state.capacity, self._clock.now)

    def _host(self, host: str) -> Host:
        cluster = self._cluster
        sick, since, exiting = host in cluster.sick, cluster.sick.get(host, 0.0), cluster.exiting_on(host)
        leavers = tuple(Leaver(job.job, gpus, charged_to=job.team if job.window else None) for job, gpus in exiting)
        gpus, labels = cluster.gpus[host], cluster.labels[host]
        return Host(host, gpus, usable=not sick, leavers=leavers, draining=sick, draining_since=since, labels=labels)

    def _tick(self) -> None:
        if gap := self._cluster.draw(self._cluster.delays.cycles):
            self._tick_at = self._clock.now
            self._clock.at(self._clock.now + gap, self._tick)

    def _wake(self) -> None:
        self._cycle_due = True

    def _falls_due(self, at: float) -> None:
        if self._plan.wake_at == at:
            self._cycle_due = self._asked = True

    def _window_over(self, job: _Job, started_at: float) -> None:
        self._cycle_due |= job.workload.admitted_at == started_at and self._contested()

    def _read_meter(self, step: int) -> None:
        self._meter.read(self._clock.now)
        self._clock.at((step + 1) * self._meter.step, self._read_meter, step + 1)
        self._cycle_due |= self._contested()
