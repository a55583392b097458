"""A stand-in for dcgm-exporter: it serves on loopback whichever gauges it is given."""

import threading
from collections.abc import Iterator
from typing import Self

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from e2e.stack.ports import LOOPBACK, free_port

XID = "DCGM_FI_DEV_XID_ERRORS"
ROW_REMAP_FAILURE = "DCGM_FI_DEV_ROW_REMAP_FAILURE"


class Exporter(Collector):
    """Serves from `with` to its end. Have Prometheus scrape it with `Stack.scrape`."""

    def __init__(self) -> None:
        self.port = free_port()
        self._lock = threading.Lock()
        self._gauges: dict[str, dict[frozenset[tuple[str, str]], float]] = {}

    def __enter__(self) -> Self:
        registry = CollectorRegistry()
        registry.register(self)
        self._server, _ = start_http_server(self.port, LOOPBACK, registry)
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def set(self, metric: str, value: float, hosts: list[str], host_label: str = "Hostname", **labels: str) -> None:
        """Sets the gauge on all of the hosts within one scrape. It is for GPU 0 unless `gpu` is among the labels."""
        series = {frozenset({"gpu": "0", host_label: host, **labels}.items()): value for host in hosts}
        with self._lock:
            self._gauges.setdefault(metric, {}).update(series)

    def clear(self) -> None:
        with self._lock:
            self._gauges.clear()

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            gauges = {name: dict(series) for name, series in self._gauges.items()}
        for name, series in gauges.items():
            family = Metric(name, "", "gauge")
            for labels, value in series.items():
                family.add_sample(name, dict(labels), value)
            yield family
