"""Labs to look at, planned by the real policy."""

import math
import random
from dataclasses import replace

from fairtime.model.credits import credited
from fairtime.model.durations import DAY, HOUR
from fairtime.model.health import HostState
from fairtime.model.jobs import Job, Phase, Placement, PodSet
from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host, PoolState, Snapshot
from fairtime.model.summary import HealthSummary, HostSummary
from fairtime.model.tree import Budget, DatedReservation, Grant
from fairtime.model.usage import Fleet, Step, Timeline, Usage
from fairtime.policy import plan
from fairtime.runtime.summary import summarize
from fairtime.web import PageData, render_page
from tests.unit.policy.harness import MIDNIGHT, POOL, Lab, hosts, racked, racks, tree

DRAIN_REASON = "GPU fell off the bus"


def small():
    budgets = tree(
        Budget("language", 60), Budget("pretraining", 3, "language"), Budget("evals", 1, "language"), robotics=40
    )
    lab = Lab(budgets, hosts(8, 8, 8, 8), pretraining=900, evals=20, robotics=500)
    lab.submit("pretraining", 8, hours=4, on="h0")
    lab.submit("pretraining", 8, hours=0.5, on="h1")
    lab.submit("robotics", 8, hours=2, on="h2")
    lab.submit("robotics", 4, hours=3, on="h3")
    lab.wait(seconds=600)
    lab.fall_sick("h3")
    lab.submit("evals", 8)
    lab.submit("robotics", 64)
    return lab


def committed():
    """A guarantee over its share, a grant, and reservations that hold, will be late, and are far off."""
    reservations = (
        DatedReservation("demo", MIDNIGHT, MIDNIGHT + 8 * HOUR, "evals", nodes=("h4",), reason="Board meeting"),
        DatedReservation("launch", MIDNIGHT + 3 * HOUR, MIDNIGHT + 9 * HOUR, "evals", nodes=("h1",)),
        DatedReservation("rack-2", MIDNIGHT + 4 * HOUR, MIDNIGHT + 6 * HOUR, nodes=("h2",), reason="New cables"),
        DatedReservation("paper", MIDNIGHT + 9 * DAY, MIDNIGHT + 10 * DAY, "research", 16, pool=POOL.name),
    )
    grant = Grant("research", "evals", 0, MIDNIGHT, MIDNIGHT + DAY, "Launch week", POOL.name, gpus=4)
    budgets = tree(Budget("serving", 10, guaranteed_gpus=8), research=60, evals=30)
    lab = Lab(replace(budgets, reservations=reservations, grants=(grant,)), hosts(*[8] * 6), research=900, serving=90)
    lab.update(lab.submit("serving", 4, on="h0"), guaranteed=True, covered=True)
    lab.submit("research", 8, hours=6, on="h1")
    lab.submit("evals", 3, hours=4, on="h4")
    lab.submit("research", 2, hours=0, on="h4")
    lab.wait(hours=2)
    return lab


