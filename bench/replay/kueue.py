"""The local stack as a cluster to replay on: with fairtime, or with Kueue alone."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.replay.live import Pace, Policy
from e2e.lab import History, Lab
from e2e.lab.load import broken_windows
from e2e.lab.stock import StockQueues
from e2e.stack import Stack, StackError
from e2e.stack.access import Object
from e2e.stack.controller import install, start_controller
from fairtime.model.pools import Pool
from fairtime.model.tree import SPARE_QUEUE
from fairtime.simulator.scenario import Scenario, Submission

CYCLES = "cycles.txt"
"""In the stack's folder: the notes on the controller's cycles."""


@dataclass(frozen=True)
class KueueCluster:
    """A run lasts from when its Workload was seen admitted until it was seen evicted or gone."""

    lab: Lab
    scenario: Scenario
    policy: Policy

    @property
    def hosts(self) -> Sequence[str]:
        return self.lab.hosts

    def submit(self, name: str, job: Submission, pace: Pace) -> None:
        terms = {"resumable": str(job.resumable).lower()}
        if job.deadline is not None:
            terms["deadline"] = pace.timestamp(job.deadline)
        if job.expected is not None:
            terms["expected-runtime"] = pace.duration(job.expected)
        if job.notice:
            terms["notice"] = pace.duration(job.notice)
        self.lab.submit(name, self._queue(job), job.gpus_per_pod, pace.duration(job.window), pods=job.pods, terms=terms)

    def delete(self, name: str) -> None:
        self.lab.delete(name)

    def history(self) -> History:
        return self.lab.history

    def broken_windows(self) -> int:
        return len(broken_windows(self.lab))

    def _queue(self, job: Submission) -> str:
        """fairtime knows a spare job by its window. Kueue alone knows it only by its queue."""
        is_set_apart = self.policy is Policy.KUEUE and not job.window
        return f"{SPARE_QUEUE if is_set_apart else job.team}.{self.scenario.pool_of(job)}"


@contextmanager
def start_kueue(
    scenario: Scenario, policy: Policy, speedup: float, history: History, folder: Path
) -> Iterator[KueueCluster]:
    """A new stack with the scenario's hosts and queues."""
    with Stack(folder) as stack:
        history.follow(stack.admin)
        lab = Lab(stack, history, "replay")
        for group in scenario.host_groups:
            lab.add_hosts(group.count, group.gpus, group.pool)
        if policy is Policy.FAIRTIME:
            _set_up_fairtime(lab, scenario, Pace(speedup), folder / CYCLES)
        else:
            for pool in _pools(scenario):
                capacity = sum(host.gpus for host in scenario.hosts if host.pool == pool.name)
                StockQueues(lab, scenario.tree, pool).create(capacity)
        yield KueueCluster(lab, scenario, policy)


def _pools(scenario: Scenario) -> list[Pool]:
    """With the label and the resource that the lab's hosts have."""
    return [Pool(pool.name, {"gpu-class": pool.name}) for pool in scenario.tree.pools]


def _set_up_fairtime(lab: Lab, scenario: Scenario, pace: Pace, cycles: Path) -> None:
    install(lab.stack)
    start_controller(lab.stack, program=[sys.executable, "-m", "bench.replay.timed", str(cycles.resolve())])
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
