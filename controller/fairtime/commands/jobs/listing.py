"""The rows of `fairtime jobs`, and their table.

Their JSON is an interface: fields may be added, and none is taken away.
"""

import json
from collections.abc import Container, Iterator
from operator import attrgetter
from typing import Literal, NamedTuple

from pydantic import Field

from fairtime.commands.display import table
from fairtime.commands.explain.answer import Start, Time, Unread
from fairtime.commands.line import Line, LineReader
from fairtime.commands.outage import Outage, in_json
from fairtime.kube.caller import Caller
from fairtime.kube.kinds import WORKLOAD
from fairtime.kueue.published import Entry
from fairtime.kueue.state import Observed
from fairtime.model.errors import InputError, Problem, closest, show
from fairtime.model.jobs import Job
from fairtime.model.pools import format_cards
from fairtime.model.reasons import Code
from fairtime.model.summary import Cards, Record
from fairtime.model.sweeps import Sweep, fold
from fairtime.model.tree import Tree
from fairtime.model.wording import abridged, format_time, plural

_DRIFT = 60.0
"""An estimate can slide with the clock, which is no news to someone who watches."""
_alike = attrgetter("namespace", "kind", "user", "team", "pool", "gpus", "state")


class Selection(NamedTuple):
    namespace: str
    everywhere: bool = False
    team: str | None = None
    user: str | None = None


class Row(Record):
    namespace: str
    kind: str
    name: str
    workload: str | None
    """None until Kueue has made one."""
    user: str | None
    team: str | None
    pool: str | None
    gpus: Cards
    state: Literal["running", "waiting"]
    reason: str
    queued_at: Time
    place: int | None
    start: Start | None
    protected_until: Time | None


class Listing(Record):
    at: Time
    jobs: tuple[Row, ...]
    left_out: int = 0
    """How many waiting jobs, of any namespace, the controller's snapshot has no room for."""
    not_checked: tuple[Unread, ...] = ()
    several_pools: bool = Field(default=False, exclude=True)
    outage: Outage | None = Field(default=None, exclude=True)

    def as_json(self, one_line: bool) -> str:
        result = self.model_dump(by_alias=True, mode="json") | in_json(self.outage)
        return json.dumps(result, indent=None if one_line else 2, ensure_ascii=False)

    def remarks(self) -> Iterator[str]:
        yield from (f"Not read: {gap.what}: {gap.why}." for gap in self.not_checked)
        if self.left_out:
            yield f"The controller's snapshot leaves out {plural(self.left_out, 'job')}, at the ends of long lines."

    def is_like(self, other: "Listing") -> bool:
        def same(row: Row, was: Row) -> bool:
            if row.start and was.start and abs(row.start.at - was.start.at) < _DRIFT:
                row = row.model_copy(update={"start": Start(at=was.start.at, basis=row.start.basis)})
            return row == was

        alike = (len(self.jobs), self.not_checked) == (len(other.jobs), other.not_checked)
        return alike and all(map(same, self.jobs, other.jobs))


def list_jobs(caller: Caller, selection: Selection, controller_namespace: str) -> Listing:
    """Whoever may list only one namespace has that one up to the moment, and the rest as they were last published."""
    caller.gaps.clear()
    current = "" if selection.everywhere and caller.may("list", WORKLOAD, "") else selection.namespace
    reader = LineReader(caller, controller_namespace)
    if not (line := reader.read(current)):
        cause = "; ".join(f"cannot read {gap.what}: {gap.why}" for gap in caller.gaps if gap.what == "BudgetTrees")
        fix = "ask an operator to bind the role fairtime-view to you" if cause else "ask an operator to apply one"
        raise InputError([Problem(cause or "the cluster has no valid BudgetTree", fix)])
    rows = rows_of(line, selection)
    if reader.outage:  # Nobody is there to keep a reserved start.
        rows = tuple(row.model_copy(update={"start": None}) for row in rows)
    return Listing(
        at=line.now,
        jobs=rows,
        left_out=line.published.left_out,
        not_checked=tuple(Unread(what=gap.what, why=gap.why) for gap in caller.gaps),
        several_pools=len(line.published.tree.pools) > 1,
        outage=reader.outage,
    )


def rows_of(line: Line, selection: Selection) -> tuple[Row, ...]:
    """Those that run, then each team's line."""
    teams = None if selection.team is None else _teams_under(line.published.tree, selection.team)
    rows = (
        _row(line, entry)
        for entry in line.published.entries.values()
        if selection.everywhere or entry.workload.namespace == selection.namespace
        if selection.user in (None, entry.user) and (teams is None or entry.team in teams)
    )
    return tuple(sorted(rows, key=_order))


