"""One pool on a virtual clock, with plans carried out as the controller and Kueue would."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from fairtime.model.durations import HOUR
from fairtime.model.jobs import Job, Phase, Placement, PodSet, Turn
from fairtime.model.plan import PoolPlan, Stop
from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host, Leaver, PoolState, Snapshot
from fairtime.model.tree import Budget, Tree
from fairtime.model.usage import Usage
from fairtime.policy import plan

POOL = Pool("training")
MIDNIGHT = 1_767_225_600.0  # 2026-01-01T00:00:00Z


def tree(*budgets: Budget, **shares: float) -> Tree:
    return Tree("lab", (POOL,), (*budgets, *(Budget(name, share) for name, share in shares.items())))


def hosts(*sizes: int, **extras: int) -> list[Host]:
    return [Host(f"h{index}", gpus, extras) for index, gpus in enumerate(sizes)]


class Lab:
    def __init__(self, budgets: Tree, machines: Iterable[Host], **gpu_hours_used: float) -> None:
        self.tree, self.state, self.now = budgets, PoolState(budgets.pools[0], machines), MIDNIGHT
        self.jobs: dict[str, Job] = {}
        self.stopped: list[Stop] = []
        self.history = [(self.now, {team: hours * HOUR for team, hours in gpu_hours_used.items()})]
        self.refusal: str | None = None
        """While set, Kueue places nothing and gives this answer, or none if it is empty."""
        self.slow_exits = False
        """While set, the pods of stopped jobs stay until `pods_exit`."""
        self.paused = False
        self._submitted = 0

    def submit(self, team: str, gpus: int | list[PodSet], hours: float = 1, queue: str = "", on: str = "") -> str:
        """Queues a job with a window of `hours`, or has it running `on` a host from now. Returns its id."""
        self._submitted += 1
        name = f"{team}-{self._submitted:03}"
        groups = (PodSet(1, gpus),) if isinstance(gpus, int) else tuple(gpus)
        self.jobs[name] = Job(name, f"Job {name}", team, queue or team, groups, hours * HOUR, self.now)
        self.state.add(self.jobs[name])
        if on:
            placements = tuple(Placement(on, index, group.pods) for index, group in enumerate(groups))
            self.update(name, phase=Phase.RUNNING, placements=placements, started_at=self.now)
        return name

    def due(self, name: str, in_hours: float, needs_hours: float) -> str:
        self.update(name, deadline=self.now + in_hours * HOUR, remaining=needs_hours * HOUR)
        return name

    def update(self, name: str, **changes: object) -> None:
        self.state.remove(self.jobs[name])
        self.jobs[name] = replace(self.jobs[name], **changes)
        self.state.add(self.jobs[name])

    def update_host(self, name: str, **changes: object) -> None:
        self.state.put_host(replace(self.state.hosts[name], **changes))

    def fall_sick(self, host: str) -> None:
        self.update_host(host, usable=False, draining=True)

    def finish(self, name: str) -> None:
        self.state.remove(self.jobs.pop(name))

    def pods_exit(self) -> None:
        for name in self.state.hosts:
            self.update_host(name, leavers=())

    def pods_overstay(self) -> None:
        for name, host in self.state.hosts.items():
            self.update_host(name, leavers=tuple(replace(leaver, overdue=True) for leaver in host.leavers))

    def wait(self, hours: float = 0, seconds: float = 0) -> None:
        seconds += hours * HOUR
        self.now += seconds
        self.history.append((self.now, {team: gpus * seconds for team, gpus in self.held().items()}))
        self.history = [(end, used) for end, used in self.history if end > self.now - self.tree.rules.usage_window]

    def held(self) -> Counter[str]:
        """GPUs of running budgeted jobs, by team."""
        return Counter(job.team for job in self.state.running.values() if not job.spare for _ in range(job.gpus))

    def running(self) -> set[str]:
        return set(self.state.running)

    def victims(self) -> list[str]:
        return [stop.job.id for stop in self.stopped]

    def snapshot(self) -> Snapshot:
        used: Counter[str] = Counter()
        for _, seconds in self.history:
            used.update(seconds)
        return Snapshot(self.now, self.tree, {POOL.name: self.state}, Usage({POOL.name: used}), paused=self.paused)

    def plan(self) -> PoolPlan:
        return plan(self.snapshot())[POOL.name]

    def settle(self) -> PoolPlan:
        """Plays rounds until one changes nothing, and returns its plan."""
        for _ in range(100):
            before, result = dict(self.jobs), self.round()
            if self.jobs == before:
                return result
        raise AssertionError("the pool never settles")

    def round(self) -> PoolPlan:
        result = self.plan()
        self.apply(result)
        self.kueue(result)
        return result

    def apply(self, result: PoolPlan) -> None:
        for job in result.ready:
            self.update(job.id, phase=Phase.RUNNING, started_at=self.now, turn=None, miss=None, reservation=None)
        for name in {*self.state.booked, *result.reservations}:
            if self.jobs[name].reservation != result.reservations.get(name):
                self.update(name, reservation=result.reservations.get(name))
        for job in list(self.state.running.values()):
            if job.stop_at != (at := result.notices[job.id].at if job.id in result.notices else None):
                self.update(job.id, stop_at=at)
        for back in result.withdrawals:
            self.update(
                back.job.id,
                phase=Phase.WAITING,
                placements=(),
                turn=None,
                miss=back.miss,
                reservation=result.reservations.get(back.job.id),
            )
        for start in result.starts:
            self.update(start.job.id, phase=Phase.CHOSEN, placements=start.placements, turn=Turn(self.now))
        named = {stop.job.id: stop.successor.id for stop in result.stops if stop.successor}
        for name in [*named, *self.state.yielding]:
            if self.jobs[name].yields_to != named.get(name):
                self.update(name, yields_to=named.get(name))

    def kueue(self, result: PoolPlan) -> None:
        for stop in result.stops if self.refusal is None else ():
            self._evict(stop)
        for job in [job for job in self.state.starting.values() if job.phase is Phase.CHOSEN]:
            if self.refusal is None:
                self.update(job.id, phase=Phase.AT_GATE)
            elif self.refusal and not job.turn.refusal:
                self.update(job.id, turn=replace(job.turn, refusal=self.refusal))

    def _evict(self, stop: Stop) -> None:
        job = stop.job
        self.stopped.append(stop)
        self.update(
            job.id, phase=Phase.WAITING, placements=(), yields_to=None, stop_at=None, has_run=True, queued_at=self.now
        )
        for host, gpus in job.gpus_on.items() if self.slow_exits else ():
            self.update_host(host, leavers=(*self.state.hosts[host].leavers, Leaver(job.name, gpus, job.queue)))
