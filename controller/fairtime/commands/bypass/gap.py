"""Charges for the time in which no leader counted, from what Kueue has noted on the Workloads.

Kueue keeps when a job was last admitted, and when that ended. So each job's latest run is known, for as long as its
Workload exists. The hours go into the daily totals, whose last counted moment is where the next charge begins: nothing
is charged twice, however often this is run or cut short.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from http import HTTPStatus
from typing import Any, NamedTuple

from fairtime.commands.handback.steps import admitted_seconds
from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import WORKLOAD, Key, Kind, Object
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.fields import Ref, conditions, seconds
from fairtime.kueue.observe.owners import KnownOwners
from fairtime.kueue.observe.snapshot import Observation
from fairtime.kueue.observe.workloads import Workload, read_workload
from fairtime.kueue.reader import observe_once
from fairtime.model.durations import DAY, HOUR
from fairtime.model.reasons import Code
from fairtime.model.runs import Ending, JobEnd, JobFacts, JobRecord, Run
from fairtime.model.summary import BudgetSummary, PoolSummary, Summary
from fairtime.model.totals import Totals, day_of, start_of
from fairtime.model.tree import ROOT, Tree
from fairtime.model.wording import format_time, plural
from fairtime.runtime.accounting import Books
from fairtime.runtime.recorder import Holding, RunNews, describe
from fairtime.runtime.totals_store import TotalsStore, gap_batch

_REVIEW = Kind("authentication.k8s.io/v1", "SelfSubjectReview")
_UNSTORED = 600
"""How far back from its last cycle a leader is taken to have counted hours that it never stored, at most."""


class LastRun(NamedTuple):
    number: int
    start: float
    end: float
    """The end of the gap, if it still runs."""
    outcome: str = ""
    ending: Ending | None = None
    """Of its job."""

    def within(self, since: float, until: float) -> float:
        return max(0.0, min(self.end, until) - max(self.start, since))


class Charged(NamedTuple):
    since: float
    until: float
    jobs: int
    gpu_seconds: float

    def describe(self) -> str:
        span = f"from {format_time(self.since)} to {format_time(self.until)}"
        return f"Charged {self.gpu_seconds / HOUR:,.2f} GPU-hours for {plural(self.jobs, 'job')}, {span}."

    def as_json(self) -> Object:
        span = {"since": format_time(self.since), "until": format_time(self.until)}
        return span | {"jobs": self.jobs, "gpuSeconds": round(self.gpu_seconds)}


def charge_gap(api: Api, namespace: str, cluster: ClusterSnapshot, tree: Tree, last_cycle: float) -> Charged | None:
    """From wherever the totals have got to. None if that leaves no time."""
    store, until = TotalsStore(api, namespace), _server_time(api)
    start = max(last_cycle // 1 - _UNSTORED, seconds(cluster.followed.created) if cluster.followed else 0)
    since = max([start, *(totals.through for _, totals in store.read(day_of(start), day_of(until)) if totals)])
    if since >= until:
        return None
    workloads, runs = read_runs(api.items(WORKLOAD), since, until)
    idle = {each.owner for each in workloads.values() if each.uid not in runs}
    owners = KnownOwners(lambda home, ref: None if ref in idle else _owner(api, home, ref))
    observation = observe_once(replace(cluster, workloads=workloads), tree, owners, until)
    days = gap_totals(observation, runs, since, until)
    for day in sorted(days):
        store.add(day, days[day], gap_batch(since, until))
    jobs = {key[0] for totals in days.values() for key in totals.runs.jobs}
    charged = sum(pool.budgets[ROOT].delivered for totals in days.values() for pool in totals.pools.values())
    return Charged(since, until, len(jobs), charged)


def _server_time(api: Api) -> float:
    """The caller's own clock may be off by hours, and those would be charged."""
    return seconds(api.create(_REVIEW, {"metadata": {}})["metadata"]["creationTimestamp"])


def _owner(api: Api, namespace: str, ref: Ref) -> Object | None:
    try:
        return api.get(ref.kind, Key(namespace, ref.name))
    except ApiError as error:
        if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            raise
        return None


def read_runs(objects: Iterable[Object], since: float, until: float) -> tuple[dict[Key, Workload], dict[str, LastRun]]:
    """The jobs that waited or ran in that time, and by uid the runs. One that has finished is shown as it ran."""
    workloads, runs = {}, {}
    for obj in objects:
        finished = conditions(obj).get("Finished")
        ended_at = finished.since if finished and finished.true else None
        if (ended_at is None or ended_at >= since) and (workload := read_workload(_reopened(obj) if ended_at else obj)):
            run = _last_run(obj, workload, since, until)
            if run and finished and ended_at:
                ending = Ending(finished.reason) if finished.reason in list(Ending) else Ending.DELETED
                run = run._replace(end=min(run.end, ended_at), outcome=run.outcome or ending, ending=ending)
            if run and run.start < until and run.end >= since:
                runs[workload.uid] = run if run.end < until else LastRun(run.number, run.start, until)
            if workload.uid in runs or not ended_at:
                workloads[workload.key] = workload
    return workloads, runs


