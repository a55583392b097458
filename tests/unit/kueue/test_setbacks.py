"""When an admitted job gives its GPUs back, and when it may stop others again."""

from dataclasses import replace

import pytest

from fairtime.kube import kinds
from fairtime.model.wording import format_time
from tests.unit.kueue.support import TIMEOUT, Cluster, pod_set

LATER = TIMEOUT + 2


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.host("h1")
    cluster.host("h2")
    return cluster


def stops(cluster, after=LATER):
    cluster.look()
    return [str(stop.reason) for stop in cluster.plan(after).stops]


def setback(cluster, job="job"):
    return cluster.look().workloads[job].setback


def test_a_gang_that_starts_short_gives_its_gpus_back_with_the_cause(cluster):
    cluster.admit("job", ["h1", "h2"], kind="JobSet")
    cluster.pod("first", on="h1", of="job")
    cluster.refuse_a_pod_of("job-workers-0", "exceeded quota")

    assert stops(cluster, after=TIMEOUT - 1) == []
    assert stops(cluster, after=3) == [
        "It gives its GPUs back, because for 1m some of its pods were refused: exceeded quota."
    ]
    assert setback(cluster).count == 1


def test_kueue_gets_ten_times_as_long_to_resume_a_job_as_that_gets_to_make_its_pods(cluster):
    cluster.admit("suspended", ["h1"])
    cluster.admit("resumed", ["h2"])

    assert stops(cluster) == ["It gives its GPUs back, because for 1m none of its pods was made."]
    assert "It gives its GPUs back, because for 10m Kueue did not resume it." in stops(cluster, after=9 * TIMEOUT)


def test_pods_that_are_made_late_or_wait_for_a_volume_or_an_image_are_no_trouble(cluster):
    cluster.admit("job", ["h1", "h1", "h2"])
    cluster.pod("pulling", on="h1", of="job")
    cluster.pod("provisioning", of="job", volumes=[{"persistentVolumeClaim": {"claimName": "data"}}])
    cluster.pod("scratch", of="job", volumes=[{"name": "scratch", "ephemeral": {}}])
    cluster.refuse_a_pod_of("job-2", "another job's trouble")

    assert stops(cluster, after=600) == []


def test_a_refusal_that_was_overcome_is_forgotten(cluster):
    cluster.admit("job", ["h1", "h2"])
    cluster.refuse_a_pod_of("job", "the webhook is away")
    cluster.now += 5
    cluster.pod("first", on="h1", of="job")

    assert stops(cluster) == []


@pytest.mark.parametrize(("trouble", "waits"), [({"unschedulable": "no room"}, False), ({}, True)])
def test_a_job_that_has_run_keeps_its_window_through_what_may_pass_and_gets_no_setback(cluster, trouble, waits):
    cluster.admit("job", ["h1", "h2"])
    cluster.pod("working", on="h1", of="job")
    cluster.now += 600
    cluster.pod("replacement", of="job", **trouble)

    assert bool(stops(cluster)) is not waits
    assert stops(cluster, after=3000)
    assert setback(cluster) is None


def test_a_refusal_belongs_to_the_job_with_the_longest_name_that_fits(cluster):
    for job in ("train", "train-2"):
        cluster.admit(job, ["h1", "h2"], kind="JobSet")
        cluster.pod(job, on="h1", of=job)
    cluster.refuse_a_pod_of("train-2-workers-0", "exceeded quota")

    assert [stop.job.id for stop in cluster.plan(LATER).stops] == ["train-2"]


def test_a_host_that_is_down_stops_a_job_only_once_its_pod_there_is_evicted(cluster):
    cluster.host("cpu", gpus=0)
    cluster.admit("job", ["h1"])
    cluster.pod("worker", on="h1", of="job")
    head = cluster.pod("head", on="cpu", of="job")
    cluster.nodes[-1]["status"]["conditions"] = []
    assert stops(cluster, after=299) == []

    head["metadata"]["deletionTimestamp"] = format_time(cluster.now)

    assert stops(cluster, after=1) == ["Its host cpu is down, and its pod there was evicted."]


@pytest.mark.parametrize("ran", [TIMEOUT - 5, 600])
def test_a_gap_between_two_parts_counts_from_its_own_beginning(cluster, ran):
    cluster.admit("job", ["h1", "h2"])
    cluster.now += ran

    assert stops(cluster, after=TIMEOUT - 1) == []
    assert stops(cluster, after=2)


def test_a_pod_may_wait_for_the_one_that_it_replaces_to_exit(cluster):
    cluster.admit("job", ["h1"])
    cluster.now += 600
    old = cluster.pod("old", on="h1", of="job")["metadata"]
    old |= {"deletionGracePeriodSeconds": 300, "deletionTimestamp": format_time(cluster.now + 300)}
    cluster.pod("new", of="job", unschedulable="no room")

    assert stops(cluster, after=300) == []
    assert stops(cluster)


def test_a_job_is_not_blamed_for_a_host_that_was_cordoned_under_it(cluster):
    cluster.admit("job", ["h1"])
    cluster.pod("late", of="job", unschedulable="node(s) were unschedulable")
    cluster.nodes[0]["spec"] = {"unschedulable": True}

    assert stops(cluster)
    assert setback(cluster) is None


def fail_once(cluster, job="job", **more):
    """Leaves both hosts full of jobs that may be stopped, and returns the setback."""
    cluster.admit(job, ["h1"], **more)
    assert stops(cluster)
    mark = setback(cluster, job)
    del cluster.workloads[job]
    for host in ("h1", "h2"):
        cluster.admit(host, [host] * 8)
        for number in range(8):
            cluster.pod(f"{host}-{number}", on=host, of=host)
    cluster.now += 3600
    return mark


@pytest.mark.parametrize(
    "change",
    [
        lambda cluster: cluster.namespace_labels.update(level="privileged"),
        lambda cluster: cluster.add(kinds.RESOURCE_QUOTA, "more", spec={"hard": {"pods": "100"}}),
        lambda cluster: cluster.workloads["job"]["spec"].update(podSets=[pod_set(gpus=2)]),
    ],
)
def test_after_a_setback_a_job_stops_nobody_until_something_has_changed(cluster, change):
    cluster.submit("job", team="b", setback=fail_once(cluster))
    plan = cluster.plan()
    assert (plan.stops, plan.reservations, plan.reasons["job"].code) == ([], {}, "PodsDidNotStart")

    change(cluster)

    assert len(cluster.plan().stops) == 1


@pytest.mark.parametrize(("kind", "name"), [("Deployment", "web#{}"), ("Job", "nightly.{}")])
def test_the_next_replica_or_run_inherits_the_setback(cluster, kind, name):
    fail_once(cluster, name.format(1), kind=kind)

    assert cluster.told(cluster.submit(name.format(2), team="b", kind=kind)).startswith("PodsDidNotStart")
    assert cluster.plan().stops == []


def test_each_try_on_idle_gpus_comes_after_a_longer_pause(cluster):
    cluster.admit("job", ["h1"])
    stops(cluster)
    cluster.submit("job", setback=replace(setback(cluster), count=3))

    assert cluster.plan(after=4 * TIMEOUT - 1).starts == []
    assert len(cluster.plan(after=1).starts) == 1
