"""Kueue without fairtime.

It knows racks, but no windows, notice, deadlines, guarantees or dated reservations. A host that is sick or in
maintenance is only tainted, and keeps its jobs.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from fairtime.model.tree import ROOT, SPARE_QUEUE
from fairtime.simulator.cluster import Cluster, Queues
from fairtime.simulator.kueue import Cohort, Kueue, Preempt, Queue, Workload
from fairtime.simulator.scenario import Submission
from fairtime.simulator.schedule import Outcome

_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 900.0
"""Kueue's rules let queues in different Cohorts preempt one another in a circle, with no work getting done.

That would fill the schedule with runs of a second. So each stop soon after the last keeps a job out twice as long.
"""


@dataclass(slots=True)
class _Job:
    submission: Submission
    workload: Workload
    pause: float = 0.0
    back_at: float = -math.inf


class Baseline:
    def __init__(self, cluster: Cluster, root: Cohort, queue_of: Callable[[Submission], Queue]) -> None:
        self._cluster, self._clock, self._queue_of = cluster, cluster.clock, queue_of
        self._kueue = Kueue(root, cluster.gpus, cluster.racks)
        self._jobs: dict[str, _Job] = {}

    def submit(self, submission: Submission) -> None:
        queue = self._queue_of(submission)
        workload = Workload(submission.job, queue, submission.pods, submission.gpus_per_pod, rack=submission.rack)
        self._jobs[submission.job] = _Job(submission, workload)
        self._kueue.submit(workload)

    def host_changed(self, host: str) -> None:
        self._kueue.taint(host, host in self._cluster.sick)

    def react(self) -> None:
        for workload, _, victims in self._kueue.schedule():
            for victim in victims:
                self._stop(self._jobs[victim.name])
            self._clock.at(self._clock.now + sum(self._cluster.handover()), self._start, workload, workload.reserved)

    def _start(self, workload: Workload, reservation: int) -> None:
        if not workload.placement or workload.reserved != reservation:
            return
        job = self._jobs[workload.name]
        if (until := self._cluster.blocked_until(job.submission, workload.placement)) is not None:
            self._clock.at(until, self._start, workload, reservation)
        elif self._cluster.healthy(workload.placement):
            self._cluster.start(job.submission, workload.placement, self._forget)
        else:
            self._requeue(job)

    def _stop(self, job: _Job) -> None:
        name = job.workload.name
        if self._cluster.is_running(name):
            if self._cluster.finish_if_done(name, self._forget):
                return
            self._cluster.stop(name, Outcome.PREEMPTED)
            if not job.submission.resumable:
                self._forget(name)
                return
        else:
            self._cluster.schedule.false_starts.append(self._clock.now)
        self._requeue(job)

    def _requeue(self, job: _Job) -> None:
        soon = self._clock.now < job.back_at + _LONGEST_PAUSE
        job.pause = min(2 * job.pause, _LONGEST_PAUSE) if soon else _FIRST_PAUSE
        job.back_at = self._clock.now + job.pause
        self._kueue.set_active(job.workload, False)
        self._clock.at(job.back_at, self._kueue.set_active, job.workload, True)

    def _forget(self, name: str) -> None:
        self._kueue.delete(self._jobs.pop(name).workload)


def static_quotas(cluster: Cluster) -> Baseline:
    """Each team's quota is its share, which it lends out and reclaims at any time. Spare jobs have no quota."""
    queues, capacity = Queues(cluster.pool_tree, Preempt.ANY), sum(cluster.gpus.values())
    for team, queue in queues.teams.items():
        queue.set_nominal(int(round(cluster.pool_tree.pool_share[team] * capacity, 9)))
    queues.root.set_nominal(capacity - queues.root.quota)
    spare = Queue(SPARE_QUEUE, queues.root, weight=0)
    return Baseline(cluster, queues.root, lambda job: queues.teams[job.team] if job.window else spare)


def top_priority(cluster: Cluster) -> Baseline:
    """Where everyone has the top priority, nobody is preempted, and the oldest job that fits goes first."""
    root = Cohort(ROOT)
    queue = Queue("everyone", root, sum(cluster.gpus.values()))
    return Baseline(cluster, root, lambda _: queue)
