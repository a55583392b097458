"""One policy's trial: the scenario on the real cluster, then on the model if it has one."""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from bench.common.machine import LoadWatch
from bench.replay.comparison import Comparison, Figures
from bench.replay.delays import TimedHistory, delays_of, means, typical_handover
from bench.replay.kueue import CYCLES, start_kueue
from bench.replay.live import Cluster, Pace, Player, Policy, schedule_of
from bench.replay.record import Record
from bench.replay.slurm import start_slurm
from fairtime.simulator.cluster import NO_DELAYS
from fairtime.simulator.engine import play
from fairtime.simulator.files import write_schedule
from fairtime.simulator.scenario import Scenario

_SEEDS = 9
"""A small change reshuffles a schedule, and moves its stops by a tenth. So the model runs this often."""


def slurm_trial(scenario: Scenario, speedup: float, changes: Mapping[str, str], folder: Path) -> Record:
    """Leaves the record and Slurm's logs in `folder`."""
    with start_slurm(scenario, speedup, changes, folder / "logs") as cluster:
        record, _ = _replay(cluster, scenario, Policy.SLURM, speedup)
    record = replace(record, changes=changes)
    record.save(folder)
    return record


def kueue_trial(
    scenario: Scenario, policy: Policy, speedup: float, seed: int, folder: Path
) -> tuple[Record, Comparison]:
    """Leaves the record, the model's schedule, the delays and the stack's logs in `folder`."""
    history = TimedHistory()
    with start_kueue(scenario, policy, speedup, history, folder / "stack") as cluster:
        record, pace = _replay(cluster, scenario, policy, speedup)
    record.save(folder)

    live = record.schedule
    if policy is Policy.FAIRTIME:
        cycles = (folder / "stack" / CYCLES).read_text()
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
    return record, Comparison(
        live=replace(Figures.of(scenario, live), broken_windows=record.broken_windows),
        simulated=figures,
        simulated_stops=[each.preemptions for each, _ in ranked],
        delays_wall_s={stage: round(seconds, 3) for stage, seconds in stages.items()},
        load_average=record.load_average,
    )


def _replay(cluster: Cluster, scenario: Scenario, policy: Policy, speedup: float) -> tuple[Record, Pace]:
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal, refresh_per_second=1)
    with LoadWatch() as load, bar:
        task, pace = bar.add_task(policy, total=scenario.end), Pace(speedup, origin=time.time())
        player = Player(cluster, scenario, pace)
        player.play(lambda now: bar.update(task, completed=now))
    schedule = schedule_of(scenario, cluster.history(), cluster.hosts, player.finished, pace)
    conditions = speedup, round(load.mean, 2), round(player.lateness)
    return Record(scenario, schedule, policy, *conditions, cluster.broken_windows(), changes={}), pace
