"""When each waiting job will probably start. It decides nothing: no part of a cycle reads it.

The pool is played forward in counts of GPUs, with no new jobs and with today's targets. At each step:

    jobs end, as `_Lengths` guesses, and windows end
    reserved jobs start if there is room, or if their time has come
    debug jobs, holders of dated reservations and owed jobs start, and may stop other teams' jobs
    the rest take the free GPUs, or a teammate's place
    spare jobs take what is left

docs/concepts/estimates.md says what that leaves out, and how good it is.
"""

import heapq
import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count

from fairtime.model.jobs import Job
from fairtime.model.plan import PoolPlan
from fairtime.model.reasons import Code
from fairtime.model.snapshot import HOSTS_TAKE, Snapshot, seniority
from fairtime.model.tree import Limit, Rules
from fairtime.policy import tuning
from fairtime.policy.order import is_debug, urgency
from fairtime.policy.targets import Accounts

STEP = 1 / 96
"""Of the window cap: five minutes. What happens within a step happens at its end."""
MOST_LOOKS = 600_000
"""At lines and jobs. Whoever has not started by then gets no estimate. It is a count, so that the result repeats."""

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def estimate_starts(
    snapshot: Snapshot, pool: str, plan: PoolPlan, only: Collection[str] | None = None
) -> dict[str, float]:
    """Unix times by job id, none before now or after a reserved start. A job that waiting will not start has none.

    `plan` must have reasons. With `only`, it stops as soon as it has the times of those jobs.
    """
    if plan.failure:
        return {}
    now, withdrawn = snapshot.now, {each.job.id for each in plan.withdrawals}
    turns = chain(snapshot.pools[pool].starting.values(), (start.job for start in plan.starts))
    chosen = {job.id: job for job in turns if job.id not in withdrawn}
    starts = dict.fromkeys(chosen, now)
    wanted = set(plan.reasons if only is None else only) - starts.keys()
    for job, at in _Forecast(snapshot, pool, plan, chosen).play() if wanted else ():
        starts[job.id] = max(now, at)
        wanted.discard(job.id)
        if not wanted:
            break
    return {name: max(now, each.at) for name, each in plan.reservations.items() if name in wanted} | starts


class _Lengths:
    """Guesses how much longer jobs run.

    Unless its owner says, a job has an even chance of ending within its window plus the time that it has run. Jobs
    that are alike do not all end together, so they get chances that are evenly spread, from the middle one on.
    """

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._chances = ((0.5 + number * _GOLDEN_RATIO) % 1 for number in count())

    def left(self, job: Job, age: float) -> float:
        if job.timed and job.remaining > age:
            return job.remaining - age
        if is_debug(job, self._rules) and age < job.window:
            return (job.window - age) / 2
        half_life = (job.window or self._rules.default_window) + age
        return half_life * -math.log2(1 - next(self._chances))


@dataclass(eq=False, slots=True)
class _Run:
    job: Job
    start: float
    frees: int
    """Its GPUs on hosts that are in service."""


@dataclass(slots=True)
class _Step:
    ends: list[_Run] = field(default_factory=list)
    windows_end: list[_Run] = field(default_factory=list)
    teams: set[str] = field(default_factory=set)
    """Those in which a job may have gained the right to a teammate's place."""


@dataclass(slots=True)
class _Line:
    """A team's waiting jobs of one class, each with its place, in lanes that the forecast cannot tell apart."""

    lanes: dict[Hashable, deque[tuple[int, Job]]] = field(default_factory=lambda: defaultdict(deque))
    smallest: float = math.inf


_Starts = Iterator[tuple[Job, float]]
_Victims = Callable[[Job], Iterable[_Run] | None]
"""Whom a job may stop, in order. None if it is not to start at all."""


