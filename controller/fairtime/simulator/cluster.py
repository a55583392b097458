"""The world in which a scenario is played: virtual time, a pool's hosts, its queues, and the meter of its usage.

Only `Cluster` knows how long a job needs. The drivers learn it when the job ends, as a controller would.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from random import Random
from typing import Any, Generic, NamedTuple, TypeVar, TypeVarTuple

from fairtime.model.credits import credited
from fairtime.model.pools import Pool
from fairtime.model.tree import ROOT, Tree
from fairtime.model.usage import READINGS_PER_WINDOW, Usage
from fairtime.simulator.kueue import Cohort, Placement, Preempt, Queue
from fairtime.simulator.scenario import Scenario, Submission
from fairtime.simulator.schedule import Outcome, Run, Schedule

_Arguments = TypeVarTuple("_Arguments")
_Key = TypeVar("_Key")

_JITTER = 0.5
"""A handover takes up to this part more or less than the scenario's mean."""
_PLACING = 0.6
"""The part of a handover that passes before Kueue has placed the job. It is a round figure, not a fitted one."""
_SHORTEST_STEP = 1.0
"""Between two readings of usage."""


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._events: list[tuple[float, int, Callable[..., None], Any]] = []
        self._order = count()

    def at(self, time: float, action: Callable[[*_Arguments], None], *arguments: *_Arguments) -> None:
        """Events of the same instant happen in the order in which they were set."""
        heappush(self._events, (max(time, self.now), next(self._order), action, arguments))

    def instants(self, end: float) -> Iterator[float]:
        """Runs the events up to `end`, and pauses after the last of each instant."""
        events = self._events
        while events and events[0][0] <= end:
            now = self.now = events[0][0]
            while events and events[0][0] == now:
                _, _, action, arguments = heappop(events)
                action(*arguments)
            yield now
        self.now = end


class Handover(NamedTuple):
    """The two stages between a job's being chosen and its start, in seconds."""

    placing: float
    """Until Kueue has stopped its victims and reserved its hosts. Handovers that clash with it wait meanwhile."""
    admitting: float


@dataclass(frozen=True)
class Delays:
    """What a real control plane was seen to take. The model draws from these samples, where there are any."""

    arrivals: Sequence[float] = ()
    """From a job's submission until the controller has it in line."""
    departures: Sequence[float] = ()
    """From the end of its work until its Workload has gone."""
    handovers: Sequence[Handover] = ()
    """They replace the scenario's `handover_seconds`."""
    preemptions: Sequence[Handover] = ()
    """Likewise, for handovers that have victims."""
    cycles: Sequence[float] = ()
    """From one cycle of the controller to the next. With none, it acts on everything at once."""


NO_DELAYS = Delays()


class _Stretch(NamedTuple):
    job: Submission
    start: float
    productive_from: float
    done_at: float
    placement: Placement


