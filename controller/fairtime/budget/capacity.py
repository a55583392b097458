"""What a valid tree promises, against what its pools have. `fairtime plan` and `fairtime doctor` report it.

None of this makes a tree invalid: hosts come and go, and a pool may be larger by the day of a reservation.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations

from fairtime.budget.commitments import compete, must_clash, shared_time, takes_all, title
from fairtime.model.errors import Problem, show
from fairtime.model.pools import Pool, format_cards
from fairtime.model.snapshot import Host
from fairtime.model.summary import PoolSummary
from fairtime.model.tree import DatedReservation, Tree, lend
from fairtime.model.wording import abridged, format_time

_NOISE = 1e-6


def oversized_guarantees(tree: Tree, pool: Pool, cards: float, now: float) -> Iterator[Problem]:
    """A guarantee above a team's share is kept, at the cost of the other teams."""
    cards = at_largest(pool, cards)
    guaranteed, shares = guarantees(tree, pool), tree.at(pool.name, now, cards).pool_share
    for team, gpus in guaranteed.items():
        if gpus > (share := shares[team] * cards) + _NOISE:
            cause = f"{team} is guaranteed {_gpus(gpus)} of pool {pool.name}, and its share is {format_cards(share)}"
            yield Problem(cause, "raise its share or lower its guarantee, or other teams may get less than theirs")
    if (total := sum(guaranteed.values())) > cards:
        cause = f"the guarantees in pool {pool.name} add up to {_gpus(total)}, and it has {format_cards(cards)}"
        yield Problem(cause, "lower them, or add hosts")


def oversized_grants(tree: Tree, pool: Pool, cards: float, now: float) -> Iterator[Problem]:
    """Those in GPUs. Validation has refused any other that is more than its giver has."""
    there, found, cards = tree.in_pool[pool.name], dict[int, Problem](), at_largest(pool, cards)
    for moment in sorted({max(now, at) for grant in tree.grants for at in (grant.start, grant.end)}):
        shares = dict(there.pool_share)
        for index, grant in enumerate(tree.grants):
            if not grant.holds(pool.name, moment):
                continue
            if grant.gpus and grant.gpus > (has := shares[grant.giver] * cards) + _NOISE:
                asked = f"{grant.giver} grants {grant.taker} {_gpus(grant.gpus)} of pool {pool.name}"
                cause = f"{asked}, and at {format_time(moment)} has only {format_cards(has)} to give"
                found.setdefault(index, Problem(cause, "grant fewer, or the giver is left with no share"))
            lend(shares, grant.in_pool_of(cards), there)
    yield from found.values()


def unmatched_reservations(tree: Tree, hosts: Mapping[str, Collection[Host]], now: float) -> Iterator[Problem]:
    """Those whose nodes or labels are not found. `hosts` are each pool's, in service or not."""
    for reservation in (each for each in tree.reservations if each.end > now and each.names_hosts):
        pools = [reservation.pool] if reservation.pool else hosts
        found = {_node(host) for pool in pools for host in named_by(reservation, hosts[pool])}
        missing = [node for node in reservation.nodes if node not in found]
        if missing or not found:
            labels = ",".join(f"{key}={value}" for key, value in reservation.node_labels.items())
            where = f"pool {reservation.pool} has no" if reservation.pool else "no pool has a"
            which = (f" named {abridged(missing)}" if missing else "") + (f" with {labels}" if labels else "")
            cause = f"{title(reservation)} names {'a missing' if found else 'no'} host: {where} node{which}"
            yield Problem(cause, "correct its nodes, nodeLabels or pool, by `kubectl get nodes --show-labels`")


def crowded_reservations(
    tree: Tree, pool: Pool, cards: float, hosts: Collection[Host], now: float
) -> Iterator[Problem]:
    """Those that the pool has no room for. With no `hosts`, only its size is known."""
    stated = [each for each in tree.in_pool[pool.name].reservations if each.end > now]
    drains = [host.maintenance for host in hosts if host.maintenance and host.maintenance.end > now]
    named = {each: named_by(each, hosts) for each in (*stated, *drains)}
    fixed = {each: {_node(host) for host in found} for each, found in named.items() if takes_all(each)}
    for first, second in combinations(fixed, 2):
        told = second in stated and must_clash(tree, first, second)
        if compete(first, second) and not told and (shared := sorted(fixed[first] & fixed[second])):
            cause = f"{title(first)} and {title(second)} both need {abridged(shared)} {shared_time(first, second)}"
            yield Problem(cause, "give one of them other hosts or other times")
    for reservation in stated:
        if reservation.holder and reservation.names_hosts and named[reservation]:
            yield from _short_of_hosts(reservation, pool, named, fixed)
    groups = {tuple(each for each in named if each.holds(max(now, one.start))) for one in named}
    for group in sorted(groups, key=lambda group: [each.start for each in group]):
        at_once = {each: named[each] for each in group}
        if problem := _short_of_gpus(tree, pool, cards, at_once) or _short_of_whole_hosts(pool, hosts, at_once):
            yield problem


