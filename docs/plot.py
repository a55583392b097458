"""Draws the plot of the page on turns from the policy's own targets, so that it cannot drift from the code."""

from collections import deque
from pathlib import Path

from fairtime import policy
from fairtime.model.durations import HOUR
from fairtime.model.jobs import Job, PodSet
from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host, PoolState, Snapshot
from fairtime.model.tree import Budget, Tree
from fairtime.model.usage import Usage

PLOT = Path(__file__).parent / "images" / "targets.svg"

_GPUS, _DAYS = 64, 14
_COLORS = {"vision": "#c2410c", "speech": "#1d4ed8"}
_LEFT, _BOTTOM, _PER_DAY, _PER_GPU = 50, 230, 40, 3


def targets(gpu_hours: dict[str, float]) -> dict[str, float]:
    """For two equal teams that each want the whole pool, and have used so much."""
    pool = Pool("training")
    tree = Tree("lab", (pool,), tuple(Budget(team, 1) for team in gpu_hours))
    jobs = [Job(team, team, team, team, (PodSet(_GPUS, 1),), HOUR, 0) for team in gpu_hours]
    usage = Usage({pool.name: {team: hours * HOUR for team, hours in gpu_hours.items()}})
    snapshot = Snapshot(0, tree, {pool.name: PoolState(pool, [Host("host", _GPUS)], jobs)}, usage)
    return policy.plan(snapshot)[pool.name].targets


def plot() -> str:
    week = deque([{"vision": float(_GPUS), "speech": 0.0}] * 168, maxlen=168)
    hours = []
    for _ in range(_DAYS * 24 + 1):
        week.append(targets({team: sum(hour[team] for hour in week) for team in _COLORS}))
        hours.append(week[-1])
    right = _LEFT + _DAYS * _PER_DAY
    parts = ['<rect width="680" height="275" fill="white"/>', _text(10, 20, "Target, in GPUs", "start")]
    for gpus in range(0, _GPUS + 1, 16):
        y = _BOTTOM - gpus * _PER_GPU
        parts += [f'<path d="M{_LEFT} {y}H{right}" stroke="#ddd"/>', _text(_LEFT - 8, y + 4, str(gpus), "end")]
    parts += [_text(_LEFT + day * _PER_DAY, _BOTTOM + 18, str(day)) for day in range(0, _DAYS + 1, 2)]
    parts.append(_text((_LEFT + right) // 2, _BOTTOM + 38, "Days since speech began to submit jobs"))
    for team, color in _COLORS.items():
        ys = [_BOTTOM - hour[team] * _PER_GPU for hour in hours]
        points = " ".join(f"{_LEFT + at * _PER_DAY / 24:.0f},{y:.0f}" for at, y in list(enumerate(ys))[::3])
        parts.append(f'<polyline points="{points}" fill="none" stroke="{color}" stroke-width="2"/>')
        parts.append(_text(_LEFT + 8, round(ys[0]) - 8, team, "start", color))
    body = "\n".join(parts)
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 275">\n{body}\n</svg>\n'


def _text(x: int, y: int, text: str, anchor: str = "middle", color: str = "#333") -> str:
    style = f'text-anchor="{anchor}" fill="{color}" font-family="sans-serif" font-size="13"'
    return f'<text x="{x}" y="{y}" {style}>{text}</text>'
