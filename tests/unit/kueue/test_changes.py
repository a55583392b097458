"""A cycle reads only what has changed, and sees the same as one that reads everything."""

from dataclasses import replace

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from fairtime import policy
from fairtime.kube import kinds
from fairtime.kube.kinds import Key
from fairtime.kueue.observe.changes import differing
from tests.unit.kueue.support import GPU, START, Cluster, condition, pod_set

HOSTS = ("n1", "n2", "n3")
jobs, hosts, teams = st.sampled_from("uvwxyz"), st.sampled_from(HOSTS), st.sampled_from(["a", "b", "spare", "gone"])


def submit(cluster, job, team, gpus, user, zone):
    cluster.pods.pop(job, None)
    cluster.submit(job, pod_set(gpus=gpus, **({"nodeSelector": {"zone": zone}} if zone else {})), team=team)
    cluster.ask(job, user=user)


def hold_back(cluster, job, seconds):
    cluster.submit(job, conditions=[condition("Requeued", False, "PodsReadyTimeout")])
    cluster.workloads[job]["status"]["requeueState"] = {
        "requeueAt": condition("", at=START + seconds)["lastTransitionTime"]
    }


def start(cluster, job, host):
    cluster.admit(job, [host])
    cluster.pod(job, on=host, of=job)["status"]["phase"] = "Running"


def delete(cluster, job):
    cluster.workloads.pop(job, None)
    cluster.pods.pop(job, None)


def lose_host(cluster, host):
    cluster.nodes = [node for node in cluster.nodes if node["metadata"]["name"] != host]


def replace_host(cluster, host, gpus, zone):
    lose_host(cluster, host)
    cluster.host(host, gpus, zone=zone)


def limit(cluster, most):
    cluster.add(kinds.LIMIT_RANGE, "limits", spec={"limits": [{"type": "Pod", "max": {GPU: most}}]})


def drop_queue(cluster, queue):
    cluster.queues[kinds.LOCAL_QUEUE].pop(Key("lab", queue), None)


def commit(cluster, window):
    cluster.tree = replace(cluster.tree, rules=replace(cluster.tree.rules, default_window=window))


def wait(cluster, seconds):
    cluster.now += seconds


def step(change, *arguments):
    return st.tuples(st.just(change), *arguments)


zones, sizes = st.sampled_from(["", "east", "west"]), st.sampled_from([1, 4, 8])
STEPS = st.one_of(
    step(submit, jobs, teams, sizes, st.sampled_from(["ana", "bo"]), zones),
    step(submit, jobs, st.just("a"), st.just(8), st.just("ana"), st.just("")),
    step(hold_back, jobs, st.sampled_from([5, 20])),
    step(lambda cluster, job, host: cluster.reserve(job, [host]), jobs, hosts),
    step(start, jobs, hosts),
    step(delete, jobs),
    step(lose_host, hosts),
    step(replace_host, hosts, sizes, zones),
    step(lambda cluster, host: cluster.pod("outsider", on=host, gpus=4), hosts),
    step(limit, sizes),
    step(Cluster.route, teams, teams),
    step(drop_queue, teams),
    step(commit, st.sampled_from([600, 1200])),
    step(wait, st.sampled_from([1, 10])),
)


def seen(observation):
    state = observation.snapshot.pools["gpu"]
    infos = {uid: (info.pool, info.queue, info.obstacle, repr(info.job)) for uid, info in observation.workloads.items()}
    lanes = {tuple(job.id for job in lane) for line in state.lines.values() for lane in line.values()}
    sums = +state.asked, +state.offered, +state.held, state.free, {team: n for team, n in state.users.items() if n}
    plan = policy.plan(observation.snapshot)["gpu"]
    return infos, lanes, sums, plan.failure, plan.reasons, {(each.job.id, each.placements) for each in plan.starts}


@settings(max_examples=150, deadline=None, phases=[Phase.generate])
@given(st.lists(st.lists(STEPS, min_size=1, max_size=2), min_size=6, max_size=14))
def test_reading_only_the_changes_gives_what_reading_everything_does(cycles):
    cluster = Cluster()
    cluster.host("n1", zone="east")
    last = cluster.look()
    for steps in cycles:
        for change, *arguments in steps:
            change(cluster, *arguments)
        everything, last = cluster.observe(replace(last, reading=None)), cluster.look()
        assert seen(last) == seen(everything)


def test_a_job_that_only_waits_is_not_read_again_for_others_that_come_and_go():
    cluster = Cluster()
    cluster.host("n1")
    cluster.submit("sleeper")
    before = cluster.look().workloads["sleeper"]

    start(cluster, "other", "n1")
    cluster.host("n2", gpus=0)
    after = cluster.look()

    assert after.workloads["sleeper"] is before
    assert list(after.awake) == ["other"]


def test_a_cycle_is_due_when_kueue_stops_holding_a_job_back():
    cluster = Cluster()
    cluster.host("n1")
    hold_back(cluster, "job", 20)

    assert cluster.look().due_at == START + 20
    assert cluster.look(after=20).workloads["job"].job


def test_keys_differ_if_they_come_go_or_have_another_object():
    same, old, new = object(), object(), object()

    assert differing({"same": same, "changed": old, "gone": old}, {"same": same, "changed": new, "come": new}) == {
        "changed",
        "gone",
        "come",
    }
