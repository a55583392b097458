"""Which pods hold GPUs that do nothing, by dcgm-exporter. It is advice: a GPU with no data counts as busy."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping

from fairtime.usage.prometheus import PrometheusSettings, ReadingError, Series, ask

log = logging.getLogger(__name__)

_FULL_SCALE = {"DCGM_FI_DEV_GPU_UTIL": 100, "DCGM_FI_PROF_GR_ENGINE_ACTIVE": 1}
"""MIG slices have only the second."""
UTILISATION_METRICS = tuple(_FULL_SCALE)
_BUSY = 0.05
_SAMPLES = 10
_LONGEST_PAUSE = 60.0


class IdleMeter:
    """Polls in the background. `idle` counts idle devices by namespace and pod."""

    def __init__(self, settings: PrometheusSettings) -> None:
        self._settings = settings
        self._stopped = threading.Event()
        self.period = 0.0
        """How long a GPU must have done nothing. Nothing is asked while it is zero."""
        self.idle: Mapping[tuple[str, str], int] = {}

    def start(self) -> None:
        threading.Thread(target=self._run, name="idle-meter", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def refresh(self, now: float) -> None:
        try:
            series = {f"{metric}{{{self._settings.selector}}}": scale for metric, scale in _FULL_SCALE.items()}
            queries = [_peak(metric, scale, self.period) for metric, scale in series.items() if self.period]
            self.idle = _idle_devices([row for query in queries for row in ask(self._settings, query, now)])
        except ReadingError as error:
            log.debug("No figures on idle GPUs: %s", error)
            self.idle = {}

    def _run(self) -> None:
        period, due = 0.0, 0.0
        while not self._stopped.wait(1):
            if self.period != period or time.monotonic() >= due:
                period, due = self.period, time.monotonic() + min(_LONGEST_PAUSE, self.period / 4)
                self.refresh(time.time())


def pod_of(labels: Mapping[str, str]) -> tuple[str, str]:
    """The namespace and name of the pod that holds a series' GPU."""
    # Unless it honours labels, Prometheus gives `pod` to the exporter's own pod and renames the job's.
    prefix = "exported_" if "exported_pod" in labels else ""
    return labels.get(f"{prefix}namespace", ""), labels.get(f"{prefix}pod", "")


def _peak(metric: str, scale: int, period: float) -> str:
    """Only for devices that were reported all through the period."""
    step = max(1, round(1000 * period / _SAMPLES))
    span = f"{step * _SAMPLES}ms"
    seen = f"count_over_time({metric}[{span}:{step}ms]) >= {_SAMPLES}"
    return f"max_over_time({metric}[{span}]) / {scale} and {seen} and {metric} and {metric} offset {span}"


def _idle_devices(rows: Iterable[Series]) -> Counter[tuple[str, str]]:
    idle: dict[tuple[str, ...], bool] = {}
    for labels, peak in ((row.labels, row.value) for row in rows):
        device = *pod_of(labels), labels.get("UUID") or labels.get("gpu", ""), labels.get("GPU_I_ID", "")
        idle[device] = idle.get(device, True) and peak < _BUSY
    return Counter((device[0], device[1]) for device, is_idle in idle.items() if is_idle)
