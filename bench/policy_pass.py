"""How long one cycle of the policy takes on a large pool, reasons included, and how that grows with the pool."""

import gc
import random
import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fairtime import policy
from fairtime.model.durations import HOUR
from fairtime.model.jobs import Job, Phase, Placement, PodSet
from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host, PoolState, Snapshot
from fairtime.model.tree import Budget, Tree
from fairtime.model.usage import Usage

_POOL = Pool("training")
_NOW = 1_900_000_000.0
_TEAMS, _HOSTS, _JOBS = 1000, 1250, 20_000
_REPEATS = 3


@dataclass(frozen=True)
class Situation:
    name: str
    department: int = 25
    """Teams in each, or 0 for a flat tree."""
    oldest: float = 24 * HOUR
    """How long the running jobs have run at most."""
    busy: bool = True
    spare: float = 0.0
    """The part of the running jobs that are spare."""


SITUATIONS = (
    Situation("full, a fifth spare", spare=0.2),
    Situation("full, most windows over"),
    Situation("full, all protected", oldest=0.5 * HOUR),
    Situation("full, flat tree", department=0),
    Situation("empty", busy=False),
)


def snapshot(situation: Situation, scale: int) -> Snapshot:
    draw = random.Random(0)
    tree = _tree(situation, scale, draw)
    hosts = [Host(f"host-{number}", 8, {"cpu": 128_000}) for number in range(_HOSTS * scale)]
    jobs = list(_running(tree, hosts, situation, draw)) if situation.busy else []
    for number in range(len(jobs), _JOBS * scale):
        pods, gpus = draw.choice([(1, 1)] * 4 + [(1, 2), (1, 4), (1, 8), (2, 8), (8, 8)])
        hours = draw.choice([0, 0, 0.25, 1, 1, 2, 2, 4, 4, 8])
        jobs.append(_job(number, draw.choice(tree.teams), pods, gpus, hours, _NOW, draw))
    week = 8 * len(hosts) * tree.rules.usage_window
    used = {team: draw.expovariate(1) * week * tree.pool_share[team] for team in tree.teams}
    return Snapshot(_NOW, tree, {_POOL.name: PoolState(_POOL, hosts, jobs)}, Usage({_POOL.name: used}, 1.0, _NOW))


def _tree(situation: Situation, scale: int, draw: random.Random) -> Tree:
    teams, size = _TEAMS * scale, situation.department
    budgets = [Budget(f"department-{number}", draw.randint(1, 5)) for number in range(teams // size if size else 0)]
    for number in range(teams):
        budgets.append(Budget(f"team-{number}", draw.randint(1, 5), f"department-{number // size}" if size else ""))
    return Tree("lab", (_POOL,), tuple(budgets))


def _running(tree: Tree, hosts: list[Host], situation: Situation, draw: random.Random) -> Iterator[Job]:
    for index, host in enumerate(hosts):
        gpus = draw.choice([1, 2, 4, 8, 8])
        for slot in range(host.gpus // gpus):
            started = _NOW - draw.uniform(0, situation.oldest)
            hours = 0 if draw.random() < situation.spare else draw.choice([1, 2, 4, 8])
            job = _job(f"{index}-{slot}", draw.choice(tree.teams), 1, gpus, hours, started, draw)
            yield replace(job, phase=Phase.RUNNING, placements=(Placement(host.name, 0, 1),), started_at=started)


def _job(name: object, team: str, pods: int, gpus: int, hours: float, before: float, draw: random.Random) -> Job:
    return Job(
        id=f"job-{name}",
        name=f"Job {name}",
        team=team,
        queue=team,
        pod_sets=(PodSet(pods, gpus, (("cpu", 8_000 * gpus),)),),
        window=hours * HOUR,
        queued_at=before - draw.uniform(0, 12 * HOUR),
        deadline=_NOW + draw.uniform(0, 24 * HOUR) if draw.random() < 0.05 else None,
        remaining=HOUR,
    )


def measure(situation: Situation, scale: int) -> tuple[float, float]:
    """The CPU seconds of the least disturbed cycle, and the megabytes that one allocates at its peak."""
    taken, seconds = snapshot(situation, scale), []
    gc.collect()
    for _ in range(_REPEATS):
        began = time.process_time()
        policy.plan(taken)
        seconds.append(time.process_time() - began)
    tracemalloc.start()
    policy.plan(taken)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak / 1e6


def main() -> None:
    print(f"One cycle for {_TEAMS:,} teams, {8 * _HOSTS:,} GPUs and {_JOBS:,} jobs, and at ten times that")
    for situation in SITUATIONS:
        (seconds, memory), (seconds_10, memory_10) = measure(situation, 1), measure(situation, 10)
        growth = f"{seconds_10 / seconds:.1f} times the time, {memory_10 / memory:.1f} times the memory"
        print(f"  {situation.name:<26}{seconds:5.2f} s {memory:5.1f} MB; {growth}", flush=True)


if __name__ == "__main__":
    main()
