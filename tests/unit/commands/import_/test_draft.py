"""Drafting a tree from Kueue's objects."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml

from fairtime.budget import read_tree
from fairtime.commands.import_.draft import draft_tree
from fairtime.commands.import_.stock import Stock
from fairtime.kube.kinds import Key
from fairtime.kueue import names
from fairtime.kueue.observe.nodes import read_node
from fairtime.model.errors import InputError
from fairtime.model.pools import Toleration, class_resource, pools_for

GPU = "nvidia.com/gpu"
FLAVORS = {"h100": {"nodeLabels": {"gpu": "h100"}}, "a100": {"nodeLabels": {"gpu": "a100"}}}


def quota(resource=GPU, limits=None, **flavors):
    entries = [
        {"name": name, "resources": [{"name": resource, "nominalQuota": amount, **(limits or {})}]}
        for name, amount in flavors.items()
    ]
    return {"resourceGroups": [{"flavors": entries}]}


def queue(cohort="all", **flavors):
    return {"cohortName": cohort, "namespaceSelector": {}} | quota(**flavors)


def draft(queues, local=None, cohorts=None, flavors=FLAVORS, nodes=(), jobs=(), topologies=None):
    """Returns the tree that the printed text holds, and the notes."""
    local_queues = {Key(*key.split("/")): {"clusterQueue": target} for key, target in (local or {}).items()}
    namespaces = {key.namespace: {"name": key.namespace} for key in local_queues}
    stock = Stock(flavors, cohorts or {}, queues, local_queues, namespaces, list(nodes), jobs, topologies or {})
    result = draft_tree(stock)
    assert yaml.safe_load(result.text) == result.obj
    return read_tree(result.obj), "\n".join(result.notes)


def node(name, gpus=8, taint=None, **labels):
    metadata = {"name": name, "labels": {"arch": "amd64", **labels}}
    spec = {"taints": [taint] if taint else []}
    return read_node({"metadata": metadata, "spec": spec, "status": {"allocatable": {GPU: gpus}}})


def card(value):
    """As a taint, and as the toleration of it."""
    return {"key": "card", "value": value, "effect": "NoSchedule"}


def leads_to(tree, local_queue):
    """The team and the pool of a queue's name."""
    (found,) = (
        (team, pool.name)
        for team in tree.teams
        for pool in tree.pools
        if local_queue in names.team_queues(tree, pool, tree.by_name[team])
    )
    return found


def test_cohorts_become_departments_and_quotas_shares():
    queues = {"a": queue("nlp", h100=12), "b": queue("nlp", h100=4), "c": queue(h100=8)}

    tree, _ = draft(queues, cohorts={"nlp": {"parentName": "all"} | quota(h100=8)})

    assert {each.name: (each.parent, each.share) for each in tree.budgets} == {
        "nlp": ("", 24),
        "a": ("nlp", 12),
        "b": ("nlp", 4),
        "c": ("", 8),
    }


def test_queues_that_only_borrow_share_by_weight():
    queues = {"a": queue(h100=0) | {"fairSharing": {"weight": "1500m"}}, "b": queue(h100=0)}

    tree, _ = draft(queues, cohorts={"all": quota(h100=64)})

    assert (tree.pool_share["a"], tree.pool_share["b"]) == (0.6, 0.4)


def test_teams_keep_a_queue_name_that_every_namespace_uses():
    tree, notes = draft({"a": queue(h100=8), "b": queue(h100=8)}, {"x/default": "a", "y/default": "b", "y/b": "b"})

    assert [(each.namespaces, each.queue_aliases) for each in tree.budgets] == [
        (("x",), ("default",)),
        (("y",), ("default",)),
    ]
    assert [note.partition(":")[0] for note in notes.splitlines()] == ["namespaceSelector"]


