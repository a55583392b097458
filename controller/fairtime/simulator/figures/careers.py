"""Each job with its runs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from fairtime.simulator.scenario import Fault, Scenario, Submission
from fairtime.simulator.schedule import Outcome, Run

STOPS = (Outcome.PREEMPTED, Outcome.DRAINED)


@dataclass(frozen=True, slots=True)
class Career:
    job: Submission
    runs: Sequence[Run]
    """In order of time."""

    @property
    def is_budgeted(self) -> bool:
        return self.job.window > 0

    @property
    def finished(self) -> float:
        """Infinite if it never did."""
        return self.runs[-1].end if self.runs and self.runs[-1].outcome == Outcome.FINISHED else math.inf

    @property
    def left(self) -> float:
        """When it stopped wanting GPUs: it finished, or was stopped and cannot resume."""
        if not self.job.resumable and self.runs and self.runs[-1].outcome in STOPS:
            return self.runs[-1].end
        return self.finished


def careers_of(scenario: Scenario, runs: Iterable[Run]) -> list[Career]:
    """In the order of the scenario's jobs."""
    by_job = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.start, run.end)):
        by_job[run.job].append(run)
    return [Career(job, by_job.get(job.job, ())) for job in scenario.jobs]


def faults_by_host(scenario: Scenario) -> Mapping[int, Sequence[Fault]]:
    by_host = defaultdict(list)
    for fault in scenario.faults:
        by_host[fault.host].append(fault)
    return dict(by_host)
