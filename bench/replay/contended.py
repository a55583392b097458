"""The default scenario: a contended day. It has few teams, so that five points of the GPU time is a tight bound."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from fairtime.model.durations import DAY, HOUR
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Rules, Tree
from fairtime.simulator.scenario import HostGroup, Scenario, Submission

_POOL = "training"
_HOSTS, _HOST_GPUS = 16, 8
_BUDGETS = (
    Budget("language", 60),
    Budget("pretraining", 2, "language"),
    Budget("evals", 1, "language"),
    Budget("science", 40),
    Budget("proteins", 4, "science"),
    Budget("weather", 3, "science"),
    Budget("materials", 1, "science"),
)
_RULES = Rules(usage_window=DAY / 2, max_window=4 * HOUR)


@dataclass(frozen=True)
class _Stream:
    """Jobs that arrive evenly over some hours of the day. Each draws its size, window and duration."""

    team: str
    jobs: int
    arrival_hours: tuple[float, float]
    gpus: tuple[int, ...]
    window_hours: tuple[float, ...]
    duration_hours: tuple[float, float]
    deadline_hours: float | None = None


# Demand is unlike the shares, so a cluster that served jobs as they came would split its time quite differently.
_STREAMS = (
    _Stream("pretraining", 24, (0, 20), (8, 8, 16), (2, 4), (2, 6)),
    _Stream("pretraining", 3, (2, 18), (32, 64), (2, 4), (2, 4)),
    _Stream("evals", 20, (0, 2), (2, 4, 4), (1, 2), (2, 5)),
    _Stream("evals", 35, (2, 23), (1, 2, 4), (1, 2), (1, 4)),
    _Stream("evals", 8, (2, 16), (2, 4), (1,), (1, 3), deadline_hours=6),
    _Stream("evals", 15, (2, 23), (1, 2), (0.25,), (0.1, 0.3)),
    _Stream("proteins", 30, (0, 16), (2, 4, 8), (1, 2, 4), (2, 6)),
    _Stream("proteins", 2, (3, 17), (32,), (2,), (2, 3)),
    _Stream("weather", 28, (9, 16), (2, 4, 8), (1, 2), (2, 5)),
    _Stream("weather", 1, (9, 12), (32,), (2,), (2, 3)),
    _Stream("materials", 30, (0, 8), (2, 4, 4), (2, 4), (2, 6)),
    _Stream("materials", 15, (0, 20), (1, 2, 4), (0,), (0.5, 2)),
    _Stream("proteins", 15, (0, 20), (1, 2, 4), (0,), (0.5, 2)),
)


def contended_day(seed: int = 0) -> Scenario:
    random = Random(seed)
    jobs = [job for number, stream in enumerate(_STREAMS) for job in _jobs(number, stream, random)]
    return Scenario(
        name="contended-day",
        tree=Tree("lab", (Pool(_POOL),), _BUDGETS, _RULES),
        host_groups=(HostGroup(_POOL, _HOSTS, _HOST_GPUS),),
        jobs=sorted(jobs, key=lambda job: job.submit),
        days=1,
    )


def _jobs(number: int, stream: _Stream, random: Random) -> Iterator[Submission]:
    first, last = stream.arrival_hours
    for index in range(stream.jobs):
        submit = round(HOUR * (first + (last - first) * (index + random.random()) / stream.jobs))
        gpus, duration = random.choice(stream.gpus), round(HOUR * random.uniform(*stream.duration_hours))
        yield Submission(
            job=f"{stream.team}-{number}-{index}",
            team=stream.team,
            submit=submit,
            duration=duration,
            pods=math.ceil(gpus / _HOST_GPUS),
            gpus_per_pod=min(gpus, _HOST_GPUS),
            window=HOUR * random.choice(stream.window_hours),
            deadline=submit + HOUR * stream.deadline_hours if stream.deadline_hours else None,
            expected=duration if stream.deadline_hours else None,
        )
