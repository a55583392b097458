"""A YAML file as plain data that remembers its lines, so that every problem can name one.

It is read as kubectl reads it, since the same file goes to the cluster. The data is built from PyYAML's events,
because its loaders drop repeated keys silently and bound neither nesting nor aliases.
"""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import yaml
from bs4 import UnicodeDammit
from yaml.reader import Reader

from fairtime.model.errors import FieldPath, InputError, Problem, RefusedError, show

MAX_FILE_BYTES = 2**20

logging.getLogger("bs4.dammit").disabled = True  # It warns of an empty file, which the readers report themselves.


MAX_NESTING = 32
MAX_VALUES = 250_000
"""In one file, counting a value again for each alias that repeats it."""

_CHARACTERS_PER_VALUE = 64  # A long text counts as several values, so that repeating it is bounded too.
_TAG = "tag:yaml.org,2002:"

# libyaml, which PyYAML's wheels include, is much faster and takes tabs where kubectl does.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_WORDS = {
    spelling: value
    for value, words in [
        (None, ["", "~", "null"]),
        (True, ["y", "yes", "true", "on"]),
        (False, ["n", "no", "false", "off"]),
    ]
    for word in words
    for spelling in (word, word.capitalize(), word.upper())
}
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,18}|0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,21}|0[bB][01]{1,64})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


def decode(data: bytes) -> str:
    """The text of a file that a user saved: by its byte-order mark, or in the first of these encodings that fits."""
    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def read_text(path: Path) -> str:
    def refusal(cause: str, fix: str, line: int | None = None) -> InputError:
        return InputError([Problem(cause, fix, str(path), line)])

    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise refusal(f"it cannot be read: {error.strerror}", "give the path of a readable budget file") from None
    if len(data) > MAX_FILE_BYTES:
        raise refusal(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB", "keep the BudgetTree in a file of its own")

    text = decode(data)
    if "\0" in text:
        raise refusal("it is binary, not text", "give a YAML file, saved as UTF-8")
    if found := Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise refusal(f"YAML does not allow the character {found.group()!r}", "remove it", line)
    return text


@dataclass(slots=True)
class Node:
    value: Any
    line: int
    typed: str | None = None
    """A scalar as it was written."""
    children: dict[str | int, "Node"] = field(default_factory=dict)
    height: int = 0

    def trail(self, path: FieldPath) -> list["Node"]:
        """The nodes from here along `path`, as far as it exists."""
        nodes = [self]
        for step in path:
            if step not in nodes[-1].children:
                break
            nodes.append(nodes[-1].children[step])
        return nodes


@dataclass(frozen=True)
class Document:
    root: Node
    problems: list[Problem]
    """Those that did not stop the reading, such as a repeated key."""

    def objects(self) -> list[Node]:
        """What should be Kubernetes objects: itself, or the items of the List that `kubectl get` prints."""
        root = self.root
        if isinstance(root.value, dict) and root.value.get("kind") == "List" and "items" in root.children:
            return list(root.children["items"].children.values())
        return [] if root.value is None else [root]


def read_documents(text: str, source: str) -> list[Document]:
    try:
        return list(_Reader(text, source).documents())
    except yaml.MarkedYAMLError as error:
        raise InputError([_syntax_problem(error, text, source)]) from None
    except UnicodeDecodeError:  # libyaml passes some %-escapes that are not UTF-8.
        raise InputError([Problem("a YAML tag holds a bad %-escape", "remove the tag", source)]) from None


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, source: str) -> Problem:
    lines = text.splitlines()
    line = min(error.problem_mark.line + 1 if error.problem_mark else 1, len(lines))
    if "\t" in lines[line - 1].removesuffix(lines[line - 1].lstrip(" \t-")):
        return Problem("this line is indented with a tab", "indent with spaces", source, line)
    if lines[line - 1].startswith("```"):
        return Problem("this line is a Markdown code fence", "remove the lines that start with ```", source, line)
    for number in range(max(1, line - 1), line + 1):  # The parser may stumble only on the line after it.
        if "\N{NO-BREAK SPACE}" in lines[number - 1].partition("#")[0]:
            return Problem("this line has a no-break space", "type a plain space in its place", source, number)
    context = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
    cause = f"this is not valid YAML: {error.problem}{context}"
    return Problem(cause, "check the indentation, colons, brackets and quotes here and just above", source, line)


