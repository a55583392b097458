"""The controller's memory, and the time of a whole cycle, with 20,000 Workloads of a real size in its cache."""

import statistics
import time
from pathlib import Path

import psutil

from bench.common.command import RESULTS, keep, prepare, run
from bench.controller import crowd
from bench.controller.gauges import total
from e2e.lab import History, Lab
from e2e.stack import Stack
from e2e.stack.controller import install, start_controller
from e2e.stack.waiting import eventually

_WORKLOADS = 20_000
_SAMPLES = 20


def memory(out: Path = RESULTS / "memory") -> None:
    """Fills the line while no controller runs, which is faster, then starts one and watches it work."""
    prepare(out)
    with Stack(out / "stack") as stack:
        install(stack)
        lab, first = Lab(stack, History()), start_controller(stack)
        lab.add_hosts(1, gpus=4)  # Too small for any of them, so that they all stay in line.
        lab.commit({"team": 1})
        first.process.stop()
        crowd.set_kueue_aside(lab)
        crowd.add_waiting(lab, "team", range(_WORKLOADS))
        running = start_controller(stack)
        eventually(lambda: total(running, "fairtime_gpus_waiting") == 8 * _WORKLOADS, "the whole line", timeout=300)
        process, sizes, cycles = psutil.Process(running.process.pid), [], []
        for _ in range(_SAMPLES):
            time.sleep(1)
            sizes.append(process.memory_info().rss)
            cycles.append(total(running, "fairtime_pass_duration_seconds"))
    figures = {"megabytes": round(max(sizes) / 1e6), "passSeconds": round(statistics.median(cycles), 2)}
    print(f"With {_WORKLOADS:,} Workloads: {figures['megabytes']} MB, and {figures['passSeconds']} s a cycle.")
    print(f"Kept in {keep(figures, out)}")


if __name__ == "__main__":
    run(memory)
