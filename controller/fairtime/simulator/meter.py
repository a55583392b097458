"""Usage as Prometheus would report it: over a sliding window, and a little out of date."""

from collections import deque

from fairtime.model.pools import Pool
from fairtime.model.tree import Tree
from fairtime.model.usage import READINGS_PER_WINDOW, Usage

_SHORTEST_STEP = 1.0


class Meter:
    """One pool's. It is told of devices, and reports whole cards."""

    def __init__(self, tree: Tree, pool: Pool) -> None:
        self._pool, self._price, self._window = pool.name, float(pool.unit), tree.rules.usage_window
        steps = max(1, min(READINGS_PER_WINDOW, int(self._window / _SHORTEST_STEP)))
        self.step = self._window / steps
        self.usage = Usage()
        """The latest reading."""
        self._held = dict.fromkeys(tree.teams, 0)
        self._offset = dict.fromkeys(tree.teams, 0.0)
        """A team's GPU-seconds up to any time since its last change are its offset plus that time by what it holds."""
        self._totals = deque([self._offset.copy()], maxlen=steps + 1)

    def hold(self, team: str, gpus: int, now: float) -> None:
        """A negative amount gives the GPUs back."""
        self._held[team] += gpus
        self._offset[team] -= gpus * now

    def read(self, now: float) -> None:
        """To be called at the end of each step."""
        totals = {team: self._offset[team] + gpus * now for team, gpus in self._held.items()}
        self._totals.append(totals)
        before = self._totals[0]
        used = {team: self._price * max(0.0, total - before[team]) for team, total in totals.items()}
        self.usage = Usage({self._pool: used}, min(1.0, now / self._window), now)
