"""What the figures measure against. They ignore a tree's own rules, so that no setting can flatter a policy."""

from fairtime.model.durations import HOUR

GRACE = 60.0
"""How late a handover, a drain or a promised start may be."""

CLOCK_ERROR = 1e-3
WORK_ERROR = 1.0
"""For each run of a job."""

LOOKBACK = 168 * HOUR
HORIZON = 8 * HOUR
DEBUG_WINDOW = HOUR / 4
DEBUG_GPUS = 2
LARGE_GPUS = 32
WELL_SERVED_PERCENT = 95
