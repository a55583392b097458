"""What really happens on a pool's hosts. Only this knows how long a job needs."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from fairtime.model.pools import Pool
from fairtime.model.tree import Tree
from fairtime.simulator.clock import Clock
from fairtime.simulator.kueue import Placement
from fairtime.simulator.scenario import Scenario, Submission
from fairtime.simulator.schedule import Outcome, Run, Schedule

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
