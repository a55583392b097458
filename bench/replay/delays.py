"""How long the real control plane took: the only thing that the model is given from a replay.

With time compressed, a handover lasts a good part of a window. What counts then is not only its length, but which
stage it is spent in: until Kueue has placed a chosen job, every handover that clashes with it must wait.
"""

import json
import statistics
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field

from e2e.lab import History
from e2e.lab.history import TURN, conditions, job_name
from e2e.stack.access import Object
from fairtime.simulator.cluster import Delays, Handover
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Schedule


@dataclass
class TimedHistory(History):
    """Also times each job's way into line, and each stage of its handovers."""

    in_line_at: dict[str, float] = field(default_factory=dict)
    """When each job first got a reason."""
    handovers: list[Handover] = field(default_factory=list)
    _chosen_at: dict[str, float] = field(default_factory=dict)
    _placed_at: dict[str, float] = field(default_factory=dict)

    def see(self, workload: Object, deleted: bool, now: float) -> None:
        started = len(self.runs)
        super().see(workload, deleted, now)
        job, found = job_name(workload), conditions(workload)
        has_turn = "turn" in json.loads(workload["metadata"].get("annotations", {}).get("fairtime.dev/state", "{}"))
        if has_turn or TURN in found:
            self.in_line_at.setdefault(job, now)
        if not has_turn:
            self._chosen_at.pop(job, None)
            self._placed_at.pop(job, None)
            return
        chosen_at = self._chosen_at.setdefault(job, now)
        if found.get("QuotaReserved", {}).get("status") == "True":
            placed_at = self._placed_at.setdefault(job, now)
            if len(self.runs) > started:
                self.handovers.append(Handover(placed_at - chosen_at, now - placed_at))

    def delays(self, submitted_at: dict[str, float]) -> Delays:
        """In real seconds. With no controller there are no samples."""
        return Delays([max(0.0, at - submitted_at[job]) for job, at in self.in_line_at.items()], list(self.handovers))


def typical_handover(scenario: Scenario, schedule: Schedule) -> float:
    """For Kueue alone: the median time to a start from the job's joining the line, or a run's end on its hosts.

    Not the mean, since a few starts follow neither, but a change of standings long after.
    """
    ends: dict[int, list[float]] = defaultdict(lambda: [0.0])
    for run in sorted(schedule.runs, key=lambda run: run.end):
        for host in run.hosts:
            ends[host].append(run.end)
    in_line_since, gaps = {job.job: job.submit for job in scenario.jobs}, []
    for run in sorted(schedule.runs, key=lambda run: run.start):
        freed = max(ends[host][bisect_right(ends[host], run.start) - 1] for host in run.hosts)
        gaps.append(run.start - max(freed, in_line_since[run.job]))
        in_line_since[run.job] = run.end
    return statistics.median(gaps) if gaps else scenario.handover_seconds
