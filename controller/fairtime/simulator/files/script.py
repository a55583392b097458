"""A scenario written in Python."""

import runpy
import traceback
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from yaml import YAMLError

from fairtime.model.errors import InputError, Problem
from fairtime.simulator.files.load import load_scenario
from fairtime.simulator.files.problems import refusal
from fairtime.simulator.files.write import write_scenario
from fairtime.simulator.scenario import Scenario


def is_script(source: Path) -> bool:
    return source.suffix == ".py" and not source.is_dir()


def load_script(path: Path) -> Scenario:
    """Runs the file, and takes its `scenario`. That is written out and read back, to pass the checks that files do."""
    scenario = _run(path).get("scenario")
    if not isinstance(scenario, Scenario):
        raise refusal(path, "it sets no `scenario` that is a Scenario", "end it with `scenario = Scenario(...)`")
    with TemporaryDirectory() as folder:
        try:
            write_scenario(scenario, folder)
        except (AttributeError, TypeError, ValueError, YAMLError) as error:
            cause = f"its scenario holds a value of the wrong type: {error}"
            raise refusal(path, cause, "use the types that Scenario declares") from None
        try:
            checked = load_scenario(folder)
        except InputError as error:
            raise InputError(_traced(problem, path) for problem in error.problems) from None
    return replace(checked, name=str(scenario.name))


def _run(path: Path) -> dict[str, object]:
    if not path.is_file():
        raise refusal(path, "there is no such file", "give a .py file that sets `scenario`, or a scenario's folder")
    try:
        return runpy.run_path(str(path))
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        raise refusal(path, f"it raised {type(error).__name__}: {error}", "mend the script", line) from None


def _traced(problem: Problem, path: Path) -> Problem:
    """Names the part of the Scenario in place of the file that it was written to."""
    name = Path(problem.source).stem
    part = {"budget": "scenario.tree", "scenario": "scenario"}.get(name, f"scenario.{name}")
    if name in ("jobs", "faults") and problem.line:
        part += f"[{problem.line - 2}]"
    return Problem(f"{part}: {problem.cause}", problem.fix, str(path))
