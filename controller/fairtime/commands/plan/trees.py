"""How two trees differ: in what they say, and in what each budget is owed."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

from fairtime.budget.schema import field_name
from fairtime.model.durations import format_duration
from fairtime.model.pools import Pool, Toleration
from fairtime.model.tree import Tree
from fairtime.model.wording import format_time

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_NOISE = 1e-9

_Entries = dict[str, dict[str, str | None]]


WEEK_HOURS = 168


@dataclass(frozen=True)
class Edit:
    field: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Shift:
    """A budget's fraction of a pool, before and after."""

    budget: str
    old: float
    new: float


@dataclass(frozen=True)
class Period:
    """A stretch in which the shifts in one pool stay the same."""

    pool: str
    gpus: float | None
    start: float | None
    """None for now."""
    end: float | None
    shifts: tuple[Shift, ...]

    @property
    def weekly_hours(self) -> float | None:
        """The GPU-hours of the whole pool."""
        return None if self.gpus is None else self.gpus * WEEK_HOURS


def edits(old: Tree | None, new: Tree) -> Iterator[Edit]:
    """Spelling, comments and the order of budgets make no difference."""
    before, after = _entries(old) if old else {}, _entries(new)
    for entry in after | before:
        was, now = before.get(entry), after.get(entry)
        if was is None or now is None:
            yield Edit(entry, _summary(was), _summary(now))
        else:
            yield from (Edit(f"{entry}.{key}", was[key], now[key]) for key in now if was[key] != now[key])


def periods(old: Tree | None, new: Tree, gpus: Mapping[str, float], now: float) -> Iterator[Period]:
    """Pool by pool, each stretch from `now` on in which some budget gains or loses.

    Grants in GPUs count only in the pools whose size is given.
    """
    trees = [new, old] if old else [new]
    moments = sorted({at for tree in trees for grant in tree.grants for at in (grant.start, grant.end) if at > now})
    for pool in dict.fromkeys(pool.name for tree in trees for pool in tree.pools):
        found = [Period(pool, gpus.get(pool), None, None, _shifts(old, new, pool, now, gpus))]
        for moment in moments:
            if (shifts := _shifts(old, new, pool, moment, gpus)) != found[-1].shifts:
                found[-1:] = [replace(found[-1], end=moment), Period(pool, gpus.get(pool), moment, None, shifts)]
        yield from (period for period in found if period.shifts)


def _shifts(old: Tree | None, new: Tree, pool: str, at: float, gpus: Mapping[str, float]) -> tuple[Shift, ...]:
    before, after = (_shares(tree, pool, at, gpus.get(pool, 0)) for tree in (old, new))
    merged = dict.fromkeys(after, 0.0)
    for name, share in before.items():  # A renamed team is the same team.
        present = new.team_named.get(name, name)
        merged[present] = merged.get(present, 0.0) + share
    return tuple(
        Shift(name, round(share, 12), round(after.get(name, 0.0), 12))
        for name, share in merged.items()
        if abs(share - after.get(name, 0.0)) > _NOISE
    )


def _shares(tree: Tree | None, pool: str, at: float, cards: float) -> dict[str, float]:
    if not tree or pool not in tree.in_pool:
        return {}
    shares = tree.at(pool, at, cards).pool_share
    return {name: shares[name] for name in tree.top_down}


def _entries(tree: Tree) -> _Entries:
    entries: _Entries = {"metadata": {"name": tree.name}, "pools": {"default": tree.pools[0].name}}
    entries |= {f"pools[{pool.name}]": _pool_fields(pool) for pool in tree.pools}
    entries |= {f"budgets[{budget.name}]": _fields(budget) for budget in tree.budgets}
    seen = Counter[str]()
    for grant in tree.grants:
        entries[_numbered(f"grants[{grant.giver} to {grant.taker}]", seen)] = {
            "percentOfPool": f"{100 * grant.fraction:.9g}" if grant.gpus is None else None,
            "gpus": _text(grant.gpus),
            "pool": grant.pool or None,
            "start": format_time(grant.start),
            "end": format_time(grant.end),
            "reason": grant.reason,
        }
    for each in tree.reservations:
        dates = {"start": format_time(each.start), "end": format_time(each.end)}
        entries[f"reservations[{each.name}]"] = _fields(each) | dates
    for credit in tree.credits:
        entries[_numbered(f"credits[{credit.team} at {format_time(credit.at)}]", seen)] = {
            "gpuHours": _text(credit.gpu_hours),
            "pool": credit.pool,
            "reason": credit.reason,
        }
    return entries | {"policy": _fields(tree.rules, timed=True), "health": _fields(tree.health, timed=True)}


def _numbered(entry: str, seen: Counter[str]) -> str:
    """For those that have no name to tell them apart."""
    repeats, seen[entry] = seen[entry], seen[entry] + 1
    return f"{entry}[{repeats}]" if repeats else entry


def _pool_fields(pool: Pool) -> dict[str, str | None]:
    """The order of levels matters, unlike that of any other list."""
    found = _fields(pool) | {"topology": ", ".join(pool.topology) or None}
    found["resource"] = found.pop("mappedTo")
    del found["autoscaling"]
    grows = pool.autoscaling
    return found | {
        "autoscaling.maxHosts": _text(grows and grows.max_hosts),
        "autoscaling.hostResources": _text(grows and grows.quantities),
        "autoscaling.hostLabels": _text(grows and grows.host_labels),
    }


def _fields(record: "DataclassInstance", timed: bool = False) -> dict[str, str | None]:
    values = {field_name(each.name): getattr(record, each.name) for each in fields(record)}
    return {
        key: format_duration(value) if (timed or key == "maxMinRuntime") and isinstance(value, float) else _text(value)
        for key, value in values.items()
        if key != "name"
    }


def _text(value: object) -> str | None:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={_text(inner) or ''}" for key, inner in sorted(value.items())) or None
    if isinstance(value, tuple):
        return ", ".join(sorted(map(_item, value))) or None
    if isinstance(value, float):
        return f"{value:.15g}"
    return None if value in (None, "") else str(value)


def _item(item: object) -> str:
    match item:
        case Toleration(str(key), value, effect):  # As kubectl writes a taint. An empty value is not the same as any.
            return key + ("" if value is None else f"={value}") + (f":{effect}" if effect else "")
        case (condition, status):
            return f"{condition}={status}"
    return str(item)


def _summary(entry: Mapping[str, str | None] | None) -> str | None:
    return None if entry is None else "; ".join(f"{key} {value}" for key, value in entry.items() if value)
