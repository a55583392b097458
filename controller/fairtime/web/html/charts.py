"""Series of numbers to inline SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import add
from typing import Literal, NamedTuple

from markupsafe import Markup

from fairtime.web.html.axes import Axis, linear
from fairtime.web.html.pages import render

_MOST_POINTS = 250
_HEADROOM = 1.06


class Series(NamedTuple):
    label: str
    color: str
    values: Sequence[float]


class Band(NamedTuple):
    """A stretch of the x axis that is set apart."""

    label: str
    start: float
    end: float


class _Shape(NamedTuple):
    kind: Literal["area", "line", "limit"]
    series: Series
    points: str


@dataclass(frozen=True)
class _Frame:
    """The area inside the axes, in a picture of `width` by `height`."""

    x_axis: Axis
    y_axis: Axis
    width: int
    height: int
    left: int = 46
    top: int = 22

    @property
    def right(self) -> int:
        return self.width - 14

    @property
    def bottom(self) -> int:
        return self.height - 38

    def x(self, value: float) -> float:
        return round(self.left + (self.right - self.left) * self.x_axis.place(value), 1)

    def y(self, value: float) -> float:
        return round(self.bottom - (self.bottom - self.top) * self.y_axis.place(value), 1)

    def points(self, values: Iterable[tuple[float, float]]) -> str:
        return " ".join(f"{self.x(x):g},{self.y(y):g}" for x, y in values)

    def draw(self, title: str, shapes: Sequence[_Shape], band: Band | None = None) -> Markup:
        return render(__package__, "chart.svg", frame=self, title=title, shapes=shapes, band=band)


def stacked_areas(
    title: str,
    edges: Sequence[float],
    layers: Sequence[Series],
    limit: Series,
    units: tuple[str, str],
    band: Band | None = None,
) -> Markup:
    """Each value is a mean between two of the `edges`, which start at zero. `units` are those of x and y."""
    floors: list[list[float]] = [[0.0] * (len(edges) - 1)]
    for layer in layers:
        floors.append(list(map(add, floors[-1], layer.values)))
    top = max(*floors[-1], *limit.values) * _HEADROOM
    frame = _Frame(linear(edges[-1], units[0], ticks=14), linear(top, units[1], ticks=6), width=1040, height=280)
    xs = [edges[0], *((start + end) / 2 for start, end in pairwise(edges)), edges[-1]]

    def outline(values: Sequence[float]) -> list[tuple[float, float]]:
        return list(zip(xs, [values[0], *values, values[-1]], strict=True))

    shapes = [
        _Shape("area", layer, frame.points(outline(above) + outline(below)[::-1]))
        for layer, (below, above) in zip(layers, pairwise(floors), strict=True)
    ]
    return frame.draw(title, [*shapes, _Shape("limit", limit, frame.points(outline(limit.values)))], band)


def distributions(title: str, samples: Sequence[Series], x_axis: Axis) -> Markup:
    """For each series, the percentage of its values that lie at or below each x."""
    frame = _Frame(x_axis, linear(100, unit="%"), width=340, height=220, top=10)
    shapes = [_Shape("line", series, frame.points(_stairs(series.values))) for series in samples if series.values]
    return frame.draw(title, shapes[::-1])


def _stairs(values: Sequence[float]) -> list[tuple[float, float]]:
    ordered = sorted(values)
    steps = min(len(ordered), _MOST_POINTS)
    ranks = [0, *(math.ceil(len(ordered) * step / steps) for step in range(1, steps + 1))]
    return [(ordered[high - 1], 100 * rank / len(ordered)) for low, high in pairwise(ranks) for rank in (low, high)]
