"""`fairtime report --by user` and `--by job`: who and what had each team's hours.

A team's rows add up to its row in the report by budget. Whatever is no job's, such as an unused reservation or a
credit, has a row of its own, which its `kind` names.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import Literal, NamedTuple

from fairtime.commands.display import table
from fairtime.commands.fleet import Roll
from fairtime.commands.report.cells import ALL, BILL, bill, footnotes, sheet, title
from fairtime.commands.report.period import (
    Amounts,
    Cluster,
    Heading,
    Period,
    describe_folded,
    describe_missing_runs,
    heading_of,
    hours,
    lacks_runs,
)
from fairtime.model.credits import Refund
from fairtime.model.pools import format_cards
from fairtime.model.runs import JobRecord, Rest, RunLog, joined
from fairtime.model.summary import Record
from fairtime.model.totals import PoolTotals
from fairtime.model.tree import ROOT
from fairtime.model.wording import format_time

By = Literal["user", "job"]

_JUST_SEEN = 60.0


class Kind(StrEnum):
    USER = "user"
    JOB = "job"
    FOLDED = "folded jobs"
    RESERVED = Rest.RESERVED.value
    INHERITED = Rest.INHERITED.value
    EXITING = Rest.EXITING.value
    UNRECORDED = "not on record"
    CREDITS = "credits"
    TOTAL = "total"


class RunRow(Record):
    started_at: str
    ended_at: str | None
    outcome: str | None
    delivered_gpu_hours: float
    spare_gpu_hours: float


class JobDetails(Record):
    id: str
    name: str
    gpus: float
    pods: int
    window_seconds: float
    guaranteed: bool
    priority: int
    submitted_at: str
    started_at: str | None
    ended_at: str | None
    outcome: str
    runs: tuple[RunRow, ...]


class Line(Record):
    cluster: Cluster = None
    pool: str
    team: str
    kind: Kind
    user: str | None
    """Empty for the jobs that name nobody."""
    jobs: int
    delivered_gpu_hours: float
    spare_gpu_hours: float
    refunded_gpu_hours: float
    credited_gpu_hours: float
    charged_gpu_hours: float
    cost: float | None
    job: JobDetails | None = None


class Breakdown(Heading):
    by: By
    days_without_runs: tuple[date, ...]
    folded_jobs: int
    rows: tuple[Line, ...]
    """By cluster, pool and team, the largest first."""
    total: Line

    def caveats(self) -> Iterator[str]:
        yield from super().caveats()
        if self.days_without_runs:
            yield f'{describe_missing_runs(self.days_without_runs)}: those hours are in the rows "{Kind.UNRECORDED}".'
        if any(row.kind is Kind.FOLDED for row in self.rows):
            yield f'{describe_folded(self.folded_jobs)}: their hours are in the rows "{Kind.FOLDED}".'


class _Key(NamedTuple):
    pool: str
    team: str
    kind: Kind
    user: str | None = None
    job_id: str = ""
    cluster: str | None = None


@dataclass(slots=True)
class _Sum:
    amounts: Amounts = field(default_factory=Amounts)
    ids: set[str] = field(default_factory=set)
    folded: int = 0

    def add(self, other: "_Sum") -> None:
        self.amounts.add(other.amounts)
        self.ids |= other.ids
        self.folded += other.folded


def build_breakdown(*periods: Period, by: By, sum_pools: bool = False, fleet: Roll | None = None) -> Breakdown:
    """Of one cluster, or of each of a fleet. With `sum_pools`, only a job's row still names its cluster."""
    sums: defaultdict[_Key, _Sum] = defaultdict(_Sum)
    details: dict[_Key, JobDetails] = {}
    total, everywhere = _Sum(), periods[0].cluster and ALL
    for period in periods:
        whole = RunLog()
        for totals in period.days.values():
            whole.add(totals.runs)
        entries, with_folds = whole.by_id(), {key.terms.team for key in whole.folds}
        for key, part in _parts(period):
            if key.job_id and key.job_id not in entries:  # A refund, of a job that is not known by name.
                key = key._replace(kind=Kind.FOLDED if key.team in with_folds else Kind.UNRECORDED, job_id="")
            if by == "user" and key.user is not None:
                key = key._replace(kind=Kind.USER, job_id="")
            key = key._replace(cluster=period.cluster)
            if sum_pools:
                key = key._replace(pool=ALL, cluster=period.cluster if key.job_id else everywhere)
            if key.job_id and key not in details:
                details[key] = _details(key, entries[key.job_id], whole.through)
            sums[key].add(part)
            total.add(part)
    kinds, clusters = list(Kind), [each.cluster for each in periods]

    def order(key: _Key) -> tuple[int, str, str, int, float]:
        cluster = 0 if sum_pools else clusters.index(key.cluster)
        return cluster, key.pool, key.team, kinds.index(key.kind), -sums[key].amounts.delivered

    without_runs = {day for each in periods for day, totals in each.days.items() if lacks_runs(totals)}
    return Breakdown(
        **dict(heading_of(periods, fleet)),
        by=by,
        days_without_runs=tuple(sorted(without_runs)),
        folded_jobs=total.folded,
        rows=tuple(_line(key, sums[key], details.get(key)) for key in sorted(sums, key=order)),
        total=_line(_Key(ALL, "", Kind.TOTAL, cluster=everywhere), total, None),
    )


