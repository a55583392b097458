import re

import yaml

from e2e.stack.tools import CHECKOUT
from fairtime.commands.doctor.diagnosis import CHECKS
from fairtime.model.health import HealthRules
from manifests.generate import COMMAND, prometheus_rule
from tests.unit.monitoring.rules import ALERTS, FOLDER, GROUPS

RUNBOOK = (CHECKOUT / "docs" / "tasks" / "runbook.md").read_text()
NOBODYS_HOST = "https://git.example.com/fairtime"


def test_the_prometheus_rule_is_what_the_rules_files_generate():
    shipped = (FOLDER / "prometheus-rule.yaml").read_text()

    assert shipped == prometheus_rule(), f"run: {COMMAND}"
    assert yaml.safe_load(shipped)["spec"]["groups"] == GROUPS
    assert "prometheus-rule.yaml" in yaml.safe_load((FOLDER / "kustomization.yaml").read_text())["resources"]


def test_the_alerts_that_drain_a_host_by_default_are_shipped():
    assert set(HealthRules.alerts) <= ALERTS.keys()


def test_each_alert_has_an_entry_in_the_runbook_and_points_to_it():
    entries = dict(re.findall(r"^### (\w+)\n\n\*(\w+)", RUNBOOK, re.MULTILINE))

    assert {name: each.lower() for name, each in entries.items()} == {
        name: rule["labels"]["severity"] for name, rule in ALERTS.items()
    }
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/tasks/runbook.md#{name.lower()}"
        assert rule["annotations"]["runbook_url"] == f"{NOBODYS_HOST}/{rule['annotations']['runbook']}"


def test_the_runbook_lists_each_of_the_doctors_checks():
    assert re.findall(r"^\| `([a-z-]+)` \|", RUNBOOK, re.MULTILINE) == list(CHECKS)
