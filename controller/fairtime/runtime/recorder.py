"""Follows each job from cycle to cycle, and says which runs hold GPUs, what has ended, and what is to be refunded.

Every replica does this, so a standby knows the jobs when it takes over. A run is known by its Workload's uid and by the
number of stops before it, which all replicas agree on, and which a restart does not change.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from fairtime.kueue.lifecycle import Contract
from fairtime.kueue.observe.changes import differing
from fairtime.kueue.observe.devices import Devices
from fairtime.kueue.observe.jobs import WorkloadInfo
from fairtime.kueue.observe.owners import Goal, read_contract, read_goal
from fairtime.kueue.observe.snapshot import Observation
from fairtime.kueue.observe.workloads import Workload
from fairtime.model.credits import Refund
from fairtime.model.errors import InputError
from fairtime.model.jobs import Job
from fairtime.model.plan import Plan
from fairtime.model.pools import Pool
from fairtime.model.reasons import Code
from fairtime.model.runs import Ending, JobEnd, JobFacts, JobRecord, JobTerms, Rest, Run
from fairtime.model.tree import SPARE_QUEUE, Tree

log = logging.getLogger(__name__)


class Holding(NamedTuple):
    """A run that has GPUs now."""

    job: JobFacts
    number: int
    run: Run
    """Its charges are those of one second."""


@dataclass
class RunNews:
    """Of one cycle. The holdings and the rest add up to what its summary says that each team holds."""

    holdings: list[Holding] = field(default_factory=list)
    rest: list[tuple[str, str, Rest, float]] = field(default_factory=list)
    """The pool, the team, what it is for, and the cards."""
    ended: list[JobRecord] = field(default_factory=list)
    """Runs and jobs."""
    refunds: list[tuple[Refund, WorkloadInfo]] = field(default_factory=list)
    whole: bool = True
    """False if an error left something out, so that they may add up to less."""


@dataclass(slots=True)
class _LatestRun:
    number: int
    start: float
    ran_before: float
    end: float
    """Until it has an outcome, when it was last seen."""
    cards: float
    hosts: tuple[str, ...] = ()
    protected_until: float = 0.0
    held: float = 0.0
    """GPU-seconds."""
    failure: Code | None = None
    outcome: str = ""


@dataclass(slots=True)
class _Followed:
    info: WorkloadInfo
    """The latest that had its owner's annotations, which go before the Workload does."""
    pool: Pool
    facts: JobFacts | None = None
    """Fixed at its first start, while all of its pods are still to run."""
    run: _LatestRun | None = None


class Recorder:
    def __init__(self, ending_of: Callable[[str], Ending | None]) -> None:
        self._ending_of = ending_of
        self._followed: dict[str, _Followed] = {}
        self._last_cycle = 0.0
        self._infos: Mapping[str, WorkloadInfo] = {}
        self._left_out: set[str] = set()
        """Followed jobs that a cycle no longer shows, although their Workloads may still be there."""

    def follow(self, observation: Observation, plan: Plan) -> RunNews:
        """Looks only at the jobs that are awake, or differ from when it last looked: it is not shown every cycle."""
        news, infos, pools = RunNews(), observation.workloads, observation.pools.by_name
        changed, self._infos = differing(self._infos, infos), infos
        self._left_out = {uid for uid in self._left_out | changed if uid in self._followed and uid not in infos}
        for uid, info in ({uid: infos[uid] for uid in sorted(changed) if uid in infos} | {**observation.awake}).items():
            job = self._followed.get(uid)
            if info.pool in pools and not job:
                job = self._followed[uid] = _Followed(info, pools[info.pool])
            elif job and info.pool in pools and (info.lineage or not job.info.lineage):
                job.facts = job.facts if job.info.lineage or not info.lineage else None
                job.info, job.pool = info, pools[info.pool]
            if job and (job.run or info.workload.reserved or info.workload.state.turn):
                with _apart(job, news):
                    _advance(job, info, observation, news)
        for uid in self._left_out:
            still_there = observation.cluster.workloads.get(self._followed[uid].info.workload.key)
            if not (still_there and still_there.uid == uid):
                with _apart(job := self._followed.pop(uid), news):
                    self._end(job, observation, news)
        self._add_leavers(observation, news)
        news.rest += _without_jobs(observation, plan)
        self._last_cycle = observation.snapshot.now
        return news

    def _end(self, job: _Followed, observation: Observation, news: RunNews) -> None:
        workload, now = job.info.workload, observation.snapshot.now
        owner = workload.owner.uid if workload.owner and not workload.members else ""
        ending = self._ending_of(workload.uid) or self._ending_of(owner) or Ending.DELETED
        facts, state = _facts(job, observation), workload.state
        if ending is not Ending.DELETED and state.turn and not (job.run and job.run.number == state.stops):
            # It ran from start to end between two cycles, so nobody was charged for it.
            job.run = _LatestRun(state.stops, self._last_cycle, state.ran, now, 0)
        if job.run and not job.run.outcome:
            _close(job, job.run, ending, now, observation, news)
        ran = job.run.ran_before + job.run.end - job.run.start if job.run else state.ran
        news.ended.append(JobRecord(facts, end=JobEnd(now, ending, ran)))

    def _add_leavers(self, observation: Observation, news: RunNews) -> None:
        """A stopped job is charged until its pods have exited."""
        leavers = [
            (state.pool, leaver.charged_to, leaver)
            for state in observation.snapshot.pools.values()
            for host in state.hosts.values()
            for leaver in host.leavers
            if leaver.charged_to
        ]
        stopped = {
            (job.facts.terms.pool, job.facts.terms.team, job.facts.name): (job.facts, job.run)
            for job in (self._followed.values() if leavers else ())
            if job.facts and job.run and job.run.outcome
        }
        for pool, team, leaver in leavers:
            if found := stopped.get((pool.name, team, leaver.name)):
                facts, run = found
                news.holdings.append(
                    Holding(facts, run.number, Run(run.start, run.end, run.outcome, pool.cards(leaver.gpus)))
                )
            else:
                news.rest.append((pool.name, team, Rest.EXITING, pool.cards(leaver.gpus)))


