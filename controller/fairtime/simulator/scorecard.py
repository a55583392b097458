"""The figures in words, with one column for each policy."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

from fairtime.model.durations import DAY, HOUR, format_duration
from fairtime.model.wording import plural
from fairtime.simulator.scenario import Scenario

Figures = Mapping[str, Any]


class Cell(NamedTuple):
    text: str
    is_best: bool = False


class Row(NamedTuple):
    label: str
    meaning: str
    cells: list[Cell]


def _percent(value: float) -> str:
    return f"{value:.2f}%"


def _count(value: float) -> str:
    return f"{value:,}"


def _wait(seconds: float) -> str:
    """To two units at most."""
    unit = 1 if seconds < HOUR else 60 if seconds < 2 * DAY else HOUR
    return format_duration(unit * round(seconds / unit))


@dataclass(frozen=True)
class _Figure:
    key: str
    """Its path in the figures, with dots between the steps."""
    label: str
    meaning: str
    best: Callable[[Iterable[float]], float] | None = None
    show: Callable[[float], str] = _percent

    def row(self, columns: Sequence[Figures]) -> Row:
        values: list[Any] = [reduce(getitem, self.key.split("."), figures) for figures in columns]
        known = [value for value in values if value is not None]
        texts = ["-" if value is None else self.show(value) for value in values]
        best = self.show(self.best(known)) if self.best and len(set(texts) - {"-"}) > 1 else None
        return Row(self.label, self.meaning, [Cell(text, text == best) for text in texts])


_FIGURES = (
    _Figure("owed_delivered_pct", "Owed hours delivered", "Of each team's share, as far as it had work", max),
    _Figure("worst_team_pct", "Worst team", "The same, for the team that fared worst", max),
    _Figure("fair_delivered_pct", "Ideal split delivered", "With unused shares handed on down the tree too", max),
    _Figure("occupancy_pct", "Occupancy", "GPUs held, of the healthy ones that jobs wanted", max),
    _Figure("restart_waste_pct", "Restart waste", "GPU time spent getting back to work after a stop", min),
    _Figure("spare_pct", "Spare jobs", "GPU time held by jobs that ask for no protection"),
    _Figure("preemptions", "Preemptions", "Jobs stopped for other jobs", show=_count),
    _Figure("pointless_stops_pct", "Pointless stops", "Preemptions after which no budgeted job came", min),
    _Figure("reservations_kept_pct", "Reservations kept", "Promised starts that came on time", max),
    _Figure("deadlines_met_pct", "Deadlines met", "Of those that fell within the scenario", max),
    _Figure("wait_s.debug.p90", "Debug wait, p90", "Small jobs with short windows", min, _wait),
    _Figure("wait_s.entitled.p90", "Entitled wait, p90", "Jobs that their team had saved enough for", min, _wait),
    _Figure("wait_s.entitled_large.p90", "Entitled large wait, p90", "Those of them with 32 GPUs or more", min, _wait),
    _Figure("wait_s.entitled_large.max", "Entitled large wait, longest", "The one that waited most", min, _wait),
    _Figure("demand_over_capacity", "Demand over capacity", "GPUs of unfinished budgeted jobs", show="{:.2f}x".format),
)


def rows(columns: Sequence[Figures]) -> list[Row]:
    return [figure.row(columns) for figure in _FIGURES]


def wait_rows(columns: Sequence[Figures], kind: str) -> list[Row]:
    counted = _Figure(f"wait_s.{kind}.jobs", "jobs", "", show=_count)
    spread = [_Figure(f"wait_s.{kind}.{rank}", rank, "", min, _wait) for rank in ("p50", "p90", "max")]
    return [figure.row(columns) for figure in (counted, *spread)]


def violation_count(figures: Figures) -> int:
    return sum(kind["count"] for kind in figures["violations"].values())


def violation_notes(by_policy: Mapping[str, Figures]) -> Iterator[str]:
    for policy, figures in by_policy.items():
        for kind, cases in figures["violations"].items():
            yield f"{policy}: {kind}, {plural(cases['count'], 'time')}; first {cases['first']}"


def describe(scenario: Scenario, seed: int) -> str:
    gpus = sum(host.gpus for host in scenario.hosts)
    warmup = f", with the first {format_duration(scenario.begin)} as warm-up" if scenario.begin else ""
    return (
        f"{plural(len(scenario.jobs), 'job')} of {plural(len(scenario.tree.teams), 'team')} "
        f"on {plural(gpus, 'GPU')} for {format_duration(scenario.end)}{warmup}. Simulated with seed {seed}."
    )