def test_no_name_captures_a_queue_that_leads_elsewhere():
    local = {"x/gpu": "a", "y/other": "a", "y/gpu": "b", "y/a": "b"}

    tree, notes = draft({"a": queue(h100=8), "b": queue(h100=8)}, local)

    assert {each.name: each.queue_aliases for each in tree.budgets} == {"a-2": ("other",), "b": ("a", "gpu")}
    assert "LocalQueue x/gpu cannot keep its name. Its jobs must name the queue a-2." in notes


def test_a_queue_for_another_pool_keeps_its_names_and_gains_no_flavor():
    local = {"x/train": "small", "x/small": "small", "x/main": "big"}

    tree, notes = draft({"big": queue(h100=64), "small": queue(a100=8)}, local)

    assert [pool.name for pool in tree.pools] == ["h100", "a100"]
    assert [leads_to(tree, name) for name in ("train", "small", "main")] == [*[("small", "a100")] * 2, ("big", "h100")]
    assert {each.name: each.pool_max_gpus for each in tree.budgets} == {"big": {"a100": 0}, "small": {"h100": 0}}
    assert "poolMaxGpus does not bind spare jobs, which may use idle GPUs of any pool (big, small)." in notes


def test_each_old_name_leads_where_kueue_tried_first_however_large_the_fallback():
    queues = {"a": queue(h100=4, a100=900), "b": queue(h100=4), "c": queue(a100=2, h100=50)}

    tree, notes = draft(queues, {"x/one": "a", "x/two": "b", "x/three": "c"})

    assert tree.pools[0].name == "h100"
    assert [leads_to(tree, name)[1] for name in ("one", "two", "three")] == ["h100", "h100", "a100"]
    assert "ClusterQueue a lead to pool h100 alone. Jobs for other hosts must name a.a100, or list pools" in notes


@pytest.mark.parametrize(
    ("changes", "h100", "first"),
    [
        (quota(h100=0, a100=8), {}, "h100"),
        (quota(h100=0, a100=8) | {"flavorFungibility": {"whenCanBorrow": "TryNextFlavor"}}, {}, "a100"),
        (quota(h100=0, a100=8) | {"cohortName": None}, {}, "a100"),
        (quota(h100=0, a100=8, limits={"borrowingLimit": 0}), {}, "a100"),
        ({}, {"nodeTaints": [card("h100")]}, "a100"),
        ({}, {"nodeTaints": [card("h100")], "tolerations": [{"key": "card", "operator": "Exists"}]}, "h100"),
        ({}, {"nodeTaints": [card("h100")], "tolerations": [{"operator": "Exists"}]}, "h100"),
        ({}, {"nodeTaints": [card("h100")], "tolerations": [{"operator": "Exists", "effect": "NoExecute"}]}, "a100"),
    ],
)
def test_a_flavor_that_kueue_passes_over_is_not_the_first(changes, h100, first):
    queues = {"a": queue(h100=8, a100=8) | changes, "lender": queue(h100=8)}

    tree, _ = draft(queues, {"x/jobs": "a"}, flavors=FLAVORS | {"h100": FLAVORS["h100"] | h100})

    assert leads_to(tree, "jobs") == ("a", first)


@pytest.mark.parametrize("field", ["tolerations", "nodeTaints"])
@pytest.mark.parametrize("labels", [{}, {"nodeLabels": {"gpu": "yes"}}], ids=["no labels", "the same labels"])
def test_flavors_that_differ_only_in_taints_get_a_pool_each(field, labels):
    flavors = {name: labels | {field: [card(name)]} for name in ("t4", "l4")} | {"plain": labels}
    nodes = [node(name, taint=card(name), gpu="yes") for name in ("t4", "l4")] + [node("plain", gpu="yes")]
    queues = {name: queue(**{name: 8}) for name in flavors}

    tree, notes = draft(
        queues, {f"x/to-{name}": name for name in flavors}, flavors=flavors, nodes=[*nodes, node("cpu", 0)]
    )

    for each in nodes:
        assert [pool.name for pool in pools_for(tree.pools, each.labels, each.taints)] == [each.name]
        assert leads_to(tree, f"to-{each.name}") == (each.name, each.name)
    assert tree.in_pool["t4"].pools[0].tolerations == (Toleration("card", "t4", "NoSchedule"),)
    assert "Pools l4 and t4 are told apart by their nodes' taints" in notes