def _teams_under(tree: Tree, name: str) -> Container[str]:
    if teams := tree.team_names_under.get(tree.team_named.get(name, name)):
        return teams
    near = closest(name, tree.top_down)
    fix = f"write {near}" if near else f"name one of {abridged(tree.top_down, 12)}"
    raise InputError([Problem(f"the budget has no team or department {show(name)}", fix, "--team")])


def _row(line: Line, entry: Entry) -> Row:
    prospect, job = line.prospect(entry), entry.job
    kind, _, name = entry.name.partition(" ")
    planned = prospect.reason.code if prospect.reason else _usual_code(job, line.now) if job and entry.running else ""
    basis: Literal["reserved", "estimated"] = "reserved" if prospect.reserved else "estimated"
    return Row(
        namespace=entry.workload.namespace,
        kind=kind,
        name=name.partition("/")[2],
        workload=entry.workload.name or None,
        user=entry.user or None,
        team=entry.team or None,
        pool=entry.pool or None,
        gpus=int(entry.gpus) if entry.gpus == int(entry.gpus) else entry.gpus,
        state="running" if entry.running else "waiting",
        reason=planned or entry.code or "PoolFailed",
        queued_at=entry.queued_at,
        place=prospect.place.position if prospect.place else None,
        start=None if prospect.start is None else Start(at=prospect.start, basis=basis),
        protected_until=_window_end(job) if job and entry.running and not job.spare else None,
    )


def _window_end(job: Job) -> float:
    """As the job and its pods are told it. The policy adds the second to which Kueue rounds an admission."""
    return job.protected_until - Observed.TIME_STEP


def _usual_code(job: Job, now: float) -> str:
    """For a running job that nothing is about to stop."""
    cases = (
        (job.stop_at, Code.NOTICE_GIVEN),
        (job.spare, Code.SPARE),
        (job.idle_gpus, Code.IDLE_GPUS),
        (job.covered, Code.GUARANTEED),
        (job.protected_until > now, Code.PROTECTED),
    )
    return next((code for applies, code in cases if applies), "WindowOver")


def _order(row: Row) -> tuple[object, ...]:
    in_line = row.place is None, row.place or row.protected_until or 0
    return row.state, not row.team, row.pool or "", row.team or "", in_line, row.queued_at, row.name, row.workload or ""


def render(listing: Listing, selection: Selection, unfold: bool = False) -> list[str]:
    if not listing.jobs:
        whose = (f" of {selection.user}" if selection.user else "") + (
            f" in {selection.team}" if selection.team else ""
        )
        return [f"No job{whose} runs or waits{'' if selection.everywhere else f' in namespace {selection.namespace}'}."]
    if unfold:
        sweeps = [Sweep(row.name, [row]) for row in listing.jobs]
    else:
        sweeps = fold(listing.jobs, attrgetter("name"), lambda row: (_alike(row), bool(row.place) or row.reason))
    rows = [_cells(sweep, listing.at) for sweep in sweeps]
    hidden = {"NAMESPACE": not selection.everywhere, "POOL": not listing.several_pools}
    header = [heading for heading in rows[0] if not hidden.get(heading)]
    figures = [header.index("GPUS"), header.index("PLACE")]
    return table(header, [[row[heading] or "-" for heading in header] for row in rows], figures)


def _cells(sweep: Sweep[Row], now: float) -> dict[str, str | None]:
    """A sweep shows the reason and the time of its first job."""
    first, last = sweep.jobs[0], sweep.jobs[-1]
    name = sweep.name if first.kind == "Job" else f"{first.kind.lower()}/{sweep.name}"
    return {
        "NAMESPACE": first.namespace,
        "JOB": name if first is last else f"{name} ({len(sweep.jobs)} jobs)",
        "USER": first.user,
        "TEAM": first.team,
        "POOL": first.pool,
        "GPUS": format_cards(first.gpus),
        "STATE": first.state,
        "PLACE": "-".join(dict.fromkeys(str(each.place) for each in (first, last))) if first.place else None,
        "REASON": first.reason,
        "START": _start(first.start, now) if first.start else None,
        "PROTECTED UNTIL": format_time(first.protected_until) if first.protected_until else None,
    }


def _start(start: Start, now: float) -> str:
    if start.basis == "reserved":
        return f"by {format_time(start.at)}"
    return f"about {format_time(start.at)}" if start.at > now else "about now"
