"""Ways around Kueue: kube-scheduler places and preempts pods by itself, and knows nothing of windows."""

from collections.abc import Iterator

from fairtime.commands.doctor.facts import Facts, known
from fairtime.commands.doctor.findings import Finding, some, warning

_BUILT_IN = ("system-cluster-critical", "system-node-critical")
"""Every cluster has these, and they cannot be changed."""


def classes(facts: Facts) -> Iterator[Finding]:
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
        if holding := [pod for pod in unqueued if pool.units_of(pod.requests)]:
            gpus = pool.describe(sum(pool.units_of(pod.requests) for pod in holding))
            cause = f"pods that skipped Kueue hold {gpus} of pool {pool.name}, for free"
            fix = "submit them to a queue; Kueue's manageJobsWithoutQueueName holds back jobs that name none"
            yield warning(f"{cause}: {some(pod.key for pod in holding)}", fix)
