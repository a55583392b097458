"""The world in which a scenario is played: virtual time, a pool's hosts, its queues, and the meter of its usage.

Only `Cluster` knows how long a job needs. The drivers learn it when the job ends, as a controller would.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from random import Random
from typing import Any, TypeVarTuple

from fairtime.model.pools import Pool
from fairtime.model.tree import ROOT, Tree
from fairtime.model.usage import READINGS_PER_WINDOW, Usage
from fairtime.simulator.kueue import Cohort, Placement, Preempt, Queue
from fairtime.simulator.scenario import Scenario, Submission
from fairtime.simulator.schedule import Outcome, Run, Schedule

_Arguments = TypeVarTuple("_Arguments")


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._events: list[tuple[float, int, Callable[..., None], Any]] = []
        self._order = count()

    def at(self, time: float, action: Callable[[*_Arguments], None], *arguments: *_Arguments) -> None:
        """Events of the same instant happen in the order in which they were set."""
        heappush(self._events, (max(time, self.now), next(self._order), action, arguments))

    def instants(self, end: float) -> Iterator[float]:
        """Runs the events up to `end`, and pauses after the last of each instant."""
        events = self._events
        while events and events[0][0] <= end:
            now = self.now = events[0][0]
            while events and events[0][0] == now:
                _, _, action, arguments = heappop(events)
                action(*arguments)
            yield now
        self.now = end


_JITTER = 0.5
"""A handover takes up to this part more or less than the scenario's mean."""


@dataclass(frozen=True, slots=True)
class _Stretch:
    job: Submission
    start: float
    productive_from: float
    hosts: tuple[int, ...]


class Cluster:
    def __init__(self, scenario: Scenario, pool: Pool, clock: Clock, schedule: Schedule, seed: int) -> None:
        self.tree, self.pool, self.clock, self.schedule = scenario.tree, pool, clock, schedule
        self._restart, self._handover = scenario.restart_seconds, scenario.handover_seconds
        self._random = Random(f"{seed} {pool.name}")
        width = len(str(len(scenario.hosts)))
        self.names = {n: f"gpu-{n:0{width}}" for n, group in enumerate(scenario.hosts) if group.pool == pool.name}
        """By host number. They sort as the numbers do."""
        self.gpus = {name: scenario.hosts[number].gpus for number, name in self.names.items()}
        self.sick: set[str] = set()
        self._numbers = {name: number for number, name in self.names.items()}
        self._running: dict[str, _Stretch] = {}
        self._left: dict[str, float] = {}
        """The work that each stopped job still has to do."""

    @property
    def pool_tree(self) -> Tree:
        """With the shares in this pool, before any grants."""
        return self.tree.in_pool[self.pool.name]

    def handover(self) -> float:
        """Draws the time from a job being chosen to its start."""
        return self._handover * self._random.uniform(1 - _JITTER, 1 + _JITTER)

    def healthy(self, placement: Placement) -> bool:
        return not self.sick or all(host not in self.sick for host, _ in placement)

    def is_running(self, job: str) -> bool:
        return job in self._running

    def start(self, job: Submission, placement: Placement, finished: Callable[[str], None]) -> None:
        now = self.clock.now
        hosts = tuple([self._numbers[host] for host, pods in placement for _ in range(pods)])
        stretch = _Stretch(job, now, now + self._restart if job.job in self._left else now, hosts)
        self._running[job.job] = stretch
        self.clock.at(stretch.productive_from + self._left.get(job.job, job.duration), self._finish, stretch, finished)

    def stop(self, job: str, outcome: Outcome) -> None:
        stretch, now = self._running.pop(job), self.clock.now
        self._left[job] = self._left.get(job, stretch.job.duration) - max(0.0, now - stretch.productive_from)
        self.schedule.runs.append(Run(job, stretch.start, now, outcome, stretch.hosts))

    def close(self) -> None:
        """Records the jobs that are still running."""
        for job in list(self._running):
            self.stop(job, Outcome.RUNNING)

    def _finish(self, stretch: _Stretch, finished: Callable[[str], None]) -> None:
        job = stretch.job.job
        if self._running.get(job) is stretch:
            self.stop(job, Outcome.FINISHED)
            del self._left[job]
            finished(job)


_SHORTEST_STEP = 1.0


class Meter:
    """A pool's usage as Prometheus would report it: in whole cards, over a sliding window, a little out of date."""

    def __init__(self, tree: Tree, pool: Pool) -> None:
        self._pool, self._price, self._window = pool.name, float(pool.unit), tree.rules.usage_window
        steps = max(1, min(READINGS_PER_WINDOW, int(self._window / _SHORTEST_STEP)))
        self.step = self._window / steps
        self.usage = Usage()
        """The latest reading."""
        self._held = dict.fromkeys(tree.teams, 0)
        self._offset = dict.fromkeys(tree.teams, 0.0)
        """A team's GPU-seconds up to any time since its last change are its offset plus that time by what it holds."""
        self._totals = deque([self._offset.copy()], maxlen=steps + 1)

    def hold(self, team: str, gpus: int, now: float) -> None:
        """A negative amount gives the GPUs back."""
        self._held[team] += gpus
        self._offset[team] -= gpus * now

    def read(self, now: float) -> None:
        """To be called at the end of each step."""
        totals = {team: self._offset[team] + gpus * now for team, gpus in self._held.items()}
        self._totals.append(totals)
        before = self._totals[0]
        used = {team: self._price * max(0.0, total - before[team]) for team, total in totals.items()}
        self.usage = Usage({self._pool: used}, min(1.0, now / self._window), now)


class Queues:
    """A budget tree as Cohorts and ClusterQueues. Weights start at the shares, and quotas at zero."""

    def __init__(self, tree: Tree, reclaim: Preempt) -> None:
        self.root = Cohort(ROOT)
        self.departments: dict[str, Cohort] = {}
        self.teams: dict[str, Queue] = {}
        for name in tree.top_down:
            parent, weight = self.departments.get(tree.by_name[name].parent, self.root), tree.sibling_share[name]
            if tree.children[name]:
                self.departments[name] = Cohort(name, parent, weight=weight)
            else:
                self.teams[name] = Queue(name, parent, weight=weight, reclaim=reclaim)
