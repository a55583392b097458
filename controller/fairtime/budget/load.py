"""The two ways in, a file and an object from the API server, and the one validation that they share."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fairtime.budget.aliases import alias_clashes
from fairtime.budget.checks import tree_faults
from fairtime.budget.document import Document, Node, read_documents
from fairtime.budget.faults import Fault, FieldPath, show
from fairtime.budget.grants import overdrafts
from fairtime.budget.messages import Spelling, schema_faults
from fairtime.budget.schema import GROUP, KIND, VERSION, BudgetTree
from fairtime.budget.text import read_text
from fairtime.model.errors import InputError, Problem
from fairtime.model.tree import Tree

_PLAIN = re.compile(r"[\w./-]{1,63}", re.ASCII)


def load_tree(path: Path) -> Tree:
    """Reads a budget file. Raises `InputError` with every problem, in the order of their lines."""
    source = str(path)
    document = _only_tree(read_documents(read_text(path), source), source)
    root = document.root
    tree, faults = _validate(root.value, spelling=lambda field: root.trail(field)[-1].typed)
    problems = document.problems + [
        _problem(fault, root.value, source, root.trail(fault.path)[-1].line) for fault in faults
    ]
    if tree is None or problems:
        raise InputError(sorted(problems, key=lambda problem: problem.line or 0))
    return tree


def read_tree(obj: Mapping[str, Any]) -> Tree:
    """Reads a BudgetTree as the API server returns it. Raises `InputError` with every problem."""
    name = obj.get("metadata", {}).get("name")
    data = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": name}, "spec": obj.get("spec")}
    tree, faults = _validate(data, spelling=lambda _: None)
    if tree is None:
        raise InputError(_problem(fault, data, f"{KIND}/{name}") for fault in faults)
    return tree


def _validate(data: dict[str, Any], spelling: Spelling) -> tuple[Tree | None, list[Fault]]:
    faults = list(tree_faults(data.get("spec")))
    try:
        parsed = BudgetTree.model_validate(data)
    except ValidationError as failure:
        return None, [*schema_faults(failure, spelling), *faults]
    if faults:
        return None, faults
    tree = parsed.to_tree()
    faults = [*overdrafts(tree), *alias_clashes(tree)]
    return None if faults else tree, faults


def _only_tree(documents: list[Document], source: str) -> Document:
    objects = [Document(node, document.problems) for document in documents for node in _objects(document.root)]
    trees = [found for found in objects if found.root.value.get("kind") == KIND]
    if len(trees) > 1:
        cause = f"this is another {KIND}, after the one on line {trees[0].root.line}"
        raise InputError(Problem(cause, "merge them into one", source, extra.root.line) for extra in trees[1:])
    if trees:
        return trees[0]
    if len(objects) == 1 and _is_attempt(objects[0].root.value):
        return objects[0]
    empty = all(document.root.value is None for document in documents)
    fix = f"write a document with 'apiVersion: {GROUP}/{VERSION}' and 'kind: {KIND}'"
    raise InputError([Problem("it is empty" if empty else f"it holds no {KIND}", fix, source)])


def _objects(root: Node) -> list[Node]:
    """The Kubernetes objects in one document: itself, or the items of the List that `kubectl get` prints."""
    is_list = isinstance(root.value, dict) and root.value.get("kind") == "List" and "items" in root.children
    nodes = root.children["items"].children.values() if is_list else [root]
    return [node for node in nodes if isinstance(node.value, dict)]


def _is_attempt(data: dict[str, Any]) -> bool:
    """Whether this is a BudgetTree with a wrong or missing `kind`, which is best told field by field."""
    return "kind" not in data or str(data.get("apiVersion")).startswith(GROUP)


def _problem(fault: Fault, data: object, source: str, line: int | None = None) -> Problem:
    return Problem(f"{_describe(fault.path, data)}: {fault.cause}", fault.fix, source, line)


def _describe(path: FieldPath, data: Any) -> str:
    """Such as `spec.budgets[evals].share`. An entry goes by its name, or by its index if it has no usable one."""
    text = ""
    for step in path:
        if isinstance(step, int):
            data = data[step]
            name = data.get("name") if isinstance(data, dict) else None
            text += f"[{name if isinstance(name, str) and _PLAIN.fullmatch(name) else step}]"
        else:
            data = data.get(step) if isinstance(data, dict) else None
            text += f".{step if _PLAIN.fullmatch(step) else show(step)}"
    return text.removeprefix(".")
