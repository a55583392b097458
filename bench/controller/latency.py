"""Times to admission, as a watch on the Workloads sees them."""

import time
from concurrent.futures import ThreadPoolExecutor

from e2e.lab import Lab
from e2e.stack import StackError
from e2e.stack.waiting import eventually
from fairtime.simulator.figures import spread

_TRIALS = 20
_LONG = "1h"
BURST = 300


def debug_job(lab: Lab) -> float:
    """From submitting a debug job to its admission, on a cluster that is full of jobs past their windows: p90."""
    lab.add_hosts(3)
    lab.commit({"busy": 1, "other": 1})
    busy = [lab.submit(f"busy-{number}", "busy", 1, "1s") for number in range(24)]
    lab.until_running(*busy)
    time.sleep(3)
    waits = []
    for number in range(_TRIALS):
        submitted = time.time()
        lab.until_running(job := lab.submit(f"debug-{number}", "other", 1, "10m"))
        waits.append(lab.runs(job)[0].start - submitted)
        lab.delete(job)
        lab.until_running(*busy)
    return _p90(waits)


def window_end(lab: Lab) -> float:
    """From the end of a window, counted from the job's admission, to the admission of the owed waiter: p90."""
    lab.add_hosts(_TRIALS)
    lab.commit({"busy": 1, "owed": 99})
    windows = {f"busy-{number}": 15 + number for number in range(_TRIALS)}
    lab.until_running(*(lab.submit(job, "busy", 8, f"{window}s") for job, window in windows.items()))
    lab.until_running(*(lab.submit(f"owed-{number}", "owed", 8, _LONG) for number in range(_TRIALS - 1)))
    starts = {run.uid: run.start for run in lab.runs()}
    return _p90([starts[stop.successor or ""] - stop.start - windows[stop.job] for stop in lab.stops()])


def burst(lab: Lab, queue: str) -> float:
    """From the first of many submissions to the last admission. The lab must have room for them all."""
    began = time.time()
    with ThreadPoolExecutor(8) as threads:
        jobs = set(threads.map(lambda number: lab.submit(f"job-{number}", queue, 1, _LONG), range(BURST)))
    eventually(lambda: lab.running() >= jobs, "all jobs to be admitted", timeout=600)
    return max(run.start for run in lab.runs()) - began


def _p90(values: list[float]) -> float:
    if (seconds := spread(values)["p90"]) is None:
        raise StackError("Nothing was timed, so there is no figure.")
    return seconds
