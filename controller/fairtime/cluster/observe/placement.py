"""What a job's pods come to in a pool: how large they are, and which hosts could really run them.

Kueue knows only of resources, selectors and taints. Whatever else the scheduler will ask is settled here, so that the
policy gives a turn only where it can be used.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import attrgetter

from fairtime.cluster.client.kinds import Object
from fairtime.cluster.observe.admissibility import UnplaceableError, no_host
from fairtime.cluster.observe.affinity import Affinity, between_pod_sets
from fairtime.cluster.observe.neighbours import Applicant, Neighbours, Resident
from fairtime.cluster.observe.nodes import Node
from fairtime.cluster.observe.outside import OtherHosts
from fairtime.cluster.observe.pods import Pod
from fairtime.cluster.observe.pools import Pools
from fairtime.cluster.observe.sizes import Size, size
from fairtime.cluster.observe.volumes import Volumes
from fairtime.cluster.observe.watches import View
from fairtime.cluster.observe.workloads import PodSet, Workload
from fairtime.cluster.pins import Outside
from fairtime.model.jobs import SOLE_USE, WHOLE_HOST, PodGroup, Spot
from fairtime.model.reasons import Code

_MAKE_THEIR_OWN_CLAIMS = ("AppWrapper", "SparkApplication")
"""These create their claims only once they are admitted."""


@dataclass(frozen=True, slots=True)
class Needs:
    groups: tuple[PodGroup, ...] = ()
    """One for each pod set. One that runs outside the pool has no pods here."""
    spots: tuple[Spot, ...] = ()
    """The room in the pool that it keeps from others, while it holds quota."""
    outside: Mapping[int, Outside] = field(default_factory=dict)
    ranks: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    """Each pod's host, for a pod set whose pods have volumes in different places."""
    lasting: bool = False
    """It does not depend on where other pods are."""


@dataclass
class _Draft:
    """A pod set on its way to becoming a `PodGroup`."""

    pod_set: PodSet
    members: list[Pod]
    """Where pods are queued themselves, they have labels and claims that their Workload does not show."""
    affinity: Affinity
    requests: Counter[str]
    hosts: frozenset[str] | None
    together: bool
    outside: bool = False
    ranks: tuple[str, ...] = ()


