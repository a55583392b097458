"""The writes that the controller makes to Kueue, made to the model instead. The policy has no other means."""

from fairtime.model.jobs import Placement
from fairtime.model.plan import PoolPlan
from fairtime.simulator.cluster import Cluster, Queues
from fairtime.simulator.kueue import Check, Kueue, Preempt, Workload
from fairtime.simulator.scenario import Submission

TOP = 2
"""Chosen and running jobs."""
LOW = 1
"""Named victims, and jobs that have lost a turn."""


class Levers:
    def __init__(self, cluster: Cluster) -> None:
        self._queues = Queues(cluster.pool_tree, Preempt.LOWER_PRIORITY)
        self._budgets = {**self._queues.departments, **self._queues.teams}
        self.kueue = Kueue(self._queues.root, cluster.gpus)

    def submit_parked(self, job: Submission) -> Workload:
        workload = Workload(job.job, self._queues.teams[job.team], job.pods, job.gpus_per_pod, check=Check.RETRY)
        self.kueue.submit(workload)
        return workload

    def write_quotas(self, plan: PoolPlan) -> None:
        set_quota, quotas, standings = self.kueue.set_quota, plan.quotas, plan.standings
        set_quota(self._queues.root, plan.unassigned, 1.0)
        for name, node in self._budgets.items():
            nominal, weight = quotas.get(name, 0), standings[name].weight if standings else node.weight
            if nominal != node.nominal or weight != node.weight:
                set_quota(node, nominal, weight)

    def choose(self, workload: Workload, placements: tuple[Placement, ...]) -> None:
        self.kueue.edit(workload, TOP, pin=tuple(dict.fromkeys([placement.host for placement in placements])))
        self.kueue.answer(workload, Check.PENDING)

    def open_gate(self, workload: Workload) -> None:
        self.kueue.answer(workload, Check.READY)

    def expose(self, workload: Workload) -> None:
        self.kueue.edit(workload, LOW)

    def protect(self, workload: Workload) -> None:
        self.kueue.edit(workload, TOP)

    def evict(self, workload: Workload) -> None:
        self.kueue.answer(workload, Check.RETRY)

    def park(self, workload: Workload) -> None:
        """A job that holds quota gives it up by a hold."""
        self.kueue.set_active(workload, False)
        self.kueue.edit(workload, LOW)
        self.kueue.answer(workload, Check.RETRY)
        self.kueue.set_active(workload, True)
