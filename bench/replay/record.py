"""The Workloads' history as a Schedule, in the scenario's time."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from bench.replay.pace import Pace
from bench.replay.player import live_names
from e2e.lab import History
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Outcome, Reservation, Run, Schedule


def schedule_of(
    scenario: Scenario, history: History, hosts: Sequence[str], finished: Mapping[str, int], pace: Pace
) -> Schedule:
    """A run lasts from when its Workload was seen admitted until it was seen evicted or gone."""
    return Schedule(list(_runs(scenario, history, hosts, finished, pace)), list(_reservations(scenario, history, pace)))


def _runs(
    scenario: Scenario, history: History, hosts: Sequence[str], finished: Mapping[str, int], pace: Pace
) -> Iterator[Run]:
    jobs, numbers = live_names(scenario), {host: number for number, host in enumerate(hosts)}
    seen: Counter[str] = Counter()
    for run in history.runs:
        seen[run.job] += 1
        start, last = pace.scenario_time(run.start), finished.get(run.job)
        # Kueue may stop a job, and even start it again, between the end of its work and its deletion.
        if start >= scenario.end or (last and seen[run.job] > last):
            continue
        end = min(pace.scenario_time(run.end), scenario.end) if run.end else scenario.end
        if seen[run.job] == last:
            outcome = Outcome.FINISHED
        else:
            outcome = Outcome.PREEMPTED if end < scenario.end else Outcome.RUNNING
        yield Run(jobs[run.job].job, start, end, outcome, tuple(numbers[host] for host in run.hosts))


def _reservations(scenario: Scenario, history: History, pace: Pace) -> Iterator[Reservation]:
    jobs, seen = live_names(scenario), set()
    for verdict in history.verdicts:
        if (promised := verdict.promised) and (verdict.job, promised) not in seen:
            seen.add((verdict.job, promised))
            yield Reservation(jobs[verdict.job].job, pace.scenario_time(verdict.at), pace.scenario_time(promised))
