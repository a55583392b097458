"""One policy's trial: the scenario on the real cluster, then on the model."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from bench.common.machine import LoadWatch
from bench.replay.comparison import Comparison, Figures
from bench.replay.delays import typical_handover
from bench.replay.live import Pace, Player, Policy, cluster_for, queue_for, schedule_of
from e2e.lab.load import broken_windows
from fairtime.simulator.engine import play
from fairtime.simulator.files import write_schedule
from fairtime.simulator.scenario import Scenario


def run_trial(scenario: Scenario, policy: Policy, speedup: float, seed: int, folder: Path) -> Comparison:
    """Leaves both schedules and the stack's logs in `folder`."""
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal, refresh_per_second=1)
    with cluster_for(scenario, policy, Pace(speedup), folder / "stack") as lab, LoadWatch() as load, bar:
        task, pace = bar.add_task(policy, total=scenario.end), Pace(speedup, origin=time.time())
        player = Player(lab, scenario, pace, partial(queue_for, scenario, policy))
        player.play(lambda now: bar.update(task, completed=now))
        live = schedule_of(scenario, lab.history, lab.hosts, player.finished, pace)
        # By the Workloads' own times: a watch that brings a start late would make a kept window look short.
        broken = len(broken_windows(lab))
    write_schedule(live, folder / "live")

    handover = typical_handover(scenario, live)
    simulated = play(replace(scenario, handover_seconds=handover), policy, seed)
    write_schedule(simulated, folder / "simulated")
    return Comparison(
        live=replace(Figures.of(scenario, live), broken_windows=broken),
        simulated=Figures.of(scenario, simulated),
        handover_wall_s=round(handover / speedup, 3),
        load_average=round(load.mean, 2),
    )