class Cluster:
    def __init__(
        self, scenario: Scenario, pool: Pool, clock: Clock, schedule: Schedule, seed: int, delays: Delays
    ) -> None:
        self.tree, self.pool, self.clock, self.schedule = scenario.played_tree, pool, clock, schedule
        self._restart, self.mean_handover = scenario.restart_seconds, scenario.handover_seconds
        self.delays, self.sample = delays, scenario.sample
        self._random = Random(f"{seed} {pool.name}")
        self.names = {n: scenario.host_name(n) for n, group in enumerate(scenario.hosts) if group.pool == pool.name}
        """By host number."""
        self.gpus = {name: scenario.hosts[number].gpus for number, name in self.names.items()}
        self.labels = {name: scenario.host_labels(number) for number, name in self.names.items()}
        self.racks = {name: scenario.rack_of(number) for number, name in self.names.items()}
        self.sick: dict[str, float] = {}
        """Each host that is, and since when."""
        self.busy = dict.fromkeys(self.gpus, 0)
        """The GPUs that pods have, by host."""
        self._numbers = {name: number for number, name in self.names.items()}
        self._running: dict[str, _Stretch] = {}
        self._exiting: dict[str, tuple[_Stretch, float]] = {}
        """Stopped jobs, each with the time at which its pods will have gone."""
        self._left: dict[str, float] = {}
        """The work that each stopped job still has to do."""

    @property
    def pool_tree(self) -> Tree:
        """With the shares in this pool, before any grants."""
        return self.tree.in_pool[self.pool.name]

    def draw(self, samples: Sequence[float]) -> float:
        """One of some `delays`."""
        return self._random.choice(samples) if samples else 0.0

    def handover(self, preempts: bool = False) -> Handover:
        if samples := (preempts and self.delays.preemptions) or self.delays.handovers:
            return self._random.choice(samples)
        seconds = self.mean_handover * self._random.uniform(1 - _JITTER, 1 + _JITTER)
        return Handover(_PLACING * seconds, (1 - _PLACING) * seconds)

    def healthy(self, placement: Placement) -> bool:
        return not self.sick or all(host not in self.sick for host, _ in placement)

    def is_running(self, job: str) -> bool:
        return job in self._running

    def exiting_on(self, host: str) -> list[tuple[Submission, int]]:
        """The stopped jobs that still have GPUs there, and how many."""
        stretches = (stretch for stretch, _ in self._exiting.values())
        return [(job, pods * job.gpus_per_pod) for job, *_, where in stretches for on, pods in where if on == host]

    def blocked_until(self, job: Submission, placement: Placement) -> float | None:
        """If pods that are exiting, its own or others, keep it from starting: when the next of them will have gone."""
        if not self._exiting:
            return None
        crowded = any(self.busy[host] + pods * job.gpus_per_pod > self.gpus[host] for host, pods in placement)
        return min(at for _, at in self._exiting.values()) if crowded or job.job in self._exiting else None

    def start(self, job: Submission, placement: Placement, finished: Callable[[str], None]) -> float:
        """Returns when it will finish if it is not stopped, which only saves setting timers for after that."""
        now = self.clock.now
        productive_from = now + self._restart if job.job in self._left else now
        done_at = productive_from + self._left.get(job.job, job.duration)
        stretch = self._running[job.job] = _Stretch(job, now, productive_from, done_at, placement)
        for host, pods in placement:
            self.busy[host] += pods * job.gpus_per_pod
        gone_at = done_at + self.draw(self.delays.departures)
        self.clock.at(gone_at, self._finish, stretch, finished)
        return gone_at

    def finish_if_done(self, job: str, finished: Callable[[str], None]) -> bool:
        """A job may be stopped between the end of its work and its departure. That is no stop."""
        stretch = self._running[job]
        if done := stretch.done_at <= self.clock.now:
            self._finish(stretch, finished)
        return done

    def stop(self, job: str, outcome: Outcome, exited: Callable[[str, list[str]], None] | None = None) -> list[str]:
        """Returns the hosts on which its pods linger. `exited` gets them too, when they have gone: at once, if none."""
        stretch, now = self._running.pop(job), self.clock.now
        self._left[job] = self._left.get(job, stretch.job.duration) - max(0.0, now - stretch.productive_from)
        hosts = [host for host, _ in stretch.placement] if stretch.job.exit else []

        def exit_() -> None:
            self._exiting.pop(job, None)
            self._end(stretch, outcome)
            if exited:
                exited(job, hosts)

        if hosts:
            self._exiting[job] = stretch, now + stretch.job.exit
            self.clock.at(now + stretch.job.exit, exit_)
        else:
            exit_()
        return hosts

    def close(self) -> None:
        """Records the jobs that still have their GPUs."""
        for stretch in (*self._running.values(), *(stretch for stretch, _ in self._exiting.values())):
            self._end(stretch, Outcome.RUNNING)

    def _finish(self, stretch: _Stretch, finished: Callable[[str], None]) -> None:
        job = stretch.job.job
        if self._running.get(job) is stretch:
            del self._running[job]
            self._left.pop(job, None)
            self._end(stretch, Outcome.FINISHED)
            finished(job)

    def _end(self, stretch: _Stretch, outcome: Outcome) -> None:
        hosts: list[int] = []
        for host, pods in stretch.placement:
            self.busy[host] -= pods * stretch.job.gpus_per_pod
            hosts += [self._numbers[host]] * pods
        self.schedule.runs.append(Run(stretch.job.job, stretch.start, self.clock.now, outcome, tuple(hosts)))


