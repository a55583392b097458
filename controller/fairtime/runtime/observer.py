"""What only an observer has: a budget file in place of the BudgetTree, and a log in place of its writes."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fairtime.budget import load_tree
from fairtime.kueue.observe.cluster import ClusterSnapshot, Draft, TreeObject
from fairtime.kueue.observe.snapshot import Observation
from fairtime.model.errors import InputError
from fairtime.model.plan import Plan
from fairtime.model.reasons import Code, Reason
from fairtime.model.wording import format_time

log = logging.getLogger(__name__)

_LINES_PER_CYCLE = 100


class BudgetFile:
    """A bad file is an error at the start. After that, the last good version stands in for it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._created = format_time(time.time())
        self._stamp = self._stat()
        self._latest = self._good = self._load()

    def over(self, cluster: ClusterSnapshot) -> ClusterSnapshot:
        if (stamp := self._stat()) != self._stamp:
            self._stamp = stamp
            try:
                self._latest = self._good = self._load()
                log.info("Following the new %s.", self._path)
            except InputError as error:
                self._latest = replace(self._good, tree=None, problems=error.problems)
                log.warning("Keeping the last good budget. %s", error)
        return replace(cluster, trees=[TreeObject(self._latest, self._created, 0, {})], last_good=self._good)

    def _load(self) -> Draft:
        tree = load_tree(self._path)
        return Draft(tree.name, "", "", tree)

    def _stat(self) -> tuple[int, int] | None:
        with suppress(OSError):
            found = self._path.stat()
            return found.st_mtime_ns, found.st_size
        return None


class ObserverLog:
    def __init__(self) -> None:
        self._said: dict[str, tuple[str, Code]] = {}

    def tell(self, observation: Observation, plan: Plan) -> None:
        """Times in a reason slide while nothing is carried out, so only a new code is news. A long line takes turns."""
        said, room = {}, _LINES_PER_CYCLE
        for uid, verb, reason in _intentions(observation, plan):
            if self._said.get(uid) != (verb, reason.code):
                if not room:
                    continue
                room -= 1
                log.info("%s would %s (%s). %s", observation.workloads[uid].name, verb, reason.code, reason)
            said[uid] = (verb, reason.code)
        self._said = said


def _intentions(observation: Observation, plan: Plan) -> Iterator[tuple[str, str, Reason]]:
    for pool in plan.values():
        yield from ((stop.job.id, "stop", stop.reason) for stop in pool.stops)
        starting = {start.job.id for start in pool.starts}
        yield from ((uid, "start" if uid in starting else "wait", reason) for uid, reason in pool.reasons.items())
    yield from ((uid, "wait", info.obstacle) for uid, info in observation.workloads.items() if info.obstacle)
