"""What a pod takes from its host, counted as the scheduler counts it."""

import pytest

from fairtime.kueue.observe.fields import amounts, pod_requests

GPU = "nvidia.com/gpu"


def container(**requests):
    return {"resources": {"requests": requests}}


def sidecar(**requests):
    return container(**requests) | {"restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("name", "quantity", "amount"),
    [
        ("cpu", "2", 2000),
        ("cpu", "250m", 250),
        ("cpu", "0.0001", 1),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "1e3", 1000),
        (GPU, 8, 8),
        (GPU, "1k", 1000),
        (GPU, "500m", 1),
    ],
)
def test_amounts_round_up_to_kueues_units(name, quantity, amount):
    assert amounts({name: quantity}) == {name: amount}


def test_a_pod_that_asks_for_nothing_still_takes_a_pod_slot():
    assert pod_requests({"containers": [{}, {"resources": None}], "initContainers": None}) == {"pods": 1}


def test_containers_add_up():
    spec = {"containers": [container(cpu="1", memory="1Ki"), container(cpu="500m")]}

    assert pod_requests(spec) == {"cpu": 1500, "memory": 1024, "pods": 1}


def test_a_limit_stands_in_only_for_a_missing_request():
    resources = {"limits": {GPU: "2", "cpu": "8", "memory": "1Gi"}, "requests": {"cpu": "1", "memory": "0"}}

    assert pod_requests({"containers": [{"resources": resources}]}) == {GPU: 2, "cpu": 1000, "pods": 1}


def test_the_largest_init_step_counts_for_each_resource_apart():
    spec = {
        "initContainers": [container(cpu="4", memory="1"), container(cpu="3")],
        "containers": [container(cpu="1", memory="9")],
    }

    assert pod_requests(spec) == {"cpu": 4000, "memory": 9, "pods": 1}


@pytest.mark.parametrize(
    ("init", "cpu"),
    [
        ([sidecar(cpu="1"), sidecar(cpu="1")], 4000),
        ([sidecar(cpu="1"), container(cpu="5")], 6000),
        ([container(cpu="5"), sidecar(cpu="1")], 5000),
    ],
)
def test_a_sidecar_runs_beside_everything_that_starts_after_it(init, cpu):
    assert pod_requests({"initContainers": init, "containers": [container(cpu="2")]})["cpu"] == cpu


def test_overhead_comes_on_top_of_the_peak():
    spec = {"initContainers": [container(cpu="4")], "containers": [container(cpu="1")], "overhead": {"cpu": "250m"}}

    assert pod_requests(spec)["cpu"] == 4250


def test_a_request_for_the_whole_pod_covers_its_containers():
    spec = container(cpu="4") | {"containers": [container(cpu="1", memory="9")]}

    assert pod_requests(spec) == {"cpu": 4000, "memory": 9, "pods": 1}