def submit(lab, name, team, user, gpus, hours=1, **terms):
    """A job as people name them. More than 8 GPUs make a gang."""
    pod_sets = [PodSet(gpus // 8, 8)] if gpus > 8 else gpus
    job = lab.submit(team, pod_sets, hours, queue="" if hours else "spare", user=user, **terms)
    lab.state.remove(lab.jobs[job])
    lab.jobs[job] = replace(lab.jobs[job], name=name if " " in name else f"Job {team}/{name}")
    lab.state.add(lab.jobs[job])
    return job


def busy():
    """An afternoon in a lab of four racks: gangs, a sweep of 200, services, a sick host, and reservations."""
    budgets = tree(
        *(Budget("language", 55), Budget("pretraining", 3, "language"), Budget("evals", 1, "language")),
        *(Budget("robotics", 20), Budget("vision", 15), Budget("serving", 10, guaranteed_gpus=8)),
    )
    lab = Lab(racked(budgets), racks(5, 5, 5, 5))
    lab.now += 9.2 * HOUR
    used = {
        "pretraining": {"alice": 9100, "raj": 3300},
        "evals": {"bob": 3000, "mei": 450},
        "robotics": {"carmen": 2300, "tom": 1150},
        "vision": {"ines": 3600, "kofi": 900},
        "serving": {"": 1340},
    }
    lab.history = [(lab.now, {(team, user): hours * HOUR for team in used for user, hours in used[team].items()})]

    def run(minutes, *job, **terms):
        name = submit(lab, *job, **terms)
        lab.settle()
        lab.wait(seconds=60 * minutes)
        return name

    run(20, "Deployment serving/chat-api", "serving", "", 8, guaranteed=True)
    run(35, "JobSet pretraining/llm-70b", "pretraining", "alice", 40, 8)
    run(25, "JobSet vision/video-diffusion", "vision", "ines", 24, 6)
    run(30, "RayJob robotics/grasp-policy", "robotics", "tom", 16, 1)
    run(15, "JobSet pretraining/moe-ablation", "pretraining", "raj", 16, 5)
    lab.update(run(10, "tokenizer", "pretraining", "raj", 8, 8), idle_gpus=6)
    run(12, "depth-probe", "vision", "kofi", 4, 3)
    run(9, "segment-anything", "vision", "kofi", 4, 7)
    run(5, "sim2real", "robotics", "carmen", 8, 6)
    for number in range(12):
        run(4, f"lr-sweep-{number}", "evals", "bob", 2, 3)
    run(3, "notebook", "evals", "mei", 1, 4)
    for number in range(3):
        run(1, f"render-{number}", "vision", "ines", 1, 0)
    lab.fall_sick(min(lab.hosts_of("robotics-009")))
    lab.reserve("robotics", in_hours=5.5, hours=4, gpus=16, pool=POOL.name, reason="Investor demo")
    lab.tree = replace(lab.tree, reservations=(replace(lab.tree.reservations[0], name="demo"),))
    run(6, "JobSet robotics/world-model", "robotics", "carmen", 24, 4)
    for number in range(12, 212):
        submit(lab, f"lr-sweep-{number}", "evals", "bob", 2, 3)
    submit(lab, "mmlu", "evals", "mei", 8, 2)
    submit(lab, "JobSet pretraining/long-context", "pretraining", "alice", 32, 8, deadline=lab.now + 2 * DAY)
    submit(lab, "JobSet vision/giant-vit", "vision", "kofi", 256, 8)
    lab.settle()
    lab.wait(seconds=420)
    return lab


def huge():
    """1,000 teams in 40 departments, 1,000 hosts in racks, and 20,000 jobs."""
    dice = random.Random(0)
    teams = [Budget(f"team-{number}", dice.randint(1, 9), f"dept-{number // 25}") for number in range(1000)]
    budgets = racked(tree(*(Budget(f"dept-{number}", dice.randint(1, 9)) for number in range(40)), *teams))
    lab = Lab(budgets, racks(*[10] * 100), **{team.name: dice.uniform(0, 1200) for team in teams})
    for host in [*lab.state.hosts] * 2:
        lab.submit(dice.choice(teams).name, 4, dice.choice([1, 4, 8]), on=host, user=f"user-{dice.randrange(3)}")
    for _ in range(18_000):
        lab.submit(dice.choice(teams).name, 4, dice.choice([1, 4, 8]), user=f"user-{dice.randrange(3)}")
    return lab


def with_second_pool(snapshot):
    """Pool `inference`, in which dana runs `distill` for the first team."""
    pool, team = Pool("inference"), snapshot.tree.teams[0]
    job = Job("distill", f"Job {team}/distill", team, team, (PodSet(1, 2),), HOUR, snapshot.now, user="dana")
    job = replace(job, phase=Phase.RUNNING, placements=(Placement("i0", 0, 1),), started_at=snapshot.now)
    pools = {**snapshot.pools, pool.name: PoolState(pool, [Host("i0", 4)], [job])}
    return replace(snapshot, tree=replace(snapshot.tree, pools=(*snapshot.tree.pools, pool)), pools=pools)


def in_a_fleet(lab, west="west"):
    """Its pool is shared, at a price of 2. The first team has all of another cluster, which has been away for a day."""
    budgets, (pool,) = lab.tree, lab.tree.pools
    budgets = replace(budgets, pools=(replace(pool, shared=True, price=2.0),))
    used, offered = {pool.name: {budgets.teams[0]: 900 * HOUR}}, {pool.name: 1000 * HOUR}
    other = Usage(used, 1, lab.now - 24 * HOUR, "it has stopped reporting", offered=offered)
    usage = replace(lab.snapshot().usage, coverage=1, offered=offered, fleet=Fleet("east", {west: other}))
    state = PoolState(budgets.pools[0], lab.state.hosts.values(), lab.state.jobs())
    snapshot = Snapshot(lab.now, budgets, {pool.name: state}, credited(usage, budgets, lab.now))
    result = plan(snapshot)
    return PageData(snapshot, result, summarize(snapshot, result))


def data_of(lab, second_pool=False, **more):
    snapshot = lab.snapshot()
    snapshot = replace(snapshot, usage=replace(snapshot.usage, coverage=1))
    snapshot = with_second_pool(snapshot) if second_pool else snapshot
    result = plan(snapshot)
    sick = [
        HostSummary(name=name, state=HostState.DRAINING, reason=DRAIN_REASON, empty_by=_last_end(lab, name))
        for name in lab.state.draining
    ]
    return replace(PageData(snapshot, result, summarize(snapshot, result, HealthSummary(hosts=sick))), **more)


def _last_end(lab, host):
    return max((job.protected_until for job in lab.state.tenants[host]), default=None)


def timeline_of(data, span):
    """What the teams hold now, in waves."""
    pool = data.summary.pools[0]
    steps = []
    for step in range(84):
        held = {team.name: team.held * (3 + math.sin(step / 4 + at)) / 4.2 for at, team in enumerate(pool.teams)}
        steps.append({pool.name: Step(held, 0, pool.gpus)})
    return Timeline(data.snapshot.now - span, span / 84, steps)


def html_of(data, timeline=None, **query):
    return render_page(data, query, lambda span: timeline or timeline_of(data, span))