@contextmanager
def _apart(job: _Followed, news: RunNews) -> Iterator[None]:
    """One strange Workload must not cost the others their records and refunds."""
    try:
        yield
    except Exception:
        log.exception("Workload %s could not be recorded.", job.info.workload.key)
        news.whole = False


def _advance(job: _Followed, info: WorkloadInfo, observation: Observation, news: RunNews) -> None:
    workload, now = info.workload, observation.snapshot.now
    running = info.job if workload.running else None
    run = job.run
    if run and not (running and run.number == workload.state.stops):
        _stop(job, run, workload, now, observation, news)
    if running:
        if not run or run.outcome:
            start = min(running.started_at, now)
            run = job.run = _LatestRun(
                workload.state.stops, start, workload.state.ran, start, job.pool.cards(running.gpus)
            )
        _hold(job, run, running, observation, news)
    elif workload.interrupted and not (run and run.number == workload.state.stops):
        # It was stopped before this replica could see it run, as during a restart.
        turn = workload.state.turn
        assert turn
        assert workload.verdict
        start, hosts = (
            workload.verdict.since,
            tuple(placement.host for placement in workload.placements or turn.placements),
        )
        cards = _facts(job, observation).terms.gpus
        job.run = _LatestRun(workload.state.stops, start, workload.state.ran, start, cards, hosts, start + turn.window)
        _stop(job, job.run, workload, workload.eviction.since if workload.eviction else now, observation, news)


def _hold(job: _Followed, run: _LatestRun, running: Job, observation: Observation, news: RunNews) -> None:
    now, facts, cards = observation.snapshot.now, _facts(job, observation), job.pool.cards(running.gpus)
    if (job.pool.name, running.team, running.user) != facts.terms[:3]:
        terms = facts.terms._replace(pool=job.pool.name, team=running.team, user=running.user)
        facts = job.facts = facts._replace(terms=terms)
    run.held += run.cards * (now - run.end)
    run.end, run.cards, run.hosts, run.protected_until = now, cards, tuple(running.gpus_on), running.protected_until
    # Once it is named as a victim it is lost, even if its window ends or its host returns before Kueue stops it.
    run.failure = None if running.yields_to is None else run.failure or _failure(run, now, observation)
    charged, spare = (0, cards) if running.spare else (cards, 0)
    news.holdings.append(Holding(facts, run.number, Run(run.start, now, "", charged, spare)))


def _stop(
    job: _Followed, run: _LatestRun, workload: Workload, at: float, observation: Observation, news: RunNews
) -> None:
    """The cause of a stop that fairtime did not ask for is put on the Workload a cycle later, and told again then."""
    state = workload.state
    stop = state.stop if state.stops == run.number else state.last_stop if state.stops == run.number + 1 else None
    if not run.outcome:
        _close(job, run, stop.code if stop else Code.INTERRUPTED, at, observation, news)
    elif stop and run.outcome == Code.INTERRUPTED != stop.code:
        run.outcome = stop.code
        news.ended.append(_record(job, run, observation))


