"""Free ports on loopback."""

import random
import socket

from e2e.stack.errors import StackError

LOOPBACK = "127.0.0.1"

# Below the kernel's ephemeral range, where any outgoing connection could take a port while its server restarts.
_RANGE = range(20000, 32768)
# SystemRandom, because two test runs that seed `random` alike would otherwise race for the same ports.
_untried = iter(random.SystemRandom().sample(_RANGE, len(_RANGE)))


def free_port() -> int:
    """A port that nothing listens on, and that this process has not handed out before."""
    for port in _untried:
        with socket.socket() as probe:
            try:
                probe.bind((LOOPBACK, port))
            except OSError:
                continue
        return port
    raise StackError(f"No port between {_RANGE[0]} and {_RANGE[-1]} is free on {LOOPBACK}.")
