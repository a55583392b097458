"""Catching the leader between the writes of a stop or a hold, and `kill -9`."""

import json
import threading
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from random import Random

from e2e.faults.crew import Crew, Replica
from e2e.stack import StackError
from e2e.stack.access import Object

MID_STOP, MID_HOLD, MID_CYCLE, RANDOM = "mid-stop", "mid-hold", "mid-cycle", "random"

_PATIENCE = 1.5
_TRIES = 12


def moment_of(patch: list[Object]) -> str:
    """What a patch to a Workload begins. A stop goes on with quotas and a successor, and a hold with its release."""
    changes = {each["path"]: each.get("value") for each in patch}
    state = changes.get("/metadata/annotations/fairtime.dev~1state")
    marks = json.loads(state or (changes.get("/metadata/annotations") or {}).get("fairtime.dev/state", "{}"))
    if marks.get("held") and changes.get("/spec/active") is False:
        return MID_HOLD
    return MID_STOP if "stop" in marks else MID_CYCLE


@contextmanager
def ambush(
    crew: Crew, moments: Container[str], patience: float, provoke: Callable[[], None] | None = None
) -> Iterator[tuple[Replica, str]]:
    """The leader, kept from learning that its write at one of these moments has landed. If none comes, as it is."""
    once, caught, done = threading.Lock(), SimpleQueue[tuple[Replica, str]](), threading.Event()

    def trap(name: str, patch: list[Object]) -> None:
        replica, moment = crew.members.get(name), moment_of(patch)
        if replica and moment in moments and once.acquire(blocking=False):
            caught.put((replica, moment))
            done.wait()

    crew.traffic.trap = trap
    try:
        crew.leader()
        if provoke and not once.locked():
            provoke()
        try:
            catch = caught.get(timeout=patience)
        except Empty:
            catch = (crew.leader(), RANDOM) if once.acquire(blocking=False) else caught.get()
        yield catch
    finally:
        crew.traffic.trap = None
        done.set()


def kill_leader(crew: Crew, dice: Random, moment: str = RANDOM, provoke: Callable[[], None] | None = None) -> bool:
    """At this moment if it comes soon, and anyway if not. Returns whether it came."""
    with ambush(crew, {moment}, dice.random() if moment == RANDOM else _PATIENCE, provoke) as (leader, actual):
        crew.kill(leader, actual)
    return actual == moment


def until_caught(kill: Callable[[], bool]) -> None:
    """Each miss makes the next try likelier, since a new leader has work to catch up on."""
    if not any(kill() for _ in range(_TRIES)):
        raise StackError(f"None of {_TRIES} leaders could be caught at that moment.")
