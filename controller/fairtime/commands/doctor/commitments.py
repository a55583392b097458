"""Checks that the pools, as they are today, have room for the tree's guarantees and dated reservations."""

from collections.abc import Iterator

from fairtime.budget import capacity
from fairtime.budget.commitments import maintenance_clashes
from fairtime.commands.doctor.facts import Facts, Finding, known, warning
from fairtime.kueue.observe.hosts import HostReader
from fairtime.kueue.observe.setbacks import Memory
from fairtime.kueue.reader import empty_observation
from fairtime.model.pools import Pool
from fairtime.model.snapshot import Host


def guarantees(facts: Facts) -> Iterator[Finding]:
    tree, hosts = known(facts.tree), _hosts(facts)
    for pool in _pools_here(facts):
        for problem in capacity.oversized_guarantees(
            tree, pool, capacity.in_service(pool, hosts[pool.name]), facts.now
        ):
            yield warning(problem.cause, problem.fix)


def reservations(facts: Facts) -> Iterator[Finding]:
    tree, hosts = known(facts.tree), _hosts(facts)
    problems = list(capacity.unmatched_reservations(tree, hosts, facts.now))
    for pool in _pools_here(facts):
        cards = capacity.in_service(pool, hosts[pool.name])
        problems += capacity.crowded_reservations(tree, pool, cards, hosts[pool.name], facts.now)
    yield from (warning(each.cause, each.fix) for each in problems)
    yield from (warning(each.cause, each.fix) for each in maintenance_clashes(tree, facts.now))
    if (followed := known(facts.followed)) and followed.summary:  # Only the controller has the jobs in their way.
        for figures in followed.summary.pools:
            yield from (warning(each.cause, each.fix) for each in capacity.late_reservations(figures))


def _pools_here(facts: Facts) -> list[Pool]:
    elsewhere = facts.pools().elsewhere
    return [pool for pool in known(facts.tree).pools if pool.name not in elsewhere]


def _hosts(facts: Facts) -> dict[str, list[Host]]:
    """As the controller reads them, with no pods on them."""
    tree, pools = known(facts.tree), facts.pools()
    reader = HostReader(tree, (), {}, empty_observation(tree).cluster, facts.now, Memory())
    return {pool.name: [reader.host(node, pool) for node in pools.nodes[pool.name]] for pool in tree.pools}
