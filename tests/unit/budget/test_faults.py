"""Each fault is told once, with its line, its cause and its fix."""

import pytest
import yaml

from fairtime.budget import load_tree, read_tree
from fairtime.model.errors import InputError
from tests.unit.budget.support import HEAD, POOL, TEAM, chain, file_with


@pytest.mark.parametrize(
    ("budgets", "line", "cause", "fix"),
    [
        (
            [TEAM, "{name: a, parent: b, share: 1}", "{name: b, parent: a, share: 1}"],
            9,
            "cycle: 'a' -> 'b' -> 'a'",
            "remove the parent",
        ),
        (["{name: a, parent: a, share: 1}"], 8, "cycle: 'a' -> 'a'", "remove the parent"),
        (["{name: b0, parent: b1999, share: 1}", *chain(2000)[1:]], 8, "-> ... -> 'b0'", "remove the parent"),
        (
            ["{name: language, share: 1}", "{name: a, parent: langauge, share: 1}"],
            9,
            "spec.budgets[a].parent: no budget is named 'langauge' (did you mean 'language'?)",
            "name a budget in this tree",
        ),
        ([TEAM, TEAM], 9, "'evals' is used by an earlier entry", "its own name"),
        (["{name: a, share: 0}", "{name: b, share: 0}"], 8, "at the top level are all zero", "above zero"),
        (["{name: a, share: 1}", "{name: b, parent: a, share: 0%}"], 9, "under 'a' are all zero", "above zero"),
        (["{name: a, share: 25%}", "{name: b, share: 25%}", "{name: c, share: 0.5}"], 10, "mix", "all of them"),
        ([TEAM, "{name: a, parent: evals, share: 1}"], 8, "only teams have namespaces", "move them"),
        ([TEAM, "{name: a, share: 1, formerNames: [evals]}"], 9, "'evals' is a budget's present name", "remove it"),
        (
            ["{name: a, share: 1, formerNames: [old]}", "{name: b, share: 1, formerNames: [old]}"],
            9,
            "'old' is also a former name of 'a'",
            "one team",
        ),
    ],
)
def test_the_shape_of_the_tree(refused, budgets, line, cause, fix):
    refused(file_with(*budgets), line, cause, fix)


@pytest.mark.parametrize(
    ("budget", "cause", "fix"),
    [
        ("{name: a, share: 1, share: 2}", "'share' is already set on line 8", "remove one"),
        ("{name: a, shares: 1}", "shares: there is no such field", "write 'share'"),
        ("{name: a, share: 1, Namespaces: [a]}", "no such field", "write 'namespaces'"),
        (
            "{name: a, share: 1, owner: 8}",
            "no such field",
            "name, share, poolShares, maxGpus, poolMaxGpus, poolMonthlyGpuHours, maxGpusPerUser",
        ),
        ("{name: a, share: 1, '[key]': 8}", "spec.budgets[a].'[key]': there is no such field", "remove it"),
        ("{name: a}", "share: it is missing", "add 'share'"),
        ("{share: 1}", "spec.budgets[0].name: it is missing", "add 'name'"),
        ("{name: no, share: 1}", "YAML reads no as the boolean false", 'put it in quotes: "no"'),
        ("{name: y, share: 1}", "YAML reads y as the boolean true", 'put it in quotes: "y"'),
        ("{name: 1e3, share: 1}", "YAML reads 1e3 as the number", 'put it in quotes: "1e3"'),
        ("{name: 1.10, share: 1}", "YAML reads 1.10 as the number 1.1", "with no dot"),
        ("{name: '1.10', share: 1}", "'1.10' is not allowed", "with no dot"),
        ("{name: Evals, share: 1}", "'Evals' is not allowed", "lower-case"),
        ('{name: "a\\n", share: 1}', "'a\\n' is not allowed", "lower-case"),
        ("{name: spare, share: 1}", "the queue for spare jobs", "another name"),
        (f"{{name: {'a' * 41}, share: 1}}", "has 41 characters", "40 or fewer"),
        ("{name: a, share: 1, namespaces: a}", "it must be a list, not 'a'", "[brackets]"),
        ("{name: a, share: 1, namespaces: [a, a]}", "it repeats 'a'", "once"),
        ("{name: a, share: 0.5, 5}", "the key '5'", "decimal comma"),
        ("{name: a, share: 010}", "octal", "drop the zero"),
        ("{name: a, share: !!float 1}", "the tag", "remove it"),
        ("{name: a, share: 1, maxGpus: '8'}", "it must be a whole number, not '8'", "without quotes"),
        ("{name: a, share: 1, maxGpus: 0.5}", "it must be a whole number, not 0.5", "write one"),
        ("{name: a, share: 1, maxGpus: -1}", "-1 is too small", "0 or more"),
        ("{name: a, share: 1, poolMaxGpus: {serving: 1}}", "no pool is named 'serving'", "use one of training"),
        ("evals", "it must be a mapping", "key: value"),
        *[
            (f"{{name: a, share: {share}}}", "is not a share", "such as 3, 0.25 or 25%")
            for share in ("-1", "true", ".nan", ".inf", "1e10", "1e999", "'0,5'", "1/3", "1:30", "[1]")
        ],
    ],
)
def test_one_budget(refused, budget, cause, fix):
    refused(file_with(budget), 8, cause, fix)


