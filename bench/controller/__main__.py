from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from bench.common.command import RESULTS, keep, prepare, run
from bench.common.machine import LoadWatch
from bench.controller import crowd, latency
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


def controller(out: Path = RESULTS / "controller") -> None:
    """Measures admission times on real Kueue, then writes with a long line."""
    prepare(out)
    figures: dict[str, float] = {}
    with Stack(out / "stack") as stack, LoadWatch() as load:
        install(stack)
        running, history = start_controller(stack), History()
        history.follow(stack.admin)
        measures = [_times(lambda: Lab(stack, history)), _writes(Lab(stack, history), running)]
        for name, value in (figure for measure in measures for figure in measure):
            figures[name] = round(value, 2)
            print(f"{name}: {figures[name]:g}", flush=True)
    print(f"Load average {load.mean:.1f}. Kept in {keep(figures | {'loadAverage': round(load.mean, 1)}, out)}")


def _times(new_lab: Callable[[], Lab]) -> Figures:
    with closing(new_lab()) as lab:
        yield "debugJobSecondsP90", latency.debug_job(lab)
    with closing(new_lab()) as lab:
        yield "windowEndSecondsP90", latency.window_end(lab)
    hosts = latency.BURST // 8 + 1
    with closing(new_lab()) as lab:
        lab.add_hosts(hosts)
        pool = Pool(lab.name, {"gpu-class": lab.name})
        StockQueues(lab, Tree("stock", (pool,), (Budget("team", 1),)), pool).create(8 * hosts)
        _let_deletions_finish(lab)
        yield "burstStockSeconds", (stock := latency.burst(lab, f"team.{lab.name}"))
    with closing(new_lab()) as lab:
        lab.add_hosts(hosts)
        lab.commit({"team": 1})
        _let_deletions_finish(lab)
        yield "burstSeconds", (steered := latency.burst(lab, "team"))
    yield "burstOverStock", steered / stock


def _writes(lab: Lab, running: Controller) -> Figures:
    lab.add_hosts(1)
    lab.commit({"team": 1})
    lab.until_running(lab.submit("holder", "team", 8, "8h"))
    _let_deletions_finish(lab)
    crowd.set_kueue_aside(lab)

    def join(numbers: range) -> None:
        crowd.add_waiting(lab, "team", numbers)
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
