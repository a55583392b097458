"""What a job's pods come to in a pool: how large they are, and which hosts could really run them.

Kueue knows only of resources, selectors and taints. Whatever else the scheduler will ask is settled here, so that the
policy gives a turn only where it can be used. Pods with no GPUs that the pool's hosts cannot take, such as a Ray head
that asks for a CPU host, are sent to `OtherHosts`.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial, reduce
from operator import attrgetter

from fairtime.kube.kinds import RUNTIME_CLASS, STORAGE_CLASS, WORKLOAD_PRIORITY_CLASS, Key, Object
from fairtime.kueue.names import HOSTNAME, OUTSIDE_LABELS
from fairtime.kueue.observe.affinity import Affinity, Applicant, Neighbours, Resident, TermIndex, between_pod_sets
from fairtime.kueue.observe.cluster import ClusterSnapshot
from fairtime.kueue.observe.environment import Size, size
from fairtime.kueue.observe.fields import take
from fairtime.kueue.observe.nodes import Node, Pools, UnplaceableError, allowed_hosts, no_host
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.topology import ANNOTATIONS
from fairtime.kueue.observe.volumes import Volumes
from fairtime.kueue.observe.workloads import PodSetSpec, Workload
from fairtime.kueue.pins import Outside
from fairtime.model.jobs import SOLE_USE, WHOLE_HOST, Placement, PodSet, offered, shared
from fairtime.model.reasons import Code, Reason
from fairtime.model.snapshot import Domain

_NO_PODS_YET = Reason(Code.NOT_ADMISSIBLE, "None of its pods is there to start: see `kubectl describe`.")
_MAKE_THEIR_OWN_CLAIMS = ("AppWrapper", "SparkApplication")
"""These create their claims only once they are admitted."""
_MOST_PINNED = 50
_CLASSES = (RUNTIME_CLASS, STORAGE_CLASS, WORKLOAD_PRIORITY_CLASS)
"""They seldom change, so every job is read again when one does."""


@dataclass(frozen=True, slots=True)
class Needs:
    pod_sets: tuple[PodSet, ...] = ()
    """One for each pod set. One that runs outside the pool has no pods here."""
    placements: tuple[Placement, ...] = ()
    """The room in the pool that it keeps from others, while it holds quota."""
    outside: Mapping[int, Outside] = field(default_factory=dict)
    ranks: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    """Each pod's host, for a pod set whose pods have volumes in different places."""
    domains: Mapping[str, Domain] = field(default_factory=dict, compare=False)
    """Those of the hosts, by which any other pod set's ranks are laid out."""
    anchors: frozenset[str] = frozenset()
    contends: bool = False
    """Where it may go depends on other jobs' pods, in a way that the policy does not see."""
    lasting: bool = False
    """It holds for as long as the cluster's nodes, volumes and rules do, and the job's own pods."""


@dataclass
class _Draft:
    """A pod set on its way to becoming a `PodSet`."""

    pod_set: PodSetSpec
    members: list[Pod]
    """Where pods are queued themselves, they have labels and claims that their Workload does not show."""
    affinity: Affinity
    requests: Counter[str]
    hosts: frozenset[str] | None
    together: bool
    outside: bool = False
    ranks: tuple[str, ...] = ()
    anchors: Sequence[Resident] = ()


