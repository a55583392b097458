"""Stands in for a scenario's researchers and their programs.

The stand-in kubelet keeps no progress across stops. So pods run for ever, and a job is deleted when its work is done.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence

from bench.replay.pace import Pace
from e2e.lab import Lab, Run
from fairtime.simulator.scenario import Scenario, Submission

_TICK = 0.02


def live_names(scenario: Scenario) -> Mapping[str, Submission]:
    """A trace's names need not be valid in Kubernetes. These sort by age, which Kubernetes keeps only to the second."""
    by_age = sorted(scenario.jobs, key=lambda job: job.submit)
    return {f"job-{number:0{len(str(len(by_age)))}}": job for number, job in enumerate(by_age)}


def work_done(stretches: Sequence[float], restart: float) -> float:
    """The progress of a job whose runs were this long. All but the first begin with a restart."""
    return sum(max(0.0, length - (restart if index else 0.0)) for index, length in enumerate(stretches))


class Player:
    def __init__(self, lab: Lab, scenario: Scenario, pace: Pace, queue_for: Callable[[Submission], str]) -> None:
        self._lab, self._scenario, self._pace, self._queue_for = lab, scenario, pace, queue_for
        self._to_come = deque(live_names(scenario).items())
        self._present: dict[str, Submission] = {}
        self.finished: dict[str, int] = {}
        """For each job that did all its work, the number of runs that it took."""

    def play(self, progress: Callable[[float], None]) -> None:
        while (now := self._pace.scenario_time(time.time())) < self._scenario.end:
            self._retire()
            if self._to_come and self._to_come[0][1].submit <= now:
                self._submit(*self._to_come.popleft())
            else:
                progress(now)
                time.sleep(_TICK)

    def _submit(self, name: str, job: Submission) -> None:
        pace, terms = self._pace, {"resumable": str(job.resumable).lower()}
        if job.deadline is not None:
            terms["deadline"] = pace.timestamp(job.deadline)
        if job.expected is not None:
            terms["expected-runtime"] = pace.duration(job.expected)
        window = pace.duration(job.window)
        self._lab.submit(name, self._queue_for(job), job.gpus_per_pod, window, pods=job.pods, terms=terms)
        self._present[name] = job

    def _retire(self) -> None:
        """Deletes the jobs that are done, and those that were stopped and cannot resume."""
        careers: dict[str, list[Run]] = defaultdict(list)
        for run in self._lab.runs():
            if run.job in self._present:
                careers[run.job].append(run)
        now = time.time()
        for name, runs in careers.items():
            job = self._present[name]
            stretches = [((run.end or now) - run.start) * self._pace.speedup for run in runs]
            if work_done(stretches, self._scenario.restart_seconds) >= job.duration:
                self.finished[name] = len(runs)
            elif job.resumable or not runs[0].stopped:
                continue
            self._lab.delete(name)
            del self._present[name]
