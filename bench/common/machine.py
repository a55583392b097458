"""The conditions under which a figure was measured, and what a command costs there."""

import os
import platform
import resource
import statistics
import subprocess
import threading
import time
from collections.abc import Sequence
from typing import Self

_SAMPLE_SECONDS = 5.0


def describe_machine() -> dict[str, object]:
    return {"cores": os.cpu_count(), "platform": platform.platform(), "python": platform.python_version()}


def time_command(argv: Sequence[str]) -> tuple[float, float]:
    """The seconds of one run, by the clock and on the CPU."""
    began, used = time.perf_counter(), _cpu_of_children()
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began, _cpu_of_children() - used


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class LoadWatch:
    """Samples the one-minute load average for as long as it is entered."""

    def __init__(self) -> None:
        self._samples = [os.getloadavg()[0]]
        self._done = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._sample, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    @property
    def mean(self) -> float:
        return statistics.fmean(self._samples)

    def _sample(self) -> None:
        while not self._done.wait(_SAMPLE_SECONDS):
            self._samples.append(os.getloadavg()[0])
