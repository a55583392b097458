"""The two clusters that a scenario is replayed on, named as the simulator's policies for them are."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path

from bench.replay.pace import Pace
from e2e.lab import History, Lab
from e2e.lab.stock import StockQueues
from e2e.stack import Stack, StackError
from e2e.stack.access import Object
from e2e.stack.controller import install, start_controller
from fairtime.model.pools import Pool
from fairtime.model.tree import SPARE_QUEUE
from fairtime.simulator.scenario import Scenario, Submission


class Policy(StrEnum):
    FAIRTIME = "fairtime"
    KUEUE = "kueue"


@contextmanager
def cluster_for(scenario: Scenario, policy: Policy, pace: Pace, folder: Path) -> Iterator[Lab]:
    """A new stack with the scenario's hosts and queues. The lab lists its hosts in the order of their numbers."""
    with Stack(folder) as stack:
        history = History()
        history.follow(stack.admin)
        lab = Lab(stack, history, "replay")
        for group in scenario.host_groups:
            lab.add_hosts(group.count, group.gpus, group.pool)
        if policy is Policy.FAIRTIME:
            _set_up_fairtime(lab, scenario, pace)
        else:
            for pool in _pools(scenario):
                capacity = sum(host.gpus for host in scenario.hosts if host.pool == pool.name)
                StockQueues(lab, scenario.tree, pool).create(capacity)
        yield lab


def queue_for(scenario: Scenario, policy: Policy, job: Submission) -> str:
    """fairtime knows a spare job by its window. Kueue alone knows it only by its queue."""
    is_set_apart = policy is Policy.KUEUE and not job.window
    return f"{SPARE_QUEUE if is_set_apart else job.team}.{scenario.pool_of(job)}"


def _pools(scenario: Scenario) -> list[Pool]:
    """With the label and the resource that the lab's hosts have."""
    return [Pool(pool.name, {"gpu-class": pool.name}) for pool in scenario.tree.pools]


def _set_up_fairtime(lab: Lab, scenario: Scenario, pace: Pace) -> None:
    install(lab.stack)
    start_controller(lab.stack)
    ready = lab.apply(_tree(lab, scenario, pace))
    if ready["status"] != "True":
        raise StackError(f"The controller refused the compressed tree: {ready['message']}")


def _tree(lab: Lab, scenario: Scenario, pace: Pace) -> Object:
    budgets = [
        {"name": budget.name, "share": budget.share} | ({"parent": budget.parent} if budget.parent else {})
        for budget in scenario.tree.budgets
    ]
    tree = lab.tree(budgets, [{"name": pool.name, "nodeLabels": pool.node_labels} for pool in _pools(scenario)])
    rules = scenario.tree.rules
    tree["spec"]["policy"] = {
        "usageWindow": pace.duration(rules.usage_window),
        "maxMinRuntime": pace.duration(rules.max_window),
        "defaultMinRuntime": pace.duration(rules.default_window),
        "debugMinRuntime": pace.duration(rules.debug_window),
        "debugGpus": rules.debug_gpus,
    }
    return tree
