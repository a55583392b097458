"""pydantic's errors, reworded as a cause and a fix for the person who wrote the budget."""

import re
from collections.abc import Callable, Iterator, Sized

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from fairtime.budget.faults import Fault, FieldPath, RefusedError, closest, shorten, show
from fairtime.budget.openapi import schema_at
from fairtime.budget.values import ADVICE

Spelling = Callable[[FieldPath], str | None]
"""Finds how a field's value was typed, such as `1.10` for the number 1.1."""

_MAPPING = "it must be a mapping, not {value}", "write 'key: value' pairs, with a space after each colon"
_WORDINGS = {
    "missing": ("it is missing", "add {field!r} with a value"),
    "literal_error": ("{value} is not supported", "write {expected}"),
    "string_too_short": ("it is empty", "write a few words"),
    "string_too_long": ("{value} has {length} characters", "shorten it to {max_length} or fewer"),
    "too_short": ("it is empty", "add at least one entry"),
    "too_long": ("it has {length} entries", "keep to {max_length} or fewer"),
    "int_type": ("it must be a whole number, not {value}", "write one, without quotes or a point"),
    "int_from_float": ("{value} is not a whole number", "round it"),
    "bool_parsing": ("{value} is neither true nor false", "write true or false"),
    "greater_than": ("{value} is too small", "write more than {gt:.0f}"),
    "float_type": ("it must be a number, not {value}", "write one, without quotes or %"),
    "greater_than_equal": ("{value} is too small", "write {ge:.0f} or more"),
    "less_than_equal": ("{value} is too large", "write {le:.0f} or less"),
    "list_type": ("it must be a list, not {value}", "put the entries in [brackets], or start each with '- '"),
    "dict_type": _MAPPING,
    "model_type": _MAPPING,
}
"""The cause and the fix for each type of error. They may name what pydantic gives as the error's context."""


def schema_faults(failure: ValidationError, spelling: Spelling) -> Iterator[Fault]:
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
