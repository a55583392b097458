"""What the controller says of itself."""

import time

from prometheus_client.parser import text_string_to_metric_families

from e2e.stack.controller import Controller
from e2e.stack.waiting import eventually
from e2e.stack.web import direct_session

_QUIET_SECONDS = 5


def total(controller: Controller, metric: str) -> float:
    text = direct_session().get(f"{controller.url}/metrics", timeout=60).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return sum(sample.value for sample in samples if sample.name == metric)


def writes_once_quiet(controller: Controller) -> int:
    def quiet() -> bool:
        before = total(controller, "fairtime_writes_total")
        time.sleep(_QUIET_SECONDS)
        return total(controller, "fairtime_writes_total") == before

    eventually(quiet, "the controller to stop writing", timeout=600)
    return int(total(controller, "fairtime_writes_total"))
