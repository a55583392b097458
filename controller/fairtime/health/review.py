"""Which hosts drain, which return, and when too many look sick to be believed.

This is a pure function of each host's health and its record. A fault is remembered for a while after it has gone, so
one that flaps counts once. If many hosts of a pool look sick together, the signal is the likelier fault, and the
*brake* keeps any more of them from draining.

Three things keep a host out: an operator's request, a maintenance reservation, and a fault. They share its one drain,
which lasts until none of them is left.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fairtime.model.health import Drain, Fault, HealthRules, HostRecord, HostState, PlannedDrain
from fairtime.model.tree import DatedReservation, Rules, Tree
from fairtime.policy import tuning

_LONGEST_DISMISSAL = 300.0
"""A dismissed fault that is gone for this long and comes back is a new one: the repair did not hold."""
_TIME_TO_EXIT = 600.0


@dataclass(frozen=True)
class Caps:
    """The window caps by which the policy times a drain in one pool."""

    pool: float = Rules.max_window
    longest: float = Rules.max_window
    """That any team has there. Room for a replacement may take this long."""

    @classmethod
    def of(cls, tree: Tree, pool: str) -> "Caps":
        there = tree.in_pool.get(pool, tree)
        return cls(there.rules.max_window, there.longest_window)


class Stay(NamedTuple):
    """How long a running job may remain on a host that drains."""

    window_end: float
    guaranteed: bool = False
    """It waits for its replacement."""
    has_disruption_budget: bool = False

    def end(self, since: float, caps: Caps, planned: bool) -> float:
        if self.guaranteed:
            return max(self.window_end, since + tuning.GUARANTEED_DRAIN * caps.longest)
        # Ahead of a planned drain, a job is stopped so early that its disruption budget has had its time.
        delayed = self.has_disruption_budget and (self.window_end > since or not planned)
        return max(self.window_end, since + delayed * tuning.DISRUPTION_LIMIT * caps.pool)


def empty_by(stays: Iterable[Stay], since: float, caps: Caps, planned: bool = False) -> float:
    """At the latest, for a drain that begins at `since`."""
    return max((stay.end(since, caps, planned) for stay in stays), default=since)


@dataclass(frozen=True)
class NodeHealth:
    """One host as it is now."""

    node: str
    pool: str
    """Empty if it has left every pool."""
    record: HostRecord = field(default_factory=HostRecord)
    symptoms: frozenset[str] = frozenset()
    """The names of the faults that show now."""
    observed: bool = True
    """False while a fault might not show: the alerts are unknown, or the host is down and its exporter with it."""
    tainted: bool = False
    starting: bool = False
    """Kueue has placed a pod here that is not bound yet."""
    occupied: bool = False
    stays: tuple[Stay, ...] = ()
    caps: Caps = Caps()
    maintenance: DatedReservation | None = None
    """The tree's maintenance reservation that holds it now."""


@dataclass(frozen=True)
class Verdict:
    health: NodeHealth
    record: HostRecord
    tainted: bool
    state: HostState


@dataclass(frozen=True)
class Brake:
    sick: int
    limit: int

    @property
    def on(self) -> bool:
        return self.sick > self.limit


@dataclass(frozen=True)
class Review:
    verdicts: tuple[Verdict, ...] = ()
    brakes: Mapping[str, Brake] = field(default_factory=dict)
    """By pool."""
    due_at: float = math.inf
    """When the clock alone may change it."""


