"""What came of a live replay, and its folder: a scenario's files, a schedule's, and the rest in figures.json."""

import csv
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

from bench.common.command import keep
from fairtime.model.errors import InputError, Problem
from fairtime.simulator.files import load_scenario, write_scenario, write_schedule
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Outcome, Run, Schedule

_LIVE = "live"


@dataclass(frozen=True)
class Record:
    scenario: Scenario
    schedule: Schedule
    policy: str
    speedup: float
    load_average: float
    lateness: float
    broken_windows: int
    changes: Mapping[str, str]
    """To slurm.conf."""

    def save(self, folder: Path) -> None:
        write_scenario(self.scenario, folder / _LIVE)
        write_schedule(self.schedule, folder / _LIVE)
        keep({each.name: getattr(self, each.name) for each in fields(self)[2:]}, folder / _LIVE)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Without the schedule's reservations."""
        try:
            figures = json.loads((folder / _LIVE / "figures.json").read_text())
            rest = [figures[each.name] for each in fields(cls)[2:]]
            _, *rows = csv.reader((folder / _LIVE / "runs.csv").read_text("utf-8").splitlines())
            runs = [
                Run(job, float(start), float(end), Outcome(outcome), tuple(map(int, hosts.split())))
                for job, start, end, outcome, hosts in rows
            ]
        except (OSError, KeyError, ValueError) as error:
            fix = "give a folder that `python -m bench.replay` has filled, such as slurm in its --out"
            raise InputError([Problem(f"it holds no whole replay: {error}", fix, str(folder))]) from None
        return cls(load_scenario(folder / _LIVE), Schedule(runs), *rest)
