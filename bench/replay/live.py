"""A scenario on a real cluster, with time compressed: the pace, the player of its jobs, and the record of its runs.

The player stands in for researchers and their programs, and is the same on every cluster. It keeps each job's progress
across stops, so jobs run for ever, and one is deleted when its work is done.
"""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Protocol

from e2e.lab import History
from e2e.lab import Run as LiveRun
from fairtime.simulator.scenario import Scenario, Submission
from fairtime.simulator.schedule import Outcome, Reservation, Run, Schedule

_TICK = 0.1


class Policy(StrEnum):
    FAIRTIME = "fairtime"
    KUEUE = "kueue"
    SLURM = "slurm"


class Cluster(Protocol):
    """As the player sees it. Its times are Unix times, however fast its own clock goes."""

    @property
    def hosts(self) -> Sequence[str]:
        """Its names for them, in the order of their numbers."""

    def submit(self, name: str, job: Submission, pace: "Pace") -> None: ...

    def delete(self, name: str) -> None: ...

    def history(self) -> History:
        """All runs so far, each job's in order."""

    def broken_windows(self) -> int:
        """By its own record of the times: news of a start that came late would make a kept window look short."""


@dataclass(frozen=True)
class Pace:
    speedup: float
    origin: float = 0.0
    """The Unix time at which the scenario starts."""

    def scenario_time(self, unix: float) -> float:
        return (unix - self.origin) * self.speedup

    def unix_time(self, moment: float) -> float:
        return self.origin + moment / self.speedup

    def timestamp(self, moment: float) -> str:
        """A moment of the scenario, in RFC 3339."""
        return datetime.fromtimestamp(self.unix_time(moment), UTC).isoformat(timespec="milliseconds")

    def duration(self, seconds: float) -> str:
        """A stretch of the scenario, as an annotation or a tree would give it. Only zero becomes zero."""
        return f"{max(seconds / self.speedup, 0.001):.3f}s" if seconds else "0"

    def compressed(self, scenario: Scenario) -> Scenario:
        """As the real cluster gets it. The controller's timeouts and the steps of its usage do not shrink with it."""
        by, rules = self.speedup, scenario.tree.rules
        windows = ("usage_window", "max_window", "default_window", "debug_window")
        shorter: dict[str, Any] = {name: getattr(rules, name) / by for name in windows}
        times = ("submit", "duration", "window", "deadline", "expected", "notice", "exit")
        return replace(
            scenario,
            tree=replace(scenario.tree, rules=replace(rules, **shorter)),
            jobs=[
                replace(job, **{name: getattr(job, name) and getattr(job, name) / by for name in times})
                for job in scenario.jobs
            ],
            days=scenario.days / by,
            warmup_days=scenario.warmup_days / by,
            restart_seconds=scenario.restart_seconds / by,
            handover_seconds=scenario.handover_seconds / by,
        )

    def stretched(self, schedule: Schedule) -> Schedule:
        """That of a compressed scenario, in the scenario's own time."""
        by = self.speedup
        return Schedule(
            [run._replace(start=run.start * by, end=run.end * by) for run in schedule.runs],
            [Reservation(job, made * by, promised * by) for job, made, promised in schedule.reservations],
            false_starts=[at * by for at in schedule.false_starts],
        )


def replayable(scenario: Scenario) -> tuple[Scenario, list[str]]:
    """Without what the live replay cannot play, and the names of those parts that it had."""
    tree, jobs, cap = scenario.tree, scenario.jobs, scenario.tree.rules.max_window
    pools = tuple(replace(pool, max_window=None) for pool in tree.pools)
    budgets = tuple(
        replace(each, max_gpus=None, pool_max_gpus={}, max_gpus_per_user=None, max_window=None) for each in tree.budgets
    )
    parts = {
        "Host faults": scenario.faults,
        "Slow exits": any(job.exit for job in jobs),
        "Racks": scenario.hosts_per_rack,
        "Guarantees": any(job.guaranteed for job in jobs),
        "Grants and dated reservations": tree.grants or tree.reservations,
        "Credits": tree.credits,
        "Users and priorities": any(job.user or job.priority for job in jobs),
        "The limits and window caps of pools and budgets": (pools, budgets) != (tree.pools, tree.budgets),
    }
    capped = [job if job.window + job.notice <= cap else replace(job, window=cap, notice=0) for job in jobs]
    plain = [replace(job, exit=0, rack=None, guaranteed=False, user="", priority=0) for job in capped]
    undated = replace(tree, pools=pools, budgets=budgets, grants=(), reservations=(), credits=())
    left_out = [part for part, present in parts.items() if present]
    return replace(scenario, tree=undated, jobs=plain, faults=(), hosts_per_rack=None), left_out


def live_names(scenario: Scenario) -> Mapping[str, Submission]:
    """A trace's names need not be valid in Kubernetes. These sort by age, which Kubernetes keeps only to the second."""
    by_age = sorted(scenario.jobs, key=lambda job: job.submit)
    return {f"job-{number:0{len(str(len(by_age)))}}": job for number, job in enumerate(by_age)}


def work_done(stretches: Sequence[float], restart: float) -> float:
    """The progress of a job whose runs were this long. All but the first begin with a restart."""
    return sum(max(0.0, length - (restart if index else 0.0)) for index, length in enumerate(stretches))


class Player:
    def __init__(self, cluster: Cluster, scenario: Scenario, pace: Pace) -> None:
        self._cluster, self._scenario, self._pace = cluster, scenario, pace
        self._to_come = deque(live_names(scenario).items())
        self._present: dict[str, Submission] = {}
        self.finished: dict[str, int] = {}
        """For each job that did all its work, the number of runs that it took."""
        self.lateness = 0.0
        """Of the submission that came latest, in the scenario's time."""

    def play(self, progress: Callable[[float], None]) -> None:
        while (now := self._pace.scenario_time(time.time())) < self._scenario.end:
            self._retire()
            while self._to_come and self._to_come[0][1].submit <= now:
                name, job = self._to_come.popleft()
                self._cluster.submit(name, job, self._pace)
                self._present[name] = job
                self.lateness = max(self.lateness, self._pace.scenario_time(time.time()) - job.submit)
            progress(now)
            time.sleep(_TICK)

    def _retire(self) -> None:
        """Deletes the jobs that are done, and those that were stopped and cannot resume."""
        careers: dict[str, list[LiveRun]] = defaultdict(list)
        for run in self._cluster.history().runs:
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
            self._cluster.delete(name)
            del self._present[name]


def schedule_of(
    scenario: Scenario, history: History, hosts: Sequence[str], finished: Mapping[str, int], pace: Pace
) -> Schedule:
    return Schedule(list(_runs(scenario, history, hosts, finished, pace)), list(_reservations(scenario, history, pace)))


def _runs(
    scenario: Scenario, history: History, hosts: Sequence[str], finished: Mapping[str, int], pace: Pace
) -> Iterator[Run]:
    jobs, numbers = live_names(scenario), {host: number for number, host in enumerate(hosts)}
    seen: Counter[str] = Counter()
    for run in history.runs:
        seen[run.job] += 1
        start, last = pace.scenario_time(run.start), finished.get(run.job)
        # The cluster may stop a job, and even start it again, between the end of its work and its deletion.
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
