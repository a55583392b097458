"""A made-up lab with bursty demand, so that a policy can be tried without a trace."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from operator import attrgetter
from random import Random

from fairtime.model.durations import DAY, HOUR
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Tree
from fairtime.simulator.scenario import Fault, HostGroup, Scenario, Submission

HOST_GPUS = 8

_POOL = "training"
_DEPARTMENTS = {
    "language": {"pretraining": 18, "post-training": 9, "multilingual": 6, "evals": 3},
    "perception": {"video": 12, "images": 6, "speech": 6},
    "robotics": {"manipulation": 7, "navigation": 4, "simulation": 3},
    "science": {"proteins": 7, "materials": 4, "weather": 3},
    "foundations": {"interpretability": 8, "systems": 4},
}
_WINDOWS = (HOUR, 2 * HOUR, 4 * HOUR, 8 * HOUR)
_LONGEST_JOB = 2 * DAY
_BURST_SPREAD = 20 * 60.0
_SPARE_CHANCE = 0.2
_DEADLINE_CHANCE = 0.15
_DAYS_BETWEEN_FAULTS = 60
_STRETCHES = [percent / 100 for percent in range(1, 1001)]
_SUBMIT = attrgetter("submit")


@dataclass(frozen=True)
class _Burst:
    """A kind of work that a team submits in one go."""

    weight: float
    jobs: tuple[int, int]
    """The fewest and the most."""
    gpus: tuple[int, ...]
    median_hours: float


_BURSTS = (
    _Burst(weight=4, jobs=(4, 20), gpus=(1, 1, 2, 4), median_hours=2),  # A sweep.
    _Burst(weight=4, jobs=(1, 4), gpus=(4, 8, 8, 16), median_hours=5),  # Experiments.
    _Burst(weight=1, jobs=(1, 1), gpus=(32, 32, 64, 128), median_hours=8),  # A training run.
)


def generate_lab(
    seed: int = 0, *, days: float = 14, hosts: int = 32, demand: float = 2, debug_jobs_per_day: float = 100
) -> Scenario:
    """Fifteen teams in five departments. The same arguments always give the same scenario.

    `demand` is the mean GPUs of unfinished budgeted jobs over the hosts' GPUs, if jobs were served as they came.
    """
    if min(days, hosts, demand) <= 0 or debug_jobs_per_day < 0:
        raise ValueError("days, hosts and demand must be above zero, and debug_jobs_per_day at least zero")
    empty = Scenario("lab", _tree(), (HostGroup(_POOL, hosts, HOST_GPUS),), (), days, warmup_days=days // 4)
    lab, teams = _Lab(Random(seed), empty.end, hosts), empty.tree.teams
    appetites = {team: empty.tree.pool_share[team] * lab.random.lognormvariate(0, 0.5) for team in teams}
    work = hosts * HOST_GPUS * lab.end / sum(appetites.values())
    research = [job for team, appetite in appetites.items() for job in lab.research(team, appetite * work)]
    jobs = [lab.with_deadline(job) for job in _stretched(research, demand, empty)]
    jobs += [lab.debug_job(lab.random.choice(teams)) for _ in range(round(debug_jobs_per_day * days))]
    return replace(
        empty,
        jobs=tuple(replace(job, job=f"{job.job}-{number}") for number, job in enumerate(sorted(jobs, key=_SUBMIT))),
        faults=tuple(sorted(lab.faults(), key=lambda fault: fault.sick)),
    )


def _stretched(jobs: Sequence[Submission], demand: float, scenario: Scenario) -> list[Submission]:
    """Scales all durations to meet `demand`. A fixed load would not do: its backlog varies widely with the seed."""
    line = sorted((job for job in jobs if job.window), key=_SUBMIT)
    index = bisect_left(_STRETCHES, demand, hi=len(_STRETCHES) - 1, key=lambda by: _demand(line, by, scenario))
    return [replace(job, duration=math.ceil(job.duration * _STRETCHES[index])) for job in jobs]


def _demand(line: Sequence[Submission], stretch: float, scenario: Scenario) -> float:
    """Over capacity, after the warm-up, with the jobs started strictly in turn on any free GPUs."""
    free = capacity = len(scenario.hosts) * HOST_GPUS
    now = asked = 0.0
    running: list[tuple[float, int]] = []
    for job in line:
        now = max(now, job.submit)
        while free < job.gpus:
            end, gpus = heappop(running)
            now, free = max(now, end), free + gpus
        end, free = now + job.duration * stretch, free - job.gpus
        heappush(running, (end, job.gpus))
        asked += job.gpus * max(0.0, min(end, scenario.end) - max(job.submit, scenario.begin))
    return asked / capacity / (scenario.end - scenario.begin)


def _tree() -> Tree:
    budgets = []
    for department, teams in _DEPARTMENTS.items():
        budgets.append(Budget(department, sum(teams.values())))
        budgets += [Budget(team, share, department, namespaces=(team,)) for team, share in teams.items()]
    return Tree("lab", (Pool(_POOL, {"gpu-class": _POOL}),), tuple(budgets))


@dataclass(frozen=True)
class _Lab:
    random: Random
    end: float
    hosts: int

    def research(self, team: str, work: float) -> Iterator[Submission]:
        """Bursts that add up to `work` GPU-seconds, spare jobs aside. They crowd into a few busy days."""
        days = range(math.ceil(self.end / DAY))
        busyness = [self.random.gammavariate(0.5, 1) for _ in days]
        while work > 0:
            [day] = self.random.choices(days, busyness)
            for job in self._burst(team, self._office_hour(day), work):
                if work > 0:
                    work -= job.gpus * job.duration if job.window else 0
                    yield job

    def debug_job(self, team: str) -> Submission:
        submit = self._office_hour(self.random.randrange(math.ceil(self.end / DAY)))
        duration, gpus = self.random.randint(20, 900), self.random.choice((1, 1, 1, 2))
        return Submission("debug", team, submit, duration, gpus_per_pod=gpus, window=HOUR / 4)

    def with_deadline(self, job: Submission) -> Submission:
        """Only some budgeted jobs get one."""
        if not job.window or self.random.random() >= _DEADLINE_CHANCE:
            return job
        allowed = job.duration * self.random.uniform(1.5, 3) + self.random.uniform(8, 24) * HOUR
        expected = job.duration * self.random.uniform(0.9, 1.3)
        return replace(job, deadline=job.submit + round(allowed), expected=round(expected))

    def faults(self) -> Iterator[Fault]:
        for host in range(self.hosts):
            back = 0
            while (sick := back + round(self.random.expovariate(1 / _DAYS_BETWEEN_FAULTS) * DAY)) < self.end:
                back = sick + round(self.random.uniform(4, 24) * HOUR)
                yield Fault(host, sick, back)

    def _burst(self, team: str, start: float, work_left: float) -> Iterator[Submission]:
        [kind] = self.random.choices(_BURSTS, [kind.weight for kind in _BURSTS])
        gpus = min(self.random.choice(kind.gpus), HOST_GPUS * max(1, self.hosts // 2))
        typical = kind.median_hours * HOUR * self.random.lognormvariate(0, 0.6)
        is_spare = gpus <= HOST_GPUS and self.random.random() < _SPARE_CHANCE
        window = 0 if is_spare else self.random.choice(_WINDOWS)
        name = "spare" if is_spare else "gang" if gpus > HOST_GPUS else "train"
        for _ in range(self.random.randint(*kind.jobs)):
            submit = min(start + round(self.random.uniform(0, _BURST_SPREAD)), math.ceil(self.end) - 1)
            duration = math.ceil(min(typical * self.random.lognormvariate(0, 0.3), _LONGEST_JOB, work_left / gpus))
            yield Submission(name, team, submit, duration, math.ceil(gpus / HOST_GPUS), min(gpus, HOST_GPUS), window)

    def _office_hour(self, day: int) -> int:
        return math.floor((day * DAY + self.random.gauss(14, 4) % 24 * HOUR) % self.end)
