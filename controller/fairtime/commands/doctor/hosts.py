"""Checks of the pools' hosts: who can get at their GPUs around Kueue, and whether they offer what the tree says."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

from fairtime.commands.doctor.facts import Facts, Finding, error, known, some, unchecked, warning
from fairtime.kueue import names
from fairtime.kueue.names import HOSTNAME
from fairtime.kueue.observe.nodes import Node
from fairtime.kueue.observe.pods import Pod
from fairtime.model.pools import ACCELERATOR, DEFAULT_RESOURCE, MIG_PREFIX, MIG_PROFILE, Pool, mig_cost

_BUILT_IN = ("system-cluster-critical", "system-node-critical")
"""Every cluster has these, and they cannot be changed."""


_SHARED = ".shared"
_PER_CARD = {1: (7, 4), 2: (3, 2), 3: (2,)}
"""By a MIG profile's compute slices. Extra memory, or a smaller card, makes it the second figure."""


def priority_classes(facts: Facts) -> Iterator[Finding]:
    """kube-scheduler preempts pods by itself, and knows nothing of windows."""
    found = known(facts.priority_classes)
    usual = min((each.value for each in found if each.default), default=0)
    if above := [each.name for each in found if each.preempts and each.value > usual and each.name not in _BUILT_IN]:
        cause = "a pod that skips Kueue can have kube-scheduler preempt protected jobs, with the PriorityClass"
        fix = "recreate each with preemptionPolicy: Never, or forbid it in teams' namespaces with a ResourceQuota"
        yield warning(f"{cause} {some(above)}", fix)


def foreign_pods(facts: Facts) -> Iterator[Finding]:
    pools, pods = facts.pools(), known(facts.pods)
    for pool in pools.by_name.values():
        hosts = {node.name for node in pools.nodes[pool.name]}
        unqueued = [pod for pod in pods if pod.node in hosts and not (pod.local_queue or pod.workload)]
        unqueued = [pod for pod in unqueued if not _is_placeholder(pod, facts)]
        if holding := [pod for pod in unqueued if pool.units_of(pod.requests)]:
            gpus = pool.describe(sum(pool.units_of(pod.requests) for pod in holding))
            cause = f"pods that skipped Kueue hold {gpus} of pool {pool.name}, for free"
            fix = "submit them to a queue; Kueue's manageJobsWithoutQueueName holds back jobs that name none"
            yield warning(f"{cause}: {some(pod.key for pod in holding)}", fix)


def node_capacity(facts: Facts) -> Iterator[Finding]:
    """Whether the pools' nodes offer what the pools share out."""
    pools = facts.pools()
    for pool in pools.by_name.values():
        if nodes := pools.nodes[pool.name]:
            yield from _offers(pool, nodes)
            yield from _taints(pool, nodes)
        elif pool.name in pools.missing:
            labels = ",".join(f"{key}={value}" for key, value in pool.node_labels.items())
            yield warning(f"pool {pool.name} has no node", f"label some {labels}, or correct its nodeLabels")
    if pools.contested:
        cause = f"nodes have the labels of several pools: {some(pools.contested)}"
        yield error(cause, "tell pools apart by different values of one label")
    if nameless := [node.name for nodes in pools.nodes.values() for node in nodes if HOSTNAME not in node.labels]:
        yield warning(f"Kueue places no job on nodes without the label {HOSTNAME}: {some(nameless)}", "add it")
    yield from _namesakes(known(facts.nodes), {node.host for nodes in pools.nodes.values() for node in nodes})


def autoscaling(facts: Facts) -> Iterator[Finding]:
    """Whether the pools that grow can ask for hosts, and get what the tree says."""
    pools = facts.pools()
    growing = [pool for pool in pools.by_name.values() if pool.autoscaling]
    if growing and names.PLACEHOLDER_PRIORITY not in {each.name for each in known(facts.priority_classes)}:
        cause = f"the PriorityClass {names.PLACEHOLDER_PRIORITY} is missing, so no pool can ask for hosts"
        yield error(cause, "apply fairtime's manifests again")
    for pool in growing:
        yield from _unlike_its_shape(pool, pools.nodes[pool.name], known(facts.pods), facts)


