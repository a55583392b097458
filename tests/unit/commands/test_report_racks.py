"""The hosts and racks that `fairtime report --scenario` writes."""

from dataclasses import replace

import pytest

from fairtime.commands.report.racks import with_racks
from fairtime.commands.report.scenario import host_groups
from fairtime.kueue.observe.devices import Devices
from fairtime.kueue.observe.jobs import WorkloadInfo
from fairtime.kueue.observe.nodes import Pools, read_node
from fairtime.kueue.observe.workloads import read_workload
from fairtime.model.pools import Autoscaling
from fairtime.runtime.recorder import describe
from fairtime.simulator.files import load_scenario, write_scenario
from fairtime.simulator.scenario import HostGroup, RackNeed, Scenario, Submission
from tests.unit.kueue.support import TREE, Cluster, pod_set

ASKED = {
    "fits": (2, {"required": "rack"}),
    "too-big": (3, {"required": "rack"}),
    "prefers": (2, {"preferred": "rack"}),
    "block": (2, {"required": "block"}),
    "plain": (2, {}),
}


def written(folder, *levels):
    """Of a cluster with a rack of two hosts and a rack of one."""
    cluster, pool = Cluster(), replace(TREE.pools[0], topology=levels)
    tree = replace(TREE, pools=(pool,))
    for host, rack in enumerate("aab"):
        cluster.host(f"h{host}", block="one", rack=rack)
    for name, (pods, request) in ASKED.items():
        cluster.submit(name, pod_set(pods=pods) | {"topologyRequest": request})
    infos = {name: WorkloadInfo(read_workload(obj), (), "gpu", "a") for name, obj in cluster.workloads.items()}
    asked = {name: describe(info, pool, tree, Devices()).terms.rack for name, info in infos.items()}
    needs = {name: RackNeed(rack) for name, rack in asked.items() if rack}
    jobs = [Submission(name, "a", 0, 60, pods, 8, 60, pool="gpu") for name, (pods, _) in ASKED.items()]
    scenario = Scenario("lab", tree, [HostGroup("gpu", 3, 8)], jobs, 1)
    write_scenario(with_racks(scenario, Pools(tree, map(read_node, cluster.nodes)), needs), folder)
    return load_scenario(folder)


def test_racks_are_as_large_as_the_largest_and_jobs_keep_what_they_asked_of_them(tmp_path):
    scenario = written(tmp_path, "block", "rack")

    assert scenario.hosts_per_rack == 2
    assert {job.job: job.rack for job in scenario.jobs if job.rack} == {
        "fits": "required",
        "too-big": "preferred",
        "prefers": "preferred",
    }


def test_a_cluster_with_no_levels_has_no_racks(tmp_path):
    scenario = written(tmp_path)

    assert (scenario.hosts_per_rack, {job.rack for job in scenario.jobs}) == (None, {None})


@pytest.mark.parametrize(("today", "groups"), [(0, [(3, 4)]), (1, [(2, 4), (1, 8)]), (4, [(4, 8)])])
def test_a_pool_that_grows_is_at_its_largest(today, groups):
    cluster, pool = Cluster(), replace(TREE.pools[0], autoscaling=Autoscaling(3, {"nvidia.com/gpu": 4}))
    for number in range(today):
        cluster.host(f"h{number}")

    found = host_groups(Pools(replace(TREE, pools=(pool,)), map(read_node, cluster.nodes)))

    assert found == [HostGroup("gpu", *each) for each in groups]


@pytest.mark.parametrize(("labels", "today", "size"), [({"rack": "a"}, 0, 4), ({"rack": "a"}, 1, 4), ({}, 0, 1)])
def test_its_racks_are_those_of_its_largest_size(labels, today, size):
    cluster = Cluster(topology=("rack",), autoscaling=Autoscaling(4, {"nvidia.com/gpu": 8}, labels))
    for number in range(today):
        cluster.host(f"h{number}", rack="a")
    pools = Pools(cluster.tree, map(read_node, cluster.nodes))

    assert with_racks(Scenario("lab", cluster.tree, host_groups(pools), [], 1), pools, {}).hosts_per_rack == size
