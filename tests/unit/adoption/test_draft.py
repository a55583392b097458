"""Drafting a tree from Kueue's objects."""

import pytest
import yaml

from fairtime.budget import read_tree
from fairtime.cluster.adoption.draft import draft_tree
from fairtime.cluster.adoption.stock import Stock
from fairtime.cluster.client.kinds import Key
from fairtime.cluster.observe.nodes import read_node
from fairtime.model.errors import InputError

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


def draft(queues, local=None, cohorts=None, flavors=FLAVORS, nodes=()):
    """Returns the tree that the printed text holds, and the notes."""
    local_queues = {Key(*key.split("/")): {"clusterQueue": target} for key, target in (local or {}).items()}
    namespaces = {key.namespace: {"name": key.namespace} for key in local_queues}
    result = draft_tree(Stock(flavors, cohorts or {}, queues, local_queues, namespaces, list(nodes)))
    assert yaml.safe_load(result.text) == result.obj
    return read_tree(result.obj), "\n".join(result.notes)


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
    assert notes == ""


def test_no_name_captures_a_queue_that_leads_elsewhere():
    local = {"x/gpu": "a", "y/other": "a", "y/gpu": "b", "y/a": "b"}

    tree, notes = draft({"a": queue(h100=8), "b": queue(h100=8)}, local)

    assert {each.name: each.queue_aliases for each in tree.budgets} == {"a-2": ("other",), "b": ("a", "gpu")}
    assert "LocalQueue x/gpu cannot keep its name. Its jobs must name the queue a-2." in notes


def test_a_queue_for_another_pool_is_not_sent_to_the_first():
    tree, notes = draft({"big": queue(h100=64), "small": queue(a100=8)}, {"x/train": "small"})

    assert [pool.name for pool in tree.pools] == ["h100", "a100"]
    assert (tree.by_name["small"].queue_aliases, tree.in_pool["a100"].pool_share["small"]) == ((), 1)
    assert "Its jobs must name the queue small.a100." in notes


def test_a_namespace_that_the_queue_refuses_gains_no_access():
    selector = {"matchExpressions": [{"key": "name", "operator": "NotIn", "values": ["y"]}]}

    tree, notes = draft({"a": queue(h100=8) | {"namespaceSelector": selector}}, {"x/a": "a", "y/a": "a"})

    assert tree.budgets[0].namespaces == ("x",)
    assert "LocalQueue y/a is in a namespace that ClusterQueue a does not admit." in notes


def test_awkward_names_become_valid_and_stay_text():
    names = ["spare", "a.b", "a-b", "no", "1e3", "x" * 60, "x" * 61]

    tree, _ = draft(dict.fromkeys(names, queue(h100=1)))

    assert tree.teams == ("spare-2", "a-b", "a-b-2", "no", "1e3", "x" * 40, "x" * 38 + "-2")


def test_a_borrowing_limit_is_kept_and_the_rest_is_reported():
    limited = queue(h100=8, limits={"borrowingLimit": 4, "lendingLimit": 0}) | {"queueingStrategy": "StrictFIFO"}

    tree, notes = draft({"a": limited, "cpus": queue(resource="cpu", h100=100)})

    assert (tree.teams, tree.budgets[0].pool_max_gpus) == (("a",), {"h100": 12})
    assert all(word in notes for word in ("lendingLimit", "StrictFIFO", "ClusterQueue cpus has no GPUs"))


def test_a_flavor_with_no_labels_gets_one_that_only_gpu_nodes_have():
    def node(name, gpus, **labels):
        metadata = {"name": name, "labels": {"arch": "amd64", **labels}}
        return read_node({"metadata": metadata, "status": {"allocatable": {GPU: gpus}}})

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


def test_a_cluster_with_no_gpu_queue_is_refused():
    with pytest.raises(InputError, match=r"policies/minimal\.yaml"):
        draft({"cpus": queue(resource="cpu", h100=100)})
