"""Each of fairtime's Workloads as a job for the policy, or the reason why it cannot be one.

A job that could not use a turn is kept out of the line, so that nobody is stopped for it. `WorkloadInfo` holds the
outcome with all that led to it, which carrying out the plan needs again. While a cluster is being adopted, jobs in
other queues count too: see `inherited` and `Rehearsal`.
"""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from fairtime.kube.kinds import LOCAL_QUEUE, POD, WORKLOAD, Key
from fairtime.kueue import names
from fairtime.kueue.lifecycle import Contract, Request, as_job
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.fields import Ref
from fairtime.kueue.observe.nodes import Pools, UnplaceableError
from fairtime.kueue.observe.owners import Goal, Owner, Owners, Terms, read_contract, read_goal, read_pools, read_user
from fairtime.kueue.observe.placement import Needs, Placer
from fairtime.kueue.observe.workloads import Workload
from fairtime.kueue.state import SetbackRecord
from fairtime.model.errors import InputError, Problem
from fairtime.model.jobs import Job, Phase, Replacement, shared
from fairtime.model.reasons import NEXT, Code, Reason
from fairtime.model.tree import SPARE_QUEUE, Rules, Tree

log = logging.getLogger(__name__)


_FIRST_LOOK = 10.0
"""A write to a Workload that Kueue is about to place for the first time would only conflict, so it waits this long."""
_QUIET = 2.0
"""Or until Kueue has been silent on its queue for this long: from 0.18 it skips those like one that did not fit."""
_NO_NEEDS = Needs()
_LASTING = Needs(lasting=True)


@dataclass(frozen=True, slots=True)
class WorkloadInfo:
    workload: Workload
    lineage: tuple[Owner, ...]
    pool: str = ""
    queue: str = ""
    """Empty once it has left for a queue that is not ours."""
    contract: Contract | None = None
    job: Job | None = None
    obstacle: Reason | None = None
    """Why it is not in line."""
    needs: Needs = _NO_NEEDS
    setback: SetbackRecord | None = None
    """To be recorded with its stop."""
    pools: tuple[str, ...] = ()
    """Those that it lists, while it waits."""

    @property
    def subject(self) -> Ref:
        """The object that its owner knows it by."""
        return self.lineage[0].ref if self.lineage else Ref(WORKLOAD, self.workload.key.name, self.workload.uid)

    @property
    def name(self) -> str:
        if self.workload.members:
            return self.workload.job_name
        return f"{self.subject.kind.name} {self.workload.key.namespace}/{self.subject.name}"

    @property
    def layers(self) -> list[tuple[Terms, ...]]:
        """Where annotations may stand, from the object that the user wrote down to the pod templates."""
        layers = [layer for owner in self.lineage for layer in ((owner.terms,), owner.templates)]
        return [*layers, tuple(pod_set.terms for pod_set in self.workload.pod_sets)]

    @property
    def user(self) -> str:
        """Whose job it is, whether or not it is in line."""
        try:
            return read_user(self.layers)
        except InputError:
            return ""

    def team(self, tree: Tree) -> str:
        """Who answers for it, whether or not it is in line."""
        return team_of(tree, self.queue, self.workload.key.namespace)

    @property
    def lasting(self) -> bool:
        """Neither the clock nor other jobs' pods can outdate it."""
        return self.needs.lasting and (not self.job or self.job.phase in (Phase.WAITING, Phase.RUNNING))

    @property
    def dormant(self) -> bool:
        """It is lasting, holds nothing, and bears on no other job but by its place in line."""
        state = self.workload.state
        under_way = self.workload.reserved or state.turn or state.deactivated or state.setback
        return self.lasting and not (under_way or self.series or (self.job.guaranteed if self.job else self.pools))

    @property
    def due_at(self) -> float:
        """When the clock alone may outdate it. At once, if it is new and has yet to be let in line."""
        if self.obstacle:
            return self.obstacle.retry_at or math.inf
        return 0.0 if self.queue and not (self.job or self.workload.reserved) else math.inf

    @property
    def bare_pod(self) -> bool:
        return self.subject.kind == POD and not self.workload.members

    @property
    def only_outside(self) -> bool:
        """All that it has left to run is outside the pool, for which it needs no turn of the policy's."""
        return bool(self.needs.outside) and not self.job and not self.obstacle

    @property
    def replica(self) -> bool:
        """A stopped replica is replaced by a new Workload, which must not pass for a job that has had no turn."""
        return self.subject.kind.name in ("Deployment", "ReplicaSet")

    @property
    def series(self) -> str | None:
        """The uid of the Deployment or CronJob that makes one such job after another."""
        parent = self.lineage[-1].parent if self.lineage else None
        return self.subject.uid if self.replica else parent.uid if parent and parent.kind.name == "CronJob" else None


