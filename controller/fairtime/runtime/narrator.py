"""An observer's log: what the controller would do, said once for each change."""

import logging
from collections.abc import Iterator

from fairtime.kueue.observe.scene import Scene
from fairtime.model.plan import Plan
from fairtime.model.reasons import Code, Reason

log = logging.getLogger(__name__)

_LINES_PER_PASS = 100


class Narrator:
    def __init__(self) -> None:
        self._said: dict[str, tuple[str, Code]] = {}

    def tell(self, scene: Scene, plan: Plan) -> None:
        """Times in a reason slide while nothing is carried out, so only a new code is news. A long line takes turns."""
        said, room = {}, _LINES_PER_PASS
        for uid, verb, reason in _intentions(scene, plan):
            if self._said.get(uid) != (verb, reason.code):
                if not room:
                    continue
                room -= 1
                log.info("%s would %s (%s). %s", scene.cases[uid].name, verb, reason.code, reason)
            said[uid] = (verb, reason.code)
        self._said = said


def _intentions(scene: Scene, plan: Plan) -> Iterator[tuple[str, str, Reason]]:
    for pool in plan.values():
        yield from ((stop.job.id, "stop", stop.reason) for stop in pool.stops)
        starting = {start.job.id for start in pool.starts}
        yield from ((uid, "start" if uid in starting else "wait", reason) for uid, reason in pool.reasons.items())
    yield from ((uid, "wait", case.obstacle) for uid, case in scene.cases.items() if case.obstacle)
