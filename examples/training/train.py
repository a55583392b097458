"""A training loop that can be stopped at any time, and ends with the same result as if it had not been.

It saves a checkpoint on three occasions:

- on notice of a stop, when there is time for a slow save;
- on SIGTERM, which keeps the steps since then if the save fits in the grace period;
- every so many steps, because a host that dies gives no warning.

Put your own model in `State` and `train_step`. This one fits a line, with the standard library alone.
"""

import argparse
import json
import os
import random
import signal
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class State:
    step: int = 0
    slope: float = 0.0


def train_step(state: State) -> None:
    data = random.Random(state.step)  # Seeded by the step, so that a resumed run sees the same batches.
    x = data.uniform(-1, 1)
    y = 3 * x + data.gauss(0, 0.1)
    state.slope -= 0.01 * (state.slope * x - y) * x
    state.step += 1


def load(path: Path) -> State:
    return State(**json.loads(path.read_text())) if path.exists() else State()


def save(state: State, path: Path, why: str) -> None:
    """Replaces the file in one step, so that a kill halfway through leaves the last checkpoint whole."""
    draft = path.with_suffix(".partial")
    with draft.open("w") as file:
        json.dump(asdict(state), file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    print(f"Saved step {state.step}: {why}")


def read_notice(path: Path) -> str:
    """The time of the coming stop, or nothing."""
    try:
        return path.read_text().strip()
    except FileNotFoundError:
        return ""


class Termination:
    """Notes SIGTERM, so that the loop can finish its step first."""

    def __init__(self) -> None:
        self.asked = False
        signal.signal(signal.SIGTERM, self._note)

    def _note(self, *_: object) -> None:
        self.asked = True


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Fits a line, with checkpoints.")
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--stop-at-file", type=Path, required=True, help="the pod's fairtime.dev/stop-at annotation")
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--save-every", type=int, default=600, metavar="STEPS")
    parser.add_argument("--step-seconds", type=float, default=1.0, help="stands in for the work of a real step")
    return parser.parse_args()


def main() -> int:
    options, termination = parse_arguments(), Termination()
    state, saved_for = load(options.checkpoint), ""
    print(f"Starting from step {state.step}")
    while state.step < options.steps:
        if termination.asked:
            save(state, options.checkpoint, "stopped")
            return 128 + signal.SIGTERM  # Not 0, which would tell the Job that the work is done.
        train_step(state)
        time.sleep(options.step_seconds)
        if (stop_at := read_notice(options.stop_at_file)) not in ("", saved_for):
            # It trains on afterwards: the GPU is still paid for, and the notice may be withdrawn.
            save(state, options.checkpoint, f"notice of a stop at {stop_at}")
            saved_for = stop_at
        elif state.step % options.save_every == 0:
            save(state, options.checkpoint, "routine")
    save(state, options.checkpoint, "finished")
    return 0


if __name__ == "__main__":
    sys.exit(main())
