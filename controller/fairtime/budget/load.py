"""The two ways in, a file and an object from the API server, and the one validation that they share.

Validation reports every problem at once, each with the path of its field, a cause and a fix. Those of a file have
their lines too.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fairtime.budget.checks import doubts, faults_between_fields, faults_of_whole
from fairtime.budget.document import Document, read_documents, read_text
from fairtime.budget.schema import GROUP, KIND, VERSION, BudgetTree, schema_at
from fairtime.budget.values import ADVICE
from fairtime.model.errors import Fault, FieldPath, InputError, Problem, RefusedError, closest, shorten, show
from fairtime.model.tree import Tree

_PLAIN = re.compile(r"[\w./-]{1,63}", re.ASCII)


Spelling = Callable[[FieldPath], str | None]
"""Finds how a field's value was typed, such as `1.10` for the number 1.1."""


_MAPPING = "it must be a mapping, not {value}", "write 'key: value' pairs, with a space after each colon"
_BOOLEAN = "{value} is neither true nor false", "write true or false, without quotes"
_WORDINGS = {
    "missing": ("it is missing", "add {field!r} with a value"),
    "literal_error": ("{value} is not supported", "write {expected}"),
    "string_too_short": ("it is empty", "write a few words"),
    "string_too_long": ("{value} has {length} characters", "shorten it to {max_length} or fewer"),
    "too_short": ("it is empty", "add at least one entry"),
    "too_long": ("it has {length} entries", "keep to {max_length} or fewer"),
    "int_type": ("it must be a whole number, not {value}", "write one, without quotes or a point"),
    "int_from_float": ("{value} is not a whole number", "round it"),
    "finite_number": ("it is too large", "write a smaller number"),
    "bool_parsing": _BOOLEAN,
    "bool_type": _BOOLEAN,
    "greater_than": ("{value} is too small", "write more than {gt:.0f}"),
    "float_type": ("it must be a number, not {value}", "write one, without quotes or % or any other unit, such as 2.5"),
    "greater_than_equal": ("{value} is too small", "write {ge:.0f} or more"),
    "less_than_equal": ("{value} is too large", "write {le:.0f} or less"),
    "list_type": ("it must be a list, not {value}", "put the entries in [brackets], or start each with '- '"),
    "dict_type": _MAPPING,
    "model_type": _MAPPING,
}
"""The cause and the fix for each type of error. They may name what pydantic gives as the error's context."""


def load_tree(path: Path) -> Tree:
    """Reads a budget file. Raises `InputError` with every problem, in the order of their lines."""
    return load_with_warnings(path)[0]


def load_with_warnings(path: Path, now: float = 0.0) -> tuple[Tree, list[Problem]]:
    """As `load_tree`, and with what `warnings_for` finds, each at its line."""
    source = str(path)
    document = _only_tree(read_documents(read_text(path), source), source)
    root = document.root
    tree, faults = _validate(root.value, spelling=lambda field: root.trail(field)[-1].typed)
    problems = document.problems + [
        _problem(fault, root.value, source, root.trail(fault.path)[-1].line) for fault in faults
    ]
    if tree is None or problems:
        raise InputError(sorted(problems, key=lambda problem: problem.line or 0))
    return tree, [Problem(each.cause, each.fix, source, root.trail(each.path)[-1].line) for each in doubts(tree, now)]


def read_tree(obj: Mapping[str, Any]) -> Tree:
    """Reads a BudgetTree as the API server returns it. Raises `InputError` with every problem."""
    name = obj.get("metadata", {}).get("name")
    data = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": name}, "spec": obj.get("spec")}
    tree, faults = _validate(data, spelling=lambda _: None)
    if tree is None:
        raise InputError(_problem(fault, data, f"{KIND}/{name}") for fault in faults)
    return tree


def warnings_for(tree: Tree, now: float = 0.0) -> list[Problem]:
    """What is valid but probably not meant. Nothing is said of what is over by `now`."""
    return [Problem(each.cause, each.fix) for each in doubts(tree, now)]


def _validate(data: dict[str, Any], spelling: Spelling) -> tuple[Tree | None, list[Fault]]:
    faults = list(faults_between_fields(data.get("spec")))
    try:
        parsed = BudgetTree.model_validate(data)
    except ValidationError as failure:
        return None, [*_schema_faults(failure, spelling), *faults]
    if faults:
        return None, faults
    tree = parsed.to_tree()
    faults = faults_of_whole(tree)
    return None if faults else tree, faults


def _only_tree(documents: list[Document], source: str) -> Document:
    objects = [
        Document(node, each.problems) for each in documents for node in each.objects() if isinstance(node.value, dict)
    ]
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


def _schema_faults(failure: ValidationError, spelling: Spelling) -> Iterator[Fault]:
    """pydantic's errors, reworded for the person who wrote the budget."""
    errors = failure.errors(include_url=False)
    meant = {error["loc"]: _meant_field(error["loc"]) for error in errors if error["type"] == "extra_forbidden"}
    misspelt = {(*path[:-1], field) for path, field in meant.items()}
    for error in errors:
        path = error["loc"]
        if path in meant:
            yield Fault(path, "there is no such field", _unknown_field_fix(path, meant[path]))
            continue
        if path[-2:] == (error["input"], "[key]"):  # How pydantic marks a fault in a key, not in its value.
            path = path[:-1]
        if error["type"] == "string_type":
            yield Fault(path, *_not_text(path, error["input"], spelling(path)))
        elif not (error["type"] == "missing" and path in misspelt):  # One slip, one message.
            yield Fault(path, *reword(error))


def _sibling_fields(path: FieldPath) -> list[str]:
    return list(schema_at(path[:-1]).get("properties", ()))


def _meant_field(path: FieldPath) -> str | None:
    return closest(str(path[-1]), _sibling_fields(path))


def _unknown_field_fix(path: FieldPath, meant: str | None) -> str:
    if meant:
        return f"write {meant!r} if you meant that, or remove it"
    return f"remove it, or check its indentation; the fields here are {', '.join(_sibling_fields(path))}"


def _not_text(path: FieldPath, value: object, typed: str | None) -> tuple[str, str]:
    if not isinstance(value, int | float):
        return f"it must be text, not {show(value)}", "write a single value"
    typed = shorten(typed or show(value))
    cause = f"YAML reads {typed} as the {'boolean' if isinstance(value, bool) else 'number'} {show(value)}, not as text"
    pattern = schema_at(path).get("pattern")
    if pattern and not re.fullmatch(pattern, typed):
        return cause, f"{ADVICE[pattern]}, and put it in quotes"
    return cause, f'put it in quotes: "{typed}"'


def reword(error: ErrorDetails) -> tuple[str, str]:
    value, context = error["input"], error.get("ctx", {})
    if isinstance(refusal := context.get("error"), RefusedError):
        return refusal.cause, refusal.fix
    if error["type"] == "string_pattern_mismatch":
        return f"{show(value)} is not allowed", ADVICE[context["pattern"]]
    if error["type"] not in _WORDINGS:
        return error["msg"], "correct the value"
    cause, fix = _WORDINGS[error["type"]]
    facts = {"value": show(value), "field": error["loc"][-1], **context}
    facts["length"] = len(value) if isinstance(value, Sized) else None
    return cause.format_map(facts), fix.format_map(facts)
