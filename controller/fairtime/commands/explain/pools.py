"""What the BudgetTree's status adds to a wait: sick hosts, a pool with no GPUs, and how the budgets stand."""

from fairtime.commands.explain.answer import Answer, Finding, Layer, Outlook, found
from fairtime.commands.explain.reading import lacks_hosts, quote
from fairtime.model.dossier import Dossier, Queue, Remark
from fairtime.model.durations import format_duration
from fairtime.model.health import HostState
from fairtime.model.pools import format_cards
from fairtime.model.summary import PoolSummary, Summary
from fairtime.model.wording import abridged, plural

_OUT_OF_SERVICE = (HostState.DRAINING, HostState.OVERDUE, HostState.DRAINED)
_MOST_HOSTS = 3


def with_pool(answer: Answer, verdict: Remark, queue: Queue, dossier: Dossier) -> Answer:
    summary = dossier.summary
    pool = next((each for each in summary.pools if each.name == queue.pool), None) if summary else None
    if not (summary and pool) or pool.failure:
        return answer
    sick = _sick_hosts(summary, pool.name)
    if lacks_hosts(verdict):
        answer = answer if sick else _unless_bare(answer, pool, dossier)
        failure = dossier.failed_scale_up
        also = [quote(failure, "the autoscaler, of the whole cluster") if failure else None]
    elif answer.outlook is Outlook.NOT_YET and answer.layer in (Layer.BUDGET, Layer.POOL, Layer.HOSTS):
        also = [None if answer.layer is Layer.HOSTS else _standing(summary, pool, queue.team), sick]
    else:
        return answer
    return answer.but(also=(*answer.also, *filter(None, also)))


def _unless_bare(answer: Answer, pool: PoolSummary, dossier: Dossier) -> Answer:
    costs = next((each.costs for each in dossier.tree.pools if each.name == pool.name), None) if dossier.tree else None
    if pool.gpus or costs == {}:
        return answer
    message = (
        f"Pool {pool.name} has no GPUs: no ready, uncordoned node in it advertises {' or '.join(costs or ['any'])}, "
        "or pods outside fairtime hold them all."
    )
    ask = "Ask an operator to check the pool's nodes and their device plugin. The job stays in line."
    return answer.overruled_by(found(Outlook.NEVER, Layer.HOSTS, "NoGPUsAdvertised", message, ask))


def _sick_hosts(summary: Summary, pool: str) -> Finding | None:
    hosts = [host for host in summary.health.hosts if host.pool == pool and host.state in _OUT_OF_SERVICE]
    listed = abridged([f"{host.name} ({host.reason})" for host in hosts], _MOST_HOSTS, "; ")
    message = f"Pool {pool} has {plural(len(hosts), 'sick host')} out of service: {listed}."
    return _finding("HostsSick", message) if hosts else None


def _standing(summary: Summary, pool: PoolSummary, team: str) -> Finding | None:
    """Each level from the top down, since a team that is under its share can lose with its department."""
    rows, levels = {budget.name: budget for budget in pool.budgets}, list[str]()
    while budget := rows.pop(team, None):
        used = f"used {budget.standing:.0%} of its share" if summary.measured_at else "has no measured use"
        levels.insert(0, f"{budget.name} {used} and holds {format_cards(budget.held)}")
        team = budget.parent
    window = format_duration(summary.usage_window_seconds)
    message = f"Of the pool's {format_cards(pool.gpus)} GPUs, over the last {window}: {'; within it, '.join(levels)}."
    return _finding("Standing", message) if levels else None


def _finding(code: str, message: str) -> Finding:
    return Finding(code=code, message=message, source="the BudgetTree's status")
