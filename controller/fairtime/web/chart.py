"""Who held the pool's GPUs, over time."""

from collections import defaultdict
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from markupsafe import Markup

from fairtime.model.durations import DAY, HOUR
from fairtime.model.timeline import Step, Timeline
from fairtime.web.focus import OTHERS, Focus
from fairtime.web.html import colors
from fairtime.web.html.charts import Series, stacked_areas

_UNITS = (("days", DAY), ("hours", HOUR), ("minutes", 60.0))


class Chart(NamedTuple):
    svg: Markup
    layers: list[Series]


def usage_chart(timeline: Timeline, pool: str, focus: Focus) -> Chart | None:
    """From the first step that was measured. With a focus, the scale is that budget's and not the pool's."""
    steps = [each.get(pool, Step()) for each in timeline.steps]
    first = next((index for index, step in enumerate(steps) if step.gpus or step.held), None)
    if first is None:
        return None
    steps = steps[first:]
    layers = _layers(steps, focus)
    if focus.path:
        share = focus.figures[focus.budget].share
        limit = Series("its present share", "currentColor", [share * step.gpus for step in steps])
    else:
        layers.append(Series("spare jobs", colors.MUTED, [step.spare for step in steps]))
        limit = Series("GPUs in service", "currentColor", [step.gpus for step in steps])
    unit, seconds = next((each for each in _UNITS if len(steps) * timeline.step > 2 * each[1]), ("seconds", 1.0))
    edges = [index * timeline.step / seconds for index in range(len(steps) + 1)]
    start = datetime.fromtimestamp(timeline.start + first * timeline.step, UTC)
    units = (f"{unit} since {start:%d %b, %H:%M} UTC", "GPUs")
    return Chart(stacked_areas("GPUs held over time", edges, layers, limit, units), [*layers, limit])


def _layers(steps: list[Step], focus: Focus) -> list[Series]:
    layer_of = cache(lambda team: focus.layer_of(team) if focus.includes(team) else None)
    held: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(steps))
    for index, step in enumerate(steps):
        for team, gpus in step.held.items():
            if layer := layer_of(team):
                held[layer][index] += gpus
    return [Series(name, focus.color_of(name), held[name]) for name in (*focus.layers, OTHERS) if name in held]
