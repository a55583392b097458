"""What the controller says of itself."""

import time

from prometheus_client.parser import text_string_to_metric_families

from e2e.stack import Stack
from e2e.stack.controller import Controller
from e2e.stack.waiting import eventually
from e2e.stack.web import direct_session

_QUIET_SECONDS = 5


def scrape_as_shipped(stack: Stack, controller: Controller) -> None:
    """The stack scrapes once a second, and the ServiceMonitor twice a minute."""
    stack.label_target(controller.port, __scrape_interval__="30s")
    stack.scrape(*stack.scraped_ports)


def total(controller: Controller, metric: str) -> float:
    return totals(controller, metric)[0]


def totals(controller: Controller, *metrics: str) -> list[float]:
    text = direct_session().get(f"{controller.url}/metrics", timeout=60).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return [sum(sample.value for sample in samples if sample.name == metric) for metric in metrics]


def writes_once_quiet(controller: Controller) -> int:
    def quiet() -> bool:
        before = total(controller, "fairtime_writes_total")
        time.sleep(_QUIET_SECONDS)
        return total(controller, "fairtime_writes_total") == before

    eventually(quiet, "the controller to stop writing", timeout=1800)
    return int(total(controller, "fairtime_writes_total"))
