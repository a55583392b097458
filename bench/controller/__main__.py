from collections.abc import Iterator
from contextlib import closing
from enum import StrEnum
from pathlib import Path

from bench.common.command import RESULTS, keep, prepare, run
from bench.common.machine import LoadWatch
from bench.controller import crowd, full_lab, latency
from bench.controller.gauges import total, writes_once_quiet
from e2e.lab import History, Lab
from e2e.lab.stock import StockQueues
from e2e.stack import Stack
from e2e.stack.controller import Controller, install, start_controller
from e2e.stack.waiting import eventually
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Tree

_LINE = 2_000

Figures = Iterator[tuple[str, float]]


class Part(StrEnum):
    TIMES = "times"
    BURST = "burst"
    FULL_LAB = "full-lab"
    WRITES = "writes"


def controller(only: Part | None = None, out: Path = RESULTS / "controller") -> None:
    """Measures admission times, a burst, a full lab and the writes with a long line, each on a stack of its own."""
    prepare(out)
    measures = {Part.TIMES: _times, Part.BURST: _burst, Part.FULL_LAB: full_lab.measure, Part.WRITES: _writes}
    figures: dict[str, float] = {}
    with LoadWatch() as load:
        for part in [only] if only else Part:
            with Stack(out / part) as stack:
                install(stack)
                running, history = start_controller(stack), History()
                history.follow(stack.admin)
                for name, value in measures[part](Lab(stack, history), running):
                    figures[name] = round(value, 2)
                    print(f"{name}: {figures[name]:g}", flush=True)
    print(f"Load average {load.mean:.1f}. Kept in {keep(figures | {'load_average': round(load.mean, 1)}, out)}")


def _times(lab: Lab, _: Controller) -> Figures:
    with closing(lab):
        yield "debugJobSecondsP90", latency.debug_job(lab)
    yield "windowEndSecondsP90", latency.window_end(Lab(lab.stack, lab.history))


def _burst(lab: Lab, _: Controller) -> Figures:
    hosts = latency.BURST // 8 + 1
    with closing(lab):
        lab.add_hosts(hosts)
        pool = Pool(lab.name, {"gpu-class": lab.name})
        StockQueues(lab, Tree("stock", (pool,), (Budget("team", 1),)), pool).create(8 * hosts)
        yield "burstStockSeconds", (stock := latency.burst(lab, f"team.{lab.name}"))
    lab = Lab(lab.stack, lab.history)
    lab.add_hosts(hosts)
    lab.commit({"team": 1})
    _let_deletions_finish(lab)
    yield "burstSeconds", (steered := latency.burst(lab, "team"))
    yield "burstOverStock", steered / stock


def _writes(lab: Lab, running: Controller) -> Figures:
    lab.add_hosts(1)
    lab.commit({"team": 1})
    lab.until_running(lab.submit("holder", "team", 8, "8h"))
    crowd.set_kueue_aside(lab)

    def join(numbers: range) -> None:
        crowd.add_sweep(lab, "team", "user", numbers)
        eventually(lambda: total(running, "fairtime_gpus_waiting") == 8 * numbers.stop, "the line to grow", timeout=600)

    join(range(_LINE))
    before = writes_once_quiet(running)
    join(range(_LINE, _LINE + 1))
    yield "writesForOneMoreJob", writes_once_quiet(running) - before


def _let_deletions_finish(lab: Lab) -> None:
    def done() -> bool:
        return all(each["metadata"]["namespace"] == lab.name for each in list(lab.history.workloads.values()))

    eventually(done, "the last lab's jobs to go", timeout=300)


if __name__ == "__main__":
    run(controller)
