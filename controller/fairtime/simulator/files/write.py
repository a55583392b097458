"""Scenarios and schedules to files. Numbers keep all their digits, so what is read back is what was written."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from fairtime.budget.pools import NO_GPUS
from fairtime.budget.schema import GROUP, KIND, VERSION
from fairtime.model.durations import format_duration
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Tree
from fairtime.simulator.files.columns import FAULT_COLUMNS, JOB_COLUMNS, Column
from fairtime.simulator.files.settings import TIMES
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Schedule


def write_scenario(scenario: Scenario, folder: Path | str) -> None:
    folder = _made(folder)
    times = {key: _plain(getattr(scenario, number.field)) for key, number in TIMES.items()}
    hosts = [{"pool": _Name(group.pool), "count": group.count, "gpus": group.gpus} for group in scenario.host_groups]
    _write_yaml(folder / "scenario.yaml", times | {"hosts": hosts})
    _write_yaml(folder / "budget.yaml", _tree(scenario.tree))
    _write_records(folder / "jobs.csv", JOB_COLUMNS, scenario.jobs)
    _write_records(folder / "faults.csv", FAULT_COLUMNS, scenario.faults)


def write_schedule(schedule: Schedule, folder: Path | str) -> None:
    folder = _made(folder)
    runs = ((run.job, run.start, run.end, run.outcome, " ".join(map(str, run.hosts))) for run in schedule.runs)
    _write_csv(folder / "runs.csv", ("job", "start_s", "end_s", "outcome", "hosts"), runs)
    _write_csv(folder / "reservations.csv", ("job", "made_s", "promised_s"), schedule.reservations)


def _made(folder: Path | str) -> Path:
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder)


def _plain(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _write_records(path: Path, columns: Sequence[Column], records: Iterable[object]) -> None:
    rows = ([getattr(record, column.field) for column in columns] for record in records)
    _write_csv(path, [column.title for column in columns], rows)


def _write_csv(path: Path, titles: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(titles)
        writer.writerows(map(_plain, row) for row in rows)


class _Name(str):
    """Always quoted, since PyYAML leaves bare some names that kubectl reads as something else, such as `y`."""


class _Dumper(yaml.SafeDumper):
    def represent_name(self, name: _Name) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", str(name), style='"')


_Dumper.add_representer(_Name, _Dumper.represent_name)


def _write_yaml(path: Path, data: dict[str, Any]) -> None:
    path.write_text(yaml.dump(data, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=120), "utf-8")


def _tree(tree: Tree) -> dict[str, Any]:
    policy = {
        "usageWindow": _duration(tree.rules.usage_window),
        "maxMinRuntime": _duration(tree.rules.max_window),
        "defaultMinRuntime": _duration(tree.rules.default_window),
        "debugMinRuntime": _duration(tree.rules.debug_window),
        "debugGpus": tree.rules.debug_gpus,
    }
    spec = {"pools": list(map(_pool, tree.pools)), "budgets": list(map(_budget, tree.budgets)), "policy": policy}
    return {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": _Name(tree.name)}, "spec": spec}


def _pool(pool: Pool) -> dict[str, Any]:
    """A pool made in Python needs no labels, but a BudgetTree's must have one."""
    labels = {_Name(key): _Name(value) for key, value in (pool.node_labels or {"gpu-class": pool.name}).items()}
    resource, cost = next(iter(pool.costs.items()), (NO_GPUS, 1))
    return {"name": _Name(pool.name), "nodeLabels": labels, "resource": resource, "perCard": round(1 / cost)}


def _budget(budget: Budget) -> dict[str, Any]:
    optional = {
        "parent": _Name(budget.parent),
        "namespaces": list(map(_Name, budget.namespaces)),
        "formerNames": list(map(_Name, budget.former_names)),
    }
    given = {key: value for key, value in optional.items() if value}
    return {"name": _Name(budget.name), "share": _plain(budget.share)} | given


def _duration(seconds: float) -> str:
    return f"{seconds:.6f}s" if seconds % 1 else format_duration(seconds)
