"""A job's name as people type it."""

import re
from typing import NamedTuple, Self

from fairtime.model.errors import InputError, Problem

_NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"
_NAMESPACE = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


class Wanted(NamedTuple):
    kind: str
    """As for kubectl, or empty for any."""
    name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := re.fullmatch(rf"((?P<kind>[A-Za-z][A-Za-z0-9.-]*)/)?(?P<name>{_NAME})", text)):
            fix = "write NAME or KIND/NAME, such as nightly or job/nightly"
            raise InputError([Problem(f"{text!r} is not the name of an object", fix, "JOB")])
        return cls((found["kind"] or "").lower(), found["name"])


def checked_namespace(text: str, flag: str) -> str:
    if not re.fullmatch(_NAMESPACE, text):
        fix = "use lower-case letters, digits and hyphens"
        raise InputError([Problem(f"{text!r} is not the name of a namespace", fix, flag)])
    return text
