"""Whether the pools' nodes offer what the pools share out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fairtime.commands.doctor.facts import Facts, known
from fairtime.commands.doctor.findings import Finding, error, some, warning
from fairtime.kueue.names import HOSTNAME
from fairtime.kueue.observe.nodes import Node
from fairtime.model.pools import ACCELERATOR, Pool


def capacity(facts: Facts) -> Iterator[Finding]:
    pools = facts.pools()
    for pool in pools.by_name.values():
        if nodes := pools.nodes[pool.name]:
            yield from _offers(pool, nodes)
            yield from _taints(pool, nodes)
        else:
            labels = ",".join(f"{key}={value}" for key, value in pool.node_labels.items())
            yield warning(f"pool {pool.name} has no node", f"label some {labels}, or correct its nodeLabels")
    if pools.contested:
        cause = f"nodes have the labels of several pools: {some(pools.contested)}"
        yield error(cause, "tell pools apart by different values of one label")
    if nameless := [node.name for nodes in pools.nodes.values() for node in nodes if HOSTNAME not in node.labels]:
        yield warning(f"Kueue places no job on nodes without the label {HOSTNAME}: {some(nameless)}", "add it")
    yield from _namesakes(known(facts.nodes), {node.host for nodes in pools.nodes.values() for node in nodes})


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
        fix = "check the driver and the device plugin's pod on each, or take them out of the pool"
        yield error(f"nodes of pool {pool.name} advertise no GPUs: {some(bare)}", fix)
    if unpriced := {name for resources in others.values() for name in resources}:
        hosts = some(name for name, resources in others.items() if resources)
        cause = f"pool {pool.name} has no price for {some(unpriced)}, so no job gets those of {hosts}"
        yield warning(cause, "correct its resource or migProfiles, or give those nodes a pool of their own")


def _unpriced(pool: Pool, node: Node) -> list[str]:
    offered = (name for name, amount in node.allocatable.items() if amount)
    return [name for name in offered if ACCELERATOR.fullmatch(name) and name not in pool.costs]
