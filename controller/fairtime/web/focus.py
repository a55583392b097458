"""The part of the tree that is being looked at, and its colours."""

from collections.abc import Mapping
from functools import cached_property

from fairtime.model.summary import BudgetSummary
from fairtime.model.tree import ROOT, Tree
from fairtime.web.html import colors

OTHERS = "other budgets"

_OTHERS_COLOR = "#7d8797"
_MOST_COLORS = 10


class Focus:
    def __init__(self, tree: Tree, budget: str, figures: Mapping[str, BudgetSummary]) -> None:
        self.tree, self.figures = tree, figures
        self.budget = budget if budget in tree.by_name else ROOT
        self.path = tree.paths[self.budget]

    def includes(self, name: str) -> bool:
        return self.budget == ROOT or self.budget in self._path(name)

    def layer_of(self, name: str) -> str:
        """The coloured budget that this one is, or is under."""
        return next((each for each in self._path(name) if each in self.layers), OTHERS)

    def color_of(self, name: str) -> str:
        return self.layers.get(self.layer_of(name), _OTHERS_COLOR)

    @cached_property
    def layers(self) -> dict[str, str]:
        """A colour for each team or, if those are too many to tell apart, for the children that used most."""
        tree, children = self.tree, self.tree.children[self.budget] or (self.budget,)
        teams = [team for team in tree.teams if self.includes(team)]
        if len(teams) <= _MOST_COLORS:
            return colors.by_family([[team for team in teams if child in tree.paths[team]] for child in children])
        largest = set(sorted(children, key=lambda child: -self.figures[child].used_gpu_seconds)[:_MOST_COLORS])
        return colors.by_family([[child] for child in children if child in largest])

    def _path(self, name: str) -> tuple[str, ...]:
        return self.tree.team_paths.get(name) or self.tree.paths.get(name, ())
