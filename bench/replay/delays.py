"""How long a handover took on the real cluster: the one figure that the model is given from a replay."""

import statistics
from bisect import bisect_right
from collections import defaultdict

from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Schedule


def typical_handover(scenario: Scenario, schedule: Schedule) -> float:
    """The median time to a start from what made it possible: the job's joining the line, or a run's end on its hosts.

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