@pytest.mark.parametrize(
    ("pools", "cause", "fix"),
    [
        ("", "spec.pools: it is empty", "at least one"),
        ("{name: a, nodeLabels: {}}", "nodeLabels: it is empty", "at least one"),
        ("{name: a, nodeLabels: {gpu: true}}", "the boolean true", 'quotes: "true"'),
        ("{name: a, nodeLabels: {cuda: 12.10}}", "the number 12.1", 'quotes: "12.10"'),
        ("{name: a, nodeLabels: {gpu class: a}}", "'gpu class' is not allowed", "as the nodes carry it"),
        ("{name: a, nodeLabels: {a: b}, resource: gpu}", "'gpu' is not allowed", "nvidia.com/gpu"),
        (f"{{name: {'a' * 23}, nodeLabels: {{a: b}}}}", "has 23 characters", "22 or fewer"),
        (f"{POOL}, {{name: b, nodeLabels: {{gpu-class: training, zone: b}}}}", "overlaps pool 'training'", "different"),
        (f"{POOL}, {{name: training, nodeLabels: {{gpu-class: b}}}}", "used by an earlier entry", "its own name"),
    ],
)
def test_pools(refused, pools, cause, fix):
    refused(file_with(pools=pools), 5, cause, fix)


@pytest.mark.parametrize(
    ("policy", "cause", "fix"),
    [
        ("maxMinRuntime: 8", "8 has no unit", "8h for hours"),
        ("usageWindow: 1w", "'1w' is not a duration", "7d"),
        ("usageWindow: 0s", "it cannot be zero", "a longer time"),
        ("defaultMinRuntime: -1h", "'-1h' is not a duration", "90m"),
        ("defaultMinRuntime: false", "false is not a duration", "90m"),
        ("defaultMinRuntime: 9h", "9h is above maxMinRuntime, 8h", "lower it"),
        ("defaultMinRuntime: 1h, maxMinRuntime: 30m", "1h is above maxMinRuntime, 30m", "lower it"),
        ("debugGpus: 2000", "2000 is too large", "1024 or less"),
        ("usage_window: 7d", "no such field", "write 'usageWindow'"),
    ],
)
def test_the_policy(refused, policy, cause, fix):
    refused(file_with(policy=policy), 6, cause, fix)


