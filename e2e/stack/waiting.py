"""Waiting for the cluster to catch up."""

import time
from collections.abc import Callable
from typing import TypeVar

from e2e.stack.errors import StackError

T = TypeVar("T")


def eventually(look: Callable[[], T | None], what: str, timeout: float = 60) -> T:
    """The first answer of `look` that is true. `what` completes "waiting for ..." if none comes."""
    deadline = time.monotonic() + timeout
    while not (answer := look()):
        if time.monotonic() > deadline:
            raise StackError(f"Gave up after {timeout:g}s of waiting for {what}.")
        time.sleep(0.1)
    return answer
