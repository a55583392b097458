"""What the reader of the web page has asked to see: a pool, a subject, a filter, and a page of each list.

Each choice is a link, so whatever is on the screen has an address. A pool, budget or page that makes no sense falls
back to the default, as old links must work.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Generic, TypeVar
from urllib.parse import urlencode

from fairtime.model.summary import BudgetSummary
from fairtime.model.tree import ROOT, Tree
from fairtime.web import html

T = TypeVar("T")

_PAGED = ("tree", "fleet", "users", "timeline", "windows", "running", "line", "hosts", "commitments")
_SUBJECTS = ("budget", "user", "unnamed", "sweep", "job", "q")
_KEYS = ("pool", *_SUBJECTS, "span", "live", *_PAGED)

OTHERS = "other budgets"

_OTHERS_COLOR = "#7d8797"
_MOST_COLORS = 10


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
    """The parameters in the page's address."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self.values = {key: given[key].strip()[:400] for key in _KEYS if given.get(key, "").strip()}
        if given.get("user"):  # A name may be any text.
            self.values["user"] = given["user"]

    def __getitem__(self, key: str) -> str:
        return self.values.get(key, "")

    @cached_property
    def user(self) -> str | None:
        """Empty for the jobs that name nobody, and None for everybody's."""
        return self["user"] or ("" if self["unnamed"] else None)

    @cached_property
    def personal(self) -> bool:
        """It is about one user, sweep or job."""
        return self.user is not None or bool(self["sweep"] or self["job"])

    @cached_property
    def words(self) -> set[str]:
        """Those of the filter. A sweep's name may be pasted in with its stars."""
        return set(self["q"].casefold().replace("*", " ").split())

    def matches(self, *texts: str) -> bool:
        """Every word of the filter must be in one of the texts. A word in quotes may instead be the whole of one."""
        text = "\n".join(("", *texts, "")).casefold() if self.words else ""
        return all(word in text or word.replace('"', "\n") in text for word in self.words)

    def link(self, **changes: object) -> str:
        """Other rows start on their first page again."""
        other_rows = changes.keys() & {"pool", *_SUBJECTS}
        kept = {key: value for key, value in self.values.items() if not (other_rows and key in _PAGED)}
        return "?" + urlencode({key: value for key, value in (kept | changes).items() if value})

    def about(self, **subject: str) -> str:
        """A link to another subject in the same pool."""
        return self.link(**dict.fromkeys(_SUBJECTS, "") | subject | {"unnamed": int(subject.get("user") == "")})

    def sheet(self, key: str, items: Sequence[T], size: int, group: Callable[[T], Hashable] = id) -> Sheet[T]:
        """Neighbours of one `group` stay on one page, if they fit on one."""
        starts, end = [0], 0
        for _, members in groupby(items, group):
            start, end = end, end + len(list(members))
            if end - starts[-1] > size:
                starts += range(start if start > starts[-1] else start + size, end, size)
        number = min(len(starts), max(1, int(self[key]))) if self[key].isdecimal() else 1
        offset, stop = [*starts, end][number - 1 : number + 1]
        return Sheet(key, items[offset:stop], number, len(starts), offset, len(items))


class Focus:
    """The part of the tree that is being looked at, and its colours."""

    def __init__(self, tree: Tree, budget: str, figures: Mapping[str, BudgetSummary]) -> None:
        self.tree, self.figures = tree, figures
        self.budget = budget if budget in tree.by_name else ROOT
        self.path = tree.paths[self.budget]

    def includes(self, name: str) -> bool:
        return self.budget == ROOT or self.budget in self.path_of(name)

    def layer_of(self, name: str) -> str:
        """The coloured budget that this one is, or is under."""
        return next((each for each in self.path_of(name) if each in self.layers), OTHERS)

    def color_of(self, name: str) -> str:
        return self.layers.get(self.layer_of(name), _OTHERS_COLOR)

    @cached_property
    def layers(self) -> dict[str, str]:
        """A colour for each team or, if those are too many to tell apart, for the children that used most."""
        tree, children = self.tree, self.tree.children[self.budget] or (self.budget,)
        teams = [team for team in tree.teams if self.includes(team)]
        if len(teams) <= _MOST_COLORS:
            return html.by_group([[team for team in teams if child in tree.paths[team]] for child in children])
        largest = set(sorted(children, key=lambda child: -self.figures[child].used_gpu_seconds)[:_MOST_COLORS])
        return html.by_group([[child] for child in children if child in largest])

    def path_of(self, name: str) -> tuple[str, ...]:
        """With its departments. A team that has left the tree has none."""
        return self.tree.team_paths.get(name) or self.tree.paths.get(name, (name,))
