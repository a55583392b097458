"""`plan --replay`: the cluster's recorded jobs, played under the old budget and under the new one.

Both sides are simulated, so that a difference is the budget's doing and not the model's. The jobs were submitted to the
tree in force. Under another, each goes where its owner would have sent it, and whatever had to change is counted.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fairtime.commands.report.racks import with_racks
from fairtime.commands.report.scenario import host_groups, recorded_scenario, todays_pools
from fairtime.commands.simulate import progress_bar
from fairtime.kube.api import Api
from fairtime.model.durations import format_duration
from fairtime.model.tree import Tree
from fairtime.model.wording import format_time, plural
from fairtime.simulator.engine import play
from fairtime.simulator.recording import NothingToPlayError
from fairtime.simulator.scenario import HostGroup, Scenario, Submission, never_played, room_for, without_effect
from fairtime.simulator.teams import Course, Served
from fairtime.simulator.timeline import histories_of


class Sides(NamedTuple):
    """None where the tree has no such team."""

    old: Served | None
    new: Served | None

    @property
    def gain(self) -> float:
        """In GPU-hours."""
        return (self.new.gpu_hours if self.new else 0) - (self.old.gpu_hours if self.old else 0)


@dataclass(frozen=True)
class Replay:
    start: float
    end: float
    jobs: int = 0
    teams: Mapping[str, Sides] = field(default_factory=dict)
    """By their names in the new tree. Those whose hours change most come first."""
    total: Sides = field(default=Sides(None, None))
    notes: Sequence[str] = ()


class Side(NamedTuple):
    scenario: Scenario
    changed: Counter[str]
    """The jobs that are not played as they were recorded, by what is done with them."""


def replay_cluster(api: Api, namespace: str, old: Tree | None, new: Tree, since: float, now: float) -> Replay:
    """`old` is the tree in force, unless it is given."""
    try:
        recording = recorded_scenario(api, namespace, since, now)
    except NothingToPlayError as error:
        return Replay(since, now, notes=[f"{each.cause[0].upper()}{each.cause[1:]}." for each in error.problems])
    if not recording:
        return Replay(since, now)
    recorded = recording.scenario

    def side(tree: Tree) -> Side:
        pools = todays_pools(api, tree)
        scenario, changed = under(tree, host_groups(pools), recorded)
        return Side(with_racks(scenario, pools, {job.job: job.rack for job in recorded.jobs}), changed)

    notes = [*recording.caveats, *(f"Left out: {plural(n, 'job')} {cause}." for cause, n in recording.left_out.items())]
    if recording.guessed:
        notes.append(f"Unfinished, and so of a guessed length: {plural(recording.guessed, 'job')}.")
    replay = compare(side(old or recorded.tree), side(new))
    return replace(replay, jobs=len(recorded.jobs), notes=[*replay.notes, *notes])


def under(tree: Tree, hosts: Sequence[HostGroup], recorded: Scenario) -> Side:
    """The recorded jobs as they would have been submitted to that tree, with no racks yet."""
    changed: Counter[str] = Counter()
    heirs = _heirs(tree)
    jobs = []
    for job in recorded.jobs:
        if not (team := heirs.get(job.team)):
            changed[f"not played, as there is no team {job.team}"] += 1
            continue
        was_in = recorded.pool_of(job)
        if not (pool := _pool(recorded.tree, tree, job.team, team, was_in)):
            changed[f"not played, as there is no pool {was_in}"] += 1
        elif job.pods > room_for(hosts, pool, job.gpus_per_pod):
            changed[f"not played, as pool {pool} has no room for that size"] += 1
        else:
            changed[f"moved from pool {was_in} to {pool}"] += pool != was_in
            moved = replace(job, team=team, pool=pool, rack=None)
            jobs.append(_with_window(moved, recorded.tree.rules_for(was_in, job.team).default_window, tree, changed))
    return Side(replace(recorded, tree=tree, host_groups=hosts, jobs=jobs, hosts_per_rack=None), +changed)


def _heirs(tree: Tree) -> dict[str, str]:
    """The team that each queue's name leads to. An alias counts if only one team has it."""
    aliases = Counter(alias for budget in tree.budgets for alias in budget.queue_aliases)
    owners = {alias: budget.name for budget in tree.budgets for alias in budget.queue_aliases if aliases[alias] == 1}
    return owners | dict(tree.team_named)


