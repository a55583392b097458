"""`fairtime plan --against`, and the pull request check that is built on it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fairtime.budget import read_tree
from fairtime.budget.schema import PolicySpec
from fairtime.commands.plan.change import against_tree
from fairtime.commands.plan.text import as_json, as_markdown, as_text
from fairtime.commands.plan.trees import Edit
from tests.unit.commands.support import fairtime

BIN = Path(sys.executable).parent
CHECK = Path(__file__).parents[3] / "examples/gitops/check.sh"
A, B = {"name": "a", "share": 3, "namespaces": ["a"]}, {"name": "b", "share": 1, "namespaces": ["b"]}
POOL = {"name": "main", "nodeLabels": {"gpu": "h100"}}
GRANT = {"from": "a", "to": "b", "percentOfPool": 25, "start": "2100-01-01", "end": "2100-01-14", "reason": "A paper"}
IN_THE_GRANT = 4102444800 + 86400


def tree(*budgets, **more):
    spec = {"pools": [POOL], "budgets": budgets or [A, B], **more}
    obj = {"apiVersion": "fairtime.dev/v1alpha1", "kind": "BudgetTree", "metadata": {"name": "lab"}, "spec": spec}
    return json.loads(json.dumps(obj))


def compare(new, old=None, now=0, **gpus):
    return against_tree(read_tree(old or tree()), read_tree(new), gpus, now)


def hours(period):
    return {each["name"]: each["gpuHoursPerWeek"]["change"] for each in period["budgets"]}


def objects(change):
    return {(each.action, each.kind, each.name) for each in change.objects}


def test_the_order_of_budgets_and_the_spelling_of_defaults_are_no_change():
    assert as_text(compare(tree(B, A, policy={"usageWindow": "168h"}))) == "No changes."


def test_each_edit_of_the_policy_is_named_as_in_the_file():
    policy = {field.alias: 3 if field.alias == "debugGpus" else "3h" for field in PolicySpec.model_fields.values()}

    edits = compare(tree(policy=policy | {"debugMinRuntime": "1m"})).edits

    assert {each.field for each in edits} == {f"policy.{name}" for name in policy}


def test_a_new_share_moves_hours_and_no_object():
    change = compare(tree(A | {"share": 1}, B), main=8)

    [period] = as_json(change)["periods"]
    assert (period["start"], period["end"], hours(period)) == (None, None, {"a": -336, "b": 336})
    assert change.objects == ()


def test_without_a_size_it_shows_points_of_share():
    text = as_text(compare(tree(A | {"share": 1}, B)))

    assert ["a", "75.0%", "50.0%", "-25.00"] in [line.split() for line in text.splitlines()]
    assert "GPU-H" not in text


def test_a_grant_moves_hours_only_while_it_lasts():
    change = compare(tree(grants=[GRANT]), main=8)

    [period] = as_json(change)["periods"]
    assert (period["start"], period["end"]) == ("2100-01-01T00:00:00Z", "2100-01-15T00:00:00Z")
    assert hours(period) == {"a": -336, "b": 336}
    assert "+672" in as_text(change)


def test_a_lasting_change_is_shown_in_a_grant_and_after_it():
    old, new = tree(grants=[GRANT]), tree(A | {"share": 1}, B, grants=[GRANT])

    periods = compare(new, old, IN_THE_GRANT).periods

    assert [[(shift.old, shift.new) for shift in each.shifts] for each in periods] == [
        [(0.5, 0.25), (0.5, 0.75)],
        [(0.75, 0.5), (0.25, 0.5)],
    ]


def test_a_grant_that_is_over_moves_nothing():
    change = compare(tree(), tree(grants=[GRANT]), now=2 * IN_THE_GRANT)

    assert ([edit.field for edit in change.edits], change.periods) == (["grants[a to b]"], ())


def test_a_renamed_team_loses_nothing_and_keeps_its_queue_names():
    change = compare(tree(A, B | {"name": "c", "formerNames": ["b"]}))

    assert change.periods == ()
    assert objects(change) == {
        ("create", "ClusterQueue", "fairtime.main.c"),
        ("create", "LocalQueue", "b/c"),
        ("create", "LocalQueue", "b/c.main"),
        ("replace", "LocalQueue", "b/b"),
        ("replace", "LocalQueue", "b/b.main"),
        ("delete", "ClusterQueue", "fairtime.main.b"),
    }


def test_tolerating_only_the_empty_value_is_a_change():
    old, new = (tree(pools=[POOL | {"tolerations": [{"key": "gpu", **value}]}]) for value in ({}, {"value": ""}))

    assert compare(new, old).edits == (Edit("pools[main].tolerations", "gpu", "gpu="),)


def test_an_edit_names_the_field_as_the_file_does():
    old, new = (tree(pools=[POOL | {"migProfiles": ["1g.10gb"], "cardMemoryGb": size}]) for size in (80, 94))

    assert compare(new, old).edits == (Edit("pools[main].cardMemoryGb", "80", "94"),)


def test_an_alias_is_a_new_local_queue():
    assert objects(compare(tree(A | {"queueAliases": ["train"]}, B))) == {("create", "LocalQueue", "a/train")}


def test_a_limit_below_the_share_is_warned_of():
    [warning] = compare(tree(A | {"maxGpus": 4}, B), main=8).warnings

    assert warning == "a is owed 6 GPUs of pool main on average, but may hold only 4 (maxGpus)."


def test_a_reason_stays_text_in_markdown():
    markdown = as_markdown(compare(tree(grants=[GRANT | {"reason": "`@all` \\| <b>"}])))

    [row] = [line for line in markdown.splitlines() if "@all" in line]
    assert row.endswith("reason '@all' \\| <b>` |")


def test_markdown_stays_within_a_comment_for_a_thousand_teams():
    teams = [{"name": f"team-{number}", "share": 1} for number in range(1000)]

    markdown = as_markdown(compare(tree(*teams), main=8000))

    assert len(markdown) < 65_536
    assert "more, which `-o text` lists" in markdown


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {"old": tree(), "new": tree(A | {"share": 1}, B), "bad": tree(A | {"share": "x"})}.items():
        (tmp_path / name).write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("args", "code", "says"),
    [
        (["old"], 0, "No changes."),
        (["new", "--gpus", "main=8"], 1, "+336"),
        (["bad"], 2, "is not a share"),
        (["new", "--gpus", "8"], 2, "write it like training=512"),
        (["new", "--gpus", "mian=8"], 2, "no pool is named 'mian'. Fix: use main"),
    ],
)
def test_exit_codes(files, args, code, says):
    result = fairtime("plan", *args, "--against", "old")

    assert result.returncode == code
    assert says in (result.stderr if code == 2 else result.stdout)


def test_the_pull_request_check_fails_only_for_an_invalid_budget(files, tmp_path):
    def run(*argv):
        env = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}
        return subprocess.run(argv, capture_output=True, text=True, check=False, env=env)

    run("git", "init")
    run("git", "add", "old")
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Add the budget")

    added = run(CHECK, "HEAD", "new")
    (tmp_path / "new").replace(tmp_path / "old")
    changed = run(CHECK, "HEAD", "old", "--gpus", "main=8")

    assert (added.returncode, changed.returncode, run(CHECK, "HEAD", "bad").returncode) == (0, 0, 2)
    assert "no valid one to compare" in added.stdout
    assert "| `b` | 25.0% | 50.0% | +25.00 | 336 | 672 | +336 |" in changed.stdout


def test_a_pool_that_grows_counts_at_its_largest_even_with_no_host():
    shape = {"nvidia.com/gpu": 8, "cpu": 60, "memory": "500Gi"}
    pools = [POOL | {"autoscaling": {"maxHosts": 16, "hostResources": shape}}]
    grant = {key: value for key, value in GRANT.items() if key != "percentOfPool"} | {"gpus": 32}

    for size in {}, {"main": 0}:
        (period,) = as_json(compare(tree(pools=pools, grants=[grant]), tree(pools=pools), **size))["periods"]
        assert hours(period) == {"a": -32 * 168, "b": 32 * 168}
