"""A pass, step by step."""

from fairtime.model.plan import Plan, PoolPlan
from fairtime.model.snapshot import Snapshot
from fairtime.policy.explanations import Explainer
from fairtime.policy.handovers import follow_through
from fairtime.policy.picking import pick_budgeted, pick_spare
from fairtime.policy.quotas import issue_starts, set_quotas
from fairtime.policy.round import Round


def plan(snapshot: Snapshot) -> Plan:
    """The same snapshot always gives the same plan. Pools do not affect one another."""
    return {name: _plan_pool(Round(snapshot, state)) for name, state in snapshot.pools.items()}


def _plan_pool(round_: Round) -> PoolPlan:
    follow_through(round_)
    pick_budgeted(round_)
    pick_spare(round_)
    issue_starts(round_)
    set_quotas(round_)
    _record_reasons(round_)
    return round_.plan


def _record_reasons(round_: Round) -> None:
    result, explainer = round_.plan, Explainer(round_)
    result.standings = round_.standings.report()
    turns = [*round_.under_way, *result.starts]
    result.stops = [explainer.stop(victim, start.job) for start in turns for victim in start.victims]
    result.reasons = explainer.waits()
