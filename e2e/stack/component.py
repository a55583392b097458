"""How one server of the stack is started, and how to tell that it is ready."""

from collections.abc import Callable
from dataclasses import dataclass

from e2e.stack.process import Argv


@dataclass(frozen=True)
class Component:
    name: str
    argv: Argv
    ready: Callable[[], bool]
