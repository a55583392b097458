"""Whatever the input, the parser returns a sound tree or problems that can be acted on."""

import json
from copy import deepcopy

import networkx as nx
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fairtime.budget import read_tree
from fairtime.model.errors import InputError
from fairtime.model.tree import Budget
from tests.unit.budget.support import REPO, file_with

seeded = settings(derandomize=True, deadline=None, max_examples=200, suppress_health_check=[HealthCheck.too_slow])

LAB = (REPO / "policies/lab.yaml").read_text()
EVERY_SECTION = yaml.safe_load(
    file_with(
        "{name: language, share: 1, poolShares: {training: 2}, maxGpus: 8, poolMaxGpus: {training: 4}}",
        "{name: evals, parent: language, share: 1, namespaces: [evals], formerNames: [tests], queueAliases: [gpu]}",
        "{name: robotics, share: 1}",
        policy="defaultMinRuntime: 1h",
    )
    + "  grants: [{from: evals, to: robotics, percentOfPool: 1, start: '2030-01-01', end: '2030-01-02', reason: a}]\n"
    + "  health: {conditions: [GpuOk=False], brakeAbove: 5%}\n"
)
TOKENS = [
    *"{}[]:,-#&*!|>?%'\"\t\n\r \x85\u2028\ufeff",
    *["---\n", "<<: ", "&a ", "*a ", "!!set ", "!%ff ", "no", "~", "1.10", "0x", '"\\ud800"', '"\\U99999999"'],
]
WORDS = ["", "name", "parent", "share", "kind", "items", "List", "evals", "language", "[key]", "25%", "7d"]
words = st.sampled_from(WORDS) | st.text(max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


def check_outcome(read):
    try:
        tree, problems = read(), ()
    except InputError as error:
        tree, problems = None, error.problems
    if tree:
        assert nx.is_arborescence(tree.graph)
        assert sum(tree.pool_share[team] for team in tree.teams) == pytest.approx(1)
        assert 0 <= tree.rules.default_window <= tree.rules.max_window
    else:
        assert problems
        assert all(problem.cause and problem.fix and str(problem).isprintable() for problem in problems)


def slots(data):
    """Every place in `data` that holds a value."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from slots(value)


@st.composite
def trees(draw):
    names = st.sampled_from(["no", "y", "null", "1e3", "010"]) | st.text("abe019", min_size=1, max_size=6)
    budgets = []
    for name in draw(st.lists(names, min_size=1, max_size=10, unique=True)):
        parent = draw(st.sampled_from(["", *(budget.name for budget in budgets)]))
        budgets.append(Budget(name, draw(st.integers(1, 10**6)) / 8, parent))
    return tuple(draw(st.permutations(budgets)))


@settings(seeded, max_examples=50)
@given(trees())
def test_any_tree_is_read_back_as_it_was_written(load, budgets):
    text = file_with(*(json.dumps({"name": b.name, "share": b.share, "parent": b.parent or None}) for b in budgets))

    assert load(text).budgets == budgets
    assert read_tree(yaml.safe_load(text)).budgets == budgets


@seeded
@given(st.lists(st.tuples(st.integers(0, len(LAB)), st.integers(0, 8), st.sampled_from(TOKENS)), max_size=3))
def test_slips_of_the_hand(load, edits):
    text = LAB
    for at, length, token in edits:
        text = text[:at] + token + text[at + length :]

    check_outcome(lambda: load(text))


@seeded
@given(st.binary() | st.lists(st.sampled_from(TOKENS + WORDS)).map("".join))
def test_noise(load, content):
    check_outcome(lambda: load(content))


@seeded
@given(st.data())
def test_any_value_in_any_field(load, data):
    tree = deepcopy(EVERY_SECTION)
    places = list(slots(tree))
    for index in data.draw(st.lists(st.integers(0, len(places) - 1), min_size=1, max_size=2)):
        holder, key = places[index]
        holder[key] = data.draw(values)

    check_outcome(lambda: load(json.dumps(tree, ensure_ascii=False)))
    check_outcome(lambda: read_tree({"metadata": {"name": "lab"}, "spec": tree["spec"]}))
