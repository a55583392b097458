"""The Python names and entry points that release 0.2.0 documented or exported are still where it had them."""

import importlib
import inspect
import subprocess
import sys

import pytest
import yaml

RELEASED = {
    "fairtime.budget.load_tree": "path",
    "fairtime.budget.read_tree": "obj",
    "fairtime.budget.warnings_for": "tree",
    "fairtime.cli.app.main": "",
    "fairtime.model.durations.PATTERN": None,
    "fairtime.model.totals.DAY": None,
    "fairtime.policy.plan": "snapshot explain=",
    "fairtime.policy.ready": "snapshot pool",
    "fairtime.simulator.engine.play": "scenario policy= seed= progress=",
    "fairtime.simulator.figures.Assessment": "figures tally timelines",
    "fairtime.simulator.figures.assess": "scenario schedule",
    "fairtime.simulator.figures.figures": "scenario schedule",
    "fairtime.simulator.files.is_script": "source",
    "fairtime.simulator.files.load_scenario": "folder",
    "fairtime.simulator.files.load_script": "path",
    "fairtime.simulator.files.write_scenario": "scenario folder",
    "fairtime.simulator.files.write_schedule": "schedule folder",
    "fairtime.simulator.generator.generate_lab": "seed= days= hosts= demand= debug_jobs_per_day=",
    "fairtime.simulator.kueue.Check": None,
    "fairtime.simulator.kueue.Cohort": "name parent= nominal= weight=",
    "fairtime.simulator.kueue.Kueue": "root hosts",
    "fairtime.simulator.kueue.Placement": None,
    "fairtime.simulator.kueue.Preempt": None,
    "fairtime.simulator.kueue.Queue": "name parent nominal= weight= reclaim=",
    "fairtime.simulator.kueue.Workload": "name queue pods gpus_per_pod priority= pin= check= active=",
    "fairtime.simulator.report.render_page": "scenario seed assessments",
    "fairtime.simulator.report.render_text": "scenario seed assessments",
    "fairtime.simulator.scenario.Submission": (
        "job team submit duration pods= gpus_per_pod= window= deadline= expected= pool= resumable="
    ),
    "fairtime.usage.HELD_METRIC": None,
    "fairtime.usage.POOL_METRIC": None,
    "fairtime.usage.AlertPoller": "settings on_change",
    "fairtime.usage.IdleMeter": "settings",
    "fairtime.usage.PrometheusSettings": "url timeout= token_file= ca_file= headers= selector= query=",
    "fairtime.usage.UsageMeter": "settings on_change clock=",
    "fairtime.web.Picture": "snapshot plan summary sidelined= warnings=",
    "fairtime.web.Sidelined": "name team pool since reason",
    "fairtime.web.render_page": "picture asked timeline_of",
    "fairtime.web.render_unready": "cause",
    "e2e.lab.History": "runs= verdicts= workloads=",
    "e2e.lab.Lab": "stack history name=",
    "e2e.lab.Run": "uid job namespace queue gpus hosts start stated_start end= stated_end= outcome= successor=",
    "e2e.stack.Process": "name argv log env= cwd=",
    "e2e.stack.Stack": "folder",
    "e2e.stack.StackError": None,
    "e2e.stack.free_port": "",
}
"""Each name with its parameters, of which those with `=` are optional. None for what callers do not call."""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(("path", "parameters"), RELEASED.items(), ids=RELEASED)
def test_a_released_name_is_at_its_released_path_and_takes_the_same_calls(path, parameters):
    module, _, name = path.rpartition(".")
    found = getattr(importlib.import_module(module), name)

    assert not inspect.ismodule(found), "a submodule hides it"
    if parameters is not None:
        signature, names = inspect.signature(found), [each.rstrip("=") for each in parameters.split()]
        assert list(signature.parameters)[: len(names)] == names
        signature.bind(**{each: None for each in parameters.split() if not each.endswith("=")})


@pytest.mark.parametrize("launch", [("-m", "fairtime"), ("-c", "from fairtime.cli.app import main; main()")])
def test_the_command_starts_as_a_module_and_from_a_released_launcher(launch):
    assert python(*launch, "--version").startswith("fairtime ")


def test_the_crd_is_printed_by_its_module():
    assert yaml.safe_load(python("-m", "fairtime.budget.crd"))["kind"] == "CustomResourceDefinition"
