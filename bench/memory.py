"""The controller's memory, and the time of a whole cycle after one change, with 20,000 Jobs and their Workloads."""

import statistics
import time
from pathlib import Path

import psutil

from bench.common.command import RESULTS, keep, prepare, run
from bench.common.machine import LoadWatch
from bench.controller import crowd
from bench.controller.gauges import scrape_as_shipped, total, totals, writes_once_quiet
from e2e.lab import History, Lab
from e2e.stack import Stack
from e2e.stack.controller import Controller, install, start_controller
from e2e.stack.waiting import eventually

_HOSTS, _TEAMS, _USERS = 128, 10, 5
_CHANGES = 20


def memory(workloads: int = 20_000, out: Path = RESULTS / "memory") -> None:
    """Fills a pool on Kueue, then its line with Kueue stopped. Once all are parked, jobs join one by one."""
    prepare(out)
    with Stack(out / "stack") as stack:
        install(stack)
        lab, first = Lab(stack, History()), start_controller(stack)
        teams = [f"team-{number}" for number in range(_TEAMS)]
        lab.add_hosts(_HOSTS)
        lab.commit(dict.fromkeys(teams, 1))
        for number in range(_HOSTS):
            lab.submit(f"holder-{number}", teams[number % _TEAMS], 8, "8h")
        pods = f"{lab.path('Pod')}?fieldSelector=status.phase=Running"
        eventually(lambda: len(lab.admin.call("GET", pods)["items"]) == _HOSTS, "the pool to fill", 300)
        first.process.stop()
        crowd.set_kueue_aside(lab)
        each = -((_HOSTS - workloads) // (_TEAMS * _USERS))
        for team in teams:
            for user in range(_USERS):
                crowd.add_sweep(lab, team, f"user-{user}", range(each))
        scrape_as_shipped(stack, running := start_controller(stack))
        eventually(lambda: total(running, "fairtime_gpus_waiting") == 8 * each * _TEAMS * _USERS, "the line", 600)
        writes_once_quiet(running)
        with LoadWatch() as load:
            cycles = [_after_one_more(lab, running, each + number) for number in range(_CHANGES)]
        megabytes = round(psutil.Process(running.process.pid).memory_info().rss / 1e6)
    median, longest = round(statistics.median(cycles), 2), round(max(cycles), 2)
    print(f"With {workloads:,} Workloads: {megabytes} MB. A cycle after one change: {median} s, at most {longest} s.")
    figures = {"megabytes": megabytes, "passSeconds": median, "passSecondsMost": longest}
    print(f"Kept in {keep(figures | {'load_average': round(load.mean, 1)}, out)}")


def _after_one_more(lab: Lab, running: Controller, number: int) -> float:
    """The longest of the cycles that follow its submission."""
    submitted, seen = time.time(), list[float]()
    crowd.add_sweep(lab, "team-0", "user-0", range(number, number + 1))
    while not seen or time.time() < submitted + 3:
        time.sleep(0.25)
        ended, took = totals(running, "fairtime_last_pass_timestamp_seconds", "fairtime_pass_duration_seconds")
        seen += [took] if ended > submitted else []
    return max(seen)


if __name__ == "__main__":
    run(memory)