def late_reservations(pool: PoolSummary) -> Iterator[Problem]:
    """Those that are near enough for the policy to pick their hosts, and that it cannot make whole in time."""
    for each in (each for each in pool.reservations if each.gpus and not each.whole):
        what = f"{'reservation' if each.holder else 'maintenance'} {show(each.name)} in pool {pool.name}"
        late = "start it later, or ask the owners of those jobs to end them"
        short = "reserve less, or clear hosts of faults, guaranteed jobs and other reservations"
        trouble = each.describe_trouble().removesuffix(".")
        yield Problem(
            f"{what} {'is late' if each.whole_at else 'falls short'}. {trouble}", late if each.whole_at else short
        )


def _short_of_hosts(
    reservation: DatedReservation,
    pool: Pool,
    named: Mapping[DatedReservation, Sequence[Host]],
    fixed: Mapping[DatedReservation, set[str]],
) -> Iterator[Problem]:
    if reservation.gpus is None:
        if out := [_node(host) for host in named[reservation] if not host.usable]:
            cause = f"{title(reservation)} names hosts that are out of service: {abridged(out)}"
            yield Problem(cause, "bring them back in time, or it gets other hosts in their place")
        return
    rivals = [] if reservation in fixed else [each for each in fixed if compete(reservation, each)]
    rivals = [each for each in rivals if any(_node(host) in fixed[each] for host in named[reservation])]
    left = [host for host in named[reservation] if not any(_node(host) in fixed[each] for each in rivals)]
    if (has := in_service(pool, left)) < reservation.gpus:
        beside = f" beside {abridged([*map(title, rivals)])}" if rivals else ""
        needs = f"{title(reservation)} is for {_gpus(reservation.gpus)}"
        cause = f"{needs}, and the hosts that it names have {format_cards(has)} in service{beside}"
        yield Problem(cause, "name more hosts, or reserve fewer GPUs")


def _short_of_gpus(
    tree: Tree, pool: Pool, cards: float, group: Mapping[DatedReservation, Sequence[Host]]
) -> Problem | None:
    """The reservations in `group` hold at one time. A holder's guaranteed jobs can run within its reservation."""
    whole = {host.name: host for each, hosts in group.items() if each.gpus is None for host in hosts}
    needed = in_service(pool, whole.values()) + sum(each.gpus or 0 for each in group)
    holders = {each.holder for each in group}
    guaranteed = sum(gpus for team, gpus in guarantees(tree, pool).items() if team not in holders)
    if needed and needed + guaranteed > cards + _NOISE:
        taking = [each for each, hosts in group.items() if each.gpus or hosts]
        who = f"{abridged([*map(title, taking)])} {'need' if taking[1:] else 'needs'} {_gpus(needed)}"
        beside = f", of which {format_cards(guaranteed)} are guaranteed to other teams" if guaranteed else ""
        since = format_time(max(each.start for each in taking))
        cause = f"from {since}, {who}, and pool {pool.name} has {format_cards(cards)}{beside}"
        return Problem(cause, "reserve less, or at other times")
    return None


def _short_of_whole_hosts(
    pool: Pool, hosts: Collection[Host], group: Mapping[DatedReservation, Sequence[Host]]
) -> Problem | None:
    """A host serves one reservation at a time, however few of its GPUs that one needs."""
    taken = {host.name for each, named in group.items() if each.gpus is None for host in named}
    sizes = [pool.cards(host.gpus) for host in hosts if host.usable and host.gpus > 0 and host.name not in taken]
    counts = {each: math.ceil(each.gpus / max(sizes)) for each in group if each.gpus and sizes}
    if (needed := sum(counts.values())) <= len(sizes):
        return None
    who = f"from {format_time(max(each.start for each in counts))}, {abridged([*map(title, counts)])}"
    cause = f"{who} need {needed} hosts between them, and pool {pool.name} has {len(sizes)} left for them"
    return Problem(cause, "merge some, or move them to other times: no two share a host")


def named_by(reservation: DatedReservation, hosts: Collection[Host]) -> list[Host]:
    return [host for host in hosts if reservation.names(_node(host), host.labels)]


def _node(host: Host) -> str:
    return host.node or host.name


def at_largest(pool: Pool, cards: float) -> float:
    """For a pool that has so many now."""
    return max(cards, pool.cards(pool.largest_size))


def in_service(pool: Pool, hosts: Collection[Host]) -> float:
    return pool.cards(sum(host.gpus for host in hosts if host.usable))


def guarantees(tree: Tree, pool: Pool) -> dict[str, float]:
    """In cards."""
    return {team: pool.cards(units) for team, units in tree.in_pool[pool.name].guarantees.items() if pool.costs}


def _gpus(cards: float) -> str:
    return f"{format_cards(cards)} GPU{'' if cards == 1 else 's'}"
