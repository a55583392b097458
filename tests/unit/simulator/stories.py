"""Small scenarios for the engine's tests."""

from random import Random

from fairtime.model.durations import HOUR
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Rules, Tree
from fairtime.simulator.scenario import Fault, HostGroup, Scenario, Submission


def story(*jobs, hosts=1, budgets=None, pools=("main",), rules=None, days=1, **more):
    """Hosts of 8 GPUs in each pool, and two equal teams unless budgets are given."""
    tree = Tree("lab", tuple(map(Pool, pools)), budgets or (Budget("a", 1), Budget("b", 1)), rules or Rules())
    return Scenario("story", tree, [HostGroup(pool, hosts, 8) for pool in pools], jobs, days, **more)


def job(name, team, at=0.0, hours=1.0, gpus=8, window=HOUR, **more):
    return Submission(name, team, at, hours * HOUR, gpus_per_pod=gpus, window=window, **more)


def runs_of(schedule, name):
    return [run for run in schedule.runs if run.job == name]


def crowd(seed=0):
    """A contended day with two departments, gangs, spare jobs, deadlines and a sick host."""
    random = Random(seed)
    budgets = (Budget("x", 2), Budget("a", 1, "x"), Budget("b", 3, "x"), Budget("y", 1), Budget("c", 1, "y"))
    jobs = []
    for number in range(120):
        at, (pods, gpus) = random.uniform(0, 20 * HOUR), random.choice([(1, 1), (1, 2), (1, 4), (1, 8), (2, 8)])
        window, deadline = random.choice([0, 600, HOUR, 4 * HOUR]), random.choice([None, None, at + 6 * HOUR])
        hours = random.expovariate(0.5)
        jobs.append(job(f"j{number}", random.choice("abc"), at, hours, gpus, window, pods=pods, deadline=deadline))
    return story(*jobs, hosts=4, budgets=budgets, faults=[Fault(1, 5 * HOUR, 12 * HOUR)])
