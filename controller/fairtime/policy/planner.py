"""A pass, step by step."""

from fairtime.model.jobs import Job
from fairtime.model.plan import Plan, PoolPlan
from fairtime.model.snapshot import Snapshot
from fairtime.policy.drains import drain_sick_hosts, stop_stranded_jobs
from fairtime.policy.explanations import Explainer
from fairtime.policy.handovers import follow_through
from fairtime.policy.notices import give_notices
from fairtime.policy.picking import pick_booked, pick_budgeted, pick_debug, pick_on_idle_gpus, pick_spare
from fairtime.policy.quotas import issue_starts, set_quotas
from fairtime.policy.round import Round
from fairtime.policy.upkeep import keep_reservations, record_reservations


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
        stop_stranded_jobs(round_)
        pick_on_idle_gpus(round_)
    else:
        drain_sick_hosts(round_)
        stop_stranded_jobs(round_)
        keep_reservations(round_)
        pick_booked(round_)
        pick_debug(round_)
        pick_budgeted(round_)
        give_notices(round_)
    pick_spare(round_)
    round_.plan.unfinished = round_.effort.out_of_picks or (round_.effort.spent and bool(round_.picks))
    issue_starts(round_)
    set_quotas(round_)
    record_reservations(round_)
    explainer = Explainer(round_)
    round_.plan.stops += explainer.stops()
    round_.plan.reasons = explainer.waits() if explain else {}
    return round_.plan
