"""`fairtime report --scenario`: the jobs of some days, as a scenario that `fairtime simulate` plays.

Jobs that have ended come from the record of runs. The Workloads add those that have not, and those that the record
does not have yet, or never had.
"""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date, timedelta
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple

from fairtime.commands.display import say, warn
from fairtime.commands.outage import in_json, warn_of_outage
from fairtime.commands.report.period import describe_folded, describe_missing_runs, lacks_runs, last_good
from fairtime.commands.report.racks import with_racks
from fairtime.commands.report.workloads import WorkloadRecords
from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import NODE
from fairtime.kueue.observe.devices import Devices
from fairtime.kueue.observe.nodes import Pools, read_node
from fairtime.kueue.reader import connected, followed_tree, list_devices
from fairtime.model.durations import DAY
from fairtime.model.errors import InputError, Problem
from fairtime.model.runs import Ending, Fold, FoldKey, JobEnd, JobFacts, JobRecord, Run, RunLog, joined
from fairtime.model.totals import Totals, day_of, start_of
from fairtime.model.tree import Tree
from fairtime.model.wording import format_time, plural
from fairtime.runtime.totals_store import TotalsStore
from fairtime.simulator.files import write_scenario
from fairtime.simulator.recording import UNKNOWN, PastJob, Recording, record
from fairtime.simulator.scenario import HostGroup, RackNeed, unplayable


class PastJobs(NamedTuple):
    jobs: list[PastJob]
    rack_needs: dict[str, RackNeed]
    """By job."""
    left_out: Counter[str]
    caveats: list[str]


def recorded_scenario(api: Api, namespace: str, since: float, until: float) -> Recording | None:
    """Of the jobs between two times, with the tree in force and today's hosts and racks. None if there is no job."""
    now, draft = time.time(), followed_tree(api).draft
    in_force = draft if draft.tree else last_good(api, namespace)[1]
    if not (tree := in_force and in_force.tree):
        raise InputError(draft.problems)
    devices = _devices(api, tree)
    pools = todays_pools(api, tree, devices)
    live = list(WorkloadRecords(api, tree, devices, now).read())
    days, refusals = {}, []
    try:  # A job of the period may end at any time after it.
        days = dict(TotalsStore(api, namespace).read(day_of(max(0, since)), day_of(now), runs=True))
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:  # Before there was a record, a scenario needed no such right.
            raise
        refusals = [
            f"Jobs that are gone are missing: the record of runs needs the right to list ConfigMaps in {namespace}."
        ]
    past = past_jobs(tree, days, live, since, until)
    if not past.jobs:
        return None
    made = record(tree, host_groups(pools), past.jobs, since, now, until)
    scenario = with_racks(made.scenario, pools, past.rack_needs)
    return made._replace(
        scenario=scenario, left_out=made.left_out + past.left_out, caveats=tuple(refusals or past.caveats)
    )


def past_jobs(
    tree: Tree, days: Mapping[date, Totals | None], live: Iterable[JobRecord], since: float, until: float
) -> PastJobs:
    log = RunLog()
    for totals in filter(None, days.values()):
        log.add(totals.runs)
    past = PastJobs([], {}, Counter(), [])
    folded = [job for key, fold in log.folds.items() for job in _unfolded(key, fold)]
    names = Counter[str]()
    for each in (*_known_by_name(log, live), *folded):
        if not (job := _in_period(each, since, until)):
            continue
        names[job.name] += 1  # A StatefulSet that is made again gets the same Workload name.
        name = job.name if names[job.name] == 1 else f"{job.name}-{names[job.name]}"
        if job.team not in tree.team_named or job.pool not in tree.in_pool:
            past.left_out["of a team or a pool that the tree no longer has"] += 1
        elif not job.pod_gpus:
            past.left_out["of which only the hours are on record"] += 1
        else:
            past.jobs.append(replace(job, name=name, team=tree.team_named[job.team]))
            past.rack_needs.update({name: RackNeed(rack)} if (rack := each.facts.terms.rack) else {})
    if missing := list(_days_without_runs(days, since, until)):
        past.caveats.append(f"{describe_missing_runs(missing)}: jobs of that time that are gone are missing.")
    elif not log.covered:
        past.caveats.append("There is no record of runs for these days: jobs that are gone are missing.")
    if count := sum(since <= job.facts.submitted_at < until for job in folded):
        past.caveats.append(f"{describe_folded(count)}: they are spread evenly, with their mean length.")
    return past


def _days_without_runs(days: Mapping[date, Totals | None], since: float, until: float) -> Iterator[date]:
    """Up to the latest that is stored: a day is first written some minutes after it begins."""
    day, latest = day_of(max(0, since)), max(days, default=date.min)
    while day <= latest and start_of(day) < until:
        if not (totals := days.get(day)) or lacks_runs(totals):
            yield day
        day += timedelta(1)


