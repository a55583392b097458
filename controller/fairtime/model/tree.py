"""The budget tree: who is owed what share of which pool.

Budgets with children are departments, and the leaves are teams, which own the queues. A share is a weight among
siblings, so a team's part of a pool is the product of the fractions along its path. Shares may differ by pool, and
grants move some for a time: `Tree.at` gives the tree as it holds in one pool at one moment.

A tree never changes once it is read, so all that follows from it is worked out once and cached.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import networkx as nx

from fairtime.model.durations import HOUR
from fairtime.model.health import HealthRules
from fairtime.model.pools import Pool

ROOT = ""
"""The unnamed parent of the top-level budgets."""

SPARE_QUEUE = "spare"
"""The queue for jobs that ask for no protection and pay nothing. No budget may take this name."""


@dataclass(frozen=True)
class Budget:
    """A department or, with no children, a team. Its share is relative to its siblings' shares."""

    name: str
    share: float
    parent: str = ROOT
    namespaces: tuple[str, ...] = ()
    former_names: tuple[str, ...] = ()
    pool_shares: Mapping[str, float] = field(default_factory=dict)
    """Its share in the pools where that differs."""
    max_gpus: int | None = None
    """In cards, in each pool."""
    pool_max_gpus: Mapping[str, int] = field(default_factory=dict)
    queue_aliases: tuple[str, ...] = ()
    default_pool: str | None = None
    guaranteed_gpus: int | None = None
    """In cards, in each pool."""
    pool_guaranteed_gpus: Mapping[str, int] = field(default_factory=dict)
    max_gpus_per_user: int | None = None
    """In cards, in each pool."""
    max_window: float | None = None
    """The window cap of the teams at or below it."""
    pool_monthly_gpu_hours: Mapping[str, float] = field(default_factory=dict)
    """The most that it may use in a calendar month, in the pools where there is a limit."""


class Limit(NamedTuple):
    """The most units that a budget may hold in one pool, or that one user may hold under that budget."""

    budget: str
    gpus: int
    user: str | None = None


@dataclass(frozen=True)
class Credit:
    """GPU time that is given back to a team."""

    team: str
    gpu_hours: float
    at: float
    """It counts against the usage of this moment."""
    reason: str
    pool: str


@dataclass(frozen=True)
class Grant:
    """Share that one budget lends to another for a time."""

    giver: str
    taker: str
    fraction: float
    """Of the pool."""
    start: float
    end: float
    """It is over from this time."""
    reason: str
    pool: str
    gpus: int | None = None
    """In cards, in place of the fraction, which then follows the pool's size."""

    def holds(self, pool: str, now: float) -> bool:
        return pool == self.pool and self.start <= now < self.end

    def in_pool_of(self, cards: float) -> "Grant":
        """With the fraction that it comes to in a pool of that size."""
        return self if self.gpus is None else replace(self, fraction=min(1.0, self.gpus / cards) if cards else 0.0)


@dataclass(frozen=True)
class DatedReservation:
    """GPUs or hosts that are kept for a team between two times, or hosts that are emptied for maintenance."""

    name: str
    start: float
    end: float
    """It is over from this time."""
    holder: str | None = None
    """The team that it is for. None for maintenance."""
    gpus: int | None = None
    """In cards. None is all of the hosts that it names."""
    node_labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    nodes: tuple[str, ...] = ()
    pool: str | None = None
    """None is each pool that has a host which it names. One with `gpus` always has a pool."""
    reason: str = ""

    def holds(self, now: float) -> bool:
        return self.start <= now < self.end

    def overlaps(self, other: "DatedReservation") -> bool:
        return self.start < other.end and other.start < self.end

    @property
    def names_hosts(self) -> bool:
        return bool(self.node_labels or self.nodes)

    def names(self, node: str, labels: Mapping[str, str]) -> bool:
        """With neither labels nor nodes, any host of its pool will do."""
        return self.node_labels.items() <= labels.items() and (not self.nodes or node in self.nodes)


@dataclass(frozen=True)
class Rules:
    """The tree's `policy` section, in seconds."""

    usage_window: float = 168 * HOUR
    max_window: float = 8 * HOUR
    default_window: float = HOUR
    debug_window: float = HOUR / 4
    debug_gpus: int = 2
    idle_after: float = HOUR / 2
    max_grace: float = 300.0

    def capped(self, max_window: float) -> "Rules":
        return replace(self, max_window=max_window, default_window=min(self.default_window, max_window))