def test_flavors_with_no_labels_stay_apart_while_there_are_no_nodes():
    flavors = {name: {"tolerations": [card(name)]} for name in ("t4", "l4")} | {"amd": {}, "nvidia": {}}
    queues = {"a": queue(t4=1, l4=1, nvidia=1), "b": queue(resource="amd.com/gpu", amd=1)}

    tree, _ = draft(queues, flavors=flavors)

    assert {pool.name for pool in tree.pools} == set(flavors)


def test_hosts_that_the_pools_gain_lose_or_share_are_named():
    flavors = FLAVORS | {"east": {"nodeLabels": {"zone": "east"}}}
    nodes = [node("one", gpu="h100", zone="east"), node("two", gpu="h100")]

    _, notes = draft({"a": queue(h100=10, a100=8, east=1)}, flavors=flavors, nodes=nodes)

    assert "Pool h100 shares out all 16 GPUs of its nodes. The quotas came to 10." in notes
    assert "Pool a100 has no node today" in notes
    assert "Nodes that suit several pools would serve only the first: one." in notes


def test_merged_flavors_keep_the_hosts_of_the_widest():
    flavors = {zone: {"nodeLabels": {"gpu": "h100", "zone": zone}} for zone in ("east", "west")} | FLAVORS

    tree, notes = draft({"a": queue(east=64), "b": queue(west=8), "c": queue(h100=1)}, flavors=flavors)

    assert [pool.node_labels for pool in tree.pools] == [{"gpu": "h100"}]
    assert "west, h100 overlaps pool east, and is merged into it. A queue that had any of these flavors may" in notes


def test_a_flavor_for_cpus_is_no_pool_and_its_loss_is_told():
    tree, notes = draft({"a": queue(cpus=0, h100=8)}, {"x/jobs": "a"}, flavors=FLAVORS | {"cpus": {}})

    assert (len(tree.pools), leads_to(tree, "jobs")) == (1, ("a", "h100"))
    assert "ResourceFlavor cpus gives ClusterQueue a no GPUs" in notes


def test_jobs_that_name_no_queue_are_not_caught_unannounced():
    tree, _ = draft({"default": queue(h100=8)}, {"x/gpus": "default"})
    assert tree.teams == ("default-2",)

    _, notes = draft({"a": queue(h100=8)}, {"x/default": "a", "y/gpus": "a"})
    assert "The alias default of a is new in y." in notes


def test_a_local_queue_that_the_spare_queue_would_take_is_named():
    queues = {"a": queue(h100=8), "cpus": queue(resource="cpu", h100=9)}

    _, notes = draft(queues, {"x/a": "a", "x/spare": "cpus", "y/spare": "cpus"})

    assert ("x/spare would become a queue for spare jobs" in notes, "y/spare" in notes) == (True, False)


def test_every_stopped_queue_and_every_new_way_to_borrow_is_named():
    queues = {f"q{n}": queue(f"tree{n % 2}", h100=1) | {"stopPolicy": "Hold"} for n in range(9)}

    _, notes = draft(queues | {"alone": queue(None, h100=1)})

    assert f"stopPolicy: the new queues admit jobs ({', '.join(f'ClusterQueue {name}' for name in queues)})." in notes
    assert "they now borrow from each other (tree0, tree1)." in notes
    assert "unless you give it maxGpus (ClusterQueue alone)." in notes


def test_the_limit_of_an_only_child_cohort_is_kept():
    cohorts = {"all": quota(h100=64), "nlp": {"parentName": "all"} | quota(h100=0, limits={"borrowingLimit": 4})}

    tree, _ = draft({"a": queue("nlp", h100=8)}, cohorts=cohorts)

    assert tree.by_name["nlp"].pool_max_gpus == {"h100": 12}


