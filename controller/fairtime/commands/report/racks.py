"""A cluster's racks as a scenario can state them: one level, and one size for all."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from fairtime.kueue.observe.nodes import Pools
from fairtime.simulator.scenario import RackNeed, Scenario, Submission, room_in_a_rack


def with_racks(scenario: Scenario, pools: Pools, needs: Mapping[str, RackNeed | None]) -> Scenario:
    """Every rack is as large as the cluster's largest. `needs` are by job."""
    sizes = Counter((pools.pool_of_host[host], domain) for host, domain in pools.domain_of_host.items())
    for name, node in pools.unborn.items():
        pool = pools.by_name[name]
        if pool.topology:  # Hosts that it could add are each alone in a rack, unless they are given one.
            domain = tuple([node.labels.get(level, "") for level in pool.topology])
            more = max(0, len(pool.new_hosts) - len(pools.nodes[name]))
            sizes[name, domain] += more if pool.new_host_labels.keys() >= {*pool.topology} else min(1, more)
    played = {group.pool for group in scenario.host_groups}
    if not (hosts_per_rack := max((size for (pool, _), size in sizes.items() if pool in played), default=0)):
        return scenario

    def need(job: Submission) -> RackNeed | None:
        """A scenario refuses a job that requires more than a rack has."""
        if not ((asked := needs.get(job.job)) and job.pool):
            return None
        room = room_in_a_rack(scenario.host_groups, hosts_per_rack, job.pool, job.gpus_per_pod)
        return RackNeed.PREFERRED if job.pods > room else asked

    jobs = [replace(job, rack=need(job)) for job in scenario.jobs]
    return replace(scenario, hosts_per_rack=hosts_per_rack, jobs=jobs)