@dataclass(frozen=True)
class Tree:
    """A tree that has passed validation: names are unique, parents exist, and there is no cycle."""

    name: str
    pools: tuple[Pool, ...]
    budgets: tuple[Budget, ...]
    rules: Rules = Rules()
    health: HealthRules = field(default_factory=HealthRules)
    grants: tuple[Grant, ...] = ()
    reservations: tuple[DatedReservation, ...] = ()
    credits: tuple[Credit, ...] = ()

    def __hash__(self) -> int:
        return hash((self.name, len(self.budgets)))

    def default_pool(self, queue: str) -> str:
        """Where a team's queue, or the spare one, leads when its name has no pool in it."""
        team = self.team_named.get(queue)
        return (team and self.by_name[team].default_pool) or self.pools[0].name

    def rules_for(self, pool: str, team: str) -> Rules:
        """With the window cap of that team's jobs there. The nearest budget's own counts, up to the pool's own."""
        there = self.in_pool.get(pool, self)
        stated = (self.by_name[name].max_window for name in self.team_paths.get(team, ())[::-1])
        if not (cap := next(filter(None, stated), None)):
            return there.rules
        return there.rules.capped(min(cap, there.pools[0].max_window or cap) if pool in self.in_pool else cap)

    @cached_property
    def longest_window(self) -> float:
        """That any job may have. It bounds how long the GPUs of a pool take to change hands."""
        teams = self.teams if any(budget.max_window for budget in self.budgets) else [ROOT]
        return max(self.rules_for(pool.name, team).max_window for pool in self.pools for team in teams)

    def at(self, pool: str, now: float, cards: float = 0) -> "Tree":
        """`in_pool`, with the grants that hold at that time. Those in GPUs need the pool's size, `cards`."""
        grants = tuple([grant.in_pool_of(cards) for grant in self.grants if grant.holds(pool, now)])
        if not grants:
            return self.in_pool[pool]
        if grants not in self._granted:
            self._granted[grants] = self.in_pool[pool]._with(grants)
        return self._granted[grants]

    @cached_property
    def _granted(self) -> dict[tuple[Grant, ...], "Tree"]:
        return {}

    def _with(self, grants: tuple[Grant, ...]) -> "Tree":
        shares = dict(self.pool_share)
        for grant in grants:
            lend(shares, grant, self)
        # The teams of a department that has given everything away keep their shares of nothing.
        something = {parent for parent, children in self.departments if any(shares[child] for child in children)}
        budgets = (
            replace(each, share=shares[each.name]) if each.parent in something else each for each in self.budgets
        )
        return replace(self, budgets=tuple(budgets))

    @cached_property
    def ceilings(self) -> Mapping[str, int]:
        """In the tree of one pool: the most units that a budget may hold, for those that have a limit."""
        (pool,) = self.pools
        limits = {each.name: each.pool_max_gpus.get(pool.name, each.max_gpus) for each in self.budgets}
        return {name: int(cards / pool.unit) for name, cards in limits.items() if cards is not None}

    @cached_property
    def user_ceilings(self) -> Mapping[str, int]:
        """Likewise for each user of a budget."""
        (pool,) = self.pools
        limits = {each.name: each.max_gpus_per_user for each in self.budgets}
        return {name: int(cards / pool.unit) for name, cards in limits.items() if cards is not None}

    @cached_property
    def monthly_limits(self) -> Mapping[str, float]:
        """In the tree of one pool: the card-seconds that a budget may use in a month, for those that have a limit."""
        (pool,) = self.pools
        stated = {each.name: each.pool_monthly_gpu_hours.get(pool.name) for each in self.budgets}
        return {name: hours * HOUR for name, hours in stated.items() if hours is not None}

    def monthly_use(self, spent: Mapping[str, float]) -> dict[str, float]:
        """What counts against each monthly limit, from what each name has been charged in the month.

        A department's own figure has the teams that have left it, and its teams' what they used before they came.
        """
        return {
            name: max(spent.get(name, 0), sum([spent.get(team, 0) for team in self.team_names_under[name]]))
            for name in self.monthly_limits
        }

    def limits_on(self, team: str, user: str) -> list[Limit]:
        """In the tree of one pool, from the top down."""
        if not (self.ceilings or self.user_ceilings):
            return []
        kinds = ((self.ceilings, None), (self.user_ceilings, user))
        path = self.team_paths.get(team, ())
        return [Limit(name, limits[name], whose) for name in path for limits, whose in kinds if name in limits]

    @cached_property
    def guarantees(self) -> Mapping[str, int]:
        """In the tree of one pool: the units that each team is guaranteed, for those that have any."""
        (pool,) = self.pools
        stated = {each.name: each.pool_guaranteed_gpus.get(pool.name, each.guaranteed_gpus) for each in self.budgets}
        return {name: int(cards / pool.unit) for name, cards in stated.items() if cards}

    @cached_property
    def in_pool(self) -> Mapping[str, "Tree"]:
        """The tree as it holds in each pool: with the shares there, and with amounts in the pool's units."""
        trees = {}
        for pool in self.pools:
            budgets = tuple(replace(each, share=each.pool_shares.get(pool.name, each.share)) for each in self.budgets)
            debug_gpus = int(self.rules.debug_gpus / pool.unit) if pool.mixed else self.rules.debug_gpus
            rules = replace(self.rules, debug_gpus=debug_gpus).capped(pool.max_window or self.rules.max_window)
            reservations = tuple(each for each in self.reservations if each.pool in (None, pool.name))
            trees[pool.name] = Tree(self.name, (pool,), budgets, rules, reservations=reservations)
        return trees

    @cached_property
    def graph(self) -> "nx.DiGraph[str]":
        """Edges run from parent to child, in the order of the file."""
        return nx.DiGraph([(budget.parent, budget.name) for budget in self.budgets])

    @cached_property
    def by_name(self) -> Mapping[str, Budget]:
        return {budget.name: budget for budget in self.budgets}

    @cached_property
    def children(self) -> Mapping[str, tuple[str, ...]]:
        return {name: tuple(self.graph.successors(name)) for name in self.graph}

    @cached_property
    def top_down(self) -> tuple[str, ...]:
        """Every budget, each directly before its descendants."""
        return tuple(nx.dfs_preorder_nodes(self.graph, ROOT))[1:]

    @cached_property
    def departments(self) -> tuple[tuple[str, tuple[str, ...]], ...]:
        """The root and each department with its children, from the top down."""
        return tuple((name, self.children[name]) for name in (ROOT, *self.top_down) if self.children[name])

    @cached_property
    def teams(self) -> tuple[str, ...]:
        return tuple(name for name in self.top_down if not self.children[name])

    @cached_property
    def paths(self) -> Mapping[str, tuple[str, ...]]:
        """Each budget's line of descent, from its top-level ancestor to itself."""
        return {name: tuple(path[1:]) for name, path in nx.single_source_shortest_path(self.graph, ROOT).items()}

    @cached_property
    def sibling_share(self) -> Mapping[str, float]:
        """Each budget's fraction of its parent."""
        totals = {name: sum(self.by_name[child].share for child in below) for name, below in self.children.items()}
        return {budget.name: budget.share / totals[budget.parent] for budget in self.budgets}

    @cached_property
    def pool_share(self) -> Mapping[str, float]:
        """Each budget's fraction of the whole pool."""
        shares = {ROOT: 1.0}
        for name in self.top_down:
            shares[name] = shares[self.by_name[name].parent] * self.sibling_share[name]
        return shares

    @cached_property
    def team_named(self) -> Mapping[str, str]:
        """Maps each team's present and former names to its present one."""
        return {name: team for team in self.teams for name in (team, *self.by_name[team].former_names)}

    @cached_property
    def spare_team(self) -> Mapping[str, str]:
        """By namespace, who answers for its jobs in the spare queue: the first team that lists it."""
        return {namespace: team for team in self.teams[::-1] for namespace in self.by_name[team].namespaces}

    @cached_property
    def team_names_under(self) -> Mapping[str, list[str]]:
        """The present and former names of the teams at or below each budget."""
        names: dict[str, list[str]] = {budget: [] for budget in self.top_down}
        for name, path in self.team_paths.items():
            for budget in path:
                names[budget].append(name)
        return names

    @cached_property
    def team_paths(self) -> Mapping[str, tuple[str, ...]]:
        """`paths` for each team's present and former names."""
        return {name: self.paths[team] for name, team in self.team_named.items()}


def lend(shares: dict[str, float], grant: Grant, tree: Tree) -> None:
    """Changes each budget's fraction of the pool. Departments above the two follow, so that nobody else's moves."""
    moved = min(grant.fraction, shares[grant.giver])
    for budget, change in ((grant.giver, -moved), (grant.taker, moved)):
        for above in tree.paths[budget][:-1]:
            shares[above] = max(0.0, shares[above] + change)
        _resize(shares, budget, shares[budget] + change, tree)


def _resize(shares: dict[str, float], budget: str, size: float, tree: Tree) -> None:
    before, shares[budget] = shares[budget], size
    for child in tree.children[budget]:
        _resize(shares, child, size * (shares[child] / before if before else tree.sibling_share[child]), tree)