def _unlike_its_shape(pool: Pool, nodes: Sequence[Node], pods: Sequence[Pod], facts: Facts) -> Iterator[Finding]:
    assert pool.autoscaling
    if passing := [node for node in nodes if node.ready and not (node.cordoned or node.drain) and node.in_transit]:
        cause = f"nodes of pool {pool.name} have no GPUs, or a taint that it does not tolerate, and take no job"
        fix = "unless they are just coming or going, check their device plugin and the pool's tolerations"
        yield warning(f"{cause}: {some(node.name for node in passing)}", fix)
    lasting = (pod for pod in pods if not (pod.workload or _is_placeholder(pod, facts)))
    stated, room = pool.autoscaling.host_resources, _free_devices(nodes, lasting)
    short = {name for free in room.values() for name, amount in stated.items() if free[name] < amount}
    if short and all(any(free[name] < stated[name] for name in short) for free in room.values()):
        cause = f"no node of pool {pool.name} has as much {some(short)} left for jobs as its hostResources say"
        yield warning(f"{cause}, so the autoscaler may find no host to add", "lower them, to allow for DaemonSets")


def _is_placeholder(pod: Pod, facts: Facts) -> bool:
    return bool(pod.placeholder) and pod.key.namespace == facts.namespace


def _namesakes(nodes: Sequence[Node], hosts: set[str]) -> Iterator[Finding]:
    """Kueue sends a pod to its host by this label, so a namesake outside the pools does harm too."""
    named = defaultdict(list)
    for node in nodes:
        named[node.labels.get(HOSTNAME)].append(node.name)
    if shared := [f"{host} ({some(named[host])})" for host in hosts if len(named[host]) > 1]:
        cause = f"nodes share a {HOSTNAME} label, so Kueue takes them for one host: {some(shared)}"
        yield error(cause, "give each its own, or delete the Node that is left over")


def _taints(pool: Pool, nodes: Sequence[Node]) -> Iterator[Finding]:
    barred = [(taint, node) for node in nodes if node.usable for taint in node.taints if not pool.tolerates(*taint)]
    if barred:
        taints = some(f"{key}{'=' if value else ''}{value}:{effect}" for (key, value, effect), _ in barred)
        hosts = some(node.name for _, node in barred)
        cause = f"pool {pool.name} does not tolerate {taints}, so only jobs that do can run on {hosts}"
        yield warning(cause, "add that to the pool's tolerations, or take those nodes out of the pool")


def _offers(pool: Pool, nodes: Sequence[Node]) -> Iterator[Finding]:
    others = {node.name: _unpriced(pool, node) for node in nodes}
    # A node that is down or drained is expected to have lost its GPUs.
    bare = [node.name for node in nodes if node.usable and not (pool.units_of(node.allocatable) or others[node.name])]
    if bare and pool.costs:
        source = "its ResourceSlices" if pool.device_class else "the device plugin's pod"
        fix = f"check the driver and {source} on each, or take them out of the pool"
        yield error(f"nodes of pool {pool.name} advertise no GPUs: {some(bare)}", fix)
    if unpriced := {name for resources in others.values() for name in resources}:
        hosts = some(name for name, resources in others.items() if resources)
        cause = f"pool {pool.name} has no price for {some(unpriced)}, so no job gets those of {hosts}"
        yield warning(cause, "correct its resource or migProfiles, or give those nodes a pool of their own")


def _unpriced(pool: Pool, node: Node) -> list[str]:
    offered = (name for name, amount in node.allocatable.items() if amount)
    return [name for name in offered if ACCELERATOR.fullmatch(name) and name not in pool.costs]


def levels(facts: Facts) -> Iterator[Finding]:
    """Kueue leaves a node out of a flavor if it lacks the label of any level."""
    pools = facts.pools()
    for pool in pools.by_name.values():
        nodes = pools.nodes[pool.name]
        for level in pool.topology:
            lacking = [node.name for node in nodes if level in node.missing_levels]
            fix = f"run `kubectl label node NAME {level}=VALUE` for each, or correct the pool's topology"
            if lacking and len(lacking) == len(nodes):
                yield error(
                    f"no node of pool {pool.name} has the label {level}, so no job starts: {some(lacking)}", fix
                )
            elif lacking:
                yield warning(
                    f"nodes of pool {pool.name} lack the label {level}, and take no job: {some(lacking)}", fix
                )


