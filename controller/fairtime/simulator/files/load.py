"""A scenario's folder to a Scenario, or to all that is wrong with it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairtime.budget import load_tree
from fairtime.model.errors import InputError, Problem
from fairtime.model.tree import Tree
from fairtime.simulator.files.checks import FaultChecks, JobChecks
from fairtime.simulator.files.columns import FAULT_COLUMNS, JOB_COLUMNS, Column
from fairtime.simulator.files.problems import Flaws, refusal
from fairtime.simulator.files.settings import load_settings
from fairtime.simulator.files.table import Row, read_rows
from fairtime.simulator.scenario import Fault, Scenario, Submission

MAX_PROBLEMS = 30
"""For each file."""

_CONTENTS = "scenario.yaml, budget.yaml and jobs.csv"


def load_scenario(folder: Path | str) -> Scenario:
    """Raises `InputError` with the problems of all the folder's files."""
    folder = Path(folder)
    present = _listing(folder)
    problems: list[Problem] = []
    tree = settings = None
    jobs: list[dict[str, Any]] = []
    faults: list[dict[str, Any]] = []

    with _gathering(problems):
        tree = load_tree(_required(folder, present, "budget.yaml"))
    with _gathering(problems):
        settings = load_settings(_required(folder, present, "scenario.yaml"), tree)
        if settings.problems:
            raise InputError(settings.problems)
    groups = settings.host_groups if settings else ()
    with _gathering(problems):
        path = _required(folder, present, "jobs.csv")
        if not (jobs := _read(path, JOB_COLUMNS, JobChecks(tree, groups))):
            raise refusal(path, "it lists no job", "add a row for each job under the header")
    with _gathering(problems):
        if found := _find(folder, present, "faults.csv"):
            faults = _read(found, FAULT_COLUMNS, FaultChecks(sum(group.count for group in groups)))

    if problems or tree is None or settings is None:
        raise InputError(problems)
    return Scenario(
        name=folder.resolve().name,
        tree=tree,
        host_groups=settings.host_groups,
        jobs=tuple(_submission(fields, tree) for fields in jobs),
        faults=tuple(Fault(**fields) for fields in faults),
        **settings.times,
    )


@contextmanager
def _gathering(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems += error.problems[:MAX_PROBLEMS]
        if len(error.problems) > MAX_PROBLEMS:
            problems.append(Problem("there are more problems", "mend these first", error.problems[0].source))


def _listing(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        cause = f"it cannot be read as a folder: {error.strerror}"
        raise refusal(folder, cause, f"give a folder that holds {_CONTENTS}, or a .py file") from None


def _find(folder: Path, present: Sequence[Path], name: str) -> Path | None:
    names = (name, f"{name}.gz") if name.endswith(".csv") else (name,)
    found = [path for path in present if path.name.lower() in names]
    if len(found) > 1:
        raise refusal(folder, f"it holds both {found[0].name} and {found[1].name}", "remove one")
    return found[0] if found else None


def _required(folder: Path, present: Sequence[Path], name: str) -> Path:
    if path := _find(folder, present, name):
        return path
    raise refusal(folder / name, "it is missing", f"add it; a scenario needs {_CONTENTS}")


def _read(path: Path, columns: Sequence[Column], check: Callable[[Row], Flaws]) -> list[dict[str, Any]]:
    records, problems = [], []
    for found in read_rows(path, columns):
        if isinstance(found, Problem):
            problems.append(found)
        else:
            problems += [Problem(cause, fix, str(path), found.line) for cause, fix in check(found)]
            records.append(found.fields)
        if len(problems) > MAX_PROBLEMS:
            break
    if problems:
        raise InputError(problems)
    return records


def _submission(fields: dict[str, Any], tree: Tree) -> Submission:
    """The tree's names are all in lower case, so another case in a trace can mean only one thing."""
    fields["team"] = tree.team_named[fields["team"].lower()]
    if "pool" in fields:
        fields["pool"] = fields["pool"].lower()
    return Submission(**fields)
