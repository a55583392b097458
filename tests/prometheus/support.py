"""A real Prometheus on loopback, and made-up clusters whose history it holds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import requests
import yaml

from e2e.stack import Process, free_port
from e2e.stack.web import answers
from fairtime.model.totals import DayUse
from fairtime.model.usage import Usage
from fairtime.usage import HELD_METRIC, POOL_METRIC, USER_METRIC, PrometheusSettings, UsageMeter
from tests.prometheus.remote_write import STALE, encode_request, encode_samples

HOUR, DAY, WEEK = 3_600, 86_400, 604_800
NOW = 1_750_000_200
"""The present, for the meters that read loaded history. It falls exactly on a step."""


@contextmanager
def run_prometheus(binary: Path, folder: Path, config: Mapping[str, object], port: int = 0) -> Iterator[str]:
    folder.mkdir(exist_ok=True)
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{port or free_port()}"
    flags = [
        f"--web.listen-address={address}",
        "--web.enable-remote-write-receiver",
        "--web.enable-admin-api",
        # Prometheus refuses samples that are over half a block older than its newest one.
        "--storage.tsdb.min-block-duration=60d",
        "--storage.tsdb.retention.time=2y",
    ]
    process = Process("prometheus", [binary, *flags], folder / "log", cwd=folder)
    try:
        process.wait_until(lambda: answers(f"http://{address}/-/ready"))
        yield f"http://{address}"
    finally:
        process.kill()


@dataclass
class Cluster:
    """One cluster's series, set apart from the others in the same Prometheus by a label."""

    url: str
    name: str
    now: float = NOW

    def scrape(
        self,
        held: Mapping[str, float | Callable[[float], float]],
        start: float,
        end: float = 0,
        every: float = 60,
        gpus: float | Callable[[float], float] = 64,
        users: Mapping[str, float | Callable[[float], float]] | None = None,
        **labels: str,
    ) -> None:
        """Records one replica from `start` to `end`. Times are relative to NOW, also for values that vary.

        Real scrapes are offset from the steps. One that falls exactly on a step counts on both sides in Prometheus 2.
        `users` are those of the team evals, and each has samples only while it holds something.
        """
        times = [start + every * n for n in range(1, int((end - start) / every) + 1)]

        def samples(value: float | Callable[[float], float], zero: float = 0) -> bytes:
            points = [(NOW + at, (value(at) if callable(value) else value) or zero) for at in times]
            return encode_samples([*points, (points[-1][0] + every, STALE)])

        labels = {"pool": "training", "instance": "a"} | labels
        teams = [(labels | {"__name__": HELD_METRIC, "budget": team}, samples(value)) for team, value in held.items()]
        for user, value in (users or {}).items():
            name = {"__name__": USER_METRIC, "budget": "evals"} | ({"user": user} if user else {})
            teams.append((labels | name, samples(value, zero=STALE)))
        self.write([(labels | {"__name__": POOL_METRIC}, samples(gpus)), *teams])

    def write(self, series: Iterable[tuple[dict[str, str], bytes]]) -> None:
        body = encode_request((labels | {"cluster": self.name}, samples) for labels, samples in series)
        response = requests.post(f"{self.url}/api/v1/write", data=body, timeout=120)
        assert response.ok, response.text

    def delete(self, instance: str = ".*", metric: str = "") -> None:
        """Whole series: after a part of one is deleted, Prometheus may answer wrongly or panic."""
        query = {"match[]": f'{metric}{{cluster="{self.name}",instance=~"{instance}"}}'}
        response = requests.post(f"{self.url}/api/v1/admin/tsdb/delete_series", params=query, timeout=120)
        assert response.ok, response.text

    def meter(
        self,
        window: float = WEEK,
        on_change: Callable[[], None] = lambda: None,
        totals: Callable[[], Mapping[date, DayUse]] = dict,
        **settings: Any,
    ) -> UsageMeter:
        settings = {"url": self.url, "selector": f'cluster="{self.name}"'} | settings
        meter = UsageMeter(PrometheusSettings(**settings), on_change, lambda: self.now, totals)
        meter.follow(window, {"training": 64})
        return meter

    def read(self, window: float = WEEK, remembered: Usage | None = None, **settings: Any) -> Usage:
        meter = self.meter(window, **settings)
        if remembered:
            meter.remember(remembered)
        meter.refresh()
        return meter.usage


def gpu_hours(usage: Usage, team: str = "evals") -> float:
    return usage.gpu_seconds["training"][team] / HOUR