def _close(job: _Followed, run: _LatestRun, outcome: str, at: float, observation: Observation, news: RunNews) -> None:
    run.held += run.cards * max(0.0, at - run.end)
    run.end = max(at, run.start)
    failure = None if outcome == Ending.SUCCEEDED else run.failure or _failure(run, at, observation)
    run.outcome = failure or outcome
    news.ended.append(_record(job, run, observation))
    if failure and run.held > 0:
        news.refunds.append((_refund(_facts(job, observation), run, observation.snapshot.tree), job.info))


def _failure(run: _LatestRun, at: float, observation: Observation) -> Code | None:
    """What has befallen a host of a run that is inside its window.

    Only the Nodes are believed, since a job's owner can make its pods and its Workload end in any way at all.
    """
    if at >= run.protected_until:
        return None
    nodes = [node for node in observation.cluster.nodes if node.host in run.hosts]
    if any(node.drain and node.drain.dead for node in nodes):
        return Code.DRAINED_NOW
    return Code.HOST_LOST if set(run.hosts) - {node.host for node in nodes if node.ready} else None


def _refund(job: JobFacts, run: _LatestRun, tree: Tree) -> Refund:
    """Of one window cap at most. Otherwise a job that kept extending its window would be insured for all its life."""
    pool, team, user = job.terms[:3]
    start = max(run.start, run.end - max(job.terms.window, tree.rules_for(pool, team).max_window))
    gpu_seconds = run.held * (run.end - start) / (run.end - run.start)
    return Refund(job.id, run.number, job.name, pool, team, user or "", start, run.end, gpu_seconds, run.outcome)


def _record(job: _Followed, run: _LatestRun, observation: Observation) -> JobRecord:
    return JobRecord(_facts(job, observation), {run.number: Run(run.start, run.end, run.outcome)})


def _facts(job: _Followed, observation: Observation) -> JobFacts:
    job.facts = job.facts or describe(job.info, job.pool, observation.snapshot.tree, observation.cluster.devices)
    return job.facts


def _without_jobs(observation: Observation, plan: Plan) -> Iterator[tuple[str, str, Rest, float]]:
    for name, state in observation.snapshot.pools.items():
        for team, gpus in state.inherited.items():
            yield name, team, Rest.INHERITED, state.pool.cards(gpus)
        for allotment in plan[name].allotments:
            if allotment.reservation.holder and allotment.unused:
                yield name, allotment.reservation.holder, Rest.RESERVED, state.pool.cards(allotment.unused)


def describe(info: WorkloadInfo, pool: Pool, tree: Tree, devices: Devices) -> JobFacts:
    """Also of a job that is not in line. A term that cannot be read is taken at its default."""
    workload, team = info.workload, info.team(tree)
    rules, turn, goal = tree.rules_for(pool.name, team), workload.state.turn, Goal()
    contract = Contract(0 if info.queue == SPARE_QUEUE else rules.default_window)
    with suppress(InputError):
        contract = read_contract(info.layers, rules, info.queue == SPARE_QUEUE)
    with suppress(InputError):
        goal = read_goal(info.layers)
    if turn and not turn.extended:
        contract = Contract(turn.window, turn.resumable)
    asked = [
        (each.pods, Counter(dict(each.requests)) + devices.asked(workload.key.namespace, each.templates))
        for each in workload.pod_sets
    ]
    terms = JobTerms(
        pool=pool.name,
        team=team,
        user=info.user,
        pods=tuple((pods, sum(each[resource] for resource in pool.costs)) for pods, each in asked),
        gpus=pool.cards(sum(pods * pool.units_of(each) for pods, each in asked)),
        window=contract.window,
        resumable=contract.resumable,
        guaranteed=goal.guaranteed,
        priority=info.job.priority if info.job else goal.priority or 0,
        expected=goal.expected_runtime,
        rack=_rack(workload, pool),
    )
    return JobFacts(workload.uid, info.name, str(workload.key), terms, workload.created_at, goal.deadline)


def _rack(workload: Workload, pool: Pool) -> str | None:
    """What its pods ask of the pool's narrowest level."""
    requests, rack = [each.topology for each in workload.pod_sets], pool.topology[-1:]
    if any(each.required in rack for each in requests):
        return "required"
    return "preferred" if any(each.preferred in rack for each in requests) else None
