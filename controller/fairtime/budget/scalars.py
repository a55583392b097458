"""What an unquoted YAML word means to kubectl.

PyYAML differs: to it `y` and `1e3` are text, `1:30` is 90, and `2030-01-01` is a date. Following it would pass files
that the cluster then refuses or reads otherwise.
"""

import math
import re

from fairtime.budget.faults import RefusedError

_WORDS = {
    spelling: value
    for value, words in [
        (None, ["", "~", "null"]),
        (True, ["y", "yes", "true", "on"]),
        (False, ["n", "no", "false", "off"]),
    ]
    for word in words
    for spelling in (word, word.capitalize(), word.upper())
}
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,18}|0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,21}|0[bB][01]{1,64})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


def resolve(text: str) -> str | bool | int | float | None:
    if text in _WORDS:
        return _WORDS[text]
    digits = text if text.startswith("_") else text.replace("_", "")
    if _OCTAL.fullmatch(digits) and len(digits.lstrip("+-0")) > 1:
        raise RefusedError("kubectl reads a number with a leading zero as octal", "drop the zero, or put it in quotes")
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return text