class _Sums(Generic[_Key]):
    """GPU-seconds over the last so many readings."""

    def __init__(self, readings: int, keys: Iterable[_Key] = ()) -> None:
        self._held = defaultdict(int, dict.fromkeys(keys, 0))
        self._offset = defaultdict[_Key, float](float)
        """The total up to any time since the last change is the offset plus that time by what is held."""
        self._totals = deque[dict[_Key, float]]([{}], maxlen=readings + 1)

    def hold(self, key: _Key, gpus: int, now: float) -> None:
        self._held[key] += gpus
        self._offset[key] -= gpus * now

    def read(self, now: float) -> dict[_Key, float]:
        totals = {key: self._offset[key] + gpus * now for key, gpus in self._held.items()}
        self._totals.append(totals)
        before = self._totals[0]
        return {key: max(0.0, total - before.get(key, 0.0)) for key, total in totals.items()}


class Meter:
    """A pool's usage as Prometheus would report it: in whole cards, over a sliding window, a little out of date."""

    def __init__(self, tree: Tree, pool: Pool) -> None:
        self._pool, self._price, self._window = pool.name, float(pool.unit), tree.rules.usage_window
        steps = max(1, min(READINGS_PER_WINDOW, int(self._window / _SHORTEST_STEP)))
        self._tree, self.step = tree, self._window / steps
        self.usage = Usage()
        """The latest reading, less the credits."""
        self._teams, self._users = _Sums(steps, tree.teams), _Sums[tuple[str, str]](steps)
        self._offered, self._size = _Sums[str](steps), 0

    def resize(self, gpus: int, now: float) -> None:
        """The pool has so many in service from now on."""
        self._offered.hold(self._pool, gpus - self._size, now)
        self._size = gpus

    def hold(self, team: str, gpus: int, now: float, user: str | None = None) -> None:
        """A negative amount gives the GPUs back. What a dated reservation leaves unused is no user's."""
        self._teams.hold(team, gpus, now)
        if user is not None:
            self._users.hold((team, user), gpus, now)

    def read(self, now: float) -> None:
        """To be called at the end of each step."""
        used = {team: self._price * seconds for team, seconds in self._teams.read(now).items()}
        by_user: dict[str, dict[str, float]] = {}
        for (team, user), seconds in self._users.read(now).items():
            by_user.setdefault(team, {})[user] = self._price * seconds
        offered = {pool: self._price * seconds for pool, seconds in self._offered.read(now).items()}
        coverage = min(1.0, now / self._window)
        reading = Usage({self._pool: used}, coverage, now, by_user={self._pool: by_user}, offered=offered)
        self.usage = credited(reading, self._tree, now)


class Queues:
    """A budget tree as Cohorts and ClusterQueues. Weights start at the shares, and quotas at zero."""

    def __init__(self, tree: Tree, reclaim: Preempt) -> None:
        self.root = Cohort(ROOT)
        self.departments: dict[str, Cohort] = {}
        self.teams: dict[str, Queue] = {}
        for name in tree.top_down:
            parent, weight = self.departments.get(tree.by_name[name].parent, self.root), tree.sibling_share[name]
            if tree.children[name]:
                self.departments[name] = Cohort(name, parent, weight=weight)
            else:
                self.teams[name] = Queue(name, parent, weight=weight, reclaim=reclaim)
