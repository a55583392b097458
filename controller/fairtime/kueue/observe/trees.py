"""Which budget tree is in force. The last good one is kept in a ConfigMap, and stays while Git has no better."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from pydantic import ValidationError

from fairtime.budget import read_tree
from fairtime.kube.kinds import Object
from fairtime.kueue.names import PAUSED, digest
from fairtime.model.errors import InputError, Problem
from fairtime.model.summary import Summary
from fairtime.model.tree import Tree

LAST_GOOD = "fairtime-last-good-tree"
LAST_GOOD_KEY = "tree.json"


@dataclass(frozen=True)
class Draft:
    """One version of a tree, valid or not."""

    name: str
    text: str
    revision: str
    tree: Tree | None
    problems: tuple[Problem, ...] = ()


@dataclass(frozen=True)
class TreeObject:
    draft: Draft
    created: str
    generation: int
    status: Object
    pause: str | None = None
    """Why an operator has paused fairtime."""

    @property
    def summary(self) -> Summary | None:
        """The figures that the controller last reported."""
        try:
            return Summary.model_validate(self.status.get("summary"))
        except ValidationError:
            return None


def read_tree_object(obj: Object) -> TreeObject:
    metadata = obj["metadata"]
    text = json.dumps({"metadata": {"name": metadata["name"]}, "spec": obj.get("spec")}, separators=(",", ":"))
    status, pause = obj.get("status", {}), metadata.get("annotations", {}).get(PAUSED)
    return TreeObject(_read_draft(text), metadata["creationTimestamp"], metadata["generation"], status, pause)


def read_stored(text: str | None) -> Draft | None:
    try:
        return _read_draft(text) if text else None
    except (ValueError, LookupError, TypeError, AttributeError):  # Edited by hand. The next good tree replaces it.
        return None


@lru_cache(maxsize=8)
def _read_draft(text: str) -> Draft:
    obj = json.loads(text)
    name, revision = obj["metadata"]["name"], digest(obj["spec"])
    try:
        return Draft(name, text, revision, read_tree(obj))
    except InputError as error:
        return Draft(name, text, revision, None, error.problems)


def reported_on(trees: Iterable[TreeObject]) -> TreeObject | None:
    """The tree that the controller follows, as far as someone who sees only the trees can tell."""
    return min(trees, key=lambda each: ("summary" not in each.status, each.created), default=None)
