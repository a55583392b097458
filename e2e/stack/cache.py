"""Downloads and builds, kept outside the checkout and shared by all of its copies."""

import fcntl
import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from e2e.stack.process import Argv, Process

_HEARTBEAT_SECONDS = 20


def cache_folder() -> Path:
    if chosen := os.environ.get("FAIRTIME_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "fairtime"


def cached(name: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The folder for `name` at `key`. Unless it is complete already, `fill` is called to create it."""
    entry = cache_folder() / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:12]}"
    # A conda environment embeds its own path, so it cannot be built elsewhere and renamed: a marker says it is whole.
    complete = entry / ".complete"
    if complete.exists():
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with entry.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another process to install {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            if entry.exists():
                shutil.rmtree(entry)
            fill(entry)
            complete.touch()
    return entry


def run_step(
    title: str, argv: Argv, entry: Path, env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> None:
    """Run a slow command that fills `entry`, with signs of life so that nobody takes it for a hang."""
    log = entry.with_suffix(".log")
    log.unlink(missing_ok=True)
    say(f"{title} (once; log in {log})")
    started = time.monotonic()
    process = Process(Path(argv[0]).name, argv, log, env, cwd)
    try:
        while (status := process.wait(_HEARTBEAT_SECONDS)) is None:
            say(f"  still working, {time.monotonic() - started:.0f}s")
    finally:
        process.kill()
    if status != 0:
        raise process.failure(f"failed with status {status}")
    say(f"  done in {time.monotonic() - started:.0f}s")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
