"""Which hosts drain, which return, and when too many look sick to be believed.

This is a pure function of each host's health and its record. A fault is remembered for a while after it has gone, so
one that flaps counts once. If many hosts of a pool look sick together, the signal is the likelier fault, and the
*brake* keeps any more of them from draining.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from fairtime.model.health import Drain, Fault, HealthRules, HostRecord, HostState

_LONGEST_DISMISSAL = 300.0
"""A dismissed fault that is gone for this long and comes back is a new one: the repair did not hold."""
_TIME_TO_EXIT = 600.0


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
    last_window_end: float | None = None
    """None if no job runs here."""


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


def review_hosts(healths: Sequence[NodeHealth], rules: HealthRules, now: float) -> Review:
    records = [_carry_on(health, rules, now) for health in healths]
    hosts = Counter(health.pool for health in healths if health.pool)
    sick = Counter(health.pool for health, record in zip(healths, records, strict=True) if _looks_sick(record))
    brakes = {pool: Brake(sick[pool], max(1, size * rules.brake_percent // 100)) for pool, size in hosts.items()}
    open_pools = {pool for pool, brake in brakes.items() if not brake.on}
    verdicts = (
        _verdict(health, _begin(health, record, now) if health.pool in open_pools else record, now)
        for health, record in zip(healths, records, strict=True)
    )
    return Review(tuple(verdicts), brakes)


def _carry_on(health: NodeHealth, rules: HealthRules, now: float) -> HostRecord:
    """The record, brought up to date with everything that the brake has no say in."""
    if health.record.cancelled:
        return HostRecord(tuple(replace(fault, dismissed=True) for fault in _faults(health, rules, now)))
    drain = _progress(health.record.drain, health, now) if health.record.drain else None
    # A drain runs to its end even if the fault stops showing, since a later harmless code can hide it.
    emptying = drain is not None and drain.emptied_at is None
    record = HostRecord(_faults(health, rules, now, emptying), drain)
    stays = drain and (drain.manual or emptying or record.complaints)
    return record if stays else HostRecord(record.faults)


def _faults(health: NodeHealth, rules: HealthRules, now: float, emptying: bool = False) -> tuple[Fault, ...]:
    """A fault is remembered until it has been seen to be gone for long enough, so one that flaps counts once."""
    known = {name: Fault(name) for name in health.symptoms} | {fault.name: fault for fault in health.record.faults}
    kept = []
    for name, fault in sorted(known.items()):
        memory = min(rules.healthy_for, _LONGEST_DISMISSAL) if fault.dismissed else rules.healthy_for
        if name in health.symptoms or emptying or not health.observed:
            kept.append(replace(fault, gone_since=None))
        elif fault.gone_since is None:
            kept.append(replace(fault, gone_since=now))
        elif now < fault.gone_since + memory:
            kept.append(fault)
    return tuple(kept)


def _progress(drain: Drain, health: NodeHealth, now: float) -> Drain:
    if health.last_window_end is not None and not drain.dead:
        due = max(drain.since, health.last_window_end)
    else:
        due = now if drain.due is None else min(drain.due, now)
    if health.occupied or not health.tainted:
        return replace(drain, due=due, emptied_at=None)
    return replace(drain, due=due, emptied_at=now if drain.emptied_at is None else drain.emptied_at)


def _looks_sick(record: HostRecord) -> bool:
    """Remembered faults count. Otherwise, as a false alarm cleared host by host, its last hosts would be drained."""
    return bool(record.complaints or (record.drain and not record.drain.manual))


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
