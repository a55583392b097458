"""Scenarios and schedules to files. Numbers keep all their digits, so what is read back is what was written."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

from fairtime.simulator.files.columns import FAULT_COLUMNS, JOB_COLUMNS, Column
from fairtime.simulator.files.settings import TIMES
from fairtime.simulator.files.trees import Dumper, Name, tree_document
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Schedule


def write_scenario(scenario: Scenario, folder: Path | str) -> None:
    folder = _made(folder)
    times = {key: _plain(getattr(scenario, number.field)) for key, number in TIMES.items()}
    hosts = [{"pool": Name(group.pool), "count": group.count, "gpus": group.gpus} for group in scenario.host_groups]
    _write_yaml(folder / "scenario.yaml", times | {"hosts": hosts})
    _write_yaml(folder / "budget.yaml", tree_document(scenario.tree))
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


def _write_yaml(path: Path, data: dict[str, Any]) -> None:
    path.write_text(yaml.dump(data, Dumper=Dumper, sort_keys=False, default_flow_style=None, width=120), "utf-8")
