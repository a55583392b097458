"""What `fairtime plan` says of window caps, limits for each user, prices and credits."""

from dataclasses import replace

import pytest

from fairtime.commands.plan.trees import Edit
from fairtime.model.durations import DAY, HOUR
from fairtime.model.pools import Autoscaling, Pool
from fairtime.model.tree import Credit
from tests.unit.commands.test_plan import POOL, A, B, compare, tree
from tests.unit.commands.test_plan_commitments import on
from tests.unit.kueue.support import START, TREE, Cluster, pod_set

CREDIT = {"to": "a", "gpuHours": 500, "date": "2030-05-02", "reason": "Outage"}


def effects(cluster, credits=(), **team_a):
    change = on(cluster, budgets=(replace(TREE.budgets[0], **team_a), TREE.budgets[1]), credits=credits)
    return {each.job.rpartition("/")[2]: each.effect for each in change.jobs}


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.host("h0")
    return cluster


def test_each_field_is_an_edit_in_the_words_of_the_file():
    pool = POOL | {"maxMinRuntime": "90m", "costPerGpuHour": 2.1}

    change = compare(tree(A | {"maxMinRuntime": "1d", "maxGpusPerUser": 0}, B, pools=[pool], credits=[CREDIT]))

    assert set(change.edits) == {
        Edit("pools[main].maxMinRuntime", None, "1h30m"),
        Edit("pools[main].costPerGpuHour", None, "2.1"),
        Edit("budgets[a].maxGpusPerUser", None, "0"),
        Edit("budgets[a].maxMinRuntime", None, "24h"),
        Edit("credits[a at 2030-05-02T00:00:00Z]", None, "gpuHours 500; pool main; reason Outage"),
    }


def test_two_credits_of_one_day_are_told_apart():
    change = compare(tree(credits=[CREDIT, CREDIT | {"gpuHours": 50}]), tree(credits=[CREDIT, CREDIT]))

    assert change.edits == (Edit("credits[a at 2030-05-02T00:00:00Z][1].gpuHours", "500", "50"),)


def test_a_limit_for_each_user_names_the_jobs_of_those_who_are_above_it(cluster):
    for job, user, gpus in (("first", "alice", 2), ("second", "alice", 1), ("third", "bob", 2)):
        cluster.ask(cluster.admit(job, ["h0"] * gpus), user=user)
    cluster.submit("big", pod_set(gpus=3))
    cluster.submit("small", pod_set(gpus=2))

    above = "In a, its user holds 3 GPUs, above the new maxGpusPerUser of 2. It keeps its window, then yields"

    found = effects(cluster, max_gpus_per_user=2)

    assert found.pop("big") == "It asks for 3 GPUs, above the new maxGpusPerUser of a, 2. It will not start."
    assert {job: effect[: len(above)] for job, effect in found.items()} == {"first": above, "second": above}


def test_a_lower_cap_names_the_jobs_that_ask_for_more(cluster):
    for job in (cluster.admit("running", ["h0"]), cluster.submit("waiting")):
        cluster.ask(job, min_runtime="1h")
    cluster.ask(cluster.submit("others", team="b"), min_runtime="1h")
    cluster.submit("silent")

    found = effects(cluster, max_window=HOUR / 2)

    assert found.pop("silent") == "Its window goes from 1h to 30m."
    assert {job: effect.partition(": fairtime.dev/min-runtime is 1h, and")[0] for job, effect in found.items()} == {
        "running": "It keeps its window, but will not start again after a stop",
        "waiting": "It will not start",
    }


def test_a_credit_helps_waiting_jobs_while_its_date_is_in_the_usage_window(cluster):
    cluster.admit("running", ["h0"])
    cluster.submit("waiting")
    cluster.submit("others", team="b")

    def credited(days_ago):
        return effects(cluster, (Credit("a", 1500, START - days_ago * DAY, "Outage", "gpu"),))

    assert credited(1) == {"waiting": "a gains 1,500 GPU-hours of credit: it may start sooner."}
    assert credited(8) == credited(-1) == {}


def test_growth_and_monthly_limits_are_edits_and_name_the_jobs_that_they_bear_on(cluster):
    autoscaling = {"maxHosts": 4, "hostResources": {"nvidia.com/gpu": 8, "cpu": "7500m", "memory": "1Ti"}}
    new = tree(A | {"poolMonthlyGpuHours": {"main": 500}}, B, pools=[POOL | {"autoscaling": autoscaling}])
    assert set(compare(new).edits) == {
        Edit("pools[main].autoscaling.maxHosts", None, "4"),
        Edit("pools[main].autoscaling.hostResources", None, "cpu=7500m, memory=1Ti, nvidia.com/gpu=8"),
        Edit("budgets[a].poolMonthlyGpuHours", None, "main=500"),
    }

    cluster.admit("running", ["h0"])
    cluster.submit("gang", pod_set(pods=2, gpus=8), team="b")
    grown = on(cluster, pools=(replace(TREE.pools[0], autoscaling=Autoscaling(4, {"nvidia.com/gpu": 8})),))

    assert [each.effect for each in grown.jobs] == ["Pool gpu asks for 2 new hosts for it."]
    assert effects(cluster, pool_monthly_gpu_hours={"gpu": 1}) == {
        "running": "It keeps its window, and then stops once a has used its new poolMonthlyGpuHours."
    }


def test_hosts_are_not_promised_to_a_team_with_a_monthly_limit(cluster):
    cluster.submit("gang", pod_set(pods=2, gpus=8))
    pools = (replace(TREE.pools[0], autoscaling=Autoscaling(4, {"nvidia.com/gpu": 8})),)
    limited = replace(TREE, budgets=(replace(TREE.budgets[0], pool_monthly_gpu_hours={"gpu": 999}), TREE.budgets[1]))

    (job,) = on(cluster, limited, pools=pools).jobs

    assert job.effect.endswith("1 new host for it, if its window fits in what is left of poolMonthlyGpuHours.")


def test_a_running_job_that_lists_a_pool_which_is_removed_is_named(cluster):
    cluster.ask(cluster.admit("running", ["h0"]), pools="gpu,other")
    both = replace(TREE, pools=(*TREE.pools, Pool("other", {"class": "other"})))

    (job,) = on(cluster, both, pools=TREE.pools).jobs

    assert job.effect.startswith("It keeps its window, but will not start again after a stop")


@pytest.mark.parametrize(
    ("more", "warned"),
    [({}, True), ({"shared": True}, False), ({"autoscaling": Autoscaling(4, {"nvidia.com/gpu": 8})}, False)],
)
def test_a_pool_needs_a_node_unless_it_grows_or_is_another_clusters(cluster, more, warned):
    change = on(cluster, pools=(*TREE.pools, Pool("other", {"class": "other"}, **more)))

    assert ("No node has the labels of pool other." in change.warnings) is warned