def test_a_limit_that_cannot_be_kept_exactly_is_named():
    tree, notes = draft({"a": queue(resource="nvidia.com/mig-1g.10gb", h100=7, limits={"borrowingLimit": 3})})
    assert (tree.budgets[0].pool_max_gpus, "for a whole pool, so it is 2." in notes) == ({"h100": 2}, True)

    partly = queue(h100=8, twin=8)
    partly["resourceGroups"][0]["flavors"][0]["resources"][0]["borrowingLimit"] = 0
    tree, notes = draft({"a": partly}, flavors=FLAVORS | {"twin": FLAVORS["h100"]})
    assert (tree.budgets[0].pool_max_gpus, "for a whole pool, so it has none." in notes) == ({}, True)


@pytest.mark.parametrize(("grace", "allowed"), [(30, 300), (630, 630)])
def test_the_longest_grace_period_of_the_imported_jobs_is_allowed(grace, allowed):
    def job(local_queue, grace):
        pod_sets = [SimpleNamespace(grace=1), SimpleNamespace(grace=grace)]
        return SimpleNamespace(key=Key("x", "job"), job_name="Job x/job", local_queue=local_queue, pod_sets=pod_sets)

    queues = {"a": queue(h100=8), "cpus": queue(resource="cpu", h100=9)}

    tree, _ = draft(queues, {"x/a": "a", "x/etl": "cpus"}, jobs=[job("a", grace), job("etl", 9000)])

    assert tree.rules.max_grace == allowed


def test_a_namespace_that_the_queue_refuses_gains_no_access():
    selector = {"matchExpressions": [{"key": "name", "operator": "NotIn", "values": ["y"]}]}

    tree, notes = draft({"a": queue(h100=8) | {"namespaceSelector": selector}}, {"x/a": "a", "y/a": "a"})

    assert tree.budgets[0].namespaces == ("x",)
    assert "LocalQueue y/a is in a namespace that ClusterQueue a does not admit." in notes


def test_awkward_names_become_valid_and_stay_text():
    awkward = ["spare", "a.b", "a-b", "no", "1e3", "x" * 60, "x" * 61]

    tree, _ = draft(dict.fromkeys(awkward, queue(h100=1)))

    assert tree.teams == ("spare-2", "a-b", "a-b-2", "no", "1e3", "x" * 40, "x" * 38 + "-2")


def test_a_borrowing_limit_is_kept_and_the_rest_is_reported():
    limited = queue(h100=8, limits={"borrowingLimit": 4, "lendingLimit": 0}) | {"queueingStrategy": "StrictFIFO"}

    tree, notes = draft({"a": limited, "cpus": queue(resource="cpu", h100=100)})

    assert (tree.teams, tree.budgets[0].pool_max_gpus) == (("a",), {"h100": 12})
    assert all(word in notes for word in ("lendingLimit", "StrictFIFO", "ClusterQueue cpus has no GPUs"))


def test_a_flavor_with_no_labels_gets_one_that_only_gpu_nodes_have():
    nodes = [node("one", 8, kind="big"), node("two", 8, kind="big"), node("three", 0)]

    tree, notes = draft({"a": queue(plain=16)}, flavors={"plain": {}}, nodes=nodes)

    assert tree.pools[0].node_labels == {"kind": "big"}
    assert "ResourceFlavor plain has no nodeLabels" in notes


def test_overlapping_flavors_and_a_loop_of_cohorts_still_give_a_valid_tree():
    flavors = FLAVORS | {"spot": {"nodeLabels": {"gpu": "h100", "spot": "true"}}}
    cohorts = {"all": {"parentName": "up"}, "up": {"parentName": "all"}}

    tree, notes = draft({"a": queue(h100=8, spot=4)}, cohorts=cohorts, flavors=flavors)

    assert (len(tree.pools), tree.by_name["a"].share) == (1, 12)
    assert all(words in notes for words in ("spot overlaps pool h100", "form a loop"))


