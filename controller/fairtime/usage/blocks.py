"""Reads the usage window a block at a time, and asks again only about the blocks that may have changed.

A sum over the window is the sum of its blocks. Those at its two ends are cut short, and are read each time. A whole one
is kept for as long as Prometheus has the same number of scrapes in each of its steps, so samples that come late, and
history that is lost, give the same result as a full read.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fairtime.usage.prometheus import PrometheusSettings, Series, ask
from fairtime.usage.reading import Grid, Query, Survey

_STEPS = 12
"""In a block: an hour, for 7 days."""
_MOST_LABELS = 100_000
"""Users come and go."""

Labels = tuple[tuple[str, str], ...]


class _Block(NamedTuple):
    scrapes: tuple[float, ...]
    labels: tuple[Labels, ...]
    values: Sequence[float]


class Blocks:
    """For one grid. Raises `ReadingError`, and keeps what it has read by then."""

    def __init__(self, settings: PrometheusSettings, grid: Grid) -> None:
        self._settings, self.grid = settings, grid
        self._kept: dict[Query, dict[range, _Block]] = defaultdict(dict)
        """In the order in which they were read."""
        self._labels: dict[Labels, Labels] = {}
        """So that all blocks share one copy of each."""
        self._before: Survey | None = None
        self._needed: set[range] = set()

    def read(self, query: Query, steps: range, found: Survey) -> list[Series]:
        sums: dict[Labels, float] = defaultdict(float)
        for part in _parts(steps):
            if any(scrapes := _scrapes(found, part)):
                self._needed.add(part)
                block = self._kept[query].get(part)
                if not (block and block.scrapes == scrapes):
                    block = self._ask(query, part, scrapes, found)
                for labels, value in zip(block.labels, block.values, strict=True):
                    sums[labels] += value
        return [Series(dict(labels), round(value, 3)) for labels, value in sums.items()]

    def close(self, found: Survey) -> None:
        """Ends a reading, and drops the blocks that it did not need.

        The one that was read longest ago goes too, so that a change which no scrape tells of is seen in time.
        """
        for query, blocks in self._kept.items():
            self._kept[query] = dict([(part, block) for part, block in blocks.items() if part in self._needed][1:])
        self._before, self._needed = found, set()
        if len(self._labels) > _MOST_LABELS:
            self._labels.clear()

    def drop(self, query: Query) -> None:
        """For blocks whose sum was refused. They would go on being refused after their series were mended."""
        self._kept.pop(query, None)

    def _ask(self, query: Query, part: range, scrapes: tuple[float, ...], found: Survey) -> _Block:
        settings, grid = self._settings, self.grid
        rows = ask(settings, query(grid.over(part), settings.selector), grid.instant(part))
        labels = (tuple(sorted(row.labels.items())) for row in rows)
        shared = tuple(self._labels.setdefault(each, each) for each in labels)
        block = _Block(scrapes, shared, array("d", [row.value for row in rows]))
        self._kept[query].pop(part, None)
        if len(part) == _STEPS and self._settled(part, found):
            self._kept[query][part] = block
        return block

    def _settled(self, part: range, found: Survey) -> bool:
        """The series of one scrape reach a remote store at different times, so new scrapes are read once more."""
        if self._before is None:
            return part[-1] < max(found.scrapes)
        return _scrapes(self._before, part) == _scrapes(found, part)


def _parts(steps: range) -> Iterator[range]:
    for first in range(steps.start - (steps.start - 1) % _STEPS, steps.stop, _STEPS):
        yield range(max(first, steps.start), min(first + _STEPS, steps.stop))


def _scrapes(found: Survey, steps: range) -> tuple[float, ...]:
    return tuple([found.scrapes.get(step, 0) for step in steps])
