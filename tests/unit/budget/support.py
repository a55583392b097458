"""Budget files for tests."""

from pathlib import Path

REPO = Path(__file__).parents[3]

HEAD = """\
apiVersion: fairtime.dev/v1alpha1
kind: BudgetTree
metadata: {name: lab}
spec:
"""
POOL = "{name: training, nodeLabels: {gpu-class: training}}"
TEAM = "{name: evals, share: 1, namespaces: [evals]}"


def file_with(*budgets: str, pools: str = POOL, policy: str = "") -> str:
    """The pools are on line 5 and the policy on line 6. The budgets start on line 8, one to a line."""
    entries = "".join(f"    - {budget}\n" for budget in budgets or [TEAM])
    return f"{HEAD}  pools: [{pools}]\n  policy: {{{policy}}}\n  budgets:\n{entries}"


def chain(levels: int) -> list[str]:
    return ["{name: b0, share: 1}", *(f"{{name: b{n}, parent: b{n - 1}, share: 1}}" for n in range(1, levels))]


def teams(count: int) -> list[str]:
    return [f"{{name: t{n}, share: 1, namespaces: [t{n}]}}" for n in range(count)]


def pools(count: int) -> str:
    return ", ".join(f"{{name: p{n}, nodeLabels: {{class: c{n}}}}}" for n in range(count))


def names(count: int) -> str:
    return ", ".join(f"n{n}" for n in range(count))


def labels(count: int) -> str:
    return ", ".join(f"k{n}: v" for n in range(count))
