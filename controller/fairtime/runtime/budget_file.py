"""A budget file in place of the cluster's BudgetTree, for an observer."""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fairtime.budget import load_tree
from fairtime.kueue.observe.trees import Draft, TreeObject
from fairtime.kueue.observe.watches import View
from fairtime.model.errors import InputError
from fairtime.model.wording import format_time

log = logging.getLogger(__name__)


class BudgetFile:
    """A bad file is an error at the start. After that, the last good version stands in for it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._created = format_time(time.time())
        self._stamp = self._stat()
        self._latest = self._good = self._load()

    def over(self, view: View) -> View:
        if (stamp := self._stat()) != self._stamp:
            self._stamp = stamp
            try:
                self._latest = self._good = self._load()
                log.info("Following the new %s.", self._path)
            except InputError as error:
                self._latest = replace(self._good, tree=None, problems=error.problems)
                log.warning("Keeping the last good budget. %s", error)
        return replace(view, trees=[TreeObject(self._latest, self._created, 0, {})], last_good=self._good)

    def _load(self) -> Draft:
        tree = load_tree(self._path)
        return Draft(tree.name, "", "", tree)

    def _stat(self) -> tuple[int, int] | None:
        with suppress(OSError):
            found = self._path.stat()
            return found.st_mtime_ns, found.st_size
        return None