class _Forecast:
    """A pool as it will be at the end of each step. `chosen` are the jobs whose turn it is now, by id."""

    def __init__(self, snapshot: Snapshot, pool: str, plan: PoolPlan, chosen: Mapping[str, Job]) -> None:
        state, tree = snapshot.pools[pool], snapshot.tree_in(pool)
        self._state, self._tree, self._plan, self._paused = state, tree, plan, snapshot.paused
        self._accounts, self._cap = Accounts(tree, state, snapshot.usage), tree.rules.max_window
        self._lengths = _Lengths(tree.rules)
        self._now, self._looks, self._chosen = snapshot.now, 0, chosen
        self._step = math.floor(self._now / (STEP * self._cap))
        self._steps: dict[int, _Step] = {}
        self._agenda: list[int] = []
        """The keys of `_steps`, as a heap."""
        self._runs: set[_Run] = set()
        self._stoppable: dict[str, dict[_Run, None]] = defaultdict(dict)
        """Budgeted jobs whose windows are over, by team."""
        self._free, self._spare = state.capacity, 0
        """What spare jobs hold counts as free for all others."""
        self._held: Counter[Hashable] = Counter(state.inherited)
        """By team, by team and user, and by limit."""
        self._debug, self._budgeted, self._spares = (defaultdict[str, _Line](_Line) for _ in range(3))
        self._reserved: list[Job] = []
        self._dated = [
            (each.reservation, sum([gpus for host, gpus in each.hosts.items() if host in state.free]))
            for each in plan.allotments
        ]
        """Each dated reservation, with its GPUs that are in service."""
        for dated, _ in self._dated:
            self._at(dated.start)
            self._at(dated.end)

    def play(self) -> _Starts:
        state, leaving = self._state, {stop.job.id for stop in self._plan.stops}
        for job in sorted(state.running.values(), key=seniority):
            if job.id not in leaving:
                self._run(job, job.started_at)
        for job in sorted(self._chosen.values(), key=seniority):
            self._run(job, self._now)
        yield from self._line_up()
        while self._agenda and self._looks < MOST_LOOKS:
            self._step = heapq.heappop(self._agenda)
            self._now, step = self._step * STEP * self._cap, self._steps.pop(self._step)
            for run in step.ends:
                self._end(run)
            for run in step.windows_end:
                if run in self._runs and not self._paused:
                    self._stoppable[run.job.team][run] = None
                    step.teams.add(run.job.team)
            yield from self._serve(step.teams)

    def _line_up(self) -> _Starts:
        """Gives the times of those that only wait for hosts to come or come back, or for a new month."""
        plan, rank = self._plan, self._accounts.ledger.rank
        budgeted = (plan.lines[team] for team in sorted(plan.lines, key=lambda team: (rank.get(team, ()), team)))
        spare = (job for line in self._state.spare_lines.values() for lane in line.values() for job in lane)
        for place, job in enumerate(chain(*budgeted, sorted(spare, key=seniority))):
            if job.id in self._chosen:
                continue
            reason = plan.reasons[job.id]
            if job.id in plan.reservations:
                self._reserved.append(job)
                self._at(plan.reservations[job.id].at)
            elif reason.code is Code.AWAITING_HOSTS:
                yield job, self._now + HOSTS_TAKE
            elif reason.code is Code.AT_MONTHLY_LIMIT or job.id in plan.growth.jobs or not self._accounts.can_run(job):
                yield from [(job, reason.expected_at)] if reason.expected_at else ()
            elif job.gpus and not job.idle_only and not reason.scarce:  # Otherwise GPUs are not what it waits for.
                self._enter(job, place, reason.retry_at)

    def _enter(self, job: Job, place: int, not_before: float | None) -> None:
        lines = self._spares if job.spare else self._debug if is_debug(job, self._tree.rules) else self._budgeted
        line, alike = lines[job.team], (job.user, job.gpus, job.window, job.has_run, self._is_urgent(job), not_before)
        line.lanes[alike].append((place, job))
        line.smallest = min(line.smallest, job.gpus)
        if not_before:
            self._at(not_before)
        if not job.spare and (due := job.queued_at + self._patience(job)) > self._now:
            self._at(due).teams.add(job.team)

    def _serve(self, teams: Collection[str]) -> _Starts:
        yield from self._serve_reserved()
        for team in list(self._debug):
            yield from self._walk(self._debug, team, self._anyone)
        for dated, gpus in self._dated:
            if dated.holder and dated.holds(self._now):
                yield from self._walk(self._budgeted, dated.holder, partial(self._anyone_within, gpus))
        yield from self._serve_owed()
        yield from self._serve_on_free_gpus(self._budgeted)
        for team in sorted(teams):
            if self._stoppable[team]:
                yield from self._walk(self._budgeted, team, self._teammates)
        if self._free > self._spare:
            yield from self._serve_on_free_gpus(self._spares)

    def _serve_reserved(self) -> _Starts:
        for job in list(self._reserved):
            reservation = self._plan.reservations[job.id]
            if reservation.at <= self._now:
                for run in sorted(self._anyone(job), key=lambda run: run.job.id not in reservation.victims):
                    if self._free < job.gpus:
                        self._end(run)
            elif not self._make_room(job, self._not_owed()):
                continue
            self._reserved.remove(job)
            self._run(job, self._now)
            yield job, min(self._now, reservation.at)

    def _serve_owed(self) -> _Starts:
        room, targets = self._free + sum([run.frees for run in self._not_owed()]), self._plan.targets

        def victims(job: Job) -> Iterable[_Run] | None:
            held = self._held[job.team]
            return self._not_owed() if job.gpus <= room and self._accounts.is_owed(job, held, not held) else None

        for team, line in list(self._budgeted.items()) if room > 0 else ():
            self._looks += 1
            if line.smallest <= room and self._held[team] <= targets.get(team, 0):
                for job, at in self._walk(self._budgeted, team, victims):
                    room -= job.gpus
                    yield job, at

    def _serve_on_free_gpus(self, lines: dict[str, _Line]) -> _Starts:
        for team, line in list(lines.items()) if self._free > 0 else ():
            self._looks += 1
            if line.smallest <= self._free:
                yield from self._walk(lines, team, lambda job: () if job.gpus <= self._free else None)

    def _walk(self, lines: dict[str, _Line], team: str, victims: _Victims) -> _Starts:
        """Starts those of a team's jobs that can, in order. If the first of a lane cannot, none of it can."""
        if not (line := lines.get(team)):
            return
        heap = [(lane[0][0], key) for key, lane in line.lanes.items()]
        heapq.heapify(heap)
        while heap:
            self._looks += 1
            lane = line.lanes[key := heapq.heappop(heap)[1]]
            job = lane[0][1]
            if (whom := victims(job)) is not None and self._make_room(job, whom):
                lane.popleft()
                if lane:
                    heapq.heappush(heap, (lane[0][0], key))
                else:
                    del line.lanes[key]
                    line.smallest = min([each[0][1].gpus for each in line.lanes.values()], default=math.inf)
                self._run(job, self._now)
                yield job, self._now
        if not line.lanes:
            del lines[team]

    def _anyone(self, _: Job) -> Iterator[_Run]:
        return chain.from_iterable(self._stoppable.values())

    def _anyone_within(self, reserved: int, job: Job) -> Iterator[_Run] | None:
        return self._anyone(job) if self._held[job.team] + job.gpus <= reserved else None

    def _not_owed(self) -> Iterator[_Run]:
        for team, runs in self._stoppable.items():
            self._looks += 1
            over = self._held[team] - self._plan.targets.get(team, 0)
            for run in runs:
                if over <= 0:
                    break
                if over > tuning.OWED_PART * run.job.gpus:
                    over -= run.job.gpus
                    yield run

    def _teammates(self, job: Job) -> Iterator[_Run]:
        """Other users' jobs if it has its user's turn, and its own user's if it is urgent or has waited long."""
        now, targets, patience = self._now, self._plan.user_targets.get(job.team, {}), self._patience(job)
        held = self._held[job.team, job.user]
        has_turn = len(targets) > 1 and (not held or held + tuning.OWED_PART * job.gpus <= targets.get(job.user, 0))
        urgent = self._is_urgent(job)
        for run in self._stoppable[job.team] if has_turn or urgent or job.queued_at + patience <= now else ():
            self._looks += 1
            other = run.job
            if other.user != job.user:
                if has_turn and self._held[job.team, other.user] > targets.get(other.user, 0):
                    yield run
            elif max(job.queued_at, run.start) + patience <= now or (urgent and not self._is_urgent(other)):
                yield run

    def _is_urgent(self, job: Job) -> bool:
        return job.deadline is not None and urgency(job, self._tree.rules, self._now) is not None

    def _patience(self, job: Job) -> float:
        return self._cap * (tuning.RERUN_PATIENCE if job.has_run else 1)

    def _make_room(self, job: Job, victims: Iterable[_Run]) -> bool:
        """Stops as many as it takes to fit the pool and the job's limits, or nobody if all would not do."""
        if (self._plan.reasons[job.id].retry_at or 0) > self._now:
            return False
        short = job.gpus + self._closed_to(job) - self._free
        excess = ((limit, self._held[limit] + job.gpus - limit.gpus) for limit in self._limits_on(job))
        over, chosen = {limit: gpus for limit, gpus in excess if gpus > 0}, []
        for run in victims if short > 0 or over else ():
            self._looks += 1
            shared = over.keys() & self._limits_on(run.job)
            if short > 0 or shared:
                chosen.append(run)
                short -= run.frees
            for limit in shared:
                if (left := over.pop(limit) - run.job.gpus) > 0:
                    over[limit] = left
            if short <= 0 and not over:
                break
        if short > 0 or over:
            return False
        for run in chosen:
            self._end(run)
        return True

    def _closed_to(self, job: Job) -> int:
        """The free GPUs that dated reservations need within its window, and for a spare job those of others."""
        closed = self._spare if job.spare else 0
        for dated, gpus in self._dated:
            in_the_way = dated.holder != job.team and not (dated.holder and job.spare)
            if in_the_way and dated.start <= self._now + job.window + job.notice and self._now < dated.end:
                closed += max(0, gpus - self._held[dated.holder])
        return closed

    def _limits_on(self, job: Job) -> list[Limit]:
        return [] if job.spare else self._tree.limits_on(job.team, job.user)

    def _run(self, job: Job, start: float) -> None:
        lost = sum([gpus for host, gpus in job.gpus_on.items() if host not in self._state.free])
        self._runs.add(run := _Run(job, start, job.gpus - lost))
        self._count(run, +1)
        if job.id in self._plan.covered:
            return
        end = self._now + self._lengths.left(job, max(0.0, self._now - start))
        self._at(end).ends.append(run)
        if not job.spare and (stoppable := start + job.window + job.notice) < end:
            self._at(stoppable).windows_end.append(run)
            if self._now < start + self._cap < end:
                self._at(start + self._cap).teams.add(job.team)

    def _end(self, run: _Run) -> None:
        if run in self._runs:
            self._runs.remove(run)
            self._stoppable[run.job.team].pop(run, None)
            self._count(run, -1)

    def _count(self, run: _Run, sign: int) -> None:
        job = run.job
        if job.spare:
            self._spare += sign * run.frees
            return
        self._free -= sign * run.frees
        for account in (job.team, (job.team, job.user), *self._limits_on(job)):
            self._held[account] += sign * job.gpus

    def _at(self, time: float) -> _Step:
        """The first step to come that ends no sooner. One for a time that never comes is not played."""
        if time == math.inf:
            return _Step()
        number = max(self._step + 1, math.ceil(round(time / (STEP * self._cap), 6)))
        if number not in self._steps:
            self._steps[number] = _Step()
            heapq.heappush(self._agenda, number)
        return self._steps[number]
