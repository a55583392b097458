"""The desired state: the Kueue objects that a tree and a plan come to.

The controller keeps the cluster in line with it, and `plan`, `import` and `uninstall` use the same objects with quotas
fixed at the shares. A None in a spec means that the field must be absent.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fairtime.kube.kinds import ADMISSION_CHECK, CLUSTER_QUEUE, COHORT, FLAVOR, LOCAL_QUEUE, TOPOLOGY, Key, Kind, Object
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.fields import number
from fairtime.kueue.observe.nodes import tolerations
from fairtime.kueue.observe.snapshot import Observation
from fairtime.model.errors import describe_failure
from fairtime.model.plan import Plan, PoolPlan, Quotas, Standing
from fairtime.model.pools import CLASS_PREFIX, Pool
from fairtime.model.snapshot import PoolState
from fairtime.model.tree import ROOT, SPARE_QUEUE

_ALWAYS_COVERED = {"cpu", "memory", "ephemeral-storage"}
_MOST_RESOURCES = 64


class Desired(NamedTuple):
    kind: Kind
    key: Key
    spec: Object


def desired_state(observation: Observation, plan: Plan) -> Iterator[Desired]:
    """Each object comes after those that it refers to. Written in this order, Cohorts never form a loop."""
    reach_outside = _reach_outside(observation)
    yield from _shared_objects(bool(reach_outside))
    for pool in observation.snapshot.tree.pools:
        yield from _PoolObjects(observation, pool, plan[pool.name], reach_outside).objects()


def desired_now(observation: Observation, plan: Plan) -> tuple[list[Desired], dict[str, str]]:
    """The controller's desired state, without the pools that have failed. Also, by pool, any errors that arose here."""
    reach_outside, failures = _reach_outside(observation), {}
    desired = list(_shared_objects(bool(reach_outside)))
    for name, state in observation.snapshot.pools.items():
        try:
            if not plan[name].failure:
                counted = _as_kueue_counts(observation, state, plan[name])
                desired += list(_PoolObjects(observation, state.pool, counted, reach_outside).objects())
        except Exception as error:  # One pool must not stop the others.
            failures[name] = describe_failure(error)
    return desired, failures


def _shared_objects(outside_flavor: bool) -> Iterator[Desired]:
    yield _topology(names.TOPOLOGY, ())
    yield Desired(ADMISSION_CHECK, Key("", names.GATE), {"controllerName": f"{names.PREFIX}gate"})
    if outside_flavor:
        outside = {"nodeLabels": names.OUTSIDE_LABELS, "topologyName": names.TOPOLOGY, "nodeTaints": None}
        yield Desired(FLAVOR, Key("", names.OUTSIDE_FLAVOR), outside | {"tolerations": None})


def _topology(name: str, levels: Iterable[str]) -> Desired:
    return Desired(TOPOLOGY, Key("", name), {"levels": [{"nodeLabel": each} for each in (*levels, names.HOSTNAME)]})


def _reach_outside(observation: Observation) -> set[str]:
    """Only these queues get a second flavor, since Kueue would try every job in both."""
    return {
        names.node(info.pool, info.queue)
        for info in observation.awake.values()
        if info.needs.outside or (info.workload.reserved and any(each.outside for each in info.workload.pod_sets))
    }


def _as_kueue_counts(observation: Observation, state: PoolState, plan: PoolPlan) -> PoolPlan:
    """A job may keep more GPUs than Kueue counts, as when some of its pods are done, or it has an old flavor. With
    quota for those too, its team would not seem to borrow, and Kueue would stop none of its jobs."""
    stopping, flavor, quotas = {stop.job.id for stop in plan.stops}, names.flavor(state.pool), {}
    for resource, planned in _by_resource(state.pool, plan).items():
        teams = dict(planned.teams)
        for job in (job for job in state.running.values() if job.id not in stopping and job.queue in teams):
            held = job.needs(resource) if state.pool.mixed else job.gpus
            workload = observation.workloads[job.id].workload
            counted = (workload.quota or {}).get(state.pool.in_kueue(resource), 0) if flavor in workload.flavors else 0
            teams[job.queue] = max(0, teams[job.queue] - max(0, held - counted))
        quotas[resource] = Quotas(teams, planned.unassigned + sum(planned.teams.values()) - sum(teams.values()))
    return replace(plan, profile_quotas=quotas)


def _by_resource(pool: Pool, plan: PoolPlan) -> dict[str, Quotas]:
    return plan.profile_quotas or {name: Quotas(plan.quotas, plan.unassigned) for name in pool.costs}