class Placer:
    """For one cycle. With no environment, as in commands, jobs are sized and placed by their Workloads alone."""

    def __init__(
        self, cluster: ClusterSnapshot, pools: Pools, limits: Callable[[str], Sequence[Object]] = lambda _: ()
    ) -> None:
        """`limits` stands in for `Environment.limits`, where that is all of it that is known."""
        self._cluster, self._pools, self._environment = cluster, pools, cluster.environment
        self._limits = cluster.environment.limits if cluster.environment else limits
        nodes = [*cluster.nodes, *pools.unborn.values()]
        self._volumes = cluster.environment and Volumes(cluster.environment.objects, nodes)
        self._other_hosts = OtherHosts(cluster, pools)
        self._devices, self._all_pools = cluster.devices, list(pools.by_name.values())
        self._sizes: dict[Hashable, Size] = {}
        self._gpus_on: dict[str, tuple[int, int]] = {}

    def holding(self, workload: Workload, pool: str) -> Needs:
        """For a job that has started: the room that Kueue keeps for it, which includes that of pods that are done,
        and any other that its pods have taken."""
        drafts = self._drafts(workload, pool)
        index = {pod_set.name: number for number, pod_set in enumerate(workload.pod_sets)}
        kept, bound = Counter[tuple[str, int]](), Counter[tuple[str, int]]()
        real: dict[int, Counter[str]] = {}
        for host, group, pods in workload.placements:
            kept[host, group] += pods
        for pod in self._cluster.pods_of.get(workload.key, ()):
            if workload.accounts_for(pod.deleted_at) and (node := self._cluster.node_named.get(pod.node)):
                group = index.get(pod.pod_set, 0)
                bound[node.host, group] += 1
                real[group] = real.get(group, Counter()) | self._held_by(pod, pool)
        placements = tuple(
            Placement(host, group, pods)
            for (host, group), pods in (kept | bound).items()
            if not workload.pod_sets[group].outside or self._pools.pool_of_host.get(host) == pool
        )
        groups = []
        for group, draft in enumerate(drafts):
            placed = sum(placement.pods for placement in placements if placement.pod_set == group)
            pods = placed if placed or draft.pod_set.outside else draft.pod_set.pods
            # Its pods keep the size that they were made with, whatever a LimitRange says since.
            requests = real[group] | Counter(dict(draft.pod_set.requests)) if group in real else draft.requests
            if draft.pod_set.templates:  # A pod may be seen a moment before its claims are.
                requests = Counter({**self._devices.asked(workload.key.namespace, draft.pod_set.templates), **requests})
            pod_set, topology = self._pools.group(pool, pods, requests, draft.hosts), draft.pod_set.topology
            # Its pool may have lost a level since it started.
            if topology.levels and not topology.refusal(self._pools.by_name[pool]):
                shaped = topology.shape(pod_set, self._pools.by_name[pool])
                pod_set = pod_set._replace(spread=shaped.spread if shaped.pods == pods else None)
            groups.append(pod_set)
        return Needs(tuple(groups), placements)

    def wanting(self, workload: Workload, pool: str) -> Needs:
        """For a job that has yet to start. Raises `UnplaceableError` if it could not use a turn."""
        if self._environment and workload.of_pods and not self._cluster.waiting_pods_of(workload):
            raise UnplaceableError(_NO_PODS_YET)
        for pod_set in workload.pod_sets:
            if refusal := pod_set.topology.refusal(self._pools.by_name[pool]) or self._size(workload, pod_set).refusal:
                raise UnplaceableError(refusal)
            for template in pod_set.templates:
                self._devices.check(Key(workload.key.namespace, template), self._pools.by_name[pool], self._all_pools)
        drafts = self._drafts(workload, pool)
        self._send_outside(pool, drafts)
        contends = any(draft.outside or self.neighbours.concern(draft.affinity) for draft in drafts)
        # With no host at all, the policy has the better words.
        if self._environment and all(self._pools.usable(pool, draft.hosts) for draft in drafts):
            for draft in drafts:
                self._follow_volumes(workload, pool, draft)
            if contends:
                self._follow_affinities(workload, pool, drafts)
            self._follow_groups(workload, pool, drafts)
        outside = {
            index: self._pin_outside(workload, pool, draft) for index, draft in enumerate(drafts) if draft.outside
        }
        workloads = self._cluster.workloads
        anchors = (Key(each.affinity.namespace, each.workload) for draft in drafts for each in draft.anchors)
        placements = tuple(placement for placement in workload.placements if placement.pod_set not in outside)
        # Kueue leaves out the pods of a last, short slice.
        complete = sum(each.pods for each in placements) >= sum(
            each.pod_set.pods for each in drafts if not each.outside
        )
        return Needs(
            pod_sets=shared(tuple(self._group(pool, draft) for draft in drafts)),
            placements=placements if complete else (),
            outside=outside,
            ranks={index: draft.ranks for index, draft in enumerate(drafts) if draft.ranks and not draft.outside},
            domains=self._pools.domain_of_host,
            anchors=shared(frozenset(workloads[key].uid for key in anchors if key in workloads)),
            contends=contends,
            lasting=not (contends or workload.of_pods or _groups_on_one_host(drafts)),
        )

    def changes_since(self, before: "Placer") -> Callable[[Workload], bool] | None:
        """Tells the jobs whose lasting needs have to be worked out again, on the same nodes. None if there is none."""
        old, new = before._environment, self._environment
        terms = self.neighbours.repellers - before.neighbours.repellers
        devices = self._devices.asks_differ(before._devices)
        if not (old and new and before._volumes and self._volumes) or (old == new and not terms and not devices):
            return None
        if any(old.objects[kind] != new.objects[kind] for kind in _CLASSES):
            return lambda _: True
        repelling, volumes = TermIndex(terms, new.namespaces), (before._volumes, self._volumes)

        @cache
        def namespace_differs(name: str) -> bool:
            return (old.limits(name), old.namespaces.get(name)) != (new.limits(name), new.namespaces.get(name))

        @cache
        def claim_differs(key: Key) -> bool:
            return volumes[0].state(key) != volumes[1].state(key)

        return lambda workload: (
            namespace_differs(workload.key.namespace)
            or any(
                each.ephemeral
                or (devices and each.templates)
                or any(claim_differs(Key(workload.key.namespace, claim)) for claim in each.claims)
                or any(repelling.matching(each.neighbours))
                for each in workload.pod_sets
            )
        )

    def requests(self, workload: Workload) -> list[tuple[str, int]]:
        """Of one pod of each pod set."""
        return [request for pod_set in workload.pod_sets for request in self._size(workload, pod_set).requests]

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self._residents(), self._environment.namespaces if self._environment else {})

    def _drafts(self, workload: Workload, pool: str) -> list[_Draft]:
        drafts = []
        for pod_set in workload.pod_sets:
            members, hosts = self._members(workload, pod_set), self._pools.allowed(pool, pod_set.rules)
            if selector := self._runtime_class(pod_set).get("scheduling", {}).get("nodeSelector"):
                nodes = self._nodes(pool, hosts)
                hosts = frozenset(node.host for node in nodes if selector.items() <= node.labels.items())
            affinity = members[0].affinity if members else pod_set.neighbours
            requests = Counter(dict(self._size(workload, pod_set).requests))
            drafts.append(_Draft(pod_set, members, affinity, requests, hosts, pod_set.topology.together))
        if any(draft.affinity.away for draft in drafts):
            apart = between_pod_sets([(draft.affinity, draft.pod_set.pods) for draft in drafts], workload.job_name)
            for draft, more in zip(drafts, apart, strict=True):
                draft.requests |= draft.affinity.sole_uses | more
        return drafts

    def _group(self, pool: str, draft: _Draft) -> PodSet:
        group = self._pools.group(pool, 0 if draft.outside else draft.pod_set.pods, draft.requests, draft.hosts)
        return draft.pod_set.topology.shape(group._replace(together=draft.together), self._pools.by_name[pool])

    def _members(self, workload: Workload, pod_set: PodSetSpec) -> list[Pod]:
        pods = self._cluster.waiting_pods_of(workload) if workload.of_pods else ()
        alone = len(workload.pod_sets) == 1
        return sorted((pod for pod in pods if alone or pod.pod_set == pod_set.name), key=attrgetter("rank"))

    def _size(self, workload: Workload, pod_set: PodSetSpec) -> Size:
        namespace = workload.key.namespace
        if (key := (pod_set.sizing, pod_set.runtime_class, pod_set.templates, namespace)) not in self._sizes:
            overhead = self._runtime_class(pod_set).get("overhead", {}).get("podFixed")
            own = size(pod_set.sizing, self._limits(namespace), overhead)
            claimed = self._devices.asked(namespace, pod_set.templates)
            self._sizes[key] = own._replace(requests=(*own.requests, *claimed.items()))
        return self._sizes[key]

    def _held_by(self, pod: Pod, pool: str) -> Counter[str]:
        """A GPU that it has claimed past the pool's DeviceClass costs as much as the pool's dearest."""
        held, own = Counter(pod.requests), self._pools.by_name[pool]
        if own.costs and (unpriced := self._devices.unpriced(pod.key, own, self._all_pools)):
            held[max(own.costs, key=own.costs.__getitem__)] += unpriced
        return held

    def _runtime_class(self, pod_set: PodSetSpec) -> Object:
        return self._environment.runtime_class(pod_set.runtime_class) if self._environment else {}

    def _send_outside(self, pool: str, drafts: Sequence[_Draft]) -> None:
        without_gpus = [draft for draft in drafts if not self._pools.by_name[pool].units_of(draft.requests)]
        for draft in without_gpus if len(without_gpus) < len(drafts) else ():
            if hosts := self._other_hosts.hosts_for(draft.pod_set, draft.requests, pool):
                draft.hosts, draft.outside = hosts, True
                # The flavor for other hosts has no level but the host, and a group must have one flavor.
                if draft.pod_set.topology.group or set(draft.pod_set.topology.levels) - {HOSTNAME}:
                    why = f"Its pods {draft.pod_set.name} can run only outside pool {pool}, and ask for a place in it."
                    fix = f"remove their {ANNOTATIONS} and any group name, or let them run on the pool's hosts"
                    raise UnplaceableError(Reason(Code.BAD_REQUEST, why, fix=fix))

    def _pin_outside(self, workload: Workload, pool: str, draft: _Draft) -> Outside:
        outside = self._other_hosts.pin(draft.pod_set, draft.requests, pool, draft.hosts or ())
        if workload.state.turn:
            self._other_hosts.promise(outside, draft.pod_set.pods, draft.requests)
        return outside

    def _follow_volumes(self, workload: Workload, pool: str, draft: _Draft) -> None:
        """Keeps the hosts that suit all of its pods. If there are none, each pod gets a host of its own choosing."""
        if not (self._volumes and draft.pod_set.pods):
            return
        usable, namespace = self._pools.usable(pool, draft.hosts), workload.key.namespace
        hosts = self._volumes.hosts_by_class(draft.pod_set.ephemeral, usable)
        each_pod = [
            self._volumes.hosts(namespace, claims, hosts, made_later) for claims, made_later in _claims(workload, draft)
        ]
        if common := reduce(lambda left, right: left if left is right else left & right, each_pod):
            draft.hosts = draft.hosts if common is usable else common
            return
        pods = Counter[str]()
        for allowed in each_pod:
            fewest = min(pods[host] for host in allowed)
            choices = [[node] for node in self._nodes(pool, allowed) if pods[node.host] == fewest]
            draft.ranks += (self._pick(workload, pool, [draft], choices)[0].host,)
            pods[draft.ranks[-1]] += 1
        if len(set(pods.values())) > 1:
            raise no_host("its pods' volumes tie them to different hosts in unequal numbers, which is not supported")
        draft.hosts = frozenset(pods)
        draft.requests[f"{SOLE_USE}a host's volumes for {workload.job_name}"] = WHOLE_HOST // max(pods.values())

    def _follow_affinities(self, workload: Workload, pool: str, drafts: Sequence[_Draft]) -> None:
        turn = (workload.state.turn.at if workload.state.turn else float("inf"), workload.uid)

        def counts(other: Resident) -> bool:
            return (other.affinity.namespace, other.workload) != workload.key and other.turn < turn

        def candidates(draft: _Draft) -> list[Node]:
            levels = {term.level for term in draft.affinity.away}
            return [node for node in self._nodes(pool, draft.hosts) if not node.unborn or levels <= node.labels.keys()]

        job = [Applicant(each.affinity, each.pod_set.pods, candidates(each), each.together) for each in drafts]
        self.neighbours.narrow(job, counts, partial(self._pick, workload, pool, drafts))
        for draft, applicant in zip(drafts, job, strict=True):
            draft.hosts, draft.together = frozenset(node.host for node in applicant.nodes), applicant.together
            draft.anchors = applicant.anchors

    def _follow_groups(self, workload: Workload, pool: str, drafts: Sequence[_Draft]) -> None:
        """Pod sets that Kueue places as one, and that require one host, must all have the same."""
        for name in _groups_on_one_host(drafts):
            group = [draft for draft in drafts if draft.pod_set.topology.group == name]
            if not (common := frozenset.intersection(*(self._pools.usable(pool, each.hosts) for each in group))):
                raise no_host(f"the pod sets of its group {name} must share one, and allow none in common")
            (node,) = self._pick(workload, pool, group, [[node] for node in self._nodes(pool, common)])
            for draft in group:
                draft.hosts = frozenset([node.host])

    def _pick(
        self, workload: Workload, pool: str, drafts: Sequence[_Draft], domains: Sequence[list[Node]]
    ) -> list[Node]:
        """One that could hold the pods: where the job has been promised room, or else where most GPUs are idle."""
        state, units_of = workload.state, self._pools.by_name[pool].units_of
        promised = {placement.host for mark in (state.turn, state.reservation) if mark for placement in mark.placements}
        tried = state.setback.hosts if state.setback else ()
        wanted = sum(draft.pod_set.pods * units_of(draft.requests) for draft in drafts)
        pod = max(1, *(units_of(draft.requests) for draft in drafts))

        def cost(nodes: list[Node]) -> tuple[int, bool, bool, bool, int]:
            hosts, gpus = {node.host for node in nodes}, [self._gpus(pool, node) for node in nodes]
            short = max(0, wanted - sum(within_reach // pod * pod for within_reach, _ in gpus))
            unborn = all(node.unborn for node in nodes)
            return short, unborn, hosts.isdisjoint(promised), hosts.issubset(tried), -sum(idle for _, idle in gpus)

        return min(domains, key=cost)

    def _gpus(self, pool: str, node: Node) -> tuple[int, int]:
        """Those that are idle or in the hands of fairtime's jobs, and those that are idle."""
        if node.name not in self._gpus_on:
            units_of, pods = self._pools.by_name[pool].units_of, self._cluster.pods_on.get(node.name, ())
            idle = units_of(node.allocatable) - sum(units_of(pod.requests) for pod in pods)
            jobs = ((pod, self._cluster.workloads.get(pod.workload)) for pod in pods if pod.workload)
            ours = sum(units_of(pod.requests) for pod, job in jobs if job and job.check)
            self._gpus_on[node.name] = idle + ours, idle
        return self._gpus_on[node.name]

    def _nodes(self, pool: str, hosts: frozenset[str] | None) -> list[Node]:
        return [self._pools.node_of_host[host] for host in sorted(self._pools.usable(pool, hosts))]

    def _residents(self) -> Iterator[Resident]:
        for pod in self._cluster.pods:
            if node := self._cluster.node_named.get(pod.node):
                yield Resident(pod.affinity, node, pod.workload.name if pod.workload else "")
        for workload in self._cluster.holders:
            if (turn := workload.state.turn) and not workload.leaving and workload.key not in self._cluster.pods_of:
                for host, group, _ in turn.placements:
                    members = self._members(workload, pod_set := workload.pod_sets[group])
                    if node := self._pools.node_of_host.get(host):
                        affinity = members[0].affinity if members else pod_set.neighbours
                        yield Resident(affinity, node, workload.key.name, (turn.at, workload.uid))


def _groups_on_one_host(drafts: Iterable[_Draft]) -> set[str]:
    return {draft.pod_set.topology.group for draft in drafts if draft.pod_set.topology.together} - {""}


def _claims(workload: Workload, draft: _Draft) -> Iterator[tuple[Sequence[str], bool]]:
    """Those of each of its pods in order, or of all alike, and whether they may be created after its start."""
    kind = workload.owner.kind.name if workload.owner else ""
    for claims in [pod.claims for pod in draft.members] or [draft.pod_set.claims]:
        yield claims, kind in _MAKE_THEIR_OWN_CLAIMS
    if kind == "StatefulSet" and draft.members:  # It may make each pod only once the one before is ready.
        last = draft.members[-1]
        name, _, ordinal = last.key.name.rpartition("-")
        for step in range(1, 1 + draft.pod_set.pods - len(draft.members)) if ordinal.isdecimal() else ():
            own = f"-{name}-{int(ordinal) + step}"
            yield [re.sub(f"-{re.escape(last.key.name)}$", own, claim) for claim in last.claims], True


class OtherHosts:
    """Nobody takes turns on these: such a job waits until one of them has room."""

    def __init__(self, cluster: ClusterSnapshot, pools: Pools) -> None:
        self._cluster, self._pools = cluster, pools
        self._hosts: dict[tuple[str, str, frozenset[tuple[str, int]]], frozenset[str]] = {}
        self._lefts: dict[str, dict[str, int]] = {}

    def hosts_for(self, pod_set: PodSetSpec, requests: Mapping[str, int], pool: str) -> frozenset[str]:
        """Empty if it can run in the pool."""
        if (key := (pool, pod_set.rules, frozenset(requests.items()))) not in self._hosts:
            inside = self._pools.usable(pool, self._pools.allowed(pool, pod_set.rules))
            fits = any(_room(self._pools.node_of_host[host].allocatable, requests) for host in inside)
            others = [] if fits else self._others(pool)
            allowed = allowed_hosts(pod_set.rules, others)
            self._hosts[key] = frozenset(node.host for node in others) if allowed is None else allowed
        return self._hosts[key]

    def pin(self, pod_set: PodSetSpec, requests: Mapping[str, int], pool: str, hosts: Iterable[str]) -> Outside:
        """Raises `UnplaceableError` while those hosts have too little room."""
        labels, nodes = (
            self._pools.by_name[pool].node_labels,
            [self._pools.node_of_host[host] for host in sorted(hosts)],
        )
        key = max(labels, key=lambda key: sum(node.labels.get(key) != labels[key] for node in nodes))
        room = {node.host: _room(self._left(node), requests) for node in nodes if node.labels.get(key) != labels[key]}
        if not room or (not pod_set.outside and sum(room.values()) < pod_set.pods):
            raise no_host(f"its pods {pod_set.name} must run outside pool {pool}, where none has room for them now")
        roomiest = sorted(room, key=lambda host: -room[host])[: max(_MOST_PINNED, pod_set.pods)]
        return Outside(tuple(roomiest), key, labels[key])

    def promise(self, outside: Outside, pods: int, requests: Mapping[str, int]) -> None:
        """Sets room aside for a job that has its turn, so that nobody is stopped for a second that wants the same."""
        for left in (self._left(self._pools.node_of_host[host]) for host in outside.hosts):
            pods -= (here := min(pods, _room(left, requests)))
            take(left, requests, here)

    def _others(self, pool: str) -> list[Node]:
        closed = {name for name, each in self._pools.by_name.items() if each.costs} | {pool}
        nodes = (node for node in self._cluster.nodes if node.usable and OUTSIDE_LABELS.items() <= node.labels.items())
        return [node for node in nodes if self._pools.pool_of_host.get(node.host) not in closed]

    def _left(self, node: Node) -> dict[str, int]:
        if node.name not in self._lefts:
            self._lefts[node.name] = dict(node.allocatable)
            for pod in self._cluster.pods_on.get(node.name, ()):
                take(self._lefts[node.name], pod.requests)
        return self._lefts[node.name]


def _room(amounts: Mapping[str, int], requests: Mapping[str, int]) -> int:
    return max(0, min(offered(amounts, name) // amount for name, amount in requests.items() if amount))
