"""The guarantees and dated reservations of a new tree: what they come to, and whether they can be kept."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fairtime.budget import capacity
from fairtime.model.durations import HOUR
from fairtime.model.errors import Problem
from fairtime.model.snapshot import Host
from fairtime.model.summary import PoolSummary
from fairtime.model.tree import DatedReservation, Tree

Hosts = Mapping[str, list[Host]]
"""By pool."""


@dataclass(frozen=True)
class GuaranteeChange:
    """In cards."""

    pool: str
    team: str
    old: float
    new: float
    share: float | None
    """The team's share of the pool now, or at its largest. None if the pool's size is not known."""


@dataclass(frozen=True)
class ReservationChange:
    """One that is new or edited, and not over."""

    reservation: DatedReservation
    pool: str | None
    gpus: float | None
    """None if it takes the hosts that it names, and they are not known."""
    cost: float | None
    """The GPU-hours that its holder will pay for."""
    whole_at: float | None
    """For one that comes too late to be whole at its start."""


def guarantee_changes(old: Tree | None, new: Tree, gpus: Mapping[str, float], now: float) -> Iterator[GuaranteeChange]:
    for pool in new.pools:
        was = capacity.guarantees(old, old.in_pool[pool.name].pools[0]) if old and pool.name in old.in_pool else {}
        before = {new.team_named.get(team, team): cards for team, cards in was.items()}
        after, size = capacity.guarantees(new, pool), gpus.get(pool.name)
        shares = new.at(pool.name, now, size or 0).pool_share
        for team in after | before:
            if before.get(team) != after.get(team):
                share = None if size is None else round(shares.get(team, 0) * capacity.at_largest(pool, size), 2)
                yield GuaranteeChange(pool.name, team, before.get(team, 0), after.get(team, 0), share)


def reservation_changes(
    old: Tree | None, new: Tree, hosts: Hosts | None, outlook: Sequence[PoolSummary], now: float
) -> Iterator[ReservationChange]:
    """One for each pool in which it has hosts, if those are known."""
    whole_at = {(each.name, pool.name): each.whole_at for pool in outlook for each in pool.reservations}
    for reservation in new.reservations:
        if reservation.end <= now or (old and reservation in old.reservations):
            continue
        hours = (reservation.end - max(now, reservation.start)) / HOUR
        for pool, gpus in _sizes(new, reservation, hosts).items():
            cost = gpus * hours if gpus and reservation.holder else None
            yield ReservationChange(reservation, pool, gpus, cost, whole_at.get((reservation.name, pool or "")))


def _sizes(tree: Tree, reservation: DatedReservation, hosts: Hosts | None) -> dict[str | None, float | None]:
    if reservation.gpus or hosts is None:
        return {reservation.pool: reservation.gpus}
    pools = [pool for pool in tree.pools if reservation.pool in (None, pool.name)]
    named = [(pool, capacity.named_by(reservation, hosts[pool.name])) for pool in pools]
    return {pool.name: capacity.in_service(pool, found) for pool, found in named if found} or {reservation.pool: 0}


def shortfalls(tree: Tree, gpus: Mapping[str, float], hosts: Hosts | None, now: float) -> Iterator[Problem]:
    """Pools whose size is not known are passed over."""
    if hosts is not None:
        yield from capacity.unmatched_reservations(tree, hosts, now)
    for pool in (pool for pool in tree.pools if pool.name in gpus):
        cards = gpus[pool.name]
        yield from capacity.oversized_guarantees(tree, pool, cards, now)
        yield from capacity.oversized_grants(tree, pool, cards, now)
        yield from capacity.crowded_reservations(tree, pool, cards, hosts[pool.name] if hosts else (), now)