def _parts(period: Period) -> Iterator[tuple[_Key, _Sum]]:
    for day, totals in period.days.items():
        parts = list(_recorded(totals.runs))
        if lacks_runs(totals):
            parts += _unrecorded(totals.pools, parts)
        for key, part in parts:
            part.amounts.priced(period.price(day, key.pool))
        yield from parts
    for source, _, team, amounts in period.given_back:
        if isinstance(source, Refund):
            yield _Key(source.pool, team, Kind.JOB, source.user, source.job_id), _Sum(amounts)
        else:
            yield _Key(source.pool, team, Kind.CREDITS), _Sum(amounts)


def _recorded(log: RunLog) -> Iterator[tuple[_Key, _Sum]]:
    for (job_id, pool, team, user), record in log.jobs.items():
        yield _Key(pool, team, Kind.JOB, user, job_id), _Sum(Amounts(record.charged, record.spare), {job_id})
    for (terms, _, _), fold in log.folds.items():
        key = _Key(terms.pool, terms.team, Kind.FOLDED, terms.user)
        yield key, _Sum(Amounts(fold.charged, fold.spare), folded=fold.jobs)
    for (pool, team, cause), gpu_seconds in log.rest.items():
        yield _Key(pool, team, Kind(cause)), _Sum(Amounts(gpu_seconds))


def _unrecorded(pools: dict[str, PoolTotals], recorded: Iterable[tuple[_Key, _Sum]]) -> list[tuple[_Key, _Sum]]:
    """What the totals of a day give each team beyond its runs."""
    known: defaultdict[tuple[str, str], Amounts] = defaultdict(Amounts)
    for key, part in recorded:
        known[key.pool, key.team].add(part.amounts)
    parts = []
    for name, pool in pools.items():
        for team in pool.budgets.keys() - {ROOT, *(tally.parent for tally in pool.budgets.values())}:
            tally, has = pool.budgets[team], known[name, team]
            gap = Amounts(max(0.0, tally.delivered - has.delivered), max(0.0, tally.spare - has.spare))
            if hours(gap.delivered + gap.spare):
                parts.append((_Key(name, team, Kind.UNRECORDED), _Sum(gap)))
    return parts


def _line(key: _Key, total: _Sum, job: JobDetails | None) -> Line:
    whose = {"cluster": key.cluster, "pool": key.pool, "team": key.team, "kind": key.kind, "user": key.user}
    return Line.model_validate(whose | total.amounts.figures() | {"jobs": len(total.ids) + total.folded, "job": job})