def review_hosts(healths: Sequence[NodeHealth], rules: HealthRules, now: float) -> Review:
    records = [_carry_on(health, rules, now) for health in healths]
    hosts = Counter(health.pool for health in healths if health.pool)
    sick = Counter(health.pool for health, record in zip(healths, records, strict=True) if _looks_sick(record))
    brakes = {pool: Brake(sick[pool], max(1, size * rules.brake_percent // 100)) for pool, size in hosts.items()}
    open_pools = {pool for pool, brake in brakes.items() if not brake.on}
    verdicts = tuple(
        _verdict(health, _begin(health, record, now) if health.pool in open_pools else record, now)
        for health, record in zip(healths, records, strict=True)
    )
    timers = (at for each in verdicts for at in _timers(each.record, rules) if at is not None and at > now)
    return Review(verdicts, brakes, min(timers, default=math.inf))


def _timers(record: HostRecord, rules: HealthRules) -> Iterator[float | None]:
    yield from (each.gone_since + _memory(each, rules) for each in record.faults if each.gone_since is not None)
    if record.planned:
        yield record.planned.start
    if drain := record.drain:
        yield from (drain.until, drain.due, drain.due and drain.due + _TIME_TO_EXIT)


def _carry_on(health: NodeHealth, rules: HealthRules, now: float) -> HostRecord:
    """The record, brought up to date with everything that the brake has no say in."""
    record = health.record
    drain, planned = _as_requested(record, now)
    if drain := _as_reserved(drain, health.maintenance, now):
        drain = _progress(drain, health, now)
    faults = _faults(health, rules, now, drain)
    if record.cancelled:
        faults = tuple(replace(fault, dismissed=True) for fault in faults)
    updated = HostRecord(faults, planned=planned)
    if drain and (drain.manual or drain.reservation):
        return replace(updated, drain=drain)
    if drain and updated.complaints:
        let_go = record.drain and (record.drain.manual or record.drain.reservation)
        return replace(updated, drain=replace(drain, reason="; ".join(updated.complaints)) if let_go else drain)
    return updated


def _as_requested(record: HostRecord, now: float) -> tuple[Drain | None, PlannedDrain | None]:
    """The drain and the plan, after what an operator has cancelled, or has set to end or to begin by now."""
    drain, planned = record.drain, record.planned
    if drain and record.cancelled:
        drain = replace(drain, manual=False, until=None, dead=False, broken=()) if drain.reservation else None
    if drain and drain.until is not None and drain.until <= now:
        drain = replace(drain, manual=False, until=None)
    if not planned or now < planned.start:
        return drain, planned
    if planned.end is not None and planned.end <= now:  # No controller ran for all of its time.
        return drain, None
    if drain and drain.manual:  # A plan never cuts a drain short.
        return replace(drain, until=drain.until and planned.end and max(drain.until, planned.end)), None
    return replace(drain or Drain(now, ""), reason=planned.reason, manual=True, until=planned.end), None


def _as_reserved(drain: Drain | None, maintenance: DatedReservation | None, now: float) -> Drain | None:
    if not maintenance:
        return replace(drain, reservation="") if drain else None
    drain = replace(drain or Drain(now, ""), reservation=maintenance.name)
    reason = ": ".join(filter(None, (f"reservation {maintenance.name}", maintenance.reason)))
    return drain if drain.manual else replace(drain, reason=reason)


def _faults(health: NodeHealth, rules: HealthRules, now: float, drain: Drain | None) -> tuple[Fault, ...]:
    """A fault is remembered until it has been seen to be gone for long enough, so one that flaps counts once."""
    # A drain runs to its end even if the fault stops showing, since a later harmless code can hide it.
    emptying = drain is not None and drain.emptied_at is None
    in_maintenance = bool(drain and (drain.reservation or drain.until))
    known = {name: Fault(name, in_maintenance=in_maintenance) for name in health.symptoms}
    known |= {fault.name: fault for fault in health.record.faults}
    kept = []
    for name, fault in sorted(known.items()):
        if name in health.symptoms or emptying or not health.observed:
            kept.append(replace(fault, gone_since=None))
        elif fault.gone_since is None:
            kept.append(replace(fault, gone_since=now))
        elif now < fault.gone_since + _memory(fault, rules):
            kept.append(fault)
    return tuple(kept)


def _memory(fault: Fault, rules: HealthRules) -> float:
    return min(rules.healthy_for, _LONGEST_DISMISSAL) if fault.dismissed else rules.healthy_for


def _progress(drain: Drain, health: NodeHealth, now: float) -> Drain:
    if health.stays and not drain.dead:
        due = empty_by(health.stays, drain.since, health.caps)
    else:
        due = now if drain.due is None else min(drain.due, now)
    if health.occupied or not health.tainted:
        return replace(drain, due=due, emptied_at=None)
    return replace(drain, due=due, emptied_at=now if drain.emptied_at is None else drain.emptied_at)


def _looks_sick(record: HostRecord) -> bool:
    """Remembered faults count. Otherwise, as a false alarm cleared host by host, its last hosts would be drained."""
    return any(not (fault.dismissed or fault.in_maintenance) for fault in record.faults)


def _begin(health: NodeHealth, record: HostRecord, now: float) -> HostRecord:
    showing = [name for name in record.complaints if name in health.symptoms]
    if record.drain or not showing:
        return record
    return replace(record, drain=_progress(Drain(now, "; ".join(showing)), health, now))


def _verdict(health: NodeHealth, record: HostRecord, now: float) -> Verdict:
    # A taint fails any job that is on its way to the host. So the drain is recorded first, which keeps the gate shut,
    # and the taint waits for the jobs that were through it.
    safe = health.tainted or (health.record.drain is not None and not health.starting)
    return Verdict(health, record, record.drain is not None and safe, _state(record, now))


def _state(record: HostRecord, now: float) -> HostState:
    if drain := record.drain:
        if drain.emptied_at is not None:
            return HostState.DRAINED
        return HostState.OVERDUE if drain.due is not None and now > drain.due + _TIME_TO_EXIT else HostState.DRAINING
    if record.complaints:
        return HostState.SUSPECT
    return HostState.DISMISSED if record.faults else HostState.HEALTHY
