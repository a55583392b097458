"""A quantity that changes in steps, such as the GPUs that a team holds."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise, repeat
from typing import Self

Span = tuple[float, float, float]
"""From when, until when, how much."""


@dataclass
class Curve:
    """`levels[i]` holds from `times[i]` until the next time. The first time is 0."""

    times: list[float] = field(default_factory=lambda: [0.0])
    levels: list[float] = field(default_factory=lambda: [0.0])

    @classmethod
    def of(cls, spans: Iterable[Span]) -> Self:
        changes: dict[float, float] = defaultdict(float, {0.0: 0.0})
        for start, end, amount in spans:
            if start < end:
                changes[start] += amount
                changes[end] -= amount
        times = sorted(changes)
        return cls(times, list(accumulate(map(changes.__getitem__, times))))

    @classmethod
    def combining(cls, function: Callable[..., float], *curves: "Curve") -> Self:
        """At each moment, `function` of the curves' levels."""
        result = cls()
        for time, levels in moments(curves):
            result.step(time, function(*levels))
        return result

    def step(self, time: float, level: float) -> None:
        """Extends a curve that has not been measured yet."""
        if level != self.levels[-1]:
            self.times.append(time)
            self.levels.append(level)

    def at(self, time: float) -> float:
        return self.levels[bisect_right(self.times, time) - 1]

    def area(self, start: float, end: float) -> float:
        return self._area_until(end) - self._area_until(start)

    def means(self, edges: Sequence[float]) -> list[float]:
        """The mean level between each two edges."""
        return [self.area(start, end) / (end - start) for start, end in pairwise(edges)]

    @cached_property
    def _areas(self) -> list[float]:
        steps = zip(pairwise(self.times), self.levels, strict=False)
        return list(accumulate(((end - start) * level for (start, end), level in steps), initial=0.0))

    def _area_until(self, time: float) -> float:
        index = bisect_right(self.times, time) - 1
        return self._areas[index] + self.levels[index] * (time - self.times[index]) if index >= 0 else 0.0


def moments(curves: Sequence[Curve]) -> Iterator[tuple[float, tuple[float, ...]]]:
    """Each time at which any of the curves changes, with the levels of all."""
    times = sorted({time for curve in curves for time in curve.times})
    position = {time: index for index, time in enumerate(times)} | {math.inf: len(times)}

    def levels(curve: Curve) -> Iterator[float]:
        for (start, end), level in zip(pairwise([*curve.times, math.inf]), curve.levels, strict=True):
            yield from repeat(level, position[end] - position[start])

    return zip(times, zip(*map(levels, curves), strict=True), strict=True)