def _reopened(obj: Object) -> Object:
    unfinished = [each for each in obj["status"]["conditions"] if each["type"] != "Finished"]
    return obj | {"status": obj["status"] | {"conditions": unfinished, "reclaimablePods": []}}


def _last_run(obj: Object, workload: Workload, since: float, until: float) -> LastRun | None:
    state, admitted = workload.state, conditions(obj).get("Admitted")
    if not admitted:
        return None
    if admitted.true:
        return LastRun(state.stops, admitted.since, until)
    # Kueue adds up the runs that have ended. fairtime's own sum has those charged for, and any stop of its own.
    stop = state.last_stop if state.last_stop and state.last_stop.at >= since else None
    lasted = admitted_seconds(obj) - (0 if stop else state.ran)
    code = cause.code if (cause := stop or state.stop) else Code.INTERRUPTED
    return LastRun(state.stops - bool(stop), admitted.since - lasted, admitted.since, code) if lasted > 0 else None


class _Ran(NamedTuple):
    facts: JobFacts
    run: LastRun
    cards: float
    queued_at: float


def gap_totals(observation: Observation, runs: Mapping[str, LastRun], since: float, until: float) -> dict[date, Totals]:
    books, tree, ran = Books(), observation.snapshot.tree, list(_sized(observation, runs))
    for begin, end in _days(since, until):
        holdings = [_holding(each, begin, end) for each in ran if each.run.within(begin, end)]
        books.accrue(_on_average(observation, ran, holdings, begin, end), begin, end)
        books.accrue_runs(RunNews(holdings), begin, end)
        books.note_prices(tree, begin)
    for facts, run, _, queued_at in ran:
        pool, team = facts.terms[:2]
        if run.start >= since and facts.terms.window:
            books.count_start(tree, pool, team, run.start, max(0.0, run.start - queued_at))
        if run.outcome and not run.ending:
            books.count_stop(tree, pool, team, run.end, run.outcome)
        if run.outcome:
            ran_before = observation.workloads[facts.id].workload.state.ran
            ended = JobEnd(run.end, run.ending, ran_before + run.end - run.start) if run.ending else None
            books.count_ends([JobRecord(facts, {run.number: Run(run.start, run.end, run.outcome)}, ended)], run.end)
    return books.days


def _sized(observation: Observation, runs: Mapping[str, LastRun]) -> Iterator[_Ran]:
    """Those in fairtime's queues."""
    for uid, run in runs.items():
        info = observation.workloads.get(uid)
        if info and info.queue and (pool := observation.pools.by_name.get(info.pool)):
            facts = describe(info, pool, observation.snapshot.tree, observation.cluster.devices)
            cards = pool.cards(info.job.gpus) if info.job else facts.terms.gpus
            yield _Ran(facts, run, cards, min(run.start, info.job.queued_at if info.job else facts.submitted_at))


def _days(since: float, until: float) -> Iterator[tuple[float, float]]:
    while since < until:
        yield since, (since := min(until, start_of(day_of(since)) + DAY))


def _holding(ran: _Ran, begin: float, end: float) -> Holding:
    facts, run, cards, _ = ran
    mean = cards * run.within(begin, end) / (end - begin)
    return Holding(facts, run.number, Run(run.start, end, "", *((mean, 0) if facts.terms.window else (0, mean))))


def _on_average(
    observation: Observation, ran: Sequence[_Ran], holdings: Sequence[Holding], begin: float, end: float
) -> Summary:
    """What each budget held and waited for over that time, as if it had stood so throughout."""
    snapshot = observation.snapshot
    figures: dict[tuple[str, str], dict[str, Any]] = defaultdict(lambda: defaultdict(float))

    def count(pool: str, team: str, figure: str, cards: float) -> None:
        for budget in snapshot.tree.team_paths.get(team, (team,)):
            figures[pool, budget][figure] += cards

    def wait(pool: str, team: str, cards: float, queued_at: float, started_at: float) -> None:
        count(pool, team, "waiting", cards * LastRun(0, queued_at, started_at).within(begin, end) / (end - begin))

    for facts, _, run in holdings:
        count(*facts.terms[:2], "held", run.charged)
        count(*facts.terms[:2], "spare", run.spare)
    for each in (each for each in ran if each.facts.terms.window):
        wait(*each.facts.terms[:2], each.cards, each.queued_at, each.run.start)
    for info in observation.workloads.values():
        if (job := info.job) and not (job.spare or info.workload.running):
            wait(info.pool, job.team, observation.pools.by_name[info.pool].cards(job.gpus), job.queued_at, end)
    pools = []
    for name, state in snapshot.pools.items():
        tree = snapshot.tree_in(name)
        departed = sorted(budget for pool, budget in figures if pool == name and budget not in tree.by_name)
        budgets = (
            BudgetSummary(
                name=budget,
                parent=tree.by_name[budget].parent if budget in tree.by_name else ROOT,
                share=tree.pool_share.get(budget, 0.0),
                **figures[name, budget],
            )
            for budget in (*tree.top_down, *departed)
        )
        pools.append(PoolSummary(name=name, gpus=state.pool.cards(state.capacity), budgets=tuple(budgets)))
    return Summary(usage_window_seconds=snapshot.tree.rules.usage_window, pools=tuple(pools))
