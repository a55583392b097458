"""A pass, step by step."""

from fairtime.model.jobs import Job
from fairtime.model.plan import Plan, PoolPlan
from fairtime.model.snapshot import Snapshot
from fairtime.policy.drains import drain_sick_hosts
from fairtime.policy.explanations import Explainer
from fairtime.policy.handovers import follow_through
from fairtime.policy.notices import give_notices
from fairtime.policy.picking import pick_booked, pick_budgeted, pick_debug, pick_on_idle_gpus, pick_spare
from fairtime.policy.quotas import issue_starts, set_quotas
from fairtime.policy.round import Round
from fairtime.policy.upkeep import keep_bookings


def plan(snapshot: Snapshot, explain: bool = True) -> Plan:
    """The same snapshot always gives the same plan. Pools do not affect one another.

    Without `explain`, the decisions are the same and waiting jobs get no reasons.
    """
    return {name: _plan_pool(Round(snapshot, state), explain) for name, state in snapshot.pools.items()}


def ready(snapshot: Snapshot, pool: str) -> list[Job]:
    """Only the first step of a pass: the jobs for which the gate opens."""
    round_ = Round(snapshot, snapshot.pools[pool])
    follow_through(round_)
    return round_.plan.ready


def _plan_pool(round_: Round, explain: bool) -> PoolPlan:
    follow_through(round_)
    round_.find_excess()
    if round_.snapshot.paused:
        pick_on_idle_gpus(round_)
    else:
        drain_sick_hosts(round_)
        keep_bookings(round_)
        pick_booked(round_)
        pick_debug(round_)
        pick_budgeted(round_)
        give_notices(round_)
    pick_spare(round_)
    round_.plan.unfinished = round_.effort.out_of_picks or (round_.effort.spent and bool(round_.picks))
    issue_starts(round_)
    set_quotas(round_)
    _record_reasons(round_, explain)
    return round_.plan


def _record_reasons(round_: Round, explain: bool) -> None:
    result, explainer = round_.plan, Explainer(round_)
    result.standings = round_.standings.ledger.standings
    # A pick may yet be put off or fail, so a job keeps its reserved start until it runs.
    kept = {id_: start.job.booking for id_, start in round_.picks.items() if start.job.booking}
    kept |= {back.job.id: back.job.booking for back in result.withdrawals if back.job.booking and not back.miss}
    result.bookings = kept | round_.calendar.bookings
    turns = [*round_.under_way, *result.starts]
    result.stops += [explainer.stop(victim, start.job) for start in turns for victim in start.victims]
    result.reasons = explainer.waits() if explain else {}
