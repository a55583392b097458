"""Seeded random demand, and what the promises say of the history that it leaves."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from e2e.lab.history import Run
from e2e.lab.lab import Lab
from fairtime.model.durations import parse_duration


@dataclass(frozen=True)
class Mix:
    """Each job draws its size, window and running time from these."""

    gpus: Sequence[int]
    windows: Sequence[int]
    seconds: tuple[float, float]


class Load:
    def __init__(self, lab: Lab, seed: int, mix: Mix) -> None:
        self._lab, self._random, self._mix = lab, random.Random(seed), mix
        self._count = 0

    def sustain(self, demand: dict[str, int], seconds: float, meanwhile: Callable[[], None] | None = None) -> None:
        """Keeps each queue's unfinished jobs at this many GPUs."""
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            done = {run.job for run in self._lab.runs() if run.outcome == "finished"}
            unfinished: Counter[str] = Counter()
            for work in self._lab.submitted.values():
                unfinished[work.queue] += 0 if work.name in done else work.gpus * work.pods
            for queue, gpus in demand.items():
                while unfinished[queue] < gpus:
                    unfinished[queue] += self._submit(queue)
            if meanwhile:
                meanwhile()
            time.sleep(0.25)

    def _submit(self, queue: str) -> int:
        mix, draw = self._mix, self._random
        self._count += 1
        gpus, window = draw.choice(mix.gpus), "0" if queue == "spare" else f"{draw.choice(mix.windows)}s"
        self._lab.submit(f"{queue}-{self._count}", queue, gpus, window, seconds=draw.uniform(*mix.seconds))
        return gpus


def broken_windows(lab: Lab) -> list[Run]:
    """Stops that came before the window was over, by the Workload's own times."""
    return [run for run in lab.stops() if run.stated_length < parse_duration(lab.submitted[run.job].window or "0")]


def pointless_stops(lab: Lab, within: float, before: float) -> list[Run]:
    """Stops up to `before` whose successor did not start `within` seconds."""
    runs = lab.runs()
    return [
        stop
        for stop in lab.stops()
        if stop.end
        and stop.end < before
        and not any(run.uid == stop.successor and stop.end - 1 <= run.start <= stop.end + within for run in runs)
    ]


def percent_held(runs: Iterable[Run], since: float, until: float) -> dict[str, float]:
    """Each budgeted queue's part of the GPU time in that stretch."""
    held: dict[str, float] = {}
    for run in runs:
        if run.queue != "spare":
            held[run.queue] = held.get(run.queue, 0) + run.gpu_seconds(since, until)
    return {queue: 100 * seconds / sum(held.values()) for queue, seconds in held.items()}
