"""Kueue without fairtime. It knows no windows or deadlines, and leaves jobs on sick hosts."""

from collections.abc import Callable

from fairtime.model.tree import ROOT, SPARE_QUEUE
from fairtime.simulator.cluster import Cluster
from fairtime.simulator.drivers.queues import Queues
from fairtime.simulator.kueue import Cohort, Kueue, Preempt, Queue, Workload
from fairtime.simulator.scenario import Submission
from fairtime.simulator.schedule import Outcome


class Baseline:
    def __init__(self, cluster: Cluster, root: Cohort, queue_of: Callable[[Submission], Queue]) -> None:
        self._cluster, self._queue_of = cluster, queue_of
        self._kueue = Kueue(root, cluster.gpus)
        self._jobs: dict[str, tuple[Submission, Workload]] = {}

    def submit(self, submission: Submission) -> None:
        workload = Workload(submission.job, self._queue_of(submission), submission.pods, submission.gpus_per_pod)
        self._jobs[submission.job] = submission, workload
        self._kueue.submit(workload)

    def host_changed(self, host: str) -> None:
        self._kueue.taint(host, host in self._cluster.sick)

    def react(self) -> None:
        cluster = self._cluster
        for workload, _, victims in self._kueue.schedule():
            for victim in victims:
                self._stop(victim.name)
            cluster.clock.at(cluster.clock.now + cluster.handover(), self._start, workload, workload.reserved)

    def _start(self, workload: Workload, reservation: int) -> None:
        if not workload.placement or workload.reserved != reservation:
            return
        if self._cluster.healthy(workload.placement):
            self._cluster.start(self._jobs[workload.name][0], workload.placement, self._forget)
        else:
            self._kueue.set_active(workload, False)
            self._kueue.set_active(workload, True)

    def _stop(self, job: str) -> None:
        if self._cluster.is_running(job):
            self._cluster.stop(job, Outcome.PREEMPTED)
            if not self._jobs[job][0].resumable:
                self._forget(job)

    def _forget(self, job: str) -> None:
        self._kueue.delete(self._jobs.pop(job)[1])


def static_quotas(cluster: Cluster) -> Baseline:
    """Each team's quota is its share, which it lends out and reclaims at any time. Spare jobs have no quota."""
    queues, capacity = Queues(cluster.tree, Preempt.ANY), sum(cluster.gpus.values())
    for team, queue in queues.teams.items():
        queue.set_nominal(int(round(cluster.tree.pool_share[team] * capacity, 9)))
    queues.root.set_nominal(capacity - queues.root.quota)
    spare = Queue(SPARE_QUEUE, queues.root, weight=0)
    return Baseline(cluster, queues.root, lambda job: queues.teams[job.team] if job.window else spare)


def top_priority(cluster: Cluster) -> Baseline:
    """Where everyone has the top priority, nobody is preempted, and the oldest job that fits goes first."""
    root = Cohort(ROOT)
    queue = Queue("everyone", root, sum(cluster.gpus.values()))
    return Baseline(cluster, root, lambda _: queue)
