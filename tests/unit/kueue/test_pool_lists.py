"""Reading `fairtime.dev/pools`."""

from dataclasses import replace

import pytest

from fairtime.model.pools import Pool
from tests.unit.kueue.support import Cluster, pod_set

OTHER = Pool("other", {"class": "other"}, max_window=7200)


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.tree = replace(cluster.tree, pools=(*cluster.tree.pools, OTHER))
    cluster.host("n1")
    cluster.host("n2", **{"class": "other"})
    return cluster


def as_in(cluster):
    return [list(chooser.as_in) for chooser in cluster.look().snapshot.choosers]


@pytest.mark.parametrize(("window", "pools"), [("1h", ["other", "gpu"]), ("3h", ["gpu"])])
def test_a_job_is_offered_to_the_pools_whose_rules_it_keeps(cluster, window, pools):
    cluster.ask(cluster.submit("job"), pools=" other, gpu,other", min_runtime=window)

    assert as_in(cluster) == as_in(cluster) == [pools]


def test_a_job_that_its_own_pool_cannot_take_is_offered_to_the_others(cluster):
    cluster.tree = replace(cluster.tree, pools=(cluster.tree.pools[0], replace(OTHER, costs={"amd.com/gpu": 1})))
    cluster.submit("job", pod_set(containers=[{"resources": {"limits": {"amd.com/gpu": 1}}}]))
    cluster.ask("job", pools="gpu,other")

    assert cluster.told("job").startswith("NotOffered")
    assert as_in(cluster) == as_in(cluster) == [["other"]]


@pytest.mark.parametrize(
    ("pools", "kind", "said"),
    [
        ("gpu,rented", "Job", "has 'rented', which is not a pool. Fix: choose from gpu, other"),
        ("gpu,", "Job", "has '', which is not a pool"),
        (
            "other",
            "Job",
            "does not have gpu, the pool that its queue leads to. Fix: submit it to a queue of pool other",
        ),
        ("gpu,other", "StatefulSet", "but a StatefulSet cannot change its queue"),
    ],
)
def test_a_bad_list_is_refused_with_its_fix(cluster, pools, kind, said):
    cluster.ask(cluster.submit("job", kind=kind), pools=pools)

    assert cluster.told("job").startswith("BadRequest")
    assert said in cluster.told("job")
