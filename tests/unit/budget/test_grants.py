"""Grants, limits on what a budget holds, and queue aliases."""

from datetime import datetime

import pytest

from fairtime.budget import read_tree
from fairtime.model.errors import InputError

BUDGETS = [
    {"name": "language", "share": 60},
    {"name": "pretraining", "parent": "language", "share": 3, "namespaces": ["ml"]},
    {"name": "evals", "parent": "language", "share": 1, "namespaces": ["ml"]},
    {"name": "robotics", "share": 30, "namespaces": ["robots"]},
    {"name": "vision", "share": 10, "namespaces": ["vision"]},
]


def tree_with(*grants, **changes):
    budgets = [each | changes.get(each["name"], {}) for each in BUDGETS]
    spec = {"pools": [{"name": "main", "nodeLabels": {"gpu": "yes"}}], "budgets": budgets, "grants": list(grants)}
    return read_tree({"metadata": {"name": "lab"}, "spec": spec})


def grant(giver="robotics", to="evals", percent=10, **more):
    dates = {"start": "2030-03-01", "end": "2030-03-07"}
    return {"from": giver, "to": to, "percentOfPool": percent, "reason": "a paper", **dates} | more


def percents(tree, moment):
    shares = tree.at("main", datetime.fromisoformat(moment).timestamp()).pool_share
    return [round(100 * shares[team], 6) for team in ("pretraining", "evals", "robotics", "vision")]


def test_a_grant_moves_share_between_its_two_budgets_only_and_covers_its_last_day():
    tree = tree_with(grant())

    assert percents(tree, "2030-02-28T23:59:59Z") == percents(tree, "2030-03-08T00:00:00Z") == [45, 15, 30, 10]
    assert percents(tree, "2030-03-01T00:00:00Z") == percents(tree, "2030-03-07T23:59:59Z") == [45, 25, 20, 10]


def test_a_department_gives_from_its_teams_by_their_shares_and_may_give_everything():
    assert percents(tree_with(grant("language", "vision", 20)), "2030-03-02T00:00:00Z") == [30, 10, 30, 30]
    assert percents(tree_with(grant("language", "vision", 60)), "2030-03-02T00:00:00Z") == [0, 0, 30, 70]


@pytest.mark.parametrize(
    ("grants", "words"),
    [
        ([grant(to="evalz")], "did you mean 'evals'"),
        ([grant("language", "evals")], "part of it"),
        ([grant(end="2030-02-01")], "ends before it starts"),
        ([grant(end="2030-02-30")], "is not a date"),
        ([grant(percent="10%")], "it must be a number, not '10%'. Fix: write one, without quotes or %"),
        ([grant(reason="")], "reason: it is empty"),
        ([grant(pool="other")], "no pool is named 'other'"),
        ([grant(percent=20), grant(percent=20, start="2030-03-07", end="2030-04-01")], "has only 10% of the pool"),
    ],
)
def test_a_bad_grant_is_refused_with_its_cause(grants, words):
    with pytest.raises(InputError, match=words):
        tree_with(*grants)


def test_teams_may_share_an_alias_unless_they_share_a_namespace():
    alias = {"queueAliases": ["default"]}
    assert tree_with(evals=alias, vision=alias).by_name["vision"].queue_aliases == ("default",)
    with pytest.raises(InputError, match="already a queue of 'pretraining'"):
        tree_with(evals=alias, pretraining=alias)


@pytest.mark.parametrize("alias", ["spare", "pretraining", "pretraining.main"])
def test_an_alias_may_not_hide_a_generated_queue(alias):
    with pytest.raises(InputError, match="already a queue"):
        tree_with(evals={"queueAliases": [alias]})
