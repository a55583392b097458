"""Jobs that run in their old ClusterQueues count in the pool of their nodes, wherever their queue's name leads."""

from types import SimpleNamespace

from fairtime.kube.kinds import LOCAL_QUEUE, Key
from fairtime.kueue.observe.jobs import Rehearsal, inherited
from fairtime.kueue.observe.nodes import Pools
from fairtime.model.pools import Pool
from fairtime.model.tree import Budget, Tree
from tests.unit.commands.doctor.support import GPU, configured, node

POOLS = tuple(Pool(name, {"gpu-class": name}) for name in ("first", "second"))
TREE = Tree("lab", POOLS, (Budget("a", 1, namespaces=("x",), queue_aliases=("jobs",)),))


def job(name, running=True, local_queue="jobs"):
    return SimpleNamespace(key=Key("x", name), running=running, cluster_queue="old", local_queue=local_queue)


def cluster(*placed):
    """Each argument is a job, and the nodes of its pods of 3 GPUs."""
    return SimpleNamespace(
        nodes=[node(name, labels={"gpu-class": name}) for name in ("first", "second", "unpooled")],
        workloads={each.key: each for each, _ in placed},
        holders=[each for each, _ in placed],
        pods=[SimpleNamespace(workload=each.key, node=on, requests={GPU: 3}) for each, nodes in placed for on in nodes],
        configured={LOCAL_QUEUE: {Key("x", "jobs"): configured(ours=True, clusterQueue="fairtime.first.a")}},
        is_ours=lambda name: name.startswith("fairtime."),
    )


def test_each_pod_is_charged_in_the_pool_of_its_node():
    snapshot = cluster(
        (job("spread"), ["second", "first", "unpooled"]), (job("theirs", local_queue="other"), ["first"])
    )

    assert list(inherited(snapshot, TREE, Pools(TREE, snapshot.nodes))) == [("second", "a", 3), ("first", "a", 3)]


def test_an_observer_leaves_a_running_job_in_its_pool_and_sends_a_waiting_one_by_its_name():
    running, waiting = job("running"), job("waiting", running=False)

    snapshot = cluster((running, ["second"]), (waiting, ["second"]))
    rehearsal = Rehearsal(snapshot, TREE, Pools(TREE, snapshot.nodes))

    assert [rehearsal.queue_of(each) for each in (running, waiting)] == ["fairtime.second.a", "fairtime.first.a"]
