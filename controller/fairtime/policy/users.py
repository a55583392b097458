"""Turns among the users of one team: one more level of the tree, with equal shares.

What a team gets does not depend on how many users it has. Its target, or what it holds if that is more, is divided
among them as a department's is among its teams. A job has its *user's turn* if half of it fits under its user's target.
It then goes ahead of its teammates, and may stop those of other users by the rows that hold between teams.

Deadlines and priorities count only among one user's jobs, so nobody gains on a teammate by them.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from fairtime.model.jobs import Job, Phase
from fairtime.model.snapshot import Line, PoolState, Snapshot
from fairtime.model.tree import Tree
from fairtime.policy import tuning
from fairtime.policy.order import by_user, is_debug, own_order, own_place, same_user, spare_order
from fairtime.policy.reservations import Reservations
from fairtime.policy.targets import Accounts, level

Lanes = list[list[Job]]
Served = Callable[[Job], bool]

NOBODY = (0.0, 0, 0.0, "")
"""The precedence of a job whose user makes no difference."""


class _Team(NamedTuple):
    targets: dict[str, float]
    """0 for a user whose only job is between two runs."""
    used: Counter[str]
    rested: frozenset[str]
    """The users who have used no more than the mean of those who have jobs."""


class Users:
    """A team of one user costs nothing here: no target is worked out for it."""

    def __init__(
        self, tree: Tree, state: PoolState, snapshot: Snapshot, accounts: Accounts, reservations: Reservations
    ) -> None:
        self._tree, self._state, self._accounts, self._reservations = tree, state, accounts, reservations
        self._now, self._usage = snapshot.now, snapshot.usage.by_user.get(state.pool.name, {})
        self._teams: dict[str, _Team] = {}
        self._running: dict[str, dict[str, list[Job]]] = {}

    def several(self, team: str) -> bool:
        return len(self._state.users.get(team, ())) > 1 and self._accounts.is_team(team)

    def targets(self, team: str) -> dict[str, float]:
        return dict(self._team(team).targets)

    def used(self, job: Job) -> float:
        """Its user's GPU-seconds in its team."""
        return self._team(job.team).used[job.user]

    def has_turn(self, job: Job) -> bool:
        return self.several(job.team) and job.gpus > 0 and self.is_owed(job)

    def is_owed(self, job: Job, gone: int = 0) -> bool:
        """`Accounts.is_owed` one level down: the same test for a waiting job and a running one."""
        team, beside = self._team(job.team), self.holding(job) - gone
        if job.phase is not Phase.WAITING:
            beside -= 0 if job.id in self._reservations.named else job.gpus
        elif job in self._reservations.standing:
            beside -= job.gpus
        elif job.queued_at + self._tree.rules.max_window <= self._now and self._is_largest(job):
            beside = 0
        return beside + tuning.OWED_PART * job.gpus <= team.targets[job.user] or (
            beside <= 0 and job.user in team.rested
        )

    def holding(self, job: Job) -> int:
        """What its user holds once the reserved starts have happened."""
        return self._accounts.user_held[job.team, job.user] + self._reservations.net_for_user(job)

    def holds_too_much(self, other: Job, waiter: Job, gone: int = 0) -> bool:
        """Whether one user should give way to another although both are owed, as rounding allows.

        A team may not get all of its target. Its users must not then wait for that while one of them has the rest.
        """
        held, targets = self._accounts.user_held, self._team(waiter.team).targets
        theirs, mine = held[other.team, other.user] - gone, held[waiter.team, waiter.user]
        if theirs > targets[other.user]:
            return not mine or mine + waiter.gpus <= targets[waiter.user]
        return not mine and theirs > waiter.gpus

    def may_move_aside(self, other: Job, waiter: Job) -> bool:
        """A smaller job of another user's. Without a reason, a sweep of larger jobs would do so all the time."""
        return other.gpus < waiter.gpus and (self.used(waiter) < self.used(other) or self._is_largest(waiter))

    def may_debug(self, job: Job) -> bool:
        """Beyond one, a user's debug jobs go first only within their target."""
        if not self.several(job.team) or self.is_owed(job):
            return True
        others = (*self._running_with(job), *self._coming())
        return not any(each is not job and same_user(each, job) and is_debug(each, self._tree.rules) for each in others)

    def precedence(self, job: Job) -> tuple[float, int, float, str]:
        """For a victim, the lowest first: its user is furthest over their target, holds the most, or has used most.

        No two users of a team tie, so what a job says of itself chooses only among its user's jobs.
        """
        if not self.several(job.team):
            return NOBODY
        gpus = self.holding(job)
        return self._team(job.team).targets[job.user] - gpus, -gpus, -self.used(job), job.user

    def has_reserved(self, job: Job) -> bool:
        return any(same_user(each, job) for each in self._reservations.standing)

    def above_lowest(self, job: Job) -> int:
        """Its priority over the lowest that its user runs. Each user has a 0, so raising all of them buys nothing."""
        if not self._state.prioritized:
            return 0
        return job.priority - min([each.priority for each in self._running_with(job)], default=job.priority)

    def in_order(self, lanes: Lanes, served: Served) -> Iterator[Job]:
        """A team's jobs: those that have their user's turn, then the rest. In each, who has used least goes first."""
        rules, now, team = self._tree.rules, self._now, lanes[0][0].team
        if not self.several(team):
            yield from own_order(lanes, rules, now, served)
            return
        users, offered = sorted(by_user(lanes).values(), key=lambda own: self._rank(own[0][0])), set[Job]()
        for anyone in (False, True):
            for own in users:
                for job in own_order(own, rules, now, served):
                    if job not in offered and (anyone or self.is_owed(job)):
                        offered.add(job)
                        yield job

    def line_up(self, team: str, lanes: Iterable[list[Job]]) -> list[Job]:
        """For showing: the order in which a team's waiting jobs would start if each fitted."""
        rules, now = self._tree.rules, self._now
        lines = [
            sorted([job for lane in own for job in lane], key=lambda job: own_place(job, rules, now))
            for own in by_user(lanes).values()
        ]
        if not self.several(team):
            return [job for line in lines for job in line]
        ranked: list[tuple[float, tuple[float, int, str], int, Job]] = []
        for line in lines:
            held, target = self._state.user_held[team, line[0].user], self.targets(team)[line[0].user]
            rank, ahead = self._rank(line[0]), accumulate([job.gpus for job in line], initial=held)
            for job, beside in zip(line, ahead, strict=False):
                over = 0 if not beside and self.is_owed(job) else max(0, beside + tuning.OWED_PART * job.gpus - target)
                ranked.append((over, rank, len(ranked), job))
        return [job for *_, job in sorted(ranked)]

    def spare_in_order(self, lanes: Lanes, served: Served) -> Iterator[Job]:
        """A team's spare jobs."""
        lines = [own_order(own, self._tree.rules, self._now, served) for own in by_user(lanes).values()]
        if len(lines) == 1:
            yield from lines[0]
            return
        held: Counter[str] = Counter()
        for job in (*self._state.spare.values(), *self._state.starting.values()):
            held[job.user] += job.gpus if job.spare and job.team == lanes[0][0].team else 0
        for job in spare_order(lines, lambda job: held[job.user]):
            yield job
            held[job.user] += job.gpus if served(job) else 0

    def _rank(self, job: Job) -> tuple[float, int, str]:
        """With no usage on record, whoever holds least."""
        return self.used(job), self._state.user_held[job.team, job.user], job.user

    def _is_largest(self, job: Job) -> bool:
        others = (*self._running_with(job), *self._coming())
        return not any(each.gpus >= job.gpus and each is not job and same_user(each, job) for each in others)

    def _coming(self) -> list[Job]:
        """Those that have a reserved start or a turn, and do not run yet."""
        reservations = self._reservations
        return [*reservations.standing, *self._state.starting.values(), *(each.job for each in reservations.newcomers)]

    def _running_with(self, job: Job) -> list[Job]:
        """Its user's budgeted jobs."""
        if job.team not in self._running:
            found = self._running[job.team] = {}
            for each in self._state.by_end.get(job.team, ()):
                found.setdefault(each.user, []).append(each)
        return self._running[job.team].get(job.user, [])

    def _team(self, team: str) -> _Team:
        if team not in self._teams:
            self._teams[team] = self._divide(team)
        return self._teams[team]

    def _divide(self, team: str) -> _Team:
        accounts, tree = self._accounts, self._tree
        demand, used = accounts.user_demand(team), Counter[str]()
        for name in tree.team_names_under[team]:
            used.update(self._usage.get(name, {}))
        gpus, equal = max(accounts.targets[team], self._state.held[team]), dict.fromkeys(demand, 1.0)
        none, fixed = dict.fromkeys(demand, 0.0), dict.fromkeys(demand, 0.0)
        for job in accounts.guarantees.covered.values():
            if job.team == team:
                fixed[job.user] = min(demand[job.user], fixed[job.user] + job.gpus)
        ideal = level(gpus, demand, equal, demand, none, fixed)
        floors = {user: max(tuning.FLOOR * ideal[user], fixed[user]) for user in demand}
        horizon = float(self._state.pool.unit) * tree.rules.usage_window * tuning.HORIZON
        targets = level(gpus, demand, equal, demand, {user: used[user] / horizon for user in demand}, floors)
        mean = sum([used[user] for user in demand]) / len(demand)
        return _Team(defaultdict(float, targets), used, frozenset(user for user in demand if used[user] <= mean))


class LinesInOrder(Mapping[str, list[Job]]):
    """By team. Each is sorted only once someone asks for it, which no cycle of the controller does."""

    def __init__(self, users: Users, lines: Mapping[str, Line]) -> None:
        self._lines = lines
        self._sorted = cache(lambda team: users.line_up(team, lines[team].values()))

    def __getitem__(self, team: str) -> list[Job]:
        return self._sorted(team)

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)
