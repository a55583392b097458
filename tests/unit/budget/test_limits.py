"""Each limit admits what the manual says, and refuses one more."""

import time

import pytest

from tests.unit.budget.support import chain, file_with, labels, names, pools, teams

LIMITS = {
    "budgets": (5000, lambda n: file_with(*teams(n))),
    "levels": (10, lambda n: file_with(*chain(n))),
    "pools": (32, lambda n: file_with(pools=pools(n))),
    "node labels": (8, lambda n: file_with(pools=f"{{name: a, nodeLabels: {{{labels(n)}}}}}")),
    "namespaces": (256, lambda n: file_with(f"{{name: a, share: 1, namespaces: [{names(n)}]}}")),
    "former names": (16, lambda n: file_with(f"{{name: a, share: 1, formerNames: [{names(n)}]}}")),
    "share": (10**9, lambda n: file_with(f"{{name: a, share: {n}}}")),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_count(load, problems, name):
    limit, build = LIMITS[name]

    assert load(build(limit)).teams
    [problem] = problems(build(limit + 1))
    assert str(limit) in problem.cause + problem.fix


def test_the_longest_queue_name_fits_a_label(load):
    tree = load(file_with(f"{{name: {'t' * 40}, share: 1}}", pools=f"{{name: {'p' * 22}, nodeLabels: {{a: b}}}}"))

    assert len(f"{tree.teams[0]}.{tree.pools[0].name}") == 63


def test_the_size_of_the_file(load, refused):
    assert load(file_with().ljust(2**20, "#")) == load(file_with())
    refused(file_with().ljust(2**20 + 1, "#"), None, "larger than 1 MiB", "a file of its own")


@pytest.mark.parametrize("text", ["[" * 100_000, "{a: " * 100_000, "- " * 100_000], ids=["lists", "maps", "dashes"])
def test_deep_nesting(problems, text):
    [problem] = problems(text)

    assert "nest" in problem.cause  # Some builds of libyaml stop first, in words of their own.


def test_nesting_through_aliases(refused):
    text = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 100))

    refused(text, 32, "nested more than 32 deep", "flat")


@pytest.mark.parametrize(
    ("seed", "shape", "line"),
    [("x", "[{}]", 7), ("{k: v}", "{{<<: [{}]}}", 6), ("x" * 500_000, "[{}]", 3)],
    ids=["lists", "merges", "a long text"],
)
def test_an_alias_bomb(refused, seed, shape, line):
    levels = [f"a{n}: &a{n} " + shape.format(", ".join([f"*a{n - 1}"] * 10)) for n in range(1, 12)]

    refused("\n".join([f"a0: &a0 {seed}", *levels]), line, "expands to more than 250,000 values", "aliases")


def test_an_alias_inside_its_own_anchor(refused):
    refused("a: &a [*a]", 1, "has no anchor", "define it earlier")


@pytest.mark.parametrize("budget", ["{{name: {}, share: 1}}", "{{name: a, share: {}}}"])
@pytest.mark.parametrize("character", "x9")
def test_a_huge_value_is_not_echoed(problems, budget, character):
    [problem] = problems(file_with(budget.format(character * 100_000)))

    assert len(problem.cause + problem.fix) < 300


@pytest.mark.parametrize("value", ["0." + "0" * 100_000 + "1", "0" * 100_000], ids=["fraction", "zeros"])
def test_a_huge_number_in_place_of_a_name_is_not_echoed(problems, value):
    [problem] = problems(file_with(f"{{name: {value}, share: 1}}"))

    assert len(problem.cause + problem.fix) < 300


def test_the_search_for_faults_does_not_grow_with_the_square_of_the_file(problems):
    budgets = (f"{{name: t{n}, share: 1, poolShares: {{p{n}: 0}}}}" for n in range(2000))
    grant = "    - {from: t1x, to: t2x, percentOfPool: 1, start: 2030-01-01, end: 2030-01-02, reason: x}\n"
    started = time.process_time()

    found = problems(f"{file_with(*budgets)}  grants:\n{grant * 256}")

    assert time.process_time() - started < 5
    assert len(found) == 2000 + 2 * 256
