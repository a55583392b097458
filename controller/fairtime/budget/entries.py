"""Pools, budgets and grants as they were written, for the checks that must run even where a field is malformed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fairtime.budget.faults import Fault, FieldPath, RefusedError
from fairtime.budget.openapi import schema_at
from fairtime.budget.values import Share, parse_share
from fairtime.model.tree import ROOT


@dataclass(frozen=True)
class Entry:
    """A field reads as None, or as empty, where it is missing or cannot be told."""

    path: FieldPath
    fields: Mapping[str, Any]

    @property
    def name(self) -> str | None:
        return self.text("name")

    @property
    def parent(self) -> str | None:
        if self.fields.get("parent") is None:  # An unknown key may be a misspelt `parent`.
            return ROOT if self.fields.keys() <= schema_at(self.path)["properties"].keys() else None
        return self.text("parent")

    def text(self, field: str) -> str | None:
        value = self.fields.get(field)
        return value if value and isinstance(value, str) else None

    def mapping(self, field: str) -> Mapping[object, object]:
        value = self.fields.get(field)
        return value if isinstance(value, dict) else {}

    def share(self, pool: str | None) -> Share | None:
        with suppress(RefusedError):
            return parse_share(self.mapping("poolShares").get(pool, self.fields.get("share")))
        return None

    def fault(self, field: str, cause: str, fix: str) -> Fault:
        return Fault((*self.path, field), cause, fix)


def entries(spec: object, field: str) -> list[Entry]:
    """Empty for a list that is too long, which is refused as a whole."""
    items = spec.get(field) if isinstance(spec, dict) else None
    if not isinstance(items, list) or len(items) > schema_at(("spec", field))["maxItems"]:
        return []
    return [Entry(("spec", field, index), item) for index, item in enumerate(items) if isinstance(item, dict)]