class _Reader:
    def __init__(self, text: str, source: str) -> None:
        self._events: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
        self._source = source
        self._values = 0
        self._anchors: dict[str | None, tuple[Node, int]] = {}
        self._problems: list[Problem] = []

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors, self._problems = {}, []
                yield Document(self._node(next(self._events), depth=0), self._problems)

    def _node(self, event: yaml.Event, depth: int) -> Node:
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, line, depth)
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        values_before = self._values
        self._spend(1, depth, line)
        if event.tag not in (None, f"{_TAG}str", f"{_TAG}seq", f"{_TAG}map"):
            self._note(f"the tag {show(event.tag)} is not supported", "remove it", line)
        if isinstance(event, yaml.ScalarEvent):
            self._spend(len(event.value) // _CHARACTERS_PER_VALUE, depth, line)
            node = self._scalar(event, line)
        else:
            items = self._items(depth + 1)
            node = self._mapping(items, line) if isinstance(event, yaml.MappingStartEvent) else _sequence(items, line)
            node.height = 1 + max((item.height for item in items), default=0)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values_before
        return node

    def _items(self, depth: int) -> list[Node]:
        items = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            items.append(self._node(event, depth))
        return items

    def _alias(self, event: yaml.AliasEvent, line: int, depth: int) -> Node:
        if event.anchor not in self._anchors:
            self._stop(f"the alias {show(event.anchor)} has no anchor", "define it earlier in this document", line)
        node, values = self._anchors[event.anchor]
        self._spend(values, depth + node.height, line)
        return Node(node.value, line, node.typed, node.children, node.height)

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> Node:
        node = Node(event.value, line, typed=event.value)
        if not event.style and not event.tag:
            try:
                node.value = resolve(event.value)
            except RefusedError as refusal:
                self._note(refusal.cause, refusal.fix, line)
        return node

    def _mapping(self, items: list[Node], line: int) -> Node:
        own: dict[str | int, Node] = {}
        merged: dict[str | int, Node] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key.value, str):
                fix = "put it in quotes; or, if it follows a decimal comma, write a point"
                self._note(f"YAML does not read the key {show(key.typed or key.value)} as text", fix, key.line)
            elif key.value == "<<":
                merged |= self._merge(value, own, key.line)
            elif key.value in own:
                cause = f"the key {show(key.value)} is already set on line {own[key.value].line}"
                self._note(cause, "remove one of the two, or start a new entry with '- '", key.line)
            else:
                value.line = key.line
                own[key.value] = value
        children = merged | own
        return Node({key: child.value for key, child in children.items()}, line, children=children)

    def _merge(self, value: Node, own: dict[str | int, Node], line: int) -> dict[str | int, Node]:
        merged: dict[str | int, Node] = {}
        for source in value.children.values() if isinstance(value.value, list) else [value]:
            if isinstance(source.value, dict):
                merged = source.children | merged
            else:
                self._note(f"'<<' merges mappings, not {show(source.value)}", "write '<<: *anchor'", line)
        for key in own:
            if key in merged:  # YAML says that the mapping's own key wins; kubectl takes whichever comes last.
                self._note(f"kubectl would let '<<' overwrite {show(key)}", "put '<<' before the other keys", line)
        return merged

    def _spend(self, values: int, depth: int, line: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            self._stop(f"the file expands to more than {MAX_VALUES:,} values", "use fewer entries or aliases", line)
        if depth > MAX_NESTING:
            self._stop(f"it is nested more than {MAX_NESTING} deep", "list budgets flat, each with a 'parent'", line)

    def _note(self, cause: str, fix: str, line: int) -> None:
        self._problems.append(Problem(cause, fix, self._source, line))

    def _stop(self, cause: str, fix: str, line: int) -> NoReturn:
        raise InputError([Problem(cause, fix, self._source, line)])


def _sequence(items: list[Node], line: int) -> Node:
    return Node([item.value for item in items], line, children=dict(enumerate(items)))


def resolve(text: str) -> str | bool | int | float | None:
    """What an unquoted word means to kubectl.

    PyYAML differs: to it `y` and `1e3` are text, `1:30` is 90, and `2030-01-01` is a date. Following it would pass
    files that the cluster then refuses or reads otherwise.
    """
    if text in _WORDS:
        return _WORDS[text]
    digits = text if text.startswith("_") else text.replace("_", "")
    if _OCTAL.fullmatch(digits) and len(digits.lstrip("+-0")) > 1:
        raise RefusedError("kubectl reads a number with a leading zero as octal", "drop the zero, or put it in quotes")
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return text
