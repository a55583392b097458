"""The Python names and entry points that release 0.2.0 documented or exported are still where it had them."""

import importlib
import subprocess
import sys

import pytest
import yaml

RELEASED = {
    "fairtime.budget": "load_tree read_tree warnings_for",
    "fairtime.cli.app": "main",
    "fairtime.model.durations": "PATTERN",
    "fairtime.model.totals": "DAY",
    "fairtime.policy": "plan ready",
    "fairtime.simulator.engine": "play",
    "fairtime.simulator.figures": "Assessment assess figures",
    "fairtime.simulator.files": "is_script load_scenario load_script write_scenario write_schedule",
    "fairtime.simulator.generator": "generate_lab",
    "fairtime.simulator.kueue": "Check Cohort Kueue Placement Preempt Queue Workload",
    "fairtime.simulator.report": "render_page render_text",
    "fairtime.simulator.scenario": "Submission",
    "fairtime.usage": "HELD_METRIC POOL_METRIC AlertPoller IdleMeter PrometheusSettings UsageMeter",
    "fairtime.web": "Picture Sidelined render_page render_unready",
    "e2e.lab": "History Lab Run",
    "e2e.stack": "Process Stack StackError free_port",
}


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("path", RELEASED)
def test_a_released_name_imports_from_its_released_path(path):
    module = importlib.import_module(path)
    for name in RELEASED[path].split():
        assert not isinstance(getattr(module, name), type(sys)), f"a submodule hides {path}.{name}"


@pytest.mark.parametrize("launch", [("-m", "fairtime"), ("-c", "from fairtime.cli.app import main; main()")])
def test_the_command_starts_as_a_module_and_from_a_released_launcher(launch):
    assert python(*launch, "--version").startswith("fairtime ")


def test_the_crd_is_printed_by_its_module():
    assert yaml.safe_load(python("-m", "fairtime.budget.crd"))["kind"] == "CustomResourceDefinition"