def prices(facts: Facts) -> Iterator[Finding]:
    """Whether a pool charges for the part of a card that its nodes hand out, by GPU Feature Discovery's labels."""
    pools = facts.pools()
    for pool in pools.by_name.values():
        unlabelled, wrong = [], defaultdict(list)
        for node in pools.nodes[pool.name]:
            for resource, cost in pool.costs.items():
                if not (resource.startswith("nvidia.com/") and node.allocatable.get(resource)):
                    continue
                prefix = resource.removesuffix(_SHARED)
                if not node.labels.keys() & {f"{prefix}.product", f"{prefix}.replicas"}:
                    unlabelled.append(node.name)
                elif per_card := _disagreement(prefix, cost, node.labels):
                    wrong[resource, per_card].append(node.name)
        for (resource, per_card), hosts in sorted(wrong.items()):
            charged = f"pool {pool.name} charges {pool.costs[resource]} of a card for one {resource}"
            fix = f"put those nodes in a pool of that resource with perCard: {per_card}"
            yield error(f"{charged}, but by their labels a card makes {per_card} on {some(hosts)}", fix)
        if unlabelled:
            cause = f"no label says how the cards of pool {pool.name} are divided on {some(unlabelled)}"
            yield unchecked(cause, "run NVIDIA's GPU Feature Discovery, or compare the pool's perCard yourself")


def _disagreement(prefix: str, cost: Fraction, labels: Mapping[str, str]) -> int | None:
    """How many devices a card makes, if `cost` says otherwise."""
    text = labels.get(f"{prefix}.replicas", "")
    replicas = max(1, int(text)) if text.isdecimal() else 1
    if profile := _mig_profile(prefix, labels):
        if replicas == 1 and prefix != DEFAULT_RESOURCE and cost >= mig_cost(profile):
            return None  # It is priced by its name, and perhaps for extra memory.
        counts = [replicas * count for count in _PER_CARD.get(int(profile[0]), (1,))]
        return None if 1 / cost in counts else counts[0]
    if labels.get("nvidia.com/vgpu.present") == "true":  # Only the hypervisor knows the rest of the card.
        return None if cost <= Fraction(1, replicas) else replicas
    return None if cost == Fraction(1, replicas) else replicas


def _mig_profile(prefix: str, labels: Mapping[str, str]) -> str | None:
    """The mixed strategy names it in the resource, and the single one in the product: A100-SXM4-40GB-MIG-1g.5gb."""
    product = labels.get(f"{prefix}.product", "").removesuffix("-SHARED")
    profile = prefix.removeprefix(MIG_PREFIX) if prefix.startswith(MIG_PREFIX) else product.partition("-MIG-")[2]
    return profile if re.match(MIG_PROFILE, profile) else None


def mig_layouts(facts: Facts) -> Iterator[Finding]:
    """Cards that are cut into the wrong MIG profiles for the jobs that wait."""
    for pool in known(facts.tree).pools:
        if not pool.mixed:
            continue
        free = _free_devices(facts.pools().nodes[pool.name], known(facts.pods))
        for profile in sorted(_profiles_asked_for(facts, pool)):
            if any(room[profile] > 0 for room in free.values()):
                continue
            if hosts := {host: room for host, room in free.items() if pool.units_of(room) >= pool.units[profile]}:
                gpus = pool.describe(sum(map(pool.units_of, hosts.values())))
                cause = f"jobs wait for {profile} in pool {pool.name}, while other profiles worth {gpus} are idle"
                fix = "empty such a host with `fairtime drain`, then change its MIG layout"
                yield warning(f"{cause} on {some(hosts)}", fix)


def _free_devices(nodes: Iterable[Node], pods: Iterable[Pod]) -> dict[str, Counter[str]]:
    free = {node.name: Counter(node.allocatable) for node in nodes if node.usable}
    for pod in pods:
        if pod.node in free:
            free[pod.node].subtract(pod.requests)
    return free


def _profiles_asked_for(facts: Facts, pool: Pool) -> set[str]:
    prefix = f"{names.node(pool.name)}."
    jobs = (job for queue, line in known(facts.waiting).items() if queue.startswith(prefix) for job in line)
    requests = (request for job in jobs for pod_set in job.pod_sets if pod_set.pods for request in pod_set.requests)
    return {name for name, amount in requests if amount and name in pool.costs}
