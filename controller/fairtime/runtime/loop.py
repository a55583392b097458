"""The loop: observe, plan, apply. One round of that is a *cycle*.

A cycle follows each change and each timer. It decides everything afresh from the cluster, so one that fails or is cut
short needs no repair. A standby observes and plans as well, so its metrics are whole and it can take over at once. An
*observer* does the same with no Lease, perhaps from a budget file, and logs what it would have done.
"""

import gc
import logging
import socket
import threading
import time
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from fairtime import policy
from fairtime.health.drains import summarize_health, tend_hosts
from fairtime.health.review import Review, review_hosts
from fairtime.health.signals import match_alerts, read_health
from fairtime.kube.api import Api
from fairtime.kube.kinds import CONFIG_MAP, Key
from fairtime.kube.lease import STALLED, Lease
from fairtime.kueue.desired import Desired, desired_now
from fairtime.kueue.names import LEASE_NAME
from fairtime.kueue.observe.cluster import ClusterSnapshot, Informers
from fairtime.kueue.observe.snapshot import Observation, Timing, observe
from fairtime.kueue.publisher import Publisher
from fairtime.kueue.reader import wait_for
from fairtime.kueue.reconcile import Reconciler
from fairtime.kueue.writer import NotLeaderError, Writer
from fairtime.model.credits import credited
from fairtime.model.plan import Plan, PoolPlan
from fairtime.model.summary import HealthSummary, PoolSummary, Summary
from fairtime.model.tree import Tree
from fairtime.policy.timers import next_change
from fairtime.runtime.accounting import Accountant, TotalsWriter
from fairtime.runtime.observer import BudgetFile, ObserverLog
from fairtime.runtime.recent_totals import MonthMeter, RecentTotals
from fairtime.runtime.recorder import Recorder, RunNews
from fairtime.runtime.refunds import Refunds, RefundStore, with_credited
from fairtime.runtime.summary import summarize
from fairtime.runtime.totals_store import TotalsStore
from fairtime.usage import AlertPoller, IdleMeter, PrometheusSettings, UsageMeter

log = logging.getLogger(__name__)


_TICK = 0.5
"""Between cycles while something is under way, unless cycles are slow."""
_LONGEST_REST = 10.0
_GATHER = 0.03
"""Changes come in bursts. This pause lets one cycle take them together. While they keep coming, it grows to twice a
cycle's own work, which leaves the processor to the watches."""
_OWNERS_WAIT = 3.0
_COLLECT_EVERY = 300.0


@dataclass(frozen=True)
class Settings:
    kubeconfig: Path | None
    context: str | None
    namespace: str
    """Where the Lease, the last good tree, the daily totals and the refunds are kept."""
    address: tuple[str, int]
    prometheus: PrometheusSettings
    timing: Timing
    lease_duration: float
    totals_interval: float
    web_address: tuple[str, int] | None = None
    observing: bool = False
    """It plans and explains, and writes nothing."""
    budget: Path | None = None
    """An observer's stand-in for the BudgetTree."""


@dataclass(frozen=True)
class Outcome:
    observation: Observation
    plan: Plan
    desired: list[Desired]
    review: Review
    summary: Summary

    @property
    def due_at(self) -> float:
        """When the clock alone may outdate it."""
        snapshot = self.observation.snapshot
        pools = [next_change(snapshot, state, self.plan[name]) for name, state in snapshot.pools.items()]
        return min(self.observation.due_at, self.review.due_at, *pools)