def team_of(tree: Tree, queue: str, namespace: str) -> str:
    return tree.spare_team.get(namespace, SPARE_QUEUE) if queue == SPARE_QUEUE else tree.team_named.get(queue, queue)


class Rehearsal:
    """For a controller that only observes: each job as it would be once its queue had been taken over."""

    def __init__(self, cluster: ClusterSnapshot, tree: Tree, pools: Pools) -> None:
        self._queues = {
            Key(namespace, local): (pool.name, team.name)
            for team in (tree.by_name[name] for name in tree.teams)
            for pool in tree.pools
            for local in names.team_queues(tree, pool, team)
            for namespace in team.namespaces
        }
        self._runs_in = {pod.workload: pool.name for pod in cluster.pods if (pool := pools.pool_of_node.get(pod.node))}

    def queue_of(self, workload: Workload) -> str | None:
        """A running job stays in the pool where it runs, wherever its queue's name would lead."""
        if not (found := self._queues.get(Key(workload.key.namespace, workload.local_queue))):
            return None
        pool, team = found
        return names.node(self._runs_in.get(workload.key, pool) if workload.running else pool, team)


class WorkloadReader:
    def __init__(
        self,
        cluster: ClusterSnapshot,
        tree: Tree,
        pools: Pools,
        placer: Placer,
        owners: Owners,
        now: float,
        settle: float,
        rehearsal: Rehearsal | None = None,
    ) -> None:
        self._cluster, self._tree, self._pools, self._owners = cluster, tree, pools, owners
        self._placer, self._now, self._rehearsal = placer, now, rehearsal
        self._settle = 0.0 if cluster.shielded else settle

    def read(self, workloads: Iterable[Workload], known: Mapping[str, WorkloadInfo]) -> dict[str, WorkloadInfo]:
        """By the Workload's uid, which is also its job's id. `known` is what the last cycle read."""
        infos = {}
        # Jobs that have their turn come first, since the room that they are promised is none for the others.
        for workload in sorted(workloads, key=lambda each: (not each.state.turn, each.key)):
            try:
                if info := self._info(workload, known.get(workload.uid)):
                    infos[workload.uid] = info
            except Exception:  # One strange Workload must not stop the rest.
                log.exception("Leaving out Workload %s", workload.key)
        return infos

    def _info(self, workload: Workload, known: WorkloadInfo | None) -> WorkloadInfo | None:
        name, ours = self._cluster.route(workload)
        if not ours and self._rehearsal and (would_be := self._rehearsal.queue_of(workload)):
            name, ours = would_be, True
        if not ours and not (workload.verdict or workload.state.turn or workload.state.deactivated):
            return None
        lineage = self._lineage(workload, known)
        if not ours:
            return WorkloadInfo(workload, lineage or (), obstacle=None if name else _no_such_queue(workload))
        info = self._ours(WorkloadInfo(workload, lineage or (), *names.split(name)), unread=lineage is None)
        return replace(info, needs=_LASTING) if lineage is not None and _obstacle_lasts(info) else info

    def _ours(self, info: WorkloadInfo, unread: bool) -> WorkloadInfo:
        workload = info.workload
        if workload.running or workload.leaving:
            info = self._holding(info)
        if workload.running:
            return self._running(info, unread)
        if workload.interrupted or (workload.leaving and not workload.state.deactivated):
            return info
        if not workload.active and not workload.state.deactivated:
            return replace(info, obstacle=_deactivated(workload))
        # What is not supported may be why Kueue withholds it, and its refusal has the fix.
        if workload.withheld and self._now < (workload.withheld.retry_at or math.inf) and not workload.unsupported:
            return replace(info, obstacle=workload.withheld)
        return info if (self._is_new(workload) or unread) and not workload.state.turn else self._waiting(info)

    def _lineage(self, workload: Workload, known: WorkloadInfo | None) -> tuple[Owner, ...] | None:
        """A pod goes a moment before its Workload, which is then still the replica that it was."""
        lineages = (self._owners.lineage(workload.key.namespace, ref) for ref in workload.members or [workload.owner])
        last = known.lineage if known and known.lineage and workload.running else None
        return next((each for each in lineages if each is not None), last)

    def _is_new(self, workload: Workload) -> bool:
        if self._rehearsal or (workload.check and workload.verdict):
            return False
        if self._cluster.environment and workload.of_pods and not self._cluster.waiting_pods_of(workload):
            return self._now < workload.created_at + _FIRST_LOOK  # Its pods are about to be made, or to be seen.
        # In a burst, Kueue adds the check long after it has reserved quota. The first answer at the gate adds it too.
        if workload.answer and (workload.check or workload.reserved):
            return False
        heard = max(workload.created_at, self._last_answers.get(workload.local_queue, 0.0))
        return self._now < min(workload.created_at + _FIRST_LOOK, heard + _QUIET if workload.check else math.inf)

    @cached_property
    def _last_answers(self) -> dict[str, float]:
        answered = ((each.answer.since, each.local_queue) for each in self._cluster.workloads.values() if each.answer)
        return {queue: at for at, queue in sorted(each for each in answered if each[0] > self._now - _FIRST_LOOK)}

    def _holding(self, info: WorkloadInfo) -> WorkloadInfo:
        if info.pool not in self._pools.by_name:  # A renamed pool's jobs are still on its hosts.
            info = replace(info, pool=self._pools.pool_of(info.workload.placements))
        return replace(info, needs=self._placer.holding(info.workload, info.pool)) if info.pool else info

    def _running(self, info: WorkloadInfo, unread: bool) -> WorkloadInfo:
        workload = info.workload
        try:
            contract = self._contract(info)
        except InputError:
            contract = Contract(self._rules(info).default_window)
        if unread and not workload.state.turn:
            contract = Contract(self._rules(info).max_window)
        else:
            info = replace(info, contract=contract)
        if not info.pool:
            return info
        job = self._job(info, contract)
        if unread and job.covered:  # Nothing may be done to it for want of its annotations.
            job = replace(job, guaranteed=True, replacement=Replacement.POSSIBLE)
        lasting = workload.admitted_at is not None and not (unread or job.claimed or job.extend_to)
        return replace(info, job=job, needs=replace(info.needs, lasting=lasting))

    def _waiting(self, info: WorkloadInfo) -> WorkloadInfo:
        workload, team = info.workload, info.team(self._tree)
        if info.pool not in self._pools.by_name or team not in self._tree.team_named:
            return replace(info, obstacle=_no_such_queue(workload))
        if workload.key.namespace not in self._tree.by_name[team].namespaces:
            return replace(info, obstacle=_no_such_queue(workload))  # Someone has made a LocalQueue of their own.
        if info.queue not in (SPARE_QUEUE, team):  # Its team was renamed, and its queue is being moved.
            return replace(info, obstacle=NEXT)
        try:
            info = replace(info, pools=pools) if (pools := self._pools_of(info)) else info
            contract = self._contract(info)
            read_goal(info.layers)
        except InputError as error:
            (problem,) = error.problems
            return replace(info, obstacle=Reason(Code.BAD_REQUEST, f"{problem.cause}.", fix=problem.fix))
        if obstacle := refusal(workload, self._tree, self._cluster) or _empty(workload) or self._wrong_pool(info):
            return replace(info, obstacle=obstacle)
        try:
            needs = self._placer.wanting(workload, info.pool)
        except UnplaceableError as error:
            return replace(info, obstacle=error.reason)
        in_pool = any(group.pods for group in needs.pod_sets)
        job = self._job(replace(info, needs=needs), contract) if in_pool else None
        return replace(info, contract=shared(contract), job=job, needs=info.needs if workload.leaving else needs)

    def _pools_of(self, info: WorkloadInfo) -> tuple[str, ...]:
        pools = shared(read_pools(info.layers, list(self._pools.by_name), info.pool))
        if len(pools) > 1 and info.workload.of_pods:
            cause = f"{names.PREFIX}pools lists several pools, but a {info.subject.kind.name} cannot change its queue"
            raise InputError([Problem(cause, "remove the annotation, or run it as a Job")])
        return pools

    def as_in(self, info: WorkloadInfo, pool: str) -> Job | None:
        """A waiting job, as it would be in another pool's line. None if it would be kept out of that."""
        try:
            job = self._waiting(WorkloadInfo(info.workload, info.lineage, pool, info.queue)).job
        except Exception:  # As in `read`.
            log.exception("Leaving Workload %s out of pool %s", info.workload.key, pool)
            return None
        return job and replace(job, placements=(), reservation=None, miss=(info.job or job).miss)

    def _wrong_pool(self, info: WorkloadInfo) -> Reason | None:
        if not (missing := self._pools.not_offered(info.pool, self._placer.requests(info.workload))):
            return None
        offers = " and ".join(self._pools.by_name[info.pool].costs) or "no GPUs"
        others = [f"{info.queue}.{pool.name}" for pool in self._tree.pools if pool.costs.keys() >= set(missing)]
        fix = f"submit it to the queue {' or '.join(others)}" if others else "ask for what a pool offers"
        return Reason(
            Code.NOT_OFFERED, f"It asks for {' and '.join(missing)}, and pool {info.pool} offers {offers}.", fix=fix
        )

    def _job(self, info: WorkloadInfo, contract: Contract) -> Job:
        workload = info.workload
        try:
            goal = read_goal(info.layers)
        except InputError:  # It was spoilt after the start, which must not let its user off.
            goal = Goal(user=info.user)
        request = Request(
            id=workload.uid,
            name=info.name,
            team=info.team(self._tree),
            queue=info.queue,
            pod_sets=info.needs.pod_sets,
            contract=contract,
            created_at=workload.created_at,
            deadline=goal.deadline,
            expected_runtime=goal.expected_runtime,
            anchors=info.needs.anchors,
            replica=info.replica,
            grace=max(pod_set.grace for pod_set in workload.pod_sets),
            guaranteed=goal.guaranteed,
            user=goal.user,
            priority=self._class_priority(workload) if goal.priority is None else goal.priority,
            extend_to=goal.extend_to,
            pools=info.pools,
        )
        return as_job(workload, request, info.needs.placements, self._now, self._settle)

    def _class_priority(self, workload: Workload) -> int:
        environment = self._cluster.environment
        return environment.priority(workload.priority_class) if environment and workload.priority_class else 0

    def _contract(self, info: WorkloadInfo) -> Contract:
        if turn := info.workload.state.turn:
            return Contract(turn.window, turn.resumable, turn.notice)
        return read_contract(info.layers, self._rules(info), info.queue == SPARE_QUEUE)

    def _rules(self, info: WorkloadInfo) -> Rules:
        return self._tree.rules_for(info.pool, info.team(self._tree))


