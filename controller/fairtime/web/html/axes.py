"""Scales that place a value along an axis, and the round values to label."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_TIME_TICKS = {1: "1s", 10: "10s", 60: "1m", 600: "10m", 3600: "1h", 28_800: "8h", 259_200: "3d", 2_592_000: "30d"}


@dataclass(frozen=True)
class Axis:
    place: Callable[[float], float]
    """From 0 at one end to 1 at the other."""
    ticks: Sequence[tuple[float, str]]
    title: str = ""


def linear(top: float, title: str = "", unit: str = "", ticks: int = 5) -> Axis:
    """From zero to `top`, with at most `ticks` steps."""
    top = top or 1
    power = 10.0 ** math.floor(math.log10(top / ticks))
    step = next(power * factor for factor in (1, 2, 5, 10) if top / (power * factor) <= ticks)
    values = [step * index for index in range(math.floor(top / step + 1e-9) + 1)]
    return Axis(lambda value: value / top, [(value, f"{value:,.10g}{unit}") for value in values], title)


def log_seconds(longest: float, title: str = "") -> Axis:
    """From one second, which stands for anything shorter too, to at least a minute."""
    top = max(longest, 60)
    ticks = [(seconds, label) for seconds, label in _TIME_TICKS.items() if seconds <= top]
    return Axis(lambda seconds: math.log(max(seconds, 1), top), ticks, title)
