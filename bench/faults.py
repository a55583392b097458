"""`python -m bench.faults`."""

import logging
import time
from pathlib import Path
from typing import Annotated

import typer

from bench.common.command import RESULTS, keep, prepare, run
from bench.common.machine import LoadWatch
from e2e.faults.figures import describe, figures
from e2e.faults.judge import breaches
from e2e.faults.trial import Programme, run_trial
from e2e.stack import Stack
from e2e.stack.controller import install


def faults(
    kills: Annotated[int, typer.Option(min=0, help="The leader is killed at least this often.")] = 50,
    seed: Annotated[int, typer.Option(help="For the jobs, and the order of the faults.")] = 0,
    out: Annotated[Path, typer.Option(help="The folder for figures and logs.")] = RESULTS / "faults",
) -> None:
    """Deal every kind of fault to the controller on real Kueue, under load. Exits 1 if a promise is breached."""
    prepare(out)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("e2e.faults").setLevel(logging.INFO)
    with Stack(out) as stack, LoadWatch() as load:
        install(stack)
        began = time.monotonic()
        evidence = run_trial(stack, Programme(seed, kills, default_lease_first=True, watchdog=True))
        seconds = time.monotonic() - began
        print("", *describe(evidence), sep="\n")
        print(f"\nIt took {seconds:.0f}s, at a load average of {load.mean:.1f}.")
        setting = {"seed": seed, "seconds": seconds, "load_average": load.mean}
        print(f"The figures are in {keep(setting | figures(evidence), out)}", flush=True)
    if any(breaches(evidence).values()):
        raise typer.Exit(1)


if __name__ == "__main__":
    run(faults)
