"""The names of generated objects. A release that changed one would strand the jobs that are queued there."""

import pytest

from fairtime.kueue import names
from fairtime.model.pools import Pool
from fairtime.model.tree import ROOT, Budget, Tree


@pytest.mark.parametrize(("budget", "name"), [("evals", "fairtime.training.evals"), (ROOT, "fairtime.training")])
def test_a_name_gives_back_its_pool_and_budget(budget, name):
    assert names.node("training", budget) == name
    assert names.split(name) == ("training", budget)


def test_a_name_of_another_shape_has_no_pool():
    assert names.split("theirs") == ("", ROOT)


def test_a_flavor_changes_with_its_labels_and_not_with_their_order():
    labels = [{"a": "1", "b": "2"}, {"b": "2", "a": "1"}, {"a": "1", "b": "3"}]

    first, reordered, changed = (names.flavor(Pool("training", each)) for each in labels)

    assert first == reordered != changed


def test_a_flavors_name_is_the_same_in_every_release():
    assert names.flavor(Pool("training", {"gpu-class": "training"})) == "fairtime.training.13396f"


def test_only_the_first_pool_has_the_short_queue_name():
    tree = Tree("lab", (Pool("training"), Pool("serving")), (Budget("evals", 1),))

    queues = [set(names.local_queues(tree, pool, "evals")) for pool in tree.pools]

    assert queues == [{"evals", "evals.training"}, {"evals.serving"}]
