"""Usage over time, for the web page. Prometheus is asked only while someone looks, and once for each step."""

import math
import threading
import time
from collections import defaultdict

from fairtime.model.usage import Step, Timeline
from fairtime.usage.prometheus import PrometheusSettings, ReadingError, ask
from fairtime.usage.reading import HELD_METRIC, POOL_METRIC

_STEPS = 84
_PATIENCE = 2.0
_SPARE = "(spare)"
_SCRAPE_LAG = 1.0


class TimelineReader:
    def __init__(self, settings: PrometheusSettings, span: float) -> None:
        self._settings = settings
        self._step = math.ceil(span / _STEPS)
        self._count = math.ceil(span / self._step)
        self._known: dict[int, dict[str, Step]] = {}
        self._timeline = Timeline(problem="Prometheus has not answered yet. Reload in a moment.")
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def read(self) -> Timeline:
        """A slow Prometheus holds the page up only briefly. The answer is there for the next look."""
        with self._lock:
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._refresh, name="timeline", daemon=True)
                self._thread.start()
        self._thread.join(_PATIENCE)
        return self._timeline

    def _refresh(self) -> None:
        last = int((time.time() - _SCRAPE_LAG) // self._step)
        ends = [index * self._step for index in range(last - self._count + 1, last + 1)]
        self._known = {end: self._known[end] for end in ends if end in self._known}
        try:
            for end in ends:
                if end not in self._known:
                    self._known[end] = self._ask(end)
        except ReadingError as error:
            self._timeline = Timeline(problem=f"Usage over time is missing: {error}")
        else:
            self._timeline = Timeline(ends[0] - self._step, self._step, [self._known[end] for end in ends])

    def _ask(self, end: float) -> dict[str, Step]:
        pools: dict[str, Step] = defaultdict(Step)
        for series in ask(self._settings, self._query(), end):
            step, budget = pools[series.labels.get("pool", "")], series.labels.get("budget")
            if not 0 < series.value < math.inf:
                continue
            if budget is None:
                step.gpus = series.value
            elif budget == _SPARE:
                step.spare = series.value
            else:
                step.held[budget] = series.value
        return dict(pools)

    def _query(self) -> str:
        spare = f"sum by (pool) ({self._mean('fairtime_gpus_spare')})"
        labelled = f'label_replace({spare}, "budget", "{_SPARE}", "", "")'
        return f"{self._mean(HELD_METRIC)} or {labelled} or {self._mean(POOL_METRIC)}"

    def _mean(self, metric: str) -> str:
        """Replicas are averaged. A step that is shorter than the scrape interval takes the latest sample."""
        series = f"{metric}{{{self._settings.selector}}}"
        return f"(avg by (pool, budget) (avg_over_time({series}[{self._step}s])) or avg by (pool, budget) ({series}))"
