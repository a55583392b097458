"""What the reader has asked to see. A value that makes no sense falls back to the default, as old links must work."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar
from urllib.parse import urlencode

T = TypeVar("T")

_PAGED = ("tree", "line", "hosts")
_KEYS = ("pool", "budget", "q", "span", "live", *_PAGED)


@dataclass(frozen=True)
class Sheet(Generic[T]):
    """One page of a long list."""

    key: str
    items: Sequence[T]
    number: int
    pages: int
    offset: int
    total: int


class Query:
    def __init__(self, given: Mapping[str, str]) -> None:
        self.values = {key: given[key].strip()[:200] for key in _KEYS if given.get(key, "").strip()}

    def __getitem__(self, key: str) -> str:
        return self.values.get(key, "")

    def matches(self, *texts: str) -> bool:
        """Every word of the filter must be in one of the texts."""
        text = "\n".join(texts).casefold() if self._words else ""
        return all(word in text for word in self._words)

    def link(self, **changes: object) -> str:
        """Other rows start on their first page again."""
        other_rows = changes.keys() & {"pool", "budget", "q"}
        kept = {key: value for key, value in self.values.items() if not (other_rows and key in _PAGED)}
        return "?" + urlencode({key: value for key, value in (kept | changes).items() if value})

    def sheet(self, key: str, items: Sequence[T], size: int) -> Sheet[T]:
        pages = max(1, math.ceil(len(items) / size))
        number = min(pages, max(1, int(self[key]))) if self[key].isdecimal() else 1
        offset = (number - 1) * size
        return Sheet(key, items[offset : offset + size], number, pages, offset, len(items))

    @cached_property
    def _words(self) -> list[str]:
        return self["q"].casefold().split()
