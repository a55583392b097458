"""One policy's trial: the scenario on the real cluster, then on the model."""

import json
import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from bench.common.machine import LoadWatch
from bench.replay.comparison import Comparison, Figures
from bench.replay.delays import TimedHistory, delays_of, means, typical_handover
from bench.replay.live import CYCLES, Pace, Player, Policy, cluster_for, queue_for, schedule_of
from e2e.lab.load import broken_windows
from fairtime.simulator.cluster import NO_DELAYS
from fairtime.simulator.engine import play
from fairtime.simulator.files import write_schedule
from fairtime.simulator.scenario import Scenario

_SEEDS = 9
"""A small change reshuffles a schedule, and moves its stops by a tenth. So the model runs this often."""


def run_trial(scenario: Scenario, policy: Policy, speedup: float, seed: int, folder: Path) -> Comparison:
    """Leaves both schedules, the delays and the stack's logs in `folder`."""
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal, refresh_per_second=1)
    history = TimedHistory()
    with cluster_for(scenario, policy, Pace(speedup), history, folder / "stack") as lab, LoadWatch() as load, bar:
        task, pace = bar.add_task(policy, total=scenario.end), Pace(speedup, origin=time.time())
        player = Player(lab, scenario, pace, partial(queue_for, scenario, policy))
        player.play(lambda now: bar.update(task, completed=now))
        live = schedule_of(scenario, lab.history, lab.hosts, player.finished, pace)
        # By the Workloads' own times: a watch that brings a start late would make a kept window look short.
        broken = len(broken_windows(lab))
    write_schedule(live, folder / "live")

    if policy is Policy.FAIRTIME:
        cycles = map(float, (folder / "stack" / CYCLES).read_text().split())
        model, delays = pace.compressed(scenario), delays_of(scenario, pace, history, live, cycles)
        (folder / "delays.json").write_text(json.dumps(asdict(delays)))
    else:
        model = pace.compressed(replace(scenario, handover_seconds=typical_handover(scenario, live)))
        delays = NO_DELAYS
    stages = means(delays) or {"handover": model.handover_seconds}
    schedules = [pace.stretched(play(model, policy, seed + each, delays=delays)) for each in range(_SEEDS)]
    ranked = sorted(((Figures.of(scenario, each), each) for each in schedules), key=lambda pair: pair[0].preemptions)
    figures, simulated = ranked[_SEEDS // 2]
    write_schedule(simulated, folder / "simulated")
    return Comparison(
        live=replace(Figures.of(scenario, live), broken_windows=broken),
        simulated=figures,
        simulated_stops=[each.preemptions for each, _ in ranked],
        delays_wall_s={stage: round(seconds, 3) for stage, seconds in stages.items()},
        load_average=round(load.mean, 2),
    )