def _pool(old: Tree, new: Tree, old_team: str, team: str, pool: str) -> str | None:
    """A job in its team's default pool is taken to have named none. Any other follows its pool, also to a new name."""
    if pool == old.default_pool(old_team):
        return new.default_pool(team)
    if pool in new.in_pool:
        return pool
    (was,) = old.in_pool[pool].pools
    return next(
        (each.name for each in new.pools if (each.node_labels, each.costs) == (was.node_labels, was.costs)), None
    )


def _with_window(job: Submission, old_default: float, tree: Tree, changed: Counter[str]) -> Submission:
    """Likewise, a job with the default window is taken to have named none. A spare job stays one."""
    rules = tree.rules_for(job.pool or "", job.team)
    if job.window and job.window == old_default != rules.default_window:
        window = rules.default_window
        changed[f"given the default window of {format_duration(window)}"] += 1
    elif (window := min(job.window, rules.max_window)) < job.window:
        changed[f"cut to a window of {format_duration(window)}, where a cluster would refuse a longer one"] += 1
    notice = min(job.notice, rules.max_window - window) if window else 0
    return replace(job, window=window, notice=notice, guaranteed=job.guaranteed and window > 0)


def compare(old: Side, new: Side) -> Replay:
    before = _play("old budget", old.scenario)
    after = before if new.scenario == old.scenario else _play("new budget", new.scenario)
    heirs, old_teams = _heirs(new.scenario.tree), old.scenario.tree.teams
    names = {team: heirs.get(team, team) for team in old_teams}
    was, now = before.by(lambda job: names[job.team], names.values()), after.by_team()
    teams = {team: Sides(was.get(team), now.get(team)) for team in now | was}
    notes = [
        *(f"The old figures of {heir} include those of {team}." for team, heir in names.items() if heir != team),
        *(f"{team} is new, and has no recorded jobs." for team in now if team not in was and not now[team].waits),
        *(
            f"Under the {label} budget, {plural(count, 'job')} {'is' if count == 1 else 'are'} {what}."
            for label, side in (("old", old), ("new", new))
            for what, count in side.changed.items()
        ),
        *_dated(old.scenario, new.scenario),
        *dict.fromkeys(
            f"In both columns, {each.cause}." for side in (old, new) for each in never_played(side.scenario.tree)
        ),
    ]
    return Replay(
        start=old.scenario.start,
        end=old.scenario.start + old.scenario.end,
        jobs=len(old.scenario.jobs),
        teams=dict(sorted(teams.items(), key=lambda each: -abs(round(each[1].gain, 1)))),
        total=Sides(before.total(), after.total()),
        notes=notes,
    )


def _play(label: str, scenario: Scenario) -> Course:
    with progress_bar(label, scenario.end) as progress:
        return Course(scenario, histories_of(scenario, play(scenario, progress=progress).runs))


def _dated(old: Scenario, new: Scenario) -> Iterator[str]:
    """Dates are played as they are, so an edit for the future shows nowhere, and tidying up the past does."""
    for label, own, other in ("old", old, new), ("new", new, old):
        for problem in Counter(without_effect(own)) - Counter(without_effect(other)):
            yield f"Not played: in the {label} budget, {problem.cause}."
    for grant in old.tree.grants:
        if grant not in new.tree.grants and grant.start < old.start + old.end and grant.end > old.start:
            span = f"{format_time(grant.start)} to {format_time(grant.end)}"
            yield f"The old figures include the grant from {grant.giver!r} to {grant.taker!r}, of {span}."
