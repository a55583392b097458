"""The part of a hand-back that is the same for an uninstall and a bypass, with the caller's own rights."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from http import HTTPStatus
from itertools import chain, zip_longest

from fairtime.commands.handback.steps import (
    Step,
    job_step,
    kept_host_step,
    lasting_pod_step,
    must_leave_first,
    pod_steps,
    protection_steps,
    queue_steps,
    with_guarantees,
)
from fairtime.kube.api import Api, ApiError
from fairtime.kube.kinds import CLUSTER_QUEUE, NODE, POD, WORKLOAD, Key, Kind, Object
from fairtime.kueue import names
from fairtime.kueue.desired import Objects, objects_by_share
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.nodes import read_node
from fairtime.kueue.observe.owners import KnownOwners
from fairtime.kueue.observe.pods import ON_A_NODE, Pod, read_pod
from fairtime.kueue.observe.workloads import read_workload
from fairtime.kueue.reader import find, observe_once, unfinished, wait_for
from fairtime.model.errors import InputError, Problem
from fairtime.model.tree import Tree
from fairtime.model.wording import abridged

PATIENCE = 20.0

_AT_ONCE = 8
_CLASS_VERSIONS = {"PriorityClass": "scheduling.k8s.io/v1", "WorkloadPriorityClass": WORKLOAD.api_version}


@dataclass
class Outcome:
    changes: dict[str, list[str]] = field(default_factory=dict)
    """The actions, by object."""
    warnings: list[str] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    """What needs another run."""

    def record(self, subject: str, actions: Iterable[str]) -> None:
        self.changes[subject] = list(dict.fromkeys([*self.changes.get(subject, ()), *actions]))

    def as_json(self) -> Object:
        changes = [{"object": subject, "actions": actions} for subject, actions in self.changes.items()]
        return {"changes": changes, "warnings": self.warnings, "unfinished": self.unfinished}

    def caveats(self) -> list[str]:
        lines = [f"Warning: {warning}" for warning in self.warnings]
        return lines + [f"Not finished: {each} Run this again." for each in self.unfinished]


def tree_of_the_queues(cluster: ClusterSnapshot) -> Tree | None:
    """They were made for the last good tree, whatever has been committed since the controller died."""
    draft = cluster.last_good or cluster.in_force
    return draft.tree if draft else None


class Handback:
    """Jobs go before queues: one that waits at a raised priority would preempt once a quota or the gate let it."""

    def __init__(self, api: Api, for_good: bool, dry_run: bool = False) -> None:
        self._api, self._for_good, self._dry_run = api, for_good, dry_run
        self._class_value = cache(self._read_class)
        self.outcome = Outcome()

    def static_objects(self, cluster: ClusterSnapshot) -> Objects:
        if not (tree := tree_of_the_queues(cluster)):
            if any(queue.ours for queue in cluster.configured[CLUSTER_QUEUE].values()):
                self.outcome.warnings.append("No valid BudgetTree is left to give shares, so quotas stay as they are.")
            return {}
        now = time.time()
        if lost := [each.name for each in tree.reservations if each.end > now]:
            fate = "lapse" if self._for_good else "are not kept meanwhile"
            self.outcome.warnings.append(f"Kueue has no dated reservations, so these {fate}: {abridged(lost)}.")
        if self._for_good and (growing := [pool.name for pool in tree.pools if pool.autoscaling]):
            self.outcome.warnings.append(
                f"Kueue admits jobs only to hosts that are there, so these pools no longer grow: {abridged(growing)}. "
                "Give their NodePools or node groups a least size."
            )
        self._warn_of_old_flavors(cluster, tree)
        observation = observe_once(cluster, tree, KnownOwners(lambda *_: None), now)
        return with_guarantees(objects_by_share(observation, at_largest=self._for_good), tree)

    def free_jobs(self) -> bool:
        """Returns whether every job that can be freed at once is."""
        return self.settle(self._job_steps)

    def free_leavers(self) -> bool:
        """Likewise, after a wait for those that are stopping."""

        def leavers() -> list[str]:
            return [workload.job_name for workload in unfinished(self._api) if must_leave_first(workload)]

        if self._dry_run:
            for name in leavers():
                self.outcome.record(name, ["free it once it has stopped"])
            return True
        wait_for(lambda: not leavers(), PATIENCE)
        self.outcome.unfinished += [f"{name} is still stopping." for name in leavers()]
        return self.free_jobs()

    def protect_newcomers(self, cluster: ClusterSnapshot) -> None:
        """The jobs that began in a bypass, before the queues may preempt again."""
        if not self.settle(lambda: protection_steps(cluster, unfinished(self._api))):
            raise InputError([Problem("some Workloads keep changing, so the bypass is half off", "run this again")])

    def withdraw_notices(self) -> None:
        self.settle(lambda: pod_steps(self._pods()))

    def let_hosts_go(self) -> None:
        """Their jobs' pods are marked first, so the autoscaler removes each host only once those have ended."""
        if kept := {node.name for node in map(read_node, self._api.items(NODE)) if node.kept_by_us}:
            self.settle(lambda: (lasting_pod_step(pod) for pod in self._pods() if pod.workload and pod.node in kept))
            self.settle(lambda: filter(None, map(kept_host_step, self._api.items(NODE))))

    def _pods(self) -> Iterator[Pod]:
        return map(read_pod, self._api.items(POD, query=ON_A_NODE))

    def delete_placeholders(self, namespace: str) -> None:
        """They would go on renting hosts, and Kueue would take their room for used."""
        for pod in list(self._api.items(POD, namespace, {"labelSelector": names.PLACEHOLDER})):
            if not self._dry_run:
                self._api.delete(POD, Key.of(pod), pod["metadata"]["uid"])
            self.outcome.record(f"Pod {Key.of(pod)}", ["delete it"])

    def open_queues(self, cluster: ClusterSnapshot, desired: Objects) -> None:
        """These writes also make Kueue look again at the jobs that it had set aside."""
        for step in queue_steps(cluster, desired, self._for_good):
            self.take(step)

    def settle(self, decide: Callable[[], Iterable[Step]]) -> bool:
        """Decides afresh until every step has landed. Returns whether they did in time."""

        def attempt() -> bool:
            with ThreadPoolExecutor(_AT_ONCE) as threads:
                return all(list(threads.map(self.take, list(decide()))))

        return attempt() or wait_for(attempt, PATIENCE)

    def take(self, step: Step) -> bool:
        try:
            if not self._dry_run:
                step.take(self._api)
        except ApiError as error:
            if error.status == HTTPStatus.UNPROCESSABLE_ENTITY and not self._for_good:
                # One strange object must not keep every other job from starting.
                if (refusal := f"{step.subject} is left as it is: {error}.") not in self.outcome.unfinished:
                    self.outcome.unfinished.append(refusal)
                return True
            if not error.outdated:
                raise
            return False
        self.outcome.record(step.subject, step.actions)
        return True

    def _warn_of_old_flavors(self, cluster: ClusterSnapshot, tree: Tree) -> None:
        """Kueue counts each flavor's hosts apart, so no quota can make up for this."""
        current = {names.OUTSIDE_FLAVOR, *map(names.flavor, tree.pools)}
        ours = (each for each in cluster.workloads.values() if cluster.is_ours(each.cluster_queue or ""))
        if hosts := sorted({on.host for each in ours if each.flavors - current for on in each.placements}):
            self.outcome.warnings.append(
                f"Jobs from before their pool was changed run on {abridged(hosts)}. Kueue alone takes their GPUs for "
                "free, and admits jobs there that cannot run. Cordon those nodes until the old jobs have ended."
            )

    def _job_steps(self) -> Iterator[Step]:
        """Kueue gives free GPUs to the jobs that are freed first, so the queues take turns, each with its oldest."""
        by_queue = defaultdict(list)
        for obj in self._api.items(WORKLOAD):
            if (workload := read_workload(obj)) and (
                step := job_step(obj, workload, self._own_priority, self._for_good)
            ):
                by_queue[workload.local_queue].append((workload.created_at, step))
        lines = (sorted(line, key=lambda each: each[0]) for line in by_queue.values())
        return (each[1] for each in chain.from_iterable(zip_longest(*lines)) if each)

    def _own_priority(self, ref: Object | None) -> int:
        return self._class_value(ref["kind"], ref["name"]) if ref else 0

    def _read_class(self, kind: str, name: str) -> int:
        found = find(self._api, Kind(_CLASS_VERSIONS[kind], kind), Key("", name))
        return int(found["value"]) if found else 0