def test_mig_profiles_are_priced_in_cards():
    tree, _ = draft({"a": queue(resource="nvidia.com/mig-1g.10gb", h100=14)})

    assert (list(tree.pools[0].costs), tree.by_name["a"].share) == (["nvidia.com/mig-1g.10gb"], 2)


def levels(*labels):
    return {"levels": [{"nodeLabel": label} for label in labels]}


@pytest.mark.parametrize("last", [[names.HOSTNAME], []])
def test_the_levels_above_the_host_are_carried_over_and_nodes_that_lack_one_are_named(last):
    flavors = FLAVORS | {"h100": FLAVORS["h100"] | {"topologyName": "fabric"}}
    nodes = [node("whole", gpu="h100", zone="z", rack="r"), node("bare", gpu="h100", zone="z")]

    tree, notes = draft(
        {"a": queue(h100=16, a100=8)},
        flavors=flavors,
        nodes=nodes,
        topologies={"fabric": levels("zone", "rack", *last)},
    )

    assert {pool.name: pool.topology for pool in tree.pools} == {"h100": ("zone", "rack"), "a100": ()}
    assert "Nodes that lack a level of pool h100 take no new job: bare." in notes


def test_levels_that_a_merge_or_a_missing_topology_loses_are_named():
    flavors = {name: FLAVORS["h100"] | {"topologyName": name} for name in ("deep", "flat", "gone")}
    topologies = {"deep": levels("block", "rack"), "flat": levels("clique")}

    tree, notes = draft({"a": queue(flat=9, deep=1, gone=1)}, flavors=flavors, topologies=topologies)

    assert [pool.topology for pool in tree.pools] == [("block", "rack")]
    assert "The level clique of ResourceFlavor flat" in notes
    assert "The Topology gone of ResourceFlavor gone does not exist" in notes


def test_quota_that_was_not_lent_becomes_a_guarantee():
    queues = {
        "alone": queue(None, h100=8),
        "keeps-some": queue(h100=16, limits={"lendingLimit": "4", "borrowingLimit": 0}),
        "lends-all": queue(h100=8, limits={"lendingLimit": 8}),
        "unlimited": queue(h100=8),
    }

    tree, notes = draft(queues)

    assert {each.name: each.guaranteed_gpus for each in tree.budgets if each.guaranteed_gpus} == {
        "alone": 8,
        "keeps-some": 12,
    }
    assert 'fairtime.dev/guaranteed: "true". Mark the jobs that must stay up (alone, keeps-some).' in notes


def test_a_guarantee_holds_only_in_the_pool_of_its_quota():
    tree, _ = draft({"a": queue(None, h100=8), "b": queue(a100=8)})

    assert {pool: there.guarantees for pool, there in tree.in_pool.items()} == {"h100": {"a": 8}, "a100": {}}


def test_a_guarantee_is_rounded_down_to_whole_cards():
    tree, notes = draft({"a": queue(None, resource="nvidia.com/mig-1g.10gb", h100=20)})

    assert (tree.budgets[0].guaranteed_gpus, "whole cards, so it is 2." in notes) == (2, True)


def test_a_pool_whose_gpus_are_claimed_is_pointed_to_its_device_class():
    claimed = replace(node("one", 0, gpu="h100"), allocatable={class_resource("gpu.nvidia.com"): 8})

    _, notes = draft({"a": queue(h100=8)}, nodes=[claimed])

    assert "serve no nvidia.com/gpu, but have devices of DeviceClass gpu.nvidia.com" in notes


def test_a_cluster_with_no_gpu_queue_is_refused():
    with pytest.raises(InputError, match=r"policies/minimal\.yaml"):
        draft({"cpus": queue(resource="cpu", h100=100)})


def test_quota_beyond_the_nodes_is_taken_for_a_sign_of_an_autoscaler():
    _, notes = draft({"a": queue(h100=64)}, nodes=[node("one", gpu="h100")])

    assert (
        "has 8 GPUs today, and the quotas came to 64. If an autoscaler adds its hosts, give it `autoscaling`" in notes
    )
