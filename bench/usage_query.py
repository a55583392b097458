"""How long it takes to read a week of usage for 1,000 teams from a Prometheus with its default limits."""

import statistics
import tempfile
import time
from pathlib import Path

import typer

from bench.common.command import run
from e2e.stack.tools import ensure_control_plane
from fairtime.usage import HELD_METRIC, USER_METRIC, PrometheusSettings
from fairtime.usage.reading import Grid, fetch, judge
from tests.prometheus.remote_write import encode_samples
from tests.prometheus.support import NOW, WEEK, Cluster, run_prometheus

_TEAMS = 1000
_USERS = 200
"""Who hold GPUs at any time."""
_SCRAPE_SECONDS = 30
_BATCH = 50
_READINGS = 24
"""After the first: two hours of them."""


def usage_query() -> None:
    """Fills a real Prometheus with what two replicas would have exported, and reads it as the controller does."""
    grid = Grid(WEEK)
    with (
        tempfile.TemporaryDirectory() as folder,
        run_prometheus(ensure_control_plane() / "prometheus", Path(folder), {}) as url,
    ):
        cluster = Cluster(url, "bench")
        _fill(cluster, until=_READINGS * grid.step)
        meter, seconds, own = cluster.meter(), [], []
        for reading in range(_READINGS + 1):
            cluster.now = NOW + reading * grid.step
            began, used = time.monotonic(), time.process_time()
            meter.refresh()
            seconds.append(time.monotonic() - began)
            own.append(time.process_time() - used)
        began = time.monotonic()
        whole = judge(fetch(PrometheusSettings(url, timeout=120), grid, cluster.now), grid, {}, cluster.now)
        at_once = time.monotonic() - began
    usage, later = meter.usage, seconds[1:]
    print(f"A week of usage for {_TEAMS:,} teams and {_USERS} users, from two replicas:")
    print(f"  the first reading: {seconds[0]:.1f} s; the teams alone, in one query: {at_once:.1f} s")
    print(f"  each later one: {statistics.median(later):.2f} s, and {max(later):.2f} s at most")
    print(f"  of which the controller's own CPU: {statistics.median(own[1:]):.2f} s")
    if usage.problem or usage.users_problem or not whole or usage.gpu_seconds != whole.gpu_seconds:
        print(usage.problem or usage.users_problem or "The last reading differs from that one query's answer.")
        raise typer.Exit(1)


def _fill(cluster: Cluster, until: int) -> None:
    times = range(-WEEK + 1, until, _SCRAPE_SECONDS)
    samples = encode_samples((NOW + at, at // 3600 % 9) for at in times)
    for replica in "ab":
        cluster.scrape({}, times[0] - _SCRAPE_SECONDS, until, _SCRAPE_SECONDS, gpus=10 * _TEAMS, instance=replica)
        labels = [{"pool": "training", "instance": replica, "budget": f"team-{n}"} for n in range(_TEAMS)]
        series = [each | {"__name__": HELD_METRIC} for each in labels]
        series += [each | {"__name__": USER_METRIC, "user": "someone"} for each in labels[:_USERS]]
        for first in range(0, len(series), _BATCH):
            cluster.write((each, samples) for each in series[first : first + _BATCH])


if __name__ == "__main__":
    run(usage_query)
