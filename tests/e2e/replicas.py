"""The controllers of a test run. Most tests share one, since starting it takes seconds."""

import json
import time

from prometheus_client.parser import text_string_to_metric_families

from e2e.stack.controller import start_controller
from e2e.stack.web import direct_session

HASTE = ("--lease-duration=6s", "--settle=0.3s")
"""Nearly every test starts a job on free GPUs, and would sit out the settle time. Those under load ask for it
with the mark `flags`."""


class Replicas:
    def __init__(self, stack):
        self.stack = stack
        self.started = {}
        self._args = {}
        self._read = {}

    def start(self, *args, name="controller"):
        self.started[name] = start_controller(self.stack, name, [*HASTE, *args])
        self._args[name] = args
        return self.started[name]

    def only(self, *args):
        """Leaves one controller running, with these flags."""
        for name, controller in self.started.items():
            if name != "controller" or self._args[name] != args:
                controller.process.stop()
        current = self.started.get("controller")
        return current if current and current.process.alive else self.start(*args)

    def args(self):
        return self._args["controller"]

    def usual(self):
        return self.only()

    def kill(self, name="controller"):
        self.started[name].process.kill()

    def stop(self):
        for controller in self.started.values():
            controller.process.stop()

    def metric(self, metric, replica="controller", **labels):
        """The sum of the samples that carry these labels. None if there is none, so that 0 is a figure exported."""
        text = direct_session().get(f"{self.started[replica].url}/metrics", timeout=10).text
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        values = [each.value for each in samples if each.name == metric and labels.items() <= each.labels.items()]
        return sum(values) if values else None

    def writes(self):
        """Every write by a controller that the API server has logged, but for the Lease."""
        entries = map(json.loads, self.stack.audit_log.read_text().splitlines())
        return [f"{each['verb']} {each['requestURI']}" for each in entries if each["objectRef"]["resource"] != "leases"]

    def after_cycles(self, count):
        """Wakes the controller twice a second, until it has made this many more cycles."""
        seen = set()

        def enough():
            self.stack.kubectl("label", "namespace", "kube-public", f"woken={time.time()}", "--overwrite")
            time.sleep(0.5)
            seen.add(self.metric("fairtime_last_pass_timestamp_seconds"))
            return len(seen) > count + 1

        self.started["controller"].process.wait_until(enough, "passing")

    def check_logs(self):
        for name, controller in self.started.items():
            text = controller.process.log.read_text()
            new, self._read[name] = text[self._read.get(name, 0) :], len(text)
            assert "Traceback" not in new, new
