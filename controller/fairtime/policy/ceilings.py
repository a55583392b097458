"""A budget at its `maxGpus` still takes turns within itself."""

from collections.abc import Sequence
from dataclasses import replace

from fairtime.model.jobs import Job
from fairtime.model.plan import Start
from fairtime.policy.owed import claim_within_cap
from fairtime.policy.round import Round
from fairtime.policy.turns import Claim
from fairtime.policy.victims import make_room, without_needless_stops


def swap_under_ceiling(round_: Round, job: Job, budget: str) -> Start | None:
    """Stops after which the job fits both a host and the limit. Where only notice is lacking, that is asked for."""
    claim = Claim(job, round_, round_.now)
    if start := _swap(round_, job, budget, claim, claim.candidates()):
        return start
    if round_.state.want_notice:
        claim, now = claim_within_cap(round_, job), round_.now
        due = [other for other in claim.candidates() if other.stop_at or claim.due_at(other) <= now + other.notice]
        if later := _swap(round_, job, budget, claim, due):
            round_.awaiting_notice.append(later)
    return None


def _swap(round_: Round, job: Job, budget: str, claim: Claim, candidates: list[Job]) -> Start | None:
    standings, avoid = round_.standings, round_.calendar.closed_to(job)

    def enough(victims: Sequence[Job]) -> bool:
        return not standings.over_ceiling(job.team, job.gpus, victims)

    inside = [other for other in candidates if budget in standings.path(other.team)]
    if enough(()) or not enough(inside):  # In the first case it is a reserved start that keeps the job out.
        return None
    round_.effort.search(len(round_.state.spare) + len(candidates))
    if not (start := make_room(round_.floor, job, round_.spare_jobs() + candidates, claim.allows, claim.price, avoid)):
        return None
    victims = list(start.victims)
    for other in sorted(inside, key=lambda other: (claim.price([other]), other.id)):
        if not enough(victims) and other not in victims and claim.allows(victims, other):
            victims.append(other)
    if not enough(victims):
        return None
    return without_needless_stops(round_.floor, replace(start, victims=tuple(victims)), claim.price, avoid, enough)
