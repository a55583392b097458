"""GPU time that is given back: the tree's credits, and the refunds of runs that a failed host cut short.

Prometheus goes on reporting what was held. So nothing is ever paid out: each reading has all that is due taken off it
afresh, and it takes no memory of what was given before to give nothing twice.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from pydantic import ConfigDict, with_config

from fairtime.model.durations import HOUR
from fairtime.model.fleet import combined, elsewhere, shared_part
from fairtime.model.tree import Credit, Tree
from fairtime.model.usage import Usage


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(frozen=True)
class Refund:
    """What one run was charged between two times, the second of which is when it was cut short."""

    job_id: str
    run: int
    """How many runs the job had before this one."""
    job: str
    pool: str
    team: str
    user: str
    start: float
    end: float
    gpu_seconds: float
    cause: str

    @property
    def id(self) -> str:
        """The same on every replica."""
        return f"{self.job_id}.{self.run}"

    def between(self, since: float, until: float) -> float:
        """The GPU-seconds of it that were charged then."""
        overlap = min(until, self.end) - max(since, self.start)
        return self.gpu_seconds * overlap / (self.end - self.start) if overlap > 0 else 0.0


def credited(usage: Usage, tree: Tree, now: float, refunds: Iterable[Refund] = ()) -> Usage:
    """The usage that counts. It is the very same object if nothing is due or shared, and no figure goes below zero.

    A credit counts whole while its date is in the usage window. A refund counts for the part of its run that the
    reading covers, and comes off its user's figure too.
    """
    window, measured_at = tree.rules.usage_window, usage.measured_at or now
    credits = tuple(credit for credit in tree.credits if now - window < credit.at <= now)
    due = tuple((each, amount) for each in refunds if (amount := each.between(measured_at - window, measured_at)))
    if credits or due or any(pool.shared for pool in tree.pools):
        return _counted(usage, tree, credits, due)
    return usage


@lru_cache(maxsize=1)
def _counted(usage: Usage, tree: Tree, credits: tuple[Credit, ...], refunds: tuple[tuple[Refund, float], ...]) -> Usage:
    """Cached, since many cycles share one reading."""
    usage = _refunded(usage, tree, refunds) if refunds else usage
    due: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for credit in credits:
        due[credit.pool][credit.team] += credit.gpu_hours * HOUR
    own = {pool: _less(used, due[pool], tree) for pool, used in usage.gpu_seconds.items()} if due else usage.gpu_seconds
    if not any(pool.shared for pool in tree.pools):
        return replace(usage, gpu_seconds=own)
    readings = {usage.fleet.name: usage, **usage.fleet.clusters}
    clusters = {name: shared_part(reading, tree) for name, reading in readings.items()}
    together = {pool: _less(used, due[pool], tree) for pool, used in combined(clusters.values()).items()}
    fleet = replace(usage.fleet, clusters=clusters, gpu_seconds=together)
    return replace(usage, gpu_seconds=own, fleet=fleet, elsewhere=elsewhere(fleet, own, tree))


def _refunded(usage: Usage, tree: Tree, refunds: Iterable[tuple[Refund, float]]) -> Usage:
    to_teams: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    to_users: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(float)))
    for refund, gpu_seconds in refunds:
        to_teams[refund.pool][refund.team] += gpu_seconds
        to_users[refund.pool][refund.user][refund.team] += gpu_seconds
    teams = {pool: _less(used, to_teams[pool], tree) for pool, used in usage.gpu_seconds.items()}
    users = {pool: _users_less(used, to_users[pool], tree) for pool, used in usage.by_user.items()}
    return replace(usage, gpu_seconds=teams, by_user=users)


def names_of(team: str, tree: Tree) -> list[str]:
    """This name first, then the others that the team has or had."""
    present = tree.team_named.get(team)
    return [team, *(name for name in (tree.team_names_under[present] if present else ()) if name != team)]


def _less(used: Mapping[str, float], due: Mapping[str, float], tree: Tree) -> dict[str, float]:
    """Both are by team, under any of its names."""
    left = dict(used)
    for team, amount in due.items():
        for name in (name for name in names_of(team, tree) if name in left):
            taken = min(amount, left[name])
            left[name], amount = left[name] - taken, amount - taken
    return left


def _users_less(
    used: Mapping[str, Mapping[str, float]], due: Mapping[str, Mapping[str, float]], tree: Tree
) -> dict[str, dict[str, float]]:
    """`used` is by team and user, and `due` by user and team."""
    left = {team: dict(users) for team, users in used.items()}
    for user, amounts in due.items():
        own = {team: users[user] for team, users in left.items() if user in users}
        for team, gpu_seconds in _less(own, amounts, tree).items():
            left[team][user] = gpu_seconds
    return left
