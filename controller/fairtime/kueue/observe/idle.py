"""Puts what dcgm-exporter says of pods on the jobs that they belong to."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from fairtime.kube.kinds import Key
from fairtime.kueue.observe.cases import Case
from fairtime.kueue.observe.pods import Pod
from fairtime.kueue.observe.pools import Pools
from fairtime.model.jobs import Phase

IdlePods = Mapping[tuple[str, str], int]
"""Idle devices, by namespace and pod."""


def with_idle_gpus(cases: dict[str, Case], pods: Iterable[Pod], idle: IdlePods, pools: Pools) -> dict[str, Case]:
    running = {case.workload.key: case for case in cases.values() if case.job and case.job.phase is Phase.RUNNING}
    units: Counter[Key] = Counter()
    for pod in pods if idle else ():
        if pod.workload in running and pod.running and pod.key in idle:
            pool = pools.by_name[running[pod.workload].pool]
            if devices := sum(pod.requests.get(resource, 0) for resource in pool.costs):
                units[pod.workload] += pool.units_of(pod.requests) * min(devices, idle[pod.key]) // devices
    for key, count in units.items():
        case = running[key]
        assert case.job
        cases[case.workload.uid] = replace(case, job=replace(case.job, idle_gpus=min(count, case.job.gpus)))
    return cases