def _details(key: _Key, entries: Sequence[JobRecord], through: float) -> JobDetails:
    """A job has a row under each name that it ran under. They tell of the whole job, each with its own hours."""
    record = joined(entries)
    facts, numbers = record.facts, sorted(record.runs)
    runs, own = [record.runs[number] for number in numbers], JobRecord(facts)
    for entry in entries:
        pool, team, user = entry.facts.terms[:3]
        if (team, user) == (key.team, key.user) and key.pool in (pool, ALL):
            own.add(entry)
    if record.end:
        outcome = record.end.ending.value
    else:
        outcome = runs[-1].outcome or ("Running" if record.seen_at > through - _JUST_SEEN else "Unknown")
    return JobDetails(
        id=facts.id,
        name=facts.name,
        gpus=facts.terms.gpus,
        pods=sum(pods for pods, _ in facts.terms.pods),
        window_seconds=facts.terms.window,
        guaranteed=facts.terms.guaranteed,
        priority=facts.terms.priority,
        submitted_at=format_time(facts.submitted_at),
        started_at=format_time(runs[0].start) if runs else None,
        ended_at=format_time(record.end.at) if record.end else None,
        outcome=outcome,
        runs=tuple(
            RunRow(
                started_at=format_time(run.start),
                ended_at=format_time(run.end) if run.outcome else None,
                outcome=run.outcome or None,
                delivered_gpu_hours=hours(own.runs[number].charged),
                spare_gpu_hours=hours(own.runs[number].spare),
            )
            for number, run in zip(numbers, runs, strict=True)
            if number in own.runs
        ),
    )


def render_breakdown(report: Breakdown) -> list[str]:
    lines = [title(report), ""]
    if report.rows:
        rows = [_cells(row, report) for row in (*report.rows, report.total)]
        header = list(rows[0])
        words = {"CLUSTER", "POOL", "TEAM", "USER", "JOB", "STARTED", "ENDED", "OUTCOME"}
        figures = [index for index, heading in enumerate(header) if heading not in words]
        lines += [*table(header, [list(row.values()) for row in rows], figures), ""]
    return [*lines, *footnotes(report)]


def _cells(row: Line, report: Breakdown) -> dict[str, str]:
    job, kind, user = row.job, f"({row.kind})", None if row.user is None else row.user or "(nobody)"
    if report.by == "user":
        what = {"USER": user or kind, "JOBS": f"{row.jobs:,}" if row.jobs else "-"}
    else:
        what = {
            "USER": user or "-",
            "JOB": job.name if job else f"({row.jobs:,} {row.kind})" if row.kind is Kind.FOLDED else kind,
            "GPUS": format_cards(job.gpus) if job else "-",
            "STARTED": (job.started_at if job else None) or "-",
            "ENDED": (job.ended_at if job else None) or "-",
            "OUTCOME": job.outcome if job else "-",
        }
    held = {"DELIVERED": f"{row.delivered_gpu_hours:,.2f}", "SPARE-HOURS": f"{row.spare_gpu_hours:,.2f}"}
    where = {"CLUSTER": row.cluster} if row.cluster else {}
    return where | {"POOL": row.pool, "TEAM": row.team or "-"} | what | held | bill(row, report.total, 2)


def breakdown_csv(report: Breakdown) -> str:
    """With no total, so that a column can be summed."""
    whose, where = ("pool", "team", "kind", "user"), ["cluster"] if report.fleet else []
    figures = ("jobs", "delivered_gpu_hours", "spare_gpu_hours", *BILL, *where)
    details = [name for name in JobDetails.model_fields if name != "runs"] if report.by == "job" else []
    titles = [{"id": "job_id", "name": "job"}.get(name, name) for name in details]
    rows = (
        [
            report.first_day,
            report.last_day,
            *(getattr(row, name) for name in whose),
            *(getattr(row.job, name) if row.job else None for name in details),
            *(getattr(row, name) for name in figures),
        ]
        for row in report.rows
    )
    return sheet(["from", "to", *whose, *titles, *figures], rows)
