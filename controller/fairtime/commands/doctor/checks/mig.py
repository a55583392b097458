"""Cards that are cut into the wrong MIG profiles for the jobs that wait."""

from collections import Counter
from collections.abc import Iterable, Iterator

from fairtime.commands.doctor.facts import Facts, known
from fairtime.commands.doctor.findings import Finding, some, warning
from fairtime.kueue import names
from fairtime.kueue.observe.nodes import Node
from fairtime.kueue.observe.pods import Pod
from fairtime.model.pools import Pool


def fragmentation(facts: Facts) -> Iterator[Finding]:
    for pool in known(facts.tree).pools:
        if not pool.mixed:
            continue
        idle = _idle(facts.pools().nodes[pool.name], known(facts.pods))
        for profile in sorted(_wanted(facts, pool)):
            if any(room[profile] > 0 for room in idle.values()):
                continue
            if hosts := {host: room for host, room in idle.items() if pool.units_of(room) >= pool.units[profile]}:
                gpus = pool.describe(sum(map(pool.units_of, hosts.values())))
                cause = f"jobs wait for {profile} in pool {pool.name}, while other profiles worth {gpus} are idle"
                fix = "empty such a host with `fairtime drain`, then change its MIG layout"
                yield warning(f"{cause} on {some(hosts)}", fix)


def _idle(nodes: Iterable[Node], pods: Iterable[Pod]) -> dict[str, Counter[str]]:
    idle = {node.name: Counter(node.allocatable) for node in nodes if node.usable}
    for pod in pods:
        if pod.node in idle:
            idle[pod.node].subtract(pod.requests)
    return idle


def _wanted(facts: Facts, pool: Pool) -> set[str]:
    prefix = f"{names.node(pool.name)}."
    jobs = (job for queue, line in known(facts.waiting).items() if queue.startswith(prefix) for job in line)
    requests = (request for job in jobs for pod_set in job.pod_sets if pod_set.pods for request in pod_set.requests)
    return {name for name, amount in requests if amount and name in pool.costs}
