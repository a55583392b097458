"""The jobs that wait, each with the reason that the policy gave."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

from fairtime.model.jobs import Job
from fairtime.model.reasons import NEXT, Reason
from fairtime.model.snapshot import seniority
from fairtime.policy.order import place_in_team
from fairtime.web.focus import Focus
from fairtime.web.picture import Picture
from fairtime.web.query import Query

ROWS = 15


class Waiter(NamedTuple):
    name: str
    team: str
    since: float
    reason: Reason
    job: Job | None = None
    """None if it is not in line."""


def waiters(picture: Picture, pool: str, focus: Focus, query: Query) -> list[Waiter]:
    reasons = picture.plan[pool].reasons
    line = [Waiter(job.name, job.team, job.queued_at, reasons.get(job.id, NEXT), job) for job in _line(picture, pool)]
    line += [
        Waiter(each.name, each.team, each.since, each.reason)
        for each in picture.sidelined
        if each.pool == pool or each.pool not in picture.plan
    ]
    return [
        each for each in line if focus.includes(each.team) and query.matches(each.name, each.team, each.reason.code)
    ]


def _line(picture: Picture, pool: str) -> Iterator[Job]:
    """Jobs that are starting, then reserved starts, then each team's first job, each team's second, and so on."""
    snapshot, plan = picture.snapshot, picture.plan[pool]
    state, tree = snapshot.pools[pool], snapshot.tree.in_pool[pool]
    picked = {start.job.id for start in plan.starts}

    def ahead(job: Job) -> tuple[int, float]:
        if job.id in picked:
            return 0, 0.0
        return (1, plan.reservations[job.id].at) if job.id in plan.reservations else (2, 0.0)

    ranked: list[tuple[tuple[Any, ...], Job]] = []
    for team, line in (*state.lines.items(), *state.spare_lines.items()):
        standing = tuple(plan.standings[budget].of_share for budget in tree.paths.get(team, ()))
        jobs = [job for lane in line.values() for job in lane]
        jobs.sort(key=lambda job: place_in_team(job, tree.rules, snapshot.now))
        ranked += [((ahead(job), job.spare, place, standing, job.seniority), job) for place, job in enumerate(jobs)]
    yield from sorted(state.starting.values(), key=seniority)
    yield from (job for _, job in sorted(ranked, key=itemgetter(0)))