class _PoolObjects:
    def __init__(self, observation: Observation, pool: Pool, plan: PoolPlan, reach_outside: set[str]) -> None:
        self._observation, self._tree, self._pool, self._plan = observation, observation.snapshot.tree, pool, plan
        self._flavor, self._reach_outside = names.flavor(pool), reach_outside
        # A job that asks for a resource which its queue does not cover would wait for ever.
        offered = {
            name for node in observation.pools.nodes[pool.name] for name, amount in node.allocatable.items() if amount
        }
        self._offered = {name for name in offered if not name.startswith(CLASS_PREFIX)} | _ALWAYS_COVERED
        self._quotas = {pool.in_kueue(resource): each for resource, each in _by_resource(pool, plan).items()}
        self._mapped: dict[str, set[str]] = defaultdict(set)
        for info in observation.claiming:
            if info.pool == pool.name:
                self._mapped[info.queue] |= info.workload.mapped
        self._held_flavors: dict[str, set[str]] = defaultdict(set)
        for workload in observation.cluster.holders:
            if workload.cluster_queue:
                self._held_flavors[workload.cluster_queue] |= workload.flavors

    def objects(self) -> Iterator[Desired]:
        tree, pool, plan = self._tree, self._pool, self._plan
        if pool.topology:
            yield _topology(names.topology(pool), pool.topology)
        flavor = {"nodeLabels": dict(pool.node_labels), "topologyName": names.topology(pool), "nodeTaints": None}
        yield Desired(FLAVOR, Key("", self._flavor), flavor | {"tolerations": tolerations(pool) or None})
        yield Desired(COHORT, self._key(ROOT), {"parentName": None, "resourceGroups": self._quota(ROOT)})
        for name in tree.top_down:
            budget, weight = tree.by_name[name], f"{max(1, round(plan.standings[name].weight * 1000))}m"
            if tree.children[name]:
                spec = {"parentName": self._key(budget.parent).name, "fairSharing": {"weight": weight}}
                yield Desired(COHORT, self._key(name), spec | {"resourceGroups": None})
            else:
                yield self._queue(name, budget.parent, budget.namespaces, weight)
                yield from self._local_queues(name, budget.namespaces, names.team_queues(tree, pool, budget))
        everywhere = {namespace for budget in tree.budgets for namespace in budget.namespaces}
        yield self._queue(SPARE_QUEUE, ROOT, everywhere, "0")
        yield from self._local_queues(SPARE_QUEUE, everywhere, names.local_queues(tree, pool, SPARE_QUEUE))
        # With no quota, the jobs of a team that has gone can be preempted once their windows end.
        busy = {workload.cluster_queue for workload in self._observation.cluster.holders}
        ours = (queue for queue in busy if queue and self._observation.cluster.is_ours(queue))
        for pool_name, name in sorted(map(names.split, ours)):
            if pool_name == pool.name and name not in plan.quotas and name != SPARE_QUEUE:
                yield self._queue(name, ROOT, (), "0")

    def _queue(self, name: str, parent: str, namespaces: Iterable[str], weight: str) -> Desired:
        listed = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": sorted(namespaces)}
        spec = {
            "cohortName": self._key(parent).name,
            "namespaceSelector": {"matchExpressions": [listed], "matchLabels": None} if listed["values"] else None,
            "resourceGroups": self._quota(name),
            "fairSharing": {"weight": weight},
            "queueingStrategy": "BestEffortFIFO",
            "stopPolicy": "None",
            "preemption": dict.fromkeys(
                ("reclaimWithinCohort", "withinClusterQueue"), "Never" if name == SPARE_QUEUE else "LowerPriority"
            ),
            "admissionChecksStrategy": {"admissionChecks": [{"name": names.GATE, "onFlavors": None}]},
        }
        return Desired(CLUSTER_QUEUE, self._key(name), spec)

    def _local_queues(self, name: str, namespaces: Iterable[str], queues: list[str]) -> Iterator[Desired]:
        spec = {"clusterQueue": self._key(name).name, "stopPolicy": "None"}
        for namespace in sorted(self._observation.cluster.namespaces.intersection(namespaces)):
            yield from (Desired(LOCAL_QUEUE, Key(namespace, queue), spec) for queue in queues)

    def _quota(self, budget: str) -> list[Object]:
        """Only GPUs bind. The other quotas are beyond any cluster, yet add up without overflow over 5,000 queues."""
        others = sorted((self._offered | self._mapped[budget]) - {*self._quotas, "pods"})
        quotas = {
            resource: str(each.unassigned if budget == ROOT else each.teams.get(budget, 0))
            for resource, each in self._quotas.items()
        } | {name: "1G" if name == "cpu" else "1Pi" for name in others[: _MOST_RESOURCES - len(self._quotas)]}
        by_flavor = {self._flavor: quotas}
        by_flavor |= {old: dict.fromkeys(quotas, "0") for old in self._old_flavors(self._key(budget))}
        if self._key(budget).name in self._reach_outside:
            by_flavor[names.OUTSIDE_FLAVOR] = quotas | dict.fromkeys(self._quotas, "0")
        limitless = {"borrowingLimit": None, "lendingLimit": None}
        flavors = [
            {
                "name": flavor,
                "resources": [{"name": name, "nominalQuota": quota} | limitless for name, quota in each.items()],
            }
            for flavor, each in by_flavor.items()
        ]
        return [{"coveredResources": list(quotas), "flavors": flavors}]

    def _old_flavors(self, queue: Key) -> list[str]:
        """Kueue takes the gate off a job whose flavor has left its queue, and fairtime could then not stop it.

        The flavor that was in force until now stays a cycle longer, for a job that Kueue is placing at this moment.
        """
        configured = self._observation.cluster.configured
        groups = found.spec.get("resourceGroups", ()) if (found := configured[CLUSTER_QUEUE].get(queue)) else ()
        used = self._held_flavors[queue.name].union(group["flavors"][0]["name"] for group in groups)
        old = ((name, configured[FLAVOR].get(Key("", name))) for name in used - {self._flavor, names.OUTSIDE_FLAVOR})
        return sorted(name for name, flavor in old if flavor and flavor.ours)

    def _key(self, budget: str) -> Key:
        return Key("", names.node(self._pool.name, budget))


