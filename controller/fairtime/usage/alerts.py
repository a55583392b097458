"""Polls Prometheus for the alerts that mean a host is sick, so that the control loop never waits for it."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterable

from fairtime.model.health import Alert, Alerts, HealthRules
from fairtime.usage.prometheus import PrometheusSettings, ReadingError, ask

log = logging.getLogger(__name__)

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 15.0
_POLLS_TO_RECOVER = 10


class AlertPoller:
    """Safe to use from any thread. `on_change` is called from the polling thread when a poll changes `alerts`."""

    def __init__(self, settings: PrometheusSettings, on_change: Callable[[], None]) -> None:
        self._settings, self._on_change = settings, on_change
        self._lock = threading.Lock()  # Never held across I/O.
        self._names: tuple[str, ...] | None = None
        self._pause = _LONGEST_PAUSE
        self._wake = threading.Event()
        self._stopped = threading.Event()
        self.alerts = Alerts()

    def start(self) -> None:
        threading.Thread(target=self._run, name="alert-poller", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()

    def follow(self, rules: HealthRules) -> None:
        pause = min(max(rules.healthy_for / _POLLS_TO_RECOVER, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        with self._lock:
            if rules.alerts != self._names:
                self.alerts = Alerts()
            if (rules.alerts, pause) != (self._names, self._pause):
                self._names, self._pause = rules.alerts, pause
                self._wake.set()

    def refresh(self) -> None:
        """Takes one reading, in the caller's thread."""
        if (names := self._names) is None:
            return
        alerts = self._read(names)
        with self._lock:
            if names != self._names or alerts == self.alerts:
                return
            earlier, self.alerts = self.alerts, alerts
        if alerts.problem:
            log.warning("Alerts: %s", alerts.problem)
        elif earlier.problem:
            log.info("Alerts are read from Prometheus again.")
        self._on_change()

    def _read(self, names: tuple[str, ...]) -> Alerts:
        try:
            rows = ask(self._settings, _query(names, self._settings.selector), time.time()) if names else []
            return Alerts(tuple(Alert(row.labels["alertname"], row.labels) for row in rows))
        except ReadingError as error:
            return Alerts(problem=str(error))
        except Exception as error:  # An old answer must not pass for a fresh one. The text could quote a header.
            return Alerts(problem=f"reading alerts failed with {type(error).__name__}. Fix: report this as a bug.")

    def _run(self) -> None:
        while not self._stopped.is_set():
            self._wake.clear()
            self.refresh()
            self._wake.wait(self._pause)


def _query(names: Iterable[str], selector: str) -> str:
    """The ALERTS series, which unlike the alerts endpoint is also served by stores in front of Prometheus."""
    rest = f",{selector}" if selector else ""
    return " or ".join(f'ALERTS{{alertstate="firing",alertname={json.dumps(name)}{rest}}}' for name in names)
