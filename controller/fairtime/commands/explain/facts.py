"""What the cluster has on record about one job, as far as the person who asks may read it.

It is plain data, so that every answer can be tested with no cluster.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from fairtime.commands.explain.answer import ComingStop
from fairtime.commands.line import Prospect
from fairtime.commands.outage import Outage
from fairtime.kube.caller import Gap
from fairtime.kube.kinds import Key
from fairtime.kueue import names
from fairtime.kueue.observe.cluster import Configured
from fairtime.kueue.state import ExtensionRecord
from fairtime.model.reasons import Code, Details
from fairtime.model.summary import Summary
from fairtime.model.tree import Tree

_UNKNOWN = Prospect()
_HANDOVER = 60.0
"""Ample time for a job to be given its turn."""


class Remark(NamedTuple):
    """A condition or an Event. The code is free text, since a newer controller may know more of them."""

    code: str
    message: str
    at: float = 0.0
    details: Details | None = None
    """Only the controller's reasons have them, and not those of fairtime 0.1."""


@dataclass(frozen=True)
class PodRecord:
    name: str
    running: bool = False
    unschedulable: str | None = None
    """What the scheduler said."""
    stuck: Remark | None = None
    """Why a container does not start."""
    autoscaler: Remark | None = None


@dataclass(frozen=True)
class WorkloadRecord:
    name: str
    owner: str
    """Such as `Job nightly`."""
    queue: str
    active: bool = True
    verdict: Remark | None = None
    """The controller's recorded reason."""
    kueue_says: Remark | None = None
    """Why Kueue has reserved nothing for it, or has evicted it."""
    started_at: float | None = None
    """Set while it is admitted."""
    window: float | None = None
    reserved_for: float | None = None
    stop_at: float | None = None
    stopping: Remark | None = None
    last_stop: Remark | None = None
    finished: Remark | None = None
    pods: tuple[PodRecord, ...] | None = ()
    """Those that are neither done nor being deleted. None if they cannot be read."""
    extension: ExtensionRecord | None = None
    user: str = ""
    prospect: Prospect = _UNKNOWN
    """By the controller's snapshot, as is what follows."""
    coming_stops: tuple[ComingStop, ...] = ()


class Queue(NamedTuple):
    pool: str = ""
    """Empty if the queue is not fairtime's."""
    team: str = ""


@dataclass(frozen=True)
class JobFacts:
    now: float
    kind: str
    namespace: str
    name: str
    queue: str | None = None
    """The one that its label names."""
    dormant: Remark | None = None
    """Why it has nothing to queue, if the object itself says so."""
    workloads: tuple[WorkloadRecord, ...] | None = ()
    """None if they cannot be read, as for `queues`."""
    queues: Mapping[str, Queue] | None = None
    last_event: Remark | None = None
    """The controller's latest Event on it."""
    failed_create: Remark | None = None
    """The latest refusal to create one of its pods."""
    failed_scale_up: Remark | None = None
    """The autoscaler's latest failure, anywhere in the cluster."""
    outage: Outage | None = None
    tree: Tree | None = None
    summary: Summary | None = None
    gaps: tuple[Gap, ...] = ()


def read_queues(found: Mapping[Key, Configured] | None) -> dict[str, Queue] | None:
    """From a namespace's LocalQueues."""
    if found is None:
        return None
    return {
        key.name: Queue(*names.split(queue.spec["clusterQueue"])) if queue.ours else Queue()
        for key, queue in found.items()
    }


def lacks_hosts(verdict: Remark) -> bool:
    """Whether new hosts might let it fit."""
    details = details_in(verdict)
    return verdict.code == Code.NEVER_FITS and not (details.too_big or details.over_max_gpus)


def details_in(verdict: Remark) -> Details:
    return verdict.details or _from_english(verdict)


def _from_english(verdict: Remark) -> Details:
    """For a reason that fairtime 0.1 wrote, which is only a sentence. These are its words, so they never change."""

    def found(pattern: str) -> str:
        match = re.search(pattern, verdict.message, re.DOTALL)
        return match[1] if match else ""

    def time_after(words: str, less: float = 0.0) -> float | None:
        text = found(rf"(?:{words}) (\d{{4}}-\d\d-\d\dT\d\d:\d\d:\d\dZ)")
        return datetime.fromisoformat(text).timestamp() - less if text else None

    never_fits = verdict.code == Code.NEVER_FITS
    return Details(
        fix=found(r"Fix: (.+)").removesuffix("."),
        expected_at=time_after("are protected until"),
        retry_at=time_after("is tried again from|its queue until"),
        ends_by=time_after("GPUs are reserved for .+? from", less=_HANDOVER),
        scarce=tuple(filter(None, found(r"Other jobs leave too little (.+?) where").split(" or "))),
        over_max_gpus=never_fits and "may hold at most" in verdict.message,
        too_big=never_fits and bool(found(r"(the largest host has (?!0\.?$)|asks for no pods)")),
    )
