"""What Prometheus scrapes: how each budget stands, and measures of promises that are not being kept.

These are more than monitoring: usage is read back from `fairtime_gpus_held`. So both replicas export the gauges, which
leaves no gap at a failover, and a replica with old figures exports none. Only the leader's counters move.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fairtime.kueue.observe.fields import seconds
from fairtime.kueue.observe.jobs import WorkloadInfo
from fairtime.model.durations import HOUR
from fairtime.model.health import HostState
from fairtime.model.plan import Plan, PoolPlan
from fairtime.model.reasons import Code, Reason
from fairtime.model.snapshot import PoolState, Snapshot
from fairtime.model.summary import FleetSummary
from fairtime.runtime.loop import Loop, Outcome
from fairtime.runtime.summary import held_by_user
from fairtime.usage import HELD_METRIC, POOL_METRIC, USER_METRIC
from fairtime.usage.fleet import (
    COVERAGE_METRIC,
    CURRENT_METRIC,
    MEASURED_METRIC,
    SHARED_OFFERED_METRIC,
    SHARED_USED_METRIC,
)
from fairtime.usage.reading import expected_coverage

_BY_TEAM = {
    HELD_METRIC: ("held", "GPUs that a team is being charged for."),
    "fairtime_gpus_parked": ("idle", "Those of them that are idle."),
    "fairtime_gpus_reserved": ("reserved", "Those of them that a dated reservation keeps, and its jobs do not use."),
    "fairtime_gpus_spare": ("spare", "GPUs held by a team's spare jobs."),
    "fairtime_gpus_waiting": ("waiting", "GPUs that a team's budgeted jobs wait for."),
    "fairtime_gpus_target": ("target", "The GPUs that a team is owed now, if it wants them."),
    "fairtime_gpus_quota": ("quota", "The GPUs that a team should hold now."),
    "fairtime_share": ("share", "A team's fraction of the pool."),
    "fairtime_used_gpu_seconds": ("used_gpu_seconds", "A team's usage over the usage window."),
}
_BY_GUARANTEE = {
    "fairtime_guarantee_gpus": ("gpus", "A team's guarantee."),
    "fairtime_guarantee_used_gpus": ("in_use", "The GPUs of its jobs that run within that."),
    "fairtime_guarantee_over_share": ("over_share", "1 while a guarantee is larger than its team's share of the pool."),
}
_BY_HOST = {
    "fairtime_host_draining": ({HostState.DRAINING, HostState.OVERDUE}, "A sick host that is not empty yet."),
    "fairtime_host_drained": ({HostState.DRAINED}, "A sick host that is empty."),
    "fairtime_drain_overdue": ({HostState.OVERDUE}, "A sick host that should be empty by now."),
}
_OLDEST_FIGURES = 60.0
_STOP_CODES = (
    Code.SPARE_NEEDED,
    Code.TURN_OVER,
    Code.RESERVATION_BEGINS,
    Code.MONTHLY_LIMIT_REACHED,
    Code.HOST_RELEASED,
    Code.HOST_SICK,
    Code.HOST_LOST,
    Code.DRAINED_NOW,
    Code.PODS_DID_NOT_START,
    Code.INTERRUPTED,
    Code.WINDOW_BROKEN,
)
_NO_TURN_HELPS = {
    Code.NEVER_FITS,
    Code.HOSTS_OUT_OF_SERVICE,
    Code.OUTSIDE_JOBS,
    Code.AT_MAX_GPUS,
    Code.AT_MONTHLY_LIMIT,
    Code.GUARANTEED_JOBS,
    Code.DATED_RESERVATION,
    Code.PREFERS_DOMAIN,
}

Samples = Iterable[tuple[Sequence[str], float]]


class Metrics(Collector):
    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    def collect(self) -> Iterator[Metric]:
        loop = self._loop
        yield _single("fairtime_leader", "1 on the replica that holds the Lease.", loop.lease.held)
        text = "1 while a bypass keeps every replica from leading."
        yield _single("fairtime_bypassed", text, loop.lease.bypass is not None)
        yield _single("fairtime_last_pass_timestamp_seconds", "When the last cycle ended.", loop.cycle_ended_at)
        yield _single("fairtime_pass_duration_seconds", "How long the last cycle took.", loop.cycle_seconds)
        yield _counter("fairtime_writes", "Requests that change the cluster.", "kind", dict(loop.writer.count))
        # Started at zero, or increase() would miss the first broken window.
        stops = dict.fromkeys(map(str, _STOP_CODES), 0) | dict(loop.reconciler.stops)
        yield _counter("fairtime_stops", "Running jobs that were stopped.", "reason", stops)
        # Old figures would be charged as if they were measured. Without them the other replica's are used.
        if time.time() > loop.cycle_ended_at + _OLDEST_FIGURES or loop.informers.outrun():
            return
        outcome = loop.latest
        followed = outcome.observation.cluster.followed if outcome else None
        valid = bool(followed and followed.draft.tree)
        yield _single("fairtime_tree_valid", "0 while the BudgetTree is invalid or missing.", valid)
        if outcome:
            yield from _figures(outcome)
            yield from _users(outcome)
            yield from _commitments(outcome)
            yield from growth(outcome.observation.snapshot, outcome.plan)
            yield from _usage(outcome)
            yield from _fleet(outcome.summary.fleet)
            yield from _troubles(outcome)
            yield from _health(outcome)


def _figures(outcome: Outcome) -> Iterator[Metric]:
    pools = outcome.summary.pools
    teams = [(pool, team) for pool in pools for team in pool.teams]
    for name, (field, text) in _BY_TEAM.items():
        samples = (
            ((pool.name, team.name), value)
            for pool, team in teams
            if (value := getattr(team, field)) is not None and not (pool.failure and field == "quota")
        )
        yield _gauge(name, text, ("pool", "budget"), samples)
    failed = (([pool.name], pool.failure is not None) for pool in pools)
    yield _gauge("fairtime_pool_failed", "1 while an error keeps fairtime from acting in a pool.", ("pool",), failed)
    yield _gauge(POOL_METRIC, "GPUs on usable hosts.", ("pool",), (([pool.name], pool.gpus) for pool in pools))


def _users(outcome: Outcome) -> Iterator[Metric]:
    """People come and go, so only those who hold GPUs have a series."""
    held = (
        ((pool, team, user), state.pool.cards(units))
        for pool, state in outcome.observation.snapshot.pools.items()
        for (team, user), units in held_by_user(state).items()
    )
    yield _gauge(USER_METRIC, "GPUs that a team is being charged for, by user.", ("pool", "budget", "user"), held)


def _commitments(outcome: Outcome) -> Iterator[Metric]:
    pools = outcome.summary.pools
    for name, (field, text) in _BY_GUARANTEE.items():
        samples = (((pool.name, each.team), getattr(each, field)) for pool in pools for each in pool.guarantees)
        yield _gauge(name, text, ("pool", "budget"), samples)
    short = (((pool.name, each.name), not each.whole) for pool in pools for each in pool.reservations)
    text = "1 while a dated reservation is not whole, or will not be at its start."
    yield _gauge("fairtime_reservation_not_whole", text, ("pool", "name"), short)


def growth(snapshot: Snapshot, plan: Plan) -> Iterator[Metric]:
    wanted = (([name], plan[name].growth.hosts) for name, state in snapshot.pools.items() if state.pool.autoscaling)
    yield _gauge("fairtime_hosts_wanted", "How many more hosts a pool asks its autoscaler for.", ["pool"], wanted)
    limits, used = [], []
    for pool, state in snapshot.pools.items():
        if (tree := snapshot.tree.in_pool[pool]).monthly_limits:
            limits += [((pool, budget), limit) for budget, limit in tree.monthly_limits.items()]
            if state.spent is not None:
                used += [((pool, budget), seconds) for budget, seconds in tree.monthly_use(state.spent).items()]
    yield _gauge("fairtime_monthly_limit_gpu_seconds", "A budget's limit for a month.", ("pool", "budget"), limits)
    yield _gauge("fairtime_monthly_used_gpu_seconds", "What it has used of that so far.", ("pool", "budget"), used)


def _usage(outcome: Outcome) -> Iterator[Metric]:
    observation, summary = outcome.observation, outcome.summary
    if followed := observation.cluster.followed:
        expected = expected_coverage(summary.usage_window_seconds, seconds(followed.created), observation.snapshot.now)
        yield _single("fairtime_usage_expected_coverage", "The BudgetTree's age in usage windows, up to 1.", expected)
    yield _single(COVERAGE_METRIC, "The fraction of the usage window that is known.", summary.coverage)
    yield _single("fairtime_usage_filled", "The fraction that is known only from the daily totals.", summary.filled)
    if summary.measured_at is not None:
        yield _single(MEASURED_METRIC, "When the usage in force was read.", summary.measured_at)
    current = summary.measured_at is not None and not summary.usage_problem
    yield _single(CURRENT_METRIC, "0 while usage is missing, old or partly remembered.", current)
    text = "Likewise for the usage of each user."
    yield _single("fairtime_user_usage_current", text, current and not summary.users_problem)


def _fleet(fleet: FleetSummary | None) -> Iterator[Metric]:
    """The other clusters read the first two. `member` names a cluster, since the store adds a label of its own."""
    clusters, budgets, problem = (fleet.clusters, fleet.budgets, fleet.problem) if fleet else ([], [], None)
    own_pools = clusters[0].pools if clusters else []
    used = (((pool.name, team), each) for pool in own_pools for team, each in pool.used_gpu_seconds.items())
    yield _gauge(SHARED_USED_METRIC, "A team's usage of a shared pool here, before credits.", ("pool", "budget"), used)
    offered = (([pool.name], pool.offered_gpu_seconds) for pool in own_pools)
    yield _gauge(SHARED_OFFERED_METRIC, "What a shared pool had to give here over the window.", ("pool",), offered)
    coverage = (([each.name], each.coverage) for each in clusters)
    yield _gauge(
        "fairtime_fleet_coverage", "The fraction of the window that a cluster is known for.", ["member"], coverage
    )
    current = (([each.name], not (each.problem or (each is clusters[0] and problem))) for each in clusters)
    yield _gauge("fairtime_fleet_current", "0 while a cluster's last figures stand in.", ["member"], current)
    parents = {each.parent for each in budgets}
    teams = [each for each in budgets if each.name not in parents]
    use, shares = (([each.name], each.use) for each in teams), (([each.name], each.share) for each in teams)
    yield _gauge("fairtime_fleet_use", "A team's fraction of what was used in all shared pools.", ["budget"], use)
    yield _gauge("fairtime_fleet_share", "A team's fraction of what they had to give.", ["budget"], shares)


def _troubles(outcome: Outcome) -> Iterator[Metric]:
    observation, snapshot = outcome.observation, outcome.observation.snapshot
    yield _single("fairtime_paused", "1 while an operator has stopped all stops.", snapshot.paused)
    hosts = (host for state in snapshot.pools.values() for host in state.hosts.values())
    stuck = {leaver.name for host in hosts for leaver in host.leavers if leaver.overdue}
    yield _named("fairtime_stop_overdue", "A stopped job that still holds GPUs after its grace period.", stuck)
    podless = {observation.workloads[uid].name for uid in observation.podless}
    yield _named("fairtime_admitted_without_pods", "An admitted job none of whose pods is running.", podless)
    stops = (([job], count) for job, count in recent_stops(observation.workloads.values(), snapshot.now).items())
    yield _gauge(
        "fairtime_job_stops", "All the stops of a budgeted job that had one in the last hour.", ["name"], stops
    )
    late, owed = [], []
    for pool, state in snapshot.pools.items():
        late += [((pool, job), by) for job, by in late_starts(state, snapshot.now).items()]
        teams = {} if outcome.plan[pool].failure else owed_gpus(snapshot, pool, outcome.plan[pool])
        owed += [((pool, team), gpus) for team, gpus in teams.items()]
    yield _gauge("fairtime_reserved_start_late_seconds", "How late a reserved start is.", ("pool", "name"), late)
    yield _gauge("fairtime_gpus_owed", "GPUs that a team waits for within an unspent share.", ("pool", "budget"), owed)


def _health(outcome: Outcome) -> Iterator[Metric]:
    health = outcome.summary.health
    for name, (states, text) in _BY_HOST.items():
        hosts = [((host.pool, host.name), 1) for host in health.hosts if host.state in states]
        yield _gauge(name, text, ("pool", "node"), hosts)
    brakes = [([pool], brake.on) for pool, brake in outcome.review.brakes.items()]
    yield _gauge("fairtime_drain_brake", "1 while too many hosts look sick for more to drain.", ("pool",), brakes)
    yield _single("fairtime_alerts_current", "0 while alerts cannot be read.", not health.alerts_problem)
    strays = [((each.alert, each.host), 1) for each in health.unknown_hosts]
    yield _gauge("fairtime_alert_unknown_host", "A firing alert that names no one Node.", ("alert", "host"), strays)


def _single(name: str, text: str, value: float) -> Metric:
    return _gauge(name, text, (), [((), value)])


def _named(name: str, text: str, jobs: Iterable[str]) -> Metric:
    return _gauge(name, text, ("name",), (([job], 1) for job in sorted(jobs)))


def _gauge(name: str, text: str, labels: Sequence[str], samples: Samples) -> Metric:
    family = GaugeMetricFamily(name, text, labels=labels)
    for values, value in samples:
        family.add_metric(values, float(value))
    return family


def _counter(name: str, text: str, label: str, counts: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(name, text, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family


def owed_gpus(snapshot: Snapshot, pool: str, plan: PoolPlan) -> dict[str, float]:
    """By team, the cards that it waits for and its share has room for.

    None are owed while the team, or a department above it, has used more than its share: then it waits by design. Nor
    is it owed a share of what dated reservations keep from it.
    """
    tree, state = snapshot.tree_in(pool), snapshot.pools[pool]
    asked, kept, unused = Counter(state.asked), Counter[str | None](), Counter[str | None]()
    for lane in (lane for line in state.lines.values() for lane in line.values()):
        # The jobs of a lane are alike, and only the first few have a reason of their own. Deadlines change the order.
        first = lane if state.due.get(lane[0].team) else lane[:1]
        if not lane[0].idle_only and any(_no_turn_helps(plan.reasons.get(job.id)) for job in first):
            asked[lane[0].team] -= len(lane) * lane[0].gpus
    for each in plan.allotments:
        unused[each.reservation.holder] += each.unused
        if each.reservation.holder and each.reservation.holds(snapshot.now):
            kept[each.reservation.holder] += sum(each.hosts.values())
    owed, reserved = dict.fromkeys(tree.teams, 0.0), kept.total()
    for team in tree.teams:
        if asked[team] and all(plan.standings[budget].of_share <= 1 for budget in tree.paths[team]):
            room = tree.pool_share[team] * (state.capacity - reserved + kept[team]) - state.held[team] - unused[team]
            owed[team] = max(0, min(asked[team], room)) * float(state.pool.unit)
    return owed


def _no_turn_helps(reason: Reason | None) -> bool:
    return reason is not None and reason.code in _NO_TURN_HELPS


def late_starts(state: PoolState, now: float) -> dict[str, float]:
    """By the job's name, the seconds since a reserved start that has not happened."""
    jobs = (*state.reserving.values(), *state.starting.values())
    return _largest(
        (job.name, now - job.reservation.at) for job in jobs if job.reservation and job.reservation.at < now
    )


def recent_stops(infos: Iterable[WorkloadInfo], now: float) -> dict[str, float]:
    """By name, all the stops of each budgeted job that has had one in the last hour. Spare jobs expect them."""
    stopped = [info for info in infos if (stop := info.workload.state.last_stop) and stop.at > now - HOUR]
    return _largest((info.name, info.workload.state.stops) for info in stopped if info.job and not info.job.spare)


def _largest(figures: Iterable[tuple[str, float]]) -> dict[str, float]:
    """The replicas of a Deployment share its name, and a scrape must not repeat a series."""
    return dict(sorted(figures))
