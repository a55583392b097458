"""Process ids kept on disk, so that a later command can stop exactly those processes."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import psutil

from e2e.stack.access import write_private
from e2e.stack.errors import StackError


@dataclass(frozen=True)
class Record:
    name: str
    pid: int
    born: float
    """Tells the process from a later one that was given the same id."""

    @classmethod
    def of(cls, name: str, pid: int) -> Self:
        return cls(name, pid, _born(psutil.Process(pid)))

    def find(self) -> psutil.Process | None:
        """The process, if it is still running."""
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process = psutil.Process(self.pid)
            if abs(_born(process) - self.born) < 0.1 and process.status() != psutil.STATUS_ZOMBIE:
                return process
        return None

    def stop(self, grace: float) -> None:
        """Send SIGTERM, then SIGKILL after `grace` seconds."""
        for send, patience in ((psutil.Process.terminate, grace), (psutil.Process.kill, 10)):
            if process := self.find():
                with suppress(psutil.NoSuchProcess):
                    send(process)
            deadline = time.monotonic() + patience
            while self.find() and time.monotonic() < deadline:
                time.sleep(0.05)


def save(path: Path, records: Sequence[Record]) -> None:
    write_private(path, json.dumps([asdict(each) for each in records], indent=2))


def load(path: Path) -> list[Record]:
    try:
        return [Record(**each) for each in json.loads(path.read_text())]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError) as error:
        raise StackError(f"{path} is damaged ({error}). Stop any stack that is running, then delete it.") from None


def _born(process: psutil.Process) -> float:
    # Counted from boot, since on Linux the calendar time of a process's start moves whenever the clock is set.
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