def frozen(objects: Sequence[Desired], cluster: ClusterSnapshot) -> Iterator[Desired]:
    """Quotas and weights stay as they are, as in a pause. New queues are still made, and all else repaired.

    GPUs that a pool has gained meanwhile go to its root Cohort, from which all may borrow. Or no job could start there.
    """
    held = [_as_it_is(each, cluster) for each in objects]
    gained: dict[tuple[str, str], int] = defaultdict(int)
    for sign, state in (+1, objects), (-1, held):
        for each in state:
            for entry in own_quotas(each.spec):
                gained[names.split(each.key.name)[0], entry["name"]] += sign * int(number(entry["nominalQuota"]))
    for each in held:
        pool, budget = names.split(each.key.name)
        raised = [
            entry | {"nominalQuota": str(int(number(entry["nominalQuota"])) + more)}
            for entry in (own_quotas(each.spec) if budget == ROOT else ())
            if (more := gained[pool, entry["name"]]) > 0
        ]
        yield each._replace(spec=_with_quotas(each.spec, raised))


def _as_it_is(desired: Desired, cluster: ClusterSnapshot) -> Desired:
    actual = found.spec if (found := cluster.configured[desired.kind].get(desired.key)) else {}
    weight = {"fairSharing": actual["fairSharing"]} if "fairSharing" in actual else {}
    return desired._replace(spec=_with_quotas(desired.spec, own_quotas(actual)) | weight)


def own_quotas(spec: Object) -> list[Object]:
    """Those in the pool's present flavor."""
    return list(groups[0]["flavors"][0]["resources"]) if (groups := spec.get("resourceGroups")) else []


def _with_quotas(spec: Object, entries: Iterable[Object]) -> Object:
    """Flavors and resources still follow the tree, and come and go with the jobs that need them."""
    if not ((given := {each["name"]: each for each in entries}) and spec.get("resourceGroups")):
        return spec
    (group,) = spec["resourceGroups"]
    own, *others = group["flavors"]
    resources = [given.get(each["name"], each) for each in own["resources"]]
    return spec | {"resourceGroups": [group | {"flavors": [own | {"resources": resources}, *others]}]}


Objects = Mapping[tuple[Kind, Key], Desired]


def objects_by_share(observation: Observation, at_largest: bool = False) -> Objects:
    """With quotas fixed at the shares, as if there were no usage and no grant."""
    plan = {pool.name: _plan(observation, pool, at_largest) for pool in observation.snapshot.tree.pools}
    return {(each.kind, each.key): each for each in desired_state(observation, plan)}


def apportion(total: int, shares: Mapping[str, float]) -> dict[str, int]:
    """Whole numbers that add up to `total`, by largest remainder. Ties go to the first."""
    exact = {name: round(total * share, 9) for name, share in shares.items()}
    parts = {name: math.floor(amount) for name, amount in exact.items()}
    for name in sorted(exact, key=lambda name: parts[name] - exact[name])[: total - sum(parts.values())]:
        parts[name] += 1
    return parts


def _plan(observation: Observation, pool: Pool, at_largest: bool) -> PoolPlan:
    """Sick hosts count too: these quotas stay when they are mended, and Kueue places nothing on them till then."""
    tree, nodes = observation.snapshot.tree.in_pool[pool.name], observation.pools.nodes[pool.name]
    shares, offers = {team: tree.pool_share[team] for team in tree.teams}, [node.allocatable for node in nodes]
    if at_largest and pool.autoscaling:
        offers += [pool.autoscaling.allocatable] * (pool.autoscaling.max_hosts - len(nodes))
    return PoolPlan(
        quotas=dict.fromkeys(tree.teams, 0),
        profile_quotas={
            resource: Quotas(apportion(sum(offer.get(resource, 0) for offer in offers), shares), 0)
            for resource in pool.costs
        },
        standings={name: Standing(0, 0, weight) for name, weight in tree.sibling_share.items()},
    )