def refusal(workload: Workload, tree: Tree, cluster: ClusterSnapshot) -> Reason | None:
    """Why none of the tree's queues would start it."""
    if workload.unsupported:
        return workload.unsupported
    if (grace := max(pod_set.grace for pod_set in workload.pod_sets)) > tree.rules.max_grace:
        return Reason(
            Code.BAD_REQUEST,
            f"Its terminationGracePeriodSeconds is {grace}, and the most allowed is {tree.rules.max_grace:.0f}.",
            fix="lower it, or ask for a higher maxGracePeriod in the BudgetTree",
        )
    labels, budgeted = cluster.environment.namespaces if cluster.environment else {}, tree.spare_team.keys()
    for term in (term for pod_set in workload.pod_sets for term in pod_set.neighbours.away):
        others = (budgeted & term.namespaces if term.more_namespaces is None else budgeted) - {workload.key.namespace}
        # Such a rule could keep other teams off GPUs that its job does not pay for.
        if other := min((each for each in others if term.reaches(each, labels)), default=None):
            return Reason(
                Code.BAD_REQUEST,
                f"Its required podAntiAffinity reaches into namespace {other}, where other jobs take turns.",
                fix="leave such namespaces out of it, or make it preferred",
            )
    return None


def _obstacle_lasts(info: WorkloadInfo) -> bool:
    workload, obstacle = info.workload, info.obstacle
    if not obstacle or obstacle.retry_at or obstacle.code is Code.NO_SUITABLE_HOST:
        return False
    return not (workload.reserved or workload.of_pods or any(each.neighbours.away for each in workload.pod_sets))