@pytest.mark.parametrize(
    ("content", "line", "cause", "fix"),
    [
        ("", None, "it is empty", "kind: BudgetTree"),
        ("# Soon.\n---\n", None, "it is empty", "kind: BudgetTree"),
        ("team,share\nevals,1\n", None, "it holds no BudgetTree", "kind: BudgetTree"),
        ("apiVersion: v1\nkind: ConfigMap\n", None, "it holds no BudgetTree", "kind: BudgetTree"),
        (b"PK\x03\x04\x00\x00", None, "binary", "UTF-8"),
        (file_with().replace("lab", "l\x1bab"), 3, "the character '\\x1b'", "remove it"),
        (file_with().replace("BudgetTree", "Budgettree"), 2, "'Budgettree' is not supported", "'BudgetTree'"),
        (file_with().replace("v1alpha1", "v1"), 1, "is not supported", "'fairtime.dev/v1alpha1'"),
        (f"{file_with()}---\n{file_with()}", 10, "another BudgetTree, after the one on line 1", "merge them"),
        (file_with().replace("    - ", "\t- "), 8, "indented with a tab", "spaces"),
        (file_with("{name: a, share: 1", TEAM), 9, "from line 8", "brackets"),
        (f"```yaml\n{file_with()}```\n", 1, "Markdown code fence", "remove the lines"),
        (file_with().replace("apiVersion: ", "apiVersion:\xa0"), 1, "no-break space", "a plain space"),
        (file_with().replace("kind: ", "kind:\xa0"), 2, "no-break space", "a plain space"),
        ("a: !%c0%80 b", None, "bad %-escape", "remove the tag"),
        (file_with("*team"), 8, "the alias 'team' has no anchor", "define it earlier"),
        (file_with(f"&t {TEAM}", "{name: a, share: 2}", "{name: b, <<: 3, share: 1}"), 10, "not 3", "*anchor"),
        (file_with(f"&t {TEAM}", "{name: a, <<: *t}"), 9, "overwrite 'name'", "before the other keys"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_file(refused, content, line, cause, fix):
    refused(content, line, cause, fix)


@pytest.mark.parametrize(("name", "cause"), [("missing.yaml", "No such file"), (".", "Is a directory")])
def test_a_path_that_cannot_be_read(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        load_tree(tmp_path / name)


def test_all_faults_are_told_at_once_in_the_order_of_their_lines(problems):
    found = problems(
        f"""{HEAD}\
  budgets:
    - name: language
      share: lots
    - name: evals
      share: 1
      parent: langauge
      share: 2
      namespaces:
        - evals
        - Sandbox
    - name: a
      parent: a
      share: 1
  pools: []
"""
    )

    expected = [(7, "share"), (10, "langauge"), (11, "already set"), (14, "Sandbox"), (16, "cycle"), (18, "empty")]
    assert [problem.line for problem in found] == [line for line, _ in expected]
    assert all(words in problem.cause for problem, (_, words) in zip(found, expected, strict=True))


def test_faults_in_limits_aliases_and_grants_are_told_with_the_rest(problems):
    text = file_with("{name: a, share: lots, queueAliases: [q]}", "{name: b, parent: a, share: 1, poolMaxGpus: {z: 1}}")
    found = problems(
        f"""{text}\
  grants:
    - {{from: a, to: c, percentOfPool: 1, start: 2030-01-02, end: 2030-01-01, reason: x, pool: z}}
    - {{from: a, to: b, percentOfPool: 1, start: 2030-01-01, end: 2030-01-02, reason: x}}
"""
    )

    fields = sorted((problem.line, problem.cause.partition(": ")[0].rpartition(".")[2]) for problem in found)
    assert fields == [
        (8, "queueAliases"),
        (8, "share"),
        (9, "poolMaxGpus"),
        (11, "end"),
        (11, "pool"),
        (11, "to"),
        (12, "to"),
    ]


def test_a_stored_object_is_named_in_place_of_a_line():
    with pytest.raises(InputError) as raised:
        read_tree(yaml.safe_load(file_with("{name: a, parent: a, share: 1}")))

    assert str(raised.value).startswith("BudgetTree/lab: spec.budgets[a].parent: the parents form a cycle")
