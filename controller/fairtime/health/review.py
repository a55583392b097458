"""Promise 6, for hosts: which of them drain, which return, and when too many look sick to be believed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from fairtime.model.health import Drain, Fault, HealthRules, HostRecord, HostState

_LONGEST_DISMISSAL = 300.0
"""A dismissed fault that is gone for this long and comes back is a new one: the repair did not hold."""
_TIME_TO_EXIT = 600.0


@dataclass(frozen=True)
class Checkup:
    """One host as it is now."""

    node: str
    pool: str
    """Empty if it has left every pool."""
    record: HostRecord = HostRecord()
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
    checkup: Checkup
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


def review_hosts(checkups: Sequence[Checkup], rules: HealthRules, now: float) -> Review:
    records = [_carry_on(checkup, rules, now) for checkup in checkups]
    hosts = Counter(checkup.pool for checkup in checkups if checkup.pool)
    sick = Counter(checkup.pool for checkup, record in zip(checkups, records, strict=True) if _looks_sick(record))
    brakes = {pool: Brake(sick[pool], max(1, size * rules.brake_percent // 100)) for pool, size in hosts.items()}
    open_pools = {pool for pool, brake in brakes.items() if not brake.on}
    verdicts = (
        _verdict(checkup, _begin(checkup, record, now) if checkup.pool in open_pools else record, now)
        for checkup, record in zip(checkups, records, strict=True)
    )
    return Review(tuple(verdicts), brakes)


def _carry_on(checkup: Checkup, rules: HealthRules, now: float) -> HostRecord:
    """The record, brought up to date with everything that the brake has no say in."""
    if checkup.record.cancelled:
        return HostRecord(tuple(replace(fault, dismissed=True) for fault in _faults(checkup, rules, now)))
    drain = _progress(checkup.record.drain, checkup, now) if checkup.record.drain else None
    # A drain runs to its end even if the fault stops showing, since a later harmless code can hide it.
    emptying = drain is not None and drain.emptied_at is None
    record = HostRecord(_faults(checkup, rules, now, emptying), drain)
    stays = drain and (drain.manual or emptying or record.complaints)
    return record if stays else HostRecord(record.faults)


def _faults(checkup: Checkup, rules: HealthRules, now: float, emptying: bool = False) -> tuple[Fault, ...]:
    """A fault is remembered until it has been seen to be gone for long enough, so one that flaps counts once."""
    known = {name: Fault(name) for name in checkup.symptoms} | {fault.name: fault for fault in checkup.record.faults}
    kept = []
    for name, fault in sorted(known.items()):
        memory = min(rules.healthy_for, _LONGEST_DISMISSAL) if fault.dismissed else rules.healthy_for
        if name in checkup.symptoms or emptying or not checkup.observed:
            kept.append(replace(fault, gone_since=None))
        elif fault.gone_since is None:
            kept.append(replace(fault, gone_since=now))
        elif now < fault.gone_since + memory:
            kept.append(fault)
    return tuple(kept)


def _progress(drain: Drain, checkup: Checkup, now: float) -> Drain:
    if checkup.last_window_end is not None and not drain.dead:
        due = max(drain.since, checkup.last_window_end)
    else:
        due = now if drain.due is None else min(drain.due, now)
    if checkup.occupied or not checkup.tainted:
        return replace(drain, due=due, emptied_at=None)
    return replace(drain, due=due, emptied_at=now if drain.emptied_at is None else drain.emptied_at)


def _looks_sick(record: HostRecord) -> bool:
    """Remembered faults count. Otherwise, as a false alarm cleared host by host, its last hosts would be drained."""
    return bool(record.complaints or (record.drain and not record.drain.manual))


def _begin(checkup: Checkup, record: HostRecord, now: float) -> HostRecord:
    showing = [name for name in record.complaints if name in checkup.symptoms]
    if record.drain or not showing:
        return record
    return replace(record, drain=_progress(Drain(now, "; ".join(showing)), checkup, now))


def _verdict(checkup: Checkup, record: HostRecord, now: float) -> Verdict:
    # A taint fails any job that is on its way to the host. So the drain is recorded first, which keeps the gate shut,
    # and the taint waits for the jobs that were through it.
    safe = checkup.tainted or (checkup.record.drain is not None and not checkup.starting)
    return Verdict(checkup, record, record.drain is not None and safe, _state(record, now))


def _state(record: HostRecord, now: float) -> HostState:
    if drain := record.drain:
        if drain.emptied_at is not None:
            return HostState.DRAINED
        return HostState.OVERDUE if drain.due is not None and now > drain.due + _TIME_TO_EXIT else HostState.DRAINING
    if record.complaints:
        return HostState.SUSPECT
    return HostState.DISMISSED if record.faults else HostState.HEALTHY
