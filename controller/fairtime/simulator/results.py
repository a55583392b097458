"""The folder that `fairtime simulate` fills."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from fairtime.model.errors import InputError, Problem
from fairtime.simulator.figures import Assessment
from fairtime.simulator.files import write_scenario, write_schedule
from fairtime.simulator.report import render_page
from fairtime.simulator.scenario import Scenario
from fairtime.simulator.schedule import Schedule

_FILES = ("runs.csv", "reservations.csv", "summary.json", "report.html")


@dataclass(frozen=True)
class Results:
    """The first policy's files lie in `root`, and each other's in a subfolder with its name."""

    root: Path
    policies: Sequence[str]

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    def prepare(self) -> None:
        """Finds out now, and not after a long run, that something cannot be written. Earlier results stay whole."""
        with self._writing():
            for folder in map(self._folder, self.policies):
                folder.mkdir(parents=True, exist_ok=True)
                TemporaryFile(dir=folder).close()
                for name in _FILES:
                    if (folder / name).exists():
                        (folder / name).open("a").close()

    def keep_scenario(self, scenario: Scenario) -> None:
        with self._writing():
            write_scenario(scenario, self.root / "scenario")

    def keep_schedule(self, policy: str, schedule: Schedule) -> None:
        with self._writing():
            write_schedule(schedule, self._folder(policy))

    def keep_assessments(self, scenario: Scenario, seed: int, assessments: Mapping[str, Assessment]) -> None:
        with self._writing():
            for policy, own in assessments.items():
                folder = self._folder(policy)
                shown = assessments if folder == self.root else {policy: own}
                (folder / "summary.json").write_text(summary_json(shown) + "\n", "utf-8")
                (folder / "report.html").write_text(render_page(scenario, seed, shown), "utf-8", errors="replace")

    def _folder(self, policy: str) -> Path:
        return self.root if policy == self.policies[0] else self.root / policy

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"{error.filename or self.root} cannot be written: {error.strerror}"
            raise InputError([Problem(cause, "give a folder that you may write to, with room", "--out")]) from None


def summary_json(assessments: Mapping[str, Assessment]) -> str:
    """The first policy's figures and, if there are several, those of each under `policies`."""
    by_policy = {policy: assessment.figures for policy, assessment in assessments.items()}
    first: dict[str, Any] = next(iter(by_policy.values()))
    return json.dumps(first | {"policies": by_policy} if len(by_policy) > 1 else first, indent=2)
