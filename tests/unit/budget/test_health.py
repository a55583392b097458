"""The `health` section."""

import pytest

from fairtime.budget import read_tree
from fairtime.model.errors import InputError
from fairtime.model.health import HealthRules

SPEC = {
    "pools": [{"name": "training", "nodeLabels": {"gpu-class": "training"}}],
    "budgets": [{"name": "evals", "share": 1, "namespaces": ["evals"]}],
}


def read(health):
    return read_tree({"metadata": {"name": "lab"}, "spec": SPEC | {"health": health}}).health


def test_it_may_be_left_out():
    assert read(None) == read({}) == HealthRules()


def test_each_field_is_read():
    health = {"alerts": [], "conditions": ["Deadlock", "GpuOk=False"], "healthyFor": "1h", "brakeAbove": "5%"}

    assert read(health) == HealthRules((), (("Deadlock", "True"), ("GpuOk", "False")), 3600, 5)


@pytest.mark.parametrize(
    ("health", "advice"),
    [
        ({"alerts": [79]}, "as its rule does"),
        ({"alerts": "GpuXidFatal"}, "brackets"),
        ({"conditions": ["Ready"]}, "Ready=False"),
        ({"conditions": ["GpuOk=no"]}, "=False or =Unknown"),
        ({"healthyFor": "0"}, "a longer time"),
        ({"brakeAbove": 0.2}, "such as 20%"),
        ({"brakeAbove": "101%"}, "0% to 100%"),
        ({"alert": []}, "'alerts'"),
    ],
)
def test_a_fault_comes_with_its_fix(health, advice):
    with pytest.raises(InputError) as refusal:
        read(health)

    (problem,) = refusal.value.problems
    assert problem.cause.startswith("spec.health.")
    assert advice in problem.fix
