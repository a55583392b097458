"""Child processes that log to a file and never outlive their parent."""

import os
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from e2e.stack.errors import StackError

Argv = Sequence[str | Path]

# The guard leads the child's process group and reads a pipe that only the parent holds. However the parent ends,
# the kernel closes the pipe and the guard kills the group. PR_SET_PDEATHSIG would miss grandchildren, fire when the
# spawning *thread* ends, and work only on Linux.
_GUARD = ("/bin/sh", "-c", "read -r _; kill -s KILL 0")


class Process:
    """A running child. `env` is laid over this process's environment, and output is appended to `log`."""

    def __init__(
        self, name: str, argv: Argv, log: Path, env: Mapping[str, str] | None = None, cwd: Path | None = None
    ) -> None:
        self.name = name
        self.log = log
        log.parent.mkdir(parents=True, exist_ok=True)
        self._guard = subprocess.Popen(
            _GUARD, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0
        )
        try:
            with log.open("ab") as output:
                self._child = subprocess.Popen(
                    argv,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    env={**os.environ, **(env or {})},
                    cwd=cwd,
                    process_group=self._guard.pid,
                )
        except OSError as error:
            self._guard.communicate()
            raise StackError(f"{name} could not be started: {error}") from error

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def wait(self, timeout: float) -> int | None:
        """The exit status, or None if it is still running after `timeout` seconds."""
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            return None

    def wait_until(self, ready: Callable[[], object], what: str = "ready", timeout: float = 120) -> None:
        """Poll `ready`. A child that dies meanwhile fails at once, not after the timeout."""
        deadline = time.monotonic() + timeout
        while not ready():
            if not self.alive:
                raise self.failure(f"exited with status {self._child.returncode} before it was {what}")
            if time.monotonic() > deadline:
                raise self.failure(f"was not {what} after {timeout:g}s")
            time.sleep(0.1)

    def stop(self, grace: float = 10) -> None:
        """Send SIGTERM, then SIGKILL after `grace` seconds. Safe to repeat."""
        try:
            self._child.terminate()
            self.wait(grace)
        finally:
            self.kill()

    def kill(self) -> None:
        """End it and whatever it started, as a crash would. Safe to repeat."""
        self._child.kill()
        self._child.wait()
        if self._guard.returncode is None:
            self._guard.communicate()

    def failure(self, what: str) -> StackError:
        return StackError(f"{self.name} {what}. The end of {self.log}:\n{tail(self.log)}")


def tail(log: Path, lines: int = 20) -> str:
    with log.open(errors="replace") as file:
        return "".join(deque(file, lines)).rstrip()