class Loop:
    def __init__(self, settings: Settings, stopped: threading.Event) -> None:
        self._settings, self._stopped = settings, stopped
        self._changed = threading.Event()
        self._budget = BudgetFile(settings.budget) if settings.budget else None
        api = Api(settings.kubeconfig, settings.context)
        identity = f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
        self.lease = Lease(api, Key(settings.namespace, LEASE_NAME), identity, settings.lease_duration, self._able)
        self.informers = Informers(api, settings.namespace, self._changed.set, stopped, installed=not self._budget)
        self.writer = Writer(api, self.informers, self._may_write)
        self.reconciler = Reconciler(self.writer, settings.namespace)
        self._publisher = Publisher(self.writer, self.informers, identity)
        self._accountant = Accountant(settings.totals_interval)
        self._totals_writer = TotalsWriter(TotalsStore(api, settings.namespace), RefundStore(api, settings.namespace))
        self._recorder = Recorder(self.informers.owners.endings.get)
        self._refunds = Refunds(self.writer, settings.namespace)
        self._observer_log = ObserverLog()
        self._totals = RecentTotals(TotalsStore(api, settings.namespace), settings.totals_interval, self._changed.set)
        self._month = MonthMeter()
        self._meter = UsageMeter(settings.prometheus, self._changed.set, totals=self._totals.read)
        self._idle = IdleMeter(settings.prometheus)
        self._poller = AlertPoller(settings.prometheus, self._changed.set)
        self._alive_at = time.monotonic()
        self._collect_at = 0.0
        self._spell: int | None = None
        """The time as the leader in which the latest cycle began."""
        self._due_at = 0.0
        """When the next cycle is due, if the last one came to its end."""
        self.latest: Outcome | None = None
        self.cycle_ended_at = 0.0
        self.cycle_seconds = 0.0

    @property
    def alive(self) -> bool:
        """False once the loop has hung, or has kept failing. Waiting for the API server is neither."""
        return time.monotonic() < self._alive_at + STALLED

    @property
    def ready(self) -> bool:
        return self.cycle_ended_at > 0 and self._able()

    def run(self) -> None:
        election = threading.Thread(target=self.lease.keep, args=(self._stopped,), name="lease", daemon=True)
        if self._settings.observing:  # It never holds the Lease, without which nothing is written or counted.
            log.info("Observing: nothing will be written to the cluster.")
        else:
            election.start()
        pollers = (self._meter, self._totals, self._poller, self._idle)
        for poller in pollers:
            poller.start()
        gather = _GATHER
        while not self._stopped.wait(gather):
            self._changed.clear()
            writes, worked, self._due_at = self.writer.count.total(), time.thread_time(), 0.0
            try:
                if not self.informers.unsynced():
                    self._timed_cycle()
                    self._collect_garbage()
                elif self.latest:
                    # Nothing is done with it, but GPUs are charged by what the informers that still work have brought.
                    self.latest = self._decide(self._cluster_snapshot(), self.latest.observation.snapshot.tree)
                    self._stopped.wait(2 * self.cycle_seconds)  # Those that are catching up need the time.
                self._alive_at = time.monotonic()
            except NotLeaderError:
                log.info("The cycle was cut short: this replica may no longer write.")
            except Exception:
                log.exception("The cycle failed.")
                self._stopped.wait(1)
            gather = min(_TICK, max(_GATHER, 2 * (time.thread_time() - worked))) if self._changed.is_set() else _GATHER
            self._rest(wrote=self.writer.count.total() > writes)
        for poller in pollers:
            poller.stop()
        self._totals_writer.finish(self._accountant.take())
        if election.is_alive():
            election.join(timeout=5)

    def _rest(self, wrote: bool) -> None:
        """Until the next change or timer. A write may have failed, and no watch tells of the Lease or its own loss."""
        now, spell = time.time(), self._spell
        until = min(self._due_at, now + min(_LONGEST_REST, self._settings.totals_interval / 2))
        if wrote or until <= now:
            until = now + max(_TICK, 2 * self.cycle_seconds)
        while not self._changed.wait(min(_TICK, until - time.time())) and time.time() < until:
            if self._stopped.is_set() or self.lease.spell != spell or self.informers.unsynced():
                return

    def _collect_garbage(self) -> None:
        """Python's collector would walk every job's records each dozen cycles, which takes half a second with 20,000.

        So what outlives this collection is hidden from it until the next.
        """
        if (now := time.monotonic()) >= self._collect_at:
            self._collect_at = now + _COLLECT_EVERY
            gc.unfreeze()
            gc.collect()
            gc.freeze()

    def _await_owners(self) -> None:
        """Each kind is watched only once it is met. Without this, the first cycle would know no job's name or user."""
        owners, workloads = self.informers.owners, self.informers.snapshot().workloads.values()
        active = [each for each in workloads if each.state.turn]
        wait_for(lambda: None not in [owners.lineage(each.key.namespace, each.owner) for each in active], _OWNERS_WAIT)

    def _timed_cycle(self) -> None:
        if not self.cycle_ended_at:
            self._await_owners()
        began, writes = time.monotonic(), self.writer.count.total()
        self._cycle()
        if self._accountant.due(time.monotonic(), busy=self.writer.count.total() > writes):
            self._totals_writer.send(self._accountant.take())
        self._due_at = self.latest.due_at if self.latest and not self.reconciler.unfinished else 0.0
        self.cycle_ended_at, self.cycle_seconds = time.time(), time.monotonic() - began
        self.lease.note_cycle(led=self._spell is not None)

    def _cycle(self) -> None:
        # Asked first: a replica that won the Lease after looking could act on what its predecessor has since changed.
        spell = self._spell = self.lease.spell
        cluster = self._cluster_snapshot()
        draft = cluster.in_force
        outcome = self.latest = self._decide(cluster, draft.tree) if draft and draft.tree else None
        if outcome:
            self._keep_books(spell, outcome)
        if outcome and self._settings.observing:
            self._observer_log.tell(outcome.observation, outcome.plan)
        if spell is not None:
            problems = self._carry_out(outcome) if outcome else []
            self.reconciler.report(cluster, draft, outcome.summary if outcome else None, problems)

    def _keep_books(self, spell: int | None, outcome: Outcome) -> None:
        """Before the plan is carried out, which clears a stopped job's turn, the evidence for its refund."""
        observation = outcome.observation
        try:
            news = self._recorder.follow(observation, outcome.plan)
        except Exception:  # Jobs must take their turns all the same.
            log.exception("The runs of this cycle could not be recorded.")
            news = RunNews(whole=False)
        self._accountant.count(spell, observation, outcome.summary, news)
        self._refunds.note(news.refunds, observation.snapshot.now)
        if spell is not None and self._refunds.write():
            self._totals_writer.send(self._accountant.take())  # So that a report has the hours that are refunded.

    def _carry_out(self, outcome: Outcome) -> list[str]:
        """Returns what could not be done, for the operator."""
        problems = self.reconciler.carry_out(outcome.observation, outcome.plan, outcome.desired)
        self._publisher.offer(outcome.observation)
        failed = {name for name, pool in outcome.plan.items() if pool.failure}
        verdicts = [each for each in outcome.review.verdicts if each.health.pool not in failed]
        return problems + tend_hosts(outcome.observation.cluster.nodes, verdicts, self.writer)

    def _cluster_snapshot(self) -> ClusterSnapshot:
        return self._budget.over(self.informers.snapshot()) if self._budget else self.informers.snapshot()

    def _decide(self, cluster: ClusterSnapshot, tree: Tree) -> Outcome:
        if not self.latest and cluster.followed and (earlier := cluster.followed.summary):
            self._meter.remember(earlier.usage(), earlier.usage_window_seconds)
        pools = self.latest.summary.pools if self.latest else ()
        limited = [name for name, there in tree.in_pool.items() if there.monthly_limits]
        self._totals.follow(tree, time.time(), self._spell, month=bool(limited))
        states = self.latest.observation.snapshot.pools if self.latest else {}
        self._meter.follow(tree.rules.usage_window, {name: state.most_charged() for name, state in states.items()})
        self._idle.period = tree.rules.idle_after
        measured, idle, settings, now = self._meter.usage, self._idle.idle, self._settings, time.time()
        if config_maps := self.informers.by_kind.get(CONFIG_MAP):
            self._refunds.follow(config_maps.items(), (measured.measured_at or now) - tree.rules.usage_window)
        usage = credited(measured, tree, now, self._refunds.stored.values())
        owners, previous = self.informers.owners, self.latest.observation if self.latest else None
        observation = observe(cluster, tree, owners, usage, idle, now, settings.timing, settings.observing, previous)
        if self.latest:
            self._month.count(self.latest.summary, limited, self.latest.observation.snapshot.now, now)
        for name in limited:
            observation.snapshot.pools[name].spent = self._month.spent(name, self._totals.at_hand, now)
        plan, desired = _plan(observation)
        review, health = self._examine(observation)
        summary = with_credited(summarize(observation.snapshot, plan, health), tree, measured, usage)
        _log_failures(pools, summary.pools)
        return Outcome(observation, plan, desired, review, summary)

    def _examine(self, observation: Observation) -> tuple[Review, HealthSummary]:
        rules = observation.snapshot.tree.health
        self._poller.follow(rules)
        alerts = self._poller.alerts
        alerted = match_alerts(alerts.firing or (), observation.cluster.nodes)
        review = review_hosts(
            list(read_health(observation, alerted, alerts.firing is not None)), rules, observation.snapshot.now
        )
        return review, summarize_health(review, alerted.strays, alerts.problem)

    def _able(self) -> bool:
        return self.alive and not self.informers.unsynced()

    def _may_write(self) -> bool:
        self._alive_at = time.monotonic()  # A cycle with thousands of queues to create is slow, but not stalled.
        return self._spell is not None and self._spell == self.lease.spell and not self._stopped.is_set()


def _plan(observation: Observation) -> tuple[Plan, list[Desired]]:
    """Pools fail apart: one that cannot be read, planned or put in Kueue's terms has a plan of nothing but the error.

    All three come before the first write, so no part of such a plan is carried out.
    """
    readable = {name: state for name, state in observation.snapshot.pools.items() if name not in observation.failures}
    plan = {**policy.plan(replace(observation.snapshot, pools=readable)), **_failed(observation.failures)}
    desired, failures = desired_now(observation, plan)
    return plan | _failed(failures), desired


def _failed(failures: Mapping[str, str]) -> dict[str, PoolPlan]:
    return {pool: PoolPlan(failure=failure) for pool, failure in failures.items()}


def _log_failures(before: Iterable[PoolSummary], after: Iterable[PoolSummary]) -> None:
    failed = {pool.name for pool in before if pool.failure}
    for pool in after:
        if pool.failure and pool.name not in failed:
            log.error("%s", pool.describe_failure())
        elif pool.name in failed and not pool.failure:
            log.info("Pool %s works again.", pool.name)
