"""Labs to look at, planned by the real policy."""

import random
from dataclasses import replace

from fairtime.model.health import HostState
from fairtime.model.summary import HealthSummary, HostSummary
from fairtime.model.tree import Budget
from fairtime.model.usage import Step, Timeline
from fairtime.policy import plan
from fairtime.runtime.summary import summarize
from fairtime.web import PageData, render_page
from tests.unit.policy.harness import POOL, Lab, hosts, tree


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


def huge():
    """1,000 teams in 40 departments, 500 hosts and 20,000 jobs."""
    dice = random.Random(0)
    teams = [Budget(f"team-{number}", dice.randint(1, 9), f"dept-{number // 25}") for number in range(1000)]
    budgets = tree(*(Budget(f"dept-{number}", dice.randint(1, 9)) for number in range(40)), *teams)
    lab = Lab(budgets, hosts(*[8] * 500), **{team.name: dice.uniform(0, 1200) for team in teams})
    for number in range(1000):
        lab.submit(dice.choice(teams).name, 4, hours=dice.choice([1, 4, 8]), on=f"h{number // 2}")
    for _ in range(19_000):
        lab.submit(dice.choice(teams).name, 4)
    return lab


def data_of(lab, **more):
    snapshot = lab.snapshot()
    result = plan(snapshot)
    sick = [
        HostSummary(name=name, state=HostState.DRAINING, reason="GPU fell off the bus", empty_by=lab.now + 3600)
        for name in lab.state.draining
    ]
    return replace(PageData(snapshot, result, summarize(snapshot, result, HealthSummary(hosts=sick))), **more)


def html_of(data, timeline=None, **query):
    (pool,) = data.summary.pools
    steady = {POOL.name: Step({team.name: team.held for team in pool.teams}, 0, pool.gpus)}
    return render_page(
        data, query, lambda span: timeline or Timeline(data.snapshot.now - span, span / 84, [steady] * 84)
    )
