"""Kubernetes' selectors, as its scheduler reads them."""

from collections.abc import Mapping
from typing import NamedTuple

from fairtime.kube.kinds import Object


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    @staticmethod
    def read(expression: Object) -> "Requirement":
        return Requirement(expression["key"], expression["operator"], frozenset(expression.get("values") or ()))

    def holds(self, value: str | None) -> bool:
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        try:
            difference = int(value or "") - int(min(self.values))
        except ValueError:
            return False
        return difference > 0 if self.operator == "Gt" else difference < 0

    def __str__(self) -> str:
        values = ",".join(sorted(self.values))
        return f"{self.key}={values}" if self.operator == "In" else f"{self.key} {self.operator} {values}".strip()


Selector = frozenset[Requirement]


def read_selector(selector: Object) -> Selector:
    exact = (Requirement(key, "In", frozenset([value])) for key, value in (selector.get("matchLabels") or {}).items())
    return frozenset((*exact, *map(Requirement.read, selector.get("matchExpressions") or ())))


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.holds(labels.get(requirement.key)) for requirement in selector)
