"""A model of Kueue 0.17 with fair sharing and a host-level Topology, for one pool. It knows nothing of fairtime."""

from fairtime.simulator.kueue.quotas import Cohort, Preempt, Queue
from fairtime.simulator.kueue.scheduler import Kueue
from fairtime.simulator.kueue.workloads import Check, Placement, Workload

__all__ = ["Check", "Cohort", "Kueue", "Placement", "Preempt", "Queue", "Workload"]
