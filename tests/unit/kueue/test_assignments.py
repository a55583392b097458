"""Where Kueue put a job's pods, in each of the compact forms that it writes."""

import pytest

from fairtime.kueue.names import HOSTNAME
from fairtime.kueue.observe.workloads import read_workload


def part(size, counts, *levels):
    return {"domainCount": size, "podCounts": counts, "valuesPerLevel": list(levels)}


def assignment(*slices, levels=(HOSTNAME,)):
    return {"levels": list(levels), "slices": list(slices)}


ON_A = part(1, {"universal": 2}, {"universal": "a"})


def placements(reserved="True", **by_pod_set):
    pod_sets = [{"name": name, "count": 8, "template": {"spec": {}}} for name in by_pod_set]
    assigned = [{"name": name, "topologyAssignment": each} for name, each in reversed(by_pod_set.items())]
    metadata = {"name": "job", "uid": "1", "resourceVersion": "1", "generation": 1}
    workload = {
        "metadata": metadata | {"creationTimestamp": "2030-01-01T00:00:00Z"},
        "spec": {"podSets": pod_sets},
        "status": {
            "conditions": [{"type": "QuotaReserved", "status": reserved}],
            "admission": {"clusterQueue": "fairtime.training.a", "podSetAssignments": assigned},
        },
    }
    return list(read_workload(workload).placements)


@pytest.mark.parametrize(
    ("slices", "hosts"),
    [
        ([ON_A], {"a": 2}),
        ([part(2, {"universal": 3}, {"individual": {"roots": ["a", "b"]}})], {"a": 3, "b": 3}),
        ([part(2, {"individual": [1, 4]}, {"individual": {"roots": ["a", "b"]}})], {"a": 1, "b": 4}),
        (
            [part(2, {"universal": 1}, {"individual": {"prefix": "gpu-1", "roots": ["", "0"], "suffix": ".lab"}})],
            {"gpu-1.lab": 1, "gpu-10.lab": 1},
        ),
        ([ON_A, part(1, {"individual": [5]}, {"universal": "b"})], {"a": 2, "b": 5}),
    ],
    ids=["one host", "equal counts", "unequal counts", "prefix and suffix", "two slices"],
)
def test_each_form_unpacks_to_pods_by_host(slices, hosts):
    assert placements(main=assignment(*slices)) == [(host, 0, pods) for host, pods in hosts.items()]


def test_the_host_is_the_last_level():
    in_one_rack = part(2, {"universal": 1}, {"universal": "rack-1"}, {"individual": {"roots": ["a", "b"]}})

    assert placements(main=assignment(in_one_rack, levels=["rack", HOSTNAME])) == [("a", 0, 1), ("b", 0, 1)]


def test_pod_sets_are_numbered_as_in_the_spec():
    on_b = part(1, {"universal": 1}, {"universal": "b"})

    assert placements(launcher=assignment(on_b), workers=assignment(ON_A)) == [("b", 0, 1), ("a", 1, 2)]


@pytest.mark.parametrize("hostless", [None, assignment(ON_A, levels=["rack"])])
def test_an_assignment_that_names_no_hosts_gives_no_placements(hostless):
    assert placements(main=hostless) == []


def test_a_job_that_holds_no_quota_has_no_placements():
    assert placements(reserved="False", main=assignment(ON_A)) == []