def _known_by_name(log: RunLog, live: Iterable[JobRecord]) -> Iterator[JobRecord]:
    """Each job once, and none that the folds stand for."""
    records = {uid: joined(entries) for uid, entries in log.by_id().items()}
    present = {each.facts.id: each for each in live}
    folds = defaultdict(list)
    for key, fold in log.folds.items():
        folds[key.terms.pool, key.terms.team].append(fold)

    def in_a_fold(job: JobRecord) -> bool:
        of_its_team = folds[job.facts.terms.pool, job.facts.terms.team]
        return any(fold.jobs and fold.first <= job.facts.submitted_at <= fold.last for fold in of_its_team)

    for uid in records | present:
        stored, found = records.get(uid), present.get(uid)
        if stored and stored.end:
            yield stored
        elif found and not (found.end and found.end.at <= log.through and in_a_fold(found)):
            yield _together(stored, found) if stored else found
        elif stored and not found and not in_a_fold(stored):  # It went while nobody was recording.
            yield replace(stored, end=JobEnd(stored.seen_at, Ending.DELETED, stored.ran))


def _together(stored: JobRecord, found: JobRecord) -> JobRecord:
    """The record knows when its earlier runs were, and the Workload how its present one stands."""
    present = {number: run for number, run in found.runs.items() if not run.outcome}
    return JobRecord(stored.facts, stored.runs | present, found.end)


def _unfolded(key: FoldKey, fold: Fold) -> Iterator[JobRecord]:
    for index in range(fold.jobs):
        at, ran = fold.first + (fold.last - fold.first) * index / max(1, fold.jobs - 1), fold.ran / fold.jobs
        start = at + fold.waited / fold.jobs
        facts = JobFacts("", "", f"{key.terms.team}/folded", key.terms, at)
        yield JobRecord(facts, {0: Run(start, start + ran)} if ran else {}, JobEnd(start + ran, Ending.SUCCEEDED, ran))


def _in_period(job: JobRecord, since: float, until: float) -> PastJob | None:
    """One that was submitted earlier and ran in the period comes at its start, with the work that it had left."""
    facts, terms, ran = job.facts, job.facts.terms, job.ran
    if facts.submitted_at < since:
        ran = sum(max(0.0, run.end - max(run.start, since)) for run in job.runs.values())
    if facts.submitted_at >= until or (facts.submitted_at < since and not ran):
        return None
    return PastJob(
        name=facts.workload,
        team=terms.team,
        pool=terms.pool,
        submitted_at=max(since, facts.submitted_at),
        pod_gpus=terms.pods,
        window=terms.window,
        resumable=terms.resumable,
        ran=ran,
        finished=job.end is not None,
        deadline=facts.deadline,
        expected=terms.expected,
        guaranteed=terms.guaranteed,
        user=terms.user or "",
        priority=terms.priority,
        started_at=job.started_at,
    )


def export(
    folder: Path, period: tuple[date, date], kubeconfig: Path | None, context: str | None, namespace: str, as_json: bool
) -> None:
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError([Problem("it is not empty", "name a new folder", str(folder))])
        with connected(kubeconfig, context) as api:
            outage = warn_of_outage(api, namespace)
            made = recorded_scenario(api, namespace, start_of(period[0]), start_of(period[1]) + DAY)
        if not made:
            raise InputError([Problem("no job from these days is known", "widen --from and --to", "--scenario")])
        write_scenario(made.scenario, folder)
    except OSError as error:
        raise InputError(
            [Problem(f"cannot write there ({error.strerror})", "name a new folder", str(folder))]
        ) from None
    jobs, start = len(made.scenario.jobs), format_time(made.start)
    if as_json:
        counts = {"jobs": jobs, "guessedDurations": made.guessed, "leftOut": made.left_out}
        print(
            json.dumps(
                {"folder": str(folder), "start": start, **counts, "unknown": UNKNOWN} | in_json(outage), indent=2
            )
        )
        for caveat in made.caveats:
            warn(caveat)
        return
    say(
        f"Wrote {plural(jobs, 'job')} to {folder}, from {start} on. Unfinished, with a guessed length: {made.guessed}.",
        *(f"Left out: {plural(count, 'job')} {cause}." for cause, count in made.left_out.items()),
        *made.caveats,
        f"The cluster cannot tell: {'; '.join(UNKNOWN)}.",
    )


def todays_pools(api: Api, tree: Tree, devices: Devices | None = None) -> Pools:
    return Pools(tree, (devices or _devices(api, tree)).on_nodes(map(read_node, api.items(NODE))))


def _devices(api: Api, tree: Tree) -> Devices:
    devices = list_devices(api) if any(pool.device_class for pool in tree.pools) else Devices()
    if devices.forbidden:
        raise ApiError(HTTPStatus.FORBIDDEN, devices.forbidden)
    return devices


def host_groups(pools: Pools) -> list[HostGroup]:
    """Those of the pools that a scenario can play. One that grows is at its largest."""
    groups = []
    for pool in (pool for pool in pools.by_name.values() if not unplayable(pool)):
        sizes = Counter(sum(node.allocatable.get(name, 0) for name in pool.costs) for node in pools.nodes[pool.name])
        if (grows := pool.autoscaling) and (more := grows.max_hosts - (sizes.total() - sizes[0])) > 0:
            sizes[pool.units_of(grows.host_resources)] += more
        groups += [HostGroup(pool.name, hosts, gpus) for gpus, hosts in sorted(sizes.items()) if gpus]
    return groups
