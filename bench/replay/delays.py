"""How long the real control plane took: all that the model is given from a replay, and what the table allows for.

With time compressed, each delay is a good part of a window, and each spares jobs a stop. Until Kueue has placed a
chosen job, every handover that clashes with it must wait. Between two cycles, other jobs finish and make room. And a
victim may finish before Kueue gets to it.
"""

import statistics
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from bench.replay.live import Pace, live_names, work_done
from e2e.lab import History
from e2e.lab.history import TURN, conditions, job_name, state_of
from e2e.stack.access import Object
from fairtime.simulator.cluster import Delays, Handover
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Outcome, Run, Schedule


@dataclass
class TimedHistory(History):
    """Also times each job's way into line, and each stage of its handovers."""

    in_line_at: dict[str, float] = field(default_factory=dict)
    """When each job first got a reason."""
    handovers: list[Handover] = field(default_factory=list)
    preemptions: list[Handover] = field(default_factory=list)
    _preempting: set[str] = field(default_factory=set)
    _chosen_at: dict[str, float] = field(default_factory=dict)
    _placed_at: dict[str, float] = field(default_factory=dict)

    def see(self, workload: Object, deleted: bool, now: float) -> None:
        started = len(self.runs)
        super().see(workload, deleted, now)
        job, found = job_name(workload), conditions(workload)
        state = state_of(workload)
        uid = workload["metadata"]["uid"]
        if "turn" in state or TURN in found:
            self.in_line_at.setdefault(job, now)
        if successor := state.get("stop", {}).get("successor"):
            self._preempting.add(successor)
        if "turn" in state:
            chosen_at = self._chosen_at.setdefault(uid, now)
            if found.get("QuotaReserved", {}).get("status") == "True":
                placed_at = self._placed_at.setdefault(uid, now)
                if len(self.runs) > started:
                    kind = self.preemptions if uid in self._preempting else self.handovers
                    kind.append(Handover(placed_at - chosen_at, now - placed_at))
        elif self._chosen_at.pop(uid, None):
            self._placed_at.pop(uid, None)
            self._preempting.discard(uid)


def delays_of(scenario: Scenario, pace: Pace, history: TimedHistory, live: Schedule, cycles: str) -> Delays:
    """Under fairtime, in real seconds. `cycles` are the notes of `bench.replay.timed`."""
    jobs, lengths = live_names(scenario), defaultdict(list)
    for run in sorted(live.runs, key=lambda run: run.start):
        lengths[run.job].append(run.end - run.start)
    finished = {run.job for run in live.runs if run.outcome is Outcome.FINISHED}
    overtime = (
        work_done(lengths[job.job], scenario.restart_seconds) - job.duration
        for job in jobs.values()
        if job.job in finished
    )
    return Delays(
        arrivals=[
            max(0.0, at - pace.origin - jobs[job].submit / pace.speedup) for job, at in history.in_line_at.items()
        ],
        departures=[max(0.0, seconds / pace.speedup) for seconds in overtime],
        handovers=list(history.handovers),
        preemptions=list(history.preemptions),
        cycles=[float(took) for at, took in map(str.split, cycles.splitlines()) if float(at) >= pace.origin],
    )


def means(delays: Delays) -> dict[str, float]:
    stages = {"arrival": delays.arrivals, "departure": delays.departures, "cycle": delays.cycles}
    for name, handovers in (("with no victim", delays.handovers), ("with victims", delays.preemptions)):
        stages[f"placing {name}"] = [each.placing for each in handovers]
        stages[f"admitting {name}"] = [each.admitting for each in handovers]
    return {name: statistics.mean(samples) for name, samples in stages.items() if samples}


def typical_handover(scenario: Scenario, schedule: Schedule) -> float:
    """The median time to a start from the job's joining the line, or a run's end on its hosts.

    Not the mean, since a few starts follow neither, but a change of standings long after.
    """
    gaps = [gap for _, gap in _handovers(scenario, schedule)]
    return statistics.median(gaps) if gaps else scenario.handover_seconds


def with_quick_handovers(scenario: Scenario, schedule: Schedule, speedup: float) -> Schedule:
    """As if each handover had taken no more of the scenario's time than of the wall clock's.

    Only the typical handover is allowed for. What a start took beyond that stays as it was, and so does each run's end.
    """
    typical, saved = typical_handover(scenario, schedule), 1 - 1 / speedup
    runs = [run._replace(start=run.start - saved * min(gap, typical)) for run, gap in _handovers(scenario, schedule)]
    return Schedule(runs)


def _handovers(scenario: Scenario, schedule: Schedule) -> Iterator[tuple[Run, float]]:
    ends: dict[int, list[float]] = defaultdict(lambda: [0.0])
    for run in sorted(schedule.runs, key=lambda run: run.end):
        for host in run.hosts:
            ends[host].append(run.end)
    in_line_since = {job.job: job.submit for job in scenario.jobs}
    for run in sorted(schedule.runs, key=lambda run: run.start):
        freed = max(ends[host][bisect_right(ends[host], run.start) - 1] for host in run.hosts)
        yield run, run.start - max(freed, in_line_since[run.job])
        in_line_since[run.job] = run.end
