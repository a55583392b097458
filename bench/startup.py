"""How long `fairtime --help` takes to answer, and which imports it spends that on."""

import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from bench.common import command
from bench.common.machine import LoadWatch, time_command

_BOUND = 0.5
_HELP = (str(Path(sys.executable).with_name("fairtime")), "--help")


def slowest_imports() -> dict[str, float]:
    """Seconds by top-level package."""
    log = subprocess.run([sys.executable, "-X", "importtime", *_HELP], check=True, capture_output=True, text=True)
    spent: Counter[str] = Counter()
    for line in log.stderr.splitlines():
        own, *rest = (field.strip() for field in line.removeprefix("import time:").split("|"))
        if own.isdigit():
            spent[rest[-1].partition(".")[0]] += int(own)
    return {package: microseconds / 1e6 for package, microseconds in spent.most_common(5)}


def benchmark(
    runs: Annotated[int, typer.Option(min=1, help="How many runs to take the median of.")] = 15,
    out: Annotated[Path, typer.Option(help="Where to keep the figures.")] = command.RESULTS / "startup",
) -> None:
    """Time `fairtime --help`, which must answer in under half a second."""
    command.prepare(out)
    time_command(_HELP)  # The first run may have to compile.
    with LoadWatch() as load:
        clock, cpu = map(statistics.median, zip(*(time_command(_HELP) for _ in range(runs)), strict=True))
    imports = slowest_imports()
    print(f"fairtime --help, median of {runs}: {clock:.2f} s, with {cpu:.2f} s of CPU, at a load of {load.mean:.1f}")
    print("  slowest imports:", ", ".join(f"{package} {seconds:.2f} s" for package, seconds in imports.items()))
    command.keep({"seconds": clock, "cpu_seconds": cpu, "load_average": load.mean, "imports": imports}, out)
    if clock >= _BOUND:
        print(f"That is not under {_BOUND} s.", file=sys.stderr)
        raise typer.Exit(1)


if __name__ == "__main__":
    command.run(benchmark)