def _empty(workload: Workload) -> Reason | None:
    pods = any(pod_set.pods for pod_set in workload.pod_sets)
    return None if pods else Reason(Code.BAD_REQUEST, "It asks for no pods.", fix="raise its parallelism or replicas")


def _no_such_queue(workload: Workload) -> Reason:
    return Reason(
        Code.NO_SUCH_QUEUE,
        f"The budget no longer has a queue {workload.local_queue} for namespace {workload.key.namespace}.",
        fix="submit the job to one that `kubectl get localqueues` lists, or ask for the team to be restored",
    )


def _deactivated(workload: Workload) -> Reason:
    stop = workload.state.last_stop
    return Reason(
        Code.NOT_REQUEUED,
        f"It is not in line. To queue it again, set spec.active to true on Workload {workload.key.name}.",
        f"Its last stop: {stop.message}" if stop else "",
    )


def inherited(cluster: ClusterSnapshot, tree: Tree, pools: Pools) -> Iterator[tuple[str, str, int]]:
    """The pool, team and GPUs of each pod whose job finishes in its old ClusterQueue, after a take-over of its queue.

    The pool is that of the pod's node: the old queue may have had several flavors, and its name now leads to only one.
    Nothing is written to these jobs. Their pods count against their hosts, like any that fairtime did not start.
    """
    teams = {
        workload.key: team
        for workload in cluster.holders
        if workload.running and not cluster.is_ours(workload.cluster_queue or "")
        if (team := _heir(cluster, workload)) in tree.team_named
    }
    if not teams:
        return
    for pod in cluster.pods:
        if pod.workload in teams and (pool := pools.pool_of_node.get(pod.node)):
            yield pool.name, tree.team_named[teams[pod.workload]], pool.units_of(pod.requests)


def _heir(cluster: ClusterSnapshot, workload: Workload) -> str:
    """The team that the job's LocalQueue leads to now, if that is ours."""
    local = cluster.configured[LOCAL_QUEUE].get(Key(workload.key.namespace, workload.local_queue))
    return names.split(local.spec.get("clusterQueue", ""))[1] if local and local.ours else ""
