"""A pool's host shape and largest size, and monthly limits."""

import pytest

from fairtime.budget.write import tree_yaml
from fairtime.model.pools import Autoscaling
from tests.unit.budget.support import file_with

HOST = "nvidia.com/gpu: 8, cpu: 90500m, memory: 900Gi"


def growing(host=HOST, pool="", more="", team=""):
    autoscaling = f"{{maxHosts: 16, hostResources: {{{host}}}, {more}}}"
    pools = f"{{name: rented, nodeLabels: {{class: rented}}, autoscaling: {autoscaling}, {pool}}}"
    return file_with(f"{{name: evals, share: 1, namespaces: [evals], {team}}}", pools=pools)


def test_both_are_read_and_written(load):
    tree = load(growing(more="hostLabels: {zone: a}", team="poolMonthlyGpuHours: {rented: 2.5}"))

    amounts = {"nvidia.com/gpu": 8, "cpu": 90_500, "memory": 900 * 2**30}
    assert tree.pools[0].autoscaling == Autoscaling(16, amounts, {"zone": "a"})
    assert (tree.pools[0].largest_size, tree.in_pool["rented"].monthly_limits) == (128, {"evals": 9000})
    assert load(tree_yaml(tree)) == tree


def test_memory_may_be_copied_from_a_node(load):
    assert load(growing(HOST.replace("900Gi", "943718400Ki"))) == load(growing())


@pytest.mark.parametrize(
    ("content", "line", "cause", "fix"),
    [
        (growing("cpu: 8"), 5, "how much nvidia.com/gpu and memory", "kubectl describe node"),
        (growing(HOST + ", ephemeral-storage: 1.5Ti"), 5, "is not an amount", "900Gi"),
        (growing(HOST + ", ephemeral-storage: 0"), 5, "is not an amount", "above 0"),
        (growing(HOST + ", ephemeral-storage: true"), 5, "is not an amount", "whole number"),
        (growing(HOST + ", gpus: 8"), 5, "gpus", "as the nodes report it"),
        (growing(pool='shared: "true"'), 5, "neither true nor false", "without quotes"),
        (growing(pool="resource: none"), 5, "no budget would pay", "remove it"),
        (growing(pool="deviceClass: gpu.nvidia.com"), 5, "through DRA", "device plugin"),
        (growing(more="hostLabels: {class: owned}"), 5, "no new host of this pool can have", "remove it"),
        (growing(team="poolMonthlyGpuHours: {rentd: 1}"), 8, "no pool is named 'rentd'", "rented"),
        (growing(team="poolMonthlyGpuHours: {rented: -1}"), 8, "-1", "0"),
        (
            file_with(
                "{name: a, share: 1, poolMonthlyGpuHours: {cpu: 1}}",
                pools="{name: cpu, nodeLabels: {a: b}, resource: none}",
            ),
            8,
            "has no GPUs whose hours could count",
            "remove it",
        ),
    ],
)
def test_what_is_refused(refused, content, line, cause, fix):
    refused(content, line, cause, fix)
