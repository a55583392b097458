"""Colours that stay apart on light and dark pages."""

from collections.abc import Sequence
from itertools import cycle

MUTED = "#b4bac4"

DISTINCT = ("#0072b2", "#e69f00", "#cc79a7", "#009e73", "#d55e00", "#56b4e9")
"""From Okabe and Ito's palette for colour-blind readers."""

_HUES = (208, 30, 158, 330, 262, 52, 186, 4, 96, 292)
_DARKEST, _LIGHTEST = 36, 76


def by_family(families: Sequence[Sequence[str]]) -> dict[str, str]:
    """One hue for each family, and one shade of it for each member."""
    colors = {}
    for hue, members in zip(cycle(_HUES), families):
        for index, name in enumerate(members):
            lightness = _DARKEST + (_LIGHTEST - _DARKEST) * (index / (len(members) - 1) if len(members) > 1 else 0.4)
            colors[name] = f"hsl({hue} 58% {lightness:.0f}%)"
    return colors