class Placer:
    """For one cycle. A view with no environment, as commands have, is sized and placed by its Workloads alone."""

    def __init__(self, view: View, pools: Pools) -> None:
        self._view, self._pools, self._environment = view, pools, view.environment
        self._volumes = view.environment and Volumes(view.environment.objects, view.nodes)
        self._other_hosts = OtherHosts(view, pools)
        self._sizes: dict[tuple[str, str, str], Size] = {}

    def holding(self, workload: Workload, pool: str) -> Needs:
        """For a job that has started: the room that Kueue keeps for it, which includes that of pods that are done,
        and any other that its pods have taken."""
        drafts = self._drafts(workload, pool)
        index = {pod_set.name: number for number, pod_set in enumerate(workload.pod_sets)}
        kept, bound = Counter[tuple[str, int]](), Counter[tuple[str, int]]()
        for host, group, pods in workload.spots:
            kept[host, group] += pods
        for pod in self._view.pods_of.get(workload.key, ()):
            if workload.accounts_for(pod.deleted_at) and (node := self._view.node_named.get(pod.node)):
                bound[node.host, index.get(pod.pod_set, 0)] += 1
                drafts[index.get(pod.pod_set, 0)].requests |= Counter(pod.requests)
        spots = tuple(
            Spot(host, group, pods)
            for (host, group), pods in (kept | bound).items()
            if not workload.pod_sets[group].outside or self._pools.pool_of_host.get(host) == pool
        )
        groups = []
        for group, draft in enumerate(drafts):
            placed = sum(spot.pods for spot in spots if spot.group == group)
            pods = placed if placed or draft.pod_set.outside else draft.pod_set.pods
            groups.append(self._pools.group(pool, pods, draft.requests, draft.hosts, together=False))
        return Needs(tuple(groups), spots)

    def wanting(self, workload: Workload, pool: str) -> Needs:
        """For a job that has yet to start. Raises `UnplaceableError` if it could not use a turn."""
        if self._environment and workload.of_pods and not self._view.waiting_pods_of(workload):
            raise UnplaceableError(Code.NOT_ADMISSIBLE, "None of its pods is there to start: see `kubectl describe`.")
        for pod_set in workload.pod_sets:
            if refusal := self._size(workload, pod_set).refusal:
                raise UnplaceableError(Code.NOT_ADMISSIBLE, refusal)
        drafts, units_of = self._drafts(workload, pool), self._pools.by_name[pool].units_of
        for draft in drafts if any(units_of(each.requests) for each in drafts) else ():
            if not units_of(draft.requests) and (
                hosts := self._other_hosts.hosts_for(draft.pod_set, draft.requests, pool)
            ):
                draft.hosts, draft.outside = hosts, True
        # With no host at all the policy has the better words.
        if self._environment and all(self._pools.usable(pool, draft.hosts) for draft in drafts):
            for draft in drafts:
                self._follow_volumes(workload, pool, draft)
            self._follow_affinities(workload, pool, drafts)
        outside = {
            index: self._other_hosts.pin(draft.pod_set, draft.requests, pool, draft.hosts or ())
            for index, draft in enumerate(drafts)
            if draft.outside
        }
        return Needs(
            groups=tuple(
                self._pools.group(
                    pool, 0 if each.outside else each.pod_set.pods, each.requests, each.hosts, each.together
                )
                for each in drafts
            ),
            spots=tuple(spot for spot in workload.spots if spot.group not in outside),
            outside=outside,
            ranks={index: draft.ranks for index, draft in enumerate(drafts) if draft.ranks and not draft.outside},
            lasting=not (
                outside or workload.of_pods or any(each.affinity.near or each.affinity.away for each in drafts)
            ),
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
            drafts.append(_Draft(pod_set, members, affinity, requests, hosts, pod_set.together))
        if any(draft.affinity.away for draft in drafts):
            apart = between_pod_sets([(draft.affinity, draft.pod_set.pods) for draft in drafts], workload.job_name)
            for draft, more in zip(drafts, apart, strict=True):
                draft.requests |= draft.affinity.sole_uses | more
        return drafts

    def _members(self, workload: Workload, pod_set: PodSet) -> list[Pod]:
        pods = self._view.waiting_pods_of(workload) if workload.of_pods else ()
        alone = len(workload.pod_sets) == 1
        return sorted((pod for pod in pods if alone or pod.pod_set == pod_set.name), key=attrgetter("rank"))

    def _size(self, workload: Workload, pod_set: PodSet) -> Size:
        namespace, environment = workload.key.namespace, self._environment
        if (key := (pod_set.sizing, pod_set.runtime_class, namespace)) not in self._sizes:
            overhead = self._runtime_class(pod_set).get("overhead", {}).get("podFixed")
            self._sizes[key] = size(pod_set.sizing, environment.limits(namespace) if environment else (), overhead)
        return self._sizes[key]

    def _runtime_class(self, pod_set: PodSet) -> Object:
        return self._environment.runtime_class(pod_set.runtime_class) if self._environment else {}

    def _follow_volumes(self, workload: Workload, pool: str, draft: _Draft) -> None:
        """Keeps the hosts that suit all of its pods. If there are none, each pod gets a host of its own choosing."""
        if not (self._volumes and draft.pod_set.pods):
            return
        hosts, namespace = self._pools.usable(pool, draft.hosts), workload.key.namespace
        each_pod = [
            self._volumes.hosts(namespace, claims, hosts, made_later) for claims, made_later in _claims(workload, draft)
        ]
        if common := frozenset.intersection(*each_pod):
            draft.hosts = draft.hosts if common == hosts else common
            return
        pods = Counter[str]()
        for allowed in each_pod:
            fewest = min(pods[host] for host in allowed)
            choices = [[node] for node in self._nodes(pool, allowed) if pods[node.host] == fewest]
            draft.ranks += (self._pick(workload, pool, 0, choices)[0].host,)
            pods[draft.ranks[-1]] += 1
        if len(set(pods.values())) > 1:
            raise no_host("its pods' volumes tie them to different hosts in unequal numbers, which is not supported")
        draft.hosts = frozenset(pods)
        draft.requests[f"{SOLE_USE}a host's volumes for {workload.job_name}"] = WHOLE_HOST // max(pods.values())

    def _follow_affinities(self, workload: Workload, pool: str, drafts: Sequence[_Draft]) -> None:
        if not any(self.neighbours.concern(draft.affinity) for draft in drafts):
            return
        turn = (workload.marks.turn.at if workload.marks.turn else float("inf"), workload.uid)

        def counts(other: Resident) -> bool:
            return (other.affinity.namespace, other.workload) != workload.key and other.turn < turn

        gpus = sum(draft.pod_set.pods * self._pools.by_name[pool].units_of(draft.requests) for draft in drafts)
        job = [
            Applicant(each.affinity, each.pod_set.pods, self._nodes(pool, each.hosts), each.together) for each in drafts
        ]
        self.neighbours.narrow(job, counts, partial(self._pick, workload, pool, gpus))
        for draft, applicant in zip(drafts, job, strict=True):
            draft.hosts, draft.together = frozenset(node.host for node in applicant.nodes), applicant.together

    def _pick(self, workload: Workload, pool: str, gpus: int, domains: Sequence[list[Node]]) -> list[Node]:
        """One that is large enough: where the job has been promised room, or else where most GPUs are idle."""
        marks, units_of = workload.marks, self._pools.by_name[pool].units_of
        promised = {spot.host for mark in (marks.turn, marks.booking) if mark for spot in mark.spots}
        tried = marks.setback.hosts if marks.setback else ()

        def cost(nodes: list[Node]) -> tuple[bool, bool, bool, int]:
            hosts, total = {node.host for node in nodes}, sum(units_of(node.allocatable) for node in nodes)
            busy = sum(units_of(pod.requests) for node in nodes for pod in self._view.pods_on.get(node.name, ()))
            return total < gpus, hosts.isdisjoint(promised), hosts.issubset(tried), busy - total

        return min(domains, key=cost)

    def _nodes(self, pool: str, hosts: frozenset[str] | None) -> list[Node]:
        return [self._pools.node_of_host[host] for host in sorted(self._pools.usable(pool, hosts))]

    def _residents(self) -> Iterator[Resident]:
        for pod in self._view.pods:
            if node := self._view.node_named.get(pod.node):
                yield Resident(pod.affinity, node, pod.workload.name if pod.workload else "")
        for workload in self._view.workloads.values():
            if (turn := workload.marks.turn) and not workload.leaving and workload.key not in self._view.pods_of:
                for host, group, _ in turn.spots:
                    members = self._members(workload, pod_set := workload.pod_sets[group])
                    if node := self._pools.node_of_host.get(host):
                        affinity = members[0].affinity if members else pod_set.neighbours
                        yield Resident(affinity, node, workload.key.name, (turn.at, workload.uid))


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
