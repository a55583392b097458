"""How long Prometheus, with its default limits, takes to give a week of usage for 1,000 teams."""

import statistics
import tempfile
import time
from pathlib import Path

import typer

from bench.common.command import run
from e2e.stack.tools import ensure_control_plane
from fairtime.usage import HELD_METRIC
from tests.prometheus.remote_write import encode_samples
from tests.prometheus.support import NOW, WEEK, Cluster, run_prometheus

_TEAMS = 1000
_SCRAPE_SECONDS = 30
_BATCH = 50


def usage_query() -> None:
    """Fills a real Prometheus with what two replicas would have exported, and reads it as the controller does."""
    with (
        tempfile.TemporaryDirectory() as folder,
        run_prometheus(ensure_control_plane() / "prometheus", Path(folder), {}) as url,
    ):
        cluster = Cluster(url, "bench")
        cluster.scrape({}, -WEEK, gpus=10 * _TEAMS)
        times = range(-int(WEEK) + 1, 0, _SCRAPE_SECONDS)
        samples = encode_samples((NOW + at, at // 3600 % 9) for at in times)
        for replica in "ab":
            for first in range(0, _TEAMS, _BATCH):
                labels = {"__name__": HELD_METRIC, "pool": "training", "instance": replica}
                cluster.write((labels | {"budget": f"team-{n}"}, samples) for n in range(first, first + _BATCH))
        seconds = []
        for _ in range(3):
            began = time.monotonic()
            usage = cluster.read()
            seconds.append(time.monotonic() - began)
    teams = len(usage.gpu_seconds.get("training", {}))
    print(
        f"A week of usage from {2 * _TEAMS * len(times):,} samples: {teams} teams, {statistics.median(seconds):.1f} s"
    )
    if teams != _TEAMS:
        print(usage.problem)
        raise typer.Exit(1)


if __name__ == "__main__":
    run(usage_query)
