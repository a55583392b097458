"""`python -m bench.replay [SCENARIO]`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from bench.common.command import keep, prepare, run
from bench.replay.comparison import render
from bench.replay.contended import contended_day
from bench.replay.live import Policy, replayable
from bench.replay.slurm import ensure_slurm
from bench.replay.table import REPLAYS, markdown
from bench.replay.trial import kueue_trial, slurm_trial
from fairtime.model.durations import format_duration
from fairtime.simulator.files import is_script, load_scenario, load_script
from fairtime.simulator.scenario import Scenario

console = Console(highlight=False, markup=False)


def replay(
    source: Annotated[
        Path | None,
        typer.Argument(metavar="[SCENARIO]", help="A scenario's folder or .py file. By default, a contended day."),
    ] = None,
    policy: Annotated[list[Policy] | None, typer.Option(help="By default all. kueue is Kueue alone.")] = None,
    seconds: Annotated[int, typer.Option(min=1, help="How long each replay takes on the wall clock.")] = 675,
    seed: Annotated[int, typer.Option(help="For the default scenario's jobs, and for the model.")] = 0,
    out: Annotated[Path, typer.Option(help="The folder for figures, schedules and logs.")] = REPLAYS,
    slurm: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A setting for slurm.conf, in place of the usual one.")
    ] = None,
) -> None:
    """Replay a scenario on fairtime, Kueue alone and Slurm with time compressed, and print their figures side by side.

    The first two are also compared with the simulator. Exits 1 if occupancy, or any team's percentage of the GPU time,
    differs from the simulator's by more than 5 points, or the number of stops by more than 15%.
    """
    scenario = _load(source) if source else contended_day(seed)
    speedup = scenario.end / seconds
    policies, changes = list(dict.fromkeys(policy or Policy)), dict(map(_setting, slurm or ()))
    prepare(out)
    if Policy.SLURM in policies:
        ensure_slurm()
    scenario, left_out = replayable(scenario)
    for part in left_out:
        console.print(f"{part} are left out, live and simulated alike.")
    gpus = sum(host.gpus for host in scenario.hosts)
    console.print(f"{scenario.name}: {len(scenario.jobs)} jobs on {gpus} GPUs for {format_duration(scenario.end)}.")
    console.print(f"Each replay takes {format_duration(seconds)}, at {speedup:.0f} times real speed.")

    records, agrees = [], True
    for each in policies:
        if each is Policy.SLURM:
            records.append(slurm_trial(scenario, speedup, changes, out / each))
            continue
        record, comparison = kueue_trial(scenario, each, speedup, seed, out / each)
        console.print(render(each, comparison))
        gaps = {"largest_gap": comparison.largest_gap, "stops_gap_pct": comparison.stops_gap_pct}
        keep({"scenario": scenario.name, "seed": seed, "speedup": speedup} | asdict(comparison) | gaps, out / each)
        records.append(record)
        agrees &= comparison.agrees

    console.print(markdown(records), f"The figures, schedules and logs are in {out}", sep="\n\n", soft_wrap=True)
    if not agrees:
        console.print("If the delays are more than a few seconds, the stack was short of CPU: give more --seconds.")
        raise typer.Exit(1)


def _setting(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not (key and value):
        raise typer.BadParameter(f"{text!r} is not KEY=VALUE, such as PreemptMode=requeue.", param_hint="--slurm")
    return key, value


def _load(source: Path) -> Scenario:
    return load_script(source) if is_script(source) else load_scenario(source)


if __name__ == "__main__":
    run(replay)
