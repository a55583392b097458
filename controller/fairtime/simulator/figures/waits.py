"""How long each kind of job waited for its first start."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fairtime.simulator.figures.careers import Career
from fairtime.simulator.figures.timeline import Timeline
from fairtime.simulator.figures.yardsticks import DEBUG_GPUS, DEBUG_WINDOW, HORIZON, LARGE_GPUS, LOOKBACK
from fairtime.simulator.scenario import Scenario


def waits_by_kind(scenario: Scenario, measured: Sequence[Career], timeline: Timeline) -> dict[str, list[float]]:
    """`measured` are the budgeted jobs submitted after the warm-up. One that never starts waits until the end."""
    entitled = list(_entitled(measured, timeline))
    kinds = {
        "budgeted": measured,
        "debug": [c for c in measured if c.job.gpus <= DEBUG_GPUS and c.job.window <= DEBUG_WINDOW],
        "large": [c for c in measured if c.job.gpus >= LARGE_GPUS],
        "entitled": entitled,
        "entitled_large": [c for c in entitled if c.job.gpus >= LARGE_GPUS],
    }
    return {
        kind: [(c.runs[0].start if c.runs else scenario.end) - c.job.submit for c in careers]
        for kind, careers in kinds.items()
    }


def _entitled(measured: Sequence[Career], timeline: Timeline) -> Iterator[Career]:
    """Jobs whose team, as they came, had saved enough to run all that it was asking for."""
    behind: Counter[tuple[str, float]] = Counter()  # Jobs submitted together count in the order of the trace.
    for career in reversed(measured):
        team, now = career.job.team, career.job.submit
        if career.left <= now:
            continue
        asked = timeline.demand[team].at(now) - behind[team, now]
        behind[team, now] += career.job.gpus
        earned = timeline.shares[team] * timeline.gpus * min(now, LOOKBACK)
        saved = earned - timeline.held[team].area(now - LOOKBACK, now)
        if 2 * asked <= timeline.gpus and asked * HORIZON <= saved:
            yield career
